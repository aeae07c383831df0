"""The paper's running estimate of dissent."""

import math
from typing import Literal, Self

from snowray.errors import InputError
from snowray.finality.bounds import (
    chernoff_bound,
    mixed_chernoff_bound,
    normal_bound,
    normal_quantile,
    squared_weights,
)
from snowray.finality.parameters import (
    DEFAULT_ETA,
    FORECAST_DELTA,
    MAX_K,
    check_count,
    check_delta,
    check_eta,
    check_k,
    check_share,
)

Bound = Literal["chernoff", "normal"]


def next_estimate(estimate: float, agree: int, k: int, eta: float) -> float:
    """γ̂ ← ηX + (1 − η)γ̂, where X = 1 − agree/k."""
    return (k - agree) * (eta / k) + (1 - eta) * estimate


class Estimator:
    """A moving average of the share of draws that do not agree, in constant memory.

    It measures dissent, not the adversary: a faulty validator that votes along is invisible.

    >>> estimator = Estimator(k=20)
    >>> for _ in range(30):
    ...     estimator.update(18)
    >>> round(estimator.estimate, 4), round(estimator.upper_bound(2**-60), 4)
    (0.0958, 0.2915)

    Polls may differ in size, and each weighs the same in the estimate.

    >>> estimator = Estimator.warm(1000, 0.1)
    >>> estimator.update(540, draws=600)
    >>> estimator.observe(0.1)
    >>> round(estimator.estimate, 4), round(estimator.upper_bound(), 4)
    (0.1, 0.107)
    """

    # Σ w_i²/k_i over the polls' weights and sizes. None while every poll has had k draws.
    _noise: float | None = None

    def __init__(self, k: int, *, eta: float = DEFAULT_ETA, prior: float = 0.0) -> None:
        self.k = check_k(k)
        self.eta = check_eta(eta)
        self.prior = check_share("prior", prior)
        self.polls = 0
        self._weighted_sum = 0.0

    @classmethod
    def warm(cls, k: int, dissent: float, eta: float = DEFAULT_ETA) -> Self:
        """An estimator that has long seen polls of k draws at this dissent, and now takes any size."""
        estimator = cls(k, eta=eta)
        # After this many polls the start weighs under e^−40, which a float cannot tell from nothing.
        estimator.polls = math.ceil(40 / estimator.eta)
        estimator._weighted_sum = check_share("dissent", dissent)
        estimator._noise = estimator._noise_so_far()
        return estimator

    @property
    def estimate(self) -> float:
        """γ̂, an indicator. Before any poll it is the prior."""
        return min(1.0, self._weighted_sum + self.prior * (1 - self.eta) ** self.polls)

    def update(self, agree: int, draws: int | None = None) -> None:
        """Take in one poll, in which `agree` of the draws (k by default) named the value held before it."""
        if draws is not None and draws != self.k:
            draws = check_count("draws", draws, 1, MAX_K)
            if not 0 <= agree <= draws:
                raise InputError(f"agree must be from 0 to draws = {draws}, not {agree}")
            self._take(1 - agree / draws, 1 / draws)
            return
        if not 0 <= agree <= self.k:
            raise InputError(f"agree must be from 0 to k = {self.k}, not {agree}")
        self._weighted_sum = next_estimate(self._weighted_sum, agree, self.k, self.eta)
        if self._noise is not None:
            self._add_noise(1 / self.k)
        self.polls += 1

    def observe(self, dissent: float) -> None:
        """Take in a census, in which exactly this share of the stake did not agree."""
        self._take(check_share("dissent", dissent), 0.0)

    def _take(self, dissent: float, noise: float) -> None:
        self._weighted_sum = self.eta * dissent + (1 - self.eta) * self._weighted_sum
        self._add_noise(noise)
        self.polls += 1

    def _add_noise(self, noise: float) -> None:
        self._noise = self.eta**2 * noise + (1 - self.eta) ** 2 * self._noise_so_far()

    def _noise_so_far(self) -> float:
        return squared_weights(self.polls, self.eta) / self.k if self._noise is None else self._noise

    def upper_bound(
        self, delta: float = FORECAST_DELTA, *, method: Bound = "chernoff", all_rounds: bool = False
    ) -> float:
        """γ⁺, or 1 before any poll.

        `chernoff` is proven: while the same share of stake dissents in every poll, it is too low with
        probability at most `delta`. Where replies are lost at random, it is only an indicator.
        With `all_rounds` that covers every poll at once, by spending δ/(r(r + 1)) at poll r.
        `normal` is the paper's, and only an indicator.

        While every poll has had k draws, the bound is the tightest of its kind, and takes milliseconds. After
        a census, a poll of another size or a `warm` start, it is a little wider, takes microseconds, and
        allows each size to be chosen from earlier results. If those results also decide whether any poll
        departs from k, the chance of a miss is that of the two bounds together: at most twice `delta`.
        """
        log_delta = math.log(check_delta(delta))
        if method not in ("chernoff", "normal"):
            raise InputError(f"the bound must be chernoff or normal, not {method!r}")
        if self.polls == 0:
            return 1.0
        if all_rounds:
            log_delta -= math.log(self.polls) + math.log(self.polls + 1)
        if method == "normal":
            return normal_bound(self.estimate, self._mean_draws(), self.eta, normal_quantile(log_delta))
        if self._noise is not None:
            return mixed_chernoff_bound(self._weighted_sum, self._noise, self.polls, self.eta, log_delta)
        return chernoff_bound(self._weighted_sum, self.polls, self.k, self.eta, log_delta)

    def _mean_draws(self) -> float:
        """The one size of poll that would give the estimate the same variance."""
        if self._noise is None:
            return self.k
        return squared_weights(self.polls, self.eta) / self._noise if self._noise else math.inf
