"""Stakes of any size, as the shares that the mathematics works on."""

import math
from collections.abc import Sequence
from fractions import Fraction
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from snowray.errors import InputError
from snowray.finality.parameters import MAX_VALIDATORS, check_count

Shares = NDArray[np.float64]
Stakes = int | Sequence[int | float | Fraction] | Shares
"""A count of equal validators, or each validator's stake in any unit."""


def as_shares(stakes: Stakes) -> Shares:
    """Each positive stake over the total, in order. With no stake, a validator is not part of the network."""
    if isinstance(stakes, int | Integral):
        count = check_count("the number of validators", int(stakes), 1, MAX_VALIDATORS)
        return np.full(count, 1 / count)
    try:
        weights = np.asarray(stakes, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"stakes must be numbers below 1e308: {error}") from None
    if weights.ndim != 1:
        raise InputError("stakes must be a whole number of validators, or a flat list of their stakes")
    bad = np.flatnonzero(~((weights >= 0) & (weights < math.inf)))
    if bad.size:
        raise InputError(f"stake {bad[0] + 1} is {weights[bad[0]]}: a stake must be finite and not negative")
    weights = weights[weights > 0]
    check_count("the number of validators with stake", len(weights), 1, MAX_VALIDATORS)
    weights = weights / weights.max()
    shares: Shares = weights / weights.sum()
    return shares


def distinct_peers(shares: Shares, k: int) -> float:
    """The exact mean number of different validators among k draws, the asker included."""
    return float((1 - (1 - shares) ** k).sum())


def exact_share(share: float | Fraction) -> Fraction:
    """A decimal such as 0.3 is meant exactly, and so is a fraction such as 1/3."""
    return share if isinstance(share, Fraction) else Fraction(repr(float(share)))


def lying_weight(total: int, share: float | Fraction) -> int:
    """The most whole units within this share."""
    return math.floor(total * exact_share(share))


def float_above(share: Fraction) -> float:
    """The least float that is not below this share."""
    nearest = float(share)
    return nearest if nearest >= share else math.nextafter(nearest, math.inf)
