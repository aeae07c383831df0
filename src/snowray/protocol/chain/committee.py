"""One validator set of a chain: its stakes, its thresholds, and the orders in which its members lead."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha512
from itertools import accumulate
from typing import NamedTuple

from snowray.finality.stakes import lying_weight
from snowray.protocol.agreement.rules import RULES
from snowray.protocol.chain.terms import Terms
from snowray.protocol.wire.messages import Change, Member

RandomBits = Callable[[int], int]
"""Returns that many fresh, secret, uniform bits."""

CENSUS_LIMIT = 128
"""The largest set for which a new chain counts everyone's vote, unless it is told to sample."""
_ORDERS_KEPT = 4


def random_below(limit: int, random_bits: RandomBits) -> int:
    """Exactly uniform, which the certificate needs at tails of 2^-128 and a float is not."""
    bits = limit.bit_length()
    while (ticket := random_bits(bits)) >= limit:
        pass
    return ticket


def random_token(random_bits: RandomBits) -> bytes:
    return random_bits(128).to_bytes(16)


class Ancestor(NamedTuple):
    """The chain that a refounded one continues, and the last block that it takes from it."""

    genesis: "Committee"
    height: int
    hash: bytes
    history: bytes
    """The Merkle root of the hashes of blocks 1 to `height`."""


class Committee:
    """Set `number` of a chain, whose first genesis has set 0. Any number of machines can share one."""

    def __init__(
        self, terms: Terms, number: int, members: Sequence[Member], ancestor: Ancestor | None = None
    ) -> None:
        self.ancestor = ancestor
        """Only the set of a genesis that refounds a chain has one. Read it through `Lineage`."""
        self.terms = terms
        self.number = number
        self.members = tuple(members)
        self.keys = tuple(member.key for member in members)
        self.stakes = {member.key: member.stake for member in members}
        self.places = {key: place for place, key in enumerate(self.keys)}
        if len(self.stakes) != len(members) or not all(self.stakes.values()):
            raise ValueError("a committee's members need distinct keys and positive stakes")
        self._running_totals = list(accumulate(self.stakes.values()))
        self.total = self._running_totals[-1]
        self.certificate = RULES[terms.rule].certify(len(members), terms)
        self.thresholds = RULES[terms.rule].thresholds(self.total, terms)
        self.faulty_stake = lying_weight(self.total, terms.max_faulty)
        self._orders: dict[int, ProposerOrder] = {}

    def after(self, change: Change) -> "Committee":
        """The set that a checked change puts in force. This is the set that it replaces, or its genesis."""
        terms = self.terms if change.terms is None else self.terms.replaced_by(change.terms)
        return Committee(terms, change.replaces + 1, change.members)

    def stake(self, keys: Iterable[bytes]) -> int:
        """Of distinct keys. One that is not a member's has none."""
        return sum(self.stakes.get(key, 0) for key in keys)

    def includes_honest(self, stake: int) -> bool:
        """Whether this is strictly more than max-faulty of the stake."""
        return stake > self.faulty_stake

    def can_move(self, stake: int) -> bool:
        """Whether validators with this much stake can make a block final with no help from the rest."""
        return stake > self.thresholds.moving

    def sample(self, draws: int, random_bits: RandomBits) -> dict[bytes, int]:
        """Draws by stake, with replacement: how many each validator stands for."""
        keys, totals, total = self.keys, self._running_totals, self.total
        return Counter([keys[bisect_right(totals, random_below(total, random_bits))] for _ in range(draws)])

    def drawn(self, purpose: bytes, height: int, number: int) -> bytes:
        """A member, drawn by stake, whom every validator works out alike."""
        return self.keys[
            bisect_right(self._running_totals, self.ticket(purpose, height, number) % self.total)
        ]

    def proposers(self, height: int) -> "ProposerOrder":
        if height not in self._orders:
            if len(self._orders) >= _ORDERS_KEPT:
                del self._orders[next(iter(self._orders))]
            self._orders[height] = ProposerOrder(self, height)
        return self._orders[height]

    def ticket(self, purpose: bytes, height: int, number: int) -> int:
        """512 public bits that every validator works out alike."""
        seed = purpose + self.terms.chain + height.to_bytes(8) + number.to_bytes(8)
        return int.from_bytes(sha512(seed).digest())

    def stake_between(self, start: int, end: int) -> int:
        """Of the members from place `start` up to, and not including, `end`."""
        return self._running_totals[end - 1] - (self._running_totals[start - 1] if start else 0)


class ProposerOrder:
    """Every member in the order of their turns at one height: drawn by stake, without replacement.

    Ranks are drawn only when asked for, in log n steps each. The stake that is gone from the draw is kept
    in a sparse Fenwick tree.
    """

    def __init__(self, committee: Committee, height: int) -> None:
        self._committee = committee
        self._height = height
        self._order: list[bytes] = []
        self._gone: Counter[int] = Counter()
        self._stake_left = committee.total

    def __getitem__(self, rank: int) -> bytes:
        if rank >= len(self._committee.keys):
            raise IndexError(rank)
        while rank >= len(self._order):
            self._draw()
        return self._order[rank]

    def _draw(self) -> None:
        committee, count = self._committee, len(self._committee.keys)
        ticket = committee.ticket(b"proposer", self._height, count - len(self._order)) % self._stake_left
        place = 0
        for level in reversed(range(count.bit_length())):
            end = place + (1 << level)
            if end <= count and (stake := committee.stake_between(place, end) - self._gone[end]) <= ticket:
                place, ticket = end, ticket - stake
        self._order.append(committee.keys[place])
        stake = committee.stakes[committee.keys[place]]
        self._stake_left -= stake
        node = place + 1
        while node <= count:
            self._gone[node] += stake
            node += node & -node
