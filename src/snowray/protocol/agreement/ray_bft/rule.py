"""The certificate of `ray-bft`, and the stake that it asks for."""

import math

from snowray.finality.bft_certificate import BftCertificate, certify_bft
from snowray.finality.stakes import exact_share
from snowray.protocol.chain.terms import Terms, Thresholds


def certify(validators: int, terms: Terms) -> BftCertificate:
    return certify_bft(validators, terms.max_faulty, terms.bits, sampling=terms.sampling)


def thresholds(total: int, terms: Terms) -> Thresholds:
    """Everything needs a quorum: strictly more than q = (1 + f)/2 of the stake."""
    share = (1 + exact_share(terms.max_faulty)) / 2
    short = math.floor(total * share)
    return Thresholds(moving=short, proof=short, approval=short, approval_share=share, recovery=short)


def minority(total: int, terms: Terms) -> int:
    """The most stake that is not strictly more than 1 − q."""
    return math.floor(total * (1 - exact_share(terms.max_faulty)) / 2)
