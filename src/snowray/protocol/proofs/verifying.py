"""Checking a proof of finality, with nothing but the genesis and perhaps a pinned block."""

from fractions import Fraction

from msgspec import UNSET
from msgspec.structs import replace

from snowray.finality.stakes import float_above
from snowray.protocol.chain import merkle
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import final_text, header_hash, old_block_hash, seats_digest
from snowray.protocol.chain.lineage import Lineage
from snowray.protocol.chain.outcomes import outcome_leaf, result_leaf, state_text
from snowray.protocol.chain.signing import signed_stake, verify
from snowray.protocol.chain.terms import terms_problem
from snowray.protocol.proofs.document import (
    ExecutionFields,
    HeaderFields,
    Pin,
    Proof,
    ProofError,
    Proven,
    Result,
    Signeds,
    Succession,
)
from snowray.protocol.wire.messages import Change, Header, Member, Signature
from snowray.protocol.wire.states import Outcome, StateSeal

_raw = bytes.fromhex


def check_proof(genesis: Committee, proof: Proof, pin: Pin | None = None) -> Proven:
    """Raises `ProofError` unless every field is as a final block makes it.

    It is sound while no set that signs in the proof has had enough keys misused to make a seal, which its own
    terms define. With a pin, that is asked only of the sets after the pinned block.
    """
    lineage = Lineage(genesis)
    _check_chain(lineage, proof)
    _check_block(lineage, proof)
    _check_inclusion(proof)
    _check_inherited(lineage, proof)
    top = _top(lineage, proof)
    # A refounding begins a set, as a change does, and the genesis already pins that block.
    if pin is not None and pin != _refounding(genesis):
        _check_pin(lineage, proof, top, pin)
    id, index = (None, None) if proof.id is UNSET or proof.index is UNSET else (proof.id, proof.index)
    proven = Proven(proof.chain, proof.height, proof.hash, id, index)
    execution = None if proof.execution is UNSET else proof.execution
    if not proof.signatures and not proof.changes and execution is None:
        if pin != top and (proof.inherited is UNSET or proof.descendant is not UNSET):
            raise ProofError(f"it has no signatures, so it holds only with block {top.height} pinned")
        return proven
    committee, ended, trusted = genesis, lineage.inherited, []
    for change in proof.changes:
        if not ended < change.height < (proof.height if execution is None else top.height):
            raise ProofError("its changes of the set are not in order, below the height that it proves")
        share = _check_seal(committee, _hashed(lineage, change.height, change.header), change.signatures)
        if pin is None or pin.height < change.height:
            trusted.append(share)
        committee, ended = _succeed(committee, change), change.height
    text = None
    if execution is not None:
        if top.height <= lineage.inherited:
            raise ProofError("its state is signed at an inherited block, where this chain has no set")
        proven = replace(proven, state=execution.state, result=_check_result(proof, execution))
        text = state_text(genesis.terms.chain, _sealed(committee, proof, execution, top))
    share = _check_seal(committee, top, proof.signatures, text)
    return replace(
        proven,
        set_number=committee.number,
        signers=tuple(one.key for one in proof.signatures),
        signed_share=share,
        weakest_share=min([share, *trusted]),
    )


def _refounding(genesis: Committee) -> Pin | None:
    return genesis.ancestor and Pin(genesis.ancestor.height, genesis.ancestor.hash.hex())


def _check_chain(lineage: Lineage, proof: Proof) -> None:
    *earlier, chain = (one.terms.chain.hex() for one in lineage.foundings)
    if proof.chain in earlier:
        raise ProofError(
            f"it is for chain {proof.chain[:12]}, from before a refounding that may have lost its block. "
            f"Ask a node of chain {chain[:12]} for the proof again"
        )
    if proof.chain != chain:
        raise ProofError(f"it is for chain {proof.chain[:12]}, and this genesis founds {chain[:12]}")


def _check_inherited(lineage: Lineage, proof: Proof) -> None:
    """Only the genesis vouches for an inherited block, so no keys can give a chain another past."""
    if proof.inherited is UNSET and proof.height > lineage.inherited:
        return
    path = proof.inherited
    if path is UNSET or not lineage.inherits(proof.height, _raw(proof.hash), [*map(_raw, path)]):
        raise ProofError(f"it does not show that this genesis inherits its block {proof.height}")
    if (proof.signatures or proof.changes) and proof.execution is UNSET:
        raise ProofError("it has signatures, and no set signs for an inherited block")


def _hashed(lineage: Lineage, height: int, fields: HeaderFields) -> Pin:
    parent, proposer, history = map(_raw, (fields.parent, fields.proposer, fields.history))
    root, next_set, witnesses = map(_raw, (fields.root, fields.next_set, fields.witnesses))
    time = None if fields.time is UNSET else fields.time
    header = Header(height, parent, proposer, history, fields.count, root, next_set, witnesses, time)
    return Pin(height, header_hash(lineage.id_at(height), header).hex())


def _check_block(lineage: Lineage, proof: Proof) -> None:
    genesis = lineage.founding_at(proof.height)
    chain, header, old = genesis.terms.chain, proof.header, proof.old_block
    if header is not UNSET and old is UNSET:
        found = _hashed(lineage, proof.height, header).hash
    elif old is not UNSET and header is UNSET:
        if not genesis.terms.legacy or (proof.changes and proof.execution is UNSET):
            raise ProofError("only the first set of a chain founded at version 1 has an old_block")
        found = old_block_hash(chain, proof.height, _raw(old.parent), old.place, [*map(_raw, old.ids)]).hex()
    else:
        raise ProofError("it needs either a header or an old_block")
    if found != proof.hash:
        raise ProofError("its hash is not that of the block that it describes")


def _check_inclusion(proof: Proof) -> None:
    id, index, path, header, old = proof.id, proof.index, proof.path, proof.header, proof.old_block
    if id is UNSET and index is UNSET and path is UNSET:
        return
    if id is not UNSET and index is not UNSET:
        if old is not UNSET and path is UNSET and old.ids[index : index + 1] == (id,):
            return
        if header is not UNSET and path is not UNSET:
            root = merkle.root_by_path(_raw(id), index, header.count, [*map(_raw, path)])
            if root == _raw(header.root):
                return
    raise ProofError("it does not show that the block has this transaction at this index")


def _ids(proof: Proof) -> tuple[int, bytes]:
    """The count of a checked block's transactions, and the root of their ids."""
    if proof.header is not UNSET:
        return proof.header.count, _raw(proof.header.root)
    ids = [] if proof.old_block is UNSET else [*map(_raw, proof.old_block.ids)]
    return len(ids), merkle.root(ids)


def _check_result(proof: Proof, execution: ExecutionFields) -> Result | None:
    fields, index = execution.result, proof.index
    if fields is UNSET and index is UNSET:
        return None
    if fields is not UNSET and index is not UNSET:
        result = Result(fields.code, _raw(fields.data))
        root = merkle.root_by_path(result_leaf(result), index, _ids(proof)[0], [*map(_raw, fields.path)])
        if root == _raw(execution.results):
            return result
    raise ProofError("it does not show that this is the transaction's result")


def _sealed(committee: Committee, proof: Proof, execution: ExecutionFields, top: Pin) -> StateSeal:
    """What the set must have signed, if the block had this outcome."""
    leaf = outcome_leaf(Outcome(*_ids(proof), _raw(execution.results), _raw(execution.state)))
    root = merkle.root_by_path(leaf, proof.height - 1, top.height, [*map(_raw, execution.path)])
    if root is None or (top.height == proof.height and execution.state != execution.sealed_state):
        raise ProofError(f"it does not lead from the outcome of block {proof.height} to a signed state")
    return StateSeal(committee.number, top.height, _raw(top.hash), _raw(execution.sealed_state), root, ())


def _top(lineage: Lineage, proof: Proof) -> Pin:
    """The block whose finality makes the proven one final."""
    later = proof.descendant
    if later is UNSET:
        return Pin(proof.height, proof.hash)
    root = merkle.root_by_path(_raw(proof.hash), proof.height - 1, later.height - 1, [*map(_raw, later.path)])
    if root != _raw(later.header.history):
        raise ProofError(f"it does not show that block {later.height} descends from block {proof.height}")
    return _hashed(lineage, later.height, later.header)


def _check_pin(lineage: Lineage, proof: Proof, top: Pin, pin: Pin) -> None:
    """A header does not name its own set, so only a pinned change says which set signs later blocks."""
    changes = [_hashed(lineage, one.height, one.header) for one in proof.changes if one.height == pin.height]
    named = [one for one in (Pin(proof.height, proof.hash), top, *changes) if one.height == pin.height]
    if any(one != pin for one in named):
        raise ProofError(f"its block {pin.height} is not the pinned one")
    if proof.execution is not UNSET and not changes:
        raise ProofError(
            "no block vouches for a result or a state, so pin one of the changes of the set that it lists"
        )
    if not named and pin.height > proof.height:
        raise ProofError(f"it does not lead to the pinned block. Ask for it again with ?pin={pin.height}")
    if not named:
        raise ProofError(
            f"it is of a block after the pinned one, and does not show that block {pin.height} changed the "
            f"set. Pin block {proof.height} or a later one, or the block that began a set that you trust"
        )


def _succeed(committee: Committee, change: Succession) -> Committee:
    number, terms = committee.number + 1, None if change.terms is UNSET else change.terms.stated()
    if terms is None and committee.terms.stated:
        # Otherwise an earlier set could make up lax terms, for the set after a pinned change to inherit.
        raise ProofError(f"it does not give the terms of set {number}")
    if terms is not None and (problem := terms_problem(terms)):
        raise ProofError(f"in its set {number}, {problem}")
    seats = [(_raw(seat.key), int(seat.stake), _raw(seat.details)) for seat in change.members]
    if seats_digest(seats, terms).hex() != change.header.next_set:
        raise ProofError(f"its set {number} is not the one that block {change.height} names")
    if len({key for key, _, _ in seats}) != len(seats):
        raise ProofError(f"its set {number} has a key twice")
    members = tuple(Member.of(key, stake) for key, stake, _ in seats)
    return committee.after(Change(committee.terms.chain, committee.number, members, (), terms))


def _check_seal(committee: Committee, block: Pin, signed: Signeds, text: bytes | None = None) -> float:
    """The signers' share of the stake, rounded down. By default they must sign that the block is final."""
    text = text or final_text(committee.terms.chain, committee.number, block.height, _raw(block.hash))
    signatures = tuple(Signature(_raw(one.key), _raw(one.signature)) for one in signed)
    stake = committee.stake({one.key for one in signatures})
    if signed_stake(committee, signatures, text, verify) > committee.thresholds.proof:
        return -float_above(Fraction(-stake, committee.total))
    if stake > committee.thresholds.proof:
        raise ProofError(
            f"a signature on block {block.height} is false, repeated or not from set {committee.number}"
        )
    raise ProofError(
        f"block {block.height} is signed by {stake:,} of the {committee.total:,} in stake of set "
        f"{committee.number}, and needs more than {committee.thresholds.proof:,}"
    )
