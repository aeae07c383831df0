"""Every message of every rule: how it is read, and in which lane it travels."""

from enum import IntEnum

import msgspec

from snowray.protocol.agreement.rules import BULKY_MESSAGES, RuleMessage
from snowray.protocol.wire import messages, states
from snowray.protocol.wire.messages import PeerError, SharedMessage

Message = SharedMessage | RuleMessage | states.StateMessage | states.Transfer


class Lane(IntEnum):
    """A link keeps the order within a lane, and never makes a lane wait behind a later one."""

    VOTES = 0
    BLOCKS = 1
    POOL = 2


# An offer stays behind the transactions that it names, or a slow link would be asked for them again.
_POOL = (
    *(messages.Change, messages.Transactions, messages.Ordered, messages.Offer, messages.Want),
    *(messages.Refused, states.StateSeal, states.StateOffer, states.StatePart),
)
_BLOCKS = (messages.Proposal, messages.Blocks, messages.Seal, *BULKY_MESSAGES)
_LANES: dict[type, Lane] = dict.fromkeys(_BLOCKS, Lane.BLOCKS) | dict.fromkeys(_POOL, Lane.POOL)
_decoder: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)


def lane(message: Message) -> Lane:
    return _LANES.get(type(message), Lane.VOTES)


def decode(data: bytes | bytearray | memoryview) -> Message:
    try:
        return _decoder.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise PeerError(f"a malformed message: {error}") from None
