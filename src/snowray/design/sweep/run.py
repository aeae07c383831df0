"""`snowray.sweep`, which the command of the same name calls."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from snowray.design.lockstep.engine import thread_count
from snowray.design.lockstep.lab import Experiment, against_dissent
from snowray.design.lockstep.results import Result
from snowray.design.sweep import report as says
from snowray.design.sweep import timed
from snowray.design.sweep.cells import AnyJob, Cell, lay_out
from snowray.design.sweep.grid import played_cells
from snowray.design.sweep.journal import AnyResult, open_journal
from snowray.design.sweep.plan import DEFAULTS, Plan, Settings, read_plan
from snowray.design.sweep.play import Outcome, outcomes, play_cells, unplayed
from snowray.design.sweep.table import check_table_path, record, write_table
from snowray.design.sweep.workers import Workers, dask_workers, local_workers, play
from snowray.design.wan.results import WanResult
from snowray.inputs.text import without_secrets
from snowray.inputs.validators import ValidatorSource
from snowray.render.content import Chart, Report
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
    _chart: Chart = field(repr=False, compare=False)

    def figure(self) -> "Figure":
        """The page's first plot: the median along the grid's main axis, for the first lines."""
        return self._chart.draw()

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
    if validators is None:
        command = _command(plan, out=out, report=report, scheduler=scheduler, threads=threads)
    else:
        command = f"snowray.sweep({str(plan)!r}, validators=..., out={str(table)!r})"
    found = (_sweep_wan if grid.is_wan else _sweep_lock_step)(_Run(grid, table, page, scheduler, cores))
    write_page(found.summary, page, command)
    return found


@dataclass(frozen=True)
class _Run:
    plan: Plan
    table: Path
    page: Path
    scheduler: str | None
    cores: int

    def defaults(self, settings: Settings) -> Settings:
        return timed.defaults_for(settings) if self.plan.is_wan else DEFAULTS

    def play(
        self,
        cells: Sequence[Cell[AnyJob]],
        kind: type[AnyResult],
        task: Callable[[AnyJob], AnyResult],
        local: Callable[[int, int], AbstractContextManager[Workers[AnyJob, AnyResult]]],
    ) -> tuple[list[Outcome[AnyJob, AnyResult]], int]:
        """Every cell's outcome, and how many of them the journal already had. A cluster runs `task`."""
        with open_journal(self.table.with_suffix(".sqlite"), kind) as journal:
            left = unplayed(cells, journal)
            if self.scheduler and left:
                pool: AbstractContextManager[Workers[AnyJob, AnyResult]]
                pool = dask_workers(self.scheduler, task, print_error)
            else:
                pool = local(self.cores, len(left))
            with pool as workers, progress("cells") as bar:
                try:
                    play_cells(left, workers, journal, bar)
                finally:
                    write_table(found := outcomes(cells, journal), self.defaults, kind, self.table)
        return found, len(played_cells(found)) - len(left)

    def result(
        self,
        found: Sequence[Outcome[Any, Any]],
        resumed: int,
        notes: list[str],
        summary: Report,
        chart: Chart,
    ) -> Sweep:
        records = [record(outcome, self.defaults) for outcome in found]
        return Sweep(records, resumed, self.table, self.page, notes, summary, chart)


def _sweep_lock_step(run: _Run) -> Sweep:
    plan = run.plan
    found, resumed = run.play(lay_out(plan), Result, play, local_workers)
    played = played_cells(found)
    with progress("drawing the page") as bar:
        cell, result = says.telling_cell(played)
        trace = Experiment(cell.job).trace(result.telling_trial)
        first_jobs = [*{one.job.rule: one.job for one, _ in reversed(played)}.values()][::-1][:_MOST_CURVES]
        curve = [] if says.shows_dissent(plan, played) else against_dissent(first_jobs, run.cores, bar)
    summary = says.sweep_report(plan, found, resumed, [run.table, run.page], trace, curve)
    waits, _ = says.grid_charts(plan, played)
    return run.result(found, resumed, says.notes(plan, played), summary, waits[0])


def _sweep_wan(run: _Run) -> Sweep:
    plan = run.plan
    found, resumed = run.play(timed.lay_out(plan), WanResult, timed.play_cell, timed.local_workers)
    played = played_cells(found)
    summary = timed.sweep_report(plan, found, resumed, [run.table, run.page])
    return run.result(found, resumed, timed.notes(plan, played), summary, timed.grid_charts(plan, played)[0])


def _command(plan: str | Path, **flags: object) -> str:
    given = [word for name, value in flags.items() if value is not None for word in (f"--{name}", value)]
    return shlex.join(without_secrets(str(word)) for word in ("snowray", "sweep", plan, *given))
