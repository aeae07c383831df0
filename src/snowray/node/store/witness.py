"""The witness: evidence that a store has forgotten nothing, without which a recovery cannot be cancelled.

An old copy passes every check of its contents. But no copy of the mark has both its inode and its time of
last change, so the witness records those after each write to the mark. A store that has once been found
without a true witness gets none until a recovery ends. A rollback of the whole file system restores inodes
and times too, and nothing on the disk can reveal that.
"""

import os
import struct
from pathlib import Path

from snowray.node import disk

WITNESS = "chain.witness"
_FORM = struct.Struct(">8sQq")
_MAGIC = b"snowwit1"
_NONE = _FORM.pack(_MAGIC, 0, 0)


def _testimony(mark: os.stat_result) -> bytes:
    return _FORM.pack(_MAGIC, mark.st_ino, mark.st_ctime_ns)


def is_witnessed(mark: Path) -> bool:
    """Whether this is the very file that the node last wrote, in a store that has lost nothing."""
    try:
        with mark.with_name(WITNESS).open("rb") as file:
            return file.read(_FORM.size + 1) == _testimony(mark.stat())
    except FileNotFoundError:
        return False


def write_witness(mark: Path, *, whole: bool) -> None:
    disk.write_whole(mark.with_name(WITNESS), _testimony(mark.stat()) if whole else _NONE)


class WitnessWriter:
    """Overwrites the witness in place. One that is lost or torn only forbids cancelling."""

    def __init__(self, mark: Path, *, whole: bool) -> None:
        self.whole = whole
        if not mark.with_name(WITNESS).exists():
            write_witness(mark, whole=whole)
        self._descriptor = os.open(mark.with_name(WITNESS), os.O_WRONLY)

    def write(self, mark_descriptor: int) -> None:
        os.pwrite(self._descriptor, _testimony(os.fstat(mark_descriptor)) if self.whole else _NONE, 0)

    def sync(self) -> None:
        disk.flush(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)
