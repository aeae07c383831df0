"""`certify`, and the certificates of `ray`: parameters under which a fork is provably rare.

Two honest validators finalize different values in one decision with probability at most
H·slip(m) + n·H·e^−T, and each term gets 2^−(bits + 1). docs/rules/spec-ray.md has the proof. It assumes that
at most `max_faulty` of the stake is faulty, that this set is fixed during the decision, that draws
are unpredictable, and the timing of its model.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, get_args, overload

import numpy as np

from snowray.errors import InputError
from snowray.finality.async_certificate import AsyncCertificate, certify_async
from snowray.finality.bft_certificate import A_THIRD, BftCertificate, certify_bft
from snowray.finality.binomial import log_tail_above
from snowray.finality.draws import MAX_SAMPLES
from snowray.finality.evidence import expected_rounds
from snowray.finality.parameters import (
    BETA_MIN,
    DEFAULT_BITS,
    DEFAULT_HORIZON,
    DEFAULT_MAX_FAULTY,
    MAX_K,
    check_bits,
    check_count,
    check_k,
    check_share,
    majority,
)
from snowray.finality.slip import TimelySlip, any_delay_log_slip
from snowray.finality.stakes import Stakes, as_shares, exact_share, float_above

Model = Literal["timely", "any-delay"]

_GRID = 1000
_ROUNDS_AT_HALF_FAULTY = 12


class _Default(float):
    """A default that is the released 0.2 in a signature, and can be told from a 0.2 that a caller gave."""


_NOT_GIVEN = _Default(DEFAULT_MAX_FAULTY)


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """What `certify` proved. It bounds forks, and promises no progress."""

    k: int
    alpha: int
    tipping_point: float
    support_limit: float
    threshold: float
    validators: int
    max_faulty: float
    bits: float
    model: Model
    horizon: int

    def forecast(self, dissent: float) -> int | None:
        """β*: the polls that finality takes at this dissent, or None if the rule waits. An indicator."""
        rounds = expected_rounds(check_share("dissent", dissent), self.k, self.support_limit, self.threshold)
        return None if math.isinf(rounds) else int(rounds)


class NoCertificateError(Exception):
    """No tipping point fits. `least_k` is the least k that has a certificate, if any does."""

    def __init__(self, k: int | None, least_k: int | None) -> None:
        super().__init__(k, least_k)
        self.k = k
        self.least_k = least_k

    def __str__(self) -> str:
        if self.least_k is None:
            return f"No k up to {MAX_K:,} has a certificate. Lower max-faulty or bits."
        return f"k = {self.k} has no certificate. The least k that has one is {self.least_k}."


class Certifier:
    """Certificates for one network and one demand, at any k."""

    def __init__(
        self,
        stakes: Stakes,
        *,
        max_faulty: float | Fraction = DEFAULT_MAX_FAULTY,
        bits: float = DEFAULT_BITS,
        model: Model = "timely",
        horizon: int = DEFAULT_HORIZON,
    ) -> None:
        if model not in get_args(Model):
            raise InputError(f"the model must be timely, any-delay, async or bft, not {model!r}")
        shares = as_shares(stakes)
        self._validators = len(shares)
        nearest = check_share("max-faulty", max_faulty, below=1)
        self._exact_faulty = exact_share(max_faulty)
        self._max_faulty = float_above(max_faulty) if isinstance(max_faulty, Fraction) else nearest
        self._bits = check_bits(bits)
        self._model = model
        self._horizon = check_count("horizon", horizon, 1, 2**64)
        self._timely = TimelySlip(shares) if model == "timely" else None
        self._log_budget = -((self._bits + 1) * math.log(2) + math.log(self._horizon)) * (1 + 1e-14)
        # Steps of the grid with ½ < m < 1 − f, and room for a bet between m + f and 1.
        self._steps = range(_GRID // 2 + 1, math.ceil(_GRID * (1 - self._max_faulty - 1e-9)))
        self._found: dict[int, Certificate | None] = {}

    def at(self, k: int) -> Certificate | None:
        """The certificate with the least tipping point, or None."""
        k = check_k(k)
        if k not in self._found:
            step = next(self._fitting_steps(k), None)
            self._found[k] = None if step is None else self._certificate(k, step)
        return self._found[k]

    def least(self, accept: Callable[[Certificate], bool] = lambda _: True) -> Certificate | None:
        """The accepted certificate with the least k. What `accept` takes, it must take at k + 2 too.

        An even k can tie, and so is weaker than the odd k below it. Each parity is monotone alone.
        """

        def accepted(k: int) -> bool:
            certificate = self.at(k)
            return certificate is not None and accept(certificate)

        odd = _first(range(1, MAX_K + 1, 2), accepted)
        even = _first(range(2, (odd or MAX_K) + 1, 2)[::-1], lambda k: not accepted(k))
        # `even` is the largest even k below `odd` that is refused, so the next is the least accepted.
        least_even = (even or 0) + 2
        best = min(odd or MAX_K + 1, least_even)
        return self.at(best) if best <= MAX_K else None

    def _fitting_steps(self, k: int) -> Iterator[int]:
        """Slip is not monotone in m, since a higher m leaves less slack. So every step is tried, in order."""
        steps = np.array(self._steps)
        # A miss is at least k − α + 1 draws outside the holders.
        outside = k - majority(k) + 1
        log_miss = np.array([log_tail_above(k, (_GRID - step) / _GRID, outside) for step in self._steps])
        if self._timely is None:
            yield from steps[any_delay_log_slip(self._validators, log_miss) <= self._log_budget].tolist()
            return
        slack = (_GRID - steps) / _GRID - self._max_faulty
        tilts, hopeful = self._timely.screen(log_miss, slack)
        for i in np.flatnonzero(hopeful <= self._log_budget):
            if any(
                self._timely.bound(log_miss[i], slack[i], t) <= self._log_budget for t in (tilts[i], None)
            ):
                yield int(steps[i])

    def _certificate(self, k: int, step: int) -> Certificate:
        support_limit = float_above(Fraction(step, _GRID) + self._exact_faulty)
        return Certificate(
            k=k,
            alpha=majority(k),
            tipping_point=step / _GRID,
            support_limit=support_limit,
            threshold=math.log(self._validators) * (1 + 1e-14) - self._log_budget,
            validators=self._validators,
            max_faulty=float(self._exact_faulty),
            bits=self._bits,
            model=self._model,
            horizon=self._horizon,
        )


def _first(candidates: range, holds: Callable[[int], bool]) -> int | None:
    """The first candidate for which a monotone test holds, by doubling and then halving."""
    failed, tried = -1, 0
    while tried < len(candidates) and not holds(candidates[tried]):
        failed = tried
        tried = len(candidates) if tried == len(candidates) - 1 else min(2 * tried + 1, len(candidates) - 1)
    if tried == len(candidates):
        return None
    while tried - failed > 1:
        middle = (failed + tried) // 2
        failed, tried = (failed, middle) if holds(candidates[middle]) else (middle, tried)
    return candidates[tried]


def refuse_sampling(model: str, sampling: bool) -> None:
    if sampling:
        raise InputError(
            f"sampling is for the models bft and async. In the model {model}, ray always samples"
        )


def is_quick(certificate: Certificate) -> bool:
    """Forecast to finalize in 3 rounds with no dissent, and in 12 with half of max-faulty dissenting."""
    strained = certificate.forecast(certificate.max_faulty / 2)
    return certificate.forecast(0) == BETA_MIN and strained is not None and strained <= _ROUNDS_AT_HALF_FAULTY


@overload
def certify(
    stakes: Stakes,
    k: int | None = None,
    *,
    max_faulty: float | Fraction = ...,
    bits: float = ...,
    model: Model = ...,
    horizon: int = ...,
) -> Certificate: ...


@overload
def certify(
    stakes: Stakes,
    k: None = None,
    *,
    max_faulty: float | Fraction = ...,
    bits: float = ...,
    model: Literal["async"],
    sampling: bool = ...,
) -> AsyncCertificate: ...


@overload
def certify(
    stakes: Stakes,
    k: None = None,
    *,
    max_faulty: float | Fraction = ...,
    bits: float = ...,
    model: Literal["bft"],
    sampling: bool = ...,
) -> BftCertificate: ...


def certify(
    stakes: Stakes,
    k: int | None = None,
    *,
    max_faulty: float | Fraction = _NOT_GIVEN,
    bits: float = DEFAULT_BITS,
    model: Model | Literal["async", "bft"] = "timely",
    horizon: int = DEFAULT_HORIZON,
    sampling: bool = False,
) -> Certificate | AsyncCertificate | BftCertificate:
    """Certify k draws a poll on these stakes, or raise `NoCertificateError`.

    Without k, take the least that is forecast to finalize in 3 rounds with no dissent and in 12 with half
    of `max_faulty` dissenting. Where none is (from a `max_faulty` of about 1/3), take the least k that
    meets the first aim, or failing that the least with a certificate.

    >>> certificate = certify(1000, k=160)
    >>> certificate.tipping_point, round(certificate.threshold, 2)
    (0.556, 110.19)

    The models `async` and `bft` certify `ray-async` and `ray-bft`, which size their own samples. They take no
    `k` and no `horizon`. In `bft`, `max_faulty` defaults to exactly 1/3, and no fork is possible without
    `sampling`. The certificate of `async` is the same with or without it.

    >>> certify(1000, model="async").k, certify(1000, model="bft", sampling=True).k
    (341, 300)
    """
    if model == "async" or model == "bft":
        if k is not None:
            raise InputError(
                f"k does not apply to the model {model}: ray-{model} chooses the size of each poll"
            )
        if horizon != DEFAULT_HORIZON:
            raise InputError(
                f"horizon does not apply to the model {model}: ray-{model} has no rounds, "
                f"and makes at most {MAX_SAMPLES:,} samples for one height"
            )
        validators = len(as_shares(stakes))
        if model == "async":
            return certify_async(validators, max_faulty, bits)
        return certify_bft(
            validators, A_THIRD if max_faulty is _NOT_GIVEN else max_faulty, bits, sampling=sampling
        )
    refuse_sampling(model, sampling)
    certifier = Certifier(stakes, max_faulty=max_faulty, bits=bits, model=model, horizon=horizon)
    if k is None:
        certificate = (
            certifier.least(is_quick)
            or certifier.least(lambda found: found.forecast(0) == BETA_MIN)
            or certifier.least()
        )
    else:
        certificate = certifier.at(k)
    if certificate is None:
        least = certifier.least()
        raise NoCertificateError(k, least.k if least else None)
    return certificate
