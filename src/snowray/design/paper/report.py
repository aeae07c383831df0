"""The paper's claims beside what was measured. Every verdict is worked out from the measurement."""

from functools import partial
from pathlib import Path

import msgspec

from snowray.design.lockstep.charts import rates_by_rule
from snowray.design.lockstep.report import rate, waited
from snowray.design.paper import charts
from snowray.design.paper import measure as paper
from snowray.design.paper.bft_measure import ATTACKED, BftMeasurements
from snowray.design.paper.bft_report import bft_answer, bft_claims, bft_section
from snowray.design.paper.measure import CLAIMED_ROUNDS, ETA, POLLS, K, Measurements
from snowray.design.paper.verdicts import Claim, at_each, claims_table, verdict_of
from snowray.finality.bounds import error_bound, estimator_bias, estimator_variance, printed_error_bound
from snowray.finality.parameters import FORECAST_DELTA
from snowray.finality.rules.ray_paper import derived_threshold
from snowray.render.content import Chart, Report, Section, Severity, Verdict
from snowray.render.numbers import percent, percent_up

_THRESHOLD_DISSENTS = (0.05, 0.1, 0.2, 0.3)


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
            verdict_of([abs(bias / exact_bias - 1) < 0.02]),
        ),
        Claim(
            f"The variance settles at ησ²/(2 − η): {exact_variance:.6f} at γ = 0.2",
            f"{variance:.6f}",
            "simulation",
            verdict_of([abs(variance / exact_variance - 1) < 0.02]),
        ),
        Claim(
            f"The mean error's noise term is ησ/√(2 − η): {printed:.4f} at γ = 0.2",
            f"{steady:.4f}. The paper's own proof gives {proven:.4f}",
            "simulation",
            verdict_of([steady <= printed]),
        ),
        Claim("0.9^30 < 0.04", f"{(1 - ETA) ** 30:.4f}", "exact", verdict_of([(1 - ETA) ** 30 < 0.04])),
    ]
    for polls, within in ((30, 0.03), (15, 0.02)):
        means = [one.mean_absolute[polls - 1] for one in found.errors.values()]
        points = at_each((f"{100 * mean:.1f}" for mean in means), found.errors)
        claims.append(
            Claim(
                f"The estimate is within {percent(within)} after {polls} polls",
                f"Mean error in points: {points} dissent",
                "simulation",
                verdict_of(mean <= within for mean in means),
            )
        )
    return claims


def _bound_claims(found: Measurements) -> list[Claim]:
    thresholds = [derived_threshold(dissent) for dissent in _THRESHOLD_DISSENTS]
    return [
        Claim(
            "The threshold λ rises with γ, so that too high an estimate is cautious",
            at_each((f"{one:.4f}" for one in thresholds), _THRESHOLD_DISSENTS),
            "exact",
            verdict_of([thresholds == sorted(thresholds)]),
        ),
        Claim(
            f"γ⁺ misses γ at most {percent(FORECAST_DELTA)} of the time, at δ = {FORECAST_DELTA}",
            f"{found.normal_misses[14]:.1%} at poll 15 and {found.normal_misses[-1]:.1%} at poll {POLLS}, at "
            f"γ = {paper.COVERED_DISSENT}. Chernoff's: at most {percent_up(found.chernoff_misses.max(), 2)}",
            "simulation",
            verdict_of([found.normal_misses.max() <= FORECAST_DELTA]),
        ),
        Claim(
            "γ⁺ misses with probability 2^-60, at δ = 2^-60",
            f"2^{found.steady_miss_log2:.0f} in the steady state, at γ = {paper.COVERED_DISSENT}",
            "simulation",
            verdict_of([found.steady_miss_log2 <= -60]),
        ),
    ]


def _network_claims(found: Measurements) -> list[Claim]:
    *attacked, certified = found.forks
    seen = (found.estimate_if_dissenting, found.estimate_if_hiding)
    adaptive, static = ([one.median_rounds for one in found.rounds[name]] for name in ("ray-paper", "static"))
    forks = at_each((f"{one.forks:,}" for one in attacked), (one.faulty_stake for one in attacked))
    return [
        Claim(
            "γ̂ estimates the adversary",
            f"With {percent(paper.ATTACKER)} faulty, {seen[0]:.0%} if they dissent and "
            f"{seen[1]:.0%} if they vote along",
            "simulation",
            verdict_of(abs(estimate - paper.ATTACKER) < 0.03 for estimate in seen),
        ),
        Claim(
            "Forks are below 2^-127 while under 1/3 are faulty",
            f"Forks in {paper.TRIALS:,} trials: {forks} faulty. For ray at {percent(paper.ATTACKER)}: "
            f"{certified.forks}, a rate of {rate(certified.fork_interval)}",
            "simulation",
            verdict_of(one.forks == 0 for one in attacked),
        ),
        Claim(
            f"Median rounds are {at_each(map(str, CLAIMED_ROUNDS), paper.BYZANTINE)} Byzantine",
            f"{', '.join(map(waited, adaptive))}, if they always dissent",
            "simulation",
            verdict_of(
                ours is not None and ours <= theirs
                for ours, theirs in zip(adaptive, CLAIMED_ROUNDS, strict=True)
            ),
        ),
        Claim(
            "It is faster than the static rule",
            f"{', '.join(map(waited, static))} for static, at the same shares",
            "simulation",
            verdict_of(
                ours is not None and (theirs is None or ours < theirs)
                for ours, theirs in zip(adaptive, static, strict=True)
            ),
        ),
    ]


def claims(found: Measurements) -> list[Claim]:
    return [*_estimator_claims(found), *_bound_claims(found), *_network_claims(found)]


def paper_report(found: Measurements, bft: BftMeasurements, seed: int, page: Path) -> Report:
    rows = claims(found)
    bft_rows = bft_claims(rows, found, bft)
    count = [row.verdict for row in rows].count
    worst = found.forks[0]
    answer = (
        f"Of {len(rows)} claims, {count('holds')} hold, {count('in part')} hold in part and "
        f"{count('does not hold')} do not. The gravest is safety: with {percent(worst.faulty_stake)} "
        f"faulty, the published rule forked in {worst.forks:,} of {worst.trials:,} simulated trials. "
        f"{bft_answer(bft_rows)}"
    )
    method = (
        f"Source: Z. Kelling, Ray Protocol: Adaptive Finality with Light-Speed Confirmation, 2024. All is "
        f"at its defaults (k = {K}, η = {ETA}, a prior of 0), with seed {seed}. Estimator figures are over "
        f"{paper.RUNS:,} runs, and networks have 1,000 equal validators. The plots are in {page}."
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
        Chart("Simulated against validators that always dissent.", partial(charts.rounds, found)),
        Chart("Under the splitter. Simulated, with exact 95% intervals.", partial(rates_by_rule, named)),
        Chart(
            f"ray-bft among {ATTACKED} validators, from submission to finality. Simulated.",
            partial(charts.bft_round_trips, bft),
        ),
    ]
    verdict = Verdict(
        Severity.SERIOUS if worst.forks else Severity.NOTE,
        f"{count('holds')} of {len(rows)} claims hold as published",
    )
    sections = [
        Section("As published", [method, claims_table(rows, "Measured")]),
        bft_section(rows, bft_rows, bft),
        Section("Plots", plots),
    ]
    return Report("The Ray paper, reproduced", answer, sections, verdict)
