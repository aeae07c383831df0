"""Reading a store that may be running, stopped or read-only, and leaving no file behind."""

import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

from snowray.node.store.database import DATABASE, LOG, SHARED, connect
from snowray.node.store.errors import FAULTS, StoreError

_Result = TypeVar("_Result")


def read_database(path: Path, job: Callable[[sqlite3.Connection], _Result]) -> _Result:
    """Run the job on one instant of the database. It must be safe to run twice.

    SQLite makes a log even for a reader. So a database that has none is read as a plain file, with no lock,
    and is read again if a node started and wrote to it meanwhile.
    """
    before = _last_write(path)
    if not path.with_name(f"{path.name}-wal").exists():
        try:
            result = _run(path, "ro&immutable=1", job)
        except (StoreError, *FAULTS):
            if _last_write(path) == before:
                raise
        else:
            if _last_write(path) == before:
                return result
    return _run(path, "ro", job)


def _last_write(path: Path) -> tuple[int, int]:
    facts = path.stat()
    return facts.st_size, facts.st_mtime_ns


def _run(path: Path, mode: str, job: Callable[[sqlite3.Connection], _Result]) -> _Result:
    with closing(connect(path, mode)) as connection:
        connection.execute("BEGIN")
        return job(connection)


@contextmanager
def readable(directory: Path) -> Iterator[Path]:
    """The directory, or a passing copy if it has a log without the shared file that SQLite would make."""
    if (directory / SHARED).exists() or not (directory / LOG).exists():
        yield directory
        return
    with tempfile.TemporaryDirectory() as scratch:
        for path in directory.iterdir():
            if path.name in (DATABASE, LOG):
                shutil.copyfile(path, Path(scratch, path.name))
            elif path.name != SHARED:
                Path(scratch, path.name).symlink_to(path.absolute())
        yield Path(scratch)
