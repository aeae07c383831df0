"""The audit's figures in exact fractions, by other methods than the product's."""

import math
from fractions import Fraction
from functools import cache


@cache
def tail(total, marked, k, least):
    ways = sum(math.comb(marked, x) * math.comb(total - marked, k - x) for x in range(least, k + 1))
    return Fraction(ways, math.comb(total, k))


def log(value):
    if value > Fraction(1, 2):
        return math.log1p(value - 1)
    return math.log(value.numerator) - math.log(value.denominator) if value else -math.inf


def expected_polls(p, beta):
    """Each longer streak costs the shorter one and a poll, again until that poll is good."""
    polls = Fraction(0)
    for _ in range(beta):
        polls = (polls + 1) / p
    return polls


def percentile(p, beta, share):
    """Step the distribution of the current streak's length."""
    streaks, polls = [Fraction(1)] + [Fraction(0)] * (beta - 1), 0
    while sum(streaks) > 1 - share:
        streaks = [(1 - p) * sum(streaks)] + [p * chance for chance in streaks[:-1]]
        polls += 1
    return polls


def fewest_polls(total, online, lying, risk, max_k, min_k=1):
    """Try every valid k, quorum and beta that polls, is within the risk, and does not stall."""
    found = []
    for k in range(min_k, min(max_k, total) + 1):
        for alpha in range(k // 2 + 1, k + 1):
            false = tail(total, lying + math.ceil(Fraction(total - lying, 2)), k, alpha)
            if Fraction(online, total) >= Fraction(alpha, k) and false < 1:
                beta = next(beta for beta in range(1, 10**4) if false**beta < risk)
                found.append(expected_polls(tail(total, online, k, alpha), beta))
    return min((polls for polls in found if polls <= 10_000), default=None)


def codes(ran, level=None):
    return [one["code"] for one in ran.json["findings"] if level in (None, one["level"])]
