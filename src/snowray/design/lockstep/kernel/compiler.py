"""How kernel functions, and the core's functions that they call, are compiled and cached."""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload, register_jitable

from snowray import finality
from snowray.finality import binomial, bounds, estimator, evidence
from snowray.finality.rules import confidence, ray, ray_paper, snowflake, static

Function = TypeVar("Function", bound=Callable[..., Any])

# The kernel allocates nothing, so it needs no reference counts, which would cost more than a small round.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_LOW_MANTISSA = int(np.float64(math.sqrt(0.5)).view(np.int64))


def compiled(function: Function) -> Function:
    """Make a function callable from the kernel."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """The same for a function in an inner loop, where a call would stop vectorization."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def entry_point(function: Function) -> Function:
    """Compile a function for Python to call, without the interpreter's lock, and cache it on disk.

    Numba checks only the function's own file before it trusts its cache. So the cache's name carries a
    digest of every source that can be compiled in.
    """
    digest = hashlib.sha256()
    for folder in (Path(finality.__file__).parent, Path(__file__).parent):
        for source in sorted(folder.rglob("*.py")):
            digest.update(source.read_bytes())
    function.__qualname__ += f"_{digest.hexdigest()[:16]}"
    with suppress(RuntimeError):
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    # With nowhere to write, as for a service's user with no home, each run compiles afresh.
    return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def vector_ln(x: float) -> float:
    """ln x for a positive normal float, within a few units in the last place, with no call or branch."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _LOW_MANTISSA) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    # ln m = 2·atanh(s), and m is within √2 of 1, so that s² < 0.03.
    s = (mantissa - 1) / (mantissa + 1)
    s2 = s * s
    s4 = s2 * s2
    even = 1 / 5 + s4 * (1 / 9 + s4 * (1 / 13 + s4 * (1 / 17)))
    odd = 1 / 3 + s4 * (1 / 7 + s4 * (1 / 11 + s4 * (1 / 15 + s4 * (1 / 19))))
    return exponent * math.log(2) + 2 * (s + s * (s2 * odd + s4 * even))


overload(evidence.ln, strict=False, jit_options={"forceinline": True, **_OPTIONS})(lambda x: vector_ln)

for _shared in (
    confidence.overtakes,
    estimator.next_estimate,
    evidence.bet,
    evidence.gain,
    ray.ray_step,
    snowflake.streak_step,
    static.static_final,
):
    inlined(_shared)
for _called in (
    binomial.falling_sum,
    binomial.log_pmf,
    binomial.log_tail,
    bounds.normal_bound,
    ray_paper.paper_threshold,
    ray_paper.paper_final,
):
    compiled(_called)
