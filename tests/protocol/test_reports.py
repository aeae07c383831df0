"""vectors/reports.json and random cases, against the production code and against the plain one."""

import json
import random
from collections import Counter
from fractions import Fraction
from itertools import product
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from snowray.protocol.agreement.ray_bft.ballot import Tally, allowance, justify, shows_against
from snowray.protocol.agreement.ray_bft.leading import leader_of
from snowray.protocol.agreement.ray_bft.messages import Answer, Lead, Report, Vote, lead_text, report_text
from snowray.protocol.agreement.ray_bft.rule import minority
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.signing import Crypto, verify
from snowray.protocol.chain.terms import Terms
from snowray.protocol.wire.messages import NO_HASH, Block, Member
from tests.protocol import plain_reports as plain

VECTORS = json.loads((Path(__file__).parents[2] / "vectors/reports.json").read_text(encoding="utf-8"))
CHAIN, SET, HEIGHT = bytes.fromhex(VECTORS["chain"]), VECTORS["set_number"], VECTORS["height"]
KEYS = {name: bytes.fromhex(one["key"]) for name, one in VECTORS["members"].items()}
BLOCKS = {name: bytes.fromhex(block) for name, block in VECTORS["blocks"].items()}
VIEWS = range(4)


def committee(stakes, max_faulty):
    terms = Terms(CHAIN, Fraction(max_faulty), 128, False, 1, rule="ray-bft")
    return Committee(terms, SET, list(map(Member.of, stakes, stakes.values())))


def by_key(stakes):
    return {KEYS[name]: stake for name, stake in stakes.items()}


def signer(name):
    return Crypto(Ed25519PrivateKey.from_private_bytes(bytes.fromhex(VECTORS["members"][name]["secret"])))


def read(report):
    """As the plain code takes it."""
    votes = {kind: report.get(kind) for kind in ("precommit", "prevote")}
    return {kind: vote and (vote[0], BLOCKS[vote[1]]) for kind, vote in votes.items()} | {
        "height": report.get("height", HEIGHT),
        "view": report.get("view", 0),
        "key": KEYS[report["from"]],
        "other": report.get("other", 0),
        "final": BLOCKS.get(report.get("final")),
        "signature": bytes.fromhex(report["signature"]),
    }


def made(kind, fields):
    """As the production code takes it."""
    return kind(**fields | {name: fields[name] and Vote(*fields[name]) for name in ("precommit", "prevote")})


def test_the_vectors_have_a_version():
    assert VECTORS["version"] == 1


@pytest.mark.parametrize("vector", VECTORS["reports"])
def test_the_signed_bytes_of_a_report(vector):
    report, text = read(vector), bytes.fromhex(vector["text"])
    assert report_text(CHAIN, SET, made(Report, report)) == plain.report_text(CHAIN, SET, report) == text
    assert signer(vector["from"]).sign(text) == report["signature"]
    assert plain.is_signed(report["key"], report["signature"], text)


@pytest.mark.parametrize("vector", VECTORS["leads"])
def test_the_signed_bytes_of_a_lead(vector):
    reports = [read(VECTORS["reports"][place]) for place in vector["reports"]]
    view, block, text = vector["view"], BLOCKS[vector["block"]], bytes.fromhex(vector["text"])
    body = Block(HEIGHT, NO_HASH, NO_HASH, NO_HASH, (), b"")
    lead = Lead(view, body, tuple(made(Report, one) for one in reports), b"")
    assert lead_text(CHAIN, SET, lead, block) == text
    assert plain.lead_text(CHAIN, SET, HEIGHT, view, block, reports) == text
    assert signer(vector["from"]).sign(text).hex() == vector["signature"]


@pytest.mark.parametrize("vector", VECTORS["leaders"])
def test_the_leaders(vector):
    stakes = by_key(dict(vector["stakes"]))
    for view, name in enumerate(vector["leaders"], 1):
        assert leader_of(committee(stakes, 0), HEIGHT, view) == KEYS[name]
        assert plain.PlainSet(stakes, 0).leader(CHAIN, HEIGHT, view) == KEYS[name]


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["name"])
def test_what_is_void_and_what_is_justified(case):
    stakes, view, given = by_key(case["stakes"]), case["view"], [*map(read, case["reports"])]
    members, oracle = committee(stakes, case["max_faulty"]), plain.PlainSet(stakes, case["max_faulty"])
    reports, are_true = [made(Report, one) for one in given], oracle.are_true(CHAIN, SET, HEIGHT, view, given)
    assert are_true == case["true"]
    for name, block in BLOCKS.items():
        assert justify(members, HEIGHT, Vote(view, block), reports, verify) == (name in case["justified"])
        assert (are_true and oracle.justify(given, block)) == (name in case["justified"])
    for vector, report in zip(case["reports"], reports, strict=True):
        if are_true and report.precommit is not None and report.final is None:
            against = members.stake(one.key for one in reports if shows_against(one, report.precommit))
            assert members.includes_honest(against) == (vector["from"] in case["void"])
            assert oracle.is_void(read(vector)["precommit"], given) == (vector["from"] in case["void"])


def random_set(chance):
    """Small stakes often fall exactly on a threshold, and huge ones are lost in a float."""
    unit = chance.choice([1, 1, 10**30])
    stakes = {key: unit * chance.randint(1, 3) + chance.randint(0, 1) for key in KEYS.values()}
    stakes = dict(chance.sample(list(stakes.items()), chance.randint(1, len(stakes))))
    return stakes, chance.choice(["1/3", "1/3", "0", "1/5", "2/5"])


def random_votes(chance, blocks):
    votes = [(chance.choice(VIEWS), chance.choice(blocks)) if chance.random() < 0.7 else None for _ in "ab"]
    final = chance.choice(blocks) if chance.random() < 0.07 else None
    return {"height": HEIGHT, "precommit": votes[0], "prevote": votes[1], "final": final}


def test_random_reports_are_judged_as_the_plain_code_judges_them():
    chance, blocks, outcomes = random.Random(1), list(BLOCKS.values()), Counter()
    for _ in range(1500):
        stakes, max_faulty = random_set(chance)
        members, oracle = committee(stakes, max_faulty), plain.PlainSet(stakes, max_faulty)
        given = [
            random_votes(chance, blocks[:2])
            | {"view": 4, "key": key, "other": chance.choice(VIEWS), "signature": b""}
            for key in stakes
            if chance.random() < 0.9
        ]
        reports = [made(Report, one) for one in given]
        free, bound = allowance(members, reports)
        for block in blocks:
            allowing = sum(stakes[one["key"]] for one in given if oracle.allows(one, block, given))
            assert free + bound.get(block, 0) == allowing
            is_justified = justify(members, HEIGHT, Vote(4, block), reports, lambda *_: True)
            assert is_justified == oracle.justify(given, block)
            outcomes[is_justified] += 1
    assert min(outcomes[True], outcomes[False]) > 500


def steps_allowed(oracle, blocks):
    """All that the answers so far allow: quorums of prevotes, final blocks, and the views of W2 and W3."""
    polled = {vote for vote in product(VIEWS, blocks) if oracle.has_quorum("prevote", vote)}
    final = {block for block in blocks if oracle.is_final(block, VIEWS)}
    views = (
        max(view for view in VIEWS if oracle.wanting(view) > bar or not view)
        for bar in (1 - oracle.q, oracle.q)
    )
    return polled, final, tuple(views)


def test_the_tally_counts_as_the_plain_one_does_and_never_hides_news():
    chance, blocks, seen = random.Random(2), list(BLOCKS.values())[:2], Counter()
    for _ in range(120):
        stakes, max_faulty = random_set(chance)
        members, oracle = committee(stakes, max_faulty), plain.PlainTally(stakes, max_faulty)
        tally, before = Tally(members, Counter()), steps_allowed(oracle, blocks)
        usual, noise = random_votes(chance, blocks) | {"wants": 0, "final": None}, chance.choice([0.1, 0.6])
        for member in chance.choices(list(stakes), k=14):
            odd = random_votes(chance, blocks) | {"wants": chance.choice(VIEWS)}
            answer = odd if chance.random() < noise else usual
            oracle.answers[member].append(answer)
            is_news = tally.hear(member, made(Answer, answer))
            polled, final, views = steps_allowed(oracle, blocks)
            # Final answers that are a quorum by themselves name no view, and decide the height anyway.
            found = {(vote.view, vote.block) for vote in tally.with_quorum(tally.prevotes)}
            assert found <= polled
            assert all(block in final for _, block in polled - found)
            assert tally.decided() in (final or {None})
            bars = (minority(members.total, members.terms), members.thresholds.moving)
            assert tuple(map(tally.wanted_by, bars)) == views
            assert is_news or (polled <= before[0] and final <= before[1] and views == before[2])
            before = (polled, final, views)
            seen.update(polled=bool(found), final=bool(final), entered=views[1] > 0, calm=not is_news)
    assert min(seen.values()) > 100
