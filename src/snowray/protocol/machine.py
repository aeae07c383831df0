"""The validator: the time and events in; what to persist, send, apply and ask, and when to wake, out.

It joins the parts, hands each its messages, and moves them all to the next height, under the rule that the
set in force names. Hosts step it only through `host.carry_out`. Nothing in a step blocks.
"""

from collections.abc import Iterable, Sequence

from snowray.protocol import host
from snowray.protocol.agreement.agreements import AGREEMENTS
from snowray.protocol.agreement.gauge import Gauge
from snowray.protocol.agreement.recovery import Recovery
from snowray.protocol.blocks.catchup import CatchUp
from snowray.protocol.blocks.histories import Histories
from snowray.protocol.blocks.mending import Mender
from snowray.protocol.blocks.serving import Server
from snowray.protocol.blocks.slate import Slate
from snowray.protocol.chain.chain import Chain
from snowray.protocol.chain.committee import CENSUS_LIMIT, Committee, RandomBits
from snowray.protocol.chain.digests import Hashed
from snowray.protocol.chain.signing import Crypto
from snowray.protocol.context import Context, Post
from snowray.protocol.host import Event, Output, Received, Refusal
from snowray.protocol.pool.forwarding import Forwarder
from snowray.protocol.pool.pool import Pool
from snowray.protocol.pool.refusals import Refusals
from snowray.protocol.proofs.sealing import Sealer
from snowray.protocol.proofs.state_sealing import Execution, StateSealer
from snowray.protocol.storage import Archive, Storage
from snowray.protocol.timers import Timer, Timers
from snowray.protocol.vitals import Vitals, vitals
from snowray.protocol.wire import messages
from snowray.protocol.wire.codec import Message
from snowray.protocol.wire.links import Links
from snowray.protocol.wire.messages import Anchor
from snowray.protocol.wire.states import StateMessage

_TIPS_PER_SLOT = 4
_EARLY_PROPOSALS = 8
_AtAHeight = messages.Proposal | messages.Notice | messages.Nudge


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
        judging: bool = False,
        gauge: Gauge | None = None,
        first_start: bool = False,
        archive: Archive | None = None,
        comparing: bool = False,
        execution: Execution | None = None,
    ) -> None:
        """All that `storage` holds must be synced. A host that is `judging` answers every `Inquiry`.

        A restart forgets its samples, and its votes that need no disk. So unless this is the key's
        `first_start`, the rule allows for those at the height that it starts at.

        It fills the holes of an `archive` from its peers. One that is `comparing` asks them for their final
        hashes, and expects no votes from those whose history differs. Neither has any part in safety.

        With an `execution` it seals states, and its clients' transactions land in the order of submission.
        """
        chain = self._chain = Chain(genesis, crypto, storage)
        links = Links(crypto.key, chain.committee, linked)
        self._timers, self._post = Timers(now, wall_offset), Post()
        context = self._context = Context(
            crypto.key, crypto, chain, links, gauge or Gauge(), self._timers, self._post, random_bits, judging
        )
        self.pool = Pool(ordered=execution is not None)
        self._forwarder = Forwarder(context, self.pool)
        self._refusals = Refusals(context, self.pool)
        self._catch_up = CatchUp(context)
        self._sealer = Sealer(context)
        self.states = None if execution is None else StateSealer(context, execution)
        self._server = Server(context, self._sealer)
        self._mender = None if archive is None else Mender(context, archive)
        self._histories = Histories(context, self._tip) if comparing else None
        self._recovery = Recovery(context) if storage.recovering() else None
        self._agreements = {rule: make(context, self._catch_up) for rule, make in AGREEMENTS.items()}
        self._handlers = {
            kind: handler for one in self._agreements.values() for kind, handler in one.handlers().items()
        }
        self._early: dict[tuple[bytes, type], _AtAHeight] = {}
        """What each peer has sent for the height after ours."""
        self._refused: list[Refusal] = []
        self._awaits_saved = False
        self._beat_at = now + context.slot
        self._next_told = chain.committee.places.get(crypto.key, 0)
        self._begin(now, forgetful=not first_start)
        undecided = storage.undecided()
        if undecided is not None and undecided.height == self.height and self._slate.voting:
            self._agreement.restore(now, undecided)
        if not self._slate.voting:
            context.multicast(links.everyone(), self._tip())

    @property
    def height(self) -> int:
        """The height that is being decided."""
        return self._slate.height

    @property
    def committee(self) -> Committee:
        return self._chain.committee

    @property
    def previous(self) -> Committee | None:
        """The set before this one, while its members must still be served."""
        return self._chain.previous

    def anchor(self, height: int) -> Anchor | None:
        return self._chain.anchor(height) if 1 <= height <= self._chain.tip else None

    def awaits_verdict(self, block: bytes) -> bool:
        """If not, the host may answer its `Inquiry` at once, with `UNJUDGED` for what is left."""
        candidates = self._slate.candidates
        return block in candidates.blocks and block not in candidates.accepted

    def refusers(self) -> list[bytes]:
        """The members whose applications are known to refuse a block that we accept at this height."""
        return self._refusals.refusers_of(self._slate.candidates.accepted.values())

    def vitals(self, now: int) -> Vitals:
        return vitals(now, self._context, self._slate, self._agreement, self._recovery)

    def step(self, now: int, events: Sequence[Event]) -> Output:
        """Most messages are only counted. The parts advance when one is news, or when a timer is due."""
        if self._awaits_saved and not (events and isinstance(events[0], host.Saved)):
            raise RuntimeError("the machine was stepped before its last save was durable")
        timers, post, handlers, stirred = self._timers, self._post, self._handlers, False
        for event in events:
            if type(event) is not Received:
                stirred |= self._on_event(now, event)
            elif (handler := handlers.get(type(message := event.message))) is not None:
                stirred |= handler(now, event.peer, message)
            else:
                self._on_message(now, event.peer, message)
                stirred = True
        if not stirred and now < timers.at:
            sends, post.sends = post.sends, []
            return Output(sends, wake=timers.at, timer=timers.name)
        sealed = self._advance(now)
        while now >= timers.at:
            sealed |= self._advance(now)
        save = self._chain.take_save()
        output = Output(
            post.sends, save, self._refused, post.polls, sealed, timers.at, timers.name, post.inquiries
        )
        post.sends, post.polls, post.inquiries = [], [], []
        self._awaits_saved, self._refused = save is not None, []
        return output

    def _begin(self, now: int, *, forgetful: bool) -> None:
        context = self._context
        voting = self._recovery is None and context.me in self.committee.stakes and not self._chain.inheriting
        self._slate = Slate(context, self.pool, voting=voting)
        self._agreement = self._agreements[self.committee.terms.rule]
        self._agreement.begin(now, self._slate, forgetful=forgetful)

    def _tip(self) -> messages.Tip:
        return messages.Tip(self._chain.tip, following=not self._slate.voting)

    def _on_event(self, now: int, event: Event) -> bool:
        context = self._context
        match event:
            case host.Saved() if self._awaits_saved:
                self._awaits_saved = False
                return self._agreement.synced(now)
            case host.Busy(time):
                context.gauge.note_busy(min(time, context.slot))
                return False
            case host.Submit():
                self._refused += filter(None, [self._forwarder.submit(event)])
            case host.SubmitChange():
                self._refused += filter(None, [self._forwarder.submit_change(event)])
            case host.Judged(inquiry) if inquiry.block is not None:
                self._slate.supply.on_judged(inquiry.block, event)
            case host.Judged():
                self._forwarder.on_judged(event)
            case host.Arriving(peer):
                context.links.arrivals[peer] = now
            case host.LinkUp(peer) | host.LinkDown(peer) if peer != context.me:
                self._on_link(now, peer, up=isinstance(event, host.LinkUp))
            case host.WantAnchor(height):
                self._sealer.want(height)
            case host.Executed() if self.states is not None:
                return self.states.on_executed()
            case host.WantState(height) if self.states is not None:
                self.states.want(height)
            case host.WantBlock():
                self._slate.nudged = True
                context.multicast(context.links.members(), messages.Nudge(self.height))
            case host.ClockSet(offset):
                self._timers.wall_offset = offset
        return True

    def _on_link(self, now: int, peer: bytes, *, up: bool) -> None:
        context = self._context
        (context.links.up if up else context.links.down)(peer)
        for part in (
            self._catch_up,
            self._sealer,
            self._server,
            self._refusals,
            self._histories,
            self._forwarder,
        ):
            if part is not None:
                part.forget(peer)
        if self.states is not None:
            self.states.on_link(peer)
        if self._mender is not None:
            self._mender.on_link(peer, up=up)
        context.send(peer, self._tip())
        for agreement in self._agreements.values():
            agreement.on_link(now, peer, up=up)
        if self._recovery is not None:
            self._recovery.ask(peer)

    def _on_message(self, now: int, peer: bytes, message: Message) -> None:
        context, chain = self._context, self._chain
        match message:
            case messages.Proposal() | messages.Notice() | messages.Nudge():
                self._at_its_height(now, peer, message)
            case messages.Transactions() | messages.Ordered():
                self._forwarder.on_transactions(peer, message)
            case messages.Tip():
                self._on_tip(now, peer, message)
            case messages.Finals():
                self._catch_up.on_finals(peer, message)
                if self._histories is not None:
                    self._histories.on_finals(peer, message)
            case messages.Fetch():
                self._server.on_fetch(peer, message, self._slate.candidates)
            case messages.Blocks():
                self._on_blocks(now, peer, message)
            case messages.Missing(height) if height == self.height:
                self._slate.supply.on_missing(peer, message)
                self._catch_up.on_missing(now, peer, message)
            case messages.Missing() if self._mender is not None:
                self._mender.on_missing(now, peer, message)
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
            case _ if self.states is not None and isinstance(message, StateMessage):
                self.states.on_message(peer, message)

    def _on_tip(self, now: int, peer: bytes, tip: messages.Tip) -> None:
        context, ours = self._context, self._chain.tip
        # One that has our height final can still vouch for it, though that block removed it.
        context.links.note_role(peer, following=tip.following and tip.height <= ours)
        self._catch_up.claim(peer, tip.height)
        if tip.height < ours:
            context.tell_finals(peer, tip.height + 1)
        if self._histories is not None:
            self._histories.on_tip(now, peer, tip.height)

    def _at_its_height(self, now: int, peer: bytes, message: _AtAHeight) -> None:
        slate = self._slate
        height = message.block.height if isinstance(message, messages.Proposal) else message.height
        if isinstance(message, messages.Proposal):
            self._context.links.arrivals.pop(peer, None)
        if height > slate.height:
            self._catch_up.claim(peer, height - 1)
            is_bulk = isinstance(message, messages.Proposal)
            crowded = (
                is_bulk and sum(kind is messages.Proposal for _, kind in self._early) >= _EARLY_PROPOSALS
            )
            if height == slate.height + 1 and not crowded:
                self._early[peer, type(message)] = message
        # A follower recovers too, and can already cause a block by passing on a transaction.
        is_heard = peer in self.committee.stakes or isinstance(message, messages.Nudge)
        if height != slate.height or not is_heard:
            return
        match message:
            case messages.Proposal():
                slate.supply.on_proposal(now, peer, message)
            case messages.Notice():
                slate.on_notice(now, peer, message)
            case messages.Nudge():
                slate.nudged = True

    def _on_blocks(self, now: int, peer: bytes, message: messages.Blocks) -> None:
        """It stops at the first block that is not known to be final, so it costs no more than it gains."""
        context, catch_up, anchor, committee = self._context, self._catch_up, message.anchor, self.committee
        context.links.arrivals.pop(peer, None)
        if self._mender is not None:
            self._mender.on_blocks(now, peer, message)
        blocks = [block for block in message.blocks if block.height >= self.height]
        if not blocks or blocks[0].height != self.height:
            return
        run: Iterable[Hashed] = map(self._chain.hashed, blocks)
        if anchor is not None and not catch_up.proves(anchor, run := list(run)):
            return
        for hashed in run:
            supply = self._slate.supply
            if anchor is None and hashed.hash != catch_up.confirmed:
                if supply.fetcher.was_asked(peer, hashed.hash) or catch_up.hurried:
                    supply.offer(hashed)
                return
            self._slate.note_behind(now)
            known = supply.candidates.blocks.get(hashed.hash)
            if known is None:
                if hashed.block.pruned_ids and not catch_up.takes_bare(now):
                    return
                if not supply.is_valid(hashed, final=True):
                    return
            self._finalize(now, known or hashed, fetched=True)
        if anchor is not None and anchor.header is None and catch_up.is_proof(committee):
            self._chain.keep_seal(anchor.seal)

    def _finalize(self, now: int, hashed: Hashed, *, fetched: bool) -> None:
        context, chain, voted = self._context, self._chain, self._slate.voting
        self._agreement.finish(now, hashed.hash)
        chain.append(hashed)
        self._forwarder.on_final(hashed.ids)
        context.gauge.fade()
        if chain.previous is not None:
            self.pool.change = None
            context.links.change_set(chain.committee)
            self._recovery = self._recovery and Recovery(context)
            self._beat_at = min(self._beat_at, now + context.slot)
        self._catch_up.hurried = fetched
        self._catch_up.bare &= fetched and not hashed.block.transactions
        self._catch_up.begin()
        self._begin(now, forgetful=self._recovery is not None)
        if listeners := list(context.links.guests | context.links.following):
            context.multicast(listeners, messages.Finals(chain.tip, (hashed.hash,), chain.tip))
        if voted != self._slate.voting:
            context.multicast(context.links.everyone(), self._tip())
        early, self._early = self._early, {}
        for (peer, _), message in early.items():
            self._at_its_height(now, peer, message)

    def _decided(self) -> Hashed | None:
        """A block that is known to be final is taken whatever our application says of it."""
        block = self._agreement.decided or self._catch_up.confirmed
        return None if block is None else self._slate.candidates.blocks.get(block)

    def _advance(self, now: int) -> bool:
        """Let each part do what is due, and set its timers. Returns whether a seal was completed."""
        while hashed := self._decided():
            self._finalize(now, hashed, fetched=False)
        if now >= self._beat_at:
            self._beat(now)
        self._timers.clear(Timer.BEAT, self._beat_at)
        if self._recovery is not None:
            self._recover(self._recovery)
        self._sealer.advance(now)
        sealed = self._sealer.gatherer.take_news()
        if sealed:
            self._server.on_sealed()
            self._timers.set(Timer.AGAIN, now)
        if self.states is not None:
            sealed |= self.states.advance(now)
        slate = self._slate
        slate.advance(now)
        if self._catch_up.confirmed is not None:
            slate.note_behind(now)
        if slate.voting:
            self._agreement.advance(now)
        self._forwarder.advance(slate)
        if self._decided():
            self._timers.set(Timer.AGAIN, now)
        else:
            self._catch_up.advance(now, slate)
        if self._mender is not None:
            self._mender.advance(now)
        for agreement in self._agreements.values():
            agreement.tidy(now)
        return sealed

    def _recover(self, recovery: Recovery) -> None:
        if not recovery.is_over:
            recovery.advance()
            return
        self._recovery, self._chain.saving().recovered = None, True
        slate = self._slate
        slate.voting = self._context.me in self.committee.stakes
        slate.began = slate.turns = None
        self._context.multicast(self._context.links.everyone(), self._tip())

    def _beat(self, now: int) -> None:
        """Once a slot, even when idle: repair what links may have lost, a few peers at a time."""
        context, keys = self._context, self.committee.keys
        self._beat_at = now + context.slot
        self._next_told += _TIPS_PER_SLOT
        members = dict.fromkeys(keys[(self._next_told + step) % len(keys)] for step in range(_TIPS_PER_SLOT))
        context.multicast([*filter(context.links.__contains__, members), *context.links.guests], self._tip())
        context.gauge.fade()
        self._forwarder.repair(self._slate)
        self._slate.supply.inquire_again()
        self._refusals.tidy()
        if self._recovery is not None:
            self._recovery.repeat()
        if len(keys) <= CENSUS_LIMIT and self._slate.voting:
            # So that proofs can be served while the others are down. A large set seals only when asked.
            self._sealer.keep_up()
        if self.states is not None and (len(keys) <= CENSUS_LIMIT or not self._slate.voting):
            # A follower with links to few validators learns only from a seal that it has diverged.
            self.states.want(self.states.comparer.height)
