import itertools
import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp
from scipy.stats import binom

from snowray import InputError, NoCertificateError, RuleOptions, certify
from snowray.finality.certificate import Certifier, is_quick
from snowray.finality.evidence import information_limit
from snowray.finality.slip import TimelySlip, any_delay_log_slip
from snowray.finality.stakes import as_shares, distinct_peers
from snowray.inputs.validators import read_validators
from tests.finality.test_binomial import slow_log_tail

small_networks = st.lists(st.integers(1, 50), min_size=2, max_size=8)


def timely_log_slip(shares, log_miss, slack):
    slip = TimelySlip(shares)
    (tilt,), _ = slip.screen(np.array([log_miss]), np.array([slack]))
    return slip.bound(log_miss, slack, tilt)


def slow_tipping_point(stakes, k, max_faulty, bits, horizon):
    """Every step of the grid in turn, with scipy's tails and optimizer."""
    shares = np.array(stakes) / sum(stakes)
    for step in range(501, round(1000 * (1 - max_faulty))):
        log_miss = logsumexp(binom.logpmf(np.arange(k // 2 + 1), k, step / 1000))
        slack = 1 - max_faulty - step / 1000

        def exponent(t, log_miss=log_miss, slack=slack):
            return np.logaddexp(math.log1p(-math.exp(log_miss)), log_miss + t * shares).sum() - t * slack

        least = minimize_scalar(exponent, bounds=(0, (40 - log_miss) / shares.min()), method="bounded").fun
        if least + math.log(horizon) <= -(bits + 1) * math.log(2):
            return step / 1000
    return None


@pytest.mark.parametrize(
    ("count", "k", "model", "tipping_point", "threshold"),
    [(1000, 160, "timely", 0.556, 110.19), (5, 16_384, "any-delay", 0.556, 104.89)],
)
def test_reference_certificates(count, k, model, tipping_point, threshold):
    found = certify(count, k, model=model)
    assert (found.alpha, found.tipping_point, round(found.threshold, 2)) == (
        k // 2 + 1,
        tipping_point,
        threshold,
    )
    assert found.support_limit == pytest.approx(tipping_point + 0.2)


def test_mainnet(data):
    stakes = read_validators(data / "stakes" / "avalanche-mainnet-2026-05-02.json").stakes
    found = certify(stakes, 320)
    assert (found.tipping_point, round(found.threshold, 2)) == (0.598, 109.77)
    assert round(distinct_peers(as_shares(stakes), 320)) == 147
    assert Certifier(stakes).at(160) is None


def test_a_refusal_names_the_least_k():
    with pytest.raises(NoCertificateError) as refusal:
        certify(1000, 20)
    certifier = Certifier(1000)
    assert refusal.value.least_k == next(k for k in itertools.count(1) if certifier.at(k))


def test_no_k_helps_when_half_may_be_faulty():
    with pytest.raises(NoCertificateError) as refusal:
        certify(1000, max_faulty=0.5)
    assert refusal.value.least_k is None


def test_the_default_k_is_the_least_quick_one():
    certifier, found = Certifier(1000), certify(1000)
    assert (found.forecast(0), found.forecast(0.1)) == (3, 12)
    assert not any(one and is_quick(one) for one in map(certifier.at, range(found.k - 20, found.k)))


def test_information_limits():
    found = certify(1000, 160)
    limits = [
        information_limit(d, 160, found.support_limit, found.threshold) for d in (0, 0.05, 0.1, 0.15, 0.2)
    ]
    assert [round(limit, 1) for limit in limits] == [2.5, 5.0, 10.2, 25.9, 125.5]
    assert [found.forecast(d) for d in (0, 0.05, 0.1, 0.15, 0.2, 0.25)] == [3, 5, 11, 26, 126, None]


@settings(max_examples=12)
@given(st.lists(st.integers(1, 1000), min_size=20, max_size=60), st.integers(50, 600), st.integers(2, 40))
def test_the_tipping_point_is_the_least_that_fits(stakes, k, bits):
    found = Certifier(stakes, bits=bits, horizon=100).at(k)
    assert (found and found.tipping_point) == slow_tipping_point(stakes, k, 0.2, bits, 100)


@given(small_networks, st.integers(1, 40), st.integers(501, 790), st.data())
def test_slip_is_above_exact_enumeration(stakes, k, step, data):
    """Whoever is faulty within f, the holders fall below m only if those that miss outweigh the slack."""
    shares, tipping_point = as_shares(stakes), step / 1000
    faulty = data.draw(st.sets(st.sampled_from(range(len(stakes))), max_size=2))
    faulty = faulty if sum(shares[i] for i in faulty) <= 0.2 else set()
    honest, miss = np.delete(shares, list(faulty)), binom.cdf(k // 2, k, tipping_point)
    slipped = any_missed = 0.0
    for missing in map(np.array, itertools.product((False, True), repeat=len(honest))):
        chance = np.where(missing, miss, 1 - miss).prod()
        slipped += chance * (honest[~missing].sum() < tipping_point)
        any_missed += chance * missing.any()
    assert slipped <= math.exp(timely_log_slip(shares, math.log(miss), 0.8 - tipping_point)) + 1e-15
    assert any_missed <= math.exp(any_delay_log_slip(len(shares), np.log([miss]))[0])


def test_slip_is_near_the_exact_tail_on_equal_stakes():
    exact = binom.logsf(199, 1000, 0.05)
    assert exact < timely_log_slip(as_shares(1000), math.log(0.05), 0.2) < exact + 4


@pytest.mark.parametrize("k", [20_000, 999_999, 1_000_000])
def test_256_bits_hold_in_fifty_digit_arithmetic(k):
    found = certify(5, k, bits=256, model="any-delay")

    def forks(tipping_point):
        miss = mpmath.exp(slow_log_tail(k, 1 - tipping_point, k - found.alpha + 1))
        return 5 * 2**20 * (miss + mpmath.exp(-found.threshold))

    assert forks(found.tipping_point) <= mpmath.mpf(2) ** -256 < forks(found.tipping_point - 0.001)


@pytest.mark.parametrize("stakes", [[100, 104], [100, 102, 104]])
def test_nearly_equal_stakes_get_neither_more_nor_less_than_their_due(stakes):
    k = Certifier(stakes).least().k
    assert certify(stakes, k).tipping_point == slow_tipping_point(stakes, k, 0.2, 128, 2**20)
    assert slow_tipping_point(stakes, k - 2, 0.2, 128, 2**20) is None


def test_any_delay_counts_every_validator():
    budget = -129 * math.log(2) - math.log(2**20 * 100_000)
    step = next(step for step in range(501, 800) if binom.logcdf(500, 1000, step / 1000) <= budget)
    assert RuleOptions(stakes=100_000, k=1000, model="any-delay").certificate.tipping_point == step / 1000


@pytest.mark.parametrize("max_faulty", ["0.1", "0.15", "0.2", "0.25", "0.3", "0.33"])
def test_the_support_limit_rounds_up(max_faulty):
    found = certify(1000, 5000, max_faulty=float(max_faulty))
    assert found.support_limit >= Fraction(str(found.tipping_point)) + Fraction(max_faulty)


def test_the_bits_proven_are_the_bits_shown():
    assert (
        certify(1000, 400, bits=np.uint8(255))
        == certify(1000, 400, bits=254.9999999)
        == certify(1000, 400, bits=255)
    )


def test_a_support_limit_that_rounds_to_one_is_no_certificate():
    assert Certifier(5, max_faulty=0.4989999999999999, bits=0, horizon=1, model="any-delay").at(10**6) is None


def test_only_shares_matter_however_large_the_stakes():
    stakes = [1 + i % 7 for i in range(300)]
    assert certify([stake * 2**200 for stake in stakes] + [0], 400) == certify(stakes, 400)


def test_an_even_k_can_be_weaker_than_the_odd_one_below():
    certifier = Certifier(1000)
    assert certifier.at(27) and not certifier.at(28)


@pytest.mark.parametrize(
    "arguments",
    [
        {"stakes": []},
        {"stakes": [0, 0]},
        {"stakes": [1, -1]},
        {"stakes": [1, math.nan]},
        {"stakes": 10, "k": 0},
        {"stakes": 10, "k": 1_000_001},
        {"stakes": 10, "max_faulty": 20},
        {"stakes": 10, "bits": -1},
        {"stakes": 10, "model": "eventual"},
    ],
)
def test_misuse_is_refused(arguments):
    with pytest.raises(InputError):
        certify(**arguments)
