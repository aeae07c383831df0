"""The valid blocks of the undecided height, and whose turn it is to propose one."""

from collections.abc import Collection, Sequence

from snowray.node.rounds.blocks import Hashed

TURN_ROUNDS = 5
"""The rounds that each proposer has before the next may propose (step 8)."""
# Validators start to wait at slightly different times.
_SLACK_ROUNDS = 2


class Candidates:
    """A block counts as checked, and is `in` here, only once its proposer's turn has come.

    Otherwise a liar could propose first at every height, and keep all other transactions out.

    A liar can sign any number of blocks. So each peer keeps at most two alive: the last that it sent and
    the last that it named.
    """

    def __init__(self, proposers: Sequence[int]) -> None:
        self.waited = 0
        self._turns = {proposer: rank * TURN_ROUNDS for rank, proposer in enumerate(proposers)}
        self._blocks: dict[bytes, Hashed] = {}
        self._sent: dict[int, bytes] = {}
        self._named: dict[int, bytes] = {}

    def __len__(self) -> int:
        return len(self._blocks)

    def __contains__(self, digest: object) -> bool:
        hashed = self._blocks.get(digest) if isinstance(digest, bytes) else None
        return hashed is not None and self._turns[hashed.block.proposer] <= self.waited + _SLACK_ROUNDS

    def __getitem__(self, digest: bytes) -> Hashed:
        return self._blocks[digest]

    def get(self, digest: bytes) -> Hashed | None:
        """The block, even ahead of its turn."""
        return self._blocks.get(digest)

    def first(self) -> bytes | None:
        return next((digest for digest in self._blocks if digest in self), None)

    def may_propose(self, validator: int) -> bool:
        return self.waited >= self._turns[validator]

    def skip_to(self, proposer: int) -> None:
        self.waited = max(self.waited, self._turns[proposer])

    def note_named(self, peer: int, digest: bytes) -> None:
        self._named[peer] = digest

    def add(self, sender: int, hashed: Hashed, ours: Collection[bytes | None]) -> None:
        """Keep a valid block, and drop those that neither a peer nor we (`ours`) still need."""
        self._blocks[hashed.hash] = hashed
        self._sent[sender] = hashed.hash
        needed = {*self._sent.values(), *self._named.values(), *ours}
        self._blocks = {digest: block for digest, block in self._blocks.items() if digest in needed}
