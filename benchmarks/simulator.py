"""The simulator on one core, beside a plain NumPy baseline: python benchmarks/simulator.py"""

import time

import numpy as np

from snowray import RuleOptions
from snowray.design.lockstep.lab import Experiment, Job
from snowray.design.lockstep.scenario import Scenario

VALIDATORS = 1000
UNEQUAL = (np.random.default_rng(0).lognormal(0, 1.2, VALIDATORS) * 1e6).astype(int).tolist()


def baseline_polls(rounds=1000):
    """Snowflake on arrays, drawing 20 peers for each poll."""
    random = np.random.default_rng(0)
    values, streaks = np.ones(VALIDATORS, np.int8), np.zeros(VALIDATORS, int)
    for _ in range(rounds):
        red = values[random.integers(0, VALIDATORS, (VALIDATORS, 20))].sum(axis=1)
        good, winner = np.maximum(red, 20 - red) >= 15, red > 10
        streaks = np.where(good, np.where(winner == values, streaks + 1, 1), 0)
        values = np.where(good, winner, values).astype(np.int8)
    return rounds * VALIDATORS


def rate(count_polls):
    """The best of five, in polls for each second of processor time."""
    best = 0
    for _ in range(5):
        start = time.process_time()
        polls = count_polls()
        best = max(best, polls / (time.process_time() - start))
    return best


def speeds():
    baseline = rate(baseline_polls)
    print(f"NumPy baseline: {baseline / 1e6:.1f} M polls/s. Warm-up takes time below, and counts no polls.")
    for rule, equal_k in (("snowflake", 20), ("ray", 160)):
        for name, stakes, k in (("equal", VALIDATORS, equal_k), ("unequal", UNEQUAL, 320)):
            for offline in (0, 0.05, 0.1, 0.15):
                job = Job(rule, RuleOptions(stakes=stakes, k=k), Scenario(faulty=offline, trials=500))
                experiment = Experiment(job)
                speed = rate(lambda experiment=experiment: experiment.run().polls)
                case = f"{rule:10}{name:8} k={k:<4}{offline:4.0%} offline"
                print(f"{case} {speed / 1e6:6.0f} M/s {speed / baseline:6.1f}x")


if __name__ == "__main__":
    speeds()
