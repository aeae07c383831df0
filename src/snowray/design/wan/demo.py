"""What `demo` leads with: ray-bft beside stock and tuned Snowflake, when all is well and when it is not."""

from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from snowray.design.wan.charts import COLOURS
from snowray.design.wan.job import RAY_ASYNC, RAY_BFT, SNOWFLAKE, TUNED
from snowray.design.wan.processes import processes
from snowray.design.wan.results import Progress, WanResult
from snowray.design.wan.run import jobs_for
from snowray.design.wan.words import duration
from snowray.render.content import Report, Section, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

RULES = (RAY_BFT, SNOWFLAKE, TUNED)
COSTS = {"handle": 0.3, "sync": 5}
"""In ms. The first is what each of ten real validators spends on a message, in docs/validator/speed.md."""
_LARGE, _WORLDWIDE, _ATTACKED, _ATTACKS = 1000, 150, 40, 6
_MARKERS = "osD"
_APART = 0.27

Networks = dict[str, tuple[int, dict[str, Any]]]


@dataclass(frozen=True)
class Race:
    network: str
    results: tuple[WanResult, ...]
    """One for each rule, in order."""


def _networks() -> Networks:
    attack = {"round_trip": 50, "adversary": "splitter", "faulty": 0.2, "trials": _ATTACKS}
    return {
        f"{_LARGE:,} validators, 50 ms round trips": (_LARGE, {"round_trip": 50}),
        f"{_LARGE:,} validators, with processor and disk time": (_LARGE, {"round_trip": 50, **COSTS}),
        f"{_WORLDWIDE} validators, ten regions": (_WORLDWIDE, {}),
        f"{_WORLDWIDE} validators, with processor and disk time": (_WORLDWIDE, COSTS),
        f"{_WORLDWIDE} validators, with 20% offline": (_WORLDWIDE, {"faulty": 0.2}),
        f"{_WORLDWIDE} validators, with 30% offline": (_WORLDWIDE, {"faulty": 0.3}),
        f"{_ATTACKED} validators at 50 ms, a splitter with 20%": (_ATTACKED, attack),
    }


def run_races(progress: Progress) -> list[Race]:
    return _play(_networks(), RULES, progress)


def run_async_races(progress: Progress) -> list[Race]:
    """Programs read these from the field `wan` of the JSON."""
    networks: Networks = {
        f"{_LARGE:,} validators, 50 ms round trips": (_LARGE, {"round_trip": 50}),
        f"{_WORLDWIDE} validators, ten regions": (_WORLDWIDE, {}),
        "The same, 10% offline": (_WORLDWIDE, {"faulty": 0.1}),
        "The same, 20% offline": (_WORLDWIDE, {"faulty": 0.2}),
    }
    return _play(networks, (RAY_ASYNC, SNOWFLAKE), progress)


def _play(networks: Networks, rules: Sequence[str], progress: Progress) -> list[Race]:
    """In two other processes. The last networks take longest, so they start first."""
    with processes(2) as submit:
        futures = {
            name: [submit(job) for job in jobs_for(validators, rules, flags)[0]]
            for name, (validators, flags) in reversed(networks.items())
        }
        every = [future for some in futures.values() for future in some]
        for done, _ in enumerate(as_completed(every), 1):
            progress(done, len(every))
        return [Race(name, tuple(future.result() for future in futures[name])) for name in networks]


def _trouble(result: WanResult) -> str | None:
    if result.forks:
        return f"forked {result.forks} of {result.trials}"
    return "stalled" if result.median_ms is None else None


def _outcome(result: WanResult) -> str:
    return _trouble(result) or duration(result.median_ms)


def _cost(result: WanResult) -> str:
    return "-" if _trouble(result) else f"{result.messages:,.0f}"


def races_report(races: Sequence[Race], rounds: Report | None, plot: Path) -> Report:
    """`rounds` is the comparison in lock step, which follows if it was played."""

    def table(cell: Callable[[WanResult], str]) -> Table:
        return Table(("Network", *RULES), [[race.network, *map(cell, race.results)] for race in races])

    rules = (
        "snowflake is avalanchego's rule as it ships: 20/15/15/20, with 4 polls at a time. snowflake-tuned "
        "has 20 at a time, the most that avalanchego allows. Neither polls with more than 25% offline, and "
        "neither has a proven bound on forks. ray-bft moves while less than 1/3 is faulty, and cannot fork "
        "while at most 1/3 lies."
    )
    conditions = (
        f"Processor and disk time is {COSTS['handle']} ms for each message, about what our validator was "
        f"measured to spend, and {COSTS['sync']} ms for each sync. The splitter lies, and holds messages "
        "back for 5 s. Stakes are equal, bandwidth is unlimited and blocks are small. "
        f"The plot is in {plot}, and snowray wan plays your own network."
    )
    sections = [
        Section("Median time from proposal to finality", [table(_outcome)]),
        Section("Each validator's messages for a block", [table(_cost)]),
        Section("", [rules, conditions]),
    ]
    if rounds:
        sections += [Section(rounds.title, [rounds.answer]), *rounds.sections]
    else:
        sections.append(Section("", ["snowray demo --lock-step also compares six rules in rounds."]))
    return Report("ray-bft beside Snowflake on a timed network (simulation)", _answer(races), sections)


def _answer(races: Sequence[Race]) -> str:
    ideal, costly, _, _, _, strained, attacked = (race.results for race in races)

    def each(results: Sequence[WanResult]) -> str:
        return ", ".join(f"{one.rule} {_outcome(one)}" for one in results)

    said = [f"With {_LARGE:,} validators: {each(ideal)}."]
    if quicker := [one for one in costly[1:] if (one.median_ms or 0) < (costly[0].median_ms or 0)]:
        said.append(
            f"There ray-bft loses once messages take time to handle: it sends {_cost(costly[0])} and takes "
            f"{_outcome(costly[0])}, against {each(quicker)}."
        )
    forks = ", ".join(f"{one.rule} in {one.forks}" for one in attacked)
    said += [f"With 30% offline: {each(strained)}.", f"Of {_ATTACKS} trials, the splitter forked {forks}."]
    return " ".join(said)


def picture(races: Sequence[Race]) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=(4, 3))
    _draw_dots(left, races, lambda result: result.median_ms or 1, _outcome)
    _draw_dots(right, races, lambda result: result.messages, _cost)
    left.set_title("Median time to finality", loc="left", fontweight="bold", fontsize="medium")
    right.set_title("Messages from each validator", loc="left", fontweight="bold", fontsize="medium")
    left.set_yticks(range(len(races)), [race.network.replace(", ", ",\n") for race in races])
    left.set_ylim(len(races) - 0.5, -0.5)
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower left", ncols=3, frameon=False)
    note = "Simulated. The scales are logarithmic."
    figure.text(0.99, 0.022, note, ha="right", color="0.4", fontsize="small")
    return figure


def _draw_dots(
    plot: "Axes", races: Sequence[Race], value: Callable[[WanResult], float], text: Callable[[WanResult], str]
) -> None:
    """All on one scale. A run that forked or stalled gets words in place of a dot."""
    known = [value(result) for race in races for result in race.results if not _trouble(result)]
    low, high = min(known) / 1.4, 3.5 * max(known)
    for place, rule in enumerate(RULES):
        plot.plot([], [], _MARKERS[place], color=COLOURS[rule], label=rule)
        for row, race in enumerate(races):
            result, y = race.results[place], row + (place - 1) * _APART
            look: dict[str, Any] = {"color": COLOURS[rule], "va": "center_baseline", "fontsize": "small"}
            if _trouble(result):
                plot.text(1.1 * low, y, text(result), fontweight="bold", **look)
            else:
                plot.plot(value(result), y, _MARKERS[place], color=COLOURS[rule], markersize=5)
                plot.text(1.16 * value(result), y, text(result), **look)
    for row in range(0, len(races), 2):
        plot.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=0)
    plot.set(xscale="log", xlim=(low, high))
    plot.tick_params(which="both", length=0, labelbottom=False)
    plot.spines[["top", "right", "bottom"]].set_visible(False)
