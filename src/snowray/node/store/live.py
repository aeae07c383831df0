"""The store of a running node: the machine's `Storage`, and its saves."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from snowray.node import disk
from snowray.node.store.database import DATABASE, LOG, PAGE_BYTES, StoreTables, connect, empty_log
from snowray.node.store.errors import (
    FAULTS,
    DamagedBlockError,
    DamagedError,
    DamagedIndexError,
    StoreError,
    store_error,
)
from snowray.node.store.holes import Holes
from snowray.node.store.index import INDEX, Index
from snowray.node.store.mark import MarkWriter
from snowray.node.store.watch import LOG_BYTES_KEPT, Watch
from snowray.protocol.chain.lineage import Lineage
from snowray.protocol.storage import Save, Undecided
from snowray.protocol.wire.messages import Block, Seal

MIN_KEEP_BLOCKS = 100
"""A peer that is a moment behind, or a client that reads what was just final, still needs whole blocks."""
_SETTINGS = f"""
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA secure_delete = OFF;
PRAGMA wal_autocheckpoint = 0;
PRAGMA journal_size_limit = {LOG_BYTES_KEPT};
"""
_BUSY_MS = 5000
_CHECKPOINT_PAGES = 1000
_LONG_LOG_PAGES = 2**16
_MARK_SYNC_S = 5
_PRUNE_BLOCKS, _PRUNE_BYTES = 256, 2 * 1024 * 1024
_SPARE_PAGES, _VACUUM_PAGES = 512, 512

_log = logging.getLogger(__name__)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _guarded(
    method: Callable[Concatenate["Store", _Arguments], _Result],
) -> Callable[Concatenate["Store", _Arguments], _Result]:
    """Any failure is a `StoreError`, and so is every call after it: memory may be ahead of the disk.

    Only after a `DamagedBlockError` does the store go on.
    """

    @wraps(method)
    def guarded(store: "Store", /, *arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
        if store._failure is None:
            try:
                return method(store, *arguments, **named)
            except DamagedBlockError:
                raise
            except (StoreError, *FAULTS) as error:
                store._fail(store_error(error))
        raise StoreError(store._failure)

    return guarded


class Store:
    """Use `opening.open_store`, which first decides whether the files can be trusted."""

    def __init__(self, directory: Path, lineage: Lineage, damaged: Iterable[int] = ()) -> None:
        self._path = directory / DATABASE
        self._origin = lineage.origin
        self._failure: str | None = None
        self._log_warned_at = _LONG_LOG_PAGES
        self._mark_due: float | None = None
        with ExitStack() as stack:
            self._connection = stack.enter_context(closing(connect(self._path, "rw")))
            self._connection.executescript(_SETTINGS)
            self._sync_log()
            disk.sync(directory)
            self._tables = StoreTables(self._connection)
            self._tables.follow(lineage)
            self._tables.damaged.update(damaged)
            self.holes = Holes(self._tables)
            self._changes = self._tables.changes()
            recovering = self._tables.state.recovering
            self._mark = stack.enter_context(closing(MarkWriter(directory, recovering=recovering)))
            self._mark.write(self._tables.state.saves, self._tables.state.height)
            self._index = stack.enter_context(closing(Index(directory / INDEX, self._tables)))
            self._index.load()
            self._watch = Watch(directory)
            self._closing = stack.pop_all()

    def _sync_log(self) -> None:
        """A process killed between a write and its sync leaves a hold that can be read and still be lost."""
        self._connection.execute("PRAGMA busy_timeout = 0")
        try:
            empty_log(self._connection)
        except StoreError:
            # A reader, such as a backup, holds the checkpoint back. SQLite keeps no lock on the log itself.
            disk.rewrite(self._path.with_name(LOG))
        self._connection.execute(f"PRAGMA busy_timeout = {_BUSY_MS}")

    def close(self) -> None:
        if self._failure is None:
            self._failure = f"{self._path} is closed"
            with suppress(OSError):
                self._mark.sync()
        self._closing.close()

    def _fail(self, error: StoreError) -> None:
        if isinstance(error, DamagedIndexError):
            self._index.discard()
            self._failure = f"{self._path}: {error}. Start the node again, and it rebuilds the index"
        elif isinstance(error, DamagedError):
            self._failure = f"{self._path} is damaged: {error}. Start the node with --recover"
        else:
            self._failure = f"{self._path} cannot be used: {error}"

    @_guarded
    def save(self, save: Save) -> None:
        """All of it is on disk when this returns. After a crash or a failure, all of it is or none."""
        self._begin()
        if save.recovered or (save.undecided is not None and self._tables.state.recovering):
            # A recovering machine has not read the stored promises, so any that it writes may replace them.
            self._mark.witness.whole = save.recovered
        self._tables.write(save)
        self._commit()
        self.holes.note(save)
        for final in save.final:
            self._index.add(final.hashed.ids)
            if final.hashed.block.change is not None:
                self._changes.append(final.hashed.block.height)

    def begin_run(self) -> bool:
        """Whether no machine has run on this store. Every later call says that one has, after any crash."""
        if unused := self._tables.state.unused:
            self.save(Save())
        return unused

    def _begin(self) -> None:
        # A write would hide that the log had been truncated, so look before it as well as after.
        self._watch.check()
        self._connection.execute("BEGIN IMMEDIATE")

    def _commit(self) -> None:
        self._connection.execute("COMMIT")
        self._mark.write(self._tables.state.saves, self._tables.state.height)
        self._mark_due = self._mark_due or time.monotonic() + _MARK_SYNC_S
        self._watch.check()
        if self._tables.written >= _CHECKPOINT_PAGES:
            self._checkpoint()

    def _checkpoint(self) -> None:
        """A reader, such as a backup, holds a checkpoint back. The log grows, and the next tries again."""
        self._watch.check()
        _, logged, moved = self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        self._watch.check(checkpointed=True)
        self._tables.written = 0
        if moved == logged:
            self._log_warned_at = _LONG_LOG_PAGES
        elif logged >= self._log_warned_at:
            self._log_warned_at = 2 * logged
            size = logged * PAGE_BYTES // 2**20
            _log.warning(
                "%s has a log of %d MiB, which grows while another program reads it", self._path, size
            )

    @_guarded
    def check_files(self) -> None:
        """Raise if the files were deleted, replaced or truncated. It takes microseconds."""
        self._watch.check()

    @_guarded
    def maintain(self) -> bool:
        """Do a millisecond or so of work that a save would otherwise do. Returns whether more is waiting."""
        if self._mark_due is not None and time.monotonic() >= self._mark_due:
            self._mark_due = None
            self._mark.sync()
        if self._tables.written >= _CHECKPOINT_PAGES // 2:
            self._checkpoint()
        return self._index.maintain()

    @_guarded
    def find_holes(self, keep_blocks: int | None, executed: int | None = None) -> bool:
        """Do a few milliseconds of that. Returns whether more is waiting. Call it before `prune`."""
        self.holes.count(keep_blocks, executed)
        if self.holes.needs_repair:
            self._begin()
            self.holes.repair()
            self._commit()
        return not self.holes.is_counted

    @_guarded
    def prune(self, keep_blocks: int) -> bool:
        """Drop some transactions from before the last `keep_blocks`. Returns whether more are waiting.

        A call drops at most 256 blocks or about 2 MiB, and gives as much back to the file system.
        """
        tables = self._tables
        last = tables.state.height - keep_blocks
        if tables.state.pruned >= last and self._spare_pages() <= _SPARE_PAGES:
            return False
        self._begin()
        tables.prune(min(last, tables.state.pruned + _PRUNE_BLOCKS), _PRUNE_BYTES)
        # New blocks soon fill a few free pages again, so those are kept.
        excess = min(self._spare_pages() - _SPARE_PAGES, _VACUUM_PAGES)
        for _ in range(excess):
            self._connection.execute("PRAGMA incremental_vacuum(1)").fetchall()
        self._commit()
        more = tables.state.pruned < last or self._spare_pages() > _SPARE_PAGES
        if excess > 0 and not more:
            self._checkpoint()
        return more

    def _spare_pages(self) -> int:
        return int(self._connection.execute("PRAGMA freelist_count").fetchone()[0])

    @_guarded
    def tip(self) -> tuple[int, bytes]:
        return self._tables.state.height, self._tables.state.hash or self._origin

    @_guarded
    def hashes(self, first: int, limit: int) -> Sequence[bytes]:
        first = max(first, 1)
        last = min(first + limit - 1, self._tables.state.height)
        return self._tables.hashes(first, last) if first <= last else []

    @_guarded
    def block(self, height: int) -> Block:
        return self._tables.block(self._final(height))

    @_guarded
    def examine(self, height: int) -> None:
        """Read the ids of a final block, which `block` does not need, so that damage to them is mended."""
        with suppress(DamagedError):
            self._tables.ids(self._final(height))

    @_guarded
    def subtrees(self, height: int) -> Sequence[bytes]:
        return self._tables.final(self._final(height)).subtrees

    def _final(self, height: int) -> int:
        if not 1 <= height <= self._tables.state.height:
            raise IndexError(f"height {height} is not final")
        return height

    @_guarded
    def locate(self, ids: Sequence[bytes]) -> Mapping[bytes, tuple[int, int]]:
        return self._index.locate(ids)

    @_guarded
    def changes(self) -> Sequence[int]:
        return tuple(self._changes)

    @_guarded
    def seal(self, set_number: int) -> Seal | None:
        return self._tables.seal(set_number)

    @_guarded
    def undecided(self) -> Undecided | None:
        return self._tables.undecided()

    @_guarded
    def recovering(self) -> bool:
        return self._tables.state.recovering
