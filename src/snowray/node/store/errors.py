"""How a store fails."""

import errno
import sqlite3

import msgspec

from snowray.protocol.storage import LostBlockError

FAULTS = (sqlite3.Error, OSError, UnicodeDecodeError, msgspec.DecodeError, MemoryError)
"""What the libraries raise for a failing disk or a damaged file."""
_HOST_FAULTS = tuple(
    f"SQLITE_{name}"
    for name in ("FULL", "IOERR", "CANTOPEN", "READONLY", "BUSY", "LOCKED", "PERM", "NOMEM", "PROTOCOL")
)
_LASTING = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOENT, errno.EISDIR, errno.ENOTDIR)


class StoreError(Exception):
    """The store cannot be read or written. A running node must stop."""


class DamagedError(StoreError):
    """What is stored is not what was written. `--recover` mends it."""


class DamagedBlockError(DamagedError, LostBlockError):
    """One final block cannot be read. The store can still be used, and a peer's copy mends it."""


class DamagedIndexError(StoreError):
    """A file of the index is not what was written. The index can be rebuilt from the blocks."""


def may_pass(error: Exception) -> bool:
    """For a fault of the host: true except for a wrong permission or path, which needs an operator."""
    if isinstance(error, OSError):
        return error.errno not in _LASTING
    return not getattr(error, "sqlite_errorname", "").startswith(("SQLITE_READONLY", "SQLITE_PERM"))


def store_error(error: Exception) -> StoreError:
    """Tell damage from a full or failing disk, so that a sound store is never set aside."""
    if isinstance(error, StoreError):
        return error
    name = getattr(error, "sqlite_errorname", "")
    if isinstance(error, OSError | MemoryError | sqlite3.ProgrammingError) or name.startswith(_HOST_FAULTS):
        return StoreError(f"{error or 'out of memory'}. Check free space and permissions")
    return DamagedError(str(error))
