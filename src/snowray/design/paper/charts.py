"""Plots of the paper's claims."""

import numpy as np
from matplotlib.figure import Figure

from snowray.design.lockstep.charts import legend_below
from snowray.design.paper.bft_measure import BftMeasurements, round_trips
from snowray.design.paper.measure import BYZANTINE, CLAIMED_ROUNDS, POLLS, K, Measurements
from snowray.finality.bounds import error_bound, printed_error_bound
from snowray.finality.parameters import FORECAST_DELTA
from snowray.render.figure import log_scale, new_figure

_POLLS = range(1, POLLS + 1)


def error(found: Measurements) -> Figure:
    figure, (plot,) = new_figure()
    plot.plot(_POLLS, found.errors[0.2].mean_absolute, label="measured")
    plot.plot(_POLLS, [printed_error_bound(0.2, K, poll) for poll in _POLLS], ":", label="as printed")
    plot.plot(_POLLS, [error_bound(0.2, K, poll) for poll in _POLLS], "--", label="as proven")
    plot.set(xlabel="Poll", ylabel="Mean error of the estimate")
    log_scale(plot)
    legend_below(figure, plot)
    return figure


def misses(found: Measurements) -> Figure:
    figure, (plot,) = new_figure()
    plot.plot(_POLLS, 100 * found.normal_misses, label="the paper's")
    plot.plot(_POLLS, 100 * found.chernoff_misses, "--", label="Chernoff's")
    plot.axhline(100 * FORECAST_DELTA, color="black", linestyle=":", label="promised")
    plot.set(xlabel="Poll", ylabel="Runs with the bound too low (%)")
    legend_below(figure, plot)
    return figure


def rounds(found: Measurements) -> Figure:
    figure, (plot,) = new_figure()
    shares = 100 * np.array(BYZANTINE)
    for (rule, results), marker in zip(found.rounds.items(), "os", strict=True):
        plot.plot(shares, [result.median_rounds or np.nan for result in results], marker=marker, label=rule)
    plot.plot(shares, CLAIMED_ROUNDS, "k^:", label="claimed")
    plot.set(xlabel="Byzantine stake (%)", ylabel="Median rounds to finality")
    log_scale(plot)
    legend_below(figure, plot)
    return figure


def bft_round_trips(found: BftMeasurements) -> Figure:
    figure, (plot,) = new_figure()
    shares = 100 * np.array(BYZANTINE)
    for label, results, marker in (("silent", found.silent, "o"), ("balancer", found.balanced, "s")):
        plot.plot(shares, round_trips(results), marker=marker, label=label)
    plot.plot(shares, CLAIMED_ROUNDS, "k^:", label="claimed")
    plot.set(xlabel="Byzantine stake (%)", ylabel="Median round trips to finality", ylim=(0, None))
    legend_below(figure, plot)
    return figure
