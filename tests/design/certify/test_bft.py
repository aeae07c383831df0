"""`certify --model bft`, and what both models without rounds say of a chain that does not sample."""

from fractions import Fraction
from itertools import combinations
from random import Random

import pytest

from snowray.design.certify.bft_report import tolerance
from snowray.inputs.validator_set import Validator, ValidatorSet


@pytest.fixture
def certify(snowray):
    return lambda line: snowray("certify", *line.split())


@pytest.mark.parametrize("line", ["bft", "bft --survive 10%", "async --validators 128 --survive 10%"])
def test_a_chain_that_does_not_sample_cannot_fork_and_needs_no_draws_or_clocks(certify, line):
    exact, sampled = (certify(f"--model {line}{more}").out.lower() for more in ("", " --sampling"))
    assert "no fork is possible" in exact and "no fork is possible" not in sampled
    for word in ("draws", "clock", "2^-128"):
        assert word in sampled and word not in exact


def test_async_keeps_its_json_and_samples_unasked_above_128_validators(certify):
    line = "--model async --validators 128 --json"
    assert certify(line).json == certify(f"{line} --sampling").json
    assert "2^-128" in certify("--model async --validators 129").out


def test_a_third_is_printed_as_a_third(certify):
    answer = certify("--model bft --validators 100").out.splitlines()[-1]
    assert "up to 1/3 of stake lying" in answer and "less than 1/3 of stake" in answer
    assert "Any 33 of the 100 validators may fail" in answer


def test_the_json(certify):
    found = certify("--model bft --sampling --json").json
    assert (found["model"], found["k"], found["max_faulty"], found["progress_limit"]) == (
        "bft",
        300,
        1 / 3,
        1 / 3,
    )
    assert [row["moves"] for row in found["forecast"]] == [True] * 7 + [False]
    assert found["distinct_peers"] == pytest.approx(1000 * (1 - 0.999**300))


@pytest.mark.parametrize(
    ("validators", "share", "fail", "lie"),
    [
        (1, "1/3", 0, 0),
        (3, "1/3", 0, 1),
        (4, "1/3", 1, 1),
        (6, "1/3", 1, 2),
        (7, "1/3", 2, 2),
        (10, "0.2", 3, 2),
    ],
)
def test_how_many_equal_validators_may_fail(certify, validators, share, fail, lie):
    line = f"--model bft --validators {validators} --max-faulty {share}"
    found = certify(f"{line} --json").json
    assert (found["tolerated_validators"], found["tolerated_liars"]) == (fail, lie)
    assert [certify(f"{line} --survive {count}").status for count in (fail, fail + 1)] == [0, 1]


def test_the_counts_are_those_of_trying_every_group():
    random, third = Random(5), Fraction(1, 3)
    for _ in range(60):
        unit = random.choice([1, 10**30])
        members = [
            Validator(
                str(i), random.randint(2, 4) * unit + random.randint(0, 1), active=random.random() < 0.9
            )
            for i in range(8)
        ]
        stakes, online = [one.stake for one in members], [one.stake for one in members if one.active]
        fail = [
            m
            for m in range(len(online))
            if all(3 * (sum(online) - sum(g)) > 2 * sum(stakes) for g in combinations(online, m))
        ]
        lie = [m for m in range(8) if all(3 * sum(g) <= sum(stakes) for g in combinations(stakes, m))]
        counts = tolerance(ValidatorSet(members), third)
        assert (counts.tolerated_validators, counts.tolerated_liars) == (max(fail, default=0), max(lie))


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("--survive 35%", 1, "Lower --max-faulty to under 30%"),
        ("--survive 50%", 1, "No parameters change that"),
        ("--max-faulty 1/2", 1, "below 0.5"),
        ("--max-faulty 0.4", 0, "less than 30% of stake"),
        ("--k 300", 2, "k does not apply"),
    ],
)
def test_its_limits_are_explained(certify, line, status, said):
    ran = certify(f"--model bft {line}")
    assert (ran.status, said in ran.out + ran.err) == (status, True)


def test_commands_with_rounds_refuse_it(snowray):
    for line in ("certify --sampling", "simulate --model bft"):
        ran = snowray(*line.split())
        assert (ran.status, "bft" in ran.err) == (2, True)
