"""Transactions, and a change of the set, that wait for a block."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import chain, cycle, filterfalse, islice

from snowray.protocol.wire.messages import MAX_BLOCK_BYTES, MAX_BLOCK_TRANSACTIONS, Change

POOL_BYTES = 16 * 1024 * 1024
"""The room for a validator's own clients. Its peers share twice as much."""
ENTRY_BYTES = 256
"""What a transaction takes of the room besides its own bytes."""
_NEXT = b""
"""Stands for the next transaction that our own clients will send."""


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


def has_room(rooms: Counter[bytes], peer: bytes, room: int) -> bool:
    """For more of a peer's transactions, in a place where they wait to enter the pool."""
    return rooms[peer] + room <= POOL_BYTES // 2 and rooms.total() + room <= 2 * POOL_BYTES


class _Queue:
    """What one peer has sent, or one batch from our own clients."""

    __slots__ = ("offered_to", "peer", "size", "transactions")

    def __init__(self, peer: bytes | None) -> None:
        self.peer = peer
        self.transactions: dict[bytes, bytes] = {}
        self.size = 0
        self.offered_to: set[bytes] = set()


def _past(cut: dict[bytes, bytes | None], id: bytes) -> bytes | None:
    """The nearest before this one that is not cut out. It shortens the way for the next caller."""
    passed, found = [id], cut[id]
    while found is not None and found in cut:
        passed.append(found)
        found = cut[found]
    cut.update(dict.fromkeys(passed, found))
    return found


class Pool:
    """Our clients and each peer are served in turn, so that a flood from one starves no other.

    Peers have no fixed shares. When their room is full, the one that uses most gives way.
    The caller adds nothing that is final or invalid, and removes what becomes final.

    A transaction may have a *link*: the id of one that must land first, and that is final or in the pool.
    An `ordered` pool links each of our clients' transactions to the one before.
    """

    def __init__(self, *, ordered: bool = False) -> None:
        self.ordered = ordered
        self._links: dict[bytes, bytes] = {}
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

    def known(self, ids: Iterable[bytes]) -> set[bytes]:
        return self._queue_of.keys() & ids if self._queue_of else set()

    def unknown(self, ids: Iterable[bytes]) -> list[bytes]:
        return list(filterfalse(self._queue_of.__contains__, ids))

    def add_own(
        self,
        transactions: Mapping[bytes, bytes],
        room: int = POOL_BYTES,
        links: Mapping[bytes, bytes] | None = None,
    ) -> bool:
        """Take all or none, by id. We see to it that these reach proposers. A guest's come with `links`."""
        known = {id: self._queue_of[id] for id in self.known(transactions)}
        if known:
            transactions = {
                id: data for id, data in transactions.items() if id not in known or known[id].peer is not None
            }
        size = room_for(transactions)
        if self._own_size + size > room:
            return not transactions
        # A peer that sent one of these first may have sent it to us alone.
        self._unfile({id for id, queue in known.items() if queue.peer is not None})
        if transactions:
            batch = _Queue(None)
            self._batches[batch] = None
            self._own_size += size
            self._fill(batch, transactions, size)
            if links is not None:
                self._links.update(links)
            elif self.ordered:
                self._link_own(list(transactions))
        return True

    def _link_own(self, ids: list[bytes]) -> None:
        self._links.pop(ids[0], None)
        if (last := self._links.pop(_NEXT, None)) is not None:
            self._links[ids[0]] = last
        self._links.update(zip([*ids[1:], _NEXT], ids, strict=True))

    def add(
        self, peer: bytes, transactions: Mapping[bytes, bytes], links: Mapping[bytes, bytes] | None = None
    ) -> None:
        """Take new transactions from a peer. It keeps them too, so any can be dropped."""
        if not transactions:
            return
        size = room_for(transactions)
        self._peers_size += size
        self._fill(self._peers.setdefault(peer, _Queue(peer)), transactions, size)
        self._links.update(links or {})
        while self._peers_size > 2 * POOL_BYTES:
            largest = max(self._peers.values(), key=lambda queue: queue.size).transactions
            evicted = set(islice(reversed(largest), 1 + len(largest) // 4))
            # What follows them goes too. One pass finds it all, since a link is made after its target's.
            for id, before in self._links.items():
                if before in evicted:
                    evicted.add(id)
            self.remove(evicted)

    def _fill(self, queue: _Queue, transactions: Mapping[bytes, bytes], size: int) -> None:
        queue.transactions.update(transactions)
        queue.size += size
        self._queue_of.update(dict.fromkeys(transactions, queue))

    def remove(self, ids: Iterable[bytes], *, final: bool = True) -> None:
        """What followed one of them now follows what that one followed."""
        queue_of, links = self._queue_of, self._links
        gone = self.known(ids)
        self._unfile(gone)
        if not links or not gone:
            return
        cut = {id: links.pop(id, None) for id in gone}
        if not final or not queue_of.keys().isdisjoint(cut.values()):
            for id in [id for id, before in links.items() if before in cut]:
                if (before := _past(cut, links[id])) is None:
                    del links[id]
                else:
                    links[id] = before

    def _unfile(self, ids: set[bytes]) -> None:
        """A queue at a time, since most leave whole."""
        for queue, count in Counter(map(self._queue_of.pop, ids)).items():
            size, held = queue.size, queue.transactions
            if count < len(held):
                size = sum(map(len, map(held.pop, held.keys() & ids))) + ENTRY_BYTES * count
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

    def _in_order(self) -> Iterator[tuple[bytes, bytes]]:
        """In turn, except that each waits for its link."""
        links, queue_of = self._links, self._queue_of
        taken: set[bytes] = set()
        waiting: dict[bytes, list[tuple[bytes, bytes]]] = {}
        for pair in self._in_turn():
            before = links.get(pair[0], _NEXT)
            if before not in taken and before in queue_of:
                waiting.setdefault(before, []).append(pair)
                continue
            ready = [pair]
            for one in ready:
                taken.add(one[0])
                yield one
                if waiting:
                    ready += waiting.pop(one[0], ())

    def _next(self) -> Iterator[tuple[bytes, bytes]]:
        return self._in_order() if self._links else self._in_turn()

    def next_block(
        self, limit: int = MAX_BLOCK_BYTES, count: int = MAX_BLOCK_TRANSACTIONS
    ) -> tuple[bytes, ...]:
        return next(block_sized((data for _, data in self._next()), limit, count), ())

    def next_ids(self, count: int) -> list[bytes]:
        return [id for id, _ in islice(self._next(), count)]

    def wanted(self, peer: bytes, ids: Iterable[bytes]) -> dict[bytes, bytes]:
        """Up to a block of those that we have. A batch that this sends whole is not offered to it again."""
        queues = {id: self._queue_of[id] for id in ids if id in self._queue_of}
        found = next(block_sized(queue.transactions[id] for id, queue in queues.items()), ())
        for queue, count in Counter(islice(queues.values(), len(found))).items():
            if queue.peer is None and count == len(queue.transactions):
                queue.offered_to.add(peer)
        return dict(zip(queues, found, strict=False))

    def offer_again(self, peer: bytes | None = None) -> None:
        """Forget what was sent to this peer, or to any."""
        for batch in self._batches:
            batch.offered_to = set() if peer is None else batch.offered_to - {peer}

    def runs(self, transactions: Mapping[bytes, bytes]) -> Iterator[tuple[bytes | None, Iterable[bytes]]]:
        """Cut into runs in which none has a link, or each follows the last. Each has its first link."""
        if not self._links:
            yield None, transactions.values()
            return
        run: list[bytes] = []
        after = last = None
        for id, data in transactions.items():
            before = self._links.get(id)
            if after is None or before != last:
                before = before if before in self._queue_of else None
                if after is not None or before is not None:
                    yield after, run
                    after, run = before, []
            run.append(data)
            last = id
        yield after, run

    def unoffered(self, peer: bytes, proposed: Container[bytes]) -> dict[bytes, bytes]:
        """Of about one block of our clients' oldest transactions, those that this peer has not been sent.

        Those in `proposed` are likely to be final soon, and are passed over.
        """
        found: dict[bytes, bytes] = {}
        count = size = 0
        for batch in self._batches:
            if count >= MAX_BLOCK_TRANSACTIONS or size >= MAX_BLOCK_BYTES:
                break
            if peer in batch.offered_to:
                count, size = count + len(batch.transactions), size + batch.size
                size -= ENTRY_BYTES * len(batch.transactions)
            elif waiting := {id: data for id, data in batch.transactions.items() if id not in proposed}:
                batch.offered_to.add(peer)
                count, size = count + len(waiting), size + sum(map(len, waiting.values()))
                found |= waiting
        return found
