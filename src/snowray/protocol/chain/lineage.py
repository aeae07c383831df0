"""Which id and which set rule each height of a chain, which may have been refounded.

A refounding gives the heights after some block a new id and a new set. The blocks up to it are *inherited*:
they keep their hashes, and the new genesis fixes every one of them. No set, old or new, has a say in those.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence

from snowray.protocol.chain import merkle
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import Hashed, hash_block
from snowray.protocol.wire.messages import Block

MAX_REFOUNDINGS = 32


def _start(founding: Committee) -> int:
    return 0 if founding.ancestor is None else founding.ancestor.height


class Lineage:
    """`changes` is always the heights of the final blocks that have a change, inherited ones too."""

    def __init__(self, genesis: Committee) -> None:
        self.genesis = genesis
        self.foundings = [genesis]
        """The first set of each genesis, oldest first."""
        while (ancestor := self.foundings[0].ancestor) is not None:
            self.foundings.insert(0, ancestor.genesis)
        self.origin = self.foundings[0].terms.chain
        """The first id that the chain had, which is the parent of block 1."""
        self.inherited = _start(genesis)
        """How many blocks are inherited."""
        self._starts = [_start(one) for one in self.foundings]
        self._numbers = [one.number for one in self.foundings]

    def founding_at(self, height: int) -> Committee:
        return self.foundings[max(0, bisect_left(self._starts, height) - 1)]

    def id_at(self, height: int) -> bytes:
        """The id that the hash of this height's block covers."""
        return self.founding_at(height).terms.chain

    def hashed(self, block: Block) -> Hashed:
        return hash_block(self.id_at(block.height), block)

    def set_number(self, changes: Sequence[int], height: int) -> int:
        """Of the set that decides this height. A change takes effect at the height after its own."""
        founding = self.founding_at(height)
        return founding.number + bisect_left(changes, height) - bisect_right(changes, _start(founding))

    def _founding_of(self, number: int) -> Committee:
        return self.foundings[bisect_right(self._numbers, number) - 1]

    def is_founding(self, number: int) -> bool:
        """Whether a genesis put this set in force, and not a change."""
        return number in self._numbers

    def began(self, changes: Sequence[int], number: int) -> int:
        """The height after which this set took over."""
        founding = self._founding_of(number)
        if number == founding.number:
            return _start(founding)
        return changes[bisect_right(changes, _start(founding)) + number - founding.number - 1]

    def committee(self, changes: Sequence[int], number: int, block: Callable[[int], Block]) -> Committee:
        founding = self._founding_of(number)
        change = None if number == founding.number else block(self.began(changes, number)).change
        return founding if change is None else founding.after(change)

    def path_to(self, height: int, span: merkle.Span) -> tuple[bytes, ...]:
        """From an inherited block to the genesis. The caller must have every inherited block."""
        return merkle.path(height - 1, self.inherited, span)

    def inherits(self, height: int, block: bytes, path: Sequence[bytes]) -> bool:
        """Whether the path shows that the genesis has this block at this height."""
        ancestor = self.genesis.ancestor
        root = merkle.root_by_path(block, height - 1, self.inherited, path)
        return ancestor is not None and root == ancestor.history
