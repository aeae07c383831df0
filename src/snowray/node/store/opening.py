"""Making a store, and deciding whether one can be trusted: its owner, its version, its mark, and recovery."""

import itertools
import logging
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from snowray.errors import InputError, PassingError
from snowray.node import disk
from snowray.node.store.check import check_database, check_index
from snowray.node.store.database import (
    DATABASE,
    LOG,
    SHARED,
    VERSION,
    Owner,
    StoreTables,
    drafted,
    version_of,
)
from snowray.node.store.errors import (
    FAULTS,
    DamagedError,
    DamagedIndexError,
    StoreError,
    may_pass,
    store_error,
)
from snowray.node.store.index import INDEX
from snowray.node.store.live import Store
from snowray.node.store.log_damage import check_log
from snowray.node.store.mark import SaveMark, check_mark, is_whole, read_mark, write_mark
from snowray.node.store.migration import DRAFT, TABLE_VERSIONS, migrate, old_height, old_owner, update_state
from snowray.node.store.reading import read_database
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.lineage import Lineage

_log = logging.getLogger(__name__)


class Inspection(NamedTuple):
    version: int
    owner: Owner
    saves: int
    height: int
    recovering: bool = False


def create_store(directory: Path, owner: Owner, *, recovering: bool = False) -> None:
    """Made once, with the key. So a store that is missing later has been lost, and its holds with it."""
    with drafted(directory / DRAFT, owner, recovering=recovering):
        pass
    disk.inherit_owner(directory / DRAFT)
    (directory / DRAFT).replace(directory / DATABASE)
    disk.sync(directory)
    write_mark(directory, SaveMark(), whole=not recovering)


def inspect(directory: Path) -> Inspection:
    """Read whose store it is, and check its newest records. It changes nothing."""
    path = directory / DATABASE
    if not path.is_file():
        raise DamagedError("it is missing")
    # SQLite deletes the log of an empty database.
    if not path.stat().st_size:
        raise DamagedError("it is empty")
    if not _has_counted_saves(directory):
        check_log(directory)

    def read(connection: sqlite3.Connection) -> Inspection:
        version = version_of(connection)
        if version > VERSION:
            raise InputError(
                f"{path} has format {version}, and this release reads {VERSION}. Upgrade snowray"
            )
        if version == 1:
            return Inspection(version, old_owner(connection), 0, old_height(connection))
        if version not in TABLE_VERSIONS:
            raise DamagedError("it is not a snowray store")
        tables = StoreTables(connection)
        state = tables.state
        tables.undecided()
        # A node cannot start without these, so it could not fetch them again.
        for height in filter(None, [*tables.changes()[-2:], state.height]):
            tables.block(height)
        return Inspection(version, Owner(state.key, state.chain), state.saves, state.height, state.recovering)

    return read_database(path, read)


def _has_counted_saves(directory: Path) -> bool:
    """Whether the mark would show a loss. A migration that failed leaves one that has counted nothing."""
    with suppress(DamagedError):
        return bool((read_mark(directory) or SaveMark()).saves)
    return False


def is_tied(directory: Path, chain: bytes) -> bool:
    """Whether the store has been opened with this chain's genesis before."""
    try:
        return inspect(directory).owner.chain == chain
    except (StoreError, *FAULTS):
        return False


def check_owner(directory: Path, found: Inspection, owner: Owner) -> None:
    if found.owner.chain not in (None, owner.chain):
        raise InputError(
            f"{directory / DATABASE} belongs to another genesis than the genesis.json beside it. If the "
            "chain was refounded, put the old genesis back, and run snowray refound --adopt with the new one"
        )
    if found.owner.key != owner.key:
        raise InputError(
            f"{directory / DATABASE} belongs to another validator, and does not have this one's votes"
        )


def check_current(found: Inspection, mark: SaveMark | None) -> None:
    """Version 1 had no mark. If it has one with saves, an old copy has replaced the upgraded store."""
    if found.version != 1 or mark is not None:
        check_mark(mark, found.saves, found.height)


def open_store(
    directory: Path,
    key: bytes,
    genesis: Committee,
    *,
    recover: bool = False,
    cancel: bool = False,
    warn: Callable[[str], None] = _log.warning,
) -> Store:
    """The caller has locked the directory. Every reason to refuse is an `InputError`.

    `warn` is called before `recover` marks a store that looks sound, and may raise to leave it unmarked.
    """
    owner = Owner(key, genesis.terms.chain)
    damaged: tuple[int, ...] = ()
    try:
        if recover:
            damaged = _begin_recovery(directory, owner, genesis, warn)
        else:
            if cancel:
                _cancel_recovery(directory, owner, genesis)
            _prepare(directory, owner, genesis)
        return Store(directory, Lineage(genesis), damaged)
    except (StoreError, *FAULTS) as error:
        raise refusal(directory, error) from None


def refusal(directory: Path, error: Exception) -> InputError:
    path, problem = directory / DATABASE, store_error(error)
    if isinstance(problem, DamagedIndexError):
        return InputError(f"{problem}. Stop the node and delete {directory / INDEX}: a start rebuilds it")
    if isinstance(problem, DamagedError):
        return InputError(
            f"{path} is damaged: {problem}. It may have forgotten a vote, so start the node with --recover"
        )
    return (PassingError if may_pass(error) else InputError)(f"{path} cannot be used: {problem}")


def _prepare(directory: Path, owner: Owner, genesis: Committee) -> None:
    found = inspect(directory)
    check_owner(directory, found, owner)
    mark = read_mark(directory)
    if mark is not None and mark.stale:
        raise InputError(
            f"{directory} is a backup, or its recovery was cut short, so it may have forgotten a vote. "
            "Make sure that no other node runs with its key, and start it with --recover"
        )
    check_current(found, mark)
    if found.version != VERSION:
        _log.info("upgrading %s, at height %d, to format %d", directory / DATABASE, found.height, VERSION)
    if found.version == 1:
        write_mark(directory, SaveMark())
        migrate(directory, genesis)
    elif found.version != VERSION or found.owner.chain is None:
        update_state(directory, chain=owner.chain)


def _begin_recovery(
    directory: Path, owner: Owner, genesis: Committee, warn: Callable[[str], None]
) -> tuple[int, ...]:
    """Keep the store if a node can run with it, and else set it aside. Either way, it ends up recovering.

    Returns the heights of the damaged blocks that it has kept.
    """
    try:
        found = inspect(directory)
        check_owner(directory, found, owner)
        behind = _is_behind(directory, found)
        whole = not behind and is_whole(directory)
        if not (behind or found.recovering or (read_mark(directory) or SaveMark()).stale):
            warn(_sound_warning(directory, whole))
        # Cancelling needs the count, to notice a save that is lost from now on.
        mark = SaveMark(found.saves, found.height) if whole else SaveMark()
        # From here on, a crash leaves a directory that opens only for recovery.
        write_mark(directory, mark._replace(stale=True), whole=whole)
        damaged = check_database(directory / DATABASE, genesis).damaged_blocks
        if behind:
            _copy_log_aside(directory)
        if found.version == 1:
            migrate(directory, genesis)
        update_state(directory, chain=owner.chain, recovering=True, unused=False)
    except (StoreError, *FAULTS) as error:
        if not isinstance(store_error(error), DamagedError):
            raise
        write_mark(directory, SaveMark(stale=True), whole=False)
        _set_aside(directory, error)
        create_store(directory, owner, recovering=True)
        return ()
    try:
        check_index(directory, genesis)
    except DamagedIndexError:
        for path in (directory / INDEX).glob("*.run"):
            path.unlink()
    write_mark(directory, mark, whole=whole)
    return damaged


def _sound_warning(directory: Path, whole: bool) -> str:
    way_back = (
        "--cancel-recovery undoes it"
        if whole
        else "That cannot be undone, because nothing shows that this is not an old copy"
    )
    return (
        f"{directory / DATABASE} looks sound, and needs --recover only if it is an old copy or is damaged. "
        "A recovering validator casts no votes until the others have made more blocks, so a chain that "
        f"needs its votes will halt. {way_back}"
    )


def _cancel_recovery(directory: Path, owner: Owner, genesis: Committee) -> None:
    """A recovering validator promises nothing new, so a store that was whole before has every promise."""
    found, mark = inspect(directory), read_mark(directory)
    check_owner(directory, found, owner)
    check_current(found, mark)
    if not (found.recovering or (mark is not None and mark.stale)):
        _log.info("%s is not recovering, so there is nothing to cancel", directory)
        return
    if not is_whole(directory):
        raise InputError(
            f"the recovery of {directory} cannot be cancelled, because it may have forgotten a vote: its "
            "store was lost, damaged, restored or copied, or was last run by an older release"
        )
    check_database(directory / DATABASE, genesis)
    update_state(directory, recovering=False)
    write_mark(directory, SaveMark(found.saves, found.height), whole=True)
    _log.info("cancelled the recovery of %s, which had forgotten nothing", directory)


def _is_behind(directory: Path, found: Inspection) -> bool:
    try:
        check_current(found, read_mark(directory))
    except DamagedError:
        return True
    return False


def _new_aside(directory: Path) -> Path:
    aside = next(path for n in itertools.count(1) if not (path := directory / f"damaged-{n}").exists())
    aside.mkdir()
    disk.inherit_owner(aside)
    return aside


def _copy_log_aside(directory: Path) -> None:
    """The next write overwrites the part of the log that SQLite could not read."""
    log = directory / LOG
    if log.exists() and log.stat().st_size:
        copy = Path(shutil.copy(log, _new_aside(directory)))
        disk.inherit_owner(copy)
        for path in (copy, copy.parent, directory):
            disk.sync(path)
        _log.warning(
            "%s has lost its last saves. A copy of its log is in %s", directory / DATABASE, copy.parent
        )


def _set_aside(directory: Path, reason: Exception) -> None:
    paths = [directory / name for name in (DATABASE, LOG, SHARED) if (directory / name).exists()]
    if not paths:
        return
    aside = _new_aside(directory)
    for path in paths:
        path.rename(aside / path.name)
    disk.sync(aside)
    disk.sync(directory)
    _log.warning("%s is damaged (%s), and was moved to %s", directory / DATABASE, reason, aside)
