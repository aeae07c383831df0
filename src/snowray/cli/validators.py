"""`--validators`, and the flags that say how to read its file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

if TYPE_CHECKING:
    from snowray.inputs.validator_set import ValidatorSet

Validators = Annotated[
    Sequence[str],
    Parameter(
        help="A count of equal validators, a file of stakes, or the URL of your node. "
        "Repeat the flag to give each page of a list."
    ),
]
"""The type of `--validators`. A default is a tuple of one text, such as `("1000",)`."""


@Parameter(name="*", group="Reading --validators")
@dataclass(frozen=True, kw_only=True)
class ValidatorFlags:
    validator_list: Annotated[
        str | None, Parameter(help="The path of the validators in JSON with several lists: data.members.")
    ] = None
    stake_column: Annotated[
        str | None, Parameter(help="The heading or JSON key of the stakes, if it is not a usual one.")
    ] = None
    id_column: Annotated[str | None, Parameter(help="The heading or JSON key of the validators' ids.")] = None
    owner_column: Annotated[str | None, Parameter(help="The heading or JSON key of their owners.")] = None

    def read(self, source: str | Sequence[str], subnet: str | None = None) -> "ValidatorSet":
        from snowray.inputs.validators import read_validators

        return read_validators(source, subnet, **vars(self))


DEFAULT_VALIDATOR_FLAGS = ValidatorFlags()
