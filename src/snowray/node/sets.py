"""The chain's validator sets, past and present, as its store has them."""

from bisect import bisect_left
from collections.abc import Mapping
from functools import lru_cache

from snowray.protocol.chain.committee import Committee
from snowray.protocol.storage import Storage

_SETS_KEPT = 8


class Sets:
    def __init__(self, genesis: Committee, storage: Storage) -> None:
        self._genesis, self._storage = genesis, storage
        self._changes = list(storage.changes())
        self.places = lru_cache(_SETS_KEPT)(self._places)
        """Each member's place in the set of that number, by key."""

    def refresh(self) -> None:
        """Call it when a change has become final."""
        self._changes = list(self._storage.changes())

    def number_at(self, height: int) -> int:
        """Of the set that decides this height. A change takes effect at the height after its own."""
        return bisect_left(self._changes, height)

    def _places(self, number: int) -> Mapping[bytes, int]:
        change = self._storage.block(self._changes[number - 1]).change if number else None
        members = self._genesis.members if change is None else change.members
        return {member.key: place for place, member in enumerate(members)}
