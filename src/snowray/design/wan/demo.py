"""What `demo` leads with: ray-async beside Snowflake on four networks, in seconds."""

from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from snowray.design.wan.charts import COLOURS
from snowray.design.wan.processes import processes
from snowray.design.wan.results import Progress, WanResult
from snowray.design.wan.run import jobs_for
from snowray.design.wan.words import duration
from snowray.render.content import Report, Section, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_NETWORKS: dict[str, tuple[int, dict[str, float]]] = {
    "1,000 validators, 50 ms round trips": (1000, {"round_trip": 50}),
    "150 validators, ten regions": (150, {}),
    "The same, 10% offline": (150, {"faulty": 0.1}),
    "The same, 20% offline": (150, {"faulty": 0.2}),
}
_BAR = 0.36
RULES = ("ray-async", "snowflake")


@dataclass(frozen=True)
class Race:
    network: str
    results: tuple[WanResult, WanResult]
    """Of ray-async, and of snowflake."""


def run_races(progress: Progress) -> list[Race]:
    """Plays them in two other processes."""
    with processes(2) as submit:
        futures = {
            name: [submit(job) for job in jobs_for(validators, RULES, flags)[0]]
            for name, (validators, flags) in _NETWORKS.items()
        }
        every = [future for pair in futures.values() for future in pair]
        for done, _ in enumerate(as_completed(every), 1):
            progress(done, len(every))
        return [Race(name, (ray.result(), other.result())) for name, (ray, other) in futures.items()]


def races_report(races: Sequence[Race], rounds: Report | None, plot: Path) -> Report:
    """`rounds` is the comparison in lock step, which follows if it was played."""
    rows = [
        [
            race.network,
            *(duration(result.median_ms) for result in race.results),
            *(f"{result.messages:,.0f}" for result in race.results),
        ]
        for race in races
    ]
    columns = ("Network", *(f"{rule} median" for rule in RULES), *(f"{rule} messages" for rule in RULES))
    timed = Section(
        "Time from proposal to finality, and each validator's messages for a block",
        [
            Table(columns, rows),
            "snowflake is avalanchego's rule at its best, with 20/15/15/20. Bandwidth is unlimited and "
            f"blocks are small. The plot is in {plot}, and snowray wan plays your own network.",
        ],
    )
    (ray, snowflake), (strained, slow) = races[0].results, races[-1].results
    cheaper = ", though snowflake sent fewer messages" if snowflake.messages < ray.messages else ""
    answer = (
        f"With 1,000 validators ray-async finalized in {duration(ray.median_ms)} and snowflake in "
        f"{duration(snowflake.median_ms)}{cheaper}. Around the world with 20% offline, they took "
        f"{duration(strained.median_ms)} and {duration(slow.median_ms)}. Those are medians of simulations. "
        "In the async model, which allows any delay, ray-async is proven to fork a height with probability "
        "at most 2^-128 while at most 20% of the stake lies."
    )
    in_lock_step = (
        [Section(rounds.title, [rounds.answer]), *rounds.sections]
        if rounds
        else [Section("", ["snowray demo --lock-step also compares six rules in rounds, and under attack."])]
    )
    return Report(
        "ray-async beside Snowflake on a timed network (simulation)", answer, [timed, *in_lock_step]
    )


def picture(races: Sequence[Race]) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    medians = [[result.median_ms for result in race.results] for race in races]
    _draw_bars(left, medians, duration)
    _draw_bars(right, [[result.messages for result in race.results] for race in races], "{:,.0f}".format)
    left.set_title("Median time to finality", loc="left", fontweight="bold", fontsize="medium")
    right.set_title("Messages from each validator", loc="left", fontweight="bold", fontsize="medium")
    names = [race.network.replace("validators, ", "validators,\n") for race in races]
    left.set_yticks(range(len(races)), names)
    left.set_ylim(len(races) - 0.5, -0.5)
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower left", ncols=2, frameon=False)
    note = "Simulated by snowray wan. A bar with a point runs off the scale."
    figure.text(0.99, 0.035, note, ha="right", color="0.4", fontsize="small")
    return figure


def _draw_bars(plot: "Axes", rows: Sequence[Sequence[float | None]], text: Callable[..., str]) -> None:
    """The scale is linear. It ends soon after the second longest bar, or the longest would dwarf all."""
    known = sorted(value for row in rows for value in row if value is not None)
    end = min(known[-1], 1.5 * known[-2])
    for place, rule in enumerate(RULES):
        colour, shift = COLOURS[rule], (place - 0.5) * _BAR
        lengths = [min(end, row[place] or end) for row in rows]
        plot.barh([y + shift for y in range(len(rows))], lengths, _BAR, color=colour, label=rule)
        for y, (row, length) in enumerate(zip(rows, lengths, strict=True)):
            middle, gap = y + shift, 0.02 * end
            if row[place] != length:
                corners = (middle - _BAR / 2, middle, middle + _BAR / 2)
                plot.fill((end, 1.05 * end, end), corners, color=colour, linewidth=0)
                gap += 0.05 * end
            plot.text(length + gap, middle, text(row[place]), va="center_baseline", fontsize="small")
    plot.set(xlim=(0, 1.3 * end), xticks=[])
    plot.tick_params(axis="y", length=0)
    plot.spines[["top", "right", "bottom"]].set_visible(False)
