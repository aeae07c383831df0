"""Making proofs of finality from a store. Pruned blocks keep all that a proof needs."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec import UNSET
from msgspec.structs import replace

from snowray.protocol.chain import merkle
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import Hashed, details_digest
from snowray.protocol.chain.lineage import Lineage
from snowray.protocol.chain.outcomes import Result, result_leaf
from snowray.protocol.proofs.document import (
    Descendant,
    ExecutionFields,
    HeaderFields,
    OldBlock,
    Proof,
    ResultFields,
    Seat,
    Signed,
    Signeds,
    Succession,
    TermsFields,
    version_needed,
)
from snowray.protocol.storage import Storage
from snowray.protocol.wire.messages import Anchor, Header, Seal
from snowray.protocol.wire.states import StateAnchor, StateSeal

_BLOCKS_KEPT = 4
"""Clients ask for the proofs of a batch in turn, and those share their blocks."""


def _hex(hashes: Sequence[bytes]) -> tuple[str, ...]:
    return tuple(one.hex() for one in hashes)


def _fields(header: Header) -> HeaderFields:
    parent, proposer, history = _hex((header.parent, header.proposer, header.history))
    root, next_set, witnesses = _hex((header.root, header.next_set, header.witnesses))
    time = UNSET if header.time is None else header.time
    return HeaderFields(parent, proposer, history, header.count, root, next_set, witnesses, time)


def completed(proof: Proof, changes: Sequence[Succession]) -> Proof:
    """With these changes of the set, and the version that it then needs."""
    proof = replace(proof, changes=tuple(changes))
    return replace(proof, version=version_needed(proof))


class _Paths:
    """Some leaves, and the roots of the parts of their tree that paths have needed."""

    def __init__(self, leaves: Sequence[bytes]) -> None:
        self._leaves = leaves
        self._roots: dict[tuple[int, int], bytes] = {}

    def path(self, index: int) -> tuple[str, ...]:
        return _hex(merkle.path(index, len(self._leaves), self._span))

    def _span(self, start: int, end: int) -> bytes:
        if (start, end) not in self._roots:
            self._roots[start, end] = merkle.root(self._leaves[start:end])
        return self._roots[start, end]


class _Tree:
    def __init__(self, hashed: Hashed) -> None:
        self.hashed = hashed
        self.ids = _Paths(hashed.ids)
        self.results: _Paths | None = None


class Prover:
    """Its proofs must be `completed`: a sealed one with `succession(n)` for each set n from the genesis's
    up to its own. The store must have every inherited block.
    """

    def __init__(self, genesis: Committee, storage: Storage) -> None:
        self._lineage, self._storage = Lineage(genesis), storage
        self._span = merkle.History(0, storage.subtrees).span
        self._tree = lru_cache(_BLOCKS_KEPT)(self._read_tree)
        self._committee = lru_cache(2)(self._read_committee)

    def sealed(self, height: int, index: int | None, anchor: Anchor) -> Proof:
        if height <= self._lineage.inherited:
            return self._bare(height, index)
        proof = replace(self._bare(height, index), signatures=self._fewest(anchor.seal))
        if anchor.header is None:
            return proof
        later = Descendant(anchor.header.height, _fields(anchor.header), _hex(anchor.path))
        return replace(proof, descendant=later)

    def pinned(self, height: int, index: int | None, pin: int) -> Proof | None:
        """Leads to the final block at `pin`, not below `height`. None if that block has no history."""
        if pin == height:
            return self._bare(height, index)
        if (header := self._tree(pin).hashed.header) is None:
            return None
        path = merkle.path(height - 1, pin - 1, self._span)
        return replace(self._bare(height, index), descendant=Descendant(pin, _fields(header), _hex(path)))

    def executed(self, anchor: StateAnchor, index: int | None, results: Sequence[Result]) -> Proof | None:
        """Of a block's state, and with an index that result. None if the sealed block has no history."""
        if (proof := self.pinned(anchor.height, index, anchor.seal.height)) is None:
            return None
        outcome, tree = anchor.outcome, self._tree(anchor.height)
        fields = ExecutionFields(
            outcome.state.hex(), outcome.results.hex(), _hex(anchor.path), anchor.seal.state.hex()
        )
        if index is not None:
            tree.results = tree.results or _Paths([*map(result_leaf, results)])
            result = ResultFields(results[index].code, results[index].data.hex(), tree.results.path(index))
            fields = replace(fields, result=result)
        return replace(proof, execution=fields, signatures=self._fewest(anchor.seal))

    def succession(self, number: int) -> Succession:
        """How set `number` ended. The next set must have a final block, which carries the seal."""
        height = self._lineage.began(self._storage.changes(), number + 1)
        block, hash, _, header = self._lineage.hashed(self._storage.block(height))
        if header is None or block.change is None:
            raise RuntimeError(f"block {height} has no change")
        seal = Seal(number, height, hash, self._storage.block(height + 1).handover)
        seats = (
            Seat(one.key.hex(), str(one.stake), details_digest(one).hex()) for one in block.change.members
        )
        terms = UNSET if block.change.terms is None else TermsFields.of(block.change.terms)
        return Succession(height, _fields(header), tuple(seats), self._fewest(seal), terms)

    def _bare(self, height: int, index: int | None) -> Proof:
        tree = self._tree(height)
        block, hash, ids, header = tree.hashed
        chain = self._lineage.genesis.terms.chain.hex()
        proof = Proof(version=1, chain=chain, height=height, hash=hash.hex(), signatures=(), changes=())
        if height <= self._lineage.inherited:
            proof = replace(proof, inherited=_hex(self._lineage.path_to(height, self._span)))
        if index is not None:
            proof = replace(proof, id=ids[index].hex(), index=index)
        if header is None:
            return replace(proof, old_block=OldBlock(block.parent.hex(), block.place or 0, _hex(ids)))
        if index is not None:
            proof = replace(proof, path=tree.ids.path(index))
        return replace(proof, header=_fields(header))

    def _fewest(self, seal: Seal | StateSeal) -> Signeds:
        """The heaviest signers that are enough, so that the proof is small and none can be cut from it."""
        committee = self._committee(seal.set_number)
        stakes = committee.stakes
        chosen, stake = [], 0
        for one in sorted(seal.signatures, key=lambda one: (-stakes[one.key], one.key)):
            if stake <= committee.thresholds.proof:
                chosen.append(Signed(one.key.hex(), one.value.hex()))
                stake += stakes[one.key]
        return tuple(chosen)

    def _read_tree(self, height: int) -> _Tree:
        return _Tree(self._lineage.hashed(self._storage.block(height)))

    def _read_committee(self, number: int) -> Committee:
        return self._lineage.committee(self._storage.changes(), number, self._storage.block)
