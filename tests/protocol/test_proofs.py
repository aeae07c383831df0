"""Proofs that hold, and every way of spoiling one."""

import json
from fractions import Fraction
from hashlib import sha256

import pytest

from snowray.client import ProofError, Proven, verify_proof
from snowray.protocol.proofs import document
from snowray.protocol.wire.messages import NO_HASH
from tests.protocol import plain_verifier as plain
from tests.protocol.proof_chains import (
    VECTORS,
    Ledger,
    changing,
    charter,
    inheriting,
    moving,
    upgraded,
    vectors,
)

STORED = json.loads(VECTORS.read_text())
CASES = [(chain["genesis"], case) for chain in STORED["chains"] for case in chain["proofs"]]
GOOD = [(genesis, case) for genesis, case in CASES if case["valid"]]


def about(value):
    return value.get("about", "")


def holds(genesis, proof, pin=None):
    pinned = pin and (int(pin.split(":")[0]), pin.split(":")[1])
    try:
        verify_proof(json.dumps(proof).encode(), json.dumps(genesis).encode(), pin=pinned)
    except ProofError:
        return False
    return True


def verify(ledger, proof, **pin):
    return verify_proof(json.dumps(proof).encode(), ledger.charter.genesis.encode(), **pin)


def test_the_vectors_are_what_the_code_makes():
    assert vectors() == STORED


@pytest.mark.parametrize(("genesis", "case"), CASES, ids=about)
def test_both_verifiers_give_each_vector_its_verdict(genesis, case):
    assert plain.holds(genesis, case["proof"], case["pin"]) == case["valid"]
    assert holds(genesis, case["proof"], case["pin"]) == case["valid"]


def test_the_steps_of_the_vectors_follow_the_page():
    steps, first = STORED["steps"], STORED["chains"][0]
    chain, change = bytes.fromhex(first["chain"]), first["proofs"][2]["proof"]["changes"][0]
    assert all(plain.read_genesis(one["genesis"])[0].hex() == one["chain"] for one in STORED["chains"])
    assert plain.details(**steps["member"]).hex() == steps["details"] == change["members"][0]["details"]
    assert plain.set_digest(change["members"]).hex() == steps["set_digest"]
    assert plain.change_text(chain, 0, change["members"]).hex() == steps["change_text"]
    assert plain.final_text(chain, 0, 3, plain.block_hash(chain, change)).hex() == steps["final_text"]


def spoiled(value):
    """Each copy of a JSON value with one thing altered, removed, repeated or added, at any depth."""
    yield None
    if isinstance(value, int):
        yield from (value + 1, value - 1, str(value), float(value), 2**64)
    elif isinstance(value, str):
        yield from (value[:-1] + "01"[value[-1] == "0"], value[:-1], f"0{value}", f"{value}\n")
        yield from {value.upper()} - {value}
    elif isinstance(value, list):
        yield [*value, NO_HASH.hex()]
        for place, one in enumerate(value):
            before, after = value[:place], value[place + 1 :]
            yield from (before + after, [*before, one, one, *after])
            yield from ([*before, other, *after] for other in spoiled(one))
    else:
        yield value | {"note": 1}
        for name, one in value.items():
            yield {other: kept for other, kept in value.items() if other != name}
            yield from (value | {name: other} for other in spoiled(one))


@pytest.mark.parametrize(("genesis", "case"), GOOD, ids=about)
def test_no_single_alteration_passes(genesis, case):
    copies = list(spoiled(case["proof"]))
    assert len(copies) > 100
    assert [copy for copy in copies if holds(genesis, copy, case["pin"])] == []


def test_no_cut_of_the_text_passes_and_neither_does_a_field_given_twice():
    ledger = changing()
    text, genesis = json.dumps(ledger.proof(6, 1)).encode(), ledger.charter.genesis.encode()
    twice = b'{"height": 99, ' + text[1:]
    for bad in (*(text[:end] for end in range(0, len(text), 7)), twice, text + text, b"\xff", b"[" * 10**5):
        with pytest.raises(ProofError):
            verify_proof(bad, genesis)
    with pytest.raises(ProofError, match="refusal, which says: no block 9"):
        verify_proof(b'{"error": "no block 9"}', genesis)


@pytest.mark.parametrize(
    "make", [changing, upgraded, moving, lambda: upgraded().add(b"e").add(stakes={7: 1}).add(b"f")]
)
def test_every_transaction_and_block_is_proven_pruned_or_not(make):
    ledger = make()
    genesis, tip = json.loads(ledger.charter.genesis.encode()), ledger.chain.tip
    for height in range(1, tip + 1):
        transactions = ledger.storage.block(height).transactions
        for index in (None, *range(len(transactions))):
            proof = ledger.proof(height, index)
            proven = verify(ledger, proof)
            id = None if index is None else sha256(transactions[index]).hexdigest()
            assert (proven.height, proven.hash, proven.id, proven.index) == (
                height,
                ledger.hash(height),
                id,
                index,
            )
            assert plain.holds(genesis, proof)
            ledger.storage.pruned_below = tip + 1
            assert ledger.proof(height, index) == proof
            ledger.storage.pruned_below = 1


def test_a_proof_says_who_signed_and_which_set_is_weakest():
    ledger = moving()
    proof = ledger.proof(3, 0)
    proven = verify(ledger, proof)
    assert (proven.set_number, proven.signers) == (1, tuple(one["key"] for one in proof["signatures"]))
    assert (proven.signed_share, proven.weakest_share) == (pytest.approx(5 / 6), 1 / 4)
    assert Fraction(proven.signed_share) <= Fraction(5, 6)
    assert verify(ledger, proof, pin=(2, ledger.hash(2))).weakest_share == proven.signed_share
    first = verify(ledger, ledger.proof(1))
    assert (first.set_number, len(first.signers), first.signed_share) == (0, 1, 1 / 4)
    pinned = verify(ledger, ledger.proof(3, 0, pin=4), pin=(4, ledger.hash(4)))
    assert (pinned.set_number, pinned.signers, pinned.signed_share) == (None, (), None)
    assert {proven, pinned} == {Proven(ledger.id.hex(), 3, ledger.hash(3), sha256(b"c").hexdigest(), 0)}
    assert proven != first


def test_a_pinned_change_inherits_no_made_up_terms():
    true = changing()
    with pytest.raises(ProofError, match="terms of set 2"):
        verify(true, inheriting(), pin=(5, true.hash(5)))


def test_paths_are_logarithmic():
    ledger = Ledger(charter([1])).add(*(b"%d" % number for number in range(5000)))
    for _ in range(300):
        ledger.add()
    proof = ledger.proof(1, 1234)
    assert (len(proof["path"]), len(proof["descendant"]["path"])) == (13, 9)
    assert verify(ledger, proof).index == 1234


def test_a_proof_from_another_chain_is_refused_even_with_the_same_keys():
    ours, theirs = changing(), Ledger(charter([1] * 5, max_faulty=0.1)).add(b"a")
    with pytest.raises(ProofError, match="for chain"):
        verify(ours, theirs.proof(1))
    with pytest.raises(ProofError):
        verify(ours, theirs.proof(1) | {"chain": ours.id.hex()})


def test_a_pin_refuses_what_a_past_set_forges():
    true = changing()
    # Set 1 leaves out the change that ended it. Its blocks up to 4 are the true ones.
    forged = Ledger(charter([1] * 5)).add(*true.storage.block(1).transactions).add(b"f")
    forged.add(b"g", stakes={0: 3, 1: 1, 2: 3, 3: 1, 4: 1, 5: 1}).add().add().add(b"forged").add().add().add(
        b"late"
    )
    assert forged.hash(4) == true.hash(4)
    assert verify(true, forged.proof(6, 0))
    for proof in (forged.proof(6, 0), forged.proof(9, 0), forged.proof(6, 0, pin=8)):
        for height in range(4, 9):
            with pytest.raises(ProofError):
                verify(true, proof, pin=(height, true.hash(height)))
    assert verify(true, true.proof(8, 0), pin=(5, true.hash(5).upper()))
    for height in range(1, 9):
        assert verify(true, true.proof(height, pin=8), pin=(8, true.hash(8))).height == height


@pytest.mark.parametrize(("limit", "value"), [("MAX_PROOF_BYTES", 1000), ("MAX_PROOF_SIGNATURES", 3)])
def test_a_proof_over_a_limit_is_refused_before_any_signature_is_checked(monkeypatch, limit, value):
    ledger = changing()
    monkeypatch.setattr(document, limit, value)
    monkeypatch.setattr("snowray.protocol.proofs.verifying.verify", None)
    with pytest.raises(ProofError, match="over the limit"):
        verify(ledger, ledger.proof(8))
