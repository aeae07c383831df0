"""Recorded polls, run through the estimator and a rule."""

import copy
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from snowray.errors import InputError
from snowray.finality.certificate import NoCertificateError
from snowray.finality.estimator import Bound, Estimator
from snowray.finality.parameters import FORECAST_DELTA, check_delta
from snowray.finality.rules.base import Rule, RuleOptions, Votes
from snowray.finality.rules.confidence import paper_alpha
from snowray.finality.rules.ray_paper import PUBLISHED_DELTA, RayPaper
from snowray.finality.samples import Samples

AGREE, OPPOSE = "agree", "oppose"
Label = str | int | None
FIRST_DECISIONS = 10


class RecordedPoll(NamedTuple):
    k: int
    agree: int
    """Draws for the value that the decision first preferred."""
    oppose: int
    decision: Label


@dataclass(slots=True)
class ReplayedDecision:
    decision: Label
    polls: int = 0
    final_at: int | None = None
    outcome: str | None = None


class Reading(NamedTuple):
    """What is known of dissent after some polls."""

    polls: int
    estimate: float
    upper_bound: float
    beta_star: int | None


class _Uncertified(Rule):
    """Stands in for a rule that has no certificate. It follows a majority as they do, and is never final."""

    def step(self, votes: Votes) -> None:
        other = OPPOSE if self.preference == AGREE else AGREE
        if votes[other] >= self.alpha:
            self.preference = other


@dataclass
class _State:
    rule: Rule
    held: Estimator
    """Measured against the value held before each poll, as Chernoff's bound needs. `ray-paper`'s is not."""
    dissenting: int = 0


class Replay:
    """One validator's run over a series of decisions. Memory does not grow with the polls.

    `ended` is given each decision once it has no more polls. `bound` and `delta` default to the rule's own.
    """

    def __init__(
        self,
        rule: type[Rule],
        options: RuleOptions,
        ended: Callable[[ReplayedDecision], None],
        *,
        bound: Bound | None = None,
        delta: float | None = None,
        keep_history: bool = False,
    ) -> None:
        paper = rule is RayPaper
        self.bound: Bound = bound or ("normal" if paper else "chernoff")
        self.delta = check_delta((PUBLISHED_DELTA if paper else FORECAST_DELTA) if delta is None else delta)
        self.refusal: NoCertificateError | None = None
        k, eta = options.published_k, options.eta
        try:
            self.rule = (
                RayPaper(k, alpha=paper_alpha(options), bits=options.bits, delta=self.delta, eta=eta)
                if paper
                else rule.from_options(options)
            )
        except NoCertificateError as error:
            self.rule, self.refusal = _Uncertified(k, eta=eta), error
        if self.rule.k != k:
            raise InputError(f"{rule.__name__} draws k = {self.rule.k}, but these polls have k = {k}")
        self._state = _State(self.rule, Estimator(k, eta=eta))
        self._ended = ended
        self.current: ReplayedDecision | None = None
        self.first: list[ReplayedDecision] = []
        self.outcomes: Counter[str | None] = Counter()
        self._finals: Counter[int] = Counter()
        self.opposing = 0
        # A bound takes time in proportion to 1/η, so a small η gets fewer points.
        points = max(16, min(400, round(40_000 * eta)))
        self._history = Samples(lambda: copy.deepcopy(self._state), points) if keep_history else None

    @property
    def polls(self) -> int:
        return self._state.held.polls

    def record(self, poll: RecordedPoll) -> ReplayedDecision | None:
        """Take in one poll. Returns the decision if this poll made it final."""
        k, agree, oppose, label = poll
        rule, state, decision = self.rule, self._state, self.current
        if decision is None or label != decision.decision:
            self.close()
            decision = self.current = ReplayedDecision(label)
            rule.start(AGREE)
        support = agree if rule.preference == AGREE else oppose
        rule.record_poll({AGREE: agree, OPPOSE: oppose})
        state.held.update(support)
        state.dissenting += k - support
        self.opposing += oppose
        decision.polls += 1
        if self._history:
            self._history.step()
        if rule.finalized and decision.final_at is None:
            decision.final_at = decision.polls
            decision.outcome = AGREE if rule.preference == AGREE else OPPOSE
            return decision
        return None

    def close(self) -> None:
        """End the decision in hand, if there is one."""
        if (decision := self.current) is not None:
            self.current = None
            self.outcomes[decision.outcome] += 1
            if decision.final_at is not None:
                self._finals[decision.final_at] += 1
            if len(self.first) < FIRST_DECISIONS:
                self.first.append(decision)
            self._ended(decision)

    def polls_to_finality(self) -> tuple[int, int] | None:
        """The median (the later of two) and the most, among the ended decisions that were final."""
        polls = sorted(self._finals)
        half = self._finals.total() / 2
        for at, so_far in zip(polls, accumulate(self._finals[at] for at in polls), strict=True):
            if so_far > half:
                return at, polls[-1]
        return None

    def reading(self) -> Reading:
        return self._read(self._state)

    def history(self) -> list[tuple[float, Reading]]:
        """Evenly spaced readings, each with the mean dissent of the polls since the one before."""
        points = []
        polls = dissenting = 0
        for state in self._history.taken() if self._history else []:
            draws = (state.held.polls - polls) * self.rule.k
            points.append(((state.dissenting - dissenting) / draws, self._read(state)))
            polls, dissenting = state.held.polls, state.dissenting
        return points

    def _read(self, state: _State) -> Reading:
        estimator = state.held if self.bound == "chernoff" else state.rule.estimator
        upper = estimator.upper_bound(self.delta, method=self.bound)
        return Reading(state.held.polls, state.rule.estimator.estimate, upper, state.rule.forecast(upper))
