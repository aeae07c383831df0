"""The chain and the last vote, in SQLite. All of it is checked on opening, and a block on every read."""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import msgspec

from snowray.errors import InputError
from snowray.node.rounds.blocks import Hashed, hash_block, transaction_ids
from snowray.node.rounds.machine import Vote
from snowray.node.rounds.messages import Block, Query

VERSION = 1
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
PRAGMA user_version = {VERSION};
CREATE TABLE owner (key BLOB NOT NULL, chain BLOB);
CREATE TABLE blocks (height INTEGER PRIMARY KEY, hash BLOB NOT NULL, record BLOB NOT NULL);
CREATE TABLE transactions (
    id BLOB PRIMARY KEY, height INTEGER NOT NULL, place INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE undecided (name TEXT PRIMARY KEY, record BLOB NOT NULL);
COMMIT;
"""
# Ids are random, so a large block dirties most of a page for each. Rare checkpoints copy fewer of them twice.
_SETTINGS = """
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA wal_autocheckpoint = 10000;
PRAGMA journal_size_limit = 67108864;
"""
_IDS_PER_QUERY = 512

_Record = TypeVar("_Record", Block, Query)


class DamagedError(sqlite3.DatabaseError):
    """A record is not what was written."""


def _seal(record: Block | Query, digest: bytes = b"") -> bytes:
    body = msgspec.msgpack.encode(record)
    return zlib.crc32(body, zlib.crc32(digest)).to_bytes(4) + body


def _check(sealed: bytes, what: str, digest: bytes = b"") -> memoryview:
    if isinstance(sealed, bytes) and isinstance(digest, bytes):
        body = memoryview(sealed)[4:]
        if body and zlib.crc32(body, zlib.crc32(digest)).to_bytes(4) == sealed[:4]:
            return body
    raise DamagedError(f"{what} fails its checksum")


def create_store(path: Path, key: bytes, chain: bytes | None) -> None:
    """Made once, with the key. So a store that is missing later has been lost, and its votes with it."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript(_SCHEMA)
        with database:
            database.execute("INSERT INTO owner VALUES (?, ?)", (key, chain))


class Store:
    """The machine's `Storage`. Every method can raise `sqlite3.Error`."""

    def __init__(self, path: Path, key: bytes, chain: bytes) -> None:
        self._chain = chain
        self._voted_block: bytes | None = None
        self._database = sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True)
        try:
            self._database.executescript(_SETTINGS)
            self._verify(path, key)
            # A process killed between a write and its sync leaves a vote that can be read and still be lost.
            self._database.execute("PRAGMA wal_checkpoint(FULL)").fetchone()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    def _verify(self, path: Path, key: bytes) -> None:
        run = self._database.execute
        (version,) = run("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise InputError(
                f"{path} has format {version}, and this release reads {VERSION}. Upgrade snowray"
            )
        (verdict,) = run("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise DamagedError(verdict)
        owner = run("SELECT key, chain FROM owner").fetchone()
        if owner is None:
            raise DamagedError("it has no owner")
        if owner[1] not in (None, self._chain):
            raise InputError(f"{path} belongs to another genesis than the genesis.json beside it")
        if owner[0] != key:
            raise InputError(f"{path} belongs to another validator, and does not have this one's votes")
        self._verify_chain()
        self.vote()
        if owner[1] is None:
            with self._database:
                run("UPDATE owner SET chain = ?", (self._chain,))

    def _verify_chain(self) -> None:
        """Receipts come from the index of ids. A sum of hashes compares it with the blocks in any order."""
        run, places = self._database.execute, 0
        for expected, (height, digest, sealed) in enumerate(run("SELECT * FROM blocks ORDER BY height"), 1):
            if height != expected:
                raise DamagedError(f"block {expected} is missing")
            block = msgspec.msgpack.decode(_check(sealed, f"block {height}", digest), type=Block)
            ids = transaction_ids(block.transactions)
            places += sum(hash((id, height, place)) for place, id in enumerate(ids))
        if places != sum(map(hash, run("SELECT id, height, place FROM transactions"))):
            raise DamagedError("the index of transactions does not match the blocks")

    def save(self, vote: Vote | None, final: Sequence[Hashed]) -> None:
        """All of it is on disk when this returns, or none of it."""
        with self._database as database:
            for block, digest, ids in final:
                database.execute(
                    "INSERT INTO blocks VALUES (?, ?, ?)", (block.height, digest, _seal(block, digest))
                )
                rows = sorted((id, block.height, place) for place, id in enumerate(ids))
                database.executemany("INSERT INTO transactions VALUES (?, ?, ?)", rows)
            if vote is not None:
                database.execute("REPLACE INTO undecided VALUES ('vote', ?)", (_seal(vote.query),))
                if vote.block is not None and vote.block.hash != self._voted_block:
                    database.execute("REPLACE INTO undecided VALUES ('block', ?)", (_seal(vote.block.block),))
        if vote is not None and vote.block is not None:
            self._voted_block = vote.block.hash

    def tip(self) -> tuple[int, bytes]:
        row = self._database.execute(
            "SELECT height, hash FROM blocks ORDER BY height DESC LIMIT 1"
        ).fetchone()
        return row or (0, self._chain)

    def vote(self) -> Vote | None:
        query = self._undecided("vote", Query)
        if query is None or query.answer.block is None:
            return None if query is None else Vote(query, None)
        block = self._undecided("block", Block)
        if block is None or (hashed := hash_block(self._chain, block)).hash != query.answer.block:
            raise DamagedError("the block of the last vote is missing")
        return Vote(query, hashed)

    def _undecided(self, name: str, kind: type[_Record]) -> _Record | None:
        row = self._database.execute("SELECT record FROM undecided WHERE name = ?", (name,)).fetchone()
        return None if row is None else msgspec.msgpack.decode(_check(row[0], f"the last {name}"), type=kind)

    def hashes(self, first: int, limit: int) -> list[bytes]:
        query = "SELECT hash FROM blocks WHERE height >= ? ORDER BY height LIMIT ?"
        return [digest for (digest,) in self._database.execute(query, (first, limit))]

    def block(self, height: int) -> tuple[Block, bytes] | None:
        """A final block and its hash."""
        row = self._database.execute("SELECT record, hash FROM blocks WHERE height = ?", (height,)).fetchone()
        if row is None:
            return None
        return msgspec.msgpack.decode(_check(row[0], f"block {height}", row[1]), type=Block), row[1]

    def blocks(self, first: int) -> Iterator[Block]:
        while found := self.block(first):
            yield found[0]
            first += 1

    def locate(self, ids: Sequence[bytes]) -> dict[bytes, tuple[int, int]]:
        found = {}
        for start in range(0, len(ids), _IDS_PER_QUERY):
            some = list(ids[start : start + _IDS_PER_QUERY])
            # Each length is a statement of its own to prepare and cache, so there are few: powers of two.
            some += [b""] * ((1 << (len(some) - 1).bit_length()) - len(some))
            query = f"SELECT id, height, place FROM transactions WHERE id IN ({','.join('?' * len(some))})"
            found.update({id: (height, place) for id, height, place in self._database.execute(query, some)})
        return found
