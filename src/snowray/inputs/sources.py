"""A validator set from each place that lists stakes: files, a node, or memory."""

import os

from msgspec.structs import replace

from snowray.errors import InputError
from snowray.inputs.columns import Columns
from snowray.inputs.documents import json_or_lines
from snowray.inputs.listing import Listing, assemble
from snowray.inputs.stake_json import parse_listings, read_listing
from snowray.inputs.stake_table import read_stake_table
from snowray.inputs.text import source_name
from snowray.inputs.validator_set import PRIMARY_NETWORK, ValidatorSet
from snowray.inputs.workbook import is_workbook


def from_memory(stakes: object, subnet: str | None) -> ValidatorSet:
    return assemble([read_listing({"validators": stakes}, "the stakes", subnet, Columns())], subnet)


def from_node(url: str, subnet: str | None, columns: Columns, chosen: str | None) -> ValidatorSet:
    """Ask a node for the current validators of `subnet`, or of the Primary Network."""
    from snowray.inputs.rpc import call_p_chain

    reply, source = call_p_chain(url, "platform.getCurrentValidators", {"subnetID": subnet} if subnet else {})
    found = assemble(parse_listings(reply, source, subnet, columns, chosen), subnet or PRIMARY_NETWORK)
    if subnet:
        return found
    note = "These are the Primary Network's validators. For an L1's, give its id with --subnet."
    return replace(found, notes=[note, *found.notes])


def from_files(files: list[str], subnet: str | None, columns: Columns, chosen: str | None) -> ValidatorSet:
    """Several files are the pages of one list."""
    if len({os.path.realpath(file) for file in files}) < len(files):
        raise InputError("--validators names one file twice. Give each page once")
    return assemble(
        [listing for file in files for listing in _read_file(file, subnet, columns, chosen)], subnet
    )


def _read_file(source: str, subnet: str | None, columns: Columns, chosen: str | None) -> list[Listing]:
    try:
        content = None if is_workbook(source) else json_or_lines(source)
        if not isinstance(content, str):
            if chosen is not None:
                raise InputError(f"--validator-list is for JSON, and {source_name(source)} is a table")
            return [read_stake_table(source, columns, content)]
    except FileNotFoundError:
        raise InputError(
            f"{source}: no such file. --validators takes a whole number, a file or an http(s) URL"
        ) from None
    return parse_listings(content, source_name(source), subnet, columns, chosen)
