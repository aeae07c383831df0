from fractions import Fraction

import pytest

from snowray import BftCertificate, InputError, certify
from snowray.finality.bft_certificate import EARLY_PRECOMMIT_THRESHOLD
from snowray.finality.draws import MAX_RUN_DRAWS, draws_needed
from tests.finality import exact

SHARES = [Fraction(0), Fraction(1, 7), Fraction(1, 5), Fraction(1, 3), Fraction(49, 100)]


def quorum_share(max_faulty):
    return (1 + exact.mp.mpf(max_faulty.numerator) / max_faulty.denominator) / 2


@pytest.mark.parametrize(("validators", "threshold", "k"), [(1000, 121.28, 300), (10_000, 123.58, 305)])
def test_reference_certificates(validators, threshold, k):
    certificate = certify(validators, model="bft", sampling=True)
    assert isinstance(certificate, BftCertificate)
    assert (round(certificate.threshold, 2), certificate.k) == (threshold, k)


def test_the_default_is_a_third_in_this_model_alone_and_a_given_fifth_is_kept():
    assert certify(4, model="bft").max_faulty == 1 / 3
    assert certify(4, model="bft", max_faulty=0.2).max_faulty == certify(4, model="async").max_faulty == 0.2


@pytest.mark.parametrize("max_faulty", SHARES, ids=str)
@pytest.mark.parametrize("validators", [4, 662, 10_000])
def test_every_figure_rounds_toward_safety(validators, max_faulty):
    certificate = certify(validators, model="bft", max_faulty=max_faulty, sampling=True)
    threshold = exact.threshold(validators, 128)
    assert 0 <= certificate.threshold - threshold < 1e-10
    assert 0 <= Fraction(certificate.finalize_share) - (1 + max_faulty) / 2 < 1e-15
    assert 0 <= (1 - max_faulty) / 2 - Fraction(certificate.progress_limit) < 1e-15
    assert not certificate.moves(float((1 - max_faulty) / 2))
    share, k = quorum_share(max_faulty), certificate.k
    # A tail exactly at the level does not pass, since the threshold is rounded up.
    assert exact.log_tail(k, share, k) <= -threshold - 1e-30 < exact.log_tail(k - 1, share, k - 1)


@pytest.mark.parametrize("max_faulty", SHARES, ids=str)
@pytest.mark.parametrize("draws", [100, 300, 1001, 20_000, MAX_RUN_DRAWS])
def test_both_tests_need_the_least_count_that_passes_at_the_exact_share(draws, max_faulty):
    certificate = certify(1000, model="bft", max_faulty=max_faulty, sampling=True)
    levels = {
        certificate.threshold: exact.threshold(1000, 128),
        EARLY_PRECOMMIT_THRESHOLD: 40 * exact.mp.log(2),
    }
    for threshold, exactly in levels.items():
        needed = draws_needed(draws, certificate.finalize_share, threshold)
        assert exact.is_least_passing(needed, draws, quorum_share(max_faulty), exactly)


@pytest.mark.parametrize("dissent", [0, 0.1, 0.2, 0.25])
def test_the_expected_count_passes_at_the_forecast_size(dissent):
    draws = certify(1000, model="bft", sampling=True).draws_to_finalize(dissent)
    count = draws - int(exact.mp.ceil(draws * dissent - 1e-9))
    assert exact.log_tail(draws, quorum_share(Fraction(1, 3)), count) <= -exact.threshold(1000, 128)
    assert certify(1000, model="bft").draws_to_finalize(dissent) is None


@pytest.mark.parametrize(
    "keywords",
    [{"k": 300}, {"horizon": 9}, {"max_faulty": Fraction(1, 2)}, {"model": "timely", "sampling": True}],
)
def test_what_does_not_apply_is_refused(keywords):
    with pytest.raises(InputError):
        certify(1000, **{"model": "bft"} | keywords)
