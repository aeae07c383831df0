"""`snowray sweep`: a grid of simulations."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.options import OK, Json, Threads, check_plot, save_plot, show


def sweep(
    plan: Annotated[
        Path, Parameter(help="A TOML file of simulate's or wan's options. Each list is an axis.")
    ],
    /,
    *,
    out: Annotated[
        Path | None, Parameter(help="The table. Default: PLAN-results.csv, in this folder.")
    ] = None,
    report: Annotated[Path | None, Parameter(help="The page. Default: beside the table, as .html.")] = None,
    plot: Annotated[Path | None, Parameter(help="Also save the page's first plot.")] = None,
    scheduler: Annotated[str | None, Parameter(help="The address of a Dask scheduler to run on.")] = None,
    threads: Threads = None,
    json: Json = False,
) -> int:
    """Run a grid of simulations into a CSV and a page.

    Finished cells are kept beside the table, in a .sqlite file. Run the same command to go on after an
    interruption, or after adding values to the plan.
    """
    from snowray.design.sweep import run

    check_plot(plot)
    found = run.sweep(plan, out=out, report=report, scheduler=scheduler, threads=threads)
    if plot is not None:
        save_plot(found.figure(), plot)
    show(found.summary, found.fields(), json=json)
    return OK
