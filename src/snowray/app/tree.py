"""The tree of `hashes.py` in SQLite. Branches are stored, and a bucket is a run of neighbouring entries."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter

from snowray.app.hashes import BUCKET_KEYS, DIGITS, HASH_BYTES, branch_hash, bucket_hash, digest
from snowray.app.proofs import Read
from snowray.app.state import Writes

TABLES = """
CREATE TABLE entries (path BLOB PRIMARY KEY, digest BLOB NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL)
    WITHOUT ROWID;
CREATE TABLE branches (prefix TEXT PRIMARY KEY, children BLOB NOT NULL) WITHOUT ROWID;
"""
_RUN = f"FROM entries WHERE path BETWEEN ? AND ? ORDER BY path LIMIT {BUCKET_KEYS + 1}"
_LEAVES, _PAIRS = f"SELECT path, digest {_RUN}", f"SELECT key, value {_RUN}"

Node = bytes | list[tuple[bytes, bytes]]
"""A branch's children, or a bucket's keys and values."""
Entry = tuple[bytes, bytes, bytes, bytes]


def entry(key: bytes, value: bytes) -> Entry:
    return digest(key), digest(value), key, value


def _span(prefix: str) -> tuple[bytes, bytes]:
    return bytes.fromhex(prefix.ljust(64, "0")), bytes.fromhex(prefix.ljust(64, "f"))


class Tree:
    """The caller begins and ends the database's transactions."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._cursor = database.cursor()
        self._run = self._cursor.execute

    def get(self, key: bytes) -> bytes | None:
        row = self._run("SELECT value FROM entries WHERE path = ?", (digest(key),)).fetchone()
        return None if row is None else row[0]

    def put_entries(self, entries: Iterable[Entry]) -> None:
        self._cursor.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", entries)

    def put_branch(self, prefix: str, children: bytes) -> None:
        self._run("INSERT OR REPLACE INTO branches VALUES (?, ?)", (prefix, children))

    def _branch(self, prefix: str) -> bytes | None:
        row = self._run("SELECT children FROM branches WHERE prefix = ?", (prefix,)).fetchone()
        return None if row is None else row[0]

    def _bucket(self, prefix: str) -> bytes | None:
        """The joined leaves under this prefix, or None if they are too many for a bucket."""
        rows = self._run(_LEAVES, _span(prefix)).fetchall()
        return b"".join(chain.from_iterable(rows)) if len(rows) <= BUCKET_KEYS else None

    def apply(self, writes: Writes) -> bytes:
        """The new root. Each node that the writes touch is hashed once."""
        entries = sorted(entry(key, value) for key, value in writes.items() if value is not None)
        deleted = sorted((digest(key),) for key, value in writes.items() if value is None)
        self.put_entries(entries)
        self._cursor.executemany("DELETE FROM entries WHERE path = ?", deleted)
        return self._rehash("", sorted(row[0].hex() for row in chain(entries, deleted)), bool(deleted))

    def _rehash(self, prefix: str, paths: list[str], may_shrink: bool) -> bytes:
        if (old := self._branch(prefix)) is None:
            return self._build(prefix)
        if may_shrink and (leaves := self._bucket(prefix)) is not None:
            self._run("DELETE FROM branches WHERE prefix >= ? AND prefix < ?", (prefix, prefix + "g"))
            return bucket_hash(leaves)
        children = bytearray(old)
        for digit, below in groupby(paths, itemgetter(len(prefix))):
            start = int(digit, 16) * HASH_BYTES
            children[start : start + HASH_BYTES] = self._rehash(prefix + digit, list(below), may_shrink)
        return self._saved(prefix, bytes(children))

    def _build(self, prefix: str) -> bytes:
        """The hash of a subtree that has no stored branch."""
        if (leaves := self._bucket(prefix)) is not None:
            return bucket_hash(leaves)
        return self._saved(prefix, b"".join([self._build(prefix + digit) for digit in DIGITS]))

    def _saved(self, prefix: str, children: bytes) -> bytes:
        self.put_branch(prefix, children)
        return branch_hash(children)

    def prove(self, key: bytes) -> Read:
        path = digest(key).hex()
        branches: list[bytes] = []
        while (children := self._branch(path[: len(branches)])) is not None:
            branches.append(children)
        if (leaves := self._bucket(path[: len(branches)])) is None:
            raise sqlite3.DatabaseError(f"the state has lost its branch {path[: len(branches)]!r}")
        return Read(key, self.get(key), branches, leaves)

    def nodes(self, prefix: str = "") -> Iterator[Node]:
        """Every node, each before its children."""
        if (children := self._branch(prefix)) is None:
            yield self._run(_PAIRS, _span(prefix)).fetchall()
            return
        yield children
        for digit in DIGITS:
            yield from self.nodes(prefix + digit)
