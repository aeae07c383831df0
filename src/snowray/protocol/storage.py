"""What a validator keeps on disk, as the machine reads and writes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from snowray.protocol.chain.digests import Hashed
from snowray.protocol.wire.messages import Block, Seal


class Undecided(NamedTuple):
    """What a validator has promised at the height that it is deciding. It is void once that is final."""

    height: int
    hold: Hashed | None = None
    """The block that it is bound to: the one that it holds or doubts, or that it last precommitted."""
    proposal: Hashed | None = None
    """The block that it has signed, so that a restart signs no twin."""
    record: bytes = b""
    """Whatever else its rule must remember. Only that rule reads it."""


class Final(NamedTuple):
    hashed: Hashed
    subtrees: Sequence[bytes]
    """What `merkle.History.append` returned for its hash."""


@dataclass
class Save:
    """One atomic write. All of it is durable when the host's `save` returns."""

    final: list[Final] = field(default_factory=list)
    """The next blocks of the chain, in order. One that was fetched may already be pruned."""
    undecided: Undecided | None = None
    """Replaces the last one whole. None leaves it as it is."""
    seals: list[Seal] = field(default_factory=list)
    """Each replaces the stored seal of its set."""
    recovered: bool = False
    """Ends the state *recovering*."""
    mended: list[Hashed] = field(default_factory=list)
    """Checked copies of blocks that were holes in the `Archive`. Only one that was lost may be pruned."""


class LostBlockError(Exception):
    """A final block cannot be read, even without its transactions, until a peer has sent it again."""


class Archive(Protocol):
    """The holes: final blocks that the store should have whole, and has not."""

    @property
    def missing(self) -> int:
        """How many holes are known."""

    @property
    def last_hole(self) -> int:
        """Its height, or 0."""

    def holes(self, first: int, span: int) -> Sequence[int]:
        """The lowest from `first` on, and the others that are less than `span` above that one."""

    def is_lost(self, height: int) -> bool:
        """Whether reading it raises `LostBlockError`."""


class Storage(Protocol):
    """Reads of what earlier saves made durable."""

    def tip(self) -> tuple[int, bytes]:
        """The height and hash of the last final block, or 0 and the chain's id."""

    def hashes(self, first: int, limit: int) -> Sequence[bytes]:
        """Of the final blocks from `first` on."""

    def block(self, height: int) -> Block:
        """A final block, from 1 to the tip. Pruning replaces it with `digests.pruned`.

        It may raise `LostBlockError`, but not for the blocks that a machine reads as it starts.
        """

    def subtrees(self, height: int) -> Sequence[bytes]:
        """The `subtrees` that were saved with a final block."""

    def locate(self, ids: Sequence[bytes]) -> Mapping[bytes, tuple[int, int]]:
        """The height and index of those transactions that are final, pruned or not."""

    def changes(self) -> Sequence[int]:
        """The heights of the final blocks that have a change, in order."""

    def seal(self, set_number: int) -> Seal | None: ...

    def undecided(self) -> Undecided | None: ...

    def recovering(self) -> bool:
        """Whether the operator has said that this store may have forgotten a promise."""
