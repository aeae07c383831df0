"""results.db, version 1: each executed height's results, and the tree of their outcomes.

It can be made again by executing the chain, so it is kept apart from chain.db, and it names no chain. Each
height names its block, so that the results of another history are never taken for this one's.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from snowray.app.interface import Result
from snowray.node import disk
from snowray.node.store.database import checked, connect, summed
from snowray.node.store.errors import FAULTS, DamagedError, StoreError, store_error
from snowray.node.store.reading import read_database
from snowray.protocol.chain import merkle
from snowray.protocol.chain.outcomes import outcome_leaf
from snowray.protocol.wire.messages import Record, encode
from snowray.protocol.wire.states import Outcome, StateAnchor, StateSeal

RESULTS = "results.db"
_APPLICATION_ID, _VERSION = int.from_bytes(b"SRrs"), 1
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_VERSION};
CREATE TABLE heights (height INTEGER PRIMARY KEY, record BLOB NOT NULL, results BLOB);
CREATE TABLE notes (one INTEGER PRIMARY KEY, record BLOB NOT NULL);
COMMIT;
"""
_SETTINGS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA fullfsync = ON;
PRAGMA journal_size_limit = 16777216;
"""
_ROWS_KEPT, _RESULTS_KEPT = 256, 4


class ResultsError(StoreError):
    """results.db cannot be read or written."""


class Notes(Record, frozen=True):
    start: StateAnchor | None = None
    """Of the snapshot that the tree goes on from. Its path stands for every earlier outcome."""
    restoring: StateAnchor | None = None
    """Of the last snapshot that was given to the application, which may have taken it."""
    seal: StateSeal | None = None
    divergence: tuple[int, bool] | None = None


class _Row(Record, frozen=True):
    outcome: Outcome
    subtrees: Sequence[bytes]
    block: bytes


_read_row = msgspec.msgpack.Decoder(_Row).decode
unpack_results = msgspec.msgpack.Decoder(list[Result]).decode


@contextmanager
def _guard(path: Path) -> Iterator[None]:
    try:
        yield
    except ResultsError:
        raise
    except (StoreError, *FAULTS) as error:
        if isinstance(problem := store_error(error), DamagedError):
            raise ResultsError(
                f"{path} is damaged: {problem}. Remove it, and the node gets the results again from its "
                "application or its peers"
            ) from None
        raise ResultsError(f"{path} cannot be used: {problem}") from None


def _check_format(connection: sqlite3.Connection) -> None:
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise DamagedError("it is not a store of results")
    if (version := connection.execute("PRAGMA user_version").fetchone()[0]) != _VERSION:
        raise StoreError(f"it has version {version}, and this release reads {_VERSION}. Upgrade snowray")


def _read_notes(connection: sqlite3.Connection) -> Notes:
    found = connection.execute("SELECT record FROM notes").fetchone()
    return msgspec.msgpack.decode(checked(found[0], 1, "its notes"), type=Notes) if found else Notes()


def read_notes(directory: Path) -> Notes:
    return read_database(directory / RESULTS, _read_notes)


class Results:
    """The machine's `Outcomes`. A write outlives the process at once, and a loss of power after `sync`."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / RESULTS
        self._row = lru_cache(_ROWS_KEPT)(self._read_row)
        self._recent: dict[int, Sequence[Result]] = {}
        with _guard(self.path):
            self._connection = connect(self.path, "rwc")
            try:
                self._open()
            except BaseException:
                self._connection.close()
                raise

    def _open(self) -> None:
        run = self._connection.execute
        disk.inherit_owner(self.path)
        if not run("SELECT 1 FROM sqlite_master").fetchall():
            self._connection.executescript(_SCHEMA)
        _check_format(self._connection)
        self._connection.executescript(_SETTINGS)
        self.notes = _read_notes(self._connection)
        self.height: int = run("SELECT coalesce(max(height), 0) FROM heights").fetchone()[0]
        disk.sync(self.path.parent)
        self._plant()

    def _plant(self) -> None:
        start = self.notes.start
        self.first = 1 if start is None else start.height
        self._peaks = (
            {} if start is None else merkle.peaks_before(self.first - 1, start.seal.height, start.path)
        )
        self._tree = merkle.History(self.height, self._subtrees)

    def close(self) -> None:
        self._connection.close()

    def sync(self) -> None:
        """Safe on any thread, since SQLite keeps no lock on the log itself."""
        with _guard(self.path):
            disk.sync(self.path.with_name(f"{RESULTS}-wal"))

    def _read_row(self, height: int) -> _Row:
        with _guard(self.path):
            found = self._connection.execute("SELECT record FROM heights WHERE height = ?", (height,))
            return _read_row(checked((found.fetchone() or [None])[0], height, f"height {height}"))

    def _subtrees(self, height: int) -> Sequence[bytes]:
        # Before a snapshot only the one subtree that ends there is ever asked for, whatever its level.
        return [self._peaks[height]] * 64 if height < self.first else self._row(height).subtrees

    def outcome(self, height: int) -> Outcome:
        return self._row(height).outcome

    def find(self, height: int) -> Outcome | None:
        return self.outcome(height) if self.first <= height <= self.height else None

    def check_history(self, tip: int, hashes: Callable[[int, int], Sequence[bytes]]) -> None:
        """Raise unless the last results up to `tip` are of the chain's block. A hash covers all before."""
        with _guard(self.path):
            found = self._connection.execute("SELECT max(height) FROM heights WHERE height <= ?", (tip,))
            (height,) = found.fetchone()
        if height is not None and [self._row(height).block] != list(hashes(height, 1)):
            raise ResultsError(
                f"{self.path} has the results of another block at height {height} than the chain has. "
                f"To execute this chain, remove {RESULTS} and the application's state"
            )

    def span(self, start: int, end: int) -> bytes:
        return self._tree.span(start, end)

    def packed(self, height: int) -> memoryview | None:
        """None for a height that a snapshot passed over, or that is not executed."""
        with _guard(self.path):
            found = self._connection.execute("SELECT results FROM heights WHERE height = ?", (height,))
            (record,) = found.fetchone() or [None]
            return None if record is None else checked(record, height, f"the results of height {height}")

    def results(self, height: int) -> Sequence[Result] | None:
        if height not in self._recent:
            if (packed := self.packed(height)) is None:
                return None
            self._remember(height, unpack_results(packed))
        return self._recent[height]

    def _remember(self, height: int, results: Sequence[Result]) -> None:
        if len(self._recent) >= _RESULTS_KEPT:
            del self._recent[next(iter(self._recent))]
        self._recent[height] = results

    def append(self, block: bytes, outcome: Outcome, results: Sequence[Result] | None) -> None:
        """Of the next height, whose block has that hash."""
        height = self.height + 1
        record = summed(encode(_Row(outcome, self._tree.append(outcome_leaf(outcome)), block)), height)
        packed = None if results is None else summed(encode(results), height)
        with _guard(self.path):
            self._connection.execute("INSERT INTO heights VALUES (?, ?, ?)", (height, record, packed))
        self.height = height
        if results is not None:
            self._remember(height, results)

    def note(self, **fields: object) -> None:
        if (notes := replace(self.notes, **fields)) != self.notes:
            with _guard(self.path):
                self._connection.execute("REPLACE INTO notes VALUES (1, ?)", (summed(encode(notes), 1),))
            self.notes = notes

    def inherit(self, height: int) -> None:
        """Drop later heights, and what was sealed under the old id, for a refounding. Close it afterwards."""
        with _guard(self.path):
            self._connection.execute("DELETE FROM heights WHERE height > ?", (height,))
        self.note(seal=None, restoring=None)

    def start_at(self, block: bytes, anchor: StateAnchor) -> None:
        """Go on from a checked anchor above our height. Earlier results stay, but cannot be proven."""
        with _guard(self.path):
            self._connection.execute("BEGIN IMMEDIATE")
            self.note(start=anchor, restoring=None)
            self.height = anchor.height - 1
            self._plant()
            self.append(block, anchor.outcome, None)
            self._connection.execute("COMMIT")


def copy_results(directory: Path, destination: Path) -> None:
    """Of one instant, whether or not the node is running."""

    def copy_from(source: sqlite3.Connection) -> None:
        _check_format(source)
        source.backup(copy)

    with _guard(directory / RESULTS):
        disk.write_new(destination / RESULTS, b"")
        with closing(connect(destination / RESULTS, "rw")) as copy:
            read_database(directory / RESULTS, copy_from)
            if (verdict := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise DamagedError(verdict)
        disk.sync(destination / RESULTS)
