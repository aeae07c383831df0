"""Noticing damage in the log of a store that has no mark to compare with, as version 1 had none.

SQLite stops at the first frame that fails its checksum and says nothing, because a crash can tear the last
write. It offers no way to ask what it skipped, so this reads its files: https://www.sqlite.org/walformat.html
"""

import itertools
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

from snowray.node.store.database import LOG, SHARED
from snowray.node.store.errors import DamagedError

_LOG_HEADER = struct.Struct(">I4xI4x8s2I")
_FRAME_HEADER = struct.Struct(">4xI8s2I")
_SHARED_HEADER = struct.Struct("=16xI12x8s56xI")
_Sums = tuple[int, int]


class _Shared(NamedTuple):
    """What the last writer left in chain.db-shm. It can be behind the log, and is never ahead of it."""

    committed: int = 0
    salts: bytes = b""
    checkpointed: int = 0


def check_log(directory: Path) -> None:
    """Refuse a log that has lost a synced commit. Call it before SQLite, which rewrites chain.db-shm."""
    shared = _read_shared(directory / SHARED)
    if not (directory / LOG).exists() or (directory / LOG).stat().st_size < _LOG_HEADER.size:
        if shared.committed > shared.checkpointed:
            raise DamagedError(f"{LOG} is missing or empty, and had saves that the database lacks")
        return
    with (directory / LOG).open("rb") as log:
        header = log.read(_LOG_HEADER.size)
        sound, synced = _count_frames(log, header, shared)
    # A node that is running may have added to the log, or started it again, while it was read.
    if sound < synced and _read_shared(directory / SHARED) == shared:
        raise DamagedError(f"{LOG} had {synced:,} synced frames, and only the first {sound:,} are sound")


def _read_shared(path: Path) -> _Shared:
    try:
        with path.open("rb") as file:
            content = file.read(_SHARED_HEADER.size)
    except FileNotFoundError:
        return _Shared()
    # Its first 48 bytes are written twice, so that a reader can tell when they are whole.
    whole = len(content) == _SHARED_HEADER.size and content[:48] == content[48:96]
    return _Shared(*_SHARED_HEADER.unpack(content)) if whole else _Shared()


def _count_frames(log: BinaryIO, header: bytes, shared: _Shared) -> tuple[int, int]:
    """How many frames SQLite would accept, and how many are known to have been synced."""
    magic, page_bytes, salts, *stored = _LOG_HEADER.unpack(header)
    order = ">" if magic & 1 else "<"
    sums = _summed(header[:24], order, (0, 0))
    if list(sums) != stored or not 512 <= page_bytes <= 65536:
        raise DamagedError(f"the header of {LOG} fails its checksum")
    sound = last_commit = 0
    synced = shared.committed if shared.salts == salts else 0
    for number in itertools.count(1):
        frame = log.read(_FRAME_HEADER.size + page_bytes)
        if len(frame) < _FRAME_HEADER.size + page_bytes:
            break
        commits, its_salts, *stored = _FRAME_HEADER.unpack_from(frame)
        # Frames with other salts are left from before the log last started again.
        if its_salts == salts:
            # The writer began this frame only after it had synced the last commit.
            synced, last_commit = max(synced, last_commit), number if commits else last_commit
            if sound == number - 1:
                sums = _summed(frame[:8] + frame[_FRAME_HEADER.size :], order, sums)
                sound += list(sums) == stored
    return sound, synced


def _summed(content: bytes, order: str, sums: _Sums) -> _Sums:
    first, second = sums
    for even, odd in struct.iter_unpack(f"{order}2I", content):
        first = (first + even + second) & 0xFFFFFFFF
        second = (second + odd + first) & 0xFFFFFFFF
    return first, second
