"""The hash of a state, which depends only on its contents.

A key's path is its SHA-256. The keys whose paths begin with the same hex digits are one bucket if they are
at most `BUCKET_KEYS`, and otherwise a branch with a child for each next digit. So keys that someone chose to
crowd one place make the tree a little deeper there, and never make a bucket larger.
"""

from hashlib import sha256

BUCKET_KEYS = 32
DIGITS = "0123456789abcdef"
HASH_BYTES = 32
LEAF_BYTES, BRANCH_BYTES = 2 * HASH_BYTES, len(DIGITS) * HASH_BYTES


def digest(data: bytes) -> bytes:
    return sha256(data).digest()


def bucket_hash(leaves: bytes) -> bytes:
    """A leaf is a path and then the digest of its value. They are joined in the order of their paths."""
    return sha256(b"\0" + leaves).digest()


def branch_hash(children: bytes) -> bytes:
    return sha256(b"\1" + children).digest()


def child(children: bytes, digit: str) -> bytes:
    start = int(digit, 16) * HASH_BYTES
    return children[start : start + HASH_BYTES]


EMPTY = bucket_hash(b"")
