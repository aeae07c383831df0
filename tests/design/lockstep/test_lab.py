import numpy as np
import pytest
from scipy.stats import binomtest

from snowray import RuleOptions
from snowray.design.lockstep.lab import ADVERSARIES, Experiment, Job
from snowray.design.lockstep.results import quantile
from snowray.design.lockstep.scenario import Scenario
from snowray.finality.intervals import exact_interval
from snowray.inputs.validators import read_validators

REFERENCE = RuleOptions(k=160)


def run(rule, options=REFERENCE, threads=1, **scenario):
    return Experiment(Job(rule, options, Scenario(**scenario))).run(threads=threads)


def medians(rule, options, shares, **scenario):
    return [run(rule, options, faulty=share, trials=150, **scenario).median_rounds for share in shares]


def test_reference_medians_of_the_certified_rules():
    shares = (0, 0.05, 0.1, 0.15, 0.2)
    assert medians("ray", REFERENCE, shares) == pytest.approx([3, 6, 11, 27, 129], rel=0.02)
    assert medians("snowflake-plus", REFERENCE, shares[:4]) == pytest.approx([3, 6, 16, 70], rel=0.02)
    assert run("snowflake-plus", faulty=0.2, trials=1).median_rounds is None


def test_reference_medians_of_the_papers_rules():
    shares, published = (0, 0.1, 0.2, 0.3), RuleOptions()
    quiet, tenth, *rest = medians("ray-paper", published, shares, adversary="contrarian")
    # At 10%, 49.96% are final by round 6, so a sample's median falls on either side.
    assert (quiet, tenth in (6, 7), rest) == (3, True, pytest.approx([31, 580], rel=0.03))
    assert medians("static", published, shares, adversary="contrarian") == [14, 14, 22, 58]


def test_mainnet_medians(data):
    options = RuleOptions(
        stakes=read_validators(data / "stakes" / "avalanche-mainnet-2026-05-02.json").stakes, k=320
    )
    assert medians("ray", options, (0, 0.1, 0.15)) == pytest.approx([3, 10, 39], rel=0.05)
    assert medians("snowflake-plus", options, [0.15]) == pytest.approx([135], rel=0.05)


def test_the_splitter_forks_the_published_rule_and_not_the_certified_one():
    options = RuleOptions(max_faulty=0.3)
    paper, ray = (
        run(r, options, adversary="splitter", faulty=0.3, max_rounds=500) for r in ("ray-paper", "ray")
    )
    assert paper.fork_interval[0] > 0.5
    assert ray.forks == 0


@pytest.mark.parametrize(
    ("share", "split", "targets", "rate"), [(0.3, 0.66, 100, 0.9), (0.25, 0.64, 40, 0.2)]
)
def test_the_splitter_set_by_hand(share, split, targets, rate):
    scenario = {"faulty": share, "split": split, "targets": targets, "trials": 400, "max_rounds": 500}
    result = run("ray-paper", RuleOptions(), adversary="splitter", **scenario)
    assert (result.targets, result.split) == (targets, pytest.approx(split))
    assert result.forks / result.trials == pytest.approx(rate, abs=0.06)


def forks_within_the_horizon(options, trials):
    """One result for each adversary, at max-faulty. The splitter picks its own start."""
    common = {"trials": trials, "max_rounds": options.horizon}
    return [
        run("ray", options, adversary=a, split=None if a == "splitter" else 0.5, **common)
        for a in ADVERSARIES
    ]


def test_a_certificate_weak_enough_to_fail_fails_less_than_it_says():
    """The union bound is loose: it takes one bit, seven draws and many validators to see any fork."""
    results = forks_within_the_horizon(RuleOptions(k=7, max_faulty=0.01, bits=1, horizon=16), 5000)
    assert sum(result.forks for result in results) >= 5
    assert all(result.fork_interval[1] <= 2**-1 for result in results)


def test_no_adversary_with_a_fifth_of_the_stake_beats_a_weak_certificate():
    results = forks_within_the_horizon(RuleOptions(stakes=100, k=23, bits=4, horizon=30), 1000)
    assert all(result.faulty_stake == 0.2 and result.fork_interval[1] <= 2**-4 for result in results)


def test_lost_replies_break_the_bound_on_dissent_so_it_is_marked():
    job = Job("ray", RuleOptions(stakes=20, model="any-delay"), Scenario(loss=0.05, decisions=100))
    trace = Experiment(job).trace(1)
    assert trace.lossy
    assert (trace.bound < 0.05 * 19 / 20).mean() > 0.15


def test_a_network_held_at_the_support_limit_finalizes_no_more_than_the_thresholds_share():
    options = RuleOptions(k=401, max_faulty=0.05, bits=1, horizon=50)
    result = run("ray", options, faulty=1 - options.certificate.support_limit, trials=2000, max_rounds=50)
    assert result.dissent == pytest.approx(1 - options.certificate.support_limit)
    finalized = round(2000 * 1000 * (1 - result.dissent)) - result.undecided_validators
    assert 0 < finalized / 2000 <= 2 ** -(1 + 1)


def test_ray_forks_well_past_max_faulty():
    assert run("ray", adversary="splitter", faulty=0.45, trials=20, max_rounds=500).forks > 10


def test_the_balancer_stalls_and_does_not_fork():
    options = RuleOptions(stakes=2000)
    weak, strong = (
        run("ray", options, adversary="balancer", faulty=f, trials=20, max_rounds=300) for f in (0.002, 0.1)
    )
    assert (weak.undecided, strong.undecided, strong.forks) == (0, 20, 0)
    assert run("ray", options, faulty=0.1, split=0.75, trials=20, max_rounds=300).undecided == 0


@pytest.mark.parametrize("scenario", [{"adversary": "splitter", "faulty": 0.25}, {"loss": 0.1, "split": 0.6}])
def test_threads_leave_no_mark_and_the_seed_does(scenario):
    def played(threads, seed):
        return run(
            "ray-paper", RuleOptions(stakes=60), threads, trials=23, seed=seed, max_rounds=200, **scenario
        )

    assert played(1, 7) == played(2, 7) == played(5, 7) != played(1, 8)


def test_each_trial_can_be_replayed_alone_and_traced():
    scenario = Scenario(adversary="splitter", faulty=0.25, split=0.64, targets=40, trials=12, max_rounds=300)
    experiment = Experiment(Job("ray-paper", RuleOptions(), scenario))
    whole, alone = experiment.run(), [experiment.run(trial) for trial in range(1, 13)]
    assert sum(one.polls for one in alone) == whole.polls
    assert 0 < sum(one.forks for one in alone) == whole.forks < 12
    traces = [experiment.trace(trial) for trial in range(1, 13)]
    assert [t.final_red[-1] > 0 and t.final_blue[-1] > 0 for t in traces] == [one.forks == 1 for one in alone]


def test_polls_leave_out_the_warm_up_and_the_faulty():
    assert run("static", RuleOptions(k=1000), faulty=0.05, trials=3).polls == 3 * 950 * 14


def test_the_estimate_and_the_forecast_follow_a_step():
    trace = Experiment(Job("ray", REFERENCE, Scenario(faulty=0.15, step_at=5, decisions=8))).trace(1)
    assert (trace.estimate[:12].max(), trace.forecast[11]) == (0, 3)
    assert trace.estimate[-1] == pytest.approx(0.15, abs=0.02)
    assert trace.forecast[-1] > 20


def test_bursts_come_and_go():
    trace = Experiment(Job("ray", REFERENCE, Scenario(faulty=0.15, burst_every=4))).trace(1)
    assert np.count_nonzero(np.diff(trace.dissent > 0)) == 6


@pytest.mark.parametrize(("seen", "trials"), [(0, 100), (1, 7), (40, 1000), (9, 9)])
def test_intervals_are_clopper_and_pearsons(seen, trials):
    assert exact_interval(seen, trials) == pytest.approx(tuple(binomtest(seen, trials).proportion_ci()))


def test_the_undecided_count_as_infinite():
    assert [quantile(np.array([2, 0, 49, 49]), percent) for percent in (49, 50, 98, 99)] == [2, 3, 3, None]
