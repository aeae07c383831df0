"""`snowray simulate`: whole networks in lock step."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.options import (
    DEFAULT_SHARED,
    OK,
    Json,
    Page,
    Shared,
    Threads,
    check_page,
    check_plot,
    save_plot,
    show,
)
from snowray.design.lockstep.scenario import Scenario

_DEFAULT_SCENARIO = Scenario()


def simulate(
    *,
    rule: Annotated[
        tuple[str, ...],
        Parameter(
            help="ray, ray-paper, static, snowflake, snowball, snowflake-plus or FILE.py:Name. "
            "Repeat it to compare. Default: ray.",
            show_default=False,
        ),
    ] = ("ray",),
    scenario: Annotated[Scenario, Parameter(name="*", group="Scenario")] = _DEFAULT_SCENARIO,
    trial: Annotated[int | None, Parameter(help="Replay only this trial, numbered from 1.")] = None,
    plot: Annotated[
        Path | None, Parameter(help="Draw one trial round by round: --trial, or the first fork or stall.")
    ] = None,
    report: Page = None,
    threads: Threads = None,
    json: Json = False,
    shared: Shared = DEFAULT_SHARED,
) -> int:
    """Run rules on a whole network against an adversary: rounds, forks and stalls."""
    from snowray.design.lockstep import run

    check_page(report)
    check_plot(plot)
    found = run.simulate(rule=rule, trial=trial, threads=threads, **vars(scenario), **shared.flags())
    if plot is not None:
        save_plot(found.figure(), plot)
    show(found.report(charts=report is not None), found.fields(), json=json, page=report)
    return OK
