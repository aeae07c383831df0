"""Hashing, signing and checking blocks."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from snowray.node.rounds.committee import Committee
from snowray.node.rounds.messages import MAX_BLOCK_BYTES, Block

# The key also signs TLS handshakes, which start differently.
_DOMAIN = b"snowray block 1\0"


class Hashed(NamedTuple):
    """A block, its hash, and the ids of its transactions."""

    block: Block
    hash: bytes
    ids: list[bytes]


def transaction_ids(transactions: Iterable[bytes]) -> list[bytes]:
    return [sha256(transaction).digest() for transaction in transactions]


def payload_bytes(block: Block) -> int:
    return sum(map(len, block.transactions))


def _block_hash(chain: bytes, height: int, parent: bytes, proposer: int, ids: Sequence[bytes]) -> bytes:
    return sha256(b"".join([_DOMAIN, chain, height.to_bytes(8), parent, proposer.to_bytes(8), *ids])).digest()


def hash_block(chain: bytes, block: Block) -> Hashed:
    ids = transaction_ids(block.transactions)
    return Hashed(block, _block_hash(chain, block.height, block.parent, block.proposer, ids), ids)


def sign_block(
    chain: bytes,
    height: int,
    parent: bytes,
    proposer: int,
    key: Ed25519PrivateKey,
    transactions: Sequence[bytes],
) -> Hashed:
    ids = transaction_ids(transactions)
    digest = _block_hash(chain, height, parent, proposer, ids)
    block = Block(height, parent, proposer, tuple(transactions), key.sign(_DOMAIN + digest))
    return Hashed(block, digest, ids)


def is_well_formed(committee: Committee, hashed: Hashed) -> bool:
    """The checks that need no chain: its size, no transaction twice, and its proposer's signature."""
    block = hashed.block
    if block.proposer >= len(committee.keys) or payload_bytes(block) > MAX_BLOCK_BYTES:
        return False
    try:
        committee.keys[block.proposer].verify(block.signature, _DOMAIN + hashed.hash)
    except InvalidSignature:
        return False
    return len(set(hashed.ids)) == len(hashed.ids)
