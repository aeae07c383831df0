"""What `simulate` and `demo` say."""

from collections.abc import Sequence
from functools import partial

from snowray.design.lockstep import charts
from snowray.design.lockstep.lab import Job
from snowray.design.lockstep.results import Result
from snowray.design.lockstep.scenario import Scenario
from snowray.design.lockstep.trace import Trace
from snowray.design.verdicts import verdict, worst_first
from snowray.render.content import Chart, Report, Section, Table
from snowray.render.numbers import counted, percent, percent_down, percent_up, rounds

RESULT_COLUMNS = ("k", "Median rounds", "99th percentile", "Forks", "Fork rate", "Undecided", "Stall rate")
RATES_NOTE = (
    "Rounds are over honest validators. Forks and undecided count trials, and each rate is an exact 95% "
    "confidence interval. All of it is simulation, and no proof."
)


def waited(count: int | None) -> str:
    return rounds(count, never="undecided")


def rate(interval: tuple[float, float]) -> str:
    low, high = interval
    return f"{percent_down(low)} to {percent_up(high)}" if low else f"≤ {percent_up(high)}"


def result_cells(result: Result) -> list[str]:
    return [
        f"{result.k:,}",
        waited(result.median_rounds),
        waited(result.p99_rounds),
        f"{result.forks:,}",
        rate(result.fork_interval),
        f"{result.undecided:,}",
        rate(result.undecided_interval),
    ]


def simulation_report(
    results: Sequence[Result],
    job: Job,
    validators: int,
    notes: Sequence[str],
    traces: Sequence[Trace] = (),
    curve: Sequence[Result] = (),
) -> Report:
    """`job` is any one of those played, which differ only in their rule."""
    scenario, options = job.scenario, job.options
    table = Table(("Rule", *RESULT_COLUMNS), [[result.rule, *result_cells(result)] for result in results])
    sections = [
        Section("", [_conditions(results[0], scenario, validators, float(options.max_faulty)), *notes]),
        Section("", [table, RATES_NOTE, *filter(None, map(_particulars, results))]),
    ]
    if curve:
        sections.append(Section("Rounds against dissent", [dissent_chart(curve)]))
        rates = partial(charts.rates_by_rule, results)
        sections.append(Section("Forks and stalls", [Chart("Simulated, with exact 95% intervals.", rates)]))
    sections += [trace_section(trace) for trace in traces]
    return Report("Simulation", _answer(results, scenario), sections, verdict(results))


def dissent_chart(curve: Sequence[Result]) -> Chart:
    caption = (
        "Simulated on the same stakes from a unanimous start, with this share offline. A line ends where "
        "half are undecided after 1,000 rounds. The information limit is an indicator: about the fewest "
        "rounds that any rule as safe as the certificate can take."
    )
    return Chart(caption, partial(charts.rounds_against_dissent, curve))


def trace_section(trace: Trace) -> Section:
    if trace.method == "normal":
        bound = "the paper's, an indicator"
    elif trace.lossy:
        bound = "Chernoff's at δ = 0.05, only an indicator where replies are lost"
    else:
        bound = "Chernoff's at δ = 0.05, proven while the same stake dissents in every poll"
    return Section(
        f"{trace.rule}, trial {trace.trial:,}",
        [
            Chart(
                "Simulated honest stake by round. A triangle marks the first finality on each value.",
                partial(charts.stake_by_round, trace),
            ),
            Chart(
                f"One validator's estimator, after warm-up. The upper bound is {bound}. β* is the rule's "
                "forecast at that bound, an indicator.",
                partial(charts.estimator_path, trace),
            ),
        ],
    )


def _conditions(result: Result, scenario: Scenario, validators: int, max_faulty: float) -> str:
    parts = [counted(validators, "validator")]
    if result.faulty_stake:
        parts.append(f"{percent(result.faulty_stake)} of stake faulty ({result.adversary})")
    else:
        parts.append("none faulty")
    asked = scenario.faulty_share(max_faulty)
    if not scenario.faulty_id and asked - result.faulty_stake > 5e-4:
        parts[-1] += f", as no more whole validators fit within {percent(asked)}"
    if result.inactive_stake:
        parts.append(f"{percent(result.inactive_stake)} inactive")
    if not result.targets:
        parts.append("a unanimous start" if result.split == 1 else f"{percent(result.split)} starting on red")
    if scenario.loss:
        parts.append(f"{percent(scenario.loss)} of replies lost")
    first, every, length = scenario.schedule
    if first:
        bursts = f", in {length:,} of every {every:,}" if scenario.burst_every else ""
        parts.append(f"attacked from decision {first:,}{bursts}")
    size = f"{counted(result.trials, 'trial')} of {counted(result.decisions, 'decision')}"
    return (
        f"{'; '.join(parts)}. {size}, up to {scenario.max_rounds:,} rounds each, with seed {scenario.seed}."
    )


def _particulars(result: Result) -> str:
    said = []
    if result.targets:
        said.append(
            f"The splitter started {percent(result.split)} of honest stake on red, "
            f"with {counted(result.targets, 'target')}."
        )
    for what, trial in (("fork", result.first_fork), ("stall", result.first_undecided)):
        if trial and result.trials > 1:
            said.append(f"To see a {what}, add --trial {trial} --plot {what}.png.")
    return f"{result.rule}: {' '.join(said)}" if said else ""


def _answer(results: Sequence[Result], scenario: Scenario) -> str:
    said = []
    for result in worst_first(results):
        of_all = f"of {counted(result.trials, 'trial')}"
        if result.forks:
            said.append(f"{result.rule} forked in {result.forks:,} {of_all}.")
        elif result.median_rounds is None:
            said.append(f"{result.rule} stalled: most were not final after {scenario.max_rounds:,} rounds.")
        else:
            stalls = f", and left some undecided in {result.undecided:,} {of_all}" if result.undecided else ""
            said.append(f"{result.rule} took a median of {counted(result.median_rounds, 'round')}{stalls}.")
    if unforked := [result for result in results if not result.forks]:
        who = "" if len(unforked) == len(results) else f" for {', '.join(one.rule for one in unforked)}"
        said.append(no_forks(unforked[0], who))
    if reason := next((result.uncovered for result in results if result.uncovered), None):
        said.append(f"No certificate covers this run: {reason}.")
    return " ".join(said)


def no_forks(result: Result, who: str = "") -> str:
    return (
        f"0 forks in {counted(result.trials, 'trial')}{who} shows only that the fork rate here is at most "
        f"{percent_up(result.fork_interval[1])}, with 95% confidence."
    )


def demo_report(curve: Sequence[Result], levels: Sequence[float], attacked: Sequence[Result]) -> Report:
    rows = []
    for hit in attacked:
        own = [result for result in curve if result.rule == hit.rule]
        medians = [rounds(result.median_rounds, "over 1,000") for result in own]
        medians += ["over 1,000"] * (len(levels) - len(own))
        rows.append([hit.rule, f"{own[0].k:,}", *medians])
    by_name = {result.rule: result for result in attacked}
    ray, paper = by_name["ray"], by_name["ray-paper"]
    quiet, *_ = (result for result in curve if result.rule == "ray")
    attack = [
        [
            r.rule,
            f"{r.k:,}",
            f"{r.forks} of {r.trials}",
            rate(r.fork_interval),
            f"{r.undecided} of {r.trials}",
        ]
        for r in attacked
    ]
    return Report(
        "Six rules on 1,000 equal validators in lock step (simulation)",
        f"ray finalizes in {quiet.median_rounds} rounds when nobody dissents, and slows as dissent grows. "
        "In the timely model (lock step), and within the faulty stake that it is sized for, a decision is "
        "proven to fork with probability at most 2^-128. "
        f"The splitter forked ray-paper in {paper.forks} of {paper.trials} "
        f"trials. It forked ray in {ray.forks}, and kept some of its validators waiting in {ray.undecided}.",
        [
            Section(
                "Median rounds to finality, by share of stake offline",
                [
                    Table(("Rule", "k", *map(percent, levels)), rows),
                    "ray and snowflake-plus are sized for 20% faulty stake and 128 bits. The others have "
                    "their published parameters, and no certificate.",
                ],
            ),
            Section(
                f"Under attack by a splitter with {percent(ray.faulty_stake)} of stake",
                [
                    Table(
                        ("Rule", "k", "Forked trials", "Fork rate (95% interval)", "Left some waiting"),
                        attack,
                    ),
                    f"Here ray and snowflake-plus are sized for {percent(ray.faulty_stake)}.",
                ],
            ),
        ],
    )
