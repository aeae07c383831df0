"""What the estimate says about true dissent γ: its error, and two upper bounds.

All of it assumes that dissent is steady: the same share of stake dissents in every poll, so that each count
is Bin(k, γ) and independent of the rest. Replies lost at random break that, as each takes all of its draws.
Source: Z. Kelling, "Ray Protocol: Adaptive Finality with Light-Speed Confirmation", 2024, section 4.
"""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from snowray.finality.parameters import DEFAULT_ETA, check_count, check_eta, check_k, check_share

# A weighted sum below this may have underflowed. Raising it to this only raises the bound.
_LEAST_SUM = 1e-280
_ALMOST_ONE = 1 - 1e-12
# The tilts that `mixed_chernoff_bound` chooses among: the best for polls of 1, 4, 16, ... 4¹⁰ ≥ MAX_K draws.
_TILTS = 11


def _decay(eta: float, polls: int) -> float:
    return (1 - check_eta(eta)) ** check_count("polls", polls, 0, 2**64)


def estimator_bias(dissent: float, polls: int, *, eta: float = DEFAULT_ETA, prior: float = 0.0) -> float:
    """E[γ̂] − γ after `polls` polls. Exact."""
    return _decay(eta, polls) * (check_share("prior", prior) - check_share("dissent", dissent))


def estimator_variance(
    dissent: float, k: int, polls: int | None = None, *, eta: float = DEFAULT_ETA
) -> float:
    """Var[γ̂] after `polls` polls, or in the steady state. Exact."""
    steady = check_eta(eta) * check_share("dissent", dissent) * (1 - dissent) / (check_k(k) * (2 - eta))
    return steady if polls is None else steady * (1 - _decay(eta, polls) ** 2)


def error_bound(dissent: float, k: int, polls: int, *, eta: float = DEFAULT_ETA, prior: float = 0.0) -> float:
    """A proven bound on E|γ̂ − γ|, as the paper's proof gives it: the bias plus σ·√(η/(2 − η)).

    >>> round(error_bound(0.2, k=20, polls=1000), 4)
    0.0205
    """
    noise = math.sqrt(estimator_variance(dissent, k, eta=eta))
    return abs(estimator_bias(dissent, polls, eta=eta, prior=prior)) + noise


def printed_error_bound(
    dissent: float, k: int, polls: int, *, eta: float = DEFAULT_ETA, prior: float = 0.0
) -> float:
    """The paper's theorem as printed, with noise ησ/√(2 − η). Not a bound: that is √η of the true term."""
    noise = math.sqrt(eta * estimator_variance(dissent, k, eta=eta))
    return abs(estimator_bias(dissent, polls, eta=eta, prior=prior)) + noise


def normal_quantile(log_delta: float) -> float:
    """z with P[Z > z] = δ. Below the smallest float, √(−2 ln δ), which is larger."""
    delta = math.exp(log_delta)
    return -NormalDist().inv_cdf(delta) if delta > 0 else math.sqrt(-2 * log_delta)


def normal_bound(estimate: float, k: float, eta: float, z: float) -> float:
    """The paper's γ⁺. An indicator: it ignores the prior's bias and the skew, and misses more than δ."""
    spread = math.sqrt(max(0.0, eta * estimate * (1 - estimate) / (k * (2 - eta))))
    return max(0.0, min(1.0, estimate + z * spread))


def chernoff_bound(weighted_sum: float, polls: int, k: int, eta: float, log_delta: float) -> float:
    """A proven γ⁺: it is below γ with probability at most δ, from the first poll.

    With w_i = η(1 − η)^(r − i) and `weighted_sum` S = Σ w_i·X_i, it is the largest γ for which
    min over t > 0 of tS + k·Σ ln(1 − γ + γ·e^(−t·w_i/k)) is at least ln δ. Each X_i must be measured
    against a value that was chosen before its poll.
    """
    if polls == 0:
        return 1.0
    weighted_sum = max(weighted_sum, _LEAST_SUM)
    # Old polls weigh too little to move the answer. Leaving their terms out can only raise it.
    remembered = 1 if eta == 1 else 1 + math.ceil(math.log(weighted_sum * 1e-13) / math.log1p(-eta))
    return _invert_chernoff(weighted_sum, min(polls, remembered), k, eta, log_delta)


def squared_weights(polls: int, eta: float) -> float:
    """Σ w_i² after this many polls."""
    return eta * (1 - (1 - eta) ** (2 * polls)) / (2 - eta)


def mixed_chernoff_bound(
    weighted_sum: float, noise: float, polls: int, eta: float, log_delta: float
) -> float:
    """A proven γ⁺ for polls of any sizes k_i, even sizes chosen from the results of earlier polls.

    `noise` is V = Σ w_i²/k_i, to which a census adds nothing. Let W = Σ w_i, and let v be γ(1 − γ) up to
    γ = ½ and ¼ above. Tilting a draw toward agreement keeps its variance within v, so for any fixed t > 0
    exp(t(γW − S) − t²vV/2) has mean at most 1. The best t depends on V, which may depend on the results. So
    t is taken from a short list that is fixed beforehand, and δ is shared among the list.
    """
    total = 1 - (1 - eta) ** polls
    mean = weighted_sum / total
    z = 0.0
    if noise > 0:
        most_noise = squared_weights(polls, eta)
        step = round((math.log(most_noise) - math.log(noise)) / math.log(4))
        planned = most_noise / 4 ** min(max(step, 0), _TILTS - 1)
        # At t = √(2·level/(v·planned)), γ is refused once γ − mean exceeds z·√v.
        level = math.log(_TILTS) - log_delta
        z = math.sqrt(level / (2 * planned)) * (planned + noise) / total
    bound = mean + z / 2
    if bound < 0.5:
        bound = (mean + z * z / 2 + z * math.sqrt(mean * (1 - mean) + z * z / 4)) / (1 + z * z)
    return min(1.0, bound * (1 + 1e-10))


@lru_cache(maxsize=64)
def _invert_chernoff(weighted_sum: float, polls: int, k: int, eta: float, log_delta: float) -> float:
    """Newton's method from above. The exponent is concave in γ for any t, so every step is a valid bound."""
    weights = eta * (1 - eta) ** np.arange(polls, dtype=np.float64)
    total = float(weights.sum())
    hoeffding = (weighted_sum + math.sqrt(-log_delta * float(weights @ weights) / (2 * k))) / total
    bound = min(hoeffding, _ALMOST_ONE)
    for _ in range(100):
        tilt = _best_tilt(weighted_sum, weights, bound)
        lost = -np.expm1(-tilt * weights)
        exponent = k * (tilt * weighted_sum + float(np.log1p(-bound * lost).sum()))
        if exponent >= log_delta:
            break
        step = (log_delta - exponent) / (k * float((lost / (1 - bound * lost)).sum()))
        bound -= step
        if step < 1e-9 * min(bound, 1 - bound):
            break
    return 1.0 if bound >= _ALMOST_ONE else min(1.0, bound * (1 + 1e-10))


def _best_tilt(weighted_sum: float, weights: NDArray[np.float64], dissent: float) -> float:
    """t/k at which the tilted mean of the sum comes down to the sum seen."""
    low, high = -30.0, math.log(100.0 * len(weights) / weighted_sum)
    while high - low > 1e-5:
        middle = (low + high) / 2
        kept = dissent * np.exp(-math.exp(middle) * weights)
        if float(weights @ (kept / (1 - dissent + kept))) > weighted_sum:
            low = middle
        else:
            high = middle
    return math.exp(low)
