"""The interface that every rule has, built in or not."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from numbers import Real
from operator import index
from typing import Any, Self, get_args

from snowray.errors import InputError
from snowray.finality.certificate import Certificate, Model, certify
from snowray.finality.estimator import Estimator
from snowray.finality.parameters import (
    DEFAULT_BITS,
    DEFAULT_ETA,
    DEFAULT_HORIZON,
    DEFAULT_MAX_FAULTY,
    DEFAULT_VALIDATORS,
    PUBLISHED_K,
    check_bits,
    check_eta,
    check_share,
    majority,
)
from snowray.finality.stakes import Stakes

Votes = Mapping[Hashable, int]
"""The draws of one poll, by the value that they named. Missing replies are left out."""


@dataclass(frozen=True, kw_only=True, eq=False)
class RuleOptions:
    """The flags that the commands share. Each rule reads those that concern it; None means its default."""

    stakes: Stakes = DEFAULT_VALIDATORS
    k: int | None = None
    max_faulty: float | Fraction = DEFAULT_MAX_FAULTY
    bits: float = DEFAULT_BITS
    model: Model = "timely"
    horizon: int = DEFAULT_HORIZON
    eta: float = DEFAULT_ETA
    alpha_preference: int | None = None
    alpha_confidence: int | None = None
    beta: int | None = None

    def __post_init__(self) -> None:
        check_share("max-faulty", self.max_faulty, below=1)
        check_bits(self.bits)
        check_eta(self.eta)

    @cached_property
    def certificate(self) -> Certificate:
        """The certificate for these options. Raises `NoCertificateError`."""
        if self.model not in get_args(Model):
            raise InputError(f"a rule with rounds takes the model timely or any-delay, not {self.model!r}")
        return certify(
            self.stakes,
            self.k,
            max_faulty=self.max_faulty,
            bits=self.bits,
            model=self.model,
            horizon=self.horizon,
        )

    @property
    def published_k(self) -> int:
        """k for a rule that needs no certificate: as given, or 20."""
        return PUBLISHED_K if self.k is None else self.k


class Rule(ABC):
    """One validator's state, over a series of decisions among any hashable values.

    Call `start` with the value first preferred, then `record_poll` until `finalized`. A subclass writes
    `step`, and `reset` if it keeps anything during a decision. The estimator lives on across decisions.
    """

    preference: Hashable = None
    finalized: bool = False
    certificate: Certificate | None = None
    _started = False

    def __init__(self, k: int, *, eta: float = DEFAULT_ETA) -> None:
        self.estimator = Estimator(k, eta=eta)
        self.k = self.estimator.k
        self.alpha = majority(self.k)
        """The draws for another value that can turn the rule. The balancer plans with it."""

    @classmethod
    def from_options(cls, options: RuleOptions) -> Self:
        """Build the rule from a command's flags."""
        return cls(options.published_k, eta=options.eta)

    def start(self, value: Hashable) -> None:
        """Begin a decision, preferring `value`."""
        self.preference = value
        self.finalized = False
        self._started = True
        self.reset()

    def record_poll(self, votes: Votes) -> None:
        """Take in one whole poll. Once the rule is final, a poll only feeds the estimator."""
        if not self._started:
            raise InputError("call start(value) before the first poll")
        try:
            votes = {value: index(draws) for value, draws in votes.items()}
        except TypeError:
            raise InputError(f"votes must be whole numbers of draws: {dict(votes)}") from None
        counts = votes.values()
        if sum(counts) > self.k or min(counts, default=0) < 0:
            raise InputError(f"votes must not be negative or add up to more than k = {self.k}: {dict(votes)}")
        agree = self._observe(votes)
        if not self.finalized:
            self.step(votes)
        self.estimator.update(agree)

    def reset(self) -> None:  # noqa: B027 (a rule with no state of its own needs none)
        """Forget the last decision."""

    @abstractmethod
    def step(self, votes: Votes) -> None:
        """Set `preference` and `finalized` from one poll. The estimator has not seen this poll yet."""

    def forecast(self, dissent: float) -> int | None:
        """β*: the good polls that the rule asks for at this dissent, or None for never or unknown."""
        return None

    def _observe(self, votes: Votes) -> int:
        """The draws that the estimator counts as agreeing."""
        return votes.get(self.preference, 0)


def most_named(votes: Votes) -> tuple[Hashable, int]:
    """The value with the most draws, the least of them on a tie, and its count."""
    if not votes:
        return None, 0
    most = max(votes.values())
    tied = [value for value, draws in votes.items() if draws == most]
    return (tied[0] if len(tied) == 1 else min(tied, key=_tie_order)), most


def _tie_order(value: object) -> tuple[Any, ...]:
    """One order over values of any types, which `<` alone does not give. docs/rules/spec-ray.md states it."""
    if isinstance(value, Real) and value == value:  # NaN has no place among the numbers.
        return 0, value
    if isinstance(value, str):
        return 1, value
    if isinstance(value, bytes):
        return 2, value
    if isinstance(value, tuple):
        return 3, [_tie_order(item) for item in value]
    if isinstance(value, frozenset):
        return 4, sorted(_tie_order(item) for item in value)
    return 5, type(value).__module__, type(value).__qualname__, repr(value), hash(value)
