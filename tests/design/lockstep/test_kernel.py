from dataclasses import replace

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest, kstest

from snowray import RuleOptions
from snowray.design.lockstep.engine import play_trials
from snowray.design.lockstep.kernel import chance, world
from snowray.design.lockstep.kernel.compiler import vector_ln
from snowray.design.lockstep.lab import Job
from snowray.design.lockstep.parties import Places, choose_parties
from snowray.design.lockstep.scenario import Scenario
from snowray.finality.rules import RULES
from tests.design.lockstep.slow import slow_trials

STAKES = [9, 8, 7, 6, 5, 5, 4, 3, 3, 2, 2, 1]
# Weak, so that forks and stalls are common enough to compare.
WEAK = RuleOptions(stakes=STAKES, k=21, max_faulty=0.05, bits=1, horizon=1, beta=4)
CONDITIONS = {
    "offline": (Scenario(faulty=0.15, split=0.7), Places()),
    "contrarian": (Scenario(adversary="contrarian", faulty=0.1, split=0.75), Places()),
    "splitter": (Scenario(adversary="splitter", faulty=0.4, split=0.65), Places()),
    "loss": (Scenario(adversary="contrarian", faulty=0.04, loss=0.15, split=0.7), Places(inactive=(11,))),
    "inactive": (Scenario(adversary="contrarian", faulty=0.06, split=0.7), Places(inactive=(4,))),
}
ROUNDS = 25


def laid_out(rule, condition):
    scenario, places = CONDITIONS[condition]
    job = Job(rule, WEAK, replace(scenario, max_rounds=ROUNDS), places)
    lineup = choose_parties(STAKES, places, scenario, scenario.faulty).arrange(scenario.split)
    return job, lineup._replace(targets=3 * (condition == "splitter"))


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("rule", RULES)
def test_the_kernel_agrees_with_drawing_every_peer(rule, condition):
    job, lineup = laid_out(rule, condition)
    slow = slow_trials(job, lineup, 80)
    fast = play_trials(job.contest(), lineup, range(1, 20_001))
    for outcome, seen in (
        (world.FORKED, sum(forked for _, forked in slow)),
        (world.UNDECIDED, sum(0 in final_at for final_at, _ in slow)),
    ):
        assert binomtest(seen, len(slow), (fast.trials_with(outcome) + 1) / 20_002).pvalue > 1e-4
    # Validators within a trial are not independent, so each trial counts once.
    means = np.array([np.mean([at or ROUNDS for at in final_at]) for final_at, _ in slow])
    expected = fast.polls / 20_000 / lineup.honest
    assert means.mean() == pytest.approx(expected, abs=4 * means.std() / len(slow) ** 0.5 + 0.02)


@pytest.mark.parametrize("condition", ["contrarian", "splitter", "loss"])
@pytest.mark.parametrize("rule", RULES)
def test_a_compiled_rule_takes_the_same_steps_as_its_class(rule, condition):
    """A subclass runs in Python on the same draws, so every round must be the same."""
    job, lineup = laid_out(rule, condition)
    compiled = job.contest()
    subclass = type("Same", (RULES[rule],), {})
    in_python = replace(
        compiled, rule=subclass.from_options(WEAK), make_rule=lambda: subclass.from_options(WEAK)
    )
    assert in_python.spec.kind == world.CUSTOM != compiled.spec.kind
    fast, slow = (play_trials(contest, lineup, range(1, 16)) for contest in (compiled, in_python))
    assert (fast.rounds.tolist(), fast.outcomes.tolist()) == (slow.rounds.tolist(), slow.outcomes.tolist())


@numba.njit
def draw_binomials(k, p, size, count):
    table = np.zeros(size, np.uint64)
    least = chance.fill_binomial(table, k, p, np.zeros(size), np.zeros(size, np.int32))
    drawn = np.zeros((2, count), np.int64)
    for i in range(count):
        word = chance.random_word(np.uint64(k), i)
        drawn[0, i], drawn[1, i] = least + chance.pick(table, 0, size, word), chance.binomial(k, p, word)
    return drawn


@pytest.mark.parametrize(
    ("k", "p"), [(1, 0.3), (20, 0.9), (20, 0.0), (20, 1.0), (320, 0.999), (320, 0.5), (1_000_000, 0.73)]
)
def test_both_samplers_are_binomial(k, p):
    for drawn in draw_binomials(k, p, chance.binomial_table_size(k), 50_000):
        values, places = np.unique(drawn, return_inverse=True)
        spread = np.random.default_rng(0).random(len(drawn)) * binom.pmf(values, k, p)[places]
        assert kstest(binom.cdf(values, k, p)[places] - spread, "uniform").pvalue > 1e-4


@given(st.floats(1e-300, 1e300))
def test_the_vector_logarithm(x):
    assert vector_ln(x) == pytest.approx(np.log(x), rel=2e-15)
