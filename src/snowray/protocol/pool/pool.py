"""Transactions, and a change of the set, that wait for a block."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain, cycle, islice

from snowray.protocol.wire.messages import MAX_BLOCK_BYTES, MAX_BLOCK_TRANSACTIONS, Change

POOL_BYTES = 16 * 1024 * 1024
"""The room for a validator's own clients. Its peers share twice as much."""
ENTRY_BYTES = 256
"""What a transaction takes of the room besides its own bytes."""


def block_sized(
    transactions: Iterable[bytes], limit: int = MAX_BLOCK_BYTES, count: int = MAX_BLOCK_TRANSACTIONS
) -> Iterator[tuple[bytes, ...]]:
    """The transactions in order, cut into parts of at most `limit` bytes and `count` transactions."""
    part: list[bytes] = []
    size = 0
    for transaction in transactions:
        size += len(transaction)
        if size > limit or len(part) == count:
            yield tuple(part)
            part, size = [], len(transaction)
        part.append(transaction)
    if part:
        yield tuple(part)


def room_for(transactions: Mapping[bytes, bytes]) -> int:
    return sum(map(len, transactions.values())) + ENTRY_BYTES * len(transactions)


class _Queue:
    """What one peer has sent, or one batch from our own clients."""

    __slots__ = ("offered_to", "peer", "size", "transactions")

    def __init__(self, peer: bytes | None) -> None:
        self.peer = peer
        self.transactions: dict[bytes, bytes] = {}
        self.size = 0
        self.offered_to: set[bytes] = set()


class Pool:
    """Our clients and each peer are served in turn, so that a flood from one starves no other.

    Peers have no fixed shares. When their room is full, the one that uses most gives way.
    The caller adds nothing that is final or invalid, and removes what becomes final.
    """

    def __init__(self) -> None:
        self.change: Change | None = None
        self._queue_of: dict[bytes, _Queue] = {}
        self._batches: dict[_Queue, None] = {}
        self._peers: dict[bytes, _Queue] = {}
        self._own_size = self._peers_size = 0

    def __len__(self) -> int:
        return len(self._queue_of)

    def __contains__(self, id: bytes) -> bool:
        return id in self._queue_of

    @property
    def has_own(self) -> bool:
        return bool(self._batches)

    def places_of_unknown(self, ids: Sequence[bytes]) -> Sequence[int]:
        known = self._queue_of
        return [place for place, id in enumerate(ids) if id not in known] if known else range(len(ids))

    def add_own(self, transactions: Mapping[bytes, bytes], room: int = POOL_BYTES) -> bool:
        """Take all or none, by id. We see to it that these reach proposers."""
        known = {id: self._queue_of[id] for id in transactions if id in self._queue_of}
        if known:
            transactions = {
                id: data for id, data in transactions.items() if id not in known or known[id].peer is not None
            }
        size = room_for(transactions)
        if self._own_size + size > room:
            return not transactions
        # A peer that sent one of these first may have sent it to us alone.
        self.remove([id for id, queue in known.items() if queue.peer is not None])
        if transactions:
            batch = _Queue(None)
            self._batches[batch] = None
            self._own_size += size
            self._fill(batch, transactions, size)
        return True

    def add(self, peer: bytes, transactions: Mapping[bytes, bytes]) -> None:
        """Take new transactions from a peer. It keeps them too, so any can be dropped."""
        if not transactions:
            return
        size = room_for(transactions)
        self._peers_size += size
        self._fill(self._peers.setdefault(peer, _Queue(peer)), transactions, size)
        while self._peers_size > 2 * POOL_BYTES:
            largest = max(self._peers.values(), key=lambda queue: queue.size).transactions
            self.remove([*islice(reversed(largest), 1 + len(largest) // 4)])

    def _fill(self, queue: _Queue, transactions: Mapping[bytes, bytes], size: int) -> None:
        queue.transactions.update(transactions)
        queue.size += size
        self._queue_of.update(dict.fromkeys(transactions, queue))

    def remove(self, ids: Iterable[bytes]) -> None:
        queue_of = self._queue_of
        for id in queue_of.keys() & ids if queue_of else ():
            queue = queue_of.pop(id)
            size = len(queue.transactions.pop(id)) + ENTRY_BYTES
            queue.size -= size
            if queue.peer is None:
                self._own_size -= size
                if not queue.size:
                    del self._batches[queue]
            else:
                self._peers_size -= size
                if not queue.size:
                    del self._peers[queue.peer]

    def _in_turn(self) -> Iterator[tuple[bytes, bytes]]:
        own = chain.from_iterable(batch.transactions.items() for batch in self._batches)
        sources: Iterable[Iterator[tuple[bytes, bytes]]] = [
            own,
            *(iter(queue.transactions.items()) for queue in self._peers.values()),
        ]
        for left in range(len(self._peers) + 1, 0, -1):
            # When one source runs dry, `map` stops, and the cycle is rebuilt from those after it.
            sources = cycle(islice(sources, left))
            yield from map(next, sources)

    def next_block(
        self, limit: int = MAX_BLOCK_BYTES, count: int = MAX_BLOCK_TRANSACTIONS
    ) -> tuple[bytes, ...]:
        return next(block_sized((data for _, data in self._in_turn()), limit, count), ())

    def next_ids(self, count: int) -> list[bytes]:
        return [id for id, _ in islice(self._in_turn(), count)]

    def wanted(self, peer: bytes, ids: Iterable[bytes]) -> list[bytes]:
        """Up to a block of those that we have. A batch that this sends whole is not offered to it again."""
        queues = {id: self._queue_of[id] for id in ids if id in self._queue_of}
        found = next(block_sized(queue.transactions[id] for id, queue in queues.items()), ())
        for queue, count in Counter(islice(queues.values(), len(found))).items():
            if queue.peer is None and count == len(queue.transactions):
                queue.offered_to.add(peer)
        return list(found)

    def unoffered(self, peer: bytes, proposed: Container[bytes]) -> list[bytes]:
        """Of about one block of our clients' oldest transactions, those that this peer has not been sent.

        Those in `proposed` are likely to be final soon, and are passed over.
        """
        found: list[bytes] = []
        count = size = 0
        for batch in self._batches:
            if count >= MAX_BLOCK_TRANSACTIONS or size >= MAX_BLOCK_BYTES:
                break
            if peer in batch.offered_to:
                count, size = count + len(batch.transactions), size + batch.size
                size -= ENTRY_BYTES * len(batch.transactions)
            elif waiting := [data for id, data in batch.transactions.items() if id not in proposed]:
                batch.offered_to.add(peer)
                count, size = count + len(waiting), size + sum(map(len, waiting))
                found += waiting
        return found
