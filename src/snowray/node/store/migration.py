"""All that is known of older versions of chain.db, and how each becomes the present one.

Version 1 has other tables. A new database is built beside it, and takes its name in one rename. A crash
before that leaves the old one whole, and the next start begins again.

Version 2 has today's tables, and its records only lack their last fields, which have defaults. So it is read
as it is, and gets its new number in the same transaction as the first record that has such a field.
"""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import msgspec

from snowray.node import disk
from snowray.node.store.database import (
    DATABASE,
    LOG,
    SHARED,
    VERSION,
    Owner,
    StoreTables,
    connect,
    drafted,
    empty_log,
)
from snowray.node.store.errors import DamagedError, StoreError
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import Hashed, hash_block
from snowray.protocol.chain.merkle import History
from snowray.protocol.storage import Final, Save, Undecided
from snowray.protocol.wire.messages import (
    NO_HASH,
    Block,
    Count,
    Hash,
    Height,
    Record,
    SignatureBytes,
    TransactionList,
)

DRAFT = f"{DATABASE}.new"
TABLE_VERSIONS = (2, VERSION)
"""Those that `StoreTables` can read."""


class _OldBlock(Record, frozen=True):
    height: Height
    parent: Hash
    proposer: Count
    transactions: TransactionList
    signature: SignatureBytes


class _OldAnswer(Record, frozen=True):
    block: Hash | None = None
    holding: bool = False


class _OldVote(Record, frozen=True, tag=1):
    height: Height
    round: Count
    answer: _OldAnswer


_Old = TypeVar("_Old", _OldBlock, _OldVote)


def _read(kind: type[_Old], record: object, what: str, digest: object = b"") -> _Old:
    if isinstance(record, bytes) and isinstance(digest, bytes):
        body = memoryview(record)[4:]
        if body and zlib.crc32(body, zlib.crc32(digest)).to_bytes(4) == record[:4]:
            return msgspec.msgpack.decode(body, type=kind)
    raise DamagedError(f"{what} fails its checksum")


def _hashed(old: _OldBlock, genesis: Committee) -> Hashed:
    if old.proposer >= len(genesis.keys):
        raise DamagedError(f"block {old.height} has a proposer who is not in the genesis")
    proposer = genesis.keys[old.proposer]
    block = Block(
        old.height, old.parent, proposer, NO_HASH, old.transactions, old.signature, place=old.proposer
    )
    return hash_block(genesis.terms.chain, block)


def old_owner(old: sqlite3.Connection) -> Owner:
    row = old.execute("SELECT key, chain FROM owner").fetchone()
    if row is None:
        raise DamagedError("it has no owner")
    return Owner(*row)


def old_height(old: sqlite3.Connection) -> int:
    return int(old.execute("SELECT coalesce(max(height), 0) FROM blocks").fetchone()[0])


def check_old(old: sqlite3.Connection, genesis: Committee) -> tuple[int, int]:
    """Check all of version 1. Returns its height and its count of transactions."""
    height = transactions = 0
    for hashed in _old_blocks(old, genesis):
        height, transactions = height + 1, transactions + len(hashed.ids)
    _old_hold(old, genesis, height)
    return height, transactions


def _old_blocks(old: sqlite3.Connection, genesis: Committee) -> Iterator[Hashed]:
    """Every final block, checked. The old index is only counted, which shows blocks lost from the end."""
    parent, ids = genesis.terms.chain, 0
    rows = old.execute("SELECT height, hash, record FROM blocks ORDER BY height")
    for expected, (height, digest, record) in enumerate(rows, 1):
        if height != expected:
            raise DamagedError(f"block {expected} is missing")
        hashed = _hashed(_read(_OldBlock, record, f"block {height}", digest), genesis)
        if (hashed.hash, hashed.block.height, hashed.block.parent) != (digest, height, parent):
            raise DamagedError(f"block {height} does not follow the one before it")
        parent, ids = digest, ids + len(hashed.ids)
        yield hashed
    if old.execute("SELECT count(*) FROM transactions").fetchone()[0] != ids:
        raise DamagedError("the index of transactions does not match the blocks")


def _old_hold(old: sqlite3.Connection, genesis: Committee, tip: int) -> Undecided | None:
    """A leaning was never a promise, so only a hold is kept."""
    records = dict(old.execute("SELECT name, record FROM undecided"))
    if not records:
        return None
    vote = _read(_OldVote, records.get("vote"), "the last vote")
    if vote.height > tip + 1:
        raise DamagedError(f"block {tip + 1} is missing")
    if vote.height <= tip or not vote.answer.holding:
        return None
    hashed = _hashed(_read(_OldBlock, records.get("block"), "the block of the last vote"), genesis)
    if hashed.hash != vote.answer.block:
        raise DamagedError("the block of the last vote is missing")
    return Undecided(vote.height, hold=hashed)


def update_state(directory: Path, **fields: object) -> None:
    """Change the state of a store that no node has open. One of version 2 becomes the present version."""
    with closing(connect(directory / DATABASE, "rw")) as connection:
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; BEGIN IMMEDIATE;")
        connection.execute(f"PRAGMA user_version = {VERSION}")
        StoreTables(connection).update(**fields)
        connection.execute("COMMIT")


def migrate(directory: Path, genesis: Committee) -> None:
    """From version 1. The caller has written the mark, and has checked whose store this is."""
    path, draft = directory / DATABASE, directory / DRAFT
    try:
        with (
            closing(connect(path, "ro")) as old,
            drafted(draft, Owner(old_owner(old).key, genesis.terms.chain)) as tables,
        ):
            history = History(0, lambda height: tables.final(height).subtrees)
            for hashed in _old_blocks(old, genesis):
                tables.write(Save([Final(hashed, history.append(hashed.hash))]))
            tables.write(Save(undecided=_old_hold(old, genesis, tables.state.height)))
        disk.inherit_owner(draft)
        _drop_log(directory)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    disk.sync(directory)


def _drop_log(directory: Path) -> None:
    """SQLite would apply the old database's log to the new one, so it must be gone for good first."""
    with closing(connect(directory / DATABASE, "rw")) as old:
        old.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")
        empty_log(old)
    if (directory / LOG).exists():
        raise StoreError("another program has it open, so it cannot be upgraded. Let that one finish")
    (directory / SHARED).unlink(missing_ok=True)
    disk.sync(directory)
