"""The chain's validator sets, past and present, as its store has them."""

from bisect import bisect_left
from collections.abc import Mapping
from functools import lru_cache

from snowray.protocol.chain.committee import Committee
from snowray.protocol.storage import Storage
from snowray.protocol.wire.messages import Change

_SETS_KEPT = 8


class Sets:
    def __init__(self, genesis: Committee, storage: Storage) -> None:
        self._genesis, self._storage = genesis, storage
        self._changes = list(storage.changes())
        self.committee = lru_cache(_SETS_KEPT)(self._committee)
        """The set of that number, with its terms."""

    def refresh(self) -> None:
        """Call it when a change has become final."""
        self._changes = list(self._storage.changes())

    def number_at(self, height: int) -> int:
        """Of the set that decides this height. A change takes effect at the height after its own."""
        return bisect_left(self._changes, height)

    def began(self, number: int) -> int:
        """The height of the block that put this set in force, or 0."""
        return self._changes[number - 1] if number else 0

    def change(self, number: int) -> Change | None:
        """The one that made this set. Set 0 has none."""
        return self._storage.block(self.began(number)).change if number else None

    def places(self, number: int) -> Mapping[bytes, int]:
        """Each member's place in the set of that number, by key."""
        return self.committee(number).places

    def _committee(self, number: int) -> Committee:
        change = self.change(number)
        return self._genesis if change is None else self._genesis.after(change)
