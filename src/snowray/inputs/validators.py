"""`--validators`: a count, a table, a JSON file or a node's URL."""

import re
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

from snowray.errors import InputError
from snowray.finality.parameters import MAX_VALIDATORS, check_count
from snowray.inputs.stake_table import read_stake_table
from snowray.inputs.table import HEADER_WITHIN
from snowray.inputs.text import read_lines, source_name
from snowray.inputs.validator_set import EqualValidators as EqualValidators
from snowray.inputs.validator_set import Validator, ValidatorSet
from snowray.inputs.workbook import is_workbook

MAX_JSON = 256_000_000
_COUNT = re.compile(r"[-+]?(\d{1,20}|\d{1,3}([,_]\d{3}){1,5})", re.ASCII)
_JSON_START = re.compile(r"""\s*(\{|\[\s*([-\d{\["\]]|$))""")


ValidatorSource = ValidatorSet | int | str | Path | Sequence[str | Path] | Sequence[float]


def read_validators(
    source: ValidatorSource,
    subnet: str | None = None,
    *,
    stake_column: str | None = None,
    id_column: str | None = None,
    owner_column: str | None = None,
) -> ValidatorSet:
    """A validator set from a count, a file, its pages, a node's URL or a list of stakes."""
    if isinstance(source, ValidatorSet):
        return source
    if not isinstance(source, int | str | Path):
        if len(source) != 1 or not isinstance(source[0], str | Path):
            return ValidatorSet([Validator(str(i), int(stake)) for i, stake in enumerate(source, 1)])  # type: ignore[arg-type]
        source = source[0]
    source = str(source)
    if _COUNT.fullmatch(source.strip()):
        count = check_count("the number of validators", int(source.replace(",", "")), 1, MAX_VALIDATORS)
        return ValidatorSet(EqualValidators(count))
    if source.lower().startswith(("http://", "https://")):
        from snowray.inputs.stake_json import fetch_validators

        return fetch_validators(source, subnet=subnet)
    try:
        return read_stake_table(source) if is_workbook(source) else _read_text(source, subnet)
    except FileNotFoundError:
        raise InputError(
            f"{source}: no such file. --validators takes a whole number, a file or an http(s) URL"
        ) from None


def read_stakes(source: str, subnet: str | None = None) -> int | list[int]:
    """To be deleted: use `read_validators(...).stakes`."""
    return read_validators(source, subnet).stakes


def stakes_of(found: ValidatorSet) -> int | list[int]:
    """To be deleted: use `found.stakes`, and `found.is_count`."""
    return found.stakes


def _read_text(source: str, subnet: str | None) -> ValidatorSet:
    rest = read_lines(source)
    top = list(islice(rest, HEADER_WITHIN))
    lines = chain(top, rest)
    first = next((line for line in top if line.strip()), None)
    if first is None or not (_JSON_START.match(first) or source.lower().endswith(".json")):
        return read_stake_table(source, lines)
    from snowray.inputs.stake_json import parse_validators

    pieces, size = [], 0
    for line in lines:
        pieces.append(line)
        size += len(line)
        if size > MAX_JSON:
            raise InputError(f"{source_name(source)} is over the limit of {MAX_JSON:,} characters of JSON")
    return parse_validators("".join(pieces), source_name(source), subnet=subnet)
