"""The tables of chain.db, version 3. Every record has a checksum, which is checked on every read.

A block's contents are written once, under a number of their own, when it is first proposed, held or final.
Making it final later adds only a small row that names that number.
"""

import secrets
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, cast

import msgspec
from msgspec.structs import replace

from snowray.node import disk
from snowray.node.store.errors import DamagedError, StoreError
from snowray.protocol.chain.digests import Hashed, hash_block
from snowray.protocol.storage import Final, Save, Undecided
from snowray.protocol.wire.messages import Block, Record, Seal, encode

DATABASE, LOG, SHARED = "chain.db", "chain.db-wal", "chain.db-shm"
VERSION = 3
PAGE_BYTES = 4096
_SCHEMA = f"""
PRAGMA page_size = {PAGE_BYTES};
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
BEGIN;
PRAGMA user_version = {VERSION};
CREATE TABLE state (one INTEGER PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE finals (height INTEGER PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE heads (number INTEGER PRIMARY KEY, ids BLOB NOT NULL, record BLOB NOT NULL);
CREATE TABLE payloads (number INTEGER PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE changes (height INTEGER PRIMARY KEY);
CREATE TABLE seals (set_number INTEGER PRIMARY KEY, record BLOB NOT NULL);
"""


class Contents(Record, frozen=True):
    """Where a block is, in `heads` and `payloads`."""

    number: int
    hash: bytes
    bare: bool
    """Whether it was already pruned when it came."""


class FinalRow(Record, frozen=True):
    contents: Contents
    subtrees: Sequence[bytes]


class StoreState(Record, frozen=True):
    key: bytes
    chain: bytes | None
    """None until the first start, if the key was made before the genesis."""
    secret: bytes
    """Keys the fingerprints of the index."""
    saves: int = 0
    height: int = 0
    hash: bytes | None = None
    changes: int = 0
    numbers: int = 0
    """The last number given to a block's contents."""
    pruned: int = 0
    """No block up to this height has its transactions."""
    recovering: bool = False
    undecided: int | None = None
    hold: Contents | None = None
    proposal: Contents | None = None
    record: bytes = b""
    """The rule's own part of `Undecided`."""
    unused: bool = False
    """Whether this is the store that was made with the key, and has had no `Save` yet."""


class Owner(NamedTuple):
    key: bytes
    chain: bytes | None


_read_state = msgspec.msgpack.Decoder(StoreState).decode
_read_final = msgspec.msgpack.Decoder(FinalRow).decode
_read_head = msgspec.msgpack.Decoder(Block).decode
_read_payload = msgspec.msgpack.Decoder(tuple[bytes, ...]).decode
_read_seal = msgspec.msgpack.Decoder(Seal).decode


def _summed(body: bytes, row: int) -> bytes:
    """The sum covers the row's key too, so that one row cannot pass for another."""
    return body + zlib.crc32(body, row & 0xFFFFFFFF).to_bytes(4)


def _checked(record: object, row: int, what: str) -> memoryview:
    if isinstance(record, bytes) and len(record) >= 4:
        body = memoryview(record)[:-4]
        if zlib.crc32(body, row & 0xFFFFFFFF).to_bytes(4) == record[-4:]:
            return body
    raise DamagedError(f"{what} is missing" if record is None else f"{what} fails its checksum")


def connect(path: Path, mode: str) -> sqlite3.Connection:
    """In mode `ro` it changes neither the database nor its log, even on closing."""
    uri = f"{path.resolve().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)


def version_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def empty_log(connection: sqlite3.Connection) -> None:
    """Move all of the log into the database, and sync it."""
    if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise StoreError("another program has it open, so its log cannot be synced. Let that one finish")


class StoreTables:
    """Reads and writes of rows. The caller begins and commits transactions."""

    def __init__(self, connection: sqlite3.Connection, state: StoreState | None = None) -> None:
        self.connection = connection
        self._run = connection.execute
        self.state = state or _read_state(
            self._record("SELECT record FROM state WHERE one = ?", 1, "its state")
        )
        self.written = 0
        """About how many pages have been written. The caller may reset it."""

    def _record(self, query: str, row: int, what: str) -> memoryview:
        found = self._run(query, (row,)).fetchone()
        return _checked(found and found[0], row, what)

    def final(self, height: int) -> FinalRow:
        query = "SELECT record FROM finals WHERE height = ?"
        return _read_final(self._record(query, height, f"block {height}"))

    def hashes(self, first: int, last: int) -> list[bytes]:
        rows = dict(
            self._run("SELECT height, record FROM finals WHERE height BETWEEN ? AND ?", (first, last))
        )
        return [
            _read_final(_checked(rows.get(height), height, f"block {height}")).contents.hash
            for height in range(first, last + 1)
        ]

    def ids(self, height: int) -> bytes:
        """Of a final block's transactions, joined."""
        return self._ids(self.final(height).contents.number, f"block {height}")

    def _ids(self, number: int, what: str) -> bytes:
        return bytes(self._record("SELECT ids FROM heads WHERE number = ?", number, what))

    def ids_at(self, height: int, indexes: Sequence[int]) -> list[bytes]:
        """A few ids of a final block, without reading the rest. The caller must check them."""
        with self.connection.blobopen(
            "heads", "ids", self.final(height).contents.number, readonly=True
        ) as ids:
            return [cast(bytes, ids[32 * index : 32 * index + 32]) for index in indexes]

    def block(self, height: int) -> Block:
        contents = self.final(height).contents
        return self._block(contents, contents.bare or height <= self.state.pruned, f"block {height}")

    def _block(self, contents: Contents, bare: bool, what: str) -> Block:
        head = _read_head(self._record("SELECT record FROM heads WHERE number = ?", contents.number, what))
        if bare:
            return replace(head, pruned_ids=self._ids(contents.number, what))
        payload = self._record("SELECT record FROM payloads WHERE number = ?", contents.number, what)
        return replace(head, transactions=_read_payload(payload))

    def undecided(self) -> Undecided | None:
        state = self.state
        if state.undecided is None:
            return None
        hold, proposal = self._promised(state.hold, "hold"), self._promised(state.proposal, "proposal")
        return Undecided(state.undecided, hold, proposal, state.record)

    def _promised(self, contents: Contents | None, name: str) -> Hashed | None:
        if contents is None or self.state.chain is None:
            return None
        what = f"the block of the last {name}"
        hashed = hash_block(self.state.chain, self._block(contents, contents.bare, what))
        if hashed.hash != contents.hash:
            raise DamagedError(f"{what} has the wrong hash")
        return hashed

    def changes(self) -> list[int]:
        heights = [height for (height,) in self._run("SELECT height FROM changes ORDER BY height")]
        if len(heights) != self.state.changes:
            raise DamagedError("the list of changes to the set is not whole")
        return heights

    def seal(self, set_number: int) -> Seal | None:
        found = self._run("SELECT record FROM seals WHERE set_number = ?", (set_number,)).fetchone()
        return found and _read_seal(_checked(found[0], set_number, f"the seal of set {set_number}"))

    def write(self, save: Save) -> None:
        state = self.state
        promised = [contents for contents in (state.hold, state.proposal) if contents is not None]
        known, finals = list(promised), []
        for final in save.final:
            finals.append(self._contents(final.hashed, known))
            self._append(final, finals[-1])
        height, hold, proposal, record = state.undecided, state.hold, state.proposal, state.record
        if save.undecided is not None:
            height, record = save.undecided.height, save.undecided.record
        if height is not None and height <= self.state.height:
            height, hold, proposal, record = None, None, None, b""
        elif save.undecided is not None:
            hold = save.undecided.hold and self._contents(save.undecided.hold, known)
            proposal = save.undecided.proposal and self._contents(save.undecided.proposal, known)
        for contents in set(promised).difference(finals, (hold, proposal)):
            self._run("DELETE FROM heads WHERE number = ?", (contents.number,))
            self._run("DELETE FROM payloads WHERE number = ?", (contents.number,))
        for seal in save.seals:
            self._put("REPLACE INTO seals VALUES (?, ?)", seal.set_number, encode(seal))
        recovering = state.recovering and not save.recovered
        self.update(
            undecided=height, hold=hold, proposal=proposal, record=record, recovering=recovering, unused=False
        )

    def update(self, **fields: object) -> None:
        """Write the state, with these changes, as one more save."""
        self.state = replace(self.state, saves=self.state.saves + 1, **fields)
        self._put("REPLACE INTO state VALUES (?, ?)", 1, encode(self.state))

    def _put(self, statement: str, row: int, *bodies: bytes) -> None:
        self._run(statement, (row, *[_summed(body, row) for body in bodies]))
        self.written += 1 + sum(map(len, bodies)) // PAGE_BYTES

    def _contents(self, hashed: Hashed, known: list[Contents]) -> Contents:
        """Write the block's contents, unless they are among the `known`."""
        block, bare = hashed.block, bool(hashed.block.pruned_ids)
        for contents in known:
            if contents.hash == hashed.hash and contents.bare == bare:
                return contents
        number = self.state.numbers + 1
        self.state = replace(self.state, numbers=number)
        head = encode(replace(block, transactions=(), pruned_ids=b""))
        self._put("INSERT INTO heads VALUES (?, ?, ?)", number, b"".join(hashed.ids), head)
        if not bare:
            self._put("INSERT INTO payloads VALUES (?, ?)", number, encode(block.transactions))
        known.append(Contents(number, hashed.hash, bare))
        return known[-1]

    def _append(self, final: Final, contents: Contents) -> None:
        block, state = final.hashed.block, self.state
        if (block.height, block.parent) != (state.height + 1, state.hash or state.chain):
            raise StoreError(f"block {block.height} does not follow the stored block {state.height}")
        self._put(
            "INSERT INTO finals VALUES (?, ?)", block.height, encode(FinalRow(contents, final.subtrees))
        )
        if block.change is not None:
            self._run("INSERT INTO changes VALUES (?)", (block.height,))
        changes = state.changes + (block.change is not None)
        self.state = replace(state, height=block.height, hash=contents.hash, changes=changes)

    def prune(self, last: int, most_bytes: int) -> None:
        """Drop the oldest transactions, up to the height `last` or about that many bytes."""
        height, freed = self.state.pruned, 0
        while height < last and freed < most_bytes:
            height += 1
            row = (self.final(height).contents.number,)
            (size,) = self._run("SELECT total(length(record)) FROM payloads WHERE number = ?", row).fetchone()
            freed += int(size)
            self._run("DELETE FROM payloads WHERE number = ?", row)
        self.written += freed // PAGE_BYTES
        self.update(pruned=height)


@contextmanager
def drafted(path: Path, owner: Owner, *, recovering: bool = False) -> Iterator[StoreTables]:
    """A new database to fill. It has no journal meanwhile, so `path` must be a name that no node opens."""
    path.unlink(missing_ok=True)
    with closing(connect(path, "rwc")) as connection:
        connection.executescript(_SCHEMA)
        state = StoreState(*owner, secrets.token_bytes(32), recovering=recovering, unused=not recovering)
        tables = StoreTables(connection, state)
        yield tables
        tables.update()
        connection.commit()
        connection.executescript("PRAGMA journal_mode = WAL;")
    disk.sync(path)
