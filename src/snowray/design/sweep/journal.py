"""A sweep's finished cells, each on disk before the next is looked at."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from snowray.errors import InputError

VERSION = 1
_APPLICATION = int.from_bytes(b"SRsw")

AnyResult = TypeVar("AnyResult", bound=msgspec.Struct)


class Journal(Generic[AnyResult]):
    def __init__(self, database: sqlite3.Connection, kind: type[AnyResult]) -> None:
        self._database = database
        self._kind = kind

    def find(self, key: str) -> AnyResult | None:
        row = self._database.execute("SELECT result FROM cells WHERE key = ?", (key,)).fetchone()
        return msgspec.json.decode(row[0], type=self._kind) if row else None

    def add(self, key: str, result: AnyResult) -> None:
        stored = msgspec.json.encode(result).decode()
        self._database.execute("INSERT OR IGNORE INTO cells VALUES (?, ?)", (key, stored))


@contextmanager
def open_journal(path: Path, kind: type[AnyResult]) -> Iterator[Journal[AnyResult]]:
    """Open or create it, and keep other sweeps out until it is closed."""
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as database:
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
            _check_or_create(database, path)
            database.execute("COMMIT")
            yield Journal(database, kind)
    except (sqlite3.Error, msgspec.DecodeError) as error:
        busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        problem = "another sweep is using it" if busy else f"cannot keep a sweep's progress here: {error}"
        raise InputError(f"{path}: {problem}") from None


def _check_or_create(database: sqlite3.Connection, path: Path) -> None:
    application, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables == 0:
        database.execute("CREATE TABLE cells (key TEXT PRIMARY KEY, result TEXT NOT NULL)")
        database.execute(f"PRAGMA application_id = {_APPLICATION}")
        database.execute(f"PRAGMA user_version = {VERSION}")
    elif application != _APPLICATION:
        raise InputError(f"{path} is not a sweep's journal. Choose another --out")
    elif version != VERSION:
        raise InputError(f"{path} has version {version}, and this release reads {VERSION}. Upgrade snowray")
