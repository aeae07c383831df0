"""The one reader of validator sets: a count, a table, JSON, a node's URL, or stakes already in memory."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Real

from snowray.errors import InputError
from snowray.finality.parameters import MAX_VALIDATORS, check_count
from snowray.inputs.text import without_secrets
from snowray.inputs.validator_set import EqualValidators, ValidatorSet

_COUNT = re.compile(r"[-+]?(\d{1,20}|\d{1,3}([,_]\d{3}){1,5})", re.ASCII)
_URL = ("http://", "https://")

File = str | os.PathLike[str]
ValidatorSource = ValidatorSet | int | File | Iterable[File] | Iterable[float] | Mapping[str, float]


def read_validators(
    source: ValidatorSource,
    subnet: str | None = None,
    *,
    validator_list: str | None = None,
    stake_column: str | None = None,
    id_column: str | None = None,
    owner_column: str | None = None,
) -> ValidatorSet:
    """Read a validator set from anything that `--validators` takes, or from stakes in memory.

    `source` is a count of equal validators, a file, a list of files that are the pages of one list, a node's
    URL, a list of stakes, or a mapping from id to stake. A `ValidatorSet` is returned as it is. `subnet`
    picks one set from a node, or from a file that holds several. `validator_list` is the path of the
    validators in JSON that has other lists too, such as "data.members". The columns are headings or JSON
    keys, for a file whose own are unusual. The result's `notes` say what was left out or assumed.

    >>> read_validators([5, 2.5, 1]).stakes
    [10, 5, 2]
    """
    if isinstance(source, ValidatorSet):
        return source
    if isinstance(source, Integral) and not isinstance(source, bool):
        source = str(source)
    if isinstance(source, bytes) or not isinstance(source, str | os.PathLike | Iterable):
        raise InputError(
            f"validators must be a whole number, a file, a URL or a list of stakes, not {source!r}"
        )
    given: list[object] = [source] if isinstance(source, str | os.PathLike) else list(source)
    files = [os.fspath(file) for file in given if isinstance(file, str | os.PathLike)]
    in_memory = isinstance(source, Mapping) or not files or len(files) < len(given)
    other = None if in_memory else _count_or_url(given)
    if other and _COUNT.fullmatch(other.strip()):
        return _count(
            other,
            validator_list=validator_list,
            stake_column=stake_column,
            id_column=id_column,
            owner_column=owner_column,
        )

    # Most commands start with a count, and loading the readers would slow each of them.
    from snowray.inputs import sources
    from snowray.inputs.columns import Columns

    if isinstance(source, Mapping):
        return sources.from_memory({str(node): _number(stake) for node, stake in source.items()}, subnet)
    if in_memory:
        return sources.from_memory([_number(stake) for stake in given], subnet)
    columns = Columns.chosen(stake_column, id_column, owner_column)
    if other:
        return sources.from_node(other, subnet, columns, validator_list)
    return sources.from_files(files, subnet, columns, validator_list)


def _count_or_url(given: list[object]) -> str | None:
    for text in given:
        if isinstance(text, str) and (_COUNT.fullmatch(text.strip()) or text.lower().startswith(_URL)):
            if len(given) > 1:
                raise InputError(
                    f"--validators is repeated only to give the pages of one list, and "
                    f"{without_secrets(text)} is not a file"
                )
            return text
    return None


def _count(text: str, **flags: str | None) -> ValidatorSet:
    if chosen := next((flag.replace("_", "-") for flag, value in flags.items() if value is not None), None):
        raise InputError(f"--{chosen} is for a file of stakes, and --validators is the count {text}")
    count = check_count("the number of validators", int(text.replace(",", "")), 1, MAX_VALIDATORS)
    return ValidatorSet(EqualValidators(count))


def _number(stake: object) -> int | Fraction | Decimal:
    """A float is meant as it prints, so 0.1 is a tenth."""
    if isinstance(stake, Integral) and not isinstance(stake, bool):
        return int(stake)
    if isinstance(stake, Fraction) or (isinstance(stake, Decimal) and stake.is_finite()):
        return stake
    if isinstance(stake, Real) and not isinstance(stake, bool) and math.isfinite(stake):
        return Decimal(repr(float(stake)))
    raise InputError(f"a stake must be a finite number, not {stake!r}")
