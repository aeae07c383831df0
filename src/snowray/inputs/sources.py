"""A validator set from each place that lists stakes: files, a node, or memory."""

import os
import re
from itertools import chain, islice

from msgspec.structs import replace

from snowray.errors import InputError
from snowray.inputs.columns import Columns
from snowray.inputs.listing import Listing, assemble
from snowray.inputs.stake_json import parse_listings, read_listing
from snowray.inputs.stake_table import read_stake_table
from snowray.inputs.table import HEADER_WITHIN
from snowray.inputs.text import read_lines, source_name, without_fences
from snowray.inputs.validator_set import PRIMARY_NETWORK, ValidatorSet
from snowray.inputs.workbook import is_workbook

MAX_JSON = 256_000_000
_JSON_START = re.compile(r"""\s*(\{|\[\s*([-\d{\["\]]|$))""")


def from_memory(stakes: object, subnet: str | None) -> ValidatorSet:
    return assemble([read_listing({"validators": stakes}, "the stakes", subnet, Columns())], subnet)


def from_node(url: str, subnet: str | None, columns: Columns) -> ValidatorSet:
    """Ask a node for the current validators of `subnet`, or of the Primary Network."""
    from snowray.inputs.rpc import call_p_chain

    reply, source = call_p_chain(url, "platform.getCurrentValidators", {"subnetID": subnet} if subnet else {})
    found = assemble(parse_listings(reply, source, subnet, columns), subnet or PRIMARY_NETWORK)
    if subnet:
        return found
    note = "These are the Primary Network's validators. For an L1's, give its id with --subnet."
    return replace(found, notes=[note, *found.notes])


def from_files(files: list[str], subnet: str | None, columns: Columns) -> ValidatorSet:
    """Several files are the pages of one list."""
    if len({os.path.realpath(file) for file in files}) < len(files):
        raise InputError("--validators names one file twice. Give each page once")
    return assemble([listing for file in files for listing in _read_file(file, subnet, columns)], subnet)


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
