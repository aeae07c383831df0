"""The validator: the time and events in; what to persist, send and apply, and when to wake, out.

It joins the parts, hands each its messages, and moves them all to the next height. Hosts step it only
through `host.carry_out`.
"""

from collections.abc import Iterable, Sequence

from snowray.protocol import host
from snowray.protocol.agreement.gauge import Gauge
from snowray.protocol.agreement.ray_async.ballot import FINAL
from snowray.protocol.agreement.ray_async.decision import Decision
from snowray.protocol.agreement.ray_async.pacing import LateReplies
from snowray.protocol.agreement.recovery import Recovery
from snowray.protocol.blocks.catchup import CatchUp
from snowray.protocol.blocks.serving import Server
from snowray.protocol.chain.chain import Chain
from snowray.protocol.chain.committee import CENSUS_LIMIT, Committee, RandomBits
from snowray.protocol.chain.digests import Hashed
from snowray.protocol.chain.signing import Crypto
from snowray.protocol.context import Context
from snowray.protocol.host import Event, Output, Received, Refusal, Validity
from snowray.protocol.pool.forwarding import Forwarder
from snowray.protocol.pool.pool import Pool
from snowray.protocol.pool.refusals import Refusals
from snowray.protocol.proofs.sealing import Sealer
from snowray.protocol.storage import Storage
from snowray.protocol.vitals import Vitals, vitals
from snowray.protocol.wire import messages
from snowray.protocol.wire.links import Links
from snowray.protocol.wire.messages import Anchor, Message, Query, Reply

_TIPS_PER_SLOT = 4
_EARLY_PROPOSALS = 8
_AtAHeight = messages.Proposal | messages.Notice | messages.Nudge | messages.Advice


class Machine:
    def __init__(
        self,
        genesis: Committee,
        crypto: Crypto,
        storage: Storage,
        random_bits: RandomBits,
        now: int,
        *,
        wall_offset: int,
        linked: Iterable[bytes] = (),
        validity: Validity | None = None,
        gauge: Gauge | None = None,
        first_start: bool = False,
    ) -> None:
        """All that `storage` holds must be synced.

        The certificate caps the samples of one height, and a restart forgets how many were made. So unless
        this is the key's `first_start`, the height that it starts at gets only censuses.
        """
        chain = self._chain = Chain(genesis, crypto, storage)
        links = Links(crypto.key, chain.committee, linked)
        context = self._context = Context(crypto, chain, links, gauge or Gauge(), random_bits, validity)
        context.wall_offset = wall_offset
        self.pool = Pool()
        self._late = LateReplies(context)
        self._forwarder = Forwarder(context, self.pool)
        self._refusals = Refusals(context, self.pool)
        self._catch_up = CatchUp(context)
        self._sealer = Sealer(context)
        self._server = Server(context, self._sealer)
        self._recovery = Recovery(context) if storage.recovering() else None
        self._early_queries: dict[bytes, Query] = {}
        self._early: dict[tuple[bytes, type], _AtAHeight] = {}
        """What each peer has sent for the height after ours."""
        self._refused: list[Refusal] = []
        self._awaits_saved = False
        self._beat_at = now + context.slot
        self._next_told = chain.committee.places.get(crypto.key, 0)
        self._decision = Decision(context, self.pool, self._late, voting=self._votes(), sampling=first_start)
        undecided = storage.undecided()
        if undecided is not None and undecided.height == self.height and self._decision.voting:
            self._decision.restore(now, undecided)
        if not self._decision.voting:
            context.multicast(links.everyone(), self._tip())

    @property
    def height(self) -> int:
        """The height that is being decided."""
        return self._decision.height

    @property
    def committee(self) -> Committee:
        return self._chain.committee

    @property
    def previous(self) -> Committee | None:
        """The set before this one, while its members must still be served."""
        return self._chain.previous

    def anchor(self, height: int) -> Anchor | None:
        return self._chain.anchor(height) if 1 <= height <= self._chain.tip else None

    def vitals(self, now: int) -> Vitals:
        return vitals(now, self._context, self._decision, self._recovery, self._late.last)

    def step(self, now: int, events: Sequence[Event]) -> Output:
        context = self._context
        if self._awaits_saved and not (events and isinstance(events[0], host.Saved)):
            raise RuntimeError("the machine was stepped before its last save was durable")
        for event in events:
            if type(event) is not Received:
                self._on_event(now, event)
            elif type(message := event.message) is Reply:
                self._on_reply(now, event.peer, message)
            elif type(message) is Query:
                self._on_query(now, event.peer, message)
            else:
                self._on_message(now, event.peer, message)
        sends = context.sends
        if now < context.wake:
            context.sends = []
            return Output(sends, wake=context.wake)
        sealed = False
        while now >= context.wake:
            sealed |= self._advance(now)
        save, context.sends = self._chain.take_save(), []
        output = Output(sends, save, self._refused, self._late.records, sealed, context.wake)
        self._awaits_saved, self._refused, self._late.records = save is not None, [], []
        return output

    def _votes(self) -> bool:
        return self._recovery is None and self._context.me in self.committee.stakes

    def _tip(self) -> messages.Tip:
        return messages.Tip(self._chain.tip, following=not self._decision.voting)

    def _on_reply(self, now: int, peer: bytes, reply: Reply) -> None:
        if reply.height == self._decision.height and peer in self._chain.committee.stakes:
            if reply.stance is FINAL:
                self._catch_up.report(peer, reply.block)
            self._decision.on_reply(now, peer, reply)
        if (survey := self._late.surveys.get(reply.poll)) is not None:
            survey.hear(now, peer, reply)

    def _on_query(self, now: int, peer: bytes, query: Query) -> None:
        if query.height < self._decision.height:
            self._server.on_old_query(peer, query)
        elif query.height > self._decision.height:
            self._early_queries[peer] = query
            self._catch_up.claim(peer, query.height - 1)
        elif peer in self._chain.committee.stakes:
            self._decision.on_query(now, peer, query)

    def _on_event(self, now: int, event: Event) -> None:
        context = self._context
        context.wake = 0
        match event:
            case host.Saved() if self._awaits_saved:
                self._awaits_saved = False
                self._decision.synced(now)
            case host.Submit():
                self._refused += filter(None, [self._forwarder.submit(event)])
            case host.SubmitChange():
                self._refused += filter(None, [self._forwarder.submit_change(event)])
            case host.Arriving(peer):
                context.arrivals[peer] = now
            case host.LinkUp(peer) | host.LinkDown(peer) if peer != context.me:
                self._on_link(peer, up=isinstance(event, host.LinkUp))
            case host.WantAnchor(height):
                self._sealer.want(height)
            case host.ClockSet(offset):
                context.wall_offset = offset

    def _on_link(self, peer: bytes, *, up: bool) -> None:
        context = self._context
        (context.links.up if up else context.links.down)(peer)
        context.arrivals.pop(peer, None)
        self._early_queries.pop(peer, None)
        for part in (self._catch_up, self._sealer, self._server):
            part.forget(peer)
        context.send(peer, self._tip())
        self._decision.on_link(peer, up=up)
        if self._recovery is not None:
            self._recovery.ask(peer)

    def _on_message(self, now: int, peer: bytes, message: Message) -> None:
        context, chain = self._context, self._chain
        context.wake = 0
        match message:
            case messages.Proposal() | messages.Notice() | messages.Nudge() | messages.Advice():
                self._at_its_height(now, peer, message)
            case messages.Transactions():
                self._forwarder.on_transactions(peer, message)
            case messages.Tip(height, following):
                # One that has our height final can still vouch for it, though that block removed it.
                context.links.note_role(peer, following=following and height <= chain.tip)
                self._catch_up.claim(peer, height)
                if height < chain.tip:
                    self._server.report(peer, height + 1)
            case messages.Finals():
                self._catch_up.on_finals(peer, message)
            case messages.Fetch():
                self._server.on_fetch(peer, message, self._decision.candidates)
            case messages.Blocks():
                self._on_blocks(now, peer, message)
            case messages.Missing(height) if height == self.height:
                self._decision.supply.on_missing(peer, message)
                self._catch_up.on_missing(now, peer, message)
            case messages.SealRequest():
                self._sealer.on_request(peer, message)
            case messages.Seal():
                self._sealer.on_seal(message)
            case messages.Change():
                self._forwarder.on_change(peer, message)
            case messages.Offer():
                self._forwarder.on_offer(peer, message)
            case messages.Want():
                self._forwarder.on_want(peer, message)
            case messages.Refused():
                self._refusals.on_refused(peer, message)
            # Two recovering validators that counted each other's empty disks would fork.
            case messages.HeightQuestion(token) if self._recovery is None:
                context.send(peer, messages.HeightAnswer(token, chain.tip))
            case messages.HeightAnswer() if self._recovery is not None:
                self._recovery.on_answer(peer, message)

    def _at_its_height(self, now: int, peer: bytes, message: _AtAHeight) -> None:
        decision = self._decision
        height = message.block.height if isinstance(message, messages.Proposal) else message.height
        if isinstance(message, messages.Proposal):
            self._context.arrivals.pop(peer, None)
        if height > decision.height:
            self._catch_up.claim(peer, height - 1)
            is_bulk = isinstance(message, messages.Proposal)
            crowded = (
                is_bulk and sum(kind is messages.Proposal for _, kind in self._early) >= _EARLY_PROPOSALS
            )
            if height == decision.height + 1 and not crowded:
                self._early[peer, type(message)] = message
        # A follower recovers too, and can already cause a block by passing on a transaction.
        is_heard = peer in self.committee.stakes or isinstance(message, messages.Nudge)
        if height != decision.height or not is_heard:
            return
        match message:
            case messages.Proposal():
                decision.supply.on_proposal(now, peer, message, decision.needed)
            case messages.Notice():
                decision.on_notice(now, peer, message)
            case messages.Advice():
                decision.on_advice(now, peer, message)
            case messages.Nudge():
                decision.nudged = True

    def _on_blocks(self, now: int, peer: bytes, message: messages.Blocks) -> None:
        """It stops at the first block that is not known to be final, so it costs no more than it gains."""
        context, catch_up, anchor = self._context, self._catch_up, message.anchor
        context.arrivals.pop(peer, None)
        blocks = [block for block in message.blocks if block.height >= self.height]
        if not blocks or blocks[0].height != self.height:
            return
        run: Iterable[Hashed] = (context.crypto.hash_block(self._chain.id, block) for block in blocks)
        if anchor is not None and not catch_up.proves(anchor, run := list(run)):
            return
        for hashed in run:
            supply = self._decision.supply
            if anchor is None and hashed.hash != catch_up.confirmed:
                if supply.fetcher.was_asked(peer, hashed.hash) or catch_up.hurried:
                    supply.offer(hashed, self._decision.needed)
                return
            known = supply.candidates.blocks.get(hashed.hash)
            if known is None:
                if hashed.block.pruned_ids and not catch_up.takes_bare(now):
                    return
                if not supply.is_valid(hashed, final=True):
                    return
            self._finalize(now, known or hashed, fetched=True)
        if anchor is not None and anchor.header is None:
            self._chain.keep_seal(anchor.seal)

    def _finalize(self, now: int, hashed: Hashed, *, fetched: bool) -> None:
        context, chain, voted = self._context, self._chain, self._decision.voting
        self._decision.finish(hashed.hash)
        chain.append(hashed)
        self.pool.remove(hashed.ids)
        if chain.previous is not None:
            self.pool.change = None
            context.links.change_set(chain.committee)
            self._recovery = self._recovery and Recovery(context)
        self._decision = Decision(context, self.pool, self._late, voting=self._votes(), sampling=True)
        self._catch_up.hurried = fetched
        self._catch_up.bare &= fetched and not hashed.block.transactions
        self._catch_up.begin()
        if listeners := list(context.links.guests | context.links.following):
            context.multicast(listeners, messages.Finals(chain.tip, (hashed.hash,), chain.tip))
        if voted != self._decision.voting:
            context.multicast(context.links.everyone(), self._tip())
        early, self._early = self._early, {}
        for (peer, _), message in early.items():
            self._at_its_height(now, peer, message)
        for peer in [peer for peer, query in self._early_queries.items() if query.height <= self.height]:
            self._on_query(now, peer, self._early_queries.pop(peer))

    def _decided(self) -> Hashed | None:
        ballot = self._decision.ballot
        block = ballot.block if ballot.stance is FINAL else self._catch_up.confirmed
        return None if block is None else self._decision.candidates.blocks.get(block)

    def _advance(self, now: int) -> bool:
        """Let each part do what is due, and say when it next is. Returns whether a seal was completed."""
        context = self._context
        while hashed := self._decided():
            self._finalize(now, hashed, fetched=False)
        if now >= self._beat_at:
            self._beat(now)
        context.wake = self._beat_at
        if self._recovery is not None:
            self._recover(self._recovery)
        self._sealer.advance(now)
        sealed, self._sealer.sealed = self._sealer.sealed, False
        if sealed:
            self._server.on_sealed()
        self._decision.advance(now)
        self._forwarder.advance(self._decision)
        if self._decided():
            context.wake = 0
        else:
            self._catch_up.advance(now, self._decision)
        self._late.advance(now)
        return sealed

    def _recover(self, recovery: Recovery) -> None:
        if not recovery.is_over:
            recovery.advance()
            return
        self._recovery, self._chain.saving().recovered = None, True
        self._decision.voting = self._votes()
        self._decision.began = self._decision.turns = None
        self._context.multicast(self._context.links.everyone(), self._tip())

    def _beat(self, now: int) -> None:
        """Once a slot, even when idle: repair what links may have lost, a few peers at a time."""
        context, keys = self._context, self.committee.keys
        self._beat_at = now + context.slot
        self._next_told += _TIPS_PER_SLOT
        members = dict.fromkeys(keys[(self._next_told + step) % len(keys)] for step in range(_TIPS_PER_SLOT))
        context.multicast([*filter(context.links.__contains__, members), *context.links.guests], self._tip())
        self._forwarder.repair(self._decision)
        self._refusals.tidy()
        if self._recovery is not None:
            self._recovery.repeat()
        if len(keys) <= CENSUS_LIMIT and self._decision.voting:
            # So that proofs can be served while the others are down. A large set seals only when asked.
            self._sealer.want(self._chain.tip)
