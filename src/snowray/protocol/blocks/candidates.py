"""The blocks of the undecided height, what the application says of them, and who names which."""

from collections.abc import Collection, Container
from heapq import nlargest
from typing import TypeVar

from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import Hashed

MAX_CANDIDATES = 16
"""A liar can sign any number of blocks. Those with the least support give way."""
_MOST_WANTED = 4
"""At most three blocks can have more than a quarter behind them."""
_REFUSALS_KEPT = 256


T = TypeVar("T")


def _keep(notes: dict[bytes, T], block: bytes, note: T) -> None:
    if len(notes) >= _REFUSALS_KEPT:
        del notes[next(iter(notes))]
    notes[block] = note


class Candidates:
    def __init__(self, committee: Committee) -> None:
        self.blocks: dict[bytes, Hashed] = {}
        """Those that could be the next block, in the order in which they came."""
        self.accepted: dict[bytes, Hashed] = {}
        """Those of them that the application has accepted, or whose verdict the rule has waived."""
        self.refused: dict[bytes, None] = {}
        """Well-signed blocks that can never be the next, and so are not fetched again."""
        self.objections: dict[bytes, str] = {}
        """Why a block is not accepted, for the operator."""
        self._stakes = committee.stakes
        self._names: dict[bytes, bytes] = {}
        self._namers: dict[bytes, dict[bytes, None]] = {}
        self._support: dict[bytes, int] = {}

    def add(self, hashed: Hashed, needed: Container[bytes | None]) -> None:
        if len(self.blocks) >= MAX_CANDIDATES:
            spare = [block for block in self.blocks if block not in needed]
            leaving = min(spare, key=lambda block: self._support.get(block, 0))
            del self.blocks[leaving]
            self.accepted.pop(leaving, None)
        self.blocks[hashed.hash] = hashed

    def accept(self, block: bytes) -> None:
        """One that has given way meanwhile is judged again if it comes back."""
        if block in self.blocks:
            self.accepted[block] = self.blocks[block]
            self.objections.pop(block, None)

    def refuse(self, block: bytes) -> None:
        _keep(self.refused, block, None)

    def object_to(self, block: bytes, reason: str) -> None:
        _keep(self.objections, block, reason)

    def objection(self) -> str | None:
        """To the block that has most support among those that are not accepted."""
        block = max(self.objections, key=lambda block: self._support.get(block, 0), default=None)
        return None if block is None else f"block {block.hex()[:12]} {self.objections[block]}"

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
