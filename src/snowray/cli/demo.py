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
    """Time ray-async beside Snowflake, with a plot, and then compare six rules in lock step."""
    from snowray.design.lockstep.demo import DISSENT_LEVELS, compare_rules
    from snowray.design.lockstep.engine import thread_count
    from snowray.design.lockstep.report import demo_report
    from snowray.design.wan.demo import led_by_races, picture, racing
    from snowray.render.terminal import progress

    check_plot(plot)
    with racing(min(2, thread_count())) as finished, progress("simulating, for up to a minute") as bar:
        found = compare_rules(lambda done, total: bar(done, total + 1))
        races = finished()
    save_plot(picture(races), plot)
    rounds = demo_report(found.results, DISSENT_LEVELS, found.attacked)
    show(led_by_races(races, rounds, plot), {"wan": races, **vars(found)}, json=json)
    return OK
