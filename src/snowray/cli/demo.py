"""`snowray demo`: the rules side by side on a built-in network."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.options import OK, Json, check_plot, show

_LEVELS = (0.0, 0.05, 0.1, 0.15, 0.2, 0.25)
_ATTACKER = 0.3


def demo(
    *,
    plot: Annotated[Path, Parameter(help="Where the plot goes.")] = Path("snowray-demo.png"),
    json: Json = False,
) -> int:
    """Compare the six rules on 1,000 validators, as a table and a plot."""
    from snowray.design.lockstep.charts import rounds_against_dissent
    from snowray.design.lockstep.engine import thread_count
    from snowray.design.lockstep.lab import Experiment, Job, against_dissent
    from snowray.design.lockstep.report import demo_report
    from snowray.design.lockstep.scenario import Scenario
    from snowray.finality.rules import RULES
    from snowray.finality.rules.base import RuleOptions
    from snowray.render.figure import save_figure
    from snowray.render.terminal import progress

    check_plot(plot)
    usual, wary = RuleOptions(), RuleOptions(max_faulty=_ATTACKER)
    attack = Scenario(adversary="splitter", faulty=_ATTACKER, max_rounds=500)
    attacked = []
    with progress("simulating (the first run compiles the kernel)") as bar:
        curve = against_dissent(
            [Job(name, usual, Scenario()) for name in RULES], thread_count(), levels=_LEVELS
        )
        for name in RULES:
            attacked.append(Experiment(Job(name, wary, attack)).run(threads=thread_count()))
            bar(len(attacked), len(RULES))
    save_figure(rounds_against_dissent(curve), plot)
    show(demo_report(curve, _LEVELS, attacked, plot), {"results": curve, "attacked": attacked}, json=json)
    return OK
