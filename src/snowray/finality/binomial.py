"""Binomial tails in log space, far below where a float underflows.

Plain scalar code, so that the simulator can compile it as it stands.
"""

import math


def log_pmf(k: int, p: float, x: int) -> float:
    """ln P[Bin(k, p) = x], for 0 < p < 1."""
    ways = math.lgamma(k + 1.0) - math.lgamma(x + 1.0) - math.lgamma(k - x + 1.0)
    return ways + x * math.log(p) + (k - x) * math.log1p(-p)


def falling_sum(k: int, odds: float, start: int) -> float:
    """The terms from `start` up, relative to the first. They must fall from there on."""
    total = term = 1.0
    for x in range(start, k):
        term *= odds * (k - x) / (x + 1)
        total += term
        if term < 1e-18 * total:
            break
    return total


def log_tail(k: int, p: float, at_least: int) -> float:
    """ln P[Bin(k, p) ≥ at_least], within `log_error(k)` plus a relative 1e-12."""
    if at_least <= 0:
        return 0.0
    if at_least > k or p <= 0.0:
        return -math.inf
    if p >= 1.0:
        return 0.0
    if at_least > k * p:
        return log_pmf(k, p, at_least) + math.log(falling_sum(k, p / (1 - p), at_least))
    below = math.exp(log_pmf(k, p, at_least - 1)) * falling_sum(k, (1 - p) / p, k - at_least + 1)
    return math.log1p(-below)


def log_error(k: int) -> float:
    """Room for rounding in `log_tail`, whose log-factorials are as large as k·ln k and then cancel."""
    return 1e-14 * (k + 10) * math.log(k + 10)


def log_tail_above(k: int, p: float, at_least: int) -> float:
    """`log_tail`, rounded up: the form that a safety bound uses."""
    return min(0.0, log_tail(k, p, at_least) * (1 - 1e-12) + log_error(k))


def geometric_log_tail(k: int, p: float, at_least: int) -> float:
    """An upper bound on `log_tail` in constant time, rounded up, and close to it far above the mean.

    Above the mean the terms fall ever faster, so a geometric series at their first ratio covers them.
    """
    if at_least <= k * p or at_least > k or p <= 0.0:
        return 0.0 if at_least <= k * p else -math.inf
    ratio = p * (k - at_least) / ((1 - p) * (at_least + 1))
    return min(0.0, (log_pmf(k, p, at_least) - math.log1p(-ratio)) * (1 - 1e-12) + log_error(k))
