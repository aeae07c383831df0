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

from snowray.node.disk import flush, write_whole
from snowray.node.store.errors import DamagedError
from snowray.node.store.witness import WITNESS, WitnessWriter, is_witnessed, write_witness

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


def write_mark(directory: Path, mark: SaveMark, *, whole: bool | None = None) -> None:
    """With `whole`, it also records whether the store is known to have forgotten nothing."""
    write_whole(directory / MARK, mark.encode())
    if whole is not None:
        write_witness(directory / MARK, whole=whole)


def is_whole(directory: Path) -> bool:
    """Whether the store is known to have forgotten nothing, provided that it is not behind its mark."""
    return is_witnessed(directory / MARK)


def _starts_whole(directory: Path, recovering: bool) -> bool:
    """A start that votes takes the operator's word for a store from an older release, or from `init`."""
    if is_whole(directory):
        return True
    return not recovering and (not (directory / WITNESS).exists() or read_mark(directory) == SaveMark())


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

    def __init__(self, directory: Path, *, recovering: bool) -> None:
        self.witness = WitnessWriter(directory / MARK, whole=_starts_whole(directory, recovering))
        try:
            self._descriptor = os.open(directory / MARK, os.O_WRONLY)
        except OSError:
            self.witness.close()
            raise

    def write(self, saves: int, height: int) -> None:
        os.pwrite(self._descriptor, SaveMark(saves, height).encode(), 0)
        self.witness.write(self._descriptor)

    def sync(self) -> None:
        flush(self._descriptor)
        self.witness.sync()

    def close(self) -> None:
        os.close(self._descriptor)
        self.witness.close()
