"""Consensus at one height: answering those who ask, choosing what to lean to, and proposing.

The ballot decides what is safe. This decides only what a validator does with the freedom that it leaves.
"""

from snowray.protocol.agreement.ray_async.ballot import DOUBTING, FINAL, HOLDING, LEANING, Ballot
from snowray.protocol.agreement.ray_async.guiding import Guidance, most_named
from snowray.protocol.agreement.ray_async.messages import Advice, Query, Reply, Stance
from snowray.protocol.agreement.ray_async.pacing import LateReplies, Pacer, Survey
from snowray.protocol.blocks.slate import Slate
from snowray.protocol.chain.digests import Hashed
from snowray.protocol.context import Context
from snowray.protocol.storage import Undecided
from snowray.protocol.timers import Timer


class Decision:
    """Its handlers return whether there is something new to act on."""

    def __init__(self, context: Context, slate: Slate, late: LateReplies, *, sampling: bool) -> None:
        self.height = slate.height
        self.ballot = Ballot(context.chain.committee, self.height, context.random_bits, sampling=sampling)
        self.pacer = Pacer(context, self.ballot)
        self.slate = slate
        self._candidates = slate.candidates
        self._context = context
        self._late = late
        self._guidance = Guidance(context, self.height)
        self._askers: dict[bytes, bytes] = {}
        """Each asker's latest poll, which is told of every change in our answer."""
        self._vouched: set[bytes] = set()
        self._told: tuple[Stance | None, bytes | None, bytes | None] = (None, None, None)
        self._proposal: Hashed | None = None
        self._census_slot: int | None = None
        self._slot_census: Survey | None = None
        self._let_go = False
        self._holders: dict[bytes, bytes] = {}
        """Those who have said that they are bound to another block than ours, and to which."""

    def restore(self, now: int, undecided: Undecided) -> None:
        self._proposal = undecided.proposal
        for hashed in filter(None, (undecided.proposal, undecided.hold)):
            self.slate.supply.adopt(hashed)
            self.lean(hashed.hash)
        if undecided.hold is not None:
            self.ballot.restore(now, undecided.hold.hash)

    def lean(self, block: bytes) -> None:
        self.ballot.lean(block)
        self.slate.backed = block
        self.slate.supply.needed = (block, self._proposal.hash if self._proposal else None)

    def on_query(self, now: int, member: bytes, query: Query) -> bool:
        self._askers[member] = query.poll
        reply = self.ballot.answer(now, query.poll)
        if reply is not None:
            self._context.post.sends.append(((member,), reply))
            if reply.stance is HOLDING or reply.stance is FINAL:
                self._vouched.add(member)
            elif self._vouched:
                self._vouched.discard(member)
        block = query.block
        return block != self.ballot.block and block is not None and self._candidates.note_name(member, block)

    def on_reply(self, now: int, member: bytes, reply: Reply) -> bool:
        ballot, survey = self.ballot, self.pacer.survey
        stance, is_other = ballot.stance, reply.block != ballot.block
        ballot.hear(now, member, reply)
        if is_other:
            self._candidates.note_name(member, reply.block)
            if reply.stance is not LEANING:
                self._holders[member] = reply.block
        notable = survey is not None and survey.poll.id == reply.poll and survey.hear(now, member, reply)
        return is_other or notable or ballot.unsynced or ballot.stance is not stance

    def on_advice(self, now: int, member: bytes, advice: Advice) -> None:
        if self._guidance.hear(now, member, advice):
            self._candidates.note_name(member, advice.block)

    def on_link(self, peer: bytes, *, up: bool) -> None:
        """A query stands only for the link that it came over."""
        self._askers.pop(peer, None)
        survey = self.pacer.survey
        if up and survey is not None and peer in survey.poll.weights:
            self._context.send(peer, survey.query)

    def synced(self, now: int) -> None:
        doubted = self.ballot.stance is DOUBTING
        self.ballot.synced(now)
        self._let_go |= doubted and self.ballot.stance is LEANING

    def advance(self, now: int) -> None:
        """Do all that is due. It asks to be run again at once if it has changed something that it reads."""
        context, ballot, began = self._context, self.ballot, self.slate.began
        stuck = began is not None and not context.timers.wait(Timer.STUCK, now, began + context.slot)
        if self._holders:
            self._waive()
        if ballot.may_turn:
            self._choose(now, stuck)
        self._tell(now)
        if ballot.stance is FINAL:
            return
        if stuck:
            self._work_in_slots(now)
        if survey := self.pacer.next_poll(now, stuck=stuck):
            self._ask_self(now, survey)
        self._fetch(now)
        if ballot.unsynced:
            self._save()

    def finish(self, block: bytes) -> None:
        """The height is final. An asker that we have vouched to needs no repeat."""
        sends, me = self._context.post.sends, self._context.me
        for asker, poll in self._askers.items():
            if asker not in self._vouched and asker != me:
                sends.append(((asker,), Reply(self.height, poll, FINAL, block)))
        if self.pacer.survey is not None:
            self._late.add(self.pacer.survey)

    def _waive(self) -> None:
        """An honest holder may never let go, so a refusal of its block would halt the chain for good."""
        candidates, committee = self._candidates, self._context.chain.committee
        for block in [block for block in candidates.blocks if block not in candidates.accepted]:
            holders = (member for member, held in self._holders.items() if held == block)
            if committee.includes_honest(committee.stake(holders)):
                candidates.accept(block)

    def _save(self) -> None:
        record = self.ballot.record
        hold = None if record is None else self._candidates.blocks[record]
        self._context.chain.saving().undecided = Undecided(self.height, hold, self._proposal)

    def _tell(self, now: int) -> None:
        ballot, context = self.ballot, self._context
        answer = (ballot.stance, ballot.block, ballot.hold)
        if answer == self._told or ballot.stance is FINAL:
            return
        self._told = answer
        self._vouched.clear()
        for asker, poll in self._askers.items():
            if asker != context.me and (reply := ballot.answer(now, poll)):
                context.post.sends.append(((asker,), reply))
        self._answer_self(now)

    def _ask_self(self, now: int, survey: Survey) -> None:
        if self._context.me in survey.poll.weights:
            self._askers[self._context.me] = survey.poll.id
            self._answer_self(now)
        self._context.timers.set(Timer.AGAIN, now)

    def _answer_self(self, now: int) -> None:
        me = self._context.me
        reply = self.ballot.answer(now, self._askers[me]) if me in self._askers else None
        if reply is not None and self.on_reply(now, me, reply):
            self._context.timers.set(Timer.AGAIN, now)

    def _choose(self, now: int, stuck: bool) -> None:
        block = self._favourite(now, stuck)
        if block is None and self.ballot.block is None:
            first = next(self.slate.in_turn(), None)
            if first is None and self.slate.is_our_turn:
                first = self._propose()
            block = None if first is None else first.hash
        if block is not None and block != self.ballot.block:
            self._let_go = False
            self.lean(block)
            self.slate.supply.relay(block)

    def _favourite(self, now: int, stuck: bool) -> bytes | None:
        """What a leaner turns to. At a stuck height it follows advice, as a balancer can steer polls."""
        checked, survey = self._candidates.accepted, self.pacer.survey
        advice = self._guidance.current(now)
        if advice in checked and (stuck or self._let_go):
            self._let_go = False
            return advice
        if survey is None or (stuck and not self._let_go and self.ballot.block is not None):
            return None
        best = most_named(survey.named, checked)
        if best is None or best == self.ballot.block:
            return None
        return best if 2 * survey.named[best] > survey.poll.size or self.pacer.has_had_its_time(now) else None

    def _propose(self) -> Hashed | None:
        self._proposal = self.slate.make_block()
        if self._proposal is not None:
            self._save()
            self.slate.supply.publish(self._proposal)
        return self._proposal

    def _work_in_slots(self, now: int) -> None:
        """A census in each slot, which also repairs lost queries and replies. The guide then advises."""
        context, slot = self._context, self._context.slot_at(now)
        context.timers.set(Timer.SLOT, (slot + 1) * context.slot - context.timers.wall_offset)
        if slot != self._census_slot:
            if self.pacer.survey is not None:
                self._late.add(self.pacer.survey)
            self._census_slot = slot
            self._slot_census = self.pacer.draw(now, finalizing=False, census=True)
            self._ask_self(now, self._slot_census)
        census = self._slot_census
        if census is None or not self._guidance.is_ours_to_give(now):
            return
        has_all = census.heard >= census.reachable and all(
            block in self._candidates.accepted
            for block, weight in census.named.items()
            if 4 * weight > census.poll.size
        )
        due = census.poll.drawn_at + min(2 * context.gauge.patience, context.slot // 2)
        if has_all or not context.timers.wait(Timer.ADVICE, now, due):
            self._guidance.give(now, census, self._candidates.accepted)
            if self._guidance.current(now) is not None:
                context.timers.set(Timer.AGAIN, now)

    def _fetch(self, now: int) -> None:
        wanted, advice = self._candidates.wanted(), self._guidance.current(now)
        if advice and not (
            advice in wanted or advice in self._candidates.blocks or advice in self._candidates.refused
        ):
            wanted.append(advice)
        for block in wanted:
            self.slate.fetch(now, block)
