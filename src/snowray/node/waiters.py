"""Clients that wait for their transactions to be final."""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from snowray.node.rounds.blocks import Hashed

Places = dict[bytes, tuple[int, int]]
"""The height and index of final transactions, by id."""


class _Waiter:
    def __init__(self, places: Places, missing: int) -> None:
        self.places = places
        self.missing = missing
        self.done = asyncio.Event()


class Waiters:
    def __init__(self) -> None:
        self._by_id: dict[bytes, list[_Waiter]] = {}
        self._all: set[_Waiter] = set()

    @contextmanager
    def watch(self, ids: Collection[bytes], places: Places) -> Iterator[asyncio.Event]:
        """Fill in `places` as these distinct ids land. The event is set after the last, or on `release`."""
        waiter = _Waiter(places, len(ids))
        self._all.add(waiter)
        for id in ids:
            self._by_id.setdefault(id, []).append(waiter)
        try:
            yield waiter.done
        finally:
            self._all.remove(waiter)
            for id in ids if waiter.missing else ():
                if id not in places:
                    self._by_id[id].remove(waiter)
                    if not self._by_id[id]:
                        del self._by_id[id]

    def landed(self, final: Hashed) -> None:
        for index, id in enumerate(final.ids if self._by_id else ()):
            for waiter in self._by_id.pop(id, ()):
                waiter.places[id] = (final.block.height, index)
                waiter.missing -= 1
                if not waiter.missing:
                    waiter.done.set()

    def release(self) -> None:
        for waiter in self._all:
            waiter.done.set()
