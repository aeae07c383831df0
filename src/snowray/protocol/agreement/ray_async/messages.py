"""What validators say to each other under `ray-async`."""

from enum import IntEnum

from snowray.protocol.wire.messages import Count, Hash, Height, Record, Token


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


Message = Query | Reply | Advice
