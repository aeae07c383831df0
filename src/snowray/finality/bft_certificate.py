"""The certificate of `ray-bft`, the model `bft`.

Two quorums, each of strictly more than q = (1 + f)/2 of the stake, share an honest validator. So a chain that
counts exact quorums cannot fork. One that may show a quorum by the test of `draws.py` forks at a height with
probability at most 2^−bits. docs/rules/guarantee.md has the assumptions and the proof.
"""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

from snowray.finality.draws import draws_to_pass, run_threshold
from snowray.finality.parameters import MAX_VALIDATORS, check_bits, check_count, check_share
from snowray.finality.stakes import exact_share, float_above

A_THIRD = Fraction(1, 3)
"""The default max-faulty of `ray-bft`. No other lets as much stake lie while the chain still moves."""
EARLY_PRECOMMIT_THRESHOLD = 40 * math.log(2)
"""−ln of the level at which a validator's first two samples at a height may lead to its precommit."""


@dataclass(frozen=True, kw_only=True)
class BftCertificate:
    """What `certify` proved for `ray-bft`. It holds at one height, under any delay."""

    model: Literal["bft"] = field(default="bft", init=False)
    validators: int
    max_faulty: float
    """The nearest float. The rule itself counts stake against the exact fraction."""
    bits: float
    sampling: bool
    """Without it no fork is possible, and `bits`, `threshold` and `k` have no part."""
    threshold: float
    """−ln ε, rounded up."""
    k: int | None
    """The fewest draws that can finalize, when all of them count. None if no run is long enough."""
    finalize_share: float
    """q = (1 + f)/2, never rounded down. A quorum has strictly more."""
    progress_limit: float
    """(1 − f)/2, never rounded up. The chain moves while less than this share lies or is offline."""

    def moves(self, dissent: float) -> bool:
        """Whether the chain moves while this share of the stake does not help."""
        return check_share("dissent", dissent) < self.progress_limit

    def draws_to_finalize(self, dissent: float) -> int | None:
        """About the draws at which the expected count finalizes. An indicator.

        None when the chain does not sample, would not move, or would move only by exact quorums.
        """
        if not (self.sampling and self.moves(dissent)):
            return None
        return draws_to_pass(1 - dissent, self.finalize_share, self.threshold)


def certify_bft(
    validators: int, max_faulty: float | Fraction = A_THIRD, bits: float = 128, *, sampling: bool = False
) -> BftCertificate:
    """The certificate for this many validators, whatever their stakes. Every `max_faulty` below ½ has one.

    >>> [(round(one.threshold, 2), one.k) for one in map(certify_bft, (1000, 10_000))]
    [(121.28, 300), (123.58, 305)]
    """
    validators = check_count("the number of validators", validators, 1, MAX_VALIDATORS)
    check_share("max-faulty", float(max_faulty), below=0.5)
    bits, faulty = check_bits(bits), exact_share(max_faulty)
    quorum_share, threshold = float_above((1 + faulty) / 2), run_threshold(validators, bits)
    return BftCertificate(
        validators=validators,
        max_faulty=float(faulty),
        bits=bits,
        sampling=sampling,
        threshold=threshold,
        k=draws_to_pass(1.0, quorum_share, threshold),
        finalize_share=quorum_share,
        progress_limit=-float_above((faulty - 1) / 2),
    )
