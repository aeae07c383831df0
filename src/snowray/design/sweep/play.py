"""A sweep's cells, played and remembered."""

from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Generic

from snowray.design.lockstep.engine import Progress
from snowray.design.sweep.cells import AnyJob, Cell
from snowray.design.sweep.journal import AnyResult, Journal
from snowray.design.sweep.plan import spelled
from snowray.design.sweep.workers import Workers
from snowray.errors import InputError


@dataclass(frozen=True)
class Outcome(Generic[AnyJob, AnyResult]):
    cell: Cell[AnyJob]
    result: AnyResult | None
    """None for a cell that was refused, or has not been played yet."""


def outcomes(cells: Sequence[Cell[AnyJob]], journal: Journal[AnyResult]) -> list[Outcome[AnyJob, AnyResult]]:
    return [Outcome(cell, None if cell.refusal else journal.find(cell.key)) for cell in cells]


def unplayed(cells: Sequence[Cell[AnyJob]], journal: Journal[AnyResult]) -> list[Cell[AnyJob]]:
    return [one.cell for one in outcomes(cells, journal) if not (one.result or one.cell.refusal)]


def play_cells(
    cells: Sequence[Cell[AnyJob]],
    workers: Workers[AnyJob, AnyResult],
    journal: Journal[AnyResult],
    progress: Progress,
) -> None:
    waiting = list(reversed(cells))
    playing: dict[Future[AnyResult], Cell[AnyJob]] = {}
    try:
        while waiting or playing:
            progress(len(cells) - len(waiting) - len(playing), len(cells))
            for _ in range(min(len(waiting), workers.room() - len(playing))):
                cell = waiting.pop()
                playing[workers.submit(cell.job)] = cell
            for future in wait(playing, timeout=1, return_when=FIRST_COMPLETED).done:
                journal.add(playing[future].key, _result(future, playing[future]))
                del playing[future]
    finally:
        for future, cell in playing.items():
            if future.done() and not future.cancelled() and future.exception() is None:
                journal.add(cell.key, future.result())


def _result(future: Future[AnyResult], cell: Cell[AnyJob]) -> AnyResult:
    try:
        return future.result()
    except InputError as error:
        raise InputError(f"{spelled(cell.settings)}: {error}") from None
