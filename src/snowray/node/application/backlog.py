"""The final blocks that wait for the application, and whether they are too many."""

import time
from collections import deque
from typing import NamedTuple

from snowray.protocol.chain.digests import Hashed

FAR_S, FAR_BLOCKS, FAR_TRANSACTIONS = 5.0, 1000, 50_000
_BLOCKS_KEPT = 8


class _Mark(NamedTuple):
    height: int
    final_at: float
    transactions_before: int


class Backlog:
    def __init__(self) -> None:
        self._began_at = time.monotonic()
        self._marks: deque[_Mark] = deque(maxlen=FAR_BLOCKS)
        self._blocks: deque[Hashed] = deque(maxlen=_BLOCKS_KEPT)
        self._transactions = 0

    def add(self, hashed: Hashed) -> None:
        self._marks.append(_Mark(hashed.block.height, time.monotonic(), self._transactions))
        self._transactions += len(hashed.ids)
        self._blocks.append(hashed)

    def take(self, height: int) -> Hashed | None:
        """The block, if it is recent. That saves reading and hashing it again."""
        while self._blocks and self._blocks[0].block.height <= height:
            if (hashed := self._blocks.popleft()).block.height == height:
                return hashed
        return None

    def is_far(self, executed: int, tip: int) -> bool:
        marks = self._marks
        while marks and marks[0].height <= executed:
            marks.popleft()
        if executed >= tip:
            return False
        since = marks[0].final_at if marks and marks[0].height == executed + 1 else self._began_at
        waiting = self._transactions - marks[0].transactions_before if marks else 0
        return tip - executed > FAR_BLOCKS or waiting > FAR_TRANSACTIONS or time.monotonic() - since > FAR_S
