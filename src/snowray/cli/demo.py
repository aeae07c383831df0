"""`snowray demo`: the rules side by side on a built-in network."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.options import OK, Json, check_plot, save_plot, show


def demo(
    *,
    plot: Annotated[Path, Parameter(help="Where the plot goes.")] = Path("snowray-demo.png"),
    lock_step: Annotated[
        bool, Parameter(help="Also compare six rules in lock step, which is slower. --json always does.")
    ] = False,
    json: Json = False,
) -> int:
    """Time ray-bft beside stock and tuned Snowflake on simulated networks, with a plot."""
    from snowray.design.wan.demo import picture, races_report, run_async_races, run_races
    from snowray.render.terminal import progress

    check_plot(plot)
    with progress("simulating timed networks") as bar:
        races = run_races(bar)
    save_plot(picture(races), plot)
    rounds, fields = None, {}
    # Programs read the lock-step results from the JSON. Others need not wait for that simulator to compile.
    if lock_step or json:
        from snowray.design.lockstep.demo import DISSENT_LEVELS, compare_rules
        from snowray.design.lockstep.report import demo_report

        with progress("simulating lock step") as bar:
            found = compare_rules(bar)
        rounds, fields = demo_report(found.results, DISSENT_LEVELS, found.attacked), vars(found)
    if json:
        with progress("simulating ray-async") as bar:
            fields = {"wan": run_async_races(bar), **fields}
    show(races_report(races, rounds, plot), {"comparison": races, **fields}, json=json)
    return OK
