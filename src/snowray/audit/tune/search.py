"""The parameters with the fewest expected polls in an outage, among those that meet a goal."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import takewhile

import numpy as np

from snowray.audit.model.assessment import EASY_FORK, NOTABLE_RISK
from snowray.audit.model.chain import (
    STALL_POLLS,
    ChainModel,
    Parameters,
    connected_share,
    health_share,
    least,
    log_risk_limit,
    polls_to_break_ties,
    split_support,
    steering_weight,
)
from snowray.audit.model.defaults import DEFAULT_MAX_REPOLLS
from snowray.audit.model.roster import Roster
from snowray.audit.model.sampling import log_tails
from snowray.audit.model.streaks import expected_polls
from snowray.audit.model.timing import TimeLimit, most_repolls
from snowray.audit.model.tipping import log_tipped_finality
from snowray.audit.model.turning import log_turn_chance
from snowray.finality.parameters import majority
from snowray.finality.stakes import lying_weight

# Expected polls this close are a tie, which the smaller k wins.
_TIE = 1e-6


@dataclass(frozen=True)
class Goal:
    """Finalize with `online` of `total` units, and stay under `risk` with `max_faulty` lying."""

    total: int
    online: int
    max_faulty: float | Fraction
    risk: float
    stay_healthy: bool = False
    steered: bool = False
    roster: Roster | None = None
    """With this and `steered`, the liars must not be able to turn its heaviest validators either."""
    tied: int = 0
    max_tie_polls: float = math.inf
    """The most expected polls until one reaches alphaPreference, while `tied` units are split evenly."""
    max_repolls: int = DEFAULT_MAX_REPOLLS
    time_limit: TimeLimit | None = None


@dataclass(frozen=True)
class Candidate:
    parameters: Parameters
    expected_polls: float
    repolls: int
    highest_preference: int
    """The highest alphaPreference at this k that breaks a tie in time."""

    @property
    def numbers(self) -> dict[str, int]:
        return self.parameters.numbers | {"concurrentRepolls": self.repolls}


def _highest_quorum(goal: Goal, k: int) -> int:
    """The highest at which nodes poll in the outage, and report healthy if they must, in their own floats."""
    connected = connected_share(goal.online, goal.total)

    def needed(quorum: int) -> float:
        if not goal.stay_healthy:
            return quorum / k
        on_arm64 = float(Fraction(quorum / k) * Fraction(0.8) + Fraction(0.2))
        return max(health_share(quorum, k), on_arm64)

    quorum = k * goal.online // goal.total
    if goal.stay_healthy:
        quorum = k * (5 * goal.online - goal.total) // (4 * goal.total)
    return quorum if connected >= needed(quorum) else quorum - 1


def _highest_preference(goal: Goal, k: int) -> int:
    """The highest that breaks a tie in time. It is below a majority if none does."""
    if math.isinf(goal.max_tie_polls):
        return k
    waits = polls_to_break_ties(goal.total, goal.tied, k)[majority(k) :]
    return majority(k) - 1 + int(np.count_nonzero(waits <= goal.max_tie_polls))


def _by_speed(goal: Goal, k: int) -> Iterator[Candidate]:
    """Every quorum that finalizes and breaks ties in time, fastest first, with the least beta in the risk."""
    lowest, highest = majority(k), _highest_quorum(goal, k)
    if highest < lowest or k > goal.total:
        return
    quorums = slice(lowest, highest + 1)
    lying = lying_weight(goal.total, goal.max_faulty)
    support = split_support(goal.total, steering_weight(goal.total, lying) if goal.steered else lying)
    # A split then finalizes as readily as the outage does, which takes at least 1/risk polls.
    if support >= goal.online and goal.risk * (STALL_POLLS + 1) < 1:
        return
    if (ceiling := _highest_preference(goal, k)) < lowest:
        return
    log_false = log_tails(goal.total, support, k)[quorums]
    with np.errstate(divide="ignore", over="ignore"):
        betas = np.maximum(1, np.ceil(-log_risk_limit(goal.risk) / np.abs(log_false)))
    log_good = log_tails(goal.total, goal.online, k)[quorums]
    polls = expected_polls(log_good, betas)
    for i in map(int, np.argsort(polls, kind="stable")):
        if not polls[i] <= STALL_POLLS:
            return
        # More polls in flight never take longer.
        beta = int(betas[i])
        repolls = min(most_repolls(beta), goal.max_repolls)
        if goal.time_limit and not goal.time_limit.allows(float(log_good[i]), beta, repolls):
            continue
        # Neither figure depends on alphaPreference. From this one up, the liars cannot turn the average poll
        # of an even split to whichever value they like, so only a tie is a reason to go lower.
        firm = k * split_support(goal.total, lying) // goal.total + 1
        parameters = Parameters(k, min(firm, ceiling, lowest + i), lowest + i, beta)
        yield Candidate(parameters, float(polls[i]), repolls, ceiling)


def _hard_to_turn(goal: Goal, candidate: Candidate) -> Candidate | None:
    """With alphaPreference raised until a turn is within the risk, or as far as it goes.

    None if the heaviest validators would still turn easily, or the liars would still tip a split. Where
    it is ties that keep alphaPreference down, both tests are stricter, so that it is speed that gives way.
    """
    roster, given = goal.roster, candidate.parameters
    if roster is None or not goal.steered or len(roster.staked) == 1:
        return candidate
    lying = roster.able_to_lie(goal.max_faulty)
    highest = min(given.alpha_confidence, candidate.highest_preference)
    most_turn, most_tip = (EASY_FORK, EASY_FORK) if highest == given.alpha_confidence else (0, NOTABLE_RISK)

    def is_within(risk: float, preference: int) -> bool:
        chain = ChainModel(replace(given, alpha_preference=preference), goal.total)
        if log_tipped_finality(chain, lying) > math.log(max(risk, most_tip)):
            return False
        return log_turn_chance(chain, roster, goal.max_faulty, risk) <= math.log(risk)

    if not is_within(max(goal.risk, most_turn), highest):
        return None
    preference = least(given.alpha_preference, highest - 1, lambda n: is_within(goal.risk, n))
    return replace(candidate, parameters=replace(given, alpha_preference=preference))


def exists(goal: Goal, max_k: int, most_polls: float = STALL_POLLS) -> bool:
    """Whether some candidate is that fast. A large k is the likeliest to be, so those come first."""
    return any(
        _hard_to_turn(goal, candidate)
        for k in range(max_k, 0, -1)
        for candidate in takewhile(lambda one: one.expected_polls <= most_polls, _by_speed(goal, k))
    )


def fastest(goal: Goal, max_k: int) -> Candidate | None:
    """The candidate with the fewest expected polls among all k up to `max_k`."""
    found = {k: first for k in range(1, max_k + 1) if (first := next(_by_speed(goal, k), None))}
    # The test of turning costs more than the rest, so only a k that is in the lead takes it.
    tested = set()
    while found:
        fewest = min(candidate.expected_polls for candidate in found.values())
        k = min(k for k, candidate in found.items() if candidate.expected_polls <= fewest * (1 + _TIE))
        if k in tested:
            return found[k]
        tested.add(k)
        if hard := next(filter(None, (_hard_to_turn(goal, one) for one in _by_speed(goal, k))), None):
            found[k] = hard
        else:
            del found[k]
    return None
