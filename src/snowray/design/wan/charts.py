"""Plots of runs on a timed network. Matplotlib is imported only when one is drawn."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from snowray.design.wan.job import RAY_ASYNC, RAY_BFT, SNOWFLAKE, TUNED, WanJob
from snowray.design.wan.results import WanResult
from snowray.design.wan.words import duration, size
from snowray.render.content import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = {RAY_BFT: "#1f6fb4", RAY_ASYNC: "#3d9970", SNOWFLAKE: "#d9782d", TUNED: "#8c3b1b"}
_DASHES = {RAY_BFT: "-", RAY_ASYNC: "-.", SNOWFLAKE: "--", TUNED: ":"}


class Timeline(NamedTuple):
    rule: str
    times: Sequence[int]
    """When most validators had each height final, in microseconds."""


def finality(results: Sequence[WanResult]) -> "Figure":
    from snowray.render.figure import new_figure

    figure, plots = new_figure(rows=2, height=2 + 0.2 * len(results), share_x=False)
    _draw_results(plots[0], plots[1], results)
    _set_heights(plots[0], [3, max(1, len(results) / 2)])
    return figure


def growth(job: WanJob, timelines: Sequence[Timeline]) -> "Figure":
    from snowray.render.figure import new_figure

    figure, (plot,) = new_figure(height=3)
    _draw_growth(plot, job, timelines)
    return figure


def whole_run(job: WanJob, results: Sequence[WanResult], timelines: Sequence[Timeline]) -> "Figure":
    """`finality`, and below it `growth` if there was more than one height."""
    from snowray.render.figure import new_figure

    if all(result.heights == 1 for result in results):
        return finality(results)
    figure, plots = new_figure(rows=3, height=2.3 + 0.15 * len(results), share_x=False)
    _draw_results(plots[0], plots[1], results)
    _draw_growth(plots[2], job, timelines)
    _set_heights(plots[0], [3, max(1, len(results) / 2), 3])
    return figure


def _set_heights(plot: "Axes", ratios: list[float]) -> None:
    if grid := plot.get_gridspec():
        grid.set_height_ratios(ratios)


def _draw_results(above: "Axes", below: "Axes", results: Sequence[WanResult]) -> None:
    known = [time for result in results for time in result.percentiles_ms if time is not None]
    right = 1.08 * max(known, default=1000) / 1000 or 1
    for result in results:
        seconds = [time / 1000 for time in result.percentiles_ms if time is not None]
        shares = [0, *range(len(seconds)), max(0, len(seconds) - 1)]
        above.step(
            [0, *seconds, right],
            shares,
            where="post",
            linestyle=_DASHES[result.rule],
            color=COLOURS[result.rule],
            label=f"{result.rule}: median {duration(result.median_ms)}",
        )
    above.set(xlabel="Seconds since the proposal", ylabel="Honest validators final (%)")
    above.set(xlim=(0, right), ylim=(-3, 103))
    above.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, borderaxespad=0.2)
    bars = below.barh(
        [result.rule for result in results],
        [result.messages for result in results],
        color=[COLOURS[result.rule] for result in results],
        height=0.6,
    )
    below.bar_label(bars, [f"{one.messages:,.0f} ({size(one.bytes)})" for one in results], padding=4)
    below.set(xlim=(0, 1.4 * max(1, *(one.messages for one in results))), ylim=(len(results) - 0.4, -0.6))
    below.set_xlabel("Messages that a validator sends for one height (simulation)")
    below.grid(visible=False, axis="y")


def _draw_growth(plot: "Axes", job: WanJob, timelines: Sequence[Timeline]) -> None:
    ends = [fault.end or fault.start for fault in job.cast.faults if job.scenario.heights is None]
    right = 1.05 * max(1, *ends, *(time for timeline in timelines for time in timeline.times[-1:]), 1) / 1e6
    for rule, times in timelines:
        seconds, heights = [0, *(time / 1e6 for time in times), right], [*range(len(times) + 1), len(times)]
        plot.step(seconds, heights, where="post", linestyle=_DASHES[rule], color=COLOURS[rule], label=rule)
    for place, fault in enumerate(fault for fault in job.cast.faults if fault.start / 1e6 < right):
        start, span = fault.start / 1e6, plot.get_xaxis_transform()
        plot.axvspan(start, right if fault.end is None else fault.end / 1e6, color="0.5", alpha=0.15, lw=0)
        name = f" {printable(fault.name[:40])}"
        plot.text(
            start, 0.97 - 0.08 * (place % 10), name, transform=span, va="top", fontsize="small", clip_on=True
        )
    plot.set(xlabel="Seconds since the start (simulation)", ylabel="Final height", xlim=(0, right))
    plot.locator_params(axis="y", integer=True)
    plot.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0.2)
