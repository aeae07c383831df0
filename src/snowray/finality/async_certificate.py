"""The test that `ray-async` runs, and its certificate, the model `async`.

A run of N draws, of which x count, shows a share above p when P[Bin(N, p) ≥ x] ≤ ε. With
ε = 2^−bits / (2·n·H·L), two honest validators finalize different blocks at one height with probability at
most 2^−bits, for any stakes, poll sizes and delays. docs/guarantee.md has the assumptions and the proof.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import Literal

from snowray.finality.binomial import geometric_log_tail, log_tail_above
from snowray.finality.parameters import MAX_VALIDATORS, check_bits, check_count, check_share
from snowray.finality.stakes import float_above

MAX_RUN_DRAWS = 2**16
"""L: the most draws in one run. The certificate does not cover a longer one."""
MAX_SAMPLES = 2**20
"""H: the most samples that a validator makes for one height. After that it takes only censuses."""
EARLY_HOLD_THRESHOLD = 20 * math.log(2)
"""−ln of the hold test's level within a validator's first two samples at a height."""
HOLD_SHARE = 0.75
LET_GO_SHARE = 0.5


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

    >>> draws_to_pass(1.0, HOLD_SHARE, EARLY_HOLD_THRESHOLD), draws_to_pass(0.75, HOLD_SHARE, 1.0)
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


@dataclass(frozen=True, kw_only=True)
class AsyncCertificate:
    """What `certify` proved for `ray-async`. It bounds forks at one height, under any delay."""

    model: Literal["async"] = field(default="async", init=False)
    validators: int
    max_faulty: float
    bits: float
    threshold: float
    """−ln ε, rounded up."""
    k: int | None
    """The fewest draws that can finalize by their count, when all of them vouch.

    It is None when `max_faulty` is so near ½ that no run is long enough. The bound still holds, and a block
    is then finalized only by one poll in which distinct validators with more than `finalize_share` vouch.
    """
    finalize_share: float
    """½ + f, never rounded down."""
    progress_limit: float
    """min(¼, ½ − f). The chain moves while less than this share of the stake lies or is offline."""

    def moves(self, dissent: float) -> bool:
        """Whether the chain moves while this share of the stake does not help, by censuses if need be."""
        return check_share("dissent", dissent) < self.progress_limit

    def draws_to_finalize(self, dissent: float) -> int | None:
        """About the draws at which the expected count finalizes. An indicator.

        None when the chain would not move, or would move only by censuses. `moves` tells which.
        """
        return self._draws(dissent, self.finalize_share, self.threshold)

    def draws_to_hold(self, dissent: float, *, early: bool = True) -> int | None:
        """The same for the hold test: within the first two samples at a height, or after them."""
        return self._draws(dissent, HOLD_SHARE, EARLY_HOLD_THRESHOLD if early else self.threshold)

    def _draws(self, dissent: float, share: float, threshold: float) -> int | None:
        return draws_to_pass(1 - dissent, share, threshold) if self.moves(dissent) else None


def certify_async(validators: int, max_faulty: float, bits: float) -> AsyncCertificate:
    """The certificate for this many validators, whatever their stakes. Every `max_faulty` below ½ has one.

    >>> certificate = certify_async(1000, 0.2, 128)
    >>> round(certificate.threshold, 2), certificate.k, certificate.progress_limit
    (121.28, 341, 0.25)
    """
    validators = check_count("the number of validators", validators, 1, MAX_VALIDATORS)
    max_faulty = check_share("max-faulty", max_faulty, below=0.5)
    bits = check_bits(bits)
    # A decimal such as 0.3 is meant exactly.
    faulty = Fraction(repr(max_faulty))
    finalize_share = float_above(Fraction(1, 2) + faulty)
    chances = 2 * validators * MAX_SAMPLES * MAX_RUN_DRAWS
    threshold = (bits * math.log(2) + math.log(chances)) * (1 + 1e-14)
    return AsyncCertificate(
        validators=validators,
        max_faulty=max_faulty,
        bits=bits,
        threshold=threshold,
        k=draws_to_pass(1.0, finalize_share, threshold),
        finalize_share=finalize_share,
        progress_limit=float(min(Fraction(1, 4), Fraction(1, 2) - faulty)),
    )
