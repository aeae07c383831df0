"""Judges one height of `ray-bft` from outside.

A validator's steps are read from its answers and reports, in the order of its output, and then from its
record. Each must rest on what that validator was given, and must be a step of the proven model.
"""

from contextlib import suppress
from functools import lru_cache

from msgspec import msgpack

from snowray.protocol.agreement.ray_bft.messages import Answer, Ask, Lead, Report, Vote
from snowray.protocol.wire.messages import Proposal
from tests.protocol.faults.oracle import ExcusedError, fail, run_shows
from tests.protocol.faults.plan import MS
from tests.protocol.faults.ray_bft import reports
from tests.protocol.proof import concrete
from tests.protocol.proof.model import Record

MOST_AHEAD_MS = 10_000
KNOWN_LIMIT = "a precommitted block that its prevoters refuse after a restart"
PREVOTE, PRECOMMIT = "prevote", "precommit"


@lru_cache(maxsize=64)
def _promise(record):
    """The view, the precommit, the prevote and the other view, as they are stored."""
    _, view, precommit, prevote, other = msgpack.decode(record)
    return view, precommit and Vote(*precommit), prevote and Vote(*prevote), other


def _pair(vote):
    return (vote.view, vote.block) if vote else (0, None)


class BftJudge:
    MESSAGES = frozenset([Answer, Ask, Report, Lead])

    def __init__(self, observer, number):
        self.number = number
        self.seats = seats = observer.chain.seats(number)
        self.named = {}
        """The blocks that honest validators have voted for."""
        self._observer = observer
        self._chain = observer.chain
        self._model = concrete.Height(seats.stakes, observer.liars, seats.faulty)
        self._record = self._model.state.record
        self._cast = {}
        """When each validator cast each vote, in true time, and in which of its runs."""
        self._first_prevotes, self._proposals, self._leads = {}, {}, {}
        self._answered_in = {}
        """The step of each validator's last answer."""
        self._unheard = set()
        """Those who left view 0 with nobody to tell, and have not answered since."""
        self._by_run = False
        self._has_strayed = False

    @staticmethod
    def final_in(message):
        return message.final if type(message) is Answer else None

    @staticmethod
    def given(node, peer, message):
        """The observer's list is all that is needed."""

    # What an output says and stores.

    def said(self, node, message):
        self._observer.took_part(node, self.number, bound=False)
        if type(message) is Answer:
            self._answered(node, message)
        elif type(message) is Report:
            self._enter(node, message.view)
            self._reported(node, message)
        elif type(message) is Lead and self._leader(message.view) == node.key:
            self._led(node, message)

    def _answered(self, node, answer):
        self._answered_in[node.key] = node.step_began
        self._take_votes(node, answer.prevote, answer.precommit, answer.prevote_age)
        self._unheard.discard(node.key)
        record = self._record(node.key)
        if _pair(answer.precommit) != (record.precommit_view, record.precommit_block):
            fail(node, "gave an answer without its last precommit")
        since = node.clocks.get((self.number, answer.precommit), node.started)
        if answer.precommit and answer.precommit_age > node.now() - since:
            fail(node, "gave an age from before its precommit was synced")
        if answer.prevote and answer.prevote_age > node.now() - node.started:
            fail(node, "gave an age from before it started")

    def _reported(self, node, report):
        if not reports.is_signed(self._chain.id, self.seats, report):
            fail(node, "signed another text than its report's")
        votes = (vote and _pair(vote) for vote in (report.precommit, report.prevote))
        self._model.report(node.key, report.view, (*votes, report.other))

    def _led(self, node, lead):
        hash = self._observer.verdict(lead.block)[0]
        if self._leads.get(lead.view) == hash:
            return
        if self._leads.setdefault(lead.view, hash) != hash:
            fail(node, f"led two blocks in view {lead.view}")
        self._observer.check_has(node, self.number, hash, "led")
        self._enter(node, lead.view)
        for report in lead.reports:
            if report.key == node.key:
                self._reported(node, report)
        if not self._justifies(lead, Vote(lead.view, hash)):
            fail(node, "led a block that its reports do not justify")
        node.given[self.number].append((node.key, lead))
        bound = {
            one.precommit.block for one in lead.reports if one.precommit and one.key not in self._model.liars
        }
        self._observer.totals["leads bound by a precommit"] += hash in bound
        self._observer.totals["leads past an honest precommit"] += bool(bound - {hash})

    def stored(self, node, undecided):
        self._observer.took_part(node, self.number)
        view, precommit, prevote, other = _promise(undecided.record)
        if view and not self._record(node.key).view and self._answered_in.get(node.key) != node.step_began:
            self._unheard.add(node.key)
        self._take_votes(node, prevote, precommit, None)
        self._enter(node, view)
        record = self._record(node.key)
        said = Record(view, *_pair(precommit), *_pair(prevote), other)
        for name, one, true in zip(Record._fields, said, record, strict=True):
            if one != true:
                fail(node, f"stored a false {name}")
        if precommit and (
            not undecided.hold or self._observer.verdict(undecided.hold.block) != (precommit.block, None)
        ):
            fail(node, "stored a precommit without its block")

    def sent(self, node, message):
        undecided = node.stored(self.number)
        view, precommit, prevote, _ = _promise(undecided.record) if undecided else (0, None, None, 0)
        if type(message) is Proposal:
            if self.number == node.forgetful_at:
                fail(node, "proposed in view 0 after a restart")
            if self._proposals.setdefault(node.key, message.block) != message.block:
                fail(node, "signed twin blocks")
            return
        if type(message) is Report and message.view > view:
            fail(node, "reported before its view was synced")
        if type(message) in (Answer, Report):
            if (told := message.precommit) and not (
                precommit and (told == precommit or told.view < precommit.view)
            ):
                fail(node, "told a precommit before it was synced")
            if (told := message.prevote) and told.view and told != prevote and told.view >= _pair(prevote)[0]:
                fail(node, "told a prevote before it was synced")

    # The steps.

    def _take_votes(self, node, prevote, precommit, age):
        """`age` is the prevote's, or None if these come from the disk, which omits a prevote in view 0."""
        new = [
            (vote.view, kind is PRECOMMIT, vote)
            for kind, vote in ((PREVOTE, prevote), (PRECOMMIT, precommit))
            if vote and (node.key, kind, vote) not in self._cast
        ]
        for view, is_precommit, vote in sorted(new):
            if view > self._record(node.key).view:
                self._enter(node, view)
            if is_precommit:
                self._precommit(node, vote, unseen=age is None)
            else:
                self._prevote(node, vote, age or 0)

    def _enter(self, node, view):
        if view == self._record(node.key).view:
            return
        self._observer.took_part(node, self.number)
        self._model.enter(node.key, view)
        self._model.report(node.key, view)
        wanting = [peer for peer, answer in self._answers(node) if answer.wants >= view]
        if not self._is_quorum([node.key, *wanting]):
            fail(node, f"entered view {view}, which no quorum wants")
        self._observer.totals["views entered" if view < 3 else "views entered past the second"] += 1

    def _note(self, node, kind, vote, time):
        self._observer.took_part(node, self.number)
        self._cast[node.key, kind, vote] = (time, node.starts)
        self.named[vote.block] = None

    def _prevote(self, node, vote, age):
        block = self._observer.check_has(node, self.number, vote.block, "prevoted")
        leads = self._check_lead(node, vote) if vote.view else self._check_first_prevote(node, vote)
        if self._objects(node, block):
            if not (vote.view and self._is_waived(node, vote, block, leads)):
                fail(node, "prevoted a block that its application or its clock has not passed")
            self._observer.totals["verdicts waived"] += 1
        records, record = self._model.state.records, self._record(node.key)
        if not vote.view and node.key in self._unheard:
            # It was cast before the view that the disk has already shown.
            records[node.key] = record._replace(view=0)
            self._model.prevote(node.key, 0, vote.block)
            records[node.key] = record
        else:
            self._model.prevote(node.key, vote.view, vote.block)
        self._note(node, PREVOTE, vote, node.step_time - age * 100 // node.rate - MS)

    def _check_first_prevote(self, node, vote):
        if self._first_prevotes.setdefault(node.key, vote) != vote:
            fail(node, "prevoted twice in view 0")
        if self.number == node.forgetful_at:
            fail(node, "prevoted in view 0 after a restart")

    def _check_lead(self, node, vote):
        """Returns the leads that justify it. A leader with no links shows none, and has the model alone."""
        leads = [one for _, one in node.given[self.number] if type(one) is Lead and one.view == vote.view]
        leads = [lead for lead in leads if self._justifies(lead, vote)]
        if not leads and (self._leader(vote.view) != node.key or vote.view in self._leads):
            fail(node, "prevoted with no lead whose reports justify the block")
        if not leads:
            self._model.report(node.key, vote.view)
        return leads

    def _precommit(self, node, vote, *, unseen):
        """With `unseen`, it may have had nobody to tell of its own prevote."""
        self._observer.check_has(node, self.number, vote.block, "precommitted")
        shown = self._shows(node, PREVOTE, vote)
        if not shown and unseen and not vote.view and node.key not in self._first_prevotes:
            self._prevote(node, vote, node.now() - node.started)
            shown = self._shows(node, PREVOTE, vote)
        if not shown:
            fail(node, "precommitted without the evidence")
        if self._by_run:
            with suppress(concrete.IllegalStepError):
                self._model.precommit(node.key, 0, vote.block)
            self._has_strayed |= not self._model.state.precommitted(node.key, 0, vote.block)
        self._model.precommit(node.key, vote.view, vote.block, sampled=self._by_run)
        self._note(node, PRECOMMIT, vote, node.world.now)
        node.clocks[self.number, vote] = node.now()

    def has_decided(self, node, hash):
        views = {answer.precommit.view for _, answer in self._answers(node) if answer.precommit}
        own = self._record(node.key).precommit_view if node.key in self.seats.stakes else 0
        return any(self._shows(node, PRECOMMIT, Vote(view, hash)) for view in sorted({0, own, *views})[::-1])

    def has_decided_unseen(self, node, hash):
        """It had nobody to tell, and the next height's record has replaced the one with its precommit."""
        if self._is_quorum([node.key]):
            self._enter(node, self._record(node.key).view + 1)
            vote = Vote(self._record(node.key).view, hash)
            self._model.prevote(node.key, vote.view, hash)
            self._note(node, PREVOTE, vote, node.world.now)
        if node.key in self.seats.stakes:
            self._precommit(node, Vote(self._record(node.key).view, hash), unseen=True)
        return self.has_decided(node, hash)

    def finalized(self, node, hash):
        """It follows `has_decided`. A follower has no part in the model, but a sample is never its reason."""
        try:
            if node.key in self.seats.stakes:
                self._model.finalize(node.key, hash)
        except concrete.IllegalStepError:
            if self._by_run and self._observer.weak:
                raise ExcusedError("an error of a weak test") from None
            raise

    # The evidence.

    def _leader(self, view):
        return reports.leader(self._chain.id, self.seats.stakes, self.number, view)

    def _is_quorum(self, keys):
        return self.seats.above(self.seats.finalize, keys)

    def _answers(self, node):
        return [pair for pair in node.given[self.number] if type(pair[1]) is Answer]

    def _justifies(self, lead, vote):
        chain, seats = self._chain.id, self.seats
        return reports.is_led(chain, seats, lead, vote.block) and reports.justify(
            chain, seats, self.number, vote.view, vote.block, lead.reports
        )

    def _voters(self, node, kind, vote):
        """Those whose vote, or final answer, it has been given, and itself if it has cast that vote."""
        voters = {
            peer for peer, one in self._answers(node) if one.final == vote.block or getattr(one, kind) == vote
        }
        return voters | {node.key} if (node.key, kind, vote) in self._cast else voters

    def _shows(self, node, kind, vote):
        """Whether it has a quorum for this vote, or else a run of samples, which `_by_run` then says."""
        voters, self._by_run = self._voters(node, kind, vote), False
        if self._is_quorum(voters):
            return True
        if vote.view or not self.seats.terms.sampling or self.number == node.forgetful_at:
            return False
        self._by_run = self._has_a_run(node, kind, vote, voters)
        self._observer.totals[f"runs of samples about {kind}s"] += self._by_run
        return self._by_run

    def _has_a_run(self, node, kind, vote, voters):
        """An honest draw counts only if it has the block as final, or had truly voted before the draws."""
        timeless = {node.key, *self._observer.liars, *node.reports.get((self.number, vote.block), ())}
        samples = []
        for time, weights in node.draws[self.number]:
            counted = [key for key in voters if key in timeless or self._cast[key, kind, vote][0] <= time]
            samples.append((sum(weights.get(key, 0) for key in counted), sum(weights.values())))
        for last in range(len(samples)):
            level = self._observer.early_level if kind is PREVOTE and last < 2 else self.seats.level
            counted = draws = 0
            for weight, size in samples[last::-1]:
                counted, draws = counted + weight, draws + size
                if run_shows(counted, draws, self.seats.finalize, level):
                    return True
        return False

    def _is_ahead(self, block, wall):
        return (
            block.time > wall // MS + MOST_AHEAD_MS and block.time != self._chain.parent_time(self.number) + 1
        )

    def _objects(self, node, block):
        return not node.accepted.issuperset(block.transactions) or self._is_ahead(block, node.highest_wall())

    def _is_waived(self, node, vote, block, leads):
        """A leader may also take up, in a block of its own, the contents of one that it has precommitted."""
        seats, hash = self.seats, vote.block
        own = {one.block for key, _, one in self._cast if key == node.key}
        if hash in own or (block.proposer == node.key and self._record(node.key).precommit_block):
            return True
        reported = [one for lead in leads for one in lead.reports]
        if not leads:
            reported = [one for _, one in node.given[self.number] if type(one) is Report]
        reporters = [one.key for one in reported if hash == (one.final or _pair(one.precommit)[1])]
        return (
            seats.above(seats.faulty, self._voters(node, PREVOTE, vote))
            or seats.above(seats.faulty, reporters + node.reports.get((self.number, hash), []) * (not leads))
            or any(
                self._is_quorum(self._voters(node, PREVOTE, one)) for one in self._prevotes_for(node, hash)
            )
        )

    def _prevotes_for(self, node, hash):
        return {one.prevote for _, one in self._answers(node) if one.prevote and one.prevote.block == hash}

    def excuse(self, nodes):
        """The two stalls that the design admits."""
        if self._has_strayed and self._observer.weak:
            return "a stray precommit from a weak test"
        for holder in nodes:
            if (undecided := holder.stored(self.number)) and undecided.hold:
                precommit = _promise(undecided.record)[1]
                if any(self._has_turned_against(node, precommit, undecided.hold.block) for node in nodes):
                    return KNOWN_LIMIT
        return None

    def _has_turned_against(self, node, vote, block):
        """Whether it cast this prevote in an earlier run, has no record of the block, and now refuses it."""
        _, run = self._cast.get((node.key, PREVOTE, vote), (0, node.starts))
        undecided = node.stored(self.number)
        kept = {_pair(one)[1] for one in _promise(undecided.record)[1:3]} if undecided else ()
        refuses = any(map(node.refuses, block.transactions)) or self._is_ahead(block, node.wall())
        return run != node.starts and vote.block not in kept and refuses
