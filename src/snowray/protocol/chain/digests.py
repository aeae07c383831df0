"""Every hash and every signed string of the protocol. Each begins with a label of its own, so none can be
taken for another, or for the TLS handshakes that the same keys sign. Numbers are 8 bytes, big-endian.
"""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

from msgspec.structs import astuple, replace

from snowray.protocol.chain import merkle
from snowray.protocol.wire.messages import NO_HASH, Block, Change, Header, Member, SetTerms, Signature

_OLD_BLOCK, _BLOCK, _TIMED_BLOCK = b"snowray block 1\0", b"snowray block 2\0", b"snowray block 3\0"


class Hashed(NamedTuple):
    """A block, its hash, the ids of its transactions, and its header unless it is of version 1."""

    block: Block
    hash: bytes
    ids: Sequence[bytes]
    header: Header | None


def transaction_ids(transactions: Iterable[bytes]) -> list[bytes]:
    return [sha256(transaction).digest() for transaction in transactions]


def _sized(data: bytes) -> bytes:
    return len(data).to_bytes(8) + data


def details_digest(member: Member) -> bytes:
    """Of all that a proof can leave out of a member."""
    return sha256(
        b"".join(map(_sized, (member.name.encode(), member.address.encode(), member.certificate)))
    ).digest()


def seats_digest(seats: Iterable[tuple[bytes, int, bytes]], terms: SetTerms | None = None) -> bytes:
    """Of a set, from each member's key, stake and details' digest, and the terms that its change states."""
    parts = b"".join(
        key + _sized(Member.of(key, stake).stake_bytes) + details for key, stake, details in seats
    )
    if terms is None:
        return sha256(b"snowray set 2\0" + parts).digest()
    rule, *numbers = astuple(terms)
    stated = _sized(rule.encode()) + b"".join(int(number).to_bytes(8) for number in numbers)
    return sha256(b"snowray set 3\0" + stated + parts).digest()


def set_digest(members: Iterable[Member], terms: SetTerms | None = None) -> bytes:
    return seats_digest(((member.key, member.stake, details_digest(member)) for member in members), terms)


def _witnesses_digest(approvals: Sequence[Signature], handover: Sequence[Signature]) -> bytes:
    lists = (_sized(b"".join(one.key + one.value for one in some)) for some in (approvals, handover))
    return sha256(b"".join(lists)).digest()


def header_hash(chain: bytes, header: Header) -> bytes:
    place = header.height.to_bytes(8) + header.parent + header.proposer + header.history
    contents = header.count.to_bytes(8) + header.root + header.next_set + header.witnesses
    if header.time is None:
        return sha256(_BLOCK + chain + place + contents).digest()
    return sha256(_TIMED_BLOCK + chain + place + contents + header.time.to_bytes(8)).digest()


def old_block_hash(chain: bytes, height: int, parent: bytes, place: int, ids: Sequence[bytes]) -> bytes:
    return sha256(b"".join([_OLD_BLOCK, chain, height.to_bytes(8), parent, place.to_bytes(8), *ids])).digest()


def hash_block(chain: bytes, block: Block) -> Hashed:
    if joined := block.pruned_ids:
        ids = [joined[start : start + 32] for start in range(0, len(joined), 32)]
    else:
        ids = transaction_ids(block.transactions)
    if block.place is not None:
        return Hashed(block, old_block_hash(chain, block.height, block.parent, block.place, ids), ids, None)
    change = block.change
    header = Header(
        block.height,
        block.parent,
        block.proposer,
        block.history,
        len(ids),
        merkle.root(ids),
        NO_HASH if change is None else set_digest(change.members, change.terms),
        _witnesses_digest(() if change is None else change.approvals, block.handover),
        block.time,
    )
    return Hashed(block, header_hash(chain, header), ids, header)


def pruned(hashed: Hashed) -> Block:
    """The block without its transactions. It has the same hash."""
    return replace(hashed.block, transactions=(), pruned_ids=b"".join(hashed.ids))


def proposal_text(hashed: Hashed) -> bytes:
    """What a proposer signs."""
    return (_OLD_BLOCK if hashed.header is None else _BLOCK) + hashed.hash


def place_text(label: bytes, chain: bytes, set_number: int, height: int) -> bytes:
    """How a signed text about one height begins. The label names its kind and version."""
    return b"snowray " + label + b"\0" + chain + set_number.to_bytes(8) + height.to_bytes(8)


def final_text(chain: bytes, set_number: int, height: int, block: bytes) -> bytes:
    """What a validator signs for a block that it has as final."""
    return place_text(b"final 2", chain, set_number, height) + block


def change_text(change: Change) -> bytes:
    """What a validator signs to approve a change."""
    digest = set_digest(change.members, change.terms)
    return b"snowray change 2\0" + change.chain + change.replaces.to_bytes(8) + digest
