"""How the blocks of one height reach a validator: checked as they come, relayed, or fetched when named."""

from collections.abc import Collection, Container, Iterable

from snowray.protocol.blocks.candidates import Candidates
from snowray.protocol.blocks.fetching import Fetcher
from snowray.protocol.blocks.turns import is_relayed, relay_ancestors, relay_children
from snowray.protocol.chain.digests import Hashed
from snowray.protocol.context import Context
from snowray.protocol.pool.pool import Pool
from snowray.protocol.wire.messages import Fetch, Missing, Notice, Proposal, encode

_GUESSES = 2
"""How often to try anyone at all for a relayed block, before its proposer is made to upload another copy."""


class Supply:
    def __init__(self, context: Context, pool: Pool, height: int) -> None:
        self.candidates = Candidates(context.chain.committee)
        self.fetcher = Fetcher(context)
        self.notices: dict[bytes, tuple[bytes, int]] = {}
        """Each proposer's relayed block, and when we heard of it."""
        self._context = context
        self._pool = pool
        self._height = height
        self._pushed: set[bytes] = set()
        self._to_relay: set[bytes] = set()

    def is_valid(self, hashed: Hashed, *, final: bool = False) -> bool:
        """A block that is known to be final is taken whatever our application says of it."""
        block, chain = hashed.block, self._context.chain
        if not chain.is_next(hashed) or (block.pruned_ids and not final):
            return False
        # What is in the pool has passed both checks.
        places = self._pool.places_of_unknown(hashed.ids)
        context, ids = self._context, [hashed.ids[place] for place in places]
        if not chain.final_among(ids):
            if final or not (refusals := context.refusals([block.transactions[place] for place in places])):
                return True
            context.tell_refused(context.links.everyone(), ids, refusals)
        self.candidates.refuse(hashed.hash)
        return False

    def offer(self, hashed: Hashed, needed: Container[bytes | None]) -> None:
        known = hashed.hash in self.candidates.blocks or hashed.hash in self.candidates.refused
        if not known and self.is_valid(hashed):
            self.candidates.add(hashed, needed)

    def on_proposal(self, now: int, peer: bytes, proposal: Proposal, needed: Container[bytes | None]) -> None:
        """Each peer may push one block of each proposer. A twin that matters will be named, and fetched."""
        context, proposer = self._context, proposal.block.proposer
        if proposer not in context.chain.committee.stakes or (peer != proposer and not proposal.relay):
            return
        if peer + proposer in self._pushed or len(self._pushed) > 4 * len(context.chain.committee.keys):
            return
        self._pushed.add(peer + proposer)
        hashed = context.crypto.hash_block(context.chain.id, proposal.block)
        if proposal.relay and proposer in self.notices and self.notices[proposer][0] == hashed.hash:
            context.gauge.note_relay(min(now - self.notices[proposer][1], context.slot))
        if hashed.hash not in self.candidates.blocks:
            self.offer(hashed, needed)
            if proposal.relay:
                self._to_relay.add(hashed.hash)

    def on_notice(self, now: int, proposer: bytes, notice: Notice) -> bool:
        """Returns whether it is this proposer's first."""
        if proposer in self.notices:
            return False
        self.notices[proposer] = (notice.block, now)
        self.candidates.note_name(proposer, notice.block)
        return True

    def on_missing(self, peer: bytes, missing: Missing) -> None:
        self.fetcher.failed(peer, missing.block)
        if missing.block is not None and peer in self.candidates.namers(missing.block):
            self.candidates.forget_name(peer)

    def publish(self, hashed: Hashed) -> None:
        """Send our own proposal."""
        context, proposal = self._context, Proposal(hashed.block)
        if is_relayed(context.chain.committee, len(encode(proposal))):
            context.multicast(context.links.members(), Notice(self._height, hashed.hash))
            self._to_relay.add(hashed.hash)
            self.relay(hashed.hash)
        else:
            context.multicast(context.links.members(), proposal)

    def relay(self, block: bytes) -> None:
        """Pass on a block that we have taken up, if it came down the tree."""
        if block in self._to_relay:
            self._to_relay.remove(block)
            context, proposal = self._context, Proposal(self.candidates.blocks[block].block, relay=True)
            proposer, silent = proposal.block.proposer, context.links.silent
            context.multicast(
                [*relay_children(context.chain.committee, proposer, context.me, silent)], proposal
            )

    def source(
        self, now: int, block: bytes, peers: Collection[bytes], proposers: Iterable[bytes], grace: int
    ) -> bytes | None:
        """Whom to ask for a block, once it has had time to come unasked from `proposers` or a relay."""
        context, committee, pushers = self._context, self._context.chain.committee, list(proposers)
        noticed = [proposer for proposer in pushers if self.notices.get(proposer, (None,))[0] == block]
        if noticed and context.me in committee.stakes:
            grace = max(grace, context.relay_wait)
            pushers += relay_ancestors(committee, noticed[0], context.me)
            if self.fetcher.tries(block) < _GUESSES:
                peers = [peer for peer in peers if peer != noticed[0]] or context.links.members()
        return self.fetcher.source(now, block, peers, grace, pushers)

    def fetch(self, now: int, block: bytes, proposers: Iterable[bytes], grace: int) -> None:
        peer = self.source(now, block, self.candidates.namers(block), proposers, grace)
        if peer is not None:
            self._context.send(peer, Fetch(self._height, block, self._height))
