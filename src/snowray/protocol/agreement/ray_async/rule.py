"""The certificate of `ray-async`, and the stake that it asks for."""

import math
from fractions import Fraction

from snowray.finality.async_certificate import AsyncCertificate, certify_async
from snowray.finality.stakes import exact_share, lying_weight
from snowray.protocol.chain.terms import Terms, Thresholds


def certify(validators: int, terms: Terms) -> AsyncCertificate:
    return certify_async(validators, terms.max_faulty, terms.bits)


def finalize_stake(total: int, terms: Terms) -> int:
    """The most stake that is not strictly more than ½ + max-faulty."""
    return math.floor(total * (Fraction(1, 2) + exact_share(terms.max_faulty)))


def thresholds(total: int, terms: Terms) -> Thresholds:
    """A recovery needs half of the stake: if anyone held at h, more than half had h − 2 final."""
    return Thresholds(
        moving=max(3 * total // 4, finalize_stake(total, terms)),
        proof=lying_weight(total, terms.max_faulty),
        approval=2 * total // 3,
        approval_share=Fraction(2, 3),
        recovery=(total - 1) // 2,
    )
