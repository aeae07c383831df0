"""Letting go of transactions that other validators' applications refuse.

Ours accepted them, so they would stay in the pool, and spoil every block that we propose.
"""

from snowray.protocol.context import Context
from snowray.protocol.pool.pool import Pool
from snowray.protocol.wire.messages import Refused


class Refusals:
    def __init__(self, context: Context, pool: Pool) -> None:
        self._context = context
        self._pool = pool
        self._refusers: dict[bytes, set[bytes]] = {}

    def on_refused(self, peer: bytes, message: Refused) -> None:
        """One goes when those who refuse it, with those who are silent, have enough stake to keep it out.

        So liars can have it dropped only if they could halt the chain anyway.
        """
        committee, silent = self._context.chain.committee, self._context.links.silent
        if peer not in committee.stakes:
            return
        linked = committee.total - self._context.links.silent_stake
        for id in filter(self._pool.__contains__, message.ids):
            refusers = self._refusers.setdefault(id, set())
            refusers.add(peer)
            if not committee.can_move(linked - committee.stake(refusers - silent)):
                self._pool.remove([id])
                del self._refusers[id]

    def tidy(self) -> None:
        self._refusers = {id: peers for id, peers in self._refusers.items() if id in self._pool}
