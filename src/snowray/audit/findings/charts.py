"""The plots of an audit. matplotlib is loaded only when one is drawn."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from snowray.audit.model.chain import STALL_POLLS, ChainModel
from snowray.audit.model.roster import Roster
from snowray.errors import InputError
from snowray.render.content import Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STEPS = 400


def _figure(*parts: "Callable[[Axes], None]") -> "Figure":
    from snowray.render.figure import new_figure

    figure, plots = new_figure(len(parts), share_x=False)
    for draw, plot in zip(parts, plots, strict=True):
        draw(plot)
    return figure


def _liveness(plot: "Axes", chain: ChainModel, roster: Roster) -> None:
    from snowray.render.figure import log_scale

    now = 100 * roster.online / roster.total
    weights = sorted({chain.total * step // (2 * _STEPS) for step in range(_STEPS, 2 * _STEPS + 1)})
    waits = [chain.at(weight).expected_polls for weight in weights]
    waits = [wait if wait < 1e300 else math.nan for wait in waits]
    marker = "o" if len(weights) < 50 else ""
    plot.plot([100 * weight / chain.total for weight in weights], waits, marker=marker, color="C0")
    plot.axvline(now, color="black", linewidth=4, alpha=0.35, label="online now")
    for name, share, colour, style in (
        ("polling", chain.polling_share, "C3", "--"),
        ("restart", chain.restart_share, "C1", ":"),
        ("health", chain.health_share, "C2", "-."),
    ):
        plot.axvline(100 * share, color=colour, linestyle=style, label=name)
    plot.set_xlim(min(50, now) - 1, 101)
    plot.set_ylim(chain.parameters.beta / 2, 10 * max(STALL_POLLS, chain.parameters.beta))
    log_scale(plot)
    plot.set(xlabel="Online stake (%)", ylabel="Expected polls to finality")
    plot.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, columnspacing=1)


def _safety(plot: "Axes", chains: Sequence[ChainModel], risk: float) -> None:
    from matplotlib.ticker import FuncFormatter, MaxNLocator

    floor = 3 * math.log10(risk) - 3
    shares = [50 * step / _STEPS for step in range(_STEPS + 1)]
    for i, chain in enumerate(chains):
        weights = [chain.total * step // (2 * _STEPS) for step in range(_STEPS + 1)]
        for name, log_chance, style in (
            ("even", chain.log_split_finality, "-"),
            ("steered", chain.log_steered_finality, "--"),
        ):
            powers = [max(floor - 1, log_chance(weight) / math.log(10)) for weight in weights]
            plot.plot(shares, powers, style, color=f"C{i}", label=f"{chain.parameters}, {name}")
    plot.axhline(math.log10(risk), color="black", linestyle=":", label="your risk")
    plot.set(xlabel="Lying stake (%)", ylabel="Chance to finalize (indicator)", ylim=(floor, 1), xlim=(0, 50))
    plot.yaxis.set_major_locator(MaxNLocator(7, integer=True))
    plot.yaxis.set_major_formatter(FuncFormatter(lambda power, _: f"1e{power:.0f}" if power else "1"))
    plot.legend(loc="lower right", fontsize="small")


def liveness(chain: ChainModel, roster: Roster) -> Chart:
    caption = f"Expected polls for {chain.parameters} against online stake, and the thresholds."
    return Chart(caption, lambda: _figure(lambda plot: _liveness(plot, chain, roster)))


def safety(chains: Sequence[ChainModel], risk: float) -> Chart:
    caption = "The chance that a validator finalizes at a split. An indicator, not a bound on forks."
    return Chart(caption, lambda: _figure(lambda plot: _safety(plot, chains, risk)))


def overview(chains: Sequence[ChainModel], roster: Roster, risk: float) -> "Figure":
    """The speed of the first chain above the safety of all."""
    if not (polling := [chain for chain in chains if chain.can_sample]):
        raise InputError("there is nothing to plot, because no config can draw a poll from these stakes")
    return _figure(
        lambda plot: _liveness(plot, polling[0], roster), lambda plot: _safety(plot, polling, risk)
    )
