import math
from decimal import Decimal
from fractions import Fraction
from itertools import combinations

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from snowray.audit.findings.words import chance, probability
from snowray.audit.model.chain import ChainModel, Parameters, State
from snowray.audit.model.outages import fewest, restart_plan
from snowray.audit.model.roster import Roster
from snowray.audit.model.sampling import log_tails
from snowray.audit.model.streaks import expected_polls, polls_percentile
from snowray.inputs.validator_set import Validator, ValidatorSet
from tests.audit import oracle

STOCK = Parameters(20, 15, 15, 20)
STAKES = st.lists(st.integers(1, 60), min_size=1, max_size=7)


def roster_of(stakes):
    return Roster(ValidatorSet([Validator(f"n{i}", stake) for i, stake in enumerate(stakes)]))


@given(st.data(), st.one_of(st.integers(1, 50), st.integers(1, 2**70)))
def test_tails_keep_their_relative_accuracy_at_any_weight(data, total):
    marked = data.draw(st.integers(0, total))
    marked = data.draw(st.sampled_from([marked, total - marked]))
    k = data.draw(st.integers(1, min(total, 30)))
    exact = [oracle.log(oracle.tail(total, marked, k, x)) for x in range(k + 1)]
    assert list(log_tails(total, marked, k)) == pytest.approx(exact, rel=1e-10, abs=1e-300)


def test_tails_of_a_large_sample():
    tails = log_tails(305_000, 183_000, 1000)
    for least in (560, 640, 900):
        assert tails[least] == pytest.approx(
            oracle.log(oracle.tail(305_000, 183_000, 1000, least)), rel=1e-10
        )


@pytest.mark.parametrize(
    ("p", "beta"),
    [("1", 20), ("0.9999", 20), ("0.999", 20), ("0.9", 12), ("0.8", 15), ("0.5", 5), ("0.03", 1)],
)
def test_the_wait_for_a_streak(p, beta):
    p = Fraction(p)
    assert expected_polls(oracle.log(p), beta) == pytest.approx(
        float(oracle.expected_polls(p, beta)), rel=1e-12
    )
    assert polls_percentile(oracle.log(p), beta, 0.99) == oracle.percentile(p, beta, Fraction(99, 100))
    assert polls_percentile(oracle.log(p), beta, 0.499) == oracle.percentile(p, beta, Fraction(499, 1000))


def test_a_long_wait_is_nearly_exponential():
    mean = float(oracle.expected_polls(Fraction(1, 3), 25))
    assert polls_percentile(math.log(1 / 3), 25, 0.99) == pytest.approx(mean * math.log(100), rel=1e-9)


@pytest.mark.parametrize("total", [20, 21, 57, 400])
def test_the_tolerated_share_is_the_last_unit_under_the_risk(total):
    def indicator(lying):
        return oracle.tail(total, lying + math.ceil((total - lying) / 2), 20, 15) ** 20

    most = max(lying for lying in range(total + 1) if indicator(lying) <= Fraction(1, 10**9))
    assert ChainModel(STOCK, total).tolerated_share(1e-9) == most / total
    steered = max(lying for lying in range(total // 2) if indicator(2 * lying) <= Fraction(1, 10**9))
    assert ChainModel(STOCK, total).tolerated_share(1e-9, steered=True) == steered / total


def test_a_restart_compares_whole_weights_and_the_other_thresholds_floats():
    chain = ChainModel(STOCK, 20 * 10**18)
    at, below = chain.at(15 * 10**18), chain.at(15 * 10**18 - 1)
    assert (at.polling, at.can_restart, below.polling, below.can_restart) == (True, True, True, False)
    assert not chain.at(15 * 10**18 - 10**4).polling
    assert (chain.at(16 * 10**18).healthy, chain.at(16 * 10**18 - 10**4).healthy) == (True, False)


def test_a_nodes_floats_put_a_threshold_of_exactly_90_percent_just_above_it():
    chain = ChainModel(Parameters(48, 29, 42, 2), 1000)
    assert (chain.at(900).healthy, chain.at(901).healthy) == (False, True)


def test_a_tie_breaks_when_either_half_reaches_the_preference():
    exact = oracle.tail(101, 40, 20, 11) + oracle.tail(101, 41, 20, 11)
    assert ChainModel(Parameters(20, 11, 15, 20), 101).polls_to_break_tie(81) == pytest.approx(
        float(1 / exact)
    )


@settings(max_examples=40)
@given(STAKES)
@example([25] * 4)
def test_the_fewest_that_halt_against_every_subset(stakes):
    total = sum(stakes)
    halting = [
        size
        for size in range(len(stakes) + 1)
        for lost in combinations(stakes, size)
        if total < 20 or 4 * (total - sum(lost)) < 3 * total
    ]
    assert fewest(ChainModel(STOCK, total), roster_of(stakes)).validators_to_halt == min(halting)


@settings(max_examples=40)
@given(st.lists(st.integers(20, 500), min_size=1, max_size=40))
def test_each_validator_restarts_once_and_no_batch_stops_the_chain(stakes):
    roster, chain = roster_of(stakes), ChainModel(STOCK, sum(stakes))
    plan = restart_plan(chain, roster)
    placed = [name for one in (*plan.batches, *plan.unsafe) for name in one.members]
    assert sorted(placed) == sorted(validator.id for validator in roster.staked)
    for batch in plan.batches:
        live = chain.at(roster.total - batch.weight)
        assert live.finalizes
        assert len(batch.members) == 1 or (live.state is State.RUNS and live.healthy and live.can_restart)
    assert not any(chain.at(roster.total - one.weight).finalizes for one in plan.unsafe)


@given(st.floats(-1e7, 0))
def test_a_risk_is_never_shown_smaller_than_it_is(log_p):
    assert -1e-11 <= Decimal(chance(log_p)).ln() - Decimal(log_p) < 0.011
    assert probability(log_p) > 0
