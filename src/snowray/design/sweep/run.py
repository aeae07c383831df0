"""`snowray.sweep`, which the command of the same name calls."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from snowray.design.lockstep.engine import thread_count
from snowray.design.lockstep.lab import Experiment, against_dissent
from snowray.design.sweep import report as says
from snowray.design.sweep.cells import Cell, lay_out
from snowray.design.sweep.journal import open_journal
from snowray.design.sweep.plan import Plan, Settings, read_plan
from snowray.design.sweep.play import Outcome, outcomes, play_cells, unplayed
from snowray.design.sweep.table import check_table_path, record, write_table
from snowray.design.sweep.workers import dask_workers, local_workers
from snowray.inputs.text import without_secrets
from snowray.inputs.validators import ValidatorSource
from snowray.render.content import Report
from snowray.render.page import check_page_path, write_page
from snowray.render.terminal import print_error, progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CURVES = 8


@dataclass(frozen=True)
class Sweep:
    """What `sweep --json` prints."""

    results: list[Settings] = field(repr=False)
    """One dictionary for each cell, with its options and its results."""
    resumed: int
    """How many cells an earlier run had finished."""
    csv: Path
    report: Path
    notes: list[str]
    summary: Report = field(repr=False, compare=False)
    _plan: Plan = field(repr=False, compare=False)
    _played: says.Played = field(repr=False, compare=False)

    def figure(self) -> "Figure":
        """The page's first plot: median rounds along the grid's main axis, for up to six lines."""
        waits, _ = says.grid_charts(self._plan, self._played)
        return waits[0].draw()

    def fields(self) -> dict[str, object]:
        """The object that `--json` prints."""
        files = {"csv": str(self.csv), "report": str(self.report)}
        return {"results": self.results, "resumed": self.resumed, **files, "notes": self.notes}


def sweep(
    plan: str | Path,
    *,
    validators: ValidatorSource | None = None,
    out: str | Path | None = None,
    report: str | Path | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
) -> Sweep:
    """Play the grid in a TOML plan, and write its CSV, its page and its journal as `snowray sweep` does.

    Cells that the journal already has are not played again. `validators` is anything that
    `read_validators` takes, for a plan that has no `validators` key of its own.
    """
    grid, cores = read_plan(Path(plan), validators), thread_count(threads)
    table = Path(out or f"{grid.path.stem}-results.csv")
    check_table_path(table)
    page = Path(report or table.with_suffix(".html"))
    check_page_path(page)
    found, resumed = _play(lay_out(grid), table, scheduler, cores)
    played = says.played_cells(found)
    with progress("drawing the page") as bar:
        cell, result = says.telling_cell(played)
        trace = Experiment(cell.job).trace(result.telling_trial)
        first_jobs = [*{one.job.rule: one.job for one, _ in reversed(played)}.values()][::-1][:_MOST_CURVES]
        curve = [] if says.shows_dissent(grid, played) else against_dissent(first_jobs, cores, bar)
    summary = says.sweep_report(grid, found, resumed, [table, page], trace, curve)
    if validators is None:
        command = _command(plan, out=out, report=report, scheduler=scheduler, threads=threads)
    else:
        command = f"snowray.sweep({str(plan)!r}, validators=..., out={str(table)!r})"
    write_page(summary, page, command)
    return Sweep(
        list(map(record, found)), resumed, table, page, says.notes(grid, played), summary, grid, played
    )


def _play(
    cells: Sequence[Cell], table: Path, scheduler: str | None, threads: int
) -> tuple[list[Outcome], int]:
    """Every cell's outcome, and how many of them the journal already had."""
    with open_journal(table.with_suffix(".sqlite")) as journal:
        left = unplayed(cells, journal)
        pool = (
            dask_workers(scheduler, print_error) if scheduler and left else local_workers(threads, len(left))
        )
        with pool as workers, progress("cells") as bar:
            try:
                play_cells(left, workers, journal, bar)
            finally:
                write_table(found := outcomes(cells, journal), table)
    return found, len(says.played_cells(found)) - len(left)


def _command(plan: str | Path, **flags: object) -> str:
    given = [word for name, value in flags.items() if value is not None for word in (f"--{name}", value)]
    return shlex.join(without_secrets(str(word)) for word in ("snowray", "sweep", plan, *given))
