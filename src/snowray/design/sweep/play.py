"""A sweep's cells, played and remembered."""

from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass

from snowray.design.lockstep.engine import Progress
from snowray.design.lockstep.results import Result
from snowray.design.sweep.cells import Cell
from snowray.design.sweep.journal import Journal
from snowray.design.sweep.plan import spelled
from snowray.design.sweep.workers import Workers
from snowray.errors import InputError


@dataclass(frozen=True)
class Outcome:
    cell: Cell
    result: Result | None
    """None for a cell that was refused, or has not been played yet."""


def outcomes(cells: Sequence[Cell], journal: Journal) -> list[Outcome]:
    return [Outcome(cell, None if cell.refusal else journal.find(cell.key)) for cell in cells]


def unplayed(cells: Sequence[Cell], journal: Journal) -> list[Cell]:
    return [one.cell for one in outcomes(cells, journal) if not (one.result or one.cell.refusal)]


def play_cells(cells: Sequence[Cell], workers: Workers, journal: Journal, progress: Progress) -> None:
    waiting = list(reversed(cells))
    playing: dict[Future[Result], Cell] = {}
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


def _result(future: Future[Result], cell: Cell) -> Result:
    try:
        return future.result()
    except InputError as error:
        raise InputError(f"{spelled(cell.settings)}: {error}") from None
