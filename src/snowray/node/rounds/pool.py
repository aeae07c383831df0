"""Transactions that wait for a block."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, zip_longest

from snowray.node.rounds.messages import MAX_BLOCK_BYTES, MAX_BLOCK_TRANSACTIONS

POOL_BYTES = 16 * 1024 * 1024
"""The room for a validator's own clients. Its peers share twice as much."""
ENTRY_BYTES = 256
"""What a transaction takes of the room besides its own bytes."""


class PoolFullError(Exception):
    """There is no room for these transactions until some are final."""


def block_sized(transactions: Iterable[bytes]) -> Iterator[tuple[bytes, ...]]:
    """The transactions in order, cut into parts that each fit a block."""
    part: list[bytes] = []
    size = 0
    for transaction in transactions:
        if len(part) == MAX_BLOCK_TRANSACTIONS or size + len(transaction) > MAX_BLOCK_BYTES:
            yield tuple(part)
            part, size = [], 0
        part.append(transaction)
        size += len(transaction)
    if part:
        yield tuple(part)


class Pool:
    """One bounded queue for each validator, served in turn, so that a flood from one starves no other.

    The caller adds nothing that is final, and removes what becomes so.
    """

    def __init__(self, validators: int, me: int) -> None:
        self._me = me
        self._queues: list[dict[bytes, bytes]] = [{} for _ in range(validators)]
        self._room = [2 * POOL_BYTES // max(validators - 1, 2)] * validators
        self._room[me] = POOL_BYTES
        self._origins: dict[bytes, int] = {}

    def __len__(self) -> int:
        return len(self._origins)

    def __contains__(self, id: bytes) -> bool:
        return id in self._origins

    def add_own(self, transactions: Mapping[bytes, bytes]) -> list[bytes]:
        """Take all of a client's transactions, by id, or none. Returns those that peers must be sent."""
        new = {id: data for id, data in transactions.items() if id not in self._queues[self._me]}
        if sum(map(len, new.values())) + ENTRY_BYTES * len(new) > self._room[self._me]:
            raise PoolFullError
        # A peer that sent one of these first may have sent it to us alone.
        self.remove(new)
        self.add(self._me, new)
        return list(new.values())

    def add(self, origin: int, transactions: Mapping[bytes, bytes]) -> None:
        """Take what fits. The origin keeps the rest, and offers it again."""
        queue = self._queues[origin]
        for id, data in transactions.items():
            if len(data) + ENTRY_BYTES > self._room[origin]:
                return
            if id not in self._origins:
                queue[id] = data
                self._origins[id] = origin
                self._room[origin] -= len(data) + ENTRY_BYTES

    def remove(self, ids: Iterable[bytes]) -> None:
        for id in ids:
            origin = self._origins.pop(id, None)
            if origin is not None:
                self._room[origin] += len(self._queues[origin].pop(id)) + ENTRY_BYTES

    def next_block(self) -> tuple[bytes, ...]:
        turns = zip_longest(*(queue.values() for queue in self._queues if queue))
        return next(block_sized(filter(None, chain.from_iterable(turns))), ())

    def oldest_own(self) -> tuple[bytes, ...]:
        return next(block_sized(self._queues[self._me].values()), ())
