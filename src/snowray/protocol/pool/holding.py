"""Transactions that have come ahead of the one that they must follow.

They are kept out of the pool, so they are no reason for a block, and a true copy from another peer is taken.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from snowray.protocol.pool.pool import has_room, room_for


class Run(NamedTuple):
    """With an `after`, the first of `transactions` follows that id, and each other the one before it."""

    peer: bytes
    after: bytes | None
    transactions: dict[bytes, bytes]

    def links(self, new: Collection[bytes]) -> dict[bytes, bytes]:
        """For these of its transactions. One that is left out came by another way, and may not wait."""
        if self.after is None or not new:
            return {}
        ids = [self.after, *self.transactions]
        return dict(zip(new, [ids[ids.index(next(iter(new)), 1) - 1], *new], strict=False))


def runs_of(peer: bytes, transactions: Mapping[bytes, bytes], links: Mapping[bytes, bytes]) -> Iterator[Run]:
    """Either all have links, or none has."""
    run, last = Run(peer, None, {}), None
    for id, data in transactions.items():
        if links and links[id] != last:
            yield run
            run = Run(peer, links[id], {})
        run.transactions[id], last = data, id
    yield run


class Holding:
    """Any of it can be dropped, since the peer keeps it and offers it again."""

    def __init__(self) -> None:
        self._runs: dict[bytes | None, dict[bytes, Run]] = {}
        """By the id that they wait for, and then by peer."""
        self._rooms: Counter[bytes] = Counter()
        self._ids: dict[bytes, set[bytes]] = {}
        self._old: list[Run] = []

    def has(self, peer: bytes, id: bytes | None) -> bool:
        return id in self._ids.get(peer, ())

    def hold(self, run: Run) -> None:
        if replaced := self._runs.get(run.after, {}).get(run.peer):
            self._drop(replaced)
        if run.transactions and has_room(self._rooms, run.peer, room := room_for(run.transactions)):
            self._rooms[run.peer] += room
            self._runs.setdefault(run.after, {})[run.peer] = run
            self._ids.setdefault(run.peer, set()).update(run.transactions)

    def release(self, ids: Collection[bytes]) -> list[Run]:
        """The runs that waited for these. One that also waits behind a held run of its own peer stays."""
        if not self._runs:
            return []
        waiting = (run for id in filter(self._runs.__contains__, ids) for run in self._runs[id].values())
        ready = [run for run in waiting if not self.has(run.peer, run.after)]
        for run in ready:
            self._drop(run)
        return ready

    def _drop(self, run: Run) -> None:
        peers = self._runs.get(run.after, {})
        if peers.get(run.peer) is not run:
            return
        del peers[run.peer]
        if not peers:
            del self._runs[run.after]
        self._rooms[run.peer] -= room_for(run.transactions)
        self.forget(run)
        if not self._rooms[run.peer]:
            del self._rooms[run.peer], self._ids[run.peer]

    def forget(self, run: Run) -> None:
        """Nothing waits behind held copies of these any more."""
        if run.peer in self._ids:
            self._ids[run.peer].difference_update(run.transactions)

    def tidy(self) -> None:
        """Once a slot: drop what has waited a whole one."""
        for run in self._old:
            self._drop(run)
        self._old = [run for peers in self._runs.values() for run in peers.values()]
