"""Consensus at one height: answering those who ask, choosing what to lean to, and proposing.

The ballot decides what is safe. This decides only what a validator does with the freedom that it leaves.
"""

from collections.abc import Collection

from msgspec.structs import replace

from snowray.protocol.agreement.ray_async.ballot import DOUBTING, FINAL, HOLDING, LEANING, Ballot
from snowray.protocol.agreement.ray_async.guiding import Guidance, most_named
from snowray.protocol.agreement.ray_async.pacing import LateReplies, Pacer, Survey
from snowray.protocol.blocks.supply import Supply
from snowray.protocol.blocks.turns import Turns, first_proposer
from snowray.protocol.chain.digests import Hashed, proposal_text
from snowray.protocol.context import Context
from snowray.protocol.pool.pool import Pool
from snowray.protocol.storage import Undecided
from snowray.protocol.wire.messages import Advice, Block, Notice, Query, Reply, Stance


class Decision:
    def __init__(
        self, context: Context, pool: Pool, late: LateReplies, *, voting: bool, sampling: bool
    ) -> None:
        self.height = context.chain.tip + 1
        self.voting = voting
        self.ballot = Ballot(context.chain.committee, self.height, context.random_bits, sampling=sampling)
        self.pacer = Pacer(context, self.ballot)
        self.supply = Supply(context, pool, self.height)
        self.candidates = self.supply.candidates
        self.turns: Turns | None = None
        self.began: int | None = None
        """When we first knew of work."""
        self.nudged = False
        self._context = context
        self._pool = pool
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

    @property
    def needed(self) -> Collection[bytes | None]:
        """The candidates that must not give way to others."""
        return (self.ballot.block, self._proposal.hash if self._proposal else None)

    def restore(self, now: int, undecided: Undecided) -> None:
        self._proposal = undecided.proposal
        for hashed in filter(None, (undecided.proposal, undecided.hold)):
            self.candidates.add(hashed, ())
            self.ballot.lean(hashed.hash)
        if undecided.hold is not None:
            self.ballot.restore(now, undecided.hold.hash)

    def on_query(self, now: int, member: bytes, query: Query) -> None:
        self._askers[member] = query.poll
        if (
            query.block != self.ballot.block
            and query.block
            and self.candidates.note_name(member, query.block)
        ):
            self._context.wake = 0
        reply = self.ballot.answer(now, query.poll)
        if reply is not None:
            self._context.sends.append(((member,), reply))
            if reply.stance is HOLDING or reply.stance is FINAL:
                self._vouched.add(member)
            elif self._vouched:
                self._vouched.discard(member)

    def on_reply(self, now: int, member: bytes, reply: Reply) -> None:
        ballot, survey = self.ballot, self.pacer.survey
        stance = ballot.stance
        ballot.hear(now, member, reply)
        if reply.block != ballot.block:
            self.candidates.note_name(member, reply.block)
            self._context.wake = 0
        notable = survey is not None and survey.poll.id == reply.poll and survey.hear(now, member, reply)
        if notable or ballot.unsynced or ballot.stance is not stance:
            self._context.wake = 0

    def on_advice(self, now: int, member: bytes, advice: Advice) -> None:
        if self._guidance.hear(now, member, advice):
            self.candidates.note_name(member, advice.block)

    def on_notice(self, now: int, member: bytes, notice: Notice) -> None:
        if self.supply.on_notice(now, member, notice) and self.turns is not None:
            self.turns.await_relay(member)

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

    def awaited(self) -> list[bytes]:
        """The proposers whose blocks may be on their way to us."""
        if self.turns is not None:
            return list(self.turns.opened)[-4:]
        first = first_proposer(self._context, self.height, voting=self.voting)
        return [] if first is None else [first]

    def advance(self, now: int) -> None:
        """Do all that is due. It asks to be run again at once if it has changed something that it reads."""
        context, ballot = self._context, self.ballot
        if self.began is None and self._has_work():
            self.began, self.turns = now, Turns(context, self.height, now, voting=self.voting)
        elif not self.voting and not self._has_work():
            self.began = self.turns = None
        if self.turns is not None and ballot.block is None:
            self.turns.advance(now)
        if not self.voting:
            return
        stuck = self.began is not None and context.is_due(now, self.began + context.slot)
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
        sends, me = self._context.sends, self._context.me
        for asker, poll in self._askers.items():
            if asker not in self._vouched and asker != me:
                sends.append(((asker,), Reply(self.height, poll, FINAL, block)))
        if self.pacer.survey is not None:
            self._late.add(self.pacer.survey)

    def _has_work(self) -> bool:
        """A new set decides a height at once, so that those who have left can go.

        A block that we refuse is work too: those who lean to it can only turn if there is another.
        """
        pending = self._pool or self._pool.change or self._context.chain.previous
        return bool(pending or self.candidates.blocks or self.candidates.refused or self.nudged)

    def _save(self) -> None:
        record = self.ballot.record
        hold = None if record is None else self.candidates.blocks[record]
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
                context.sends.append(((asker,), reply))
        self._answer_self(now)

    def _ask_self(self, now: int, survey: Survey) -> None:
        if self._context.me in survey.poll.weights:
            self._askers[self._context.me] = survey.poll.id
            self._answer_self(now)
        self._context.wake = 0

    def _answer_self(self, now: int) -> None:
        me = self._context.me
        if me in self._askers and (reply := self.ballot.answer(now, self._askers[me])):
            self.on_reply(now, me, reply)

    def _choose(self, now: int, stuck: bool) -> None:
        block = self._favourite(now, stuck)
        if block is None and self.ballot.block is None and self.turns is not None:
            in_turn = (
                one for one in self.candidates.blocks.values() if one.block.proposer in self.turns.opened
            )
            first = next(in_turn, None)
            if first is None and self._context.me in self.turns.opened:
                first = self._propose()
            block = None if first is None else first.hash
        if block is not None and block != self.ballot.block:
            self._let_go = False
            self.ballot.lean(block)
            self.supply.relay(block)

    def _favourite(self, now: int, stuck: bool) -> bytes | None:
        """What a leaner turns to. At a stuck height it follows advice, as a balancer can steer polls."""
        checked, survey = self.candidates.blocks, self.pacer.survey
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
        """With nothing of our own, we take up the contents of a block that came ahead of its turn."""
        context, chain = self._context, self._context.chain
        handover = chain.handover()
        if chain.previous is not None and handover is None:
            return None
        transactions, change = self._pool.next_block(), self._pool.change
        if not transactions and change is None and self.candidates.blocks:
            early = next(iter(self.candidates.blocks.values())).block
            transactions, change = early.transactions, early.change
        witnesses = () if handover is None else handover.signatures
        block = Block(
            self.height, chain.tip_hash, context.me, chain.history.root, transactions, b"", change, witnesses
        )
        hashed = context.crypto.hash_block(chain.id, block)
        signed = replace(block, signature=context.crypto.sign(proposal_text(hashed)))
        self._proposal = hashed._replace(block=signed)
        self.candidates.add(self._proposal, ())
        self._save()
        self.supply.publish(self._proposal)
        return self._proposal

    def _work_in_slots(self, now: int) -> None:
        """A census in each slot, which also repairs lost queries and replies. The guide then advises."""
        context, slot = self._context, self._context.slot_at(now)
        context.is_due(now, (slot + 1) * context.slot - context.wall_offset)
        if slot != self._census_slot:
            if self.pacer.survey is not None:
                self._late.add(self.pacer.survey)
            self._census_slot = slot
            # The application may have failed for a while. Nobody proposes twice, so judge those blocks again.
            self.candidates.refused.clear()
            self._slot_census = self.pacer.draw(now, finalizing=False, census=True)
            self._ask_self(now, self._slot_census)
        census = self._slot_census
        if census is None or not self._guidance.is_ours_to_give(now):
            return
        has_all = census.heard >= census.reachable and all(
            block in self.candidates.blocks
            for block, weight in census.named.items()
            if 4 * weight > census.poll.size
        )
        if has_all or context.is_due(
            now, census.poll.drawn_at + min(2 * context.gauge.patience, context.slot // 2)
        ):
            self._guidance.give(now, census, self.candidates.blocks)
            if self._guidance.current(now) is not None:
                context.wake = 0

    def _fetch(self, now: int) -> None:
        """A query can overtake the proposal that it names, so the first block of a height is given time."""
        wanted, advice = self.candidates.wanted(), self._guidance.current(now)
        if advice and not (
            advice in wanted or advice in self.candidates.blocks or advice in self.candidates.refused
        ):
            wanted.append(advice)
        if wanted:
            context = self._context
            grace = min(context.gauge.patience, context.slot) // 2 if self.ballot.block is None else 0
            proposers = self.awaited()
            for block in wanted:
                self.supply.fetch(now, block, proposers, grace)
