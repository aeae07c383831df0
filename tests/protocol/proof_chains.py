"""Chains with fixed keys, and their proofs. `python -m tests.protocol.proof_chains` rewrites the vectors."""

import json
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding
from msgspec.structs import replace

from snowray.node.genesis import Continuation, Founder, FullGenesis, Genesis, OldGenesis, check_genesis
from snowray.protocol.chain.chain import Chain
from snowray.protocol.chain.digests import (
    change_text,
    details_digest,
    final_text,
    hash_block,
    proposal_text,
    set_digest,
)
from snowray.protocol.chain.outcomes import state_anchor, state_text
from snowray.protocol.proofs.proving import Prover, completed
from snowray.protocol.storage import Save
from snowray.protocol.wire.messages import NO_HASH, Block, Change, Member, Seal, SetTerms, Signature
from snowray.protocol.wire.states import StateSeal
from tests.protocol.calm import crypto
from tests.protocol.executing import MemoryOutcomes
from tests.protocol.memory import MemoryStorage

VECTORS = Path(__file__).parents[2] / "vectors" / "proofs.json"
SIGNERS = {crypto(number).key: crypto(number) for number in range(10)}


def certificate(number):
    key = Ed25519PrivateKey.from_private_bytes(sha256(b"%d" % number).digest())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, crypto(number).key.hex())])
    uri = x509.UniformResourceIdentifier(f"snowray://v{number}.example:7705")
    times = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1 + number, *times)
    return builder.add_extension(x509.SubjectAlternativeName([uri]), critical=False).sign(key, None)


def member(number, stake):
    der = certificate(number).public_bytes(Encoding.DER)
    return Member.of(crypto(number).key, stake, f"v{number}é", f"v{number}.example:7705", der)


def charter(stakes, *, old=False, bft=False, max_faulty=0.2):
    founders = tuple(
        Founder(f"v{n}", stake, f"v{n}.example:7705", certificate(n).public_bytes(Encoding.PEM).decode())
        for n, stake in enumerate(stakes)
    )
    shared = {"time_ms": 1_700_000_000_000, "max_faulty": max_faulty, "bits": 128.0, "validators": founders}
    if bft:
        state = msgspec.Raw('{"b": [1, 2.50], "a": "é"}'.encode())
        terms = {"slot_ms": 1000, "sampling": False, "block_bytes": 2**20, "block_transactions": 5000}
        return check_genesis(FullGenesis(version=3, rule="ray-bft", app_state=state, **terms, **shared))
    if old:
        return check_genesis(OldGenesis(version=1, round_ms=25, k=100, horizon=2**20, **shared))
    return check_genesis(Genesis(version=2, slot_ms=1000, sampling=False, **shared))


def signed(keys, text):
    return tuple(Signature(key, SIGNERS[key].sign(text)) for key in keys)


class Ledger:
    """Each block passes the machine's own checks, and is sealed by its whole set."""

    def __init__(self, charter, inherited=()):
        self.charter, self.genesis = charter, charter.committee
        self.id = self.genesis.terms.chain
        self.storage = MemoryStorage(self.id)
        self.storage.save(Save(list(inherited)))
        self.chain = Chain(self.genesis, crypto(0), self.storage)

    def add(self, *transactions, stakes=None, terms=None, old=False):
        chain, committee, change = self.chain, self.chain.committee, None
        if stakes is not None:
            members = tuple(member(*one) for one in stakes.items())
            change = Change(self.id, committee.number, members, (), terms)
            change = replace(change, approvals=signed(committee.keys, change_text(change)))
        handover = () if chain.previous is None else chain.handover().signatures
        proposer, history = committee.keys[-1], NO_HASH if old else chain.history.root
        place = committee.places[proposer] if old else None
        block = Block(
            chain.tip + 1, chain.tip_hash, proposer, history, transactions, b"", change, handover, place
        )
        if committee.terms.rule == "ray-bft":
            block = replace(block, time=1_700_000_000_000 + block.height)
        signature = SIGNERS[proposer].sign(proposal_text(hash_block(self.id, block)))
        hashed = hash_block(self.id, replace(block, signature=signature))
        assert chain.problem(hashed) is None
        chain.append(hashed)
        text = final_text(self.id, committee.number, chain.tip, hashed.hash)
        chain.keep_seal(Seal(committee.number, chain.tip, hashed.hash, signed(committee.keys, text)))
        self.storage.save(chain.take_save())
        return self

    def hash(self, height):
        return self.storage.hashes(height, 1)[0].hex()

    def proof(self, height, index=None, pin=None):
        prover = Prover(self.genesis, self.storage)
        if pin is not None:
            return msgspec.json.decode(msgspec.json.encode(completed(prover.pinned(height, index, pin), ())))
        changes = tuple(map(prover.succession, range(self.genesis.number, self.chain.set_number(height))))
        proof = completed(prover.sealed(height, index, self.chain.anchor(height)), changes)
        return msgspec.json.decode(msgspec.json.encode(proof))

    def executed(self, height, index, sealed, signers=None):
        """The proof of a state or a result, by a state seal at the height `sealed`."""
        outcomes, number = MemoryOutcomes(), self.chain.set_number(sealed)
        for final in self.storage.final:
            outcomes.execute(final.hashed)
        state, root = outcomes.outcome(sealed).state, outcomes.span(0, sealed)
        seal = StateSeal(number, sealed, bytes.fromhex(self.hash(sealed)), state, root, ())
        keys = [one.key for one in self.chain.seal(number).signatures][:signers]
        seal = replace(seal, signatures=signed(keys, state_text(self.id, seal)))
        prover = Prover(self.genesis, self.storage)
        proof = prover.executed(state_anchor(outcomes, seal, height), index, outcomes.results[height - 1])
        changes = tuple(map(prover.succession, range(self.genesis.number, number)))
        return msgspec.json.decode(msgspec.json.encode(completed(proof, changes)))

    def resigned(self, proof, numbers):
        """The proof, with true signatures from just these validators."""
        height = proof.get("descendant", proof)["height"]
        text = final_text(self.id, len(proof["changes"]), height, bytes.fromhex(self.hash(height)))
        signatures = signed([crypto(number).key for number in numbers], text)
        return proof | {
            "signatures": [{"key": one.key.hex(), "signature": one.value.hex()} for one in signatures]
        }


def letters(text):
    return [letter.encode() for letter in text]


def changing():
    """Set 0 decides heights 1 to 3, set 1 decides 4 and 5, and set 2, with no founder in it, the rest."""
    ledger = Ledger(charter([1] * 5)).add(*letters("abcde")).add(b"f")
    ledger.add(b"g", stakes={0: 3, 1: 1, 2: 3, 3: 1, 4: 1, 5: 1}).add()
    ledger.add(b"h", stakes=dict.fromkeys(range(5, 10), 2**70))
    return ledger.add(*letters("ijk")).add(b"l").add(b"m")


def terms(rule, top, bottom):
    return SetTerms(rule, top, bottom, 12_800, False, 500, 2**20, 100)


def moving():
    """Heights 1 and 2 are of ray-async, 3 to 5 of ray-bft with six validators, and then ray-async is back."""
    ledger = Ledger(charter([1] * 4)).add(b"a")
    ledger.add(b"b", stakes=dict.fromkeys(range(6), 1), terms=terms("ray-bft", 1, 3))
    ledger.add(*letters("cde")).add(b"f")
    return ledger.add(stakes=dict.fromkeys(range(4), 1), terms=terms("ray-async", 1, 4)).add(b"g")


def inheriting():
    """A founder makes up a first change with lax terms, and one key of set 2 then signs."""
    true = changing()
    lax = Ledger(true.charter).add().add(stakes=dict.fromkeys(range(5), 1), terms=terms("ray-async", 0, 1))
    proof = true.resigned(true.proof(8), [5])
    pinned = proof["changes"][1]
    text = final_text(true.id, 1, 5, bytes.fromhex(true.hash(5)))
    signatures = [
        {"key": one.key.hex(), "signature": one.value.hex()} for one in signed([crypto(0).key], text)
    ]
    changes = [lax.add().proof(3)["changes"][0], pinned | {"signatures": signatures}]
    return proof | {"version": 2, "changes": changes}


def _moving_cases(ledger):
    bft, back = ledger.proof(5), ledger.proof(6, 0)
    first, second = back["changes"]
    lax = first | {"terms": first["terms"] | {"rule": "ray-async"}}
    short = second | {"signatures": second["signatures"][:4]}
    return [
        ("The block that changed the rule, which its own set's rule weighs", True, None, ledger.proof(2, 0)),
        ("A transaction under ray-bft, from a genesis of ray-async", True, None, ledger.proof(3, 1)),
        ("A block of ray-bft, with the change of rule pinned", True, 2, bft),
        ("A block of ray-async that leads to a pinned block of ray-bft", True, 4, ledger.proof(1, 0, pin=4)),
        ("Signed by exactly two thirds under ray-bft", False, None, ledger.resigned(bft, range(4))),
        ("Other terms than the change stated", False, 2, bft | {"changes": [lax]}),
        ("It has times and terms, and says version 1", False, None, bft | {"version": 1}),
        ("Back under ray-async, with another max_faulty", True, None, back),
        ("Signed by more than the genesis asks, but not its own set", False, 5, ledger.resigned(back, [0])),
        ("The set of ray-bft ends without a quorum", False, None, back | {"changes": [first, short]}),
    ]


def founded_on_bft():
    ledger = Ledger(charter([1] * 4, bft=True, max_faulty="1/3")).add(b"a")
    return ledger.add(stakes=dict.fromkeys(range(3), 1), terms=terms("ray-bft", 0, 1)).add(b"b")


def _bft_cases(ledger):
    return [
        ("A transaction on a chain that was founded on ray-bft", True, None, ledger.proof(1, 0)),
        ("Signed by two of its four founders", False, None, ledger.resigned(ledger.proof(2), [0, 1])),
        ("Two of three are a quorum at a max_faulty of 0", True, None, ledger.proof(3)),
    ]


def _execution_cases(ledger):
    failed, later = ledger.executed(1, 0, 1), ledger.executed(1, 0, 4)
    success = failed["execution"] | {"result": failed["execution"]["result"] | {"code": 0}}
    return [
        ("A transaction that failed, by a seal on its own block's state", True, None, failed),
        ("The same, called a success", False, None, failed | {"execution": success}),
        ("The same, signed only as final", False, None, ledger.resigned(failed, range(4))),
        ("A result that a later set proves, with its change pinned", True, 2, later),
        ("The same, with the signed block pinned, which vouches for no result", False, 4, later),
        ("A state, signed by exactly two thirds under ray-bft", False, None, ledger.executed(3, None, 4, 4)),
        ("A state, by a seal on a later one", True, None, ledger.executed(1, None, 2)),
    ]


def refounded(old, history=None):
    """Validator 0 goes on alone from the end of `old`. With `history`, it builds on those blocks instead."""
    chain = old.chain
    continues = Continuation(
        height=chain.tip,
        hash=chain.tip_hash.hex(),
        history=chain.history.root.hex(),
        set_number=chain.committee.number + 1,
        genesis=msgspec.Raw(old.charter.genesis.encode()),
    )
    alone = charter([1], bft=True, max_faulty="1/3").genesis
    genesis = replace(alone, app_state=msgspec.Raw(b"null"), continues=continues)
    ledger = Ledger(check_genesis(genesis), (history or old).storage.final)
    return ledger.add(b"x", stakes={0: 1, 1: 1}, terms=terms("ray-bft", 1, 3)).add(b"y")


def _refounded_cases(old, ledger):
    other = refounded(old, Ledger(old.charter).add(b"z").add().add())
    made_up, sealed = other.proof(1, 0, pin=4), other.proof(4)
    signed_past = made_up | {"signatures": sealed["signatures"]}
    del made_up["inherited"]
    return [
        ("A transaction from before the refounding", True, None, ledger.proof(1, 0)),
        ("The same, through a pinned block after it", True, 5, ledger.proof(1, 0, pin=5)),
        ("A transaction two sets later, with the refounding pinned", True, 3, ledger.proof(5, 0)),
        ("A proof that was made before the refounding", False, None, old.proof(1, 0)),
        ("Another past, with its own path", False, None, other.proof(1, 0)),
        ("Another past, which the new set signs", False, None, signed_past),
        ("The same with no path", False, None, made_up | {"version": 2, "signatures": sealed["signatures"]}),
    ]


def upgraded():
    return (
        Ledger(charter([6, 3, 1], old=True, max_faulty=0.3))
        .add(*letters("abc"), old=True)
        .add(b"d", old=True)
    )


def _cases(ledger, cases):
    return {
        "genesis": json.loads(ledger.charter.genesis.encode()),
        "chain": ledger.id.hex(),
        "proofs": [
            {"about": about, "valid": valid, "pin": pin and f"{pin}:{ledger.hash(pin)}", "proof": proof}
            for about, valid, pin, proof in cases
        ],
    }


def vectors():
    new, old = changing(), upgraded()
    first, last, change = new.proof(3), new.proof(6, 2), new.storage.block(3).change
    new_cases = [
        ("A transaction in the first set, proven through a later block", True, None, new.proof(1, 4)),
        ("A block that is signed itself", True, None, first),
        ("A transaction after two changes of the set", True, None, last),
        ("The same, with the first change pinned", True, 3, last),
        ("The same, with a pin that is neither a change nor a later block", False, 4, last),
        ("A transaction that leads to a pinned block", True, 7, new.proof(1, 1, pin=7)),
        ("The same without its pin", False, None, new.proof(1, 1, pin=7)),
        ("Signed by exactly max_faulty of the stake", False, None, new.resigned(first, [0])),
        ("One validator signs twice", False, None, new.resigned(first, [0, 0])),
        ("A stranger signs too", False, None, new.resigned(first, [0, 1, 9])),
        ("Another index", False, None, new.proof(1, 4) | {"index": 3}),
        ("A change is left out", False, None, last | {"changes": last["changes"][1:]}),
        ("Made-up terms before a pinned change that states none", False, 5, inheriting()),
    ]
    old_cases = [
        ("A transaction in a block of version 1", True, None, old.proof(1, 1)),
        ("Signed by exactly 0.3 of the stake", False, None, old.resigned(old.proof(2), [1])),
        ("The same transaction, through a block of version 2", True, None, old.add(b"e").proof(1, 1)),
        ("Its result", True, None, old.executed(1, 1, 3)),
    ]
    one = change.members[0]
    steps = {
        "member": {"name": one.name, "address": one.address, "certificate": one.certificate.hex()},
        "details": details_digest(one).hex(),
        "set_digest": set_digest(change.members).hex(),
        "change_text": change_text(change).hex(),
        "final_text": final_text(new.id, 0, 3, bytes.fromhex(new.hash(3))).hex(),
    }
    moved, bft = moving(), founded_on_bft()
    chains = [
        _cases(new, new_cases),
        _cases(old, old_cases),
        _cases(moved, _moving_cases(moved) + _execution_cases(moved)),
    ]
    chains.append(_cases(bft, _bft_cases(bft)))
    ledger = refounded(bft)
    chains.append(_cases(ledger, _refounded_cases(bft, ledger)))
    return {"version": 2, "steps": steps, "chains": chains}


if __name__ == "__main__":
    VECTORS.write_text(json.dumps(vectors(), indent=1) + "\n")
