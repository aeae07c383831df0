"""The wait for beta good polls in a row, when each is good with probability p. Both figures are exact."""

import math
from bisect import bisect_left
from decimal import Decimal, localcontext
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from snowray.audit.model.sampling import Floats

# From here on the wait is exponential to more digits than p is known to.
_MEMORYLESS = 1e15
_SERIES_TERMS = 90
# By Markov's inequality, each stretch of e means fails with probability at most 1/e, and five are under 1%.
_AMPLE_MEANS = 15


def expected_polls(log_p: ArrayLike, beta: ArrayLike) -> Floats:
    """(p^−beta − 1)/(1 − p). It is infinite at p = 0, and past the largest float."""
    log_p, beta = np.asarray(log_p, dtype=np.float64), np.asarray(beta, dtype=np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(log_p > -1e-300, beta, np.expm1(-beta * log_p) / -np.expm1(log_p))


def polls_percentile(log_p: float, beta: int, share: float) -> float:
    """The least n such that the streak is complete within n polls with probability `share`, up to 0.99."""
    mean = float(expected_polls(log_p, beta))
    if mean > _MEMORYLESS:
        return mean * -math.log1p(-share)
    enough = partial(is_complete_within, log_p, beta, share)
    high = math.ceil(mean)
    while not enough(high):
        high *= 2
    return bisect_left(range(high), True, lo=beta, key=enough)


def is_complete_within(log_p: float, beta: int, share: float, polls: int) -> bool:
    """Whether the streak is complete within so many polls with probability `share`, up to 0.99."""
    mean = float(expected_polls(log_p, beta))
    # If it is, then starting afresh after that many would take at most polls/share on average.
    if polls < max(beta, share * mean):
        return False
    if polls >= _AMPLE_MEANS * mean:
        return True
    with localcontext(prec=60):
        return _still_waiting(Decimal(log_p).exp(), beta, polls) <= 1 - Decimal(repr(share))


def _still_waiting(p: Decimal, beta: int, polls: int) -> Decimal:
    """P[no streak in this many polls], from its generating function (1 − (pz)^β)/(1 − z + c·z^(β+1)).

    Term j is at most (c·polls)^j/j!, and c·polls stays near 10, so a fixed number of terms is enough.
    """
    streak = p**beta
    c = (1 - p) * streak

    def series(n: int) -> Decimal:
        terms = range(1, min(n // (beta + 1), _SERIES_TERMS) + 1)
        return sum((math.comb(n - j * beta, j) * (-c) ** j for j in terms), Decimal(1))

    return series(polls) - streak * series(polls - beta)
