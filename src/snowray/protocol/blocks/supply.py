"""How the blocks of one height reach a validator: checked as they come, relayed, or fetched when named."""

from collections.abc import Collection, Iterable

from snowray.protocol.blocks.candidates import MAX_CANDIDATES, Candidates
from snowray.protocol.blocks.fetching import Fetcher
from snowray.protocol.blocks.turns import is_relayed, relay_ancestors, relay_children
from snowray.protocol.chain.digests import Hashed
from snowray.protocol.context import Context
from snowray.protocol.host import UNJUDGED, Inquiry, Judged
from snowray.protocol.pool.pool import Pool
from snowray.protocol.wire.messages import Missing, Notice, Proposal, encode

_GUESSES = 2
"""How often to try anyone at all for a relayed block, before its proposer is made to upload another copy."""
_AWAITED = "is waiting for a verdict from this node's validity function"


class Supply:
    def __init__(self, context: Context, pool: Pool, height: int) -> None:
        self.candidates = Candidates(context.chain.committee)
        self.fetcher = Fetcher(context)
        self.notices: dict[bytes, tuple[bytes, int]] = {}
        """Each proposer's relayed block, and when we heard of it."""
        self.needed: Collection[bytes | None] = ()
        """The candidates that must not give way to others. The rule keeps this up to date."""
        self._context = context
        self._pool = pool
        self._height = height
        self._pushed: set[bytes] = set()
        self._to_relay: set[bytes] = set()
        self._inquiries: set[bytes] = set()

    def is_valid(self, hashed: Hashed, *, final: bool = False) -> bool:
        """Every check but the application's. Only a block that is known to be final may be pruned."""
        chain, candidates = self._context.chain, self.candidates
        if hashed.block.pruned_ids and not final:
            return False
        problem = chain.problem(hashed)
        if problem is None and chain.final_among(self._pool.unknown(hashed.ids)):
            # Other problems may lie in the signature, which the hash does not cover.
            problem = "it has a transaction that is already final"
            candidates.refuse(hashed.hash)
        if problem is not None:
            candidates.object_to(hashed.hash, f"fails a check on this node: {problem}")
        return problem is None

    def offer(self, hashed: Hashed) -> None:
        known = hashed.hash in self.candidates.blocks or hashed.hash in self.candidates.refused
        if not known and self.is_valid(hashed):
            self.candidates.add(hashed, self.needed)
            self._inquire(hashed)

    def adopt(self, hashed: Hashed) -> None:
        """Take a block that needs no check: our own, or one from our disk."""
        self.candidates.add(hashed, self.needed)
        self.candidates.accept(hashed.hash)

    def _inquire(self, hashed: Hashed) -> None:
        """What is in the pool has passed already."""
        ids = self._pool.unknown(hashed.ids) if self._context.judging else []
        if not ids:
            self.candidates.accept(hashed.hash)
        elif hashed.hash not in self._inquiries and len(self._inquiries) < MAX_CANDIDATES:
            self._inquiries.add(hashed.hash)
            if hashed.hash not in self.candidates.objections:
                self.candidates.object_to(hashed.hash, _AWAITED)
            by_id = dict(zip(hashed.ids, hashed.block.transactions, strict=True))
            self._context.post.inquiries.append(Inquiry(ids, [by_id[id] for id in ids], hashed.hash))

    def on_judged(self, block: bytes, event: Judged) -> None:
        """A verdict from an earlier height names no candidate, and so changes nothing."""
        if block not in self._inquiries:
            return
        self._inquiries.remove(block)
        if not event.refusals:
            self.candidates.accept(block)
        elif block not in self.candidates.accepted:
            place = min(event.refusals, key=lambda place: event.refusals[place] == UNJUDGED)
            id, reason = event.inquiry.ids[place].hex()[:12], event.refusals[place]
            refusal = f"is refused by this node's validity function, for transaction {id}: {reason}"
            self.candidates.object_to(block, _AWAITED if reason == UNJUDGED else refusal)
            self._context.tell_refused(self._context.links.everyone(), event)

    def inquire_again(self) -> None:
        """The application may have failed for a while, and a block may be proposed only once."""
        for block, hashed in self.candidates.blocks.items():
            if block not in self.candidates.accepted:
                self._inquire(hashed)

    def on_proposal(self, now: int, peer: bytes, proposal: Proposal) -> None:
        """Each peer may push one block of each proposer. A twin that matters will be named, and fetched."""
        context, proposer = self._context, proposal.block.proposer
        if proposer not in context.chain.committee.stakes or (peer != proposer and not proposal.relay):
            return
        # A few liars can use up the room for relays, so a proposer's own push needs none.
        is_crowded = peer != proposer and len(self._pushed) > 4 * len(context.chain.committee.keys)
        if is_crowded or peer + proposer in self._pushed:
            return
        self._pushed.add(peer + proposer)
        hashed = context.crypto.hash_block(context.chain.id, proposal.block)
        if proposal.relay and proposer in self.notices and self.notices[proposer][0] == hashed.hash:
            context.gauge.note_relay(min(now - self.notices[proposer][1], context.slot))
        if hashed.hash not in self.candidates.blocks:
            self.offer(hashed)
            # A liar can hand us our own block from before a restart, which has been down the tree already.
            if proposal.relay and proposer != context.me:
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
