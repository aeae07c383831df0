"""What validators say to each other, its limits, and its form on the wire."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec import Meta

VERSION = 1
MAX_VALIDATORS = 128
MAX_TRANSACTION_BYTES = 64 * 1024
MAX_BLOCK_BYTES = 1024 * 1024
MAX_BLOCK_TRANSACTIONS = 5000
MAX_RUN = 256
"""The most final hashes, or blocks, in one message."""
MAX_FRAME_BYTES = MAX_BLOCK_BYTES + 128 * 1024
"""A full block, or a run of blocks as large, with room for their encoding."""

_HEADER_BYTES = 5

Hash = Annotated[bytes, Meta(min_length=32, max_length=32)]
Count = Annotated[int, Meta(ge=0, le=2**62)]
Height = Annotated[int, Meta(ge=1, le=2**62)]
Transaction = Annotated[bytes, Meta(min_length=1, max_length=MAX_TRANSACTION_BYTES)]
TransactionList = Annotated[tuple[Transaction, ...], Meta(min_length=1, max_length=MAX_BLOCK_TRANSACTIONS)]


class PeerError(Exception):
    """A peer sent what no honest validator of this version would."""


class Record(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True, gc=False):
    """Encoded as an array of its fields, so their order is part of the format."""


class Block(Record, frozen=True):
    height: Height
    parent: Hash
    proposer: Count
    transactions: TransactionList
    signature: Annotated[bytes, Meta(min_length=64, max_length=64)]


class Answer(Record, frozen=True):
    """Nothing, leaning to a block, or holding it (step 2). The answer "final" travels as `Finals`."""

    block: Hash | None = None
    holding: bool = False


NOTHING = Answer()


class Hello(Record, frozen=True, tag=0):
    """The first frame each way. It binds all that follows on the link to one chain."""

    chain: Hash


class Query(Record, frozen=True, tag=1):
    """Asks for a peer's answer in this round, and is the sender's own reply to that same question.

    Every validator asks every other, so one message each way does the work of two.
    """

    height: Height
    round: Count
    answer: Answer


class Finals(Record, frozen=True, tag=2):
    """The hashes of the sender's final blocks, from `height` up. Each is its answer for any round."""

    height: Height
    hashes: Annotated[tuple[Hash, ...], Meta(min_length=1, max_length=MAX_RUN)]


class Fetch(Record, frozen=True, tag=3):
    """Asks for a block. A peer that has this height final sends a run of final blocks from it."""

    height: Height
    block: Hash


class Blocks(Record, frozen=True, tag=4):
    """A proposal, or the reply to a `Fetch`."""

    blocks: Annotated[tuple[Block, ...], Meta(min_length=1, max_length=MAX_RUN)]


class Transactions(Record, frozen=True, tag=5):
    """Transactions from the sender's own clients."""

    transactions: TransactionList


Message = Hello | Query | Finals | Fetch | Blocks | Transactions

_encoder = msgspec.msgpack.Encoder()
_decoder: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)


def encode_frame(message: Message) -> bytes:
    """One byte of version, four of length, and the message as MessagePack."""
    body = _encoder.encode(message)
    if len(body) > MAX_FRAME_BYTES:
        raise ValueError(f"a frame of {len(body):,} bytes is over the limit")
    return bytes([VERSION]) + len(body).to_bytes(4) + body


class FrameReader:
    """Cuts a stream into messages. A bad header is refused before any of its body is waited for."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def __iter__(self) -> Iterator[Message]:
        """The whole messages so far. Raises `PeerError`, after which the stream is of no use."""
        while len(self._buffer) >= _HEADER_BYTES:
            version, size = self._buffer[0], int.from_bytes(self._buffer[1:_HEADER_BYTES])
            if version != VERSION:
                raise PeerError(f"it speaks version {version} of the protocol, not {VERSION}")
            if size > MAX_FRAME_BYTES:
                raise PeerError(f"a frame of {size:,} bytes is over the limit of {MAX_FRAME_BYTES:,}")
            end = _HEADER_BYTES + size
            if len(self._buffer) < end:
                return
            try:
                message = _decoder.decode(self._buffer[_HEADER_BYTES:end])
            except msgspec.DecodeError as error:
                raise PeerError(f"a malformed frame: {error}") from None
            del self._buffer[:end]
            yield message
