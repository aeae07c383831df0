"""The plots of an audit's page. matplotlib is loaded only when one is drawn."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from snowray.audit.model.chain import STALL_POLLS, Chain
from snowray.audit.model.network import Network
from snowray.render.content import Chart

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STEPS = 400


def liveness(chain: Chain, network: Network) -> Chart:
    def draw() -> "Figure":
        from snowray.render.figure import log_scale, new_figure

        figure, (plot,) = new_figure()
        now = 100 * network.online / network.total
        weights = sorted({chain.total * step // (2 * _STEPS) for step in range(_STEPS, 2 * _STEPS + 1)})
        waits = [min(chain.at(weight).expected_polls, 1e300) for weight in weights]
        waits = [wait if wait < 1e300 else math.nan for wait in waits]
        marker = "o" if len(weights) < 50 else ""
        plot.plot([100 * weight / chain.total for weight in weights], waits, marker=marker, color="C0")
        for name, share, colour, style in (
            ("polling", chain.polling_share, "C3", "--"),
            ("restart", chain.restart_share, "C1", ":"),
            ("health", chain.health_share, "C2", "-."),
        ):
            plot.axvline(100 * float(share), color=colour, linestyle=style, label=name)
        plot.axvline(now, color="black", linewidth=2, label="online now")
        plot.set_xlim(min(50, now) - 1, 101)
        plot.set_ylim(chain.parameters.beta / 2, 10 * max(STALL_POLLS, chain.parameters.beta))
        log_scale(plot)
        plot.set(xlabel="Online stake (%)", ylabel="Expected polls to finality")
        figure.legend(loc="outside upper center", ncols=4, frameon=False)
        return figure

    return Chart(f"Expected polls for {chain.parameters} against online stake, and the thresholds.", draw)


def safety(chains: Sequence[Chain], risk: float) -> Chart:
    def draw() -> "Figure":
        from matplotlib.ticker import FuncFormatter, MaxNLocator

        from snowray.render.figure import new_figure

        figure, (plot,) = new_figure()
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
        plot.set(xlabel="Lying stake (%)", ylabel="Chance to finalize", ylim=(floor, 1), xlim=(0, 50))
        plot.yaxis.set_major_locator(MaxNLocator(7, integer=True))
        plot.yaxis.set_major_formatter(FuncFormatter(lambda power, _: f"1e{power:.0f}" if power else "1"))
        plot.legend(loc="lower right", fontsize="small")
        return figure

    return Chart(
        "The chance that a validator finalizes at a split. An indicator, not a bound on forks.", draw
    )
