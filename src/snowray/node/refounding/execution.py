"""Carrying an application's state and results over. Only what inherited blocks have led to may come."""

import shutil
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from snowray.app.store import FILE, read_head
from snowray.node import disk
from snowray.node.application.place import STATE
from snowray.node.application.results import Results, copy_results, read_notes
from snowray.node.refounding.survivors import Salvage, Survivor
from snowray.node.store.errors import FAULTS, StoreError
from snowray.node.store.reading import read_database


class Bequest(NamedTuple):
    """What one survivor's directory can give. A node executes again whatever it does not get."""

    giver: Survivor
    share: int
    state: int = 0
    """The height of its state, or 0 if it has none that can be used."""
    has_results: bool = False


def _state_height(path: Path) -> int:
    return read_database(path / STATE / FILE, read_head)[0] or 0


def _bequest(survivor: Survivor, share: int) -> Bequest:
    """A state cannot be wound back, so one that has executed a block that is left out is of no use."""
    found, path = Bequest(survivor, share), survivor.path
    with suppress(StoreError, *FAULTS):
        notes = read_notes(path)
        if notes.divergence is None and (notes.start is None or notes.start.height <= share):
            found = found._replace(has_results=True)
            height = _state_height(path)
            found = found._replace(state=height if height <= share else 0)
    return found


def bequests(salvage: Salvage, heirs: Sequence[Survivor], last_pruned: int) -> dict[Survivor, Bequest]:
    """For each heir with an application. It keeps its own state, unless pruning makes another's necessary."""
    running = (one for one in salvage.shares if one.papers.config.application is not None)
    offered = {one: _bequest(one, salvage.shares[one]) for one in running}
    chosen = {}
    for heir in filter(offered.__contains__, heirs):
        own, application = offered[heir], heir.papers.config.application
        alike = (one for one in offered.values() if one.giver.papers.config.application == application)
        chosen[heir] = own if own.state >= last_pruned else max([own, *alike], key=lambda one: one.state)
    return chosen


def _copy_state(folder: Path, destination: Path) -> None:
    """As plain files, because the node is stopped, and SQLite would make a log beside a backup's."""
    destination.mkdir()
    disk.inherit_owner(destination)
    for name in (FILE, f"{FILE}-wal"):
        if (folder / name).exists():
            disk.inherit_owner(shutil.copyfile(folder / name, destination / name))
            disk.sync(destination / name)
    disk.sync(destination)


def carry_over(bequest: Bequest, destination: Path) -> None:
    if bequest.state:
        _copy_state(bequest.giver.path / STATE, destination / STATE)
        if _state_height(destination) != bequest.state:
            raise StoreError(f"an application is still writing to {bequest.giver.path / STATE}")
    if bequest.has_results:
        copy_results(bequest.giver.path, destination)
        with closing(Results(destination)) as results:
            results.inherit(bequest.share)
            results.sync()
