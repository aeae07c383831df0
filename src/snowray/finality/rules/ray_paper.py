"""`ray-paper`: the Ray protocol as published. It can be forked; see docs/rules/paper.md.

Source: Z. Kelling, "Ray Protocol: Adaptive Finality with Light-Speed Confirmation", Lux Industries, 2024.
"""

import math
from typing import Self

from snowray.finality.binomial import log_tail
from snowray.finality.bounds import normal_bound, normal_quantile
from snowray.finality.estimator import next_estimate
from snowray.finality.parameters import (
    BETA_MIN,
    DEFAULT_BITS,
    DEFAULT_ETA,
    PUBLISHED_K,
    check_bits,
    check_delta,
    check_k,
    check_quorum,
    check_share,
    paper_quorum,
)
from snowray.finality.rules.base import RuleOptions, Votes, most_named
from snowray.finality.rules.confidence import ConfidenceRule, paper_alpha

PUBLISHED_DELTA = 2.0**-60


def derived_threshold(
    dissent: float, k: int = PUBLISHED_K, alpha: int | None = None, bits: float = DEFAULT_BITS
) -> float:
    """λ(γ) = bits·ln 2 / ln(q₁/q₀), where q₁ and q₀ are the chances that each side wins a poll.

    `alpha` defaults to ⌈0.8k⌉.

    >>> round(derived_threshold(0.2), 4)
    5.0309
    """
    k = check_k(k)
    alpha = check_quorum("alpha", paper_quorum(k) if alpha is None else alpha, k)
    return paper_threshold(check_share("dissent", dissent), k, alpha, check_bits(bits))


def paper_threshold(dissent: float, k: int, alpha: int, bits: float) -> float:
    """λ for arguments that are known to be sound, in a form that the simulator can compile."""
    if dissent >= 0.5:
        return math.inf
    log_ratio = log_tail(k, 1 - dissent, alpha) - log_tail(k, dissent, alpha)
    return bits * math.log(2) / log_ratio if log_ratio > 0 else math.inf


def paper_final(
    confidence: int, polls: int, estimate: float, k: int, alpha: int, eta: float, z: float, bits: float
) -> bool:
    """d ≥ max(β_min, ⌈λ/ν⌉), with velocity ν = d/r. As d is whole, the ceiling changes nothing."""
    if confidence < BETA_MIN:
        return False
    needed = paper_threshold(normal_bound(estimate, k, eta, z), k, alpha, bits)
    return confidence >= needed * polls / confidence


class RayPaper(ConfidenceRule):
    """Final once confidence reaches a threshold derived from the normal bound on dissent."""

    def __init__(
        self,
        k: int = PUBLISHED_K,
        *,
        alpha: int | None = None,
        bits: float = DEFAULT_BITS,
        delta: float = PUBLISHED_DELTA,
        eta: float = DEFAULT_ETA,
    ) -> None:
        super().__init__(k, alpha, eta)
        self.bits = check_bits(bits)
        self.delta = check_delta(delta)
        self.z = normal_quantile(math.log(delta))

    @classmethod
    def from_options(cls, options: RuleOptions) -> Self:
        return cls(options.published_k, alpha=paper_alpha(options), bits=options.bits, eta=options.eta)

    def step(self, votes: Votes) -> None:
        confidence = self._count(votes)
        # The paper judges a poll by an estimate that already includes it.
        eta = self.estimator.eta
        estimate = next_estimate(self.estimator.estimate, self._observe(votes), self.k, eta)
        self.finalized = paper_final(
            confidence, self._polls, estimate, self.k, self.alpha, eta, self.z, self.bits
        )

    def forecast(self, dissent: float) -> int | None:
        """max(β_min, ⌈λ/ν⌉) at this decision's velocity, which is taken as 1 before its first poll."""
        velocity = self._wins[self.preference] / self._polls if self._polls else 1.0
        needed = paper_threshold(dissent, self.k, self.alpha, self.bits)
        return None if velocity == 0 or math.isinf(needed) else max(BETA_MIN, math.ceil(needed / velocity))

    def _observe(self, votes: Votes) -> int:
        return most_named(votes)[1]
