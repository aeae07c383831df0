"""`ray-bft` as the machine sees it: each message goes to its height, and final heights answer the late."""

from collections import Counter
from collections.abc import Mapping

from snowray.protocol.agreement.interface import Agreement, Handler, Standing
from snowray.protocol.agreement.ray_bft.ballot import Tally
from snowray.protocol.agreement.ray_bft.decision import Decision
from snowray.protocol.agreement.ray_bft.listening import Listening
from snowray.protocol.agreement.ray_bft.messages import Answer, Ask, Follow, Lead, Report
from snowray.protocol.agreement.ray_bft.rule import minority
from snowray.protocol.blocks.catchup import CatchUp
from snowray.protocol.blocks.slate import Slate
from snowray.protocol.chain.digests import final_text
from snowray.protocol.context import Context
from snowray.protocol.storage import Undecided

_EARLY_LEADS = 4
_LEAST_RISE = 20_000


class _LastHeight:
    """Those who are still deciding it may need our final answer to want their view."""

    def __init__(self, height: int, tally: Tally, wants: int) -> None:
        self.height = height
        self.tally = tally
        self.wants = wants
        self.signature: bytes | None = None


class RayBft(Agreement):
    def __init__(self, context: Context, catch_up: CatchUp) -> None:
        super().__init__(context, catch_up)
        self._chain = context.chain
        self._quiet = context.links.quiet
        self._listening = Listening(context)
        self._decision: Decision | None = None
        self._conflicts: Counter[bytes] = Counter()
        self._view_changes = 0
        self._early: dict[tuple[bytes, type], Answer | Report | Lead] = {}
        """What each peer has last sent for the height after ours."""
        self._reply: tuple[list[bytes], Answer] | None = None
        """The last reply to a sample's question, and those who get it."""
        deciders = self._chain.previous or self._chain.committee
        self._last = _LastHeight(self._chain.tip, Tally(deciders, self._conflicts), 0)

    def handlers(self) -> Mapping[type, Handler]:
        return {
            Answer: self._on_answer,
            Ask: self._on_ask,
            Follow: self._on_follow,
            Report: self._on_view_change,
            Lead: self._on_view_change,
        }

    def begin(self, now: int, slate: Slate, *, forgetful: bool) -> None:
        tally = Tally(self._chain.committee, self._conflicts)
        self._decision = Decision(self._context, slate, self._listening, tally, forgetful=forgetful)
        if self._early:
            early, self._early, handlers = self._early, {}, self.handlers()
            for (peer, kind), message in early.items():
                handlers[kind](now, peer, message)

    def restore(self, now: int, undecided: Undecided) -> None:
        if self._decision is not None:
            self._decision.restore(now, undecided)

    def _on_answer(self, now: int, peer: bytes, answer: Answer) -> bool:
        decision = self._decision
        if self._quiet:
            self._quiet.discard(peer)
        if decision is not None and answer.height == decision.height:
            if peer not in self._chain.committee.stakes:
                return False
            confirmed = answer.final is not None and self._catch_up.report(peer, answer.final)
            return decision.on_answer(now, peer, answer) or confirmed
        if answer.height > self._chain.tip:
            return self._keep_early(peer, answer)
        self._on_old_answer(peer, answer)
        return False

    def _keep_early(self, peer: bytes, message: Answer | Report | Lead) -> bool:
        kind = type(message)
        is_crowded = kind is Lead and sum(one is Lead for _, one in self._early) >= _EARLY_LEADS
        if message.height == self._chain.tip + 2 and not is_crowded:
            self._early[peer, kind] = message
        return self._catch_up.claim(peer, message.height - 1)

    def _on_old_answer(self, peer: bytes, answer: Answer) -> None:
        context, last, height = self._context, self._last, answer.height
        hearing = self._listening.hearings.get(height)
        tally = last.tally if height == last.height else hearing and hearing.tally
        if tally is not None and peer in tally.committee.stakes:
            tally.hear(peer, answer)
        if answer.wants > last.wants and height == last.height:
            # W2 is the only rule that moves a final answer's view.
            committee = last.tally.committee
            wanted = last.tally.wanted_by(minority(committee.total, committee.terms))
            if wanted > last.wants:
                last.wants = wanted
                linked = [member for member in committee.keys if member in context.links]
                context.multicast(linked, self._final_answer(height, signed=True))
                return
        if answer.late and answer.final is None:
            context.send(peer, self._final_answer(height, signed=True))
            if height < self._chain.tip:
                context.tell_finals(peer, height)

    def _final_answer(self, height: int, *, signed: bool, block: bytes | None = None) -> Answer:
        chain, last = self._chain, self._last
        block, is_last = block or chain.hashes(height, 1)[0], height == last.height
        signature = last.signature if is_last else None
        if signed and signature is None:
            signature = self._context.crypto.sign(
                final_text(chain.id, chain.set_number(height), height, block)
            )
            if is_last:
                last.signature = signature
        return Answer(
            height, last.wants if is_last else 0, final=block, signature=signature if signed else None
        )

    def _on_ask(self, now: int, peer: bytes, ask: Ask) -> bool:
        """A vote that comes later could not count in that sample, so nothing is owed."""
        decision, sends, reply = self._decision, self._context.post.sends, self._reply
        if ask.height <= self._chain.tip:
            self._context.send(peer, self._final_answer(ask.height, signed=False))
        elif decision is None or ask.height != decision.height:
            return self._catch_up.claim(peer, ask.height - 1)
        elif peer not in self._context.links:
            pass
        elif sends and sends[-1] is reply and reply[1].height == ask.height:
            # Questions come in hundreds. Those of one step share one answer, which is encoded once.
            reply[0].append(peer)
        elif answer := decision.answer(now):
            self._reply = ([peer], answer)
            sends.append(self._reply)
        return False

    def _on_follow(self, now: int, peer: bytes, follow: Follow) -> bool:
        self._listening.on_follow(peer, follow)
        if follow.on:
            self._tell_one(now, peer)
        return False

    def _tell_one(self, now: int, peer: bytes) -> None:
        if self._decision is not None and (answer := self._decision.answer(now)) is not None:
            self._context.send(peer, answer)

    def _on_view_change(self, now: int, peer: bytes, message: Report | Lead) -> bool:
        decision = self._decision
        if isinstance(message, Lead):
            self._context.links.arrivals.pop(peer, None)
        if decision is None or message.height != decision.height:
            return self._keep_early(peer, message)
        if peer not in self._chain.committee.stakes or not decision.slate.voting:
            return False
        if isinstance(message, Lead):
            decision.leading.on_lead(message)
        else:
            decision.leading.on_report(now, peer, message)
        return True

    def on_link(self, now: int, peer: bytes, *, up: bool) -> None:
        self._listening.on_link(peer)
        for kind in (Answer, Report, Lead):
            self._early.pop((peer, kind), None)
        if up and peer in self._chain.committee.stakes:
            self._tell_one(now, peer)

    def synced(self, now: int) -> bool:
        if self._decision is not None and self._decision.ballot.unsynced:
            self._decision.ballot.synced(now)
        return False

    def advance(self, now: int) -> None:
        if self._decision is not None:
            self._listening.choose()
            self._decision.advance(now)

    def tidy(self, now: int) -> None:
        self._listening.tidy(now)

    @property
    def decided(self) -> bytes | None:
        return None if self._decision is None else self._decision.ballot.decided

    def finish(self, now: int, block: bytes) -> None:
        """Followers that have our precommit for the block need no more. The late get a signature."""
        context, decision, self._decision = self._context, self._decision, None
        if decision is None:
            return
        ballot, height = decision.ballot, decision.height
        self._last = _LastHeight(height, ballot.tally, ballot.wants)
        self._view_changes += decision.views_entered
        self._quiet.update(decision.mute(block))
        self._quiet.difference_update(one.block.proposer for one in decision.slate.candidates.blocks.values())
        if not decision.slate.voting:
            return
        late = (
            context.links.members()
            if decision.late
            else [*filter(context.links.__contains__, decision.late_peers)]
        )
        if late:
            context.multicast(late, self._final_answer(height, signed=True, block=block))
        answer, precommit = self._final_answer(height, signed=False, block=block), ballot.promise.precommit
        if not decision.late and (precommit is None or precommit.block != block):
            context.multicast(self._listening.followers(), answer)
        # One that only caught up has not listened, and would take everyone for a dissenter.
        if ballot.prevote is not None or precommit is not None:
            ballot.tally.hear(context.me, answer)
            self._measure(now, decision, block)

    def _measure(self, now: int, decision: Decision, block: bytes) -> None:
        """From a prevote to finality is two delays, and so is a sample. A loss is no slow link."""
        gauge, sample = self._context.gauge, decision.sampler.finalizing
        since = decision.prevoted_at if sample is None else sample.drawn_at
        if since is not None:
            most = 2 * gauge.round_trip + _LEAST_RISE if decision.late else self._context.slot
            gauge.note_round_trip(min(now - since, most, self._context.slot))
        drawn = {} if sample is None else sample.weights
        self._listening.hear_out(now, decision.height, block, decision.ballot.tally, drawn)

    def standing(self, now: int, silent: float) -> Standing:
        context, estimator, decision = self._context, self._context.gauge.estimator, self._decision
        estimate, bound = (
            silent + (1 - silent) * one for one in (estimator.estimate, estimator.upper_bound())
        )
        if decision is None:
            return Standing(estimate, max(bound, estimate))
        heard, began, committee = None, decision.slate.began, self._chain.committee
        if decision.late and began is not None and now - began >= 2 * context.slot:
            # The moving average learns nothing in a halt. Everyone who can help is late too, and says so.
            recent = {peer for peer, at in decision.late_peers.items() if now - at <= 2 * context.slot}
            speaking = (recent | decision.ballot.tally.finals.keys() | {context.me}) - context.links.silent
            heard = committee.stake(speaking) / committee.total
            estimate = max(estimate, 1 - heard)
        views = (decision.ballot.view, self._view_changes + decision.views_entered)
        return Standing(estimate, max(bound, estimate), heard, *views, dict(self._conflicts))
