"""Defaults, limits and range checks for the parameters that several modules take."""

import math
from fractions import Fraction
from numbers import Integral

from snowray.errors import InputError

DEFAULT_VALIDATORS = 1000
DEFAULT_MAX_FAULTY = 0.2
DEFAULT_BITS = 128
DEFAULT_ETA = 0.1
DEFAULT_HORIZON = 2**20
FORECAST_DELTA = 0.05
BETA_MIN = 3
PUBLISHED_K = 20

MAX_K = 1_000_000
MAX_BITS = 1024
MAX_BETA = 1_000_000
MAX_VALIDATORS = 10_000_000
MIN_ETA = 1e-4


def check_count(name: str, value: int, low: int, high: int) -> int:
    if not isinstance(value, Integral) or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value}")
    return int(value)


def check_share(name: str, value: float | Fraction, *, below: float | None = None) -> float:
    """Accept a share from 0 to 1, or from 0 to just under `below`."""
    if not (0 <= value <= 1 and (below is None or value < below)):
        top = "1" if below is None else f"below {below:g}"
        if isinstance(value, Fraction):
            raise InputError(f"{name} must be a share from 0 to {top}, not {value}")
        hint = f" (write {value:g}% as {value / 100:g})" if 1 < value <= 100 else ""
        raise InputError(f"{name} must be a share from 0 to {top}, not {value:g}{hint}")
    return float(value)


def check_k(k: int) -> int:
    return check_count("k", k, 1, MAX_K)


def check_bits(bits: float) -> float:
    """Raised to a hundredth, so that the figure printed is the one proven."""
    if not 0 <= bits <= MAX_BITS:
        raise InputError(f"bits must be from 0 to {MAX_BITS}, not {bits}")
    return int(bits) if bits == int(bits) else math.ceil(round(100 * float(bits), 6)) / 100


def check_eta(eta: float) -> float:
    if not MIN_ETA <= eta <= 1:
        raise InputError(f"eta must be from {MIN_ETA:g} to 1, not {eta:g}")
    return float(eta)


def check_delta(delta: float) -> float:
    if not 0 < delta < 1:
        raise InputError(f"delta must be above 0 and below 1, not {delta:g}")
    return delta


def check_quorum(name: str, alpha: int, k: int) -> int:
    if not isinstance(alpha, Integral) or not k // 2 < alpha <= k:
        raise InputError(f"k = {k} and {name} = {alpha} break k/2 < {name} <= k")
    return int(alpha)


def paper_quorum(k: int) -> int:
    return -(-4 * k // 5)


def majority(k: int) -> int:
    return k // 2 + 1
