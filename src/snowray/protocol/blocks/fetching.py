"""Whom to ask for a block, and when. One peer is asked at a time, so that a slow link carries it once."""

from collections import Counter
from collections.abc import Collection, Sequence

from snowray.protocol.chain.committee import random_below
from snowray.protocol.context import Context
from snowray.protocol.timers import Timer

_WANTS_KEPT = 32
_QUICK_RETRIES = 8


class _Want:
    def __init__(self, now: int, due: int) -> None:
        self.since = now
        self.due = due
        self.peer: bytes | None = None
        self.asked: Counter[bytes] = Counter()


class Fetcher:
    """For one height. The block None stands for whatever is final there, with its anchor."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._wants: dict[bytes | None, _Want] = {}

    def tries(self, block: bytes | None) -> int:
        return self._wants[block].asked.total() if block in self._wants else 0

    def was_asked(self, peer: bytes, block: bytes | None) -> bool:
        return block in self._wants and peer in self._wants[block].asked

    def source(
        self,
        now: int,
        block: bytes | None,
        peers: Collection[bytes],
        grace: int,
        pushers: Sequence[bytes] = (),
    ) -> bytes | None:
        """The peer to ask now, if any. The first request waits `grace`, and while `pushers` are sending."""
        context = self._context
        if block not in self._wants:
            if len(self._wants) >= _WANTS_KEPT:
                del self._wants[next(iter(self._wants))]
            self._wants[block] = _Want(now, now + grace)
        want = self._wants[block]
        if context.timers.wait(Timer.FETCH, now, want.due):
            return None
        if context.awaits_arrival(now, pushers if want.peer is None else [want.peer], want.since):
            return None
        linked = [peer for peer in peers if peer in context.links]
        if not linked:
            return None
        laps = min(want.asked[peer] for peer in linked)
        fresh = [peer for peer in linked if want.asked[peer] == laps]
        want.peer = fresh[random_below(len(fresh), context.random_bits)]
        want.asked[want.peer] += 1
        want.since, want.due = now, now + min(context.gauge.patience << min(laps, 10), context.slot)
        context.timers.set(Timer.FETCH, want.due)
        return want.peer

    def failed(self, peer: bytes, block: bytes | None) -> None:
        """The peer has said that it cannot help, or its link is gone. The next need not wait."""
        want = self._wants.get(block)
        if want is not None and want.peer == peer and want.asked.total() < _QUICK_RETRIES:
            want.due = 0
