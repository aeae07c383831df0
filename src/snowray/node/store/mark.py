"""The mark: a count of saves kept outside the database, so that a database that went backwards is noticed.

SQLite takes a damaged or missing log for one that ends early, and opens an older state without a word. The
mark is written after each save's sync and is not synced itself. So it is never ahead of a sound database,
it is exact after the process is killed, and after a loss of power it may be a few seconds old.
"""

import os
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

from snowray.node.disk import write_whole
from snowray.node.store.errors import DamagedError

MARK = "chain.mark"
_FORM = struct.Struct(">8sQQ?")
_MAGIC = b"snowmrk2"


class SaveMark(NamedTuple):
    saves: int = 0
    height: int = 0
    stale: bool = False
    """Whether the store may be an old copy, so that it opens only for recovery."""

    def encode(self) -> bytes:
        body = _FORM.pack(_MAGIC, *self)
        return body + zlib.crc32(body).to_bytes(4)


def read_mark(directory: Path) -> SaveMark | None:
    try:
        with (directory / MARK).open("rb") as file:
            content = file.read(_FORM.size + 5)
    except FileNotFoundError:
        return None
    if len(content) == _FORM.size + 4:
        mark = SaveMark(*_FORM.unpack_from(content)[1:])
        if mark.encode() == content:
            return mark
    raise DamagedError(f"{MARK} fails its checksum")


def write_mark(directory: Path, mark: SaveMark) -> None:
    write_whole(directory / MARK, mark.encode())


def check_mark(mark: SaveMark | None, saves: int, height: int) -> None:
    """Refuse a database, with this many saves, that may have forgotten one."""
    if mark is None:
        raise DamagedError(f"{MARK} is missing, so nothing shows that the store is up to date")
    if mark.saves > saves:
        raise DamagedError(
            f"it has gone backwards: it had {mark.saves:,} saves and height {mark.height:,}, "
            f"and now has {saves:,} and height {height:,}"
        )


class MarkWriter:
    """Overwrites the mark in place. It is far smaller than a sector, so it is never torn."""

    def __init__(self, directory: Path) -> None:
        self._descriptor = os.open(directory / MARK, os.O_WRONLY)

    def write(self, saves: int, height: int) -> None:
        os.pwrite(self._descriptor, SaveMark(saves, height).encode(), 0)

    def sync(self) -> None:
        os.fsync(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)
