"""Measurements that test the Ray paper's claims, at its own parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from snowray.design.lockstep.engine import Progress
from snowray.design.lockstep.kernel.chance import Floats
from snowray.design.lockstep.lab import Experiment, Job
from snowray.design.lockstep.results import Result
from snowray.design.lockstep.scenario import Scenario
from snowray.finality.bounds import chernoff_bound, normal_bound, normal_quantile
from snowray.finality.estimator import next_estimate
from snowray.finality.parameters import DEFAULT_ETA, FORECAST_DELTA, PUBLISHED_K
from snowray.finality.rules.base import RuleOptions
from snowray.finality.rules.ray_paper import PUBLISHED_DELTA

K, ETA = PUBLISHED_K, DEFAULT_ETA
RUNS, POLLS = 100_000, 100
DISSENTS = (0.1, 0.2, 0.3)
BYZANTINE = (0.0, 0.1, 0.2, 0.3)
CLAIMED_ROUNDS = (4, 7, 10, 13)
COVERED_DISSENT = 0.1
TRIALS = 1000
ATTACKER = 0.3
# Fixed by hand, and not searched for: the faulty share, the honest share on red, and the targets.
ATTACKS = ((ATTACKER, 0.66, 100), (0.25, 0.64, 40))


@dataclass(frozen=True)
class Errors:
    """Of γ̂ − γ from a prior of 0, after each poll from the first."""

    mean_absolute: Floats
    bias: Floats
    variance: Floats


@dataclass(frozen=True)
class Measurements:
    errors: dict[float, Errors]
    normal_misses: Floats
    chernoff_misses: Floats
    """The share of runs in which the bound at δ = 0.05 is below `COVERED_DISSENT`, after each poll."""
    steady_miss_log2: float
    estimate_if_dissenting: float
    estimate_if_hiding: float
    rounds: dict[str, list[Result]]
    """By rule, at each `BYZANTINE` share."""
    forks: list[Result]
    """`ray-paper` under each of `ATTACKS`, and last `ray` under the splitter's best."""


def estimates(dissent: float, random: np.random.Generator, runs: int = RUNS) -> Floats:
    """γ̂ by poll and run, with the steady binomial dissent that the paper's theorem assumes."""
    paths = np.zeros((POLLS + 1, runs))
    for poll in range(POLLS):
        agree = random.binomial(K, 1 - dissent, runs)
        paths[poll + 1] = next_estimate(paths[poll], agree, K, ETA)  # type: ignore[arg-type]
    return paths[1:]


def least_covering(bound: Callable[[float], float], dissent: float) -> float:
    """The estimate below which a bound, which rises with it, is under the true dissent."""
    low, high = 0.0, dissent
    if bound(low) >= dissent:
        return low
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if bound(middle) < dissent else (low, middle)
    return high


def miss_rates(paths: Floats, dissent: float, bound: Callable[[float, int], float]) -> Floats:
    rates = []
    for poll, row in enumerate(paths, start=1):
        rates.append((row < least_covering(lambda seen, r=poll: bound(seen, r), dissent)).mean())  # type: ignore[misc]
    return np.array(rates)


def steady_miss_log2(dissent: float, delta: float, random: np.random.Generator) -> float:
    """log₂ of the chance that the normal bound misses in the steady state.

    That is too rare to count. So the polls are tilted until misses are common, and weighed back.
    """
    z = normal_quantile(math.log(delta))
    least = least_covering(lambda seen: normal_bound(seen, K, ETA, z), dissent)
    weights = ETA * (1 - ETA) ** np.arange(2 * POLLS)
    kept = dissent * np.exp(-np.geomspace(0.1, 1000, 500)[:, None] * weights)
    chances = kept / (1 - dissent + kept)
    tilted = chances[np.argmin(abs(chances @ weights - least))]
    counts = random.binomial(K, tilted, (RUNS // 5, len(weights)))
    log_odds = counts @ np.log(dissent / tilted) + (K - counts) @ np.log((1 - dissent) / (1 - tilted))
    return math.log2(np.mean(np.exp(log_odds) * (counts @ weights / K < least)))


def _errors(paths: Floats, dissent: float) -> Errors:
    return Errors(abs(paths - dissent).mean(axis=1), paths.mean(axis=1) - dissent, paths.var(axis=1))


def _estimate_after(scenario: Scenario, polls: slice) -> float:
    trace = Experiment(Job("ray-paper", RuleOptions(), scenario)).trace(1)
    return float(trace.estimate[polls].mean())


def measure(seed: int, threads: int, progress: Progress) -> Measurements:
    jobs = [
        Job(rule, RuleOptions(), Scenario(adversary="contrarian", faulty=share, trials=20, seed=seed))
        for rule in ("ray-paper", "static")
        for share in BYZANTINE
    ]
    attack = {"adversary": "splitter", "trials": TRIALS, "max_rounds": 1000, "seed": seed}
    for share, split, targets in ATTACKS:
        scenario = Scenario(faulty=share, split=split, targets=targets, **attack)  # type: ignore[arg-type]
        jobs.append(Job("ray-paper", RuleOptions(), scenario))
    jobs.append(Job("ray", RuleOptions(max_faulty=ATTACKER), Scenario(faulty=ATTACKER, **attack)))  # type: ignore[arg-type]
    results = []
    for job in jobs:
        results.append(Experiment(job).run(threads=threads))
        progress(len(results), len(jobs) + 1)
    random, levels = np.random.default_rng(seed), len(BYZANTINE)
    covered = estimates(COVERED_DISSENT, random)
    log_delta = math.log(FORECAST_DELTA)
    z = normal_quantile(log_delta)
    return Measurements(
        errors={dissent: _errors(estimates(dissent, random), dissent) for dissent in DISSENTS},
        normal_misses=miss_rates(covered, COVERED_DISSENT, lambda seen, _: normal_bound(seen, K, ETA, z)),
        chernoff_misses=miss_rates(
            covered, COVERED_DISSENT, lambda seen, polls: chernoff_bound(seen, polls, K, ETA, log_delta)
        ),
        steady_miss_log2=steady_miss_log2(COVERED_DISSENT, PUBLISHED_DELTA, random),
        estimate_if_dissenting=_estimate_after(
            Scenario(adversary="contrarian", faulty=ATTACKER, seed=seed), slice(None)
        ),
        # The first poll comes before the attack.
        estimate_if_hiding=_estimate_after(
            Scenario(adversary="contrarian", faulty=ATTACKER, step_at=2, seed=seed), slice(1)
        ),
        rounds={"ray-paper": results[:levels], "static": results[levels : 2 * levels]},
        forks=results[2 * levels :],
    )
