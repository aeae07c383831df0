"""The paper's claims beside what was measured. Every verdict is worked out from the measurement."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec

from snowray.design.lockstep.charts import rates_by_rule
from snowray.design.lockstep.report import rate, waited
from snowray.design.paper import charts
from snowray.design.paper import measure as paper
from snowray.design.paper.measure import ETA, POLLS, K, Measurements
from snowray.finality.bounds import error_bound, estimator_bias, estimator_variance, printed_error_bound
from snowray.finality.parameters import FORECAST_DELTA
from snowray.finality.rules.ray_paper import derived_threshold
from snowray.render.content import Chart, Report, Section, Severity, Table, Verdict
from snowray.render.numbers import percent, percent_up

CLAIMED_ROUNDS = (4, 7, 10, 13)
_THRESHOLD_DISSENTS = (0.05, 0.1, 0.2, 0.3)


class Claim(msgspec.Struct, frozen=True):
    claimed: str
    measured: str
    kind: Literal["exact", "simulation"]
    verdict: str


def _verdict(cases: Iterable[bool]) -> str:
    met = set(cases)
    return "holds" if met == {True} else "in part" if True in met else "does not hold"


def _each(values: Iterable[str], shares: Iterable[float]) -> str:
    return f"{', '.join(values)} at {', '.join(map(percent, shares))}"


def _estimator_claims(found: Measurements) -> list[Claim]:
    errors = found.errors[0.2]
    bias, variance, steady = errors.bias[14], errors.variance[-1], errors.mean_absolute[-1]
    exact_bias, exact_variance = estimator_bias(0.2, 15), estimator_variance(0.2, K)
    printed, proven = printed_error_bound(0.2, K, POLLS), error_bound(0.2, K, POLLS)
    claims = [
        Claim(
            f"The bias decays as (1 − η)^r: {exact_bias:.4f} after 15 polls at γ = 0.2",
            f"{bias:.4f}",
            "simulation",
            _verdict([abs(bias / exact_bias - 1) < 0.02]),
        ),
        Claim(
            f"The variance settles at ησ²/(2 − η): {exact_variance:.6f} at γ = 0.2",
            f"{variance:.6f}",
            "simulation",
            _verdict([abs(variance / exact_variance - 1) < 0.02]),
        ),
        Claim(
            f"The mean error's noise term is ησ/√(2 − η): {printed:.4f} at γ = 0.2",
            f"{steady:.4f}. The paper's own proof gives {proven:.4f}",
            "simulation",
            _verdict([steady <= printed]),
        ),
        Claim("0.9^30 < 0.04", f"{(1 - ETA) ** 30:.4f}", "exact", _verdict([(1 - ETA) ** 30 < 0.04])),
    ]
    for polls, within in ((30, 0.03), (15, 0.02)):
        means = [one.mean_absolute[polls - 1] for one in found.errors.values()]
        points = _each((f"{100 * mean:.1f}" for mean in means), found.errors)
        claims.append(
            Claim(
                f"The estimate is within {percent(within)} after {polls} polls",
                f"Mean error in points: {points} dissent",
                "simulation",
                _verdict(mean <= within for mean in means),
            )
        )
    return claims


def _bound_claims(found: Measurements) -> list[Claim]:
    thresholds = [derived_threshold(dissent) for dissent in _THRESHOLD_DISSENTS]
    return [
        Claim(
            "The threshold λ rises with γ, so that too high an estimate is cautious",
            _each((f"{one:.4f}" for one in thresholds), _THRESHOLD_DISSENTS),
            "exact",
            _verdict([thresholds == sorted(thresholds)]),
        ),
        Claim(
            f"γ⁺ misses γ at most {percent(FORECAST_DELTA)} of the time, at δ = {FORECAST_DELTA}",
            f"{found.normal_misses[14]:.1%} at poll 15 and {found.normal_misses[-1]:.1%} at poll {POLLS}, at "
            f"γ = {paper.COVERED_DISSENT}. Chernoff's: at most {percent_up(found.chernoff_misses.max(), 2)}",
            "simulation",
            _verdict([found.normal_misses.max() <= FORECAST_DELTA]),
        ),
        Claim(
            "γ⁺ misses with probability 2^-60, at δ = 2^-60",
            f"2^{found.steady_miss_log2:.0f} in the steady state, at γ = {paper.COVERED_DISSENT}",
            "simulation",
            _verdict([found.steady_miss_log2 <= -60]),
        ),
    ]


def _network_claims(found: Measurements) -> list[Claim]:
    *attacked, certified = found.forks
    seen = (found.estimate_if_dissenting, found.estimate_if_hiding)
    adaptive, static = ([one.median_rounds for one in found.rounds[name]] for name in ("ray-paper", "static"))
    forks = _each((f"{one.forks:,}" for one in attacked), (one.faulty_stake for one in attacked))
    return [
        Claim(
            "γ̂ estimates the adversary",
            f"With {percent(paper.ATTACKER)} faulty, {seen[0]:.0%} if they dissent and "
            f"{seen[1]:.0%} if they vote along",
            "simulation",
            _verdict(abs(estimate - paper.ATTACKER) < 0.03 for estimate in seen),
        ),
        Claim(
            "Forks are below 2^-127 while under 1/3 are faulty",
            f"Forks in {paper.TRIALS:,} trials: {forks} faulty. For ray at {percent(paper.ATTACKER)}: "
            f"{certified.forks}, a rate of {rate(certified.fork_interval)}",
            "simulation",
            _verdict(one.forks == 0 for one in attacked),
        ),
        Claim(
            f"Median rounds are {_each(map(str, CLAIMED_ROUNDS), paper.BYZANTINE)} Byzantine",
            f"{', '.join(map(waited, adaptive))}, if they always dissent",
            "simulation",
            _verdict(
                ours is not None and ours <= theirs
                for ours, theirs in zip(adaptive, CLAIMED_ROUNDS, strict=True)
            ),
        ),
        Claim(
            "It is faster than the static rule",
            f"{', '.join(map(waited, static))} for static, at the same shares",
            "simulation",
            _verdict(
                ours is not None and (theirs is None or ours < theirs)
                for ours, theirs in zip(adaptive, static, strict=True)
            ),
        ),
    ]


def claims(found: Measurements) -> list[Claim]:
    return [*_estimator_claims(found), *_bound_claims(found), *_network_claims(found)]


def paper_report(found: Measurements, seed: int, page: Path) -> Report:
    rows = claims(found)
    count = [row.verdict for row in rows].count
    worst = found.forks[0]
    answer = (
        f"Of {len(rows)} claims, {count('holds')} hold, {count('in part')} hold in part and "
        f"{count('does not hold')} do not. The gravest is safety: with {percent(worst.faulty_stake)} "
        f"faulty, the published rule forked in {worst.forks:,} of {worst.trials:,} simulated trials."
    )
    method = (
        f"Source: Z. Kelling, Ray Protocol: Adaptive Finality with Light-Speed Confirmation, 2024. All is "
        f"at its defaults (k = {K}, η = {ETA}, a prior of 0), with seed {seed}. Estimator figures are over "
        f"{paper.RUNS:,} runs, and networks have 1,000 equal validators. The plots are in {page}."
    )
    table = Table(
        ("The paper says", "Measured", "Verdict", "Kind"),
        [[r.claimed, r.measured, r.verdict, r.kind] for r in rows],
    )
    named = [
        msgspec.structs.replace(r, rule=f"{r.rule}, {percent(r.faulty_stake)} faulty") for r in found.forks
    ]
    plots = [
        Chart(
            "The estimator's simulated mean error at γ = 0.2, and two bounds on it.",
            partial(charts.error, found),
        ),
        Chart("How often each upper bound is too low, at γ = 0.1. Simulated.", partial(charts.misses, found)),
        Chart(
            "Simulated against validators that always dissent.", partial(charts.rounds, found, CLAIMED_ROUNDS)
        ),
        Chart("Under the splitter. Simulated, with exact 95% intervals.", partial(rates_by_rule, named)),
    ]
    verdict = Verdict(
        Severity.SERIOUS if worst.forks else Severity.NOTE, f"{count('holds')} of {len(rows)} claims hold"
    )
    sections = [Section("", [method, table]), Section("Plots", plots)]
    return Report("The Ray paper, reproduced", answer, sections, verdict)
