import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq, minimize_scalar
from scipy.signal import fftconvolve
from scipy.stats import binom

from snowray import (
    Estimator,
    InputError,
    derived_threshold,
    error_bound,
    estimator_bias,
    estimator_variance,
    printed_error_bound,
)
from snowray.design.paper.measure import estimates, miss_rates, steady_miss_log2
from snowray.finality.bounds import chernoff_bound, normal_bound, normal_quantile


def fed(polls, k=20, **options):
    estimator = Estimator(k, **options)
    for agree in polls:
        estimator.update(agree)
    return estimator


def slow_chernoff(polls, k, eta, delta):
    """The definition, from the whole history."""
    weights = eta * (1 - eta) ** np.arange(len(polls))[::-1]
    seen = weights @ (1 - np.array(polls) / k)

    def excess(dissent):
        def exponent(log_t):
            t = math.exp(log_t)
            return t * seen + k * np.log(1 - dissent + dissent * np.exp(-t * weights / k)).sum()

        return minimize_scalar(exponent, bounds=(-10, 25), method="bounded").fun - math.log(delta)

    return 1.0 if excess(1 - 1e-12) >= 0 else brentq(excess, 1e-12, 1 - 1e-12, xtol=1e-12)


@pytest.fixture(scope="module")
def paths():
    return {dissent: estimates(dissent, np.random.default_rng(1), 20_000) for dissent in (0.1, 0.2, 0.45)}


@pytest.mark.parametrize(("dissent", "value"), [(0.05, 2.2384), (0.1, 3.0907), (0.2, 5.0309), (0.3, 8.3198)])
def test_derived_threshold(dissent, value):
    assert derived_threshold(dissent) == pytest.approx(value, abs=5e-5)


def test_derived_threshold_at_its_ends():
    assert (derived_threshold(0), derived_threshold(0.5), derived_threshold(0.9)) == (0, math.inf, math.inf)


@pytest.mark.parametrize(("polls", "bound"), [([18] * 30, 0.2915), ([18] * 3, 0.6634), ([20] * 30, 0.0670)])
def test_chernoff_reference_values(polls, bound):
    assert fed(polls).upper_bound(2**-60) == pytest.approx(bound, abs=5e-5)


def test_the_papers_bound_is_zero_after_quiet_polls():
    assert fed([20] * 30).upper_bound(2**-60, method="normal") == 0


@given(
    st.lists(st.integers(5, 19), min_size=1, max_size=60),
    st.sampled_from([0.02, 0.1, 0.5]),
    st.sampled_from([0.05, 2**-60, 2**-256]),
)
def test_chernoff_in_constant_memory_matches_the_definition(polls, eta, delta):
    slow = slow_chernoff(polls, 20, eta, delta)
    assert slow - 1e-9 <= fed(polls, eta=eta).upper_bound(delta) <= slow + 1e-6


def test_all_rounds_spends_a_share_of_delta_on_each():
    estimator = fed([18] * 30)
    assert estimator.upper_bound(0.05, all_rounds=True) == pytest.approx(estimator.upper_bound(0.05 / 930))


def test_the_prior_moves_the_estimate_and_not_the_proven_bound():
    plain, primed = fed([18] * 5), fed([18] * 5, prior=0.4)
    assert primed.estimate == pytest.approx(plain.estimate + 0.4 * 0.9**5)
    assert primed.upper_bound() == plain.upper_bound()


def test_nothing_is_claimed_before_the_first_poll():
    assert fed([]).upper_bound() == fed([]).upper_bound(method="normal") == 1


def test_state_does_not_grow():
    assert len(pickle.dumps(fed([18] * 50_000))) == len(pickle.dumps(fed([18] * 500)))


def test_bias_variance_and_the_two_error_bounds(paths):
    path = paths[0.2]
    assert path[9].mean() - 0.2 == pytest.approx(estimator_bias(0.2, 10), rel=0.01)
    assert path[2].var() == pytest.approx(estimator_variance(0.2, 20, 3), rel=0.03)
    assert path[-1].var() == pytest.approx(estimator_variance(0.2, 20), rel=0.03)
    errors = abs(path - 0.2).mean(axis=1)
    assert errors[-1] == pytest.approx(0.0164, abs=3e-4)
    assert all(error <= error_bound(0.2, 20, poll) for poll, error in enumerate(errors, start=1))
    assert (round(printed_error_bound(0.2, 20, 1000), 4), round(error_bound(0.2, 20, 1000), 4)) == (
        0.0065,
        0.0205,
    )


@pytest.mark.parametrize("dissent", [0.1, 0.45])
def test_chernoff_covers_from_the_first_poll_and_is_not_idle(paths, dissent):
    misses = miss_rates(
        paths[dissent][:30], dissent, lambda s, r: chernoff_bound(s, r, 20, 0.1, math.log(0.05))
    )
    assert 0.002 < misses.max() <= 0.05


def test_chernoff_covers_all_rounds_at_once():
    random, missed = np.random.default_rng(2), {True: 0, False: 0}
    for _ in range(40):
        estimator, lowest = Estimator(20), dict.fromkeys(missed, 1)
        for agree in random.binomial(20, 0.8, 40):
            estimator.update(agree)
            for everywhere in missed:
                lowest[everywhere] = min(
                    lowest[everywhere], estimator.upper_bound(0.4, all_rounds=everywhere)
                )
        missed = {everywhere: count + (lowest[everywhere] < 0.2) for everywhere, count in missed.items()}
    assert missed[True] <= 0.4 * 40 < missed[False]


def test_the_normal_bound_misses_far_more_than_delta(paths):
    z = normal_quantile(math.log(0.05))
    misses = miss_rates(paths[0.1][:15], 0.1, lambda seen, _: normal_bound(seen, 20, 0.1, z))
    # The estimate's whole distribution at poll 15, by convolution on a grid of 0.00001.
    chances = np.ones(1)
    for weight in 0.1 * 0.9 ** np.arange(15):
        places = np.rint(weight * np.arange(21) / 20 * 1e5).astype(int)
        chances = fftconvolve(chances, np.bincount(places, binom.pmf(range(21), 20, 0.1)))
    exact = sum(p for i, p in enumerate(chances[:10_000]) if normal_bound(i / 1e5, 20, 0.1, z) < 0.1)
    assert round(exact, 2) == 0.46
    assert misses[14] == pytest.approx(exact, abs=0.012)
    assert round(steady_miss_log2(0.1, 2**-60, np.random.default_rng(3))) == -30


def test_tilted_sampling_agrees_with_counting(paths):
    z = normal_quantile(math.log(0.01))
    counted = np.mean([normal_bound(estimate, 20, 0.1, z) < 0.1 for estimate in paths[0.1][-1]])
    assert 2 ** steady_miss_log2(0.1, 0.01, np.random.default_rng(4)) == pytest.approx(counted, rel=0.15)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: Estimator(0),
        lambda: error_bound(20, 20, 5),
        lambda: estimator_bias(0.1, -1),
        lambda: derived_threshold(0.2, k=160, alpha=16),
        lambda: Estimator(20, eta=0),
        lambda: Estimator(20, prior=math.nan),
        lambda: fed([21]),
        lambda: fed([1]).upper_bound(0),
        lambda: fed([1]).upper_bound(method="exact"),
    ],
)
def test_misuse_is_refused(misuse):
    with pytest.raises(InputError):
        misuse()
