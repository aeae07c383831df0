"""Approving a change with a node's key, and gathering approvals. None of it uses the network."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from snowray.errors import InputError
from snowray.node.changes.file import fingerprint, parse_signed, update, with_approvals
from snowray.node.genesis import parse_genesis
from snowray.node.home import GENESIS, KEY, STORE, check_files, read_file
from snowray.node.identity import parse_key
from snowray.node.store import StoreError
from snowray.node.store.database import StoreTables, version_of
from snowray.node.store.errors import FAULTS
from snowray.node.store.migration import TABLE_VERSIONS
from snowray.node.store.reading import read_database
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import change_text
from snowray.protocol.chain.lineage import Lineage
from snowray.protocol.chain.signing import Crypto
from snowray.protocol.wire.messages import Change, Signature


class Signing(NamedTuple):
    change: Change
    new: Committee
    key: bytes
    old: Committee | None
    """The set that the change replaces, if the directory knows it."""
    latest: int
    """The number of the last set that the directory knows."""


def sign(path: Path, directory: Path) -> Signing:
    """The directory needs only its key and genesis. It takes no lock there, so the node may be running."""
    check_files(directory, (KEY,))
    genesis = read_file(directory / GENESIS, parse_genesis, " is damaged").committee
    crypto = Crypto(read_file(directory / KEY, parse_key, " is damaged"))
    old, latest = None, 0

    def approve(change: Change) -> Change:
        nonlocal old, latest
        if change.chain != genesis.terms.chain:
            raise InputError(
                f"{path} is for chain {change.chain.hex()[:12]}, and {directory} belongs to chain "
                f"{genesis.terms.chain.hex()[:12]}"
            )
        old, latest = _stored_set(directory, genesis, change.replaces)
        if old is not None and crypto.key not in old.stakes:
            raise InputError(
                f"the key in {directory} is not in set {old.number}, whose validators approve this change"
            )
        return with_approvals(change, [Signature(crypto.key, crypto.sign(change_text(change)))])

    change = update(path, approve)
    return Signing(change, genesis.after(change), crypto.key, old, latest)


def _stored_set(directory: Path, genesis: Committee, number: int) -> tuple[Committee | None, int]:
    """A directory whose store is absent or damaged can still sign, and knows only its genesis's set."""
    lineage, unread = Lineage(genesis), (genesis if number == genesis.number else None, genesis.number)

    def read(connection: sqlite3.Connection) -> tuple[Committee | None, int]:
        if version_of(connection) not in TABLE_VERSIONS:
            return unread
        if (tables := StoreTables(connection)).state.chain != genesis.terms.chain:
            return unread
        changes = tables.changes()
        latest = lineage.set_number(changes, max(tables.state.height, lineage.inherited) + 1)
        is_known = genesis.number <= number <= latest
        return lineage.committee(changes, number, tables.block) if is_known else None, latest

    with suppress(StoreError, *FAULTS):
        return read_database(directory / STORE, read)
    return unread


def merge(path: Path, copies: Sequence[Path]) -> Change:
    signed = {copy: read_file(copy, parse_signed) for copy in copies}

    def gather(change: Change) -> Change:
        for copy, other in signed.items():
            if change_text(other) != change_text(change):
                raise InputError(
                    f"{copy} is another change than {path}: its fingerprint begins "
                    f"{fingerprint(other)[:12]}, and not {fingerprint(change)[:12]}"
                )
        return with_approvals(change, (one for other in signed.values() for one in other.approvals))

    return update(path, gather)
