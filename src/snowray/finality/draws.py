"""The binomial test that `ray-async` and `ray-bft` put to their samples.

A run of N draws, of which x count, shows a share above p when P[Bin(N, p) ≥ x] ≤ ε.
"""

import math
from bisect import bisect_left
from functools import lru_cache

from snowray.finality.binomial import geometric_log_tail, log_tail_above

MAX_RUN_DRAWS = 2**16
"""L: the most draws in one run. The certificate does not cover a longer one."""
MAX_SAMPLES = 2**20
"""H: the most samples that a validator makes for one height. After that it takes only censuses."""


def run_threshold(validators: int, bits: float) -> float:
    """−ln ε, rounded up, for ε = 2^−bits / (2·n·H·L): two tests, at every run of every validator."""
    chances = 2 * validators * MAX_SAMPLES * MAX_RUN_DRAWS
    return (bits * math.log(2) + math.log(chances)) * (1 + 1e-14)


def _surely_passes(count: int, draws: int, share: float, threshold: float) -> bool:
    return geometric_log_tail(draws, share, count) <= -threshold


@lru_cache(maxsize=2**14)
def draws_needed(draws: int, share: float, threshold: float) -> int:
    """The least x with P[Bin(draws, share) ≥ x] ≤ e^−threshold, or `draws + 1` if there is none.

    The tail is rounded up, so x is never too low. It is one too high only if the tail is within a
    relative 1e-8 of the level, at the lengths that a run may have.

    >>> draws_needed(1000, 0.7, 121.28), draws_needed(340, 0.7, 121.28)
    (902, 341)
    """
    counts = range(draws + 1)
    needed = bisect_left(counts, True, key=lambda count: _surely_passes(count, draws, share, threshold))
    while needed > 0 and log_tail_above(draws, share, needed - 1) <= -threshold:
        needed -= 1
    return needed


@lru_cache(maxsize=2**12)
def draws_to_pass(support: float, share: float, threshold: float) -> int | None:
    """About the fewest draws at which the expected count, support × draws, passes. An indicator.

    The expected count does pass at the size returned. None means that no run is long enough.

    >>> draws_to_pass(1.0, 0.75, 20 * math.log(2)), draws_to_pass(0.75, 0.75, 1.0)
    (49, None)
    """
    if support <= share:
        return None
    dissent = 1 - support

    def longest(misses: int) -> int:
        """The most draws in which no more than this many are expected not to count."""
        return MAX_RUN_DRAWS if misses >= dissent * MAX_RUN_DRAWS else math.floor(misses / dissent)

    def passes(draws: int, misses: int) -> bool:
        return _surely_passes(draws - misses, draws, share, threshold)

    # Counts are whole, so passing comes and goes as draws are added. It is steadier in the misses allowed.
    allowed = range(math.ceil(dissent * MAX_RUN_DRAWS) + 1)
    misses = bisect_left(allowed, True, key=lambda misses: passes(longest(misses), misses))
    if misses not in allowed:
        return None
    too_few = longest(misses - 1) if misses else 0
    return bisect_left(range(longest(misses)), True, too_few, key=lambda draws: passes(draws, misses))
