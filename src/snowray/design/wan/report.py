"""What `wan` says."""

from collections.abc import Sequence
from functools import partial

from snowray.design.verdicts import verdict, worst_first
from snowray.design.wan import charts, words
from snowray.design.wan.job import SNOWFLAKE, TUNED, WanJob
from snowray.design.wan.results import WanResult
from snowray.design.wan.words import duration, size
from snowray.render.content import Chart, Report, Section, Table
from snowray.render.numbers import counted, down, percent_up

RESULT_COLUMNS = (
    *("Forks", "Undecided", "Median", "99th percentile", "From submission"),
    *("Messages", "Bytes", "Transactions/s"),
)
COLUMNS_NOTE = (
    "Forks and undecided count trials. Times run from a block's proposal to each honest validator's "
    "finality. The median from submission includes any wait for a proposer. Messages and bytes are what an "
    "honest validator sends for one height, on average. Transactions/s is for blocks of the given size, one "
    "after another. Every figure is a simulation, and no proof."
)
_OVERLAP_NOTE = (
    "avalanchego proposes a block before its parent is final. Here every rule waits, so Transactions/s "
    "understates what Snowflake can carry."
)


def result_cells(result: WanResult) -> list[str]:
    rate = result.transactions_per_second
    return [
        f"{result.forks:,} of {result.trials:,}",
        f"{result.undecided:,} of {result.trials:,}",
        duration(result.median_ms),
        duration(result.p99_ms),
        duration(result.submission_median_ms, "undecided" if result.median_ms is None else "-"),
        f"{result.messages:,.0f}",
        size(result.bytes),
        "-" if rate is None else down(rate),
    ]


def overlap_notes(results: Sequence[WanResult]) -> list[str]:
    return [_OVERLAP_NOTE] if any(result.rule in (SNOWFLAKE, TUNED) for result in results) else []


def wan_report(
    jobs: Sequence[WanJob],
    results: Sequence[WanResult],
    timelines: Sequence[charts.Timeline],
    notes: Sequence[str],
) -> Report:
    job, first = jobs[0], results[0]
    heights = max(result.heights for result in results)
    run = (
        f"{counted(first.trials, 'trial')} of {'' if job.scenario.heights or heights == 1 else 'up to '}"
        f"{counted(heights, 'height')}, with seed {job.scenario.seed}. A validator is undecided after "
        f"{duration(job.scenario.time_limit)} in which the chain did not grow."
    )
    table = Table(("Rule", *RESULT_COLUMNS), [[result.rule, *result_cells(result)] for result in results])
    caption = "Simulated: the share of honest validators that are final, and what each sends for one height."
    sections = [
        Section("", [table, COLUMNS_NOTE, *overlap_notes(results), *_busiest(results)]),
        Section("Time to finality", [Chart(caption, partial(charts.finality, results))]),
    ]
    if any(result.recoveries for result in results):
        sections.append(_recoveries(results))
    if heights > 1:
        caption = "Simulated, in the first trial: the height that most honest validators have final."
        sections.append(
            Section("The chain's growth", [Chart(caption, partial(charts.growth, job, timelines))])
        )
    conditions = [words.network(job), words.troubles(job, first), *map(words.rule, jobs), run, *notes]
    sections.append(Section("Conditions", conditions))
    return Report("Simulation on a timed network", _answer(results), sections, verdict(results))


def _busiest(results: Sequence[WanResult]) -> list[str]:
    """Only where the average hides it."""
    if all(
        one.busiest_messages <= 3 * one.messages and one.busiest_bytes <= 3 * one.bytes for one in results
    ):
        return []
    each = (
        f"{one.busiest_messages:,.0f} messages and {size(one.busiest_bytes)} under {one.rule}"
        for one in results
    )
    return [f"The most that one validator sends for a height is {', and '.join(each)}."]


def _recoveries(results: Sequence[WanResult]) -> Section:
    rows = [
        [
            one.fault,
            result.rule,
            *(duration(time, "never" if one.trials else "-") for time in (one.median_ms, one.slowest_ms)),
            f"{one.recovered:,} of {one.trials:,}",
        ]
        for result in results
        for one in result.recoveries
    ]
    return Section(
        "Recovery",
        [
            Table(
                ("Fault", "Rule", "Median", "Slowest", "Trials recovered"),
                sorted(rows, key=lambda row: row[0]),
            ),
            "Recovery runs from a fault's end until every honest validator has finalized a new block. It "
            "counts the trials that lasted until that end.",
        ],
    )


def _answer(results: Sequence[WanResult]) -> str:
    said = []
    for result in worst_first(results):
        of_all = f"of {counted(result.trials, 'trial')}"
        if result.forks:
            said.append(f"{result.rule} forked in {result.forks:,} {of_all}.")
        elif result.median_ms is None:
            said.append(f"{result.rule} left most validators undecided at the time limit.")
        else:
            stalls = f", and left some undecided in {result.undecided:,} {of_all}" if result.undecided else ""
            cost = f"on {result.messages:,.0f} messages a validator"
            said.append(f"{result.rule} took a median of {duration(result.median_ms)}, {cost}{stalls}.")
        if result.stall and not result.forks:
            said.append(f"It stalled because {result.stall}.")
    said += _best([result for result in results if not (result.forks or result.undecided)])
    lied_to = (one for one in results if one.adversary not in ("offline", "silent") and one.faulty_stake)
    attacked = [one for one in lied_to if not one.forks]
    if attacked:
        who = "" if len(attacked) == len(results) else f" for {' or '.join(one.rule for one in attacked)}"
        said.append(
            f"0 forks in {counted(attacked[0].trials, 'trial')}{who} shows only that the fork rate here is "
            f"at most {percent_up(attacked[0].fork_interval[1])}, with 95% confidence."
        )
    said += [
        f"No certificate covers this run of {one.rule}: {one.uncovered}." for one in results if one.uncovered
    ]
    return " ".join(said)


def _best(finished: Sequence[WanResult]) -> list[str]:
    """Who won, by each measure that has one winner."""
    said = []
    times, messages = [one.median_ms or 0 for one in finished], [one.messages for one in finished]
    for figures, praise in ((times, "is the quickest"), (messages, "sends the fewest messages")):
        if len(figures) > 1 and figures.count(min(figures)) == 1:
            said.append(f"{finished[figures.index(min(figures))].rule} {praise}")
    return [f"Here {', and '.join(said)}."] if said else []
