"""A validator set, whatever file it came from."""

from collections.abc import Sequence
from typing import overload

import msgspec

INACTIVE_NODE = "NodeID-111111111111111111116DBWJs"
"""avalanchego pools the weight of inactive L1 validators under this id. It names all that is not `active`."""
PRIMARY_NETWORK = "11111111111111111111111111111111LpoYY"
COPY_MARK = " #"
"""Validators that share the name Oak are "Oak #1" and "Oak #2"."""


class Validator(msgspec.Struct, frozen=True, gc=False):
    id: str
    stake: int
    """Voting weight, delegations included."""
    owner: str | None = None
    active: bool = True
    """False for weight that is sampled and can never answer."""
    connected: bool | None = None
    """None where the source does not say."""

    @property
    def aliases(self) -> set[str]:
        """Every name that a flag such as `--down` may call it by. Several validators can share one."""
        nodes = self.id.split("+")
        owners = [self.owner, *self.owner.split("+")] if self.owner else []
        stem, _, number = self.id.rpartition(COPY_MARK)
        if stem and number.isdigit():
            nodes.append(stem)
        if not self.active:
            nodes.append(INACTIVE_NODE)
        return {*nodes, *(node.removeprefix("NodeID-") for node in nodes), *owners}


class EqualValidators(Sequence[Validator]):
    """Validators "1" to "n" with a stake of 1 each, made only when they are asked for."""

    def __init__(self, count: int) -> None:
        self._numbers = range(1, count + 1)

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> Validator: ...
    @overload
    def __getitem__(self, index: slice) -> list[Validator]: ...
    def __getitem__(self, index: int | slice) -> Validator | list[Validator]:
        if isinstance(index, slice):
            return [Validator(str(number), 1) for number in self._numbers[index]]
        return Validator(str(self._numbers[index]), 1)


class ValidatorSet(msgspec.Struct, frozen=True):
    """Validators in the order of their source, with distinct ids and a positive total stake."""

    validators: Sequence[Validator]
    notes: Sequence[str] = ()
    """What the reader assumed, left out or could not know, for a command to show."""
    subnet: str | None = None
    """The id of their subnet, where the source or the caller gave it."""
    untracked: bool = False
    """The source called every validator disconnected, and was not believed. Any of them may be down."""

    @property
    def is_count(self) -> bool:
        """Whether the source was only a number of equal validators, which says nothing of their weights."""
        return isinstance(self.validators, EqualValidators)

    @property
    def stakes(self) -> int | list[int]:
        """The stakes as `certify` and `RuleOptions` take them: a count stays a count."""
        return len(self.validators) if self.is_count else [validator.stake for validator in self.validators]
