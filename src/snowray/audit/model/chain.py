"""A chain with given parameters and total weight: how it runs in any outage, and its safety indicator."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from snowray.audit.config.effective import Config
from snowray.audit.config.releases import POLLING_GATE
from snowray.audit.model.sampling import Floats, log_tail, log_tails
from snowray.audit.model.streaks import expected_polls, polls_percentile
from snowray.errors import InputError
from snowray.finality.parameters import MAX_BETA

MAX_K = 10_000
STALL_POLLS = 10_000
"""More expected polls for a block than this is a stall in practice."""
SLOW_FACTOR = 2
"""More than this many times beta is slow."""

# Far more than the rounding in `log_tails`, so that no config passes on an error.
_LOG_MARGIN = 1e-9


class State(StrEnum):
    RUNS = "runs"
    SLOW = "slow"
    STALLED = "stalled"
    HALTED = "halted"


@dataclass(frozen=True)
class Parameters:
    k: int
    alpha_preference: int
    alpha_confidence: int
    beta: int

    def __str__(self) -> str:
        return f"{self.k}/{self.alpha_preference}/{self.alpha_confidence}/{self.beta}"

    @property
    def numbers(self) -> dict[str, int]:
        """Under avalanchego's names."""
        return dict(zip(_KEYS, vars(self).values(), strict=True))


_KEYS = ("k", "alphaPreference", "alphaConfidence", "beta")


@dataclass(frozen=True)
class Liveness:
    """How a chain runs while all its online stake agrees. `log_success` is −inf when no poll starts."""

    online_stake: float
    polling: bool
    healthy: bool
    can_restart: bool
    log_success: float
    expected_polls: float
    state: State

    @property
    def finalizes(self) -> bool:
        return self.state in (State.RUNS, State.SLOW)


def least(low: int, high: int, holds: Callable[[int], bool]) -> int:
    """The least integer in [low, high] for which a monotone test holds, or high + 1. Of any size."""
    while low <= high:
        middle = (low + high) // 2
        low, high = (low, middle - 1) if holds(middle) else (middle + 1, high)
    return low


def connected_share(online: int, total: int) -> float:
    """As a node computes it, by rounding each weight to a float first."""
    return float(online) / float(total)


def health_share(alpha_confidence: int, k: int) -> float:
    """avalanchego's `MinPercentConnectedHealthy`, in its floats. For 42 of 48 that is just above 0.9.

    On arm64 Go fuses the multiplication and the addition, which can change the last bit.
    """
    return alpha_confidence / k * 0.8 + 0.2


def split_support(total: int, lying: int) -> int:
    """The weight behind one value: the liars, and half of the honest. An odd unit counts for it."""
    return (total + lying + 1) // 2


def steering_weight(total: int, lying: int) -> int:
    """The liars at an even split that equal these at a steered one.

    Liars can hold the honest at the most lopsided split that they can still undo, which is half of all
    weight for one value. With their own votes added, that is an even split with twice the liars.
    """
    return min(total, 2 * lying)


def polls_to_break_ties(total: int, tied: int, k: int) -> Floats:
    """For each alphaPreference, the expected polls until one reaches it. Exact for those over half of k.

    `tied` units are split evenly between two blocks, and the rest do not answer.
    """
    chance: Floats = np.exp(log_tails(total, tied // 2, k)) + np.exp(log_tails(total, tied - tied // 2, k))
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / chance


def log_risk_limit(risk: float) -> float:
    return math.log(risk) * (1 + _LOG_MARGIN)


@dataclass(frozen=True)
class ChainModel:
    """`gated` nodes send no poll while less than alphaConfidence/k of the weight is connected."""

    parameters: Parameters
    total: int
    gated: bool = True

    @classmethod
    def of(cls, config: Config, total: int) -> "ChainModel":
        parameters = Parameters(*(config.numbers[key] for key in _KEYS))
        if parameters.k > MAX_K or parameters.beta > MAX_BETA:
            raise InputError(f"{config.name}: Snowray takes k up to {MAX_K:,} and beta up to {MAX_BETA:,}")
        return cls(parameters, total, config.release >= POLLING_GATE)

    @property
    def can_sample(self) -> bool:
        return self.total >= self.parameters.k

    @property
    def polling_share(self) -> float:
        return self.parameters.alpha_confidence / self.parameters.k if self.gated else 0.0

    @property
    def health_share(self) -> float:
        return health_share(self.parameters.alpha_confidence, self.parameters.k)

    @property
    def _restart_weight(self) -> int:
        return (3 * self.total + 3) // 4

    @property
    def restart_share(self) -> float:
        return self._restart_weight / self.total

    def log_good_poll(self, support: int) -> float:
        return log_tail(self.total, support, self.parameters.k, self.parameters.alpha_confidence)

    def at(self, online: int) -> Liveness:
        share = connected_share(online, self.total)
        polling = self.can_sample and share >= self.polling_share
        log_success = self.log_good_poll(online) if polling else -math.inf
        polls = float(expected_polls(log_success, self.parameters.beta))
        if log_success == -math.inf:
            state = State.HALTED
        elif polls > STALL_POLLS:
            state = State.STALLED
        else:
            state = State.SLOW if polls > SLOW_FACTOR * self.parameters.beta else State.RUNS
        healthy, can_restart = share >= self.health_share, online >= self._restart_weight
        return Liveness(online / self.total, polling, healthy, can_restart, log_success, polls, state)

    def p99_polls(self, online: int) -> float:
        return polls_percentile(self.at(online).log_success, self.parameters.beta, 0.99)

    def polls_to_break_tie(self, online: int) -> float:
        """Expected polls until one reaches alphaPreference, while the online weight is split evenly."""
        if not self.can_sample:
            return math.inf
        waits = polls_to_break_ties(self.total, online, self.parameters.k)
        return float(waits[self.parameters.alpha_preference])

    def spare_share(self) -> float:
        """The largest share that can be offline while the chain finalizes."""
        return max(0, self.total - self.least_online(lambda live: live.finalizes)) / self.total

    def least_online(self, enough: Callable[[Liveness], bool]) -> int:
        """The least online weight that is enough, or more than the total if none is."""
        return least(0, self.total, lambda online: enough(self.at(online)))

    def log_split_finality(self, lying: int) -> float:
        """ln of the chance that beta given polls in a row are good for one value, at an even honest split.

        Every validator answers, and `lying` units vote for that value. An indicator, not a bound on forks.
        """
        if not self.can_sample:
            return -math.inf
        return self.parameters.beta * self.log_good_poll(split_support(self.total, lying))

    def log_steered_finality(self, lying: int) -> float:
        """The same, if the liars also steer the split."""
        return self.log_split_finality(steering_weight(self.total, lying))

    def is_within(self, risk: float, lying: int) -> bool:
        return self.log_split_finality(lying) <= log_risk_limit(risk)

    def tolerated_share(self, risk: float, *, steered: bool = False) -> float | None:
        """The largest lying share that keeps the indicator under `risk`. None if even no liars do not."""
        first_over = least(0, self.total, lambda lying: not self.is_within(risk, lying))
        if not (first_over and self.can_sample):
            return None
        return ((first_over - 1) // 2 if steered else first_over - 1) / self.total
