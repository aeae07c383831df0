"""The one reader of validator sets: a count, a table, JSON, a node's URL, or stakes already in memory."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from itertools import chain, islice
from numbers import Integral, Real

from msgspec.structs import replace

from snowray.errors import InputError
from snowray.finality.parameters import MAX_VALIDATORS, check_count
from snowray.inputs.columns import Columns
from snowray.inputs.listing import Listing, assemble
from snowray.inputs.stake_json import parse_listings, read_listing
from snowray.inputs.stake_table import read_stake_table
from snowray.inputs.table import HEADER_WITHIN
from snowray.inputs.text import read_lines, source_name, without_fences, without_secrets
from snowray.inputs.validator_set import PRIMARY_NETWORK, EqualValidators, ValidatorSet
from snowray.inputs.workbook import is_workbook

MAX_JSON = 256_000_000
_COUNT = re.compile(r"[-+]?(\d{1,20}|\d{1,3}([,_]\d{3}){1,5})", re.ASCII)
_JSON_START = re.compile(r"""\s*(\{|\[\s*([-\d{\["\]]|$))""")
_URL = ("http://", "https://")

File = str | os.PathLike[str]
ValidatorSource = ValidatorSet | int | File | Iterable[File] | Iterable[float] | Mapping[str, float]


def read_validators(
    source: ValidatorSource,
    subnet: str | None = None,
    *,
    stake_column: str | None = None,
    id_column: str | None = None,
    owner_column: str | None = None,
) -> ValidatorSet:
    """Read a validator set from anything that `--validators` takes, or from stakes in memory.

    `source` is a count of equal validators, a file, a list of files that are the pages of one list, a node's
    URL, a list of stakes, or a mapping from id to stake. A `ValidatorSet` is returned as it is. `subnet`
    picks one set from a node, or from a file that holds several. The columns are headings or JSON keys, for a
    file whose own are unusual. The result's `notes` say what was left out or assumed.

    >>> read_validators([5, 2.5, 1]).stakes
    [10, 5, 2]
    """
    if isinstance(source, ValidatorSet):
        return source
    columns = Columns.chosen(stake_column, id_column, owner_column)
    if isinstance(source, Mapping):
        return _in_memory({str(node): _number(stake) for node, stake in source.items()}, subnet)
    if isinstance(source, Integral) and not isinstance(source, bool):
        source = str(source)
    if isinstance(source, bytes) or not isinstance(source, str | os.PathLike | Iterable):
        raise InputError(
            f"validators must be a whole number, a file, a URL or a list of stakes, not {source!r}"
        )
    given: list[object] = [source] if isinstance(source, str | os.PathLike) else list(source)
    files = [os.fspath(file) for file in given if isinstance(file, str | os.PathLike)]
    if not files or len(files) < len(given):
        return _in_memory([_number(stake) for stake in given], subnet)
    for text in given:
        if isinstance(text, str) and (_COUNT.fullmatch(text.strip()) or text.lower().startswith(_URL)):
            if len(given) > 1:
                raise InputError(
                    f"--validators is repeated only to give the pages of one list, and "
                    f"{without_secrets(text)} is not a file"
                )
            return _fetch(text, subnet, columns) if text.lower().startswith(_URL) else _count(text, columns)
    if len({os.path.realpath(file) for file in files}) < len(files):
        raise InputError("--validators names one file twice. Give each page once")
    return assemble([listing for file in files for listing in _read_file(file, subnet, columns)], subnet)


def _count(text: str, columns: Columns) -> ValidatorSet:
    if chosen := next((column for column in columns if column.heading is not None), None):
        raise InputError(f"{chosen.flag} is for a file of stakes, and --validators is the count {text}")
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


def _in_memory(stakes: object, subnet: str | None) -> ValidatorSet:
    return assemble([read_listing({"validators": stakes}, "the stakes", subnet, Columns())], subnet)


def _fetch(url: str, subnet: str | None, columns: Columns) -> ValidatorSet:
    """Ask a node for the current validators of `subnet`, or of the Primary Network."""
    from snowray.inputs.rpc import call_p_chain

    reply, source = call_p_chain(url, "platform.getCurrentValidators", {"subnetID": subnet} if subnet else {})
    found = assemble(parse_listings(reply, source, subnet, columns), subnet or PRIMARY_NETWORK)
    if subnet:
        return found
    note = "These are the Primary Network's validators. For an L1's, give its id with --subnet."
    return replace(found, notes=[note, *found.notes])


def _read_file(source: str, subnet: str | None, columns: Columns) -> list[Listing]:
    try:
        if is_workbook(source):
            return [read_stake_table(source, columns)]
        rest = read_lines(source)
        top = list(islice(rest, HEADER_WITHIN))
    except FileNotFoundError:
        raise InputError(
            f"{source}: no such file. --validators takes a whole number, a file or an http(s) URL"
        ) from None
    lines = chain(top, rest)
    first = next((line for line in top if without_fences(line).strip()), None)
    if first is None or not (_JSON_START.match(first) or source.lower().endswith(".json")):
        return [read_stake_table(source, columns, lines)]
    pieces, size = [], 0
    for line in lines:
        pieces.append(line)
        size += len(line)
        if size > MAX_JSON:
            raise InputError(f"{source_name(source)} is over the limit of {MAX_JSON:,} characters of JSON")
    return parse_listings(without_fences("".join(pieces)), source_name(source), subnet, columns)
