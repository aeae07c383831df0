"""Plots of simulations. Matplotlib is imported only when one is drawn."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from snowray.design.lockstep.results import Result
from snowray.design.lockstep.trace import Trace
from snowray.finality.evidence import information_limit
from snowray.render.content import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Lines = Mapping[str, Sequence[tuple[float | str, Result]]]
"""For each line's label, its results and where they stand on the x axis."""

MARKERS = "os^DvP*Xph"
_RED, _BLUE = "#c0392b", "#2166ac"


def label(name: str) -> str:
    """Matplotlib hides a label that starts with an underscore."""
    text = printable(name if len(name) <= 60 else f"{name[:20]}…{name[-39:]}")
    return f" {text}" if text.startswith("_") else text


def legend_below(figure: "Figure", plot: "Axes") -> None:
    handles, labels = plot.get_legend_handles_labels()
    columns = max(1, min(3, 64 // (max(map(len, labels)) + 6)))
    figure.set_figheight(figure.get_figheight() + 0.22 * -(-len(labels) // columns))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)


def rounds_against_dissent(results: Sequence[Result]) -> "Figure":
    lines: dict[str, list[tuple[float | str, Result]]] = {}
    for result in results:
        lines.setdefault(f"{result.rule}, k = {result.k}", []).append((100 * result.dissent, result))
    return rounds_by(lines, "Dissent (% of draws)", limits=True)


def rounds_by(lines: Lines, axis: str, *, limits: bool) -> "Figure":
    """With `limits`, x is dissent in percent, and each certificate's information limit is drawn."""
    from snowray.render.figure import log_scale, new_figure

    figure, (plot,) = new_figure()
    for i, (name, points) in enumerate(lines.items()):
        medians = [result.median_rounds or np.nan for _, result in points]
        plot.plot(
            [x for x, _ in points], medians, marker=MARKERS[i % 10], fillstyle="none", label=label(name)
        )
    results = [result for points in lines.values() for _, result in points]
    top = 2 * max(5, *(result.median_rounds or 0 for result in results))
    if limits:
        dissent = np.linspace(0, max(0.05, *(result.dissent for result in results)), 200).tolist()
        tests = {(r.k, r.support_limit, r.threshold) for r in results if r.support_limit and r.threshold}
        for i, test in enumerate(sorted(tests)):
            least = [information_limit(share, *test) for share in dissent]
            plot.plot(
                100 * np.array(dissent), least, "k--", linewidth=1, label="" if i else "information limit"
            )
    if all(result.median_rounds is None for result in results):
        plot.text(0.5, 0.5, "Most validators were undecided", ha="center", transform=plot.transAxes)
    plot.set(xlabel=axis, ylabel="Median rounds to finality", ylim=(0.9, top))
    log_scale(plot)
    legend_below(figure, plot)
    return figure


def _rates(results: Sequence[Result], forks: bool) -> tuple[list[float], list[list[float]]]:
    """Rates in percent, and how far their intervals reach below and above them."""
    seen = np.array([(r.forks if forks else r.undecided) / r.trials for r in results])
    intervals = np.array([r.fork_interval if forks else r.undecided_interval for r in results])
    return (100 * seen).tolist(), (100 * abs(intervals.T - seen)).tolist()


def rates_by_rule(results: Sequence[Result]) -> "Figure":
    from snowray.render.figure import new_figure

    figure, (plot,) = new_figure(height=1.1 + 0.5 * len(results))
    places = np.arange(len(results))
    for forks, shift, style, name in ((True, -0.15, "o", "forked"), (False, 0.15, "s", "left undecided")):
        rates, reach = _rates(results, forks)
        plot.errorbar(rates, places + shift, xerr=reach, fmt=style, capsize=3, label=name)
    plot.set_yticks(places, [label(result.rule.rpartition(":")[2]) for result in results])
    plot.set(xlabel="Trials (%)", xlim=(-3, 103), ylim=(len(results) - 0.5, -0.5))
    legend_below(figure, plot)
    return figure


def rates_by(lines: Lines, axis: str) -> "Figure":
    from snowray.render.figure import new_figure

    figure, plots = new_figure(rows=2, height=2.2)
    for plot, forks in zip(plots, (True, False), strict=True):
        for i, (name, points) in enumerate(lines.items()):
            rates, reach = _rates([result for _, result in points], forks)
            places, marker = [x for x, _ in points], MARKERS[i % 10]
            plot.errorbar(places, rates, reach, marker=marker, fillstyle="none", capsize=3, label=label(name))
        plot.set(ylabel=f"Trials {'forked' if forks else 'undecided'} (%)", ylim=(-5, 105))
    plots[1].set_xlabel(axis)
    legend_below(figure, plots[0])
    return figure


def stake_by_round(trace: Trace) -> "Figure":
    from snowray.render.figure import new_figure

    figure, (plot,) = new_figure(height=2.8)
    _draw_stake(plot, trace)
    legend_below(figure, plot)
    return figure


def _draw_stake(plot: "Axes", trace: Trace) -> None:
    shown = np.unique(np.linspace(0, len(trace.red) - 1, 2000).astype(np.int64))
    plot.fill_between(
        shown, 0, 100 * trace.final_red[shown], color=_RED, alpha=0.45, lw=0, label="final on red"
    )
    blue = 100 - 100 * trace.final_blue[shown]
    plot.fill_between(shown, blue, 100, color=_BLUE, alpha=0.45, lw=0, label="final on blue")
    plot.plot(shown, 100 * trace.red[shown], color="black", linewidth=1.2, label="holding red")
    # One validator that is final on the other value is a fork, and too thin to see.
    for final, height, marker, colour in (
        (trace.final_red, 0, "^", _RED),
        (trace.final_blue, 100, "v", _BLUE),
    ):
        if final.any():
            plot.plot(np.argmax(final > 0), height, marker, color=colour, markersize=8, clip_on=False)
    plot.set(xlabel="Round", ylabel="Honest stake (%)", ylim=(-2, 102))
    plot.locator_params(axis="x", integer=True)
    forked = ((trace.final_red > 0) & (trace.final_blue > 0)).any()
    plot.set_title(label(f"{trace.rule}, trial {trace.trial:,}{': forked' if forked else ''}"), loc="left")


def estimator_path(trace: Trace) -> "Figure":
    from snowray.render.figure import new_figure

    figure, (above, below) = new_figure(rows=2, height=2.2)
    _draw_estimator(above, below, trace)
    legend_below(figure, above)
    return figure


def _draw_estimator(above: "Axes", below: "Axes", trace: Trace) -> None:
    from snowray.render.figure import log_scale

    above.plot(trace.polls, 100 * trace.dissent, ".", color="grey", markersize=3, label="dissent in a poll")
    above.plot(trace.polls, 100 * trace.estimate, label="estimate")
    above.plot(trace.polls, 100 * trace.bound, "--", label="upper bound")
    above.set_ylabel("Dissent (%)")
    waits = np.isinf(trace.forecast)
    top = 2 * trace.forecast[~waits].max(initial=5)
    below.plot(trace.polls, np.where(waits, np.nan, trace.forecast), ".-", markersize=2, color="C2")
    if waits.any():
        span = below.get_xaxis_transform()
        below.vlines(
            trace.polls[waits], 0, 1, "0.85", linewidth=3, transform=span, zorder=0, label="β* infinite"
        )
        below.legend(loc="best")
    below.set(xlabel="One validator's polls", ylabel="β* (polls)", ylim=(0.9, 1.3 * top))
    below.locator_params(axis="x", integer=True)
    log_scale(below)


def trial_figure(traces: Sequence[Trace]) -> "Figure":
    """Stake and estimator for each rule, one under another."""
    from snowray.render.figure import new_figure

    figure, plots = new_figure(rows=3 * len(traces), height=2.4, share_x=False)
    for i, trace in enumerate(traces):
        stake, above, below = plots[3 * i : 3 * i + 3]
        _draw_stake(stake, trace)
        _draw_estimator(above, below, trace)
        above.sharex(below)
        for plot in (stake, above):
            plot.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, fontsize="small")
        stake.set_title(stake.get_title("left"), loc="left", pad=22)
    return figure
