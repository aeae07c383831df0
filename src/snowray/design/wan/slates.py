"""The baseline's undecided heights, each with a `Slate` of the protocol's own for its blocks.

Unlike our rules, Snowflake takes up a block before its parent is final, and one poll counts for both. So it
keeps a slate for each height that has a block, and one for the next, each on its own view of the chain.
"""

from dataclasses import replace

from snowray.design.wan.ledger import Ledger
from snowray.design.wan.network import NEVER
from snowray.protocol.blocks.slate import Slate
from snowray.protocol.chain.chain import Chain
from snowray.protocol.chain.digests import Hashed
from snowray.protocol.context import Context
from snowray.protocol.host import Arriving, Event, Received, Submit
from snowray.protocol.pool.pool import Pool
from snowray.protocol.timers import Timer
from snowray.protocol.wire.messages import MAX_RUN, Block, Blocks, Fetch, Notice, Proposal

_GOSSIP_EVERY = 1_000_000
"""How often a validator with nothing to decide asks a random peer for blocks that it has missed."""


class Slates:
    def __init__(self, context: Context, ledger: Ledger, now: int) -> None:
        """The context's chain is that of the final blocks."""
        self.top = context.chain.tip
        """The highest height that has a block."""
        self.first: dict[int, Hashed] = {}
        """The first block that came for each undecided height."""
        self.due = now
        """When to call `work`."""
        self._context = context
        self._ledger = ledger
        self._slates: dict[int, Slate] = {}
        self._parents: dict[int, bytes] = {}
        self._pool = Pool()
        self._orphans: dict[int, Received] = {}
        """Proposals whose parents we lack."""
        self._needed: dict[int, bytes] = {}
        self._ahead: dict[bytes, int] = {}
        """Peers that have asked about heights beyond the next."""
        self._gossip_at = now + _GOSSIP_EVERY
        self._relinked = False
        self._open([])

    def _open(self, branch: list[Hashed]) -> None:
        """Make the slate of the next height, on these undecided blocks. Its chain is never saved."""
        context = self._context
        chain = Chain(context.chain.committee, context.crypto, self._ledger)
        for hashed in branch:
            chain.append(hashed)
        self._parents[self.top + 1] = chain.tip_hash
        self._slates[self.top + 1] = Slate(replace(context, chain=chain), self._pool, voting=True)

    def _branch(self, block: bytes) -> list[Hashed] | None:
        """From the final blocks up to this one, at the top height. None unless we have them all."""
        branch = []
        for height in range(self.top, self._context.chain.tip, -1):
            if (hashed := self.find(height, block)) is None:
                return None
            branch.append(hashed)
            block = hashed.block.parent
        return branch[::-1] if block == self._context.chain.tip_hash else None

    def find(self, height: int, block: bytes) -> Hashed | None:
        return self._slates[height].candidates.blocks.get(block)

    def named(self, peer: bytes, height: int, block: bytes) -> None:
        """The peer prefers this block, and so probably has it."""
        if height > self.top + 1:
            self.due = self.due if self._ahead else 0
            self._ahead[peer] = height
        elif (slate := self._slates.get(height)) is not None and block not in slate.candidates.blocks:
            if height > self.top and not slate.candidates.namers(block):
                self.due = 0
            slate.candidates.note_name(peer, block)

    def need(self, height: int, block: bytes) -> None:
        if self._needed.get(height) != block:
            self._needed[height], self.due = block, 0

    def relinked(self) -> None:
        self._relinked, self.due = True, 0

    def finalize(self, hashed: Hashed) -> None:
        height = hashed.block.height
        self._context.chain.append(hashed)
        del self._slates[height], self._parents[height], self.first[height]
        self._needed.pop(height, None)

    def take(self, now: int, event: Event) -> None:
        self.due = now
        match event:
            case Submit(transactions) if not self.first:
                self._stand_on(self._context.chain.tip_hash)
                self._pool.add_own(transactions)
            case Arriving(peer):
                self._context.links.arrivals[peer] = now
            case Received(peer, Proposal(block) as proposal):
                if (slate := self._slate_for(peer, block)) is not None:
                    slate.supply.on_proposal(now, peer, proposal)
                    self._take_up(slate)
                elif block.height > self.top:
                    self._orphans[block.height] = event
            case Received(peer, Notice(height) as notice) if height == self.top + 1:
                self._slates[height].on_notice(now, peer, notice)
            case Received(peer, Blocks(blocks)):
                for block in blocks:
                    if (slate := self._slate_for(peer, block)) is not None:
                        slate.supply.offer(self._context.crypto.hash_block(self._context.chain.id, block))
                        self._take_up(slate)
            case Received(peer, Fetch() as fetch):
                self._serve(peer, fetch)

    def _stand_on(self, parent: bytes) -> bool:
        """Move the next height's slate onto this block, if we have it."""
        if self._parents[self.top + 1] != parent and (branch := self._branch(parent)) is not None:
            self._open(branch)
        return self._parents[self.top + 1] == parent

    def _slate_for(self, peer: bytes, block: Block) -> Slate | None:
        self._context.links.arrivals.pop(peer, None)
        if block.height == self.top + 1 and not self._stand_on(block.parent):
            self.named(peer, self.top, block.parent)
            if self.first:
                self.need(self.top, block.parent)
            return None
        return self._slates.get(block.height)

    def _take_up(self, slate: Slate) -> None:
        """Any valid block will do, whether or not its turn has come."""
        for block, hashed in slate.candidates.accepted.items():
            slate.supply.relay(block)
            if slate.height > self.top:
                self.top, self.first[slate.height], slate.backed = slate.height, hashed, block
                self._pool = Pool()
                self._open(self._branch(block) or [])
                self._ahead = {peer: at for peer, at in self._ahead.items() if at > self.top}

    def work(self, now: int) -> None:
        context = self._context
        context.timers.clear(Timer.BEAT, NEVER)
        for height in sorted(self._orphans):
            self.take(now, self._orphans.pop(height))
        slate = self._slates[self.top + 1]
        slate.advance(now)
        if slate.is_our_turn and self._pool and (hashed := slate.make_block()) is not None:
            slate.supply.publish(hashed)
            self._take_up(slate)
        self._fetch(now)
        self.due = context.timers.at

    def _fetch(self, now: int) -> None:
        context, slate = self._context, self._slates[self.top + 1]
        for height, block in self._needed.items():
            if self.find(height, block) is None:
                self._slates[height].fetch(now, block)
        for block in slate.candidates.wanted():
            slate.fetch(now, block)
        peers, grace = list(self._ahead), context.gauge.patience // 2
        peer = slate.supply.fetcher.source(now, None, peers, grace, slate.awaited()) if peers else None
        if self._relinked or now >= self._gossip_at:
            self._gossip_at = now + _GOSSIP_EVERY
            if (self._relinked or not (self.first or self._pool)) and (linked := context.links.members()):
                peer = peer or linked[context.random_bits(32) % len(linked)]
            self._relinked = False
        context.timers.set(Timer.BEAT, self._gossip_at)
        if peer is not None:
            context.send(peer, Fetch(slate.height, None, self.top + MAX_RUN))

    def _serve(self, peer: bytes, fetch: Fetch) -> None:
        """Undecided blocks too, and with no proof, since the asker will poll for them."""
        chain, found = self._context.chain, []
        for height in range(fetch.height, min(fetch.until, self.top) + 1):
            if height <= chain.tip:
                found.append(chain.block(height))
            elif hashed := self.first[height] if fetch.block is None else self.find(height, fetch.block):
                found.append(hashed.block)
        if found:
            self._context.send(peer, Blocks(tuple(found)))
