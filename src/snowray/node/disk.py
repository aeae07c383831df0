"""Making files and directories that survive a loss of power."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from snowray.errors import InputError


def sync(path: Path) -> None:
    """Sync a file, or the names in a directory.

    Never use it on a database that this process has open: closing a file drops the process's locks on it.
    """
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_new(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Never overwrites. The caller syncs the directory."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_whole(path: Path, content: bytes, mode: int = 0o644) -> None:
    """After a crash the path has either what it had before, or all of this."""
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    write_new(draft, content, mode)
    draft.replace(path)
    sync(path.parent)


@contextmanager
def new_directory(directory: Path, command: str, mode: int = 0o777) -> Iterator[None]:
    """An empty directory to fill. It is synced afterwards, or left empty if that fails."""
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory} exists and is not an empty directory, and {command} never overwrites")
    made = [path for path in (directory, *directory.parents) if not path.exists()]
    directory.mkdir(mode, parents=True, exist_ok=True)
    try:
        yield
        for path in (directory, *(path.parent for path in made)):
            sync(path)
    except FileExistsError:
        # Another command got there first, and what is there is its.
        raise
    except BaseException:
        for path in directory.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        raise
