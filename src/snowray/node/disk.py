"""Making files and directories that survive a loss of power."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from snowray.errors import InputError

_PIECE_BYTES = 1024 * 1024


def flush(descriptor: int) -> None:
    """Put an open file on the disk itself. On macOS, `fsync` leaves it in the drive's cache."""
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            # Some network file systems lack it. Any other error means that the data may be lost.
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):
                raise
    os.fsync(descriptor)


def inherit_owner(path: Path) -> None:
    """Give what root has just made to the owner of its directory, since the service runs as that user."""
    if sys.platform != "win32" and os.geteuid() == 0 and (folder := path.parent.stat()).st_uid != 0:
        with suppress(PermissionError):
            os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)


def rewrite(path: Path) -> None:
    """Write a file's own bytes again, and sync them. Nobody else may be writing to it.

    After a failed sync the system can take pages for written that are not, so a second sync is not enough.
    """
    with path.open("r+b") as file:
        while piece := file.read(_PIECE_BYTES):
            file.seek(-len(piece), os.SEEK_CUR)
            file.write(piece)
        file.flush()
        flush(file.fileno())


def sync(path: Path) -> None:
    """Sync a file, or the names in a directory.

    Never use it on a database that this process has open: closing a file drops the process's locks on it.
    """
    descriptor = os.open(path, os.O_RDONLY)
    try:
        flush(descriptor)
    finally:
        os.close(descriptor)


def write_new(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Never overwrites. The caller syncs the directory."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        inherit_owner(path)
        file.write(content)
        file.flush()
        flush(file.fileno())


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
