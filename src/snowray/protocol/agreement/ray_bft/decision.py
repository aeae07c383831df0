"""Consensus at one height: what to vote for, when to want the next view, and whom to tell.

The ballot decides what is safe. This decides only what a validator does with the freedom that it leaves.
Labels such as W1 cite the steps of docs/rules/spec-ray-bft.md.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import msgspec

from snowray.protocol.agreement.ray_bft.ballot import Ballot, Promise, Tally
from snowray.protocol.agreement.ray_bft.leading import Leading, block_time, leader_of
from snowray.protocol.agreement.ray_bft.listening import Listening
from snowray.protocol.agreement.ray_bft.messages import MAX_VIEW, Answer, Report, Vote
from snowray.protocol.agreement.ray_bft.rule import minority
from snowray.protocol.agreement.ray_bft.sampler import Sampler
from snowray.protocol.blocks.slate import Slate
from snowray.protocol.chain.digests import Hashed
from snowray.protocol.context import Context
from snowray.protocol.storage import Undecided
from snowray.protocol.timers import Timer
from snowray.protocol.wire.messages import encode

MOST_AHEAD_MS = 10_000
"""How far a block's time may be ahead of our own clock."""

_read_promise = msgspec.msgpack.Decoder(Promise).decode


class Decision:
    def __init__(
        self, context: Context, slate: Slate, listening: Listening, tally: Tally, *, forgetful: bool
    ) -> None:
        self.height = slate.height
        self.slate = slate
        self.ballot = Ballot(tally, self.height, context.crypto, forgetful=forgetful)
        self.leading = Leading(context, slate, self.ballot, self._would_prevote)
        self.sampler = Sampler(context, self.ballot, listening)
        self.late = False
        self.late_peers: dict[bytes, int] = {}
        """When each member last said that it is late."""
        self.views_entered = 0
        self.prevoted_at: int | None = None
        """In this view."""
        self._context = context
        self._listening = listening
        self._entered_at = 0
        self._precommitted: Hashed | None = None
        self._voted: set[bytes] = set()
        self._awaited: list[bytes] = []
        """The proposers and leaders that have been given time."""
        self._told: tuple[object, ...] | None = None if forgetful else (0, None, None, False)
        self._repeat_at = self._repeats = 0
        if forgetful:
            slate.abstaining.add(context.me)

    def restore(self, now: int, undecided: Undecided) -> None:
        promise = _read_promise(undecided.record)
        self.ballot.restore(now, promise)
        self._voted = {vote.block for vote in (promise.prevote, promise.precommit) if vote is not None}
        self._precommitted, self.slate.nudged = undecided.hold, True
        if undecided.hold is not None:
            self.slate.supply.adopt(undecided.hold)
        if promise.view:
            self._on_entering(now)

    def on_answer(self, now: int, member: bytes, answer: Answer) -> bool:
        """Returns whether there is something new to act on."""
        slate = self.slate
        is_news = self.ballot.hear(now, member, answer)
        vote = answer.prevote or answer.precommit
        if (block := answer.final if vote is None else vote.block) != slate.backed and block is not None:
            is_news |= slate.candidates.note_name(member, block)
            is_news |= self.ballot.prevote is None and block in slate.candidates.accepted
        if answer.late or answer.sits_out or answer.signature:
            is_news |= self._note_trouble(now, member, answer)
        if slate.began is None and slate.voting and (block is not None or answer.late):
            slate.nudged = is_news = True
        return is_news or member in self._listening.watchers

    def _note_trouble(self, now: int, member: bytes, answer: Answer) -> bool:
        if answer.late:
            self.late_peers[member] = now
        if answer.final is not None and answer.signature is not None:
            self.leading.on_final(member, answer.final, answer.signature)
            return True
        is_new = answer.sits_out and member not in self.slate.abstaining
        if is_new:
            self.slate.abstaining.add(member)
        return is_new

    def answer(self, now: int) -> Answer | None:
        """None while there is nothing to say."""
        ballot = self.ballot
        has_news = ballot.prevote or ballot.promise.precommit or ballot.sits_out or self.late
        return ballot.answer(now, late=self.late) if has_news and self.slate.voting else None

    def advance(self, now: int) -> None:
        """It votes before it moves on, because the same answers often allow both."""
        context, ballot, slate = self._context, self.ballot, self.slate
        if slate.began is None and (slate.supply.notices or ballot.wants):
            slate.nudged = True
            context.timers.set(Timer.AGAIN, now)
        if slate.leader is not None:
            self.leading.advance(now, slate.leader, self._view_time())
        if ballot.may_prevote and (hashed := self._choose(now)) is not None:
            self._prevote(now, hashed)
        if slate.leader is None:
            slate.share_work(now)
        if self._listening.watchers:
            self.sampler.advance(now)
        polled = ballot.to_precommit()
        if polled in slate.candidates.blocks:
            self._precommit(slate.candidates.blocks[polled])
        self._move_on(now)
        if ballot.unsynced:
            record = encode(ballot.promise)
            context.chain.saving().undecided = Undecided(self.height, self._precommitted, None, record)
        self._tell(now)
        self._fetch(now, polled)

    # Voting.

    def _choose(self, now: int) -> Hashed | None:
        slate, leading = self.slate, self.leading
        if self.ballot.view:
            led = None if leading.block is None else slate.candidates.blocks.get(leading.block)
            return led if led is not None and self._would_prevote(now, led, leading.reports) else None
        for hashed in (*slate.in_turn(), *self._in_others_turns()):
            if self._is_timely(now, hashed):
                return hashed
        own = slate.make_block(block_time(self._context, now)) if slate.is_our_turn else None
        if own is not None:
            slate.supply.publish(own)
        return own

    def _in_others_turns(self) -> Iterator[Hashed]:
        """Past f, an honest validator has seen its turn come. It may have known of work before us."""
        tally, accepted = self.ballot.tally, self.slate.candidates.accepted
        for vote, stake in tally.prevotes.stake.items():
            if vote.block in accepted and tally.committee.includes_honest(stake):
                yield accepted[vote.block]

    def _is_timely(self, now: int, hashed: Hashed) -> bool:
        context, time = self._context, hashed.block.time or 0
        if time <= context.wall(now) // 1000 + MOST_AHEAD_MS or time == context.chain.tip_time + 1:
            return True
        self.slate.candidates.object_to(hashed.hash, "has a time over ten seconds ahead of this node's clock")
        return False

    def _would_prevote(self, now: int, hashed: Hashed, reports: Sequence[Report]) -> bool:
        """After view 0, the verdict and the clock are waived for what an honest validator has passed."""
        block, tally, committee = hashed.hash, self.ballot.tally, self.ballot.tally.committee
        if block in self._voted or (block in self.slate.candidates.accepted and self._is_timely(now, hashed)):
            return True
        reporters = (one.key for one in reports if one.block == block)
        return (
            committee.includes_honest(tally.support(tally.prevotes, Vote(self.ballot.view, block)))
            or committee.includes_honest(committee.stake(reporters))
            or any(vote.block == block for vote in tally.with_quorum(tally.prevotes))
        )

    def _prevote(self, now: int, hashed: Hashed) -> None:
        self.ballot.cast_prevote(now, hashed.hash)
        self._voted.add(hashed.hash)
        self.slate.backed, self.prevoted_at = hashed.hash, now
        self.slate.supply.relay(hashed.hash)

    def _precommit(self, hashed: Hashed) -> None:
        self.ballot.cast_precommit(hashed.hash)
        self._voted.add(hashed.hash)
        self._precommitted = hashed
        self.slate.supply.relay(hashed.hash)

    # Views.

    def _move_on(self, now: int) -> None:
        ballot, tally = self.ballot, self.ballot.tally
        if self.slate.began is not None and ballot.wants == ballot.view and self._has_had_its_time(now):
            ballot.want(min(ballot.view + 1, MAX_VIEW))
        if not tally.wants:
            return
        ballot.want(tally.wanted_by(minority(tally.committee.total, tally.committee.terms)))
        self.late |= ballot.wants > 0
        if ballot.enter():
            self.views_entered += 1
            self._on_entering(now)
            self._context.timers.set(Timer.AGAIN, now)

    def _on_entering(self, now: int) -> None:
        slate = self.slate
        if slate.leader is not None and now >= self._entered_at + self._turn():
            self._awaited.append(slate.leader)
        slate.leader = leader_of(self.ballot.tally.committee, self.height, self.ballot.view)
        slate.backed, slate.nudged = None, True
        self.late, self._entered_at, self.prevoted_at = True, now, None
        self.leading.enter(now)

    def _turn(self) -> int:
        return min(self._context.gauge.turn, self._context.slot)

    def _view_time(self) -> int:
        return (self.ballot.view + 3) * self._turn() // 2

    def _has_had_its_time(self, now: int) -> bool:
        """W1. In view 0 it first becomes late, which is often enough to repair what was lost."""
        context, slate, leader = self._context, self.slate, self.slate.leader
        if leader is not None:
            links = context.links
            is_gone = leader in links.silent or leader in links.quiet or leader in self.ballot.tally.finals
            if self.leading.has_failed or (is_gone and self.leading.block is None):
                return True
            since, pushers = self._entered_at, self.leading.pushers()
            ends = (since if self.prevoted_at is None else self.prevoted_at) + self._view_time()
        elif self._is_hopeless():
            return True
        else:
            since, pushers = slate.began or 0, slate.awaited()
            relaying = context.relay_wait if slate.supply.notices else 0
            ends = since + context.slot + relaying
            if self.prevoted_at is not None:
                late_at = self.prevoted_at + relaying + self._turn() * (2 if self._listening.watchers else 1)
                self.late |= not context.timers.wait(Timer.STUCK, now, late_at)
                ends = late_at + self._turn()
        if context.timers.wait(Timer.VIEW, now, ends):
            return False
        return self.prevoted_at is not None or not context.awaits_arrival(now, pushers, since)

    def _is_hopeless(self) -> bool:
        """Whether those who sit out of view 0, or have prevoted rival blocks, leave the rest no quorum.

        One that has prevoted counts only by its prevote, or liars could count twice and end view 0 at will.
        """
        tally, slate = self.ballot.tally, self.slate
        if not slate.abstaining and len(tally.prevotes.stake) < 2:
            return False
        committee, stakes = tally.committee, tally.prevotes.stake.values()
        absent = slate.abstaining | self._context.links.silent
        out = committee.stake(absent.difference(tally.prevotes.of).difference(tally.finals))
        return not committee.can_move(committee.total - out - sum(stakes) + max(stakes, default=0))

    def mute(self, final: bytes) -> list[bytes]:
        """Those whose turn or view came before the final block, and who have said nothing at this height."""
        slate, tally = self.slate, self.ballot.tally
        hashed, turns = slate.candidates.blocks.get(final), []
        if self.ballot.view and slate.turns is not None:
            turns = [one for one in slate.turns.opened if one != slate.turns.current]
        elif hashed is not None and Vote(0, final) in tally.precommits.stake:
            order = tally.committee.proposers(self.height)
            ranked = (order[rank] for rank in range(len(tally.committee.keys)))
            turns = list(takewhile(hashed.block.proposer.__ne__, ranked))
        awaited = [one for one in (*turns, *self._awaited) if one != self._context.me]
        if not awaited:
            return awaited
        proposers = {one.block.proposer for one in slate.candidates.blocks.values()}
        voices = (
            proposers,
            tally.prevotes.of,
            tally.precommits.of,
            tally.finals,
            self.late_peers,
            slate.abstaining,
        )
        return [one for one in awaited if not any(one in some for some in voices)]

    # Telling and fetching.

    def _tell(self, now: int) -> None:
        """A late answer goes to everyone, and again after ever longer waits, up to a slot."""
        context, ballot = self._context, self.ballot
        said = (ballot.wants, ballot.prevote, ballot.promise.precommit, self.late)
        if said != self._told:
            self._repeats = 0
        elif not self.late or context.timers.wait(Timer.REPEAT, now, self._repeat_at):
            return
        peers = context.links.members() if self.late or self._told is None else self._listening.followers()
        context.multicast(peers, ballot.answer(now, late=self.late))
        self._told = said
        if self.late:
            self._repeat_at = now + min(self._turn() << self._repeats, context.slot)
            self._repeats = min(self._repeats + 1, 16)
            context.timers.set(Timer.REPEAT, self._repeat_at)

    def _fetch(self, now: int, polled: bytes | None) -> None:
        slate, ballot, tally = self.slate, self.ballot, self.ballot.tally
        wanted = dict.fromkeys(filter(None, (ballot.decided, polled, self.leading.block)))
        slate.supply.needed = (*wanted, slate.backed, self._precommitted and self._precommitted.hash)
        for block in wanted:
            if block not in slate.candidates.blocks and block not in slate.candidates.refused:
                votes = (*tally.prevotes.of.items(), *tally.precommits.of.items())
                holders = {member: None for member, vote in votes if vote.block == block}
                holders |= {member: None for member, final in tally.finals.items() if final == block}
                if slate.leader is not None and block == self.leading.block:
                    holders[slate.leader] = None
                slate.fetch(now, block, holders)
        if not ballot.view and ballot.prevote is None:
            for block in slate.candidates.wanted():
                if block not in wanted:
                    slate.fetch(now, block)
