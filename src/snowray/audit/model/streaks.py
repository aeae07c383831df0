"""The wait for beta good polls in a row, when each is good with probability p. Both figures are exact."""

import math
from bisect import bisect_left
from decimal import Decimal, localcontext

import numpy as np
from numpy.typing import ArrayLike

from snowray.audit.model.sampling import Floats

# From here on the wait is exponential to more digits than p is known to.
_MEMORYLESS = 1e15
_SERIES_TERMS = 90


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
    with localcontext(prec=60):
        p = Decimal(log_p).exp()

        def enough(polls: int) -> bool:
            return _still_waiting(p, beta, polls) <= 1 - Decimal(repr(share))

        high = math.ceil(mean)
        while not enough(high):
            high *= 2
        return bisect_left(range(high), True, lo=beta, key=enough)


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
