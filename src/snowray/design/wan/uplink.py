"""One validator's limited upload.

Votes go first, one after another. The time that they leave free goes to blocks, and what is left to the pool.
Within each of those two lanes, the peers share it evenly, as their connections would.
"""

import math
from collections import deque
from heapq import heappop, heappush
from itertools import count
from typing import Generic, TypeVar

from snowray.protocol.wire.codec import Lane

Peer = TypeVar("Peer")
Parcel = TypeVar("Parcel")

_ROUNDING = 1e-6


class _Share(Generic[Peer, Parcel]):
    """A lane. `served` is the upload time that each of its busy peers has had, so an end is a value of it."""

    def __init__(self) -> None:
        self.served = 0.0
        self.queues: dict[Peer, deque[tuple[float, Parcel]]] = {}
        self.ends: list[tuple[float, int, Peer]] = []
        self._order = count()

    def add(self, peer: Peer, cost: float, parcel: Parcel) -> None:
        queue = self.queues.setdefault(peer, deque())
        queue.append((cost, parcel))
        if len(queue) == 1:
            self._begin(peer, cost)

    def until_next(self) -> float:
        return (self.ends[0][0] - self.served) * len(self.ends)

    def serve(self, time: float, sent: list[tuple[Peer, Parcel]]) -> float:
        """Spend up to this much upload time, and return the rest."""
        while self.ends and (needed := self.until_next()) <= time + _ROUNDING:
            time = max(0.0, time - needed)
            self.served, _, peer = heappop(self.ends)
            queue = self.queues[peer]
            sent.append((peer, queue.popleft()[1]))
            if queue:
                self._begin(peer, queue[0][0])
            else:
                del self.queues[peer]
        if not self.ends:
            self.served = 0.0
            return time
        self.served += time / len(self.ends)
        return 0.0

    def _begin(self, peer: Peer, cost: float) -> None:
        heappush(self.ends, (self.served + cost, next(self._order), peer))


class Uplink(Generic[Peer, Parcel]):
    """Times are in microseconds, and must not go back from one call to the next."""

    def __init__(self, megabits: float) -> None:
        self._byte_time = 8 / megabits
        self._votes_until = 0.0
        self._bulk_from = 0.0
        """The time before this is spent."""
        self._blocks: _Share[Peer, Parcel] = _Share()
        self._pool: _Share[Peer, Parcel] = _Share()
        self._sent: list[tuple[Peer, Parcel]] = []

    def send_vote(self, now: int, size: int) -> float:
        """Returns when its last byte has left."""
        self._serve(now)
        self._votes_until = self._bulk_from = max(now, self._votes_until) + size * self._byte_time
        return self._votes_until

    def send_bulk(self, now: int, lane: Lane, peer: Peer, size: int, parcel: Parcel) -> None:
        self._serve(now)
        (self._blocks if lane is Lane.BLOCKS else self._pool).add(peer, size * self._byte_time, parcel)

    def take_sent(self, now: int) -> list[tuple[Peer, Parcel]]:
        """The bulk whose last byte has left since the last call."""
        self._serve(now)
        sent, self._sent = self._sent, []
        return sent

    def next_sent(self) -> int | None:
        """When more bulk will have left, unless something is sent before then."""
        if self._sent:
            return 0
        lane = self._blocks if self._blocks.ends else self._pool
        return math.ceil(self._bulk_from + lane.until_next()) if lane.ends else None

    def receiving_blocks(self) -> list[Peer]:
        return list(self._blocks.queues)

    def _serve(self, now: int) -> None:
        if now > self._bulk_from:
            if self._blocks.ends or self._pool.ends:
                self._pool.serve(self._blocks.serve(now - self._bulk_from, self._sent), self._sent)
            self._bulk_from = now
