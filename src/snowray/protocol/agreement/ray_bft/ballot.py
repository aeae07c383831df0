"""The safety core of `ray-bft`: counting answers, judging reports, and one validator's votes at one height.

Labels such as V3 cite the steps of docs/rules/spec-ray-bft.md. Every method refuses a step that is not
allowed, so no choice of blocks, times or sample sizes by the caller can make a fork.

The caller's duties:
- While `unsynced`, store `promise` and the block of its precommit before sending. Then call `synced`.
- Vote only for a block that it has and has checked.
- Call a block final only once it is stored as final.
- Give `hear` only members' answers for this height, from the key that sent them, and never date one early.
- Cast no vote while recovering.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from msgspec.structs import replace

from snowray.finality.bft_certificate import EARLY_PRECOMMIT_THRESHOLD
from snowray.finality.draws import MAX_RUN_DRAWS, MAX_SAMPLES
from snowray.protocol.agreement.ray_bft.messages import Answer, Report, Vote, report_text
from snowray.protocol.agreement.sampling import is_older, least_shortfall
from snowray.protocol.chain.committee import Committee, RandomBits
from snowray.protocol.chain.signing import Crypto, Verify
from snowray.protocol.wire.messages import Record

EARLY_SAMPLES = 2
"""The first samples of a height, within which a run about prevotes has its easier level."""


class Votes:
    """One kind of vote: each member's latest, and the stake behind each. Views are never added up."""

    __slots__ = ("of", "stake")

    def __init__(self) -> None:
        self.of: dict[bytes, Vote] = {}
        self.stake: dict[Vote, int] = {}

    def withdraw(self, member: bytes, stake: int) -> None:
        if (vote := self.of.pop(member, None)) is not None:
            self.stake[vote] -= stake
            if not self.stake[vote]:
                del self.stake[vote]


class Tally:
    """The latest answer of each member at one height. An answer that comes out of order changes nothing."""

    def __init__(self, committee: Committee, conflicts: Counter[bytes]) -> None:
        """It adds to `conflicts` each member that says two things which no honest validator would."""
        self.committee = committee
        self.prevotes, self.precommits = Votes(), Votes()
        self.finals: dict[bytes, bytes] = {}
        self.final_stake: dict[bytes, int] = {}
        self.wants: dict[bytes, int] = {}
        self._wanting: Counter[int] = Counter()
        self._quorum = committee.thresholds.moving
        self._conflicts = conflicts
        self._conflicted: set[bytes] = set()

    def hear(self, member: bytes, answer: Answer) -> bool:
        """Returns False if the answer allows no new step, as is usual."""
        stake, is_news = self.committee.stakes[member], False
        if answer.wants and answer.wants > (wanted := self.wants.get(member, 0)):
            self._withdraw_want(wanted, stake)
            self._wanting[answer.wants] += stake
            self.wants[member], is_news = answer.wants, True
        if member in self.finals:
            self._check_same(member, self.finals[member], answer.final or self.finals[member])
        elif answer.final is not None:
            self.prevotes.withdraw(member, stake)
            self.precommits.withdraw(member, stake)
            self.finals[member], is_news = answer.final, True
            self.final_stake[answer.final] = self.final_stake.get(answer.final, 0) + stake
        else:
            if answer.prevote is not None:
                is_news |= self._count(self.prevotes, member, stake, answer.prevote)
            if answer.precommit is not None:
                is_news |= self._count(self.precommits, member, stake, answer.precommit)
        return is_news

    def _withdraw_want(self, view: int, stake: int) -> None:
        self._wanting[view] -= stake
        if self._wanting[view] <= 0:
            del self._wanting[view]

    def _count(self, votes: Votes, member: bytes, stake: int, vote: Vote) -> bool:
        if (old := votes.of.get(member)) is not None:
            if old.view >= vote.view:
                if old.view == vote.view and old.block != vote.block:
                    self._check_same(member, old.block, vote.block)
                return False
            votes.withdraw(member, stake)
        votes.of[member] = vote
        support = votes.stake[vote] = votes.stake.get(vote, 0) + stake
        if self.final_stake or len(votes.stake) > 1 or vote.view:
            return True
        return support > self._quorum >= support - stake

    def _check_same(self, member: bytes, first: bytes, second: bytes) -> None:
        if first != second and member not in self._conflicted:
            self._conflicted.add(member)
            self._conflicts[member] += 1

    def support(self, votes: Votes, vote: Vote) -> int:
        """V5: a final answer counts as both votes for its block, in every view."""
        return votes.stake.get(vote, 0) + self.final_stake.get(vote.block, 0)

    def with_quorum(self, votes: Votes) -> list[Vote]:
        return [vote for vote in votes.stake if self.support(votes, vote) > self._quorum]

    def decided(self) -> bytes | None:
        """V4: a quorum has precommitted it in one view, or more than f say that it is final."""
        for vote in self.with_quorum(self.precommits):
            return vote.block
        honest = self.committee.includes_honest
        return next((block for block, stake in self.final_stake.items() if honest(stake)), None)

    def wanted_by(self, short: int) -> int:
        """The latest view that more than this stake wants, counting those who want a later one."""
        stake = 0
        for view in sorted(self._wanting, reverse=True):
            stake += self._wanting[view]
            if stake > short:
                return view
        return 0


def is_true(committee: Committee, height: int, view: int, report: Report, verify: Verify) -> bool:
    """R1: whether a member signed this report for this chain, set, height and view."""
    return (
        report.key in committee.stakes
        and report.height == height
        and (report.view == view or report.final is not None)
        and verify(report.key, report.signature, report_text(committee.terms.chain, committee.number, report))
    )


def shows_against(report: Report, precommit: Vote) -> bool:
    """R2: whether it shows a prevote for another block in a later view, or another block as final."""
    if report.final is not None:
        return report.final != precommit.block
    if report.prevote is None:
        return False
    return (report.other if report.prevote.block == precommit.block else report.prevote.view) > precommit.view


class Allowance(NamedTuple):
    """The stake of the reports that allow any block, and of those that allow only one."""

    free: int
    bound: Mapping[bytes, int]


def allowance(committee: Committee, reports: Sequence[Report]) -> Allowance:
    """R2 and R3, for true reports from distinct members."""
    stakes, free = committee.stakes, 0
    bound: Counter[bytes] = Counter()
    precommits: Counter[Vote] = Counter()
    for report in reports:
        if report.final is not None:
            bound[report.final] += stakes[report.key]
        elif report.precommit is None:
            free += stakes[report.key]
        else:
            precommits[report.precommit] += stakes[report.key]
    for precommit, stake in precommits.items():
        if committee.includes_honest(
            sum(stakes[one.key] for one in reports if shows_against(one, precommit))
        ):
            free += stake
        else:
            bound[precommit.block] += stake
    return Allowance(free, bound)


def justify(committee: Committee, height: int, vote: Vote, reports: Sequence[Report], verify: Verify) -> bool:
    """R4: whether the reports that allow this block in this view are a quorum."""
    if len({report.key for report in reports}) != len(reports):
        return False
    if not all(is_true(committee, height, vote.view, report, verify) for report in reports):
        return False
    free, bound = allowance(committee, reports)
    return committee.can_move(free + bound.get(vote.block, 0))


class Promise(Record, frozen=True, tag=1):
    """What belongs on disk, and what a report says. The tag is the version of this record."""

    view: int = 0
    precommit: Vote | None = None
    prevote: Vote | None = None
    """The last one after view 0."""
    other: int = 0
    """The latest view in which it prevoted another block than that one, or 0."""


class Kind(Enum):
    PREVOTE = 1
    PRECOMMIT = 2


class Sample:
    __slots__ = ("counted", "drawn_at", "size", "threshold", "waiting", "weights")

    def __init__(self, weights: Mapping[bytes, int], size: int, threshold: float, now: int) -> None:
        self.weights = weights
        self.waiting = dict(weights)
        """The members that do not count yet, and the draws that each stands for."""
        self.size = size
        self.counted = 0
        self.threshold = threshold
        self.drawn_at = now


class Ballot:
    def __init__(self, tally: Tally, height: int, crypto: Crypto, *, forgetful: bool) -> None:
        """A `forgetful` validator may have prevoted in view 0, or drawn samples, and not know it."""
        self.tally = tally
        self.height = height
        self.promise = Promise()
        self.unsynced = False
        self.wants = 0
        self.prevote: Vote | None = None
        self.sits_out = forgetful
        self.samples = 0
        self._committee = tally.committee
        self._crypto = crypto
        self._justified: Vote | None = None
        self._voted_at: dict[Kind, int] = {}
        """When each of its last votes could first be told."""
        self._subject: tuple[Kind, Vote] | None = None
        self._run: list[Sample] = []
        """The latest samples, all about the subject. None between them is ever left out."""
        self._short = 0
        """No run can pass until this many more draws count. It only saves work."""
        self._shown: dict[Kind, Vote] = {}

    @property
    def view(self) -> int:
        return self.promise.view

    def restore(self, now: int, promise: Promise) -> None:
        """V6: a restart keeps the view and the stored votes. Their ages start again."""
        self.promise, self.prevote, self.wants = promise, promise.prevote, promise.view
        self._voted_at = dict.fromkeys(Kind, now)
        self._hear_self()

    def _store(self, promise: Promise) -> None:
        self.promise, self.unsynced = promise, True
        self._hear_self()

    def synced(self, now: int) -> None:
        self.unsynced = False
        self._voted_at.setdefault(Kind.PRECOMMIT, now)

    def answer(self, now: int, *, late: bool = False) -> Answer:
        ages = [0, 0]
        if self._committee.terms.sampling:
            ages = [now - self._voted_at.get(kind, now) for kind in Kind]
        votes = (self.prevote, self.promise.precommit)
        return Answer(self.height, self.wants, *votes, ages[0], ages[1], late, self.sits_out)

    def _hear_self(self) -> None:
        self.tally.hear(
            self._crypto.key, Answer(self.height, self.wants, self.prevote, self.promise.precommit)
        )

    def hear(self, now: int, member: bytes, answer: Answer) -> bool:
        """Returns False if the answer allows no new step."""
        is_news = self.tally.hear(member, answer)
        return (
            self._subject is not None and self._count_draws(now, member, answer, *self._subject)
        ) or is_news

    # Votes.

    @property
    def may_prevote(self) -> bool:
        """Once in each view, and never in a view 0 in which it may have done so before."""
        if self.prevote is not None and self.prevote.view == self.view:
            return False
        return self.view > 0 or not self.sits_out

    def check_lead(self, block: bytes, reports: Sequence[Report]) -> bool:
        """Whether these reports justify the block in this view. If they do, it may be prevoted."""
        vote = Vote(self.view, block)
        if justify(self._committee, self.height, vote, reports, self._crypto.verify):
            self._justified = vote
        return self._justified == vote

    def cast_prevote(self, now: int, block: bytes) -> None:
        """V1 and V2."""
        vote, promise = Vote(self.view, block), self.promise
        if not self.may_prevote or (self.view and vote != self._justified):
            raise RuntimeError(f"this prevote is not allowed in view {self.view} of height {self.height}")
        self.prevote, self._voted_at[Kind.PREVOTE] = vote, now
        if not self.view:
            self._hear_self()
        elif promise.prevote is None or promise.prevote.block == block:
            self._store(replace(promise, prevote=vote))
        else:
            self._store(replace(promise, prevote=vote, other=promise.prevote.view))

    def to_precommit(self) -> bytes | None:
        """V3: the block that a quorum has prevoted in this view, unless it has precommitted here already."""
        last, shown = self.promise.precommit, self._shown.get(Kind.PREVOTE)
        if last is not None and last.view == self.view:
            return None
        votes = [*self.tally.with_quorum(self.tally.prevotes), *filter(None, [shown])]
        return next((vote.block for vote in votes if vote.view == self.view), None)

    def cast_precommit(self, block: bytes) -> None:
        if block != self.to_precommit():
            raise RuntimeError(f"this precommit is not allowed in view {self.view} of height {self.height}")
        self._voted_at.pop(Kind.PRECOMMIT, None)
        self._store(replace(self.promise, precommit=Vote(self.view, block)))

    @property
    def decided(self) -> bytes | None:
        """V4."""
        shown = self._shown.get(Kind.PRECOMMIT)
        return self.tally.decided() if shown is None else shown.block

    # Views.

    def want(self, view: int) -> None:
        """W1 and W2. Wanting promises nothing."""
        if view > self.wants:
            self.wants = view
            self._hear_self()

    def enter(self) -> bool:
        """W3: enter the latest view that a quorum wants, if it is a later one."""
        view = self.tally.wanted_by(self._committee.thresholds.moving)
        if view <= self.view:
            return False
        self.wants = max(self.wants, view)
        self._store(replace(self.promise, view=view))
        return True

    def report(self) -> Report:
        """R1. It is for the view that the validator is in, and says all that it has promised."""
        crypto, committee, promise = self._crypto, self._committee, self.promise
        votes = (promise.precommit, promise.prevote, promise.other)
        report = Report(self.height, promise.view, crypto.key, *votes, None, b"")
        return replace(
            report, signature=crypto.sign(report_text(committee.terms.chain, committee.number, report))
        )

    # Samples.

    @property
    def may_sample(self) -> bool:
        """The certificate caps a height's samples, and a restart forgets how many were made."""
        return self._committee.terms.sampling and not self.sits_out and self.samples < MAX_SAMPLES

    def threshold(self, kind: Kind) -> float:
        """S3: −ln of the level, for a run that ends with the next sample."""
        is_early = kind is Kind.PREVOTE and self.samples < EARLY_SAMPLES
        return EARLY_PRECOMMIT_THRESHOLD if is_early else self._committee.certificate.threshold

    def draw(self, now: int, kind: Kind, block: bytes, size: int, random_bits: RandomBits) -> Sample:
        """S1: a sample about one block and one vote in view 0. The caller asks those in its `waiting`."""
        if not (self.may_sample and 1 <= size <= MAX_RUN_DRAWS):
            raise RuntimeError(f"a sample of {size} draws is not allowed at height {self.height}")
        vote, tally = Vote(0, block), self.tally
        if self._subject != (kind, vote):
            self._subject, self._run = (kind, vote), []
        sample = Sample(self._committee.sample(size, random_bits), size, self.threshold(kind), now)
        self._run.append(sample)
        self.samples += 1
        votes = tally.prevotes if kind is Kind.PREVOTE else tally.precommits
        for member in sample.weights:
            # S2: we had heard these before the draws.
            if votes.of.get(member) == vote or tally.finals.get(member) == block:
                sample.counted += sample.waiting.pop(member)
        self._short = 0
        self._test(kind, vote)
        return sample

    def _count_draws(self, now: int, member: bytes, answer: Answer, kind: Kind, vote: Vote) -> bool:
        """S2: a vote that we hear after the draws counts only if its age shows that it came before them."""
        is_final = answer.final == vote.block
        if kind is Kind.PREVOTE:
            theirs, age = answer.prevote, answer.prevote_age
        else:
            theirs, age = answer.precommit, answer.precommit_age
        if not is_final and theirs != vote:
            return False
        for sample in self._run:
            if member in sample.waiting and (is_final or is_older(age, now - sample.drawn_at)):
                draws = sample.waiting.pop(member)
                sample.counted += draws
                self._short -= draws
        return self._short <= 0 and self._test(kind, vote)

    def _test(self, kind: Kind, vote: Vote) -> bool:
        """S3: whether some run has just shown a share above q."""
        if kind in self._shown:
            return False
        samples = [(sample.size, sample.counted, sample.threshold) for sample in self._run]
        self._short = least_shortfall(samples, self._committee.certificate.finalize_share)
        if self._short <= 0:
            self._shown[kind] = vote
        return kind in self._shown
