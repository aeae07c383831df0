"""The tables of chain.db, version 3. Every record has a checksum, which is checked on every read.

A block's contents are written once, under a number of their own, when it is first proposed, held or final.
Making it final later adds only a small row that names that number.
"""

import secrets
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, cast

import msgspec
from msgspec.structs import replace

from snowray.node import disk
from snowray.node.store.errors import DamagedBlockError, DamagedError, StoreError
from snowray.protocol.chain.digests import Hashed, hash_block, transaction_ids
from snowray.protocol.chain.lineage import Lineage
from snowray.protocol.chain.merkle import History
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
    """Whether it lacks its transactions, as when it came pruned, or they were found damaged."""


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


def summed(body: bytes, row: int) -> bytes:
    """The sum covers the row's key too, so that one row cannot pass for another."""
    return body + zlib.crc32(body, row & 0xFFFFFFFF).to_bytes(4)


def checked(record: object, row: int, what: str) -> memoryview:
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
    """Reads and writes of rows. The caller begins and commits transactions.

    A read of a damaged final block gives as much as the other records can vouch for, and notes its height.
    """

    def __init__(self, connection: sqlite3.Connection, state: StoreState | None = None) -> None:
        self.connection = connection
        self._run = connection.execute
        self.state = state or _read_state(
            self._record("SELECT record FROM state WHERE one = ?", 1, "its state")
        )
        self.written = 0
        """About how many pages have been written. The caller may reset it."""
        self.damaged: set[int] = set()
        self._lineage: Lineage | None = None

    def follow(self, lineage: Lineage) -> None:
        """A refounded chain has older ids than `state.chain`. Call this before hashing or adding a block."""
        self._lineage = lineage
        self.state = replace(self.state, hash=self.state.hash or lineage.origin)

    def hashed(self, block: Block) -> Hashed:
        return (
            hash_block(self.state.chain or b"", block)
            if self._lineage is None
            else self._lineage.hashed(block)
        )

    def _record(self, query: str, row: int, what: str) -> memoryview:
        found = self._run(query, (row,)).fetchone()
        return checked(found and found[0], row, what)

    def _stored_final(self, height: int) -> FinalRow:
        query = "SELECT record FROM finals WHERE height = ?"
        return _read_final(self._record(query, height, f"block {height}"))

    def final(self, height: int) -> FinalRow:
        try:
            return self._stored_final(height)
        except DamagedError:
            with suppress(DamagedError):
                row = self._rebuilt_final(height)
                self.damaged.add(height)
                return row
            raise

    def _rebuilt_final(self, height: int) -> FinalRow:
        """Contents are numbered in the order of their heights, and the next block names this one's hash."""
        state, what = self.state, f"block {height}"
        before = self._stored_final(height - 1).contents.number if height > 1 else 0
        (number,) = self._run(
            "SELECT coalesce(min(number), 0) FROM heads WHERE number > ?", (before,)
        ).fetchone()
        stripped = replace(self._head(number, what), pruned_ids=self._ids(number, what))
        found, named = self.hashed(stripped).hash, state.hash
        if height != state.height:
            named = self._head(self._stored_final(height + 1).contents.number, what).parent
        if found != named:
            raise DamagedError(f"{what} has the wrong hash")
        subtrees = History(height - 1, lambda earlier: self._stored_final(earlier).subtrees).append(found)
        return FinalRow(Contents(number, found, self._payload(number) is None), subtrees)

    def finals(self, first: int, last: int) -> list[FinalRow]:
        rows = dict(
            self._run("SELECT height, record FROM finals WHERE height BETWEEN ? AND ?", (first, last))
        )
        heights = range(first, last + 1)
        try:
            return [_read_final(checked(rows.get(height), height, "a block")) for height in heights]
        except DamagedError:
            return [self.final(height) for height in heights]

    def hashes(self, first: int, last: int) -> list[bytes]:
        return [row.contents.hash for row in self.finals(first, last)]

    def ids(self, height: int) -> bytes:
        """Of a final block's transactions, joined."""
        number = self.final(height).contents.number
        try:
            return self._ids(number, f"block {height}")
        except DamagedError:
            self.damaged.add(height)
            if (transactions := self._payload(number)) is None:
                raise
            return b"".join(transaction_ids(transactions))

    def _ids(self, number: int, what: str) -> bytes:
        return bytes(self._record("SELECT ids FROM heads WHERE number = ?", number, what))

    def ids_at(self, height: int, indexes: Sequence[int]) -> list[bytes]:
        """A few ids of a final block, without reading the rest. The caller must check them."""
        with self.connection.blobopen(
            "heads", "ids", self.final(height).contents.number, readonly=True
        ) as ids:
            return [cast(bytes, ids[32 * index : 32 * index + 32]) for index in indexes]

    def block(self, height: int) -> Block:
        """It comes pruned if its transactions are damaged. If more is, this raises `DamagedBlockError`."""
        contents = self.final(height).contents
        try:
            head = self._head(contents.number, f"block {height}")
            if not contents.bare and height > self.state.pruned:
                if (transactions := self._payload(contents.number)) is not None:
                    return replace(head, transactions=transactions)
                self.damaged.add(height)
            return replace(head, pruned_ids=self.ids(height))
        except DamagedError as error:
            self.damaged.add(height)
            raise DamagedBlockError(str(error)) from None

    def _head(self, number: int, what: str) -> Block:
        return _read_head(self._record("SELECT record FROM heads WHERE number = ?", number, what))

    def _payload(self, number: int) -> tuple[bytes, ...] | None:
        """None if it is absent or damaged."""
        with suppress(DamagedError):
            return _read_payload(self._record("SELECT record FROM payloads WHERE number = ?", number, ""))
        return None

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
        if (transactions := self._payload(contents.number)) is None:
            raise DamagedError(f"{what} fails its checksum")
        head = self._head(contents.number, what)
        hashed = hash_block(self.state.chain, replace(head, transactions=transactions))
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
        return found and _read_seal(checked(found[0], set_number, f"the seal of set {set_number}"))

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
        for hashed in save.mended:
            self.rewrite(hashed)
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
        self._run(statement, (row, *[summed(body, row) for body in bodies]))
        self.written += 1 + sum(map(len, bodies)) // PAGE_BYTES

    def _contents(self, hashed: Hashed, known: list[Contents]) -> Contents:
        """Write the block's contents, unless they are among the `known`."""
        bare = bool(hashed.block.pruned_ids)
        for contents in known:
            if contents.hash == hashed.hash and contents.bare == bare:
                return contents
        number = self.state.numbers + 1
        self.state = replace(self.state, numbers=number)
        self._put_contents(number, hashed, whole=not bare)
        known.append(Contents(number, hashed.hash, bare))
        return known[-1]

    def _put_contents(self, number: int, hashed: Hashed, *, whole: bool) -> None:
        head = encode(replace(hashed.block, transactions=(), pruned_ids=b""))
        self._put("REPLACE INTO heads VALUES (?, ?, ?)", number, b"".join(hashed.ids), head)
        if whole:
            self._put("REPLACE INTO payloads VALUES (?, ?)", number, encode(hashed.block.transactions))

    def rewrite(self, hashed: Hashed) -> None:
        """Write a final block afresh. A pruned copy leaves the stored transactions, even damaged ones."""
        height = hashed.block.height
        contents = self.final(height).contents
        if hashed.hash != contents.hash:
            raise DamagedError(f"block {height} has the wrong hash")
        whole = not hashed.block.pruned_ids and height > self.state.pruned
        self._put_contents(contents.number, hashed, whole=whole)
        self.mark(height, bare=not whole and self._payload(contents.number) is None)
        self.damaged.discard(height)

    def mark(self, height: int, *, bare: bool) -> None:
        row = self.final(height)
        row = replace(row, contents=replace(row.contents, bare=bare))
        self._put("REPLACE INTO finals VALUES (?, ?)", height, encode(row))

    def unprune(self, height: int) -> bool:
        """Ready a pruned block for `state.pruned` to fall below it. Returns whether it is a hole then."""
        number = self.final(height).contents.number
        query = "SELECT total(length(ids)) FROM heads WHERE number = ?"
        is_empty = self._run(query, (number,)).fetchone()[0] == len(summed(b"", number))
        if is_empty:
            self._put("REPLACE INTO payloads VALUES (?, ?)", number, encode(()))
        self.mark(height, bare=not is_empty)
        return not is_empty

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
