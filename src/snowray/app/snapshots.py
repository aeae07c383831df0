"""A whole state as a stream: a line that names the format, and then the tree's nodes, parents first.

Each node is a 4-byte length and a MessagePack value. Its parent has already given its hash, so a false
snapshot is refused at its first false node, and can never fill more disk than the true state does.
"""

from pathlib import Path
from typing import IO

import msgspec

from snowray.app.hashes import BRANCH_BYTES, BUCKET_KEYS, DIGITS, branch_hash, bucket_hash, child
from snowray.app.state import MAX_KEY_BYTES, MAX_VALUE_BYTES
from snowray.app.store import Store, connect, create_tables, read_head, reading, set_head
from snowray.app.tree import Node, Tree, entry

FORMAT = b"snowray snapshot 1\n"
DRAFT = "restoring.db"
_MAX_NODE_BYTES = BUCKET_KEYS * (MAX_KEY_BYTES + MAX_VALUE_BYTES + 16)
_decode = msgspec.msgpack.Decoder(Node).decode


class SnapshotError(Exception):
    """The bytes are not a snapshot of the state that was asked for."""


def write_snapshot(path: Path, file: IO[bytes]) -> tuple[int | None, bytes]:
    """The height and hash of what was written. Any thread may call it, while the state goes on changing."""
    with reading(path) as database:
        head = read_head(database)
        file.write(FORMAT)
        for node in Tree(database).nodes():
            packed = msgspec.msgpack.encode(node)
            file.write(len(packed).to_bytes(4) + packed)
    return head


class Restoring:
    """Builds a state beside the store's, which nothing touches before `finish`. One at a time. Close it."""

    def __init__(self, store: Store, height: int, state: bytes) -> None:
        self._store = store
        self._path = store.path.with_name(DRAFT)
        self._path.unlink(missing_ok=True)
        self._draft = connect(self._path, "rwc")
        self._draft.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        create_tables(self._draft)
        self._draft.execute("BEGIN")
        set_head(self._draft, height, state)
        self._tree = Tree(self._draft)
        self._awaited = [("", state)]
        self._unread = bytearray()
        self._begun = False

    def close(self) -> None:
        self._draft.close()
        self._path.unlink(missing_ok=True)

    def feed(self, chunk: bytes) -> None:
        """The next bytes, cut anywhere."""
        unread = self._unread
        unread += chunk
        if not self._begun:
            if not FORMAT.startswith(unread[: len(FORMAT)]):
                raise SnapshotError(f"it does not begin with {FORMAT.decode()!r}")
            if len(unread) < len(FORMAT):
                return
            del unread[: len(FORMAT)]
            self._begun = True
        while self._awaited and len(unread) >= 4:
            if (size := int.from_bytes(unread[:4])) > _MAX_NODE_BYTES:
                raise SnapshotError(f"it has a node of {size} bytes, and the limit is {_MAX_NODE_BYTES}")
            if len(unread) < 4 + size:
                return
            self._take(unread[4 : 4 + size])
            del unread[: 4 + size]
        if unread and not self._awaited:
            raise SnapshotError("it goes on after the end of the state")

    def _take(self, packed: bytearray) -> None:
        prefix, expected = self._awaited.pop()
        try:
            node = _decode(packed)
        except msgspec.DecodeError as error:
            raise SnapshotError(f"its node at {prefix!r} cannot be read: {error}") from None
        if isinstance(node, bytes):
            if len(node) == BRANCH_BYTES and branch_hash(node) == expected:
                self._tree.put_branch(prefix, node)
                self._awaited += [(prefix + digit, child(node, digit)) for digit in reversed(DIGITS)]
                return
        elif len(node) <= BUCKET_KEYS:
            entries = [entry(key, value) for key, value in node]
            if bucket_hash(b"".join([row[0] + row[1] for row in entries])) == expected:
                self._tree.put_entries(entries)
                return
        raise SnapshotError(f"its node at {prefix!r} is not part of that state")

    def finish(self) -> None:
        if self._awaited:
            raise SnapshotError("it ends before the state does")
        self._draft.commit()
        self._store.replace(self._draft)
