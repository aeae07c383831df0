"""Letting go of transactions that other validators' applications refuse.

Ours accepted them, so they would stay in the pool, and spoil every block that we propose.
"""

from collections.abc import Iterable

from snowray.protocol.chain.digests import Hashed
from snowray.protocol.context import Context
from snowray.protocol.pool.pool import Pool
from snowray.protocol.wire.messages import Refused


class Refusals:
    def __init__(self, context: Context, pool: Pool) -> None:
        self._context = context
        self._pool = pool
        self._refusers: dict[bytes, set[bytes]] = {}
        self._latest: dict[bytes, bytes] = {}
        """One transaction that each linked member has lately refused."""

    def on_refused(self, peer: bytes, message: Refused) -> None:
        """One goes when those who refuse it, with those who are silent, have enough stake to keep it out.

        So liars can have it dropped only if they could halt the chain anyway.
        """
        committee, silent = self._context.chain.committee, self._context.links.silent
        if peer not in committee.stakes:
            return
        self._latest[peer] = message.ids[0]
        linked = committee.total - self._context.links.silent_stake
        refused = []
        for id in filter(self._pool.__contains__, message.ids):
            refusers = self._refusers.setdefault(id, set())
            refusers.add(peer)
            if not committee.can_move(linked - committee.stake(refusers - silent)):
                refused.append(id)
                del self._refusers[id]
        self._pool.remove(refused, final=False)

    def refusers_of(self, blocks: Iterable[Hashed]) -> list[bytes]:
        """The members who are known to refuse one of these. While a block is stuck, they say so each slot."""
        ids = {id for hashed in blocks for id in hashed.ids} if self._latest else ()
        return [peer for peer, id in self._latest.items() if id in ids]

    def forget(self, peer: bytes) -> None:
        self._latest.pop(peer, None)

    def tidy(self) -> None:
        self._refusers = {id: peers for id, peers in self._refusers.items() if id in self._pool}
