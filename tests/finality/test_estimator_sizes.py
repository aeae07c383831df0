"""The estimator on polls of different sizes, censuses and a warm start."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq, minimize_scalar

from snowray import Estimator, InputError


def fed(polls, k=20, **options):
    estimator = Estimator(k, **options)
    for agree, draws in polls:
        estimator.update(agree, draws)
    return estimator


def slow_chernoff(polls, eta, delta):
    """The best that Chernoff's method gives from the whole history, were the sizes fixed beforehand."""
    agree, draws = np.array(polls).T
    weights = eta * (1 - eta) ** np.arange(len(polls))[::-1]
    seen = weights @ (1 - agree / draws)

    def excess(dissent):
        def exponent(log_t):
            t = math.exp(log_t)
            return t * seen + draws @ np.log1p(dissent * np.expm1(-t * weights / draws))

        return minimize_scalar(exponent, bounds=(-10, 25), method="bounded").fun - math.log(delta)

    return 1.0 if excess(1 - 1e-12) >= 0 else brentq(excess, 1e-12, 1 - 1e-12, xtol=1e-12)


@pytest.mark.parametrize("method", ["chernoff", "normal"])
def test_saying_that_a_poll_has_k_draws_changes_nothing(method):
    plain, said = fed([(18, None), (15, None)] * 9), fed([(18, 20), (15, 20)] * 9)
    assert (plain.estimate, plain.upper_bound(method=method)) == (
        said.estimate,
        said.upper_bound(method=method),
    )


def test_each_poll_weighs_the_same_in_the_estimate():
    estimator = fed([(10, 20), (900, 1000)])
    estimator.observe(0.3)
    assert estimator.estimate == pytest.approx(0.081 * 0.5 + 0.09 * 0.1 + 0.1 * 0.3)
    assert estimator.polls == 3


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.floats(0, 1), st.sampled_from([1, 20, 49, 341, 65_536])), max_size=30),
    st.sampled_from([0.02, 0.1, 0.5, 1]),
    st.sampled_from([0.05, 2**-60]),
)
def test_the_bound_is_never_below_the_definition(shares, eta, delta):
    polls = [(round(share * draws), draws) for share, draws in shares] + [(90, 100)]
    assert slow_chernoff(polls, eta, delta) <= fed(polls, eta=eta).upper_bound(delta) <= 1


@pytest.mark.parametrize("dissent", [0.05, 0.2, 0.6])
def test_the_bound_is_not_much_wider_than_the_definition(dissent):
    polls = [(20 - round(20 * dissent), 20)] * 9 + [
        (round(n * (1 - dissent)), n) for n in (60, 400, 5000) * 9
    ]
    slow = slow_chernoff(polls, 0.1, 0.05)
    assert 1.3 < (fed(polls).upper_bound() - dissent) / (slow - dissent) < 1.6


def misses(dissent, claimed):
    """An asker that takes large polls whenever it has been lucky, so as to narrow a bound that is too low."""
    random, missed = np.random.default_rng(6), 0
    for _ in range(1500):
        estimator = Estimator(1, eta=0.3)
        for _ in range(8):
            draws = 4000 if 0 < estimator.estimate < 0.7 * dissent else 40
            estimator.update(claimed * random.binomial(draws, 1 - dissent), claimed * draws)
        missed += estimator.upper_bound(0.2) < dissent
    return missed / 1500


@pytest.mark.parametrize("dissent", [0.1, 0.6])
def test_the_bound_covers_when_sizes_follow_the_results(dissent):
    assert misses(dissent, claimed=1) <= 0.2 < misses(dissent, claimed=100)


def test_censuses_have_no_sampling_error():
    estimator = Estimator(20, prior=0.5)
    estimator.observe(0.125)
    assert estimator.upper_bound(2**-60) == pytest.approx(0.125)
    assert estimator.upper_bound(method="normal") == estimator.estimate


def test_censuses_wear_away_the_error_of_an_old_sample():
    estimator = fed([(18, 20)])
    for _ in range(5000):
        estimator.observe(0.1)
        assert estimator.upper_bound() >= 0.1
    assert estimator.upper_bound() < 0.101


@pytest.mark.parametrize("eta", [0.01, 0.1, 1])
@pytest.mark.parametrize("method", ["chernoff", "normal"])
def test_a_warm_start_is_like_a_long_history(eta, method):
    warm, old = Estimator.warm(400, 0.1, eta=eta), fed([(360, 400)] * 4000, eta=eta)
    for agree in (360, 200, 400):
        assert warm.estimate == pytest.approx(old.estimate)
        assert warm.upper_bound(method=method) == pytest.approx(old.upper_bound(method=method))
        warm.update(agree)
        old.update(agree, 400)


def test_state_does_not_grow_with_the_sizes_seen():
    few, many = (fed((draws, draws) for draws in range(1, last)) for last in (500, 20_000))
    assert len(pickle.dumps(few)) == len(pickle.dumps(many))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda estimator: estimator.update(0, 0),
        lambda estimator: estimator.update(11, 10),
        lambda estimator: estimator.update(-1, 10),
        lambda estimator: estimator.update(1, 2.5),
        lambda estimator: estimator.observe(1.5),
        lambda estimator: estimator.observe(math.nan),
        lambda _: Estimator.warm(20, -0.1),
    ],
)
def test_misuse_is_refused_and_changes_nothing(misuse):
    estimator = Estimator(20)
    with pytest.raises(InputError):
        misuse(estimator)
    assert vars(estimator) == vars(Estimator(20))
