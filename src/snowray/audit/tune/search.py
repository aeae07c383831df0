"""The parameters with the fewest expected polls in an outage, among those within a risk."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from snowray.audit.model.chain import (
    STALL_POLLS,
    Parameters,
    connected_share,
    health_share,
    log_risk_limit,
    split_support,
    steering_weight,
)
from snowray.audit.model.sampling import log_tails
from snowray.audit.model.streaks import expected_polls
from snowray.finality.parameters import majority
from snowray.finality.stakes import lying_weight

# Expected polls this close are a tie, which the smaller k wins.
_TIE = 1e-6


@dataclass(frozen=True)
class Goal:
    """Finalize with `online` of `total` units, and stay under `risk` with `max_faulty` lying."""

    total: int
    online: int
    max_faulty: float
    risk: float
    stay_healthy: bool = False
    steered: bool = False


@dataclass(frozen=True)
class Candidate:
    parameters: Parameters
    expected_polls: float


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


def _best_at(goal: Goal, k: int) -> Candidate | None:
    """Try every quorum that still polls, each with the least beta within the risk: more only costs polls."""
    lowest, highest = majority(k), _highest_quorum(goal, k)
    if highest < lowest:
        return None
    quorums = slice(lowest, highest + 1)
    lying = lying_weight(goal.total, goal.max_faulty)
    support = split_support(goal.total, steering_weight(goal.total, lying) if goal.steered else lying)
    log_false = log_tails(goal.total, support, k)[quorums]
    with np.errstate(divide="ignore", over="ignore"):
        betas = np.maximum(1, np.ceil(-log_risk_limit(goal.risk) / np.abs(log_false)))
    polls = expected_polls(log_tails(goal.total, goal.online, k)[quorums], betas)
    best = int(np.argmin(polls))
    if polls[best] > STALL_POLLS:
        return None
    confidence = lowest + best
    # Neither figure depends on alphaPreference. Any lower, and the liars would turn the average poll of an
    # even split to whichever value they like. Any higher only slows the breaking of a tie.
    preference = min(confidence, k * split_support(goal.total, lying) // goal.total + 1)
    return Candidate(Parameters(k, preference, confidence, int(betas[best])), float(polls[best]))


def candidates(goal: Goal, sample_sizes: Iterable[int]) -> Iterator[Candidate]:
    """The best for each k that has any."""
    for k in sample_sizes:
        if k <= goal.total and (candidate := _best_at(goal, k)):
            yield candidate


def fastest(found: Iterable[Candidate]) -> Candidate | None:
    found = list(found)
    fewest = min((candidate.expected_polls for candidate in found), default=math.inf)
    tied = (candidate for candidate in found if candidate.expected_polls <= fewest * (1 + _TIE))
    return min(tied, key=lambda candidate: candidate.parameters.k, default=None)
