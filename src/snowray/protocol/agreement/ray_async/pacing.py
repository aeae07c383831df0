"""When to poll, and how widely. Any choice is safe: a poor one costs only time and messages.

On first naming a block, a validator polls for the hold test. The repeat replies to that poll show who has
begun to hold. When nearly all that should have, it waits a moment and draws the poll that should finalize.
"""

from snowray.protocol.agreement.gauge import sample_size
from snowray.protocol.agreement.ray_async.ballot import (
    DOUBTING,
    FINAL,
    HOLDING,
    NAMING,
    VOUCHING,
    Ballot,
    Poll,
)
from snowray.protocol.agreement.ray_async.messages import Query, Reply
from snowray.protocol.context import Context
from snowray.protocol.host import PollRecord
from snowray.protocol.timers import Timer

_RIPE = 0.75
"""The part of the expected margin that must be seen to hold before a poll that vouches by age is drawn."""
_MOST_DOUBLINGS = 10


class Survey:
    """What the latest replies to one poll say. It outlives its height, so that late replies count."""

    def __init__(self, ballot: Ballot, poll: Poll, reachable: int, *, finalizing: bool) -> None:
        self.poll = poll
        self.height = ballot.height
        self.block = ballot.block
        self.query = Query(ballot.height, poll.id, ballot.block)
        self.finalizing = finalizing
        self.doubting = ballot.stance is DOUBTING
        self.reachable = reachable
        """The weight that was asked, being linked."""
        self.named: dict[bytes, int] = {}
        self.heard = 0
        self.firm = 0
        """The weight that holds our block, or has it final."""
        self.ripe = 0
        """The firm weight past which the next poll should finalize."""
        self.round_trip: int | None = None
        self.changed_at = poll.drawn_at
        self._said: dict[bytes, bytes] = {}
        self._firm: set[bytes] = set()

    def hear(self, now: int, peer: bytes, reply: Reply) -> bool:
        """Returns whether the pacer should look again."""
        weight, block, notable = self.poll.weights.get(peer), reply.block, False
        if weight is None:
            return False
        said = self._said.get(peer)
        if said != block:
            self._said[peer], self.changed_at = block, now
            self.named[block] = self.named.get(block, 0) + weight
            if said is not None:
                self.named[said] -= weight
            else:
                self.heard += weight
                notable = self.heard >= self.reachable
                if self.round_trip is None and 4 * self.heard > 3 * self.reachable:
                    self.round_trip = now - self.poll.drawn_at
        if block != self.block:
            return True
        if (reply.stance is HOLDING or reply.stance is FINAL) and peer not in self._firm:
            self._firm.add(peer)
            self.firm += weight
            self.changed_at = now
            return notable or self.firm - weight <= self.ripe < self.firm
        return notable

    def record(self) -> PollRecord | None:
        if self.block is None:
            return None
        agree, poll = self.named.get(self.block, 0), self.poll
        return PollRecord(self.height, self.block, poll.sample is None, poll.size, agree, self.heard - agree)


class Pacer:
    """Draws the polls of one height."""

    def __init__(self, context: Context, ballot: Ballot) -> None:
        self.survey: Survey | None = None
        """Of the latest poll."""
        self._context = context
        self._ballot = ballot
        self._retries = 0
        self._ripe_at: int | None = None

    def has_had_its_time(self, now: int) -> bool:
        """Whether the latest poll has, with more time while replies still come and after each retry."""
        survey, context = self.survey, self._context
        if survey is None:
            return False
        patience = min(context.gauge.patience << min(self._retries, _MOST_DOUBLINGS), context.slot // 3)
        quiet = min(survey.changed_at + patience // 2, survey.poll.drawn_at + 2 * patience)
        return not context.timers.wait(Timer.POLL, now, max(survey.poll.drawn_at + patience, quiet))

    def next_poll(self, now: int, *, stuck: bool) -> Survey | None:
        """Draw one if it is due. A stuck height gets censuses, and leaves retries to the slots."""
        survey, ballot = self.survey, self._ballot
        if ballot.block is None or ballot.unsynced:
            return None
        if (
            survey is None
            or survey.block != ballot.block
            or (ballot.stance is DOUBTING and not survey.doubting)
        ):
            return self.draw(now, finalizing=False, census=stuck)
        if self._is_ripe(now, survey, stuck):
            self._retries += survey.finalizing
            return self.draw(now, finalizing=True, census=stuck)
        if not stuck and self.has_had_its_time(now):
            self._retries += 1
            return self.draw(now, finalizing=survey.firm / survey.poll.size > ballot.bars[VOUCHING].share)
        return None

    def _is_ripe(self, now: int, survey: Survey, stuck: bool) -> bool:
        if self._ripe_at is None:
            if survey.firm <= survey.ripe:
                return False
            # A poll that should have finalized is repeated early only once, when nothing more can come.
            if survey.finalizing and (survey.heard < survey.reachable or self._retries or stuck):
                return False
            by_age = self._context.chain.committee.terms.sampling
            self._ripe_at = now + (self._context.gauge.moment if by_age else 0)
        return not self._context.timers.wait(Timer.POLL, now, self._ripe_at)

    def draw(self, now: int, *, finalizing: bool, census: bool = False) -> Survey:
        context, ballot, committee = self._context, self._ballot, self._context.chain.committee
        silent, draws, support = context.links.silent, None, 1.0
        if committee.terms.sampling:
            support = 1 - max(context.gauge.dissent(), context.links.silent_stake / committee.total)
        if ballot.may_sample and not census:
            test = VOUCHING if finalizing else NAMING
            level, scale = ballot.threshold(test, ballot.samples), 1 << min(self._retries, _MOST_DOUBLINGS)
            draws = sample_size(committee, support, ballot.bars[test].share, level, scale)
        poll = ballot.draw(now, draws)
        asked = [peer for peer in poll.weights if peer not in silent]
        reachable = sum(map(poll.weights.__getitem__, asked))
        survey = self.survey = Survey(ballot, poll, reachable, finalizing=finalizing)
        survey.ripe, self._ripe_at = self._ripe_weight(survey, support), None
        context.multicast([peer for peer in asked if peer != context.me], survey.query)
        return survey

    def _ripe_weight(self, survey: Survey, support: float) -> int:
        """After a census the holds that were heard vouch by number, so just enough of them will do."""
        bar, poll = self._ballot.bars[VOUCHING], survey.poll
        if poll.sample is None:
            return bar.stake
        expected = min(support, survey.reachable / poll.size)
        return int(poll.size * (bar.share + _RIPE * max(0.0, expected - bar.share)))


class LateReplies:
    """Feeds the gauge a poll only after its late replies have had time. Early exits would inflate it."""

    def __init__(self, context: Context) -> None:
        self.surveys: dict[bytes, Survey] = {}
        self._context = context

    def add(self, survey: Survey) -> None:
        self.surveys[survey.poll.id] = survey

    def advance(self, now: int) -> None:
        gauge = self._context.gauge
        while self.surveys:
            survey = next(iter(self.surveys.values()))
            due = survey.poll.drawn_at + min(gauge.patience, self._context.slot)
            if self._context.timers.wait(Timer.LATE_REPLIES, now, due):
                return
            del self.surveys[survey.poll.id]
            if survey.round_trip is not None:
                gauge.note_round_trip(survey.round_trip)
            if record := survey.record():
                self._context.post.record(record)
                if record.census:
                    gauge.estimator.observe(1 - record.agree / record.size)
                else:
                    gauge.estimator.update(record.agree, record.size)
