"""Who validates a chain and who is online now, and the same after a change of weights."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from msgspec.structs import replace

from snowray.errors import InputError
from snowray.finality.stakes import lying_weight
from snowray.inputs.outages import Names, Outage, is_online, online_largest_first
from snowray.inputs.validator_set import Validator, ValidatorSet

_WEIGHT = re.compile(r"(.+)=([0-9][0-9_]{0,79})", re.DOTALL)
_MAX_TOTAL = 10**300


@dataclass(frozen=True)
class Roster:
    """A validator set, with the sums and rankings that an audit needs. Each is computed once."""

    found: ValidatorSet

    @cached_property
    def staked(self) -> list[Validator]:
        return [validator for validator in self.found.validators if validator.stake]

    @cached_property
    def stakes(self) -> list[int]:
        return [validator.stake for validator in self.staked]

    @cached_property
    def heaviest_stakes(self) -> list[int]:
        return sorted(self.stakes, reverse=True)

    @cached_property
    def is_even(self) -> bool:
        """Whether no weight is a twentieth above the mean, so that spreading them would gain little."""
        return 20 * self.heaviest_stakes[0] * len(self.stakes) <= 21 * self.total

    @cached_property
    def total(self) -> int:
        total = sum(self.stakes)
        if not 0 < total < _MAX_TOTAL:
            raise InputError("the total weight must be above 0 and below 1e300")
        return total

    @cached_property
    def online_validators(self) -> Sequence[Validator]:
        """Those with weight, largest first."""
        return online_largest_first(self.found)

    @cached_property
    def offline_validators(self) -> list[Validator]:
        """Those with weight, largest first."""
        return sorted((v for v in self.staked if not is_online(v)), key=lambda v: -v.stake)

    @cached_property
    def online(self) -> int:
        return sum(validator.stake for validator in self.online_validators)

    @cached_property
    def says_who_is_connected(self) -> bool:
        return any(validator.connected is not None for validator in self.staked)

    @cached_property
    def by_validator(self) -> list[Outage]:
        return [Outage(v.id, v.stake, (v.id,)) for v in self.online_validators]

    @cached_property
    def by_owner(self) -> list[Outage]:
        """Largest first, and empty if no owner is known. A validator with none is its own."""
        if not any(validator.owner for validator in self.found.validators):
            return []
        owned = defaultdict(list)
        for validator in self.online_validators:
            owned[validator.owner or validator.id].append(validator)
        return sorted((Outage.of(owner, own) for owner, own in owned.items()), key=lambda one: -one.weight)

    def able_to_lie(self, share: float | Fraction) -> int:
        """The weight of this share, or less if the validators that fit within it hold less between them.

        The smallest validator is always taken to fit, so that a set of a few large ones is still tested.
        """
        allowed = lying_weight(self.total, share)
        fitting = sum(stake for stake in self.stakes if stake <= allowed)
        return min(allowed, fitting or allowed)

    @cached_property
    def _names(self) -> Names:
        return Names(self.found.validators)

    def _with(self, validators: Iterable[Validator]) -> "Roster":
        return Roster(replace(self.found, validators=list(validators)))

    def with_down(self, names: Sequence[str]) -> "Roster":
        if not (down := self._names.resolve(names, "--down")):
            return self
        marked = [replace(v, connected=False) if v.id in down else v for v in self.found.validators]
        return Roster(replace(self.found, validators=marked, untracked=False))

    def all_online(self) -> "Roster":
        return self._with(replace(v, active=True, connected=True) for v in self.found.validators)

    def joined(self, count: int, weight: int) -> "Roster":
        return self._with([*self.found.validators, *(Validator(f"(new {i})", weight) for i in range(count))])

    def equalized(self, weight: int) -> "Roster":
        return self._with(replace(v, stake=weight if v.stake else 0) for v in self.found.validators)

    def scaled(self, factor: int) -> "Roster":
        return self._with(replace(v, stake=v.stake * factor) for v in self.found.validators)

    def reweighted(self, changes: Sequence[str]) -> "Roster":
        """After changes written ID=WEIGHT. A new id joins online, and a weight of 0 leaves."""
        validators = {validator.id: validator for validator in self.found.validators}
        for change in changes:
            if not (written := _WEIGHT.fullmatch(change.strip())):
                raise InputError(f"--what-if takes ID=WEIGHT with a whole weight, not {change!r}")
            name, weight = written[1].strip(), int(written[2].replace("_", ""))
            if len(nodes := self._names.matches(name) or [name]) > 1:
                raise InputError(f"--what-if: {name!r} owns {len(nodes)} validators. Name each by its id.")
            validators[nodes[0]] = replace(validators.get(nodes[0], Validator(name, 0)), stake=weight)
        return self._with(validators.values())

    def describe_change(self, change: str) -> str:
        name, _, weight = change.strip().rpartition("=")
        if not self._names.matches(name.strip()):
            return f"add {name} with weight {weight}"
        return f"set {name} to weight {weight}"
