"""Clients that wait for the machine to take what they sent, and for their transactions to be final."""

import asyncio
from collections.abc import Iterable
from itertools import count

from snowray.protocol.chain.digests import Hashed
from snowray.protocol.host import Refusal

Places = dict[bytes, tuple[int, int]]
"""The height and index of final transactions, by id."""


class RefusedError(Exception):
    """The machine took none of a request."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.reason)
        self.full = refusal.full
        """Whether it was only for want of room, so that it is worth trying again."""


class Waiter:
    """`done` is set once the machine has answered, and, if it is `patient`, nothing is missing any more."""

    def __init__(self, ids: Iterable[bytes], *, patient: bool) -> None:
        self.missing = set(ids)
        self.places: Places = {}
        self.patient = patient
        self.refusal: Refusal | None = None
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def finish(self) -> None:
        if not self.done.done():
            self.done.set_result(None)


def fill_in(waiters: Iterable[Waiter], final: Hashed) -> None:
    """Give each waiter the places of its transactions in this block."""
    indexes, height = dict(zip(final.ids, count())), final.block.height
    for waiter in waiters:
        if landed := indexes.keys() & waiter.missing:
            waiter.places.update({id: (height, indexes[id]) for id in landed})
            waiter.missing -= landed
            if not waiter.missing:
                waiter.finish()
