"""The chain's validator sets, past and present, as its store has them."""

from collections.abc import Mapping
from functools import lru_cache

from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.lineage import Lineage
from snowray.protocol.storage import Storage
from snowray.protocol.wire.messages import Change

_SETS_KEPT = 8


class Sets:
    def __init__(self, genesis: Committee, storage: Storage) -> None:
        self.lineage, self._storage = Lineage(genesis), storage
        self._changes = list(storage.changes())
        self.committee = lru_cache(_SETS_KEPT)(self._committee)
        """The set of that number, with its terms."""

    def refresh(self) -> None:
        """Call it when a change has become final."""
        self._changes = list(self._storage.changes())

    def number_at(self, height: int) -> int:
        """Of the set that decides this height. A change takes effect at the height after its own."""
        return self.lineage.set_number(self._changes, height)

    def began(self, number: int) -> int:
        """The height of the block after which this set took over, or 0."""
        return self.lineage.began(self._changes, number)

    def change(self, number: int) -> Change | None:
        """The one that made this set. The set of a genesis has none."""
        return None if self.lineage.is_founding(number) else self._storage.block(self.began(number)).change

    def places(self, number: int) -> Mapping[bytes, int]:
        """Each member's place in the set of that number, by key."""
        return self.committee(number).places

    def _committee(self, number: int) -> Committee:
        return self.lineage.committee(self._changes, number, self._storage.block)
