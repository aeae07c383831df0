"""The blocks of the undecided height that a validator has stored and checked, and who names which."""

from collections.abc import Collection, Container
from heapq import nlargest

from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import Hashed

MAX_CANDIDATES = 16
"""A liar can sign any number of blocks. Those with the least support give way."""
_MOST_WANTED = 4
"""At most three blocks can have more than a quarter behind them."""
_REFUSALS_KEPT = 256


class Candidates:
    def __init__(self, committee: Committee) -> None:
        self.blocks: dict[bytes, Hashed] = {}
        """In the order in which they came."""
        self.refused: dict[bytes, None] = {}
        """Well-signed blocks that we will not name, and so do not fetch again in this slot."""
        self._stakes = committee.stakes
        self._names: dict[bytes, bytes] = {}
        self._namers: dict[bytes, dict[bytes, None]] = {}
        self._support: dict[bytes, int] = {}

    def add(self, hashed: Hashed, needed: Container[bytes | None]) -> None:
        if len(self.blocks) >= MAX_CANDIDATES:
            spare = [block for block in self.blocks if block not in needed]
            del self.blocks[min(spare, key=lambda block: self._support.get(block, 0))]
        self.blocks[hashed.hash] = hashed

    def refuse(self, block: bytes) -> None:
        if len(self.refused) >= _REFUSALS_KEPT:
            del self.refused[next(iter(self.refused))]
        self.refused[block] = None

    def note_name(self, member: bytes, block: bytes) -> bool:
        """Each member stands behind the last block that it named. Returns whether that is one to fetch."""
        if self._names.get(member) == block:
            return False
        self.forget_name(member)
        self._names[member] = block
        self._namers.setdefault(block, {})[member] = None
        self._support[block] = self._support.get(block, 0) + self._stakes[member]
        return block not in self.blocks

    def forget_name(self, member: bytes) -> None:
        block = self._names.pop(member, None)
        if block is not None:
            del self._namers[block][member]
            self._support[block] -= self._stakes[member]
            if not self._namers[block]:
                del self._namers[block], self._support[block]

    def namers(self, block: bytes) -> Collection[bytes]:
        return self._namers.get(block, ())

    def wanted(self) -> list[bytes]:
        """The best supported of the blocks that are named and that we lack."""
        lacking = [block for block in self._support if block not in self.blocks and block not in self.refused]
        return nlargest(_MOST_WANTED, lacking, key=self._support.__getitem__) if lacking else lacking
