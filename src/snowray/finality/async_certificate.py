"""The certificate of `ray-async`, the model `async`.

With the test of `draws.py`, two honest validators finalize different blocks at one height with probability at
most 2^−bits, for any stakes, poll sizes and delays. docs/rules/spec-ray-async.md has the proof, and
docs/rules/guarantee.md the assumptions.
"""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

from snowray.finality.draws import draws_to_pass, run_threshold
from snowray.finality.parameters import MAX_VALIDATORS, check_bits, check_count, check_share
from snowray.finality.stakes import exact_share, float_above

EARLY_HOLD_THRESHOLD = 20 * math.log(2)
"""−ln of the hold test's level within a validator's first two samples at a height."""
HOLD_SHARE = 0.75
LET_GO_SHARE = 0.5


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


def certify_async(validators: int, max_faulty: float | Fraction, bits: float) -> AsyncCertificate:
    """The certificate for this many validators, whatever their stakes. Every `max_faulty` below ½ has one.

    >>> certificate = certify_async(1000, 0.2, 128)
    >>> round(certificate.threshold, 2), certificate.k, certificate.progress_limit
    (121.28, 341, 0.25)
    """
    validators = check_count("the number of validators", validators, 1, MAX_VALIDATORS)
    check_share("max-faulty", float(max_faulty), below=0.5)
    bits, faulty = check_bits(bits), exact_share(max_faulty)
    finalize_share = float_above(Fraction(1, 2) + faulty)
    threshold = run_threshold(validators, bits)
    return AsyncCertificate(
        validators=validators,
        max_faulty=float(faulty),
        bits=bits,
        threshold=threshold,
        k=draws_to_pass(1.0, finalize_share, threshold),
        finalize_share=finalize_share,
        progress_limit=float(min(Fraction(1, 4), Fraction(1, 2) - faulty)),
    )
