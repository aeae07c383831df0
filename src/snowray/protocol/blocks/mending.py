"""Fetching final blocks that are missing or damaged. Their hashes are known, so any peer will do.

It asks one peer at a time and pauses between requests, so that old blocks never crowd out new ones.
"""

from dataclasses import dataclass

from snowray.protocol.chain.committee import random_below
from snowray.protocol.context import Context
from snowray.protocol.storage import Archive
from snowray.protocol.timers import Timer
from snowray.protocol.wire.messages import MAX_RUN, Blocks, Fetch, Missing

_REQUESTS_PER_SLOT = 20
_PATIENCE_SLOTS = 5
_LONGEST_REST_SLOTS = 60


@dataclass
class _Search:
    """One pass over the holes with one peer.

    A peer that prunes lacks all below some height, so each miss skips about twice as far as the last. The
    strides are random, so that later passes find what a peer with holes of its own has between them.
    """

    height: int = 1
    stride: int = 1
    missed: int | None = None
    """The last height that it lacked, if it has served nothing since."""


class Mender:
    def __init__(self, context: Context, archive: Archive) -> None:
        self._context = context
        self._archive = archive
        self._searches: dict[bytes, _Search] = {}
        """In the order in which their peers will be asked."""
        self._asked: tuple[bytes, Fetch, int] | None = None
        """The peer, the request, and when it was sent."""
        self._due = self._rested_at = self._missing = 0
        self._rest_slots = 1

    def on_link(self, peer: bytes, *, up: bool) -> None:
        self._searches.pop(peer, None)
        if self._asked is not None and self._asked[0] == peer:
            self._asked, self._due = None, 0
        if up and self._archive.missing:
            self._searches[peer] = _Search()

    def advance(self, now: int) -> None:
        context = self._context
        if self._asked is None and not self._archive.missing:
            self._searches.clear()
            self._missing = 0
            return
        if context.timers.wait(Timer.FETCH, now, self._due):
            return
        if self._asked is not None:
            peer, _, since = self._asked
            if context.awaits_arrival(now, [peer], since):
                return
            self._asked = None
            del self._searches[peer]
        if not self._searches:
            self._begin_pass(now)
        while self._searches and self._asked is None:
            self._ask(now, next(iter(self._searches)))

    def _begin_pass(self, now: int) -> None:
        """What nobody had is asked for ever more rarely, unless there is a new hole."""
        if self._archive.missing > self._missing:
            self._rest_slots = 1
        self._missing = self._archive.missing
        if now >= self._rested_at + self._rest_slots * self._context.slot:
            self._searches = {peer: _Search() for peer in self._context.links.everyone()}
            self._rested_at, self._rest_slots = now, min(2 * self._rest_slots, _LONGEST_REST_SLOTS)

    def _ask(self, now: int, peer: bytes) -> None:
        context, search = self._context, self._searches.pop(peer)
        holes = self._archive.holes(search.height, MAX_RUN)
        if not holes:
            return
        first, lost = holes[0], self._archive.is_lost(holes[0])
        # Even a pruned copy makes a lost block readable, and its transactions can follow from another peer.
        fetch = Fetch(first, context.chain.hashes(first, 1)[0], first if lost else holes[-1], bare=lost)
        context.send(peer, fetch)
        self._searches[peer], self._asked = search, (peer, fetch, now)
        self._due = now + _PATIENCE_SLOTS * context.slot
        context.timers.set(Timer.FETCH, self._due)

    def _take_request(self, now: int, peer: bytes, height: int) -> Fetch | None:
        """The request that this is the reply to, if there is one."""
        if self._asked is None or (self._asked[0], self._asked[1].height) != (peer, height):
            return None
        fetch, self._asked = self._asked[1], None
        self._due, self._rested_at = now + self._context.slot // _REQUESTS_PER_SLOT, now
        return fetch

    def on_missing(self, now: int, peer: bytes, missing: Missing) -> None:
        if self._take_request(now, peer, missing.height) is None:
            return
        search, height = self._searches[peer], missing.height
        search.height = max(height + 1, min(height + search.stride, self._archive.last_hole))
        search.stride += 1 + random_below(2 * search.stride, self._context.random_bits)
        search.missed = height

    def on_blocks(self, now: int, peer: bytes, message: Blocks) -> None:
        fetch = self._take_request(now, peer, message.blocks[0].height)
        if fetch is None:
            return
        chain, search = self._context.chain, self._searches[peer]
        holes = set(self._archive.holes(fetch.height, MAX_RUN))
        for height, block in zip(range(fetch.height, fetch.until + 1), message.blocks, strict=False):
            if height in holes:
                hashed = chain.hashed(block)
                if (block.pruned_ids and not fetch.bare) or not chain.is_copy(hashed, height):
                    del self._searches[peer]
                    return
                chain.saving().mended.append(hashed)
            search.height = height + 1
        if search.missed is not None and search.missed + 1 < fetch.height:
            # It may also have some of those that were skipped.
            search.height = search.missed + 1
        search.stride, search.missed = 1, None
