"""The chance that a run ever passes while support is exactly p, at the real level, with no sampling.

The run is looked at after every draw. That covers every way of cutting it into polls, however adaptive.
"""

import itertools
import math
from functools import cache

import numpy as np
import pytest

from snowray.finality.async_certificate import LET_GO_SHARE, certify_async
from snowray.finality.draws import MAX_RUN_DRAWS, MAX_SAMPLES, draws_needed

CERTIFICATE = certify_async(1000, 0.2, 128)
EPSILON = math.exp(-CERTIFICATE.threshold)
CHARGE = MAX_RUN_DRAWS * EPSILON
# At any length this reaches more than 12 standard deviations below the mean.
BAND = 3600


@cache
def counts_needed(share, threshold=CERTIFICATE.threshold, longest=MAX_RUN_DRAWS):
    return [draws_needed(draws, share, threshold) for draws in range(1, longest + 1)]


def chance_of_ever_passing(support, needed):
    """`chances[x]` is the chance of a count of x and no pass so far.

    It is scaled by 2⁹⁰⁰, and only positive terms are added, so nothing that matters underflows or cancels.
    Counts more than `BAND` short are raised to that, which can only overstate the result.
    """
    scale = 2.0**900
    chances = np.zeros(len(needed) + 2)
    chances[0] = scale
    low, high, passed = 0, 1, 0.0
    for enough in needed:
        counted = chances[low:high] * support
        chances[low:high] *= 1 - support
        chances[low + 1 : high + 1] += counted
        high += 1
        while high > enough:
            high -= 1
            passed += chances[high]
            chances[high] = 0
        while high - low > BAND:
            chances[low + 1] += chances[low]
            low += 1
    return passed / scale


def test_the_programme_agrees_with_listing_every_run():
    needed = counts_needed(0.6, 1.5, 12)
    listed = sum(
        0.6 ** sum(run) * 0.4 ** (12 - sum(run))
        for run in itertools.product((0, 1), repeat=12)
        if any(count >= enough for count, enough in zip(itertools.accumulate(run), needed, strict=True))
    )
    assert 0.1 < listed == pytest.approx(chance_of_ever_passing(0.6, needed), rel=1e-12)


@pytest.mark.parametrize(
    ("share", "in_epsilons"),
    [(CERTIFICATE.finalize_share, 419), (LET_GO_SHARE, 452)],
    ids=["finalize", "let-go"],
)
def test_a_start_errs_less_often_than_it_is_charged_for(share, in_epsilons):
    chance = chance_of_ever_passing(share, counts_needed(share))
    # Above ε, so a certificate that left out the L lengths would be false.
    assert EPSILON < chance < CHARGE
    assert round(chance / EPSILON) == in_epsilons, "docs/rules/guarantee.md gives this figure"


def test_the_charges_add_up_to_the_bound():
    assert 2.0**-128 * (1 - 1e-9) < 2 * CERTIFICATE.validators * MAX_SAMPLES * CHARGE <= 2.0**-128


def test_the_check_fails_if_the_share_is_a_fifth_of_a_point_too_low():
    share = CERTIFICATE.finalize_share
    assert chance_of_ever_passing(share + 0.002, counts_needed(share)) > CHARGE
