"""`snowray demo`: the rules side by side on a built-in network."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.options import OK, Json, check_plot, save_plot, show


def demo(
    *,
    plot: Annotated[Path, Parameter(help="Where the plot goes.")] = Path("snowray-demo.png"),
    json: Json = False,
) -> int:
    """Compare the six rules on 1,000 validators, as a table and a plot."""
    from snowray.design.lockstep.charts import rounds_against_dissent
    from snowray.design.lockstep.demo import DISSENT_LEVELS, compare_rules
    from snowray.design.lockstep.report import demo_report
    from snowray.render.terminal import progress

    check_plot(plot)
    with progress("simulating (the first run compiles the kernel)") as bar:
        found = compare_rules(bar)
    save_plot(rounds_against_dissent(found.results), plot)
    show(demo_report(found.results, DISSENT_LEVELS, found.attacked, plot), found, json=json)
    return OK
