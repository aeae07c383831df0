"""An application's directory: one SQLite database, in which a height commits whole or not at all.

A commit is not synced, since the node can send a block again. It outlives the process, but a loss of power
may take the last few heights. `retain` tells the node to keep those blocks, and `settle` moves it on.
"""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from snowray.app import tree
from snowray.app.hashes import EMPTY
from snowray.app.interface import Executed, Info, Result
from snowray.errors import InputError

FILE = "state.db"
KEPT_HEIGHTS, KEPT_RESULT_BYTES = 4096, 64 * 1024 * 1024
"""How far back results are kept, for a node that died before it had saved them."""
_APPLICATION_ID, _VERSION = int.from_bytes(b"SRap"), 1
_LOCK_S = 5.0
_TABLES = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_VERSION};
{tree.TABLES}
CREATE TABLE head (height INTEGER, state BLOB NOT NULL, syncs INTEGER NOT NULL);
INSERT INTO head VALUES (NULL, x'{EMPTY.hex()}', 0);
CREATE TABLE results (height INTEGER PRIMARY KEY, state BLOB NOT NULL, results BLOB NOT NULL);
COMMIT;
"""
_SETTINGS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA fullfsync = ON;
PRAGMA cache_size = -65536;
PRAGMA wal_autocheckpoint = 16384;
PRAGMA journal_size_limit = 134217728;
"""


def connect(path: Path, mode: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", uri=True, isolation_level=None)


def create_tables(database: sqlite3.Connection) -> None:
    database.executescript(_TABLES)


def set_head(database: sqlite3.Connection, height: int, state: bytes) -> None:
    database.execute("UPDATE head SET height = ?, state = ?", (height, state))


def read_head(database: sqlite3.Connection) -> tuple[int | None, bytes]:
    height, state = database.execute("SELECT height, state FROM head").fetchone()
    return height, state


def _check_format(database: sqlite3.Connection) -> None:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise sqlite3.DatabaseError("it is not an application's state")
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) != _VERSION:
        raise sqlite3.DatabaseError(f"its format is version {version}, and this Snowray reads {_VERSION}")


def _lock(directory: Path) -> int:
    """It waits a little, because the child of a node that was just killed may still be ending."""
    descriptor = os.open(directory, os.O_RDONLY)
    deadline = time.monotonic() + _LOCK_S
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        except BlockingIOError:
            if time.monotonic() > deadline:
                os.close(descriptor)
                raise InputError(f"another process is running an application in {directory}") from None
            time.sleep(0.05)


class Store:
    """The one writer of a directory. Only the thread that opened it may use it."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / FILE
        try:
            directory.mkdir(parents=True, exist_ok=True)
            self._lock = _lock(directory)
            try:
                self._open()
            except BaseException:
                os.close(self._lock)
                raise
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"{self.path} cannot be opened: {error}") from None

    def _open(self) -> None:
        self._database = database = connect(self.path, "rwc")
        if not database.execute("SELECT 1 FROM sqlite_master").fetchall():
            create_tables(database)
        _check_format(database)
        database.executescript(_SETTINGS)
        self.tree = tree.Tree(database)
        self.height, self.state = read_head(database)
        # What a killed process committed may not be on disk yet.
        self._sync()
        os.fsync(self._lock)
        parent = os.open(self.path.parent.parent, os.O_RDONLY)
        os.fsync(parent)
        os.close(parent)

    def close(self) -> None:
        self._database.close()
        os.close(self._lock)

    @property
    def info(self) -> Info:
        return Info(self.height, self.state.hex())

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._database.execute("BEGIN IMMEDIATE")
        try:
            yield
            self._database.commit()
        finally:
            self._database.rollback()
            self.height, self.state = read_head(self._database)

    def record(self, height: int, state: bytes, results: list[Result]) -> None:
        """Inside the transaction that made this state."""
        set_head(self._database, height, state)
        packed = msgspec.msgpack.encode([(result.code, result.data) for result in results])
        self._database.execute("INSERT INTO results VALUES (?, ?, ?)", (height, state, packed))

    def executed(self, height: int) -> Executed | None:
        rows = self._database.execute("SELECT state, results FROM results WHERE height = ?", (height,))
        for state, packed in rows.fetchall():
            results = [Result(code, data) for code, data in msgspec.msgpack.decode(packed)]
            return Executed(results, state.hex(), self.retain)
        return None

    def settle(self) -> None:
        """Put every committed height on disk, and drop old results. Call it every second or so."""
        if self.height is not None and self.retain <= self.height:
            self._drop_results()
            self._sync()

    def _drop_results(self) -> None:
        total = 0
        sizes = self._database.execute("SELECT height, length(results) FROM results ORDER BY height DESC")
        for count, (height, size) in enumerate(sizes.fetchall(), 1):
            total += size
            if count >= KEPT_HEIGHTS or total >= KEPT_RESULT_BYTES:
                self._database.execute("DELETE FROM results WHERE height < ?", (height,))
                return

    def _sync(self) -> None:
        """One synced commit syncs the log, and so every commit before it."""
        self._database.execute("PRAGMA synchronous = FULL")
        try:
            self._database.execute("UPDATE head SET syncs = syncs + 1")
        finally:
            self._database.execute("PRAGMA synchronous = NORMAL")
        self.retain: int = (self.height or 0) + 1

    def replace(self, source: sqlite3.Connection) -> None:
        """Take on all of another database, in one commit."""
        source.backup(self._database)
        self.height, self.state = read_head(self._database)
        self._sync()


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """The database as of one height, while its writer goes on. Be quick: the log grows meanwhile."""
    with closing(connect(path, "ro")) as database:
        database.execute("BEGIN")
        _check_format(database)
        yield database


def copy_state(directory: Path, target: Path) -> Info:
    """Copy one height into a directory that has no state, whether or not the application is running.

    Copy the chain afterwards, so that the state is not ahead of it. The caller syncs the target's parent.
    """
    if (target / FILE).exists():
        raise InputError(f"{target / FILE} exists, and a copy never overwrites")
    try:
        with reading(directory / FILE) as source:
            height, state = read_head(source)
            target.mkdir(parents=True, exist_ok=True)
            with closing(connect(target / FILE, "rwc")) as copy:
                source.backup(copy)
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"{directory / FILE} cannot be copied to {target}: {error}") from None
    return Info(height, state.hex())
