import dataclasses
import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowray import InputError, certify
from snowray.finality.async_certificate import EARLY_HOLD_THRESHOLD, HOLD_SHARE, LET_GO_SHARE, certify_async
from snowray.finality.binomial import geometric_log_tail
from snowray.finality.draws import MAX_RUN_DRAWS, draws_needed, draws_to_pass
from tests.finality import exact

CERTIFICATE = certify_async(1000, 0.2, 128)
seeded = settings(derandomize=True, deadline=None, max_examples=100)
lengths = st.integers(0, 2000) | st.integers(0, MAX_RUN_DRAWS)


@pytest.mark.parametrize(
    ("validators", "threshold", "k"),
    [(5, 115.98, 326), (662, 120.86, 339), (1000, 121.28, 341), (10_000, 123.58, 347)],
)
def test_reference_certificates(validators, threshold, k):
    certificate = certify(validators, model="async")
    assert (certificate.model, round(certificate.threshold, 2), certificate.k) == ("async", threshold, k)


@pytest.mark.parametrize(
    ("dissent", "finalize", "hold"),
    [(0, 341, 49), (0.05, 600, 90), (0.1, 1030, 170), (0.15, 1940, 400), (0.2, 4600, 1660)],
)
def test_reference_sizes_which_are_given_to_the_nearest_ten_or_so(dissent, finalize, hold):
    assert CERTIFICATE.draws_to_finalize(dissent) == pytest.approx(finalize, rel=0.025 if dissent else 0)
    assert CERTIFICATE.draws_to_hold(dissent) == pytest.approx(hold, rel=0.025 if dissent else 0)


@seeded
@given(lengths, st.floats(0.5, 0.999), st.floats(0.01, 800))
def test_draws_needed_is_the_least_count_that_passes(draws, share, threshold):
    needed = draws_needed(draws, share, threshold)
    assert exact.log_tail(draws, share, needed) <= -threshold
    assert exact.log_tail(draws, share, needed - 1) > -threshold - 1e-8


@pytest.mark.parametrize("draws", [400, 5000, MAX_RUN_DRAWS])
def test_a_level_just_under_a_tail_does_not_pass_it(draws):
    for count in range(draws_needed(draws, 0.7, 100), draws_needed(draws, 0.7, 125)):
        level = float(-exact.log_tail(draws, 0.7, count))
        assert draws_needed(draws, 0.7, math.nextafter(level, math.inf)) == count + 1
        assert draws_needed(draws, 0.7, level - 1e-8) == count


@seeded
@given(lengths, st.floats(0.5, 0.999), st.floats(0.45, 1.01))
def test_the_geometric_tail_is_an_upper_bound(draws, share, part):
    count = math.floor(draws * max(part, share - 0.01))
    assert exact.log_tail(draws, share, count) <= geometric_log_tail(draws, share, count) <= 0


def test_no_count_passes_in_an_empty_run_or_at_a_share_of_one():
    assert (draws_needed(0, 0.5, 1.0), draws_needed(500, 1.0, 1.0)) == (1, 501)


@pytest.mark.parametrize("support", [1, 0.9999, 0.97, 0.95, 0.9, 0.85, 0.81])
@pytest.mark.parametrize(
    ("share", "threshold"), [(0.7, 121.28), (HOLD_SHARE, EARLY_HOLD_THRESHOLD), (LET_GO_SHARE, 121.28)]
)
def test_draws_to_pass_against_trying_every_size(support, share, threshold):
    def passes(draws):
        return support * draws >= draws_needed(draws, share, threshold)

    found = draws_to_pass(support, share, threshold)
    assert passes(found)
    assert not any(passes(draws) for draws in range(math.floor(0.99 * found)))


@pytest.mark.parametrize("support", [0, 0.5, 0.7, 0.72])
def test_no_run_passes_with_too_little_support(support):
    assert draws_to_pass(support, 0.7, 121.28) is None


@seeded
@given(st.integers(1, 10**7), st.integers(0, 4999), st.integers(0, 102_400))
def test_every_figure_rounds_toward_safety(validators, faulty, bits):
    max_faulty, bits = faulty / 10_000, bits / 100
    certificate = certify_async(validators, max_faulty, bits)
    assert 0 <= certificate.threshold - exact.threshold(validators, bits) < 1e-10
    assert 0 <= Fraction(certificate.finalize_share) - Fraction(5000 + faulty, 10_000) < 1e-15
    assert certificate.k == exact.fewest_draws(validators, max_faulty, bits)
    assert certificate.progress_limit == min(2500, 5000 - faulty) / 10_000


def test_k_is_where_the_test_first_passes():
    test = CERTIFICATE.finalize_share, CERTIFICATE.threshold
    assert draws_needed(CERTIFICATE.k, *test) == CERTIFICATE.k == draws_needed(CERTIFICATE.k - 1, *test)


@pytest.mark.parametrize("max_faulty", [0.499, math.nextafter(0.5, 0)])
def test_near_a_half_there_is_a_certificate_but_no_run_can_finalize(max_faulty):
    certificate = certify_async(1000, max_faulty, 128)
    assert (certificate.k, certificate.draws_to_finalize(0), certificate.moves(0)) == (None, None, True)
    assert draws_needed(MAX_RUN_DRAWS, certificate.finalize_share, certificate.threshold) > MAX_RUN_DRAWS


@pytest.mark.parametrize(("max_faulty", "limit"), [(0.1, 0.25), (0.2, 0.25), (0.3, 0.2), (0.35, 0.15)])
def test_no_size_is_given_where_the_chain_would_not_move(max_faulty, limit):
    certificate = certify_async(1000, max_faulty, 128)
    assert certificate.moves(limit - 1e-9) and not certificate.moves(limit)
    assert certificate.draws_to_finalize(limit) is certificate.draws_to_hold(limit) is None
    assert certificate.draws_to_hold(limit / 2) < certificate.draws_to_hold(limit / 2, early=False)


def test_only_the_number_of_validators_with_stake_matters():
    assert certify([90, 0, 5, 3, 1, 1], model="async") == certify(5, model="async")


def test_a_certificate_cannot_be_changed():
    with pytest.raises(dataclasses.FrozenInstanceError):
        CERTIFICATE.threshold = 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k": 160}, "k does not apply"),
        ({"horizon": 1000}, "horizon does not apply"),
        ({"max_faulty": 0.5}, "below 0.5"),
        ({"max_faulty": math.nan}, "max-faulty"),
        ({"bits": -1}, "bits"),
    ],
)
def test_what_does_not_apply_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        certify(1000, model="async", **options)
