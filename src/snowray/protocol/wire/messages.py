"""What validators say to each other, and its limits. A message is one MessagePack array, led by its tag."""

from enum import IntEnum
from typing import Annotated

import msgspec
from msgspec import Meta

VERSION = 2
MAX_VALIDATORS = 2000
MAX_TRANSACTION_BYTES = 64 * 1024
MAX_BLOCK_BYTES = 1024 * 1024
MAX_BLOCK_TRANSACTIONS = 5000
MAX_RUN = 256
"""The most final hashes, blocks or offered ids in one message."""
MAX_CHANGE_BYTES = 4 * 1024 * 1024
MAX_MESSAGE_BYTES = 7 * 1024 * 1024
"""A full block that also names the largest set, with all of its signatures."""

Key = Annotated[bytes, Meta(min_length=32, max_length=32)]
"""A raw Ed25519 public key. It is a validator's identity."""
Hash = Annotated[bytes, Meta(min_length=32, max_length=32)]
Token = Annotated[bytes, Meta(min_length=16, max_length=16)]
"""128 random bits, so that no restart uses one again."""
SignatureBytes = Annotated[bytes, Meta(min_length=64, max_length=64)]
Count = Annotated[int, Meta(ge=0, le=2**62)]
Height = Annotated[int, Meta(ge=1, le=2**62)]
Transaction = Annotated[bytes, Meta(min_length=1, max_length=MAX_TRANSACTION_BYTES)]
TransactionList = Annotated[tuple[Transaction, ...], Meta(max_length=MAX_BLOCK_TRANSACTIONS)]
Hashes = Annotated[tuple[Hash, ...], Meta(min_length=1, max_length=MAX_RUN)]

NO_HASH = bytes(32)


class PeerError(Exception):
    """A peer sent what no honest validator of this version would."""


class Record(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True, gc=False):
    """Encoded as an array of its fields, so their order is part of the format."""


class Member(Record, frozen=True):
    """One seat of a validator set. The protocol reads its key and stake, and the rest is for hosts."""

    key: Key
    stake_bytes: Annotated[bytes, Meta(min_length=1, max_length=128)]
    """Big-endian with no leading zero, because real stakes pass the 64 bits of MessagePack."""
    name: Annotated[str, Meta(max_length=256)] = ""
    address: Annotated[str, Meta(max_length=300)] = ""
    certificate: Annotated[bytes, Meta(max_length=1024)] = b""
    """DER."""

    @classmethod
    def of(
        cls, key: bytes, stake: int, name: str = "", address: str = "", certificate: bytes = b""
    ) -> "Member":
        return cls(key, stake.to_bytes((stake.bit_length() + 7) // 8), name, address, certificate)

    @property
    def stake(self) -> int:
        return int.from_bytes(self.stake_bytes)


class Signature(Record, frozen=True):
    key: Key
    value: SignatureBytes


Signatures = Annotated[tuple[Signature, ...], Meta(max_length=MAX_VALIDATORS)]


class Change(Record, frozen=True, tag=1):
    """A whole new set, approved by the one that it replaces.

    It has a field of its own in a block, so no transaction's bytes can ever be taken for one.
    """

    chain: Hash
    replaces: Count
    members: Annotated[tuple[Member, ...], Meta(min_length=1, max_length=MAX_VALIDATORS)]
    approvals: Signatures


class Block(Record, frozen=True):
    height: Height
    parent: Hash
    proposer: Key
    history: Hash
    """The Merkle root of the hashes of all earlier blocks."""
    transactions: TransactionList
    signature: SignatureBytes
    change: Change | None = None
    handover: Signatures = ()
    """In the first block of a new set, the old set's seal on the parent. So the chain never loses it."""
    place: Count | None = None
    """Only in a block of version 1, whose hash has the proposer's place in the genesis and no history."""
    pruned_ids: Annotated[bytes, Meta(max_length=32 * MAX_BLOCK_TRANSACTIONS)] = b""
    """The joined ids of the transactions, which stand in for them after pruning."""


class Header(Record, frozen=True):
    """All that the hash of a block of version 2 is made from, besides the chain's id."""

    height: Height
    parent: Hash
    proposer: Key
    history: Hash
    count: Count
    root: Hash
    """The Merkle root of the `count` transactions' ids."""
    next_set: Hash
    """The digest of the set that takes over at the next height, or `NO_HASH`."""
    witnesses: Hash
    """The digest of the change's approvals and of the handover."""


class Stance(IntEnum):
    LEANING = 1
    HOLDING = 2
    DOUBTING = 3
    FINAL = 4


class Query(Record, frozen=True, tag=2):
    """Asks for an answer, now and whenever it changes. `block` is the asker's own, as a hint to fetch it."""

    height: Height
    poll: Token
    block: Hash | None = None


class Reply(Record, frozen=True, tag=3):
    """An answer. Only a hold has a number and an age, in microseconds."""

    height: Height
    poll: Token
    stance: Stance
    block: Hash
    hold: Token | None = None
    age: Count = 0


class Advice(Record, frozen=True, tag=4):
    """The block that a slot's guide tells leaners to turn to."""

    height: Height
    slot: Count
    block: Hash


class Proposal(Record, frozen=True, tag=5):
    block: Block
    relay: bool = False
    """Whether the receiver passes it down the proposer's tree."""


class Notice(Record, frozen=True, tag=6):
    """From the proposer of a relayed block to everyone, so that those whom no relay serves fetch it."""

    height: Height
    block: Hash


class Fetch(Record, frozen=True, tag=7):
    """Asks for a block, and for any final ones after it up to `until`.

    With no `block`, it asks for final blocks with an anchor that proves them.
    """

    height: Height
    block: Hash | None
    until: Height
    bare: bool = False
    """Whether pruned blocks will do."""


class Seal(Record, frozen=True, tag=8):
    """Signatures that a block is final. Those of more than max-faulty of its set prove that it is."""

    set_number: Count
    height: Height
    block: Hash
    signatures: Signatures


class Anchor(Record, frozen=True):
    """Proves a block final. Either the seal is on it, or `path` leads to the sealed header's history."""

    seal: Seal
    header: Header | None = None
    path: Annotated[tuple[Hash, ...], Meta(max_length=64)] = ()


class Blocks(Record, frozen=True, tag=9):
    """The reply to a `Fetch`: consecutive blocks, and the anchor of the last if one was asked for."""

    blocks: Annotated[tuple[Block, ...], Meta(min_length=1, max_length=MAX_RUN)]
    anchor: Anchor | None = None


class Missing(Record, frozen=True, tag=10):
    """The reply to a `Fetch` that cannot be served."""

    height: Height
    block: Hash | None
    pruned: bool = False


class Tip(Record, frozen=True, tag=11):
    """The sender's last final height. A peer that has more replies with `Finals`."""

    height: Count
    following: bool = False
    """Whether the sender casts no votes, and wants to be told of each final block."""


class Finals(Record, frozen=True, tag=12):
    """The hashes of the sender's final blocks from `height` up, and its last final height."""

    height: Height
    hashes: Hashes
    tip: Height


class SealRequest(Record, frozen=True, tag=13):
    height: Height


class Transactions(Record, frozen=True, tag=14):
    transactions: TransactionList


class Offer(Record, frozen=True, tag=15):
    """The ids of transactions that have waited long. The receiver asks for those that it lacks."""

    ids: Hashes


class Want(Record, frozen=True, tag=16):
    ids: Hashes


class Nudge(Record, frozen=True, tag=17):
    """A recovering validator needs this height decided, even with an empty block."""

    height: Height


class HeightQuestion(Record, frozen=True, tag=18):
    """From a recovering validator: what is your last final height?"""

    token: Token


class HeightAnswer(Record, frozen=True, tag=19):
    token: Token
    height: Count


class Refused(Record, frozen=True, tag=20):
    """The ids of transactions that the sender's application refuses."""

    ids: Hashes


Message = (
    Change
    | Query
    | Reply
    | Advice
    | Proposal
    | Notice
    | Fetch
    | Seal
    | Blocks
    | Missing
    | Tip
    | Finals
    | SealRequest
    | Transactions
    | Offer
    | Want
    | Nudge
    | HeightQuestion
    | HeightAnswer
    | Refused
)


class Lane(IntEnum):
    """A link keeps the order within a lane, and never makes a lane wait behind a later one."""

    VOTES = 0
    BLOCKS = 1
    POOL = 2


_LANES: dict[type, Lane] = {
    Proposal: Lane.BLOCKS,
    Blocks: Lane.BLOCKS,
    Seal: Lane.BLOCKS,
    Change: Lane.POOL,
    Transactions: Lane.POOL,
    # An offer stays behind the transactions that it names, or a slow link would be asked for them again.
    Offer: Lane.POOL,
    Want: Lane.POOL,
    Refused: Lane.POOL,
}
_decoder: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)
encode = msgspec.msgpack.Encoder().encode


def lane(message: Message) -> Lane:
    return _LANES.get(type(message), Lane.VOTES)


def decode(data: bytes | bytearray | memoryview) -> Message:
    try:
        return _decoder.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise PeerError(f"a malformed message: {error}") from None
