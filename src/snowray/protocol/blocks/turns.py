"""Whose turn it is to propose, and the tree down which a large block travels."""

from collections.abc import Callable, Container, Iterator

from snowray.protocol.chain.committee import Committee
from snowray.protocol.context import Context
from snowray.protocol.timers import Timer

_FAN_OUT = 10
_DIRECT_BYTES = 1024 * 1024
"""A proposer sends everyone a copy while all the copies together are no more than this."""
_SMALL_BLOCK_BYTES = 1024


class Turns:
    """The proposers whose turns have come at one height, counted from when we first knew of work.

    A block ahead of its turn waits. Otherwise a liar could propose first at every height, and keep all other
    transactions out. Those that cannot propose are skipped at once.
    """

    def __init__(self, context: Context, height: int, now: int, can_propose: Callable[[bytes], bool]) -> None:
        self.opened: dict[bytes, None] = {}
        self.current = b""
        """The last of them that could propose when its turn came."""
        self.timed_out = False
        """Whether a turn has passed that its proposer could have used."""
        self._context = context
        self._order = context.chain.committee.proposers(height)
        self._count = len(context.chain.committee.keys)
        self._can_propose = can_propose
        self._open_next(now)

    def _open_next(self, now: int) -> None:
        self._since, self._extra = now, 0
        while len(self.opened) < self._count:
            member = self._order[len(self.opened)]
            self.opened[member] = None
            if self._can_propose(member):
                self.current = member
                return

    def await_relay(self, proposer: bytes) -> None:
        """Its block is on its way by relays, and may yet need a fetch."""
        if proposer == self.current:
            self._extra = self._context.relay_wait

    def advance(self, now: int) -> None:
        """End each turn that has had its time."""
        while len(self.opened) < self._count and not self._lasts(now):
            self.timed_out |= self._can_propose(self.current)
            self._open_next(now)

    def _lasts(self, now: int) -> bool:
        context = self._context
        ends = self._since + min(context.gauge.turn, context.slot) + self._extra
        return self._can_propose(self.current) and (
            context.timers.wait(Timer.TURN, now, ends)
            or context.awaits_arrival(now, [self.current], self._since)
        )


def is_relayed(committee: Committee, size: int) -> bool:
    peers = len(committee.keys) - 1
    return peers > _FAN_OUT and size > _SMALL_BLOCK_BYTES and size * peers > _DIRECT_BYTES


def _seat(committee: Committee, proposer: bytes, member: bytes) -> int:
    """The tree is a heap over the set, turned so that the proposer is its root."""
    return (committee.places[member] - committee.places[proposer]) % len(committee.keys)


def _seated(committee: Committee, proposer: bytes, seat: int) -> bytes:
    return committee.keys[(committee.places[proposer] + seat) % len(committee.keys)]


def relay_children(
    committee: Committee, proposer: bytes, member: bytes, silent: Container[bytes]
) -> Iterator[bytes]:
    """Those to whom a member passes the block. It stands in for a child that is silent."""
    first = _FAN_OUT * _seat(committee, proposer, member) + 1
    for seat in range(first, min(first + _FAN_OUT, len(committee.keys))):
        child = _seated(committee, proposer, seat)
        if child in silent:
            yield from relay_children(committee, proposer, child, silent)
        else:
            yield child


def relay_ancestors(committee: Committee, proposer: bytes, member: bytes) -> Iterator[bytes]:
    seat = _seat(committee, proposer, member)
    while seat:
        seat = (seat - 1) // _FAN_OUT
        yield _seated(committee, proposer, seat)
