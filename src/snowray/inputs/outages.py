"""`--down` and `--survive`: the validators, owners and outages that users name, within a validator set."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fractions import Fraction
from functools import cached_property

from snowray.errors import InputError
from snowray.inputs.validator_set import INACTIVE_NODE, EqualValidators, Validator, ValidatorSet

_LARGEST = re.compile(r"(?:largest[:= ]?)?([0-9]{1,9})", re.IGNORECASE)
_SHARE = re.compile(r"([0-9]{1,9}(?:\.[0-9]{0,18})?|\.[0-9]{1,18}) ?(%?)")
_MAX_SUGGESTED = 5000


@dataclass(frozen=True)
class Outage:
    """Online weight that goes offline together. A share of the stake has no `members`."""

    name: str
    weight: int
    members: Sequence[str] = ()

    @classmethod
    def of(cls, name: str, validators: Sequence[Validator]) -> "Outage":
        return cls(name, _weight(validators), [v.id for v in validators])


def _weight(validators: Sequence[Validator]) -> int:
    return len(validators) if isinstance(validators, EqualValidators) else sum(v.stake for v in validators)


def is_online(validator: Validator) -> bool:
    """A validator counts as online unless its source says otherwise."""
    return validator.active and validator.connected is not False


class Names:
    """Finds validators by id or by owner."""

    def __init__(self, validators: Sequence[Validator]) -> None:
        self._validators = validators

    def matches(self, name: str) -> list[str]:
        """The ids that one name stands for, which may be none."""
        return [name] if name in self._ids else self._aliases.get(name, [])

    def resolve(self, names: Iterable[str], flag: str) -> set[str]:
        """The ids behind a flag's values, each of which may be a list with commas. All must be known."""
        found: set[str] = set()
        for text in names:
            if not text.strip(", "):
                raise InputError(f"{flag}: the value is empty")
            for name in [text] if self.matches(text) else filter(None, map(str.strip, text.split(","))):
                if not (matches := self.matches(name)):
                    raise InputError(f"{flag}: no validator or owner is named {name!r}. {self._hint(name)}")
                found.update(matches)
        return found

    def _hint(self, name: str) -> str:
        if name in (INACTIVE_NODE, INACTIVE_NODE.removeprefix("NodeID-")):
            return (
                "That id stands for the inactive weight, and this list shows none. "
                "Give a fresh reply of platform.getCurrentValidators, which has the balances."
            )
        known = [v.id for v in self._validators[:_MAX_SUGGESTED]]
        close = get_close_matches(name[:80], known, n=1)
        return f"Did you mean {close[0]}?" if close else f"The first id is {known[0]}."

    @cached_property
    def _ids(self) -> set[str]:
        return {validator.id for validator in self._validators}

    @cached_property
    def _aliases(self) -> dict[str, list[str]]:
        aliases = defaultdict(list)
        for validator in self._validators:
            for alias in validator.aliases:
                aliases[alias].append(validator.id)
        return aliases


def online_largest_first(found: ValidatorSet) -> Sequence[Validator]:
    """The online validators that have stake."""
    if found.is_count:
        return found.validators
    return sorted((v for v in found.validators if v.stake and is_online(v)), key=lambda v: -v.stake)


def worst_outage(found: ValidatorSet, survive: Sequence[str]) -> Outage:
    """The heaviest of the outages given to `--survive`. It comes on top of what is offline already.

    Each count and each share is an outage of its own. All the names together are one.
    """
    if not survive:
        return Outage("no outage", 0)
    online = online_largest_first(found)
    sized = {text: _sized(text.strip(), found, online) for text in survive}
    candidates = [outage for outage in sized.values() if outage]
    if names := [text for text, outage in sized.items() if not outage]:
        named = Names(found.validators).resolve([name.removeprefix("id:") for name in names], "--survive")
        candidates.append(Outage.of(f"the loss of {', '.join(names)}", [v for v in online if v.id in named]))
    return max(candidates, key=lambda outage: outage.weight)


def _sized(text: str, found: ValidatorSet, largest_first: Sequence[Validator]) -> Outage | None:
    if written := _LARGEST.fullmatch(text):
        count = int(written[1])
        if count > len(found.validators):
            raise InputError(
                f"--survive {text} means the {count} largest validators, and there are "
                f"{len(found.validators)}. Write a share as 20% or 0.2, and a numeric id as id:{count}."
            )
        whom = "the largest validator" if count == 1 else f"the {count} largest validators"
        return Outage.of(f"the loss of {whom}" if count else "no outage", largest_first[:count])
    if written := _SHARE.fullmatch(text):
        share = Fraction(written[1]) / (100 if written[2] else 1)
        if share > 1:
            raise InputError(f"--survive {text}: a share is at most 1, or 100%")
        weight = min(_weight(largest_first), math.ceil(share * _weight(found.validators)))
        return Outage(f"the loss of {float(100 * share):g}% of the stake", weight)
    return None
