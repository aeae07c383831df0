"""What validators say to each other under any rule, and its limits.

A message is one MessagePack array, led by its tag. Each rule has messages of its own, in its folder.
"""

from typing import Annotated, Literal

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


RuleName = Literal["ray-async", "ray-bft"]


class SetTerms(Record, frozen=True):
    """The terms of a new set, as a change states them. `terms.Terms` says what each means."""

    rule: RuleName
    faulty_numerator: Count
    faulty_denominator: Height
    """Max-faulty is this fraction, in its lowest terms."""
    centibits: Count
    """Bits, times 100."""
    sampling: bool
    slot_ms: Count
    block_bytes: Count
    block_transactions: Count


class Change(Record, frozen=True, tag=1):
    """A whole new set, approved by the one that it replaces.

    It has a field of its own in a block, so no transaction's bytes can ever be taken for one.
    """

    chain: Hash
    replaces: Count
    members: Annotated[tuple[Member, ...], Meta(min_length=1, max_length=MAX_VALIDATORS)]
    approvals: Signatures
    terms: SetTerms | None = None
    """None keeps those of the genesis. It is allowed only while `Terms.stated` is false."""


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
    time: Count | None = None
    """Milliseconds since 1970, always after its parent's. A block of `ray-async` has none."""


class Header(Record, frozen=True):
    """All that the hash of a block is made from, besides the chain's id."""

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
    time: Count | None = None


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
    """Signatures that a block is final. `Thresholds.proof` says how many prove that it is."""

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
    """The sender needs this height decided, even with an empty block."""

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


class Ordered(Record, frozen=True, tag=30):
    """Transactions that must each land after the one before, and the first after the one with this id."""

    after: Hash
    transactions: TransactionList


SharedMessage = (
    Change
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
    | Ordered
)

_encode = msgspec.msgpack.Encoder().encode
_GROWN = frozenset([Change, Block, Header])
"""Their last field is unknown to releases that run only `ray-async`, which refuse an array that has it."""
_NESTING = _GROWN | {Proposal, Blocks, Anchor}


def _trimmed(value: object) -> object:
    if not isinstance(value, Record) or type(value) not in _NESTING:
        return value
    fields = [*map(_trimmed, msgspec.structs.astuple(value))]
    if type(value) is Blocks:
        fields[0] = [*map(_trimmed, value.blocks)]
    elif type(value) in _GROWN and fields[-1] is None:
        fields.pop()
    tag = value.__struct_config__.tag
    return fields if tag is None else [tag, *fields]


def encode(value: object) -> bytes:
    """A field that came with `ray-bft` is left out when it is None, so older releases read the rest."""
    return _encode(_trimmed(value) if type(value) in _NESTING else value)
