"""`snowray sweep`: a grid of simulations."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.options import OK, Json, Threads, check_page, show

_MOST_CURVES = 8


def sweep(
    plan: Annotated[Path, Parameter(help="A TOML file of simulate's options. Each list is an axis.")],
    /,
    *,
    out: Annotated[
        Path | None, Parameter(help="The table. Default: PLAN-results.csv, in this folder.")
    ] = None,
    report: Annotated[Path | None, Parameter(help="The page. Default: beside the table, as .html.")] = None,
    scheduler: Annotated[str | None, Parameter(help="The address of a Dask scheduler to run on.")] = None,
    threads: Threads = None,
    json: Json = False,
) -> int:
    """Run a grid of simulations into a CSV and a page.

    Finished cells are kept beside the table, in a .sqlite file. Run the same command to go on after an
    interruption, or after adding values to the plan.
    """
    from snowray.design.lockstep.engine import thread_count
    from snowray.design.lockstep.lab import Experiment, against_dissent
    from snowray.design.sweep import report as says
    from snowray.design.sweep.cells import lay_out
    from snowray.design.sweep.journal import open_journal
    from snowray.design.sweep.plan import read_plan
    from snowray.design.sweep.play import outcomes, play_cells, unplayed
    from snowray.design.sweep.table import check_table_path, record, write_table
    from snowray.design.sweep.workers import dask_workers, local_workers
    from snowray.render.terminal import print_error, progress

    grid, threads = read_plan(plan), thread_count(threads)
    out = out or Path(f"{plan.stem}-results.csv")
    check_table_path(out)
    report = report or out.with_suffix(".html")
    check_page(report)
    cells = lay_out(grid)
    with open_journal(out.with_suffix(".sqlite")) as journal:
        left = unplayed(cells, journal)
        pool = (
            dask_workers(scheduler, print_error) if scheduler and left else local_workers(threads, len(left))
        )
        with pool as workers, progress("cells") as bar:
            try:
                play_cells(left, workers, journal, bar)
            finally:
                write_table(found := outcomes(cells, journal), out)
    played = says.played_cells(found)
    with progress("drawing the page") as bar:
        cell, result = says.telling_cell(played)
        trace = Experiment(cell.job).trace(result.telling_trial)
        first_jobs = [*{one.job.rule: one.job for one, _ in reversed(played)}.values()][::-1][:_MOST_CURVES]
        curve = [] if says.shows_dissent(grid, played) else against_dissent(first_jobs, threads, bar)
    resumed = len(played) - len(left)
    fields = {"results": list(map(record, found)), "resumed": resumed, "csv": str(out), "report": str(report)}
    show(says.sweep_report(grid, found, resumed, [out, report], trace, curve), fields, json=json, page=report)
    return OK
