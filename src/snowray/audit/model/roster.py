"""A validator set with some of it offline, and the outages and changes that users name."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fractions import Fraction
from functools import cached_property

from msgspec.structs import replace

from snowray.errors import InputError
from snowray.inputs.validator_set import Validator, ValidatorSet

_LARGEST = re.compile(r"(?:largest[:= ]?)?([0-9]{1,9})", re.IGNORECASE)
_SHARE = re.compile(r"([0-9]{1,9}(?:\.[0-9]{0,18})?|\.[0-9]{1,18}) ?(%?)")
_WEIGHT = re.compile(r"(.+)=([0-9][0-9_]{0,79})", re.DOTALL)
MAX_VALIDATORS = 100_000
_MAX_TOTAL = 10**300
_MAX_SUGGESTED = 5000


@dataclass(frozen=True)
class Group:
    """Validators that go offline together, and the online weight that goes with them."""

    name: str
    weight: int
    members: Sequence[str] = ()


@dataclass(frozen=True)
class Network:
    validators: Sequence[Validator]
    down: frozenset[str] = frozenset()

    @classmethod
    def of(cls, found: ValidatorSet) -> "Network":
        if len(found.validators) > MAX_VALIDATORS:
            raise InputError(f"audit and tune take up to {MAX_VALIDATORS:,} validators")
        return cls(list(found.validators))

    @cached_property
    def total(self) -> int:
        total = sum(validator.stake for validator in self.validators)
        if not 0 < total < _MAX_TOTAL:
            raise InputError("the total weight must be above 0 and below 1e300")
        return total

    def is_online(self, validator: Validator) -> bool:
        return validator.active and validator.connected is not False and validator.id not in self.down

    @cached_property
    def online_validators(self) -> list[Validator]:
        """Those with weight, largest first."""
        return sorted((v for v in self.validators if v.stake and self.is_online(v)), key=lambda v: -v.stake)

    @cached_property
    def offline_validators(self) -> list[Validator]:
        """Those with weight, largest first."""
        offline = (v for v in self.validators if v.stake and not self.is_online(v))
        return sorted(offline, key=lambda v: -v.stake)

    @cached_property
    def online(self) -> int:
        return sum(validator.stake for validator in self.online_validators)

    @cached_property
    def by_validator(self) -> list[Group]:
        return [Group(v.id, v.stake, (v.id,)) for v in self.online_validators]

    @cached_property
    def by_owner(self) -> list[Group]:
        """Largest first, and empty if no owner is known. A validator with none is its own."""
        if not any(validator.owner for validator in self.validators):
            return []
        owned = defaultdict(list)
        for validator in self.online_validators:
            owned[validator.owner or validator.id].append(validator)
        return sorted((group(owner, own) for owner, own in owned.items()), key=lambda g: -g.weight)

    def with_down(self, names: Iterable[str]) -> "Network":
        return Network(self.validators, self.down | self._named(names, "--down"))

    def _named(self, names: Iterable[str], flag: str) -> set[str]:
        found: set[str] = set()
        for text in names:
            if not text.strip(", "):
                raise InputError(f"{flag}: the value is empty")
            for name in [text] if self._matches(text) else filter(None, map(str.strip, text.split(","))):
                if not (matches := self._matches(name)):
                    known = [v.id for v in self.validators[:_MAX_SUGGESTED]]
                    close = get_close_matches(name[:80], known, n=1)
                    hint = f"Did you mean {close[0]}?" if close else f"The first id is {known[0]}."
                    raise InputError(f"{flag}: no validator or owner is named {name!r}. {hint}")
                found.update(matches)
        return found

    def _matches(self, name: str) -> list[str]:
        return [name] if name in self._ids else self._aliases.get(name, [])

    @cached_property
    def _ids(self) -> set[str]:
        return {validator.id for validator in self.validators}

    @cached_property
    def _aliases(self) -> dict[str, list[str]]:
        """An owner, an id without its prefix, and each of several ids or addresses joined by a plus."""
        aliases = defaultdict(list)
        for v in self.validators:
            nodes = v.id.split("+")
            owners = [v.owner, *v.owner.split("+")] if v.owner else []
            for alias in {*nodes, *(node.removeprefix("NodeID-") for node in nodes), *owners}:
                aliases[alias].append(v.id)
        return aliases

    def worst_outage(self, outages: Sequence[str]) -> Group:
        """The heaviest of the outages given to --survive, on top of what is offline now.

        Each count and each share is an outage of its own. All the names together are one.
        """
        sized = {text: self._sized_outage(text.strip()) for text in outages}
        candidates = [outage for outage in sized.values() if outage]
        if names := [text for text, outage in sized.items() if not outage]:
            named = self._named([name.removeprefix("id:") for name in names], "--survive")
            lost = [validator for validator in self.online_validators if validator.id in named]
            candidates.append(group(f"the loss of {', '.join(names)}", lost))
        return max(candidates, key=lambda outage: outage.weight, default=Group("no outage", 0))

    def _sized_outage(self, text: str) -> Group | None:
        if found := _LARGEST.fullmatch(text):
            count = int(found[1])
            if count > len(self.validators):
                raise InputError(
                    f"--survive {text} means the {count} largest validators, and there are "
                    f"{len(self.validators)}. Write a share as 20% or 0.2, and a numeric id as id:{count}."
                )
            whom = "the largest validator" if count == 1 else f"the {count} largest validators"
            return group(f"the loss of {whom}" if count else "no outage", self.online_validators[:count])
        if found := _SHARE.fullmatch(text):
            share = Fraction(found[1]) / (100 if found[2] else 1)
            if share > 1:
                raise InputError(f"--survive {text}: a share is at most 1, or 100%")
            weight = min(self.online, math.ceil(share * self.total))
            return Group(f"the loss of {float(100 * share):g}% of the stake", weight)
        return None

    def reweighted(self, changes: Sequence[str]) -> "Network":
        """After changes written ID=WEIGHT. A new id joins online, and a weight of 0 leaves."""
        validators = {validator.id: validator for validator in self.validators}
        for change in changes:
            if not (found := _WEIGHT.fullmatch(change.strip())):
                raise InputError(f"--what-if takes ID=WEIGHT with a whole weight, not {change!r}")
            name, weight = found[1].strip(), int(found[2].replace("_", ""))
            if len(nodes := self._matches(name) or [name]) > 1:
                raise InputError(f"--what-if: {name!r} owns {len(nodes)} validators. Name each by its id.")
            validators[nodes[0]] = replace(validators.get(nodes[0], Validator(name, 0)), stake=weight)
        return Network(list(validators.values()), self.down)

    def equalized(self, weight: int) -> "Network":
        return Network([replace(v, stake=weight) for v in self.validators if v.stake], self.down)

    def scaled(self, factor: int) -> "Network":
        return Network([replace(v, stake=v.stake * factor) for v in self.validators], self.down)

    def describe_change(self, change: str) -> str:
        name, _, weight = change.strip().rpartition("=")
        if not self._matches(name.strip()):
            return f"add {name} with weight {weight}"
        return f"set {name} to weight {weight}"


def group(name: str, validators: Sequence[Validator]) -> Group:
    return Group(name, sum(v.stake for v in validators), [v.id for v in validators])
