"""avalanchego's sample: k units of weight without replacement, so a poll's count is hypergeometric.

Everything is a natural logarithm. No factorial of a weight is formed, so totals beyond 2^63 lose nothing.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def log_tails(total: int, marked: int, k: int) -> Floats:
    """ln P[at least x of the k units drawn are marked], for x from 0 to k. Needs k ≤ total.

    Each keeps its relative accuracy, near a probability of 1 too.
    """
    rest = total - marked
    least, most = max(0, k - rest), min(k, marked)
    x = np.arange(least, most, dtype=np.float64)
    # ln(P[x + 1] / P[x]), which falls as x grows. Summing outward from the mode keeps rounding small.
    steps = np.log((float(marked) - x) / (float(rest - k + 1) + x)) + np.log((k - x) / (x + 1))
    mode = int(np.count_nonzero(steps > 0))
    terms = np.concatenate([-np.cumsum(steps[:mode][::-1])[::-1], [0.0], np.cumsum(steps[mode:])])
    terms -= math.log(np.exp(terms).sum())
    tails = np.full(k + 1, -np.inf)
    tails[: least + 1] = 0.0
    tails[least + 1 : least + mode + 1] = np.log1p(-np.cumsum(np.exp(terms[:mode])))
    tails[least + mode + 1 : most + 1] = np.logaddexp.accumulate(terms[:mode:-1])[::-1]
    return tails


# A search asks for the same tails again with every alphaConfidence.
@lru_cache(maxsize=2**15)
def log_tail(total: int, marked: int, k: int, least: int) -> float:
    """One of `log_tails`."""
    return float(log_tails(total, marked, k)[least])
