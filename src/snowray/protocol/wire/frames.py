"""How messages share one ordered stream of bytes, so that votes never wait behind bulk.

A frame is one byte of version, one byte of kind, two bytes of length (big-endian) and a body. A message is
cut into frames of its lane, and frames of different lanes may interleave. The kinds are:

- 0, 2, 4: more of a message in the lane of votes, of blocks, or of the pool, which goes on in a later frame.
- 1, 3, 5: the end of such a message.
- 6: the hello, which is the first frame each way. Its body is the chain's id. Between nodes of revision 2,
  16 bytes follow that are drawn at each start, which tell one run of a key from another.
- 7: a receipt. Its 8 bytes count all bytes of frames of kinds 2 to 5 that have arrived. It also serves as
  the heartbeat.

Receipts let a sender keep little bulk on its way, wherever the queue forms: in a kernel, a router or a proxy.
"""

import struct
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from snowray.protocol.wire.codec import Lane, Message, decode, lane
from snowray.protocol.wire.messages import MAX_MESSAGE_BYTES, VERSION, PeerError, encode

_HEADER = struct.Struct(">BBH")
HEADER_BYTES = _HEADER.size
MAX_BODY_BYTES = 16 * 1024 - HEADER_BYTES
"""So that a frame fits one record of TLS."""
_HELLO, _RECEIPT = 6, 7
RUN_BYTES = 16
_MESSAGE_LIMITS = (64 * 1024, MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES)
QUEUE_LIMITS = (1024 * 1024, 8 * 1024 * 1024, 4 * 1024 * 1024)
"""A lane that has this many bytes waiting loses each further message."""

_RECEIPT_BYTES = 16 * 1024
_LEAST_WINDOW, _FIRST_WINDOW, _MOST_WINDOW = 2 * _RECEIPT_BYTES, 128 * 1024, 8 * 1024 * 1024
_QUEUE_DELAY = 100_000
"""The longest that bulk which is already on its way should hold up a vote, in microseconds."""
_SMALL_BYTES = 2048
_TAKE_BYTES = 256 * 1024


class VersionError(PeerError):
    """The peer runs a release that speaks another version."""


def _frame(kind: int, body: bytes) -> bytes:
    return _HEADER.pack(VERSION, kind, len(body)) + body


def hello(chain: bytes, run: bytes = b"") -> bytes:
    return _frame(_HELLO, chain + run)


def frames(message: Message) -> tuple[Lane, Sequence[bytes]]:
    """A message's lane and frames. Any number of outboxes can share them."""
    way, body = lane(message), encode(message)
    if len(body) <= MAX_BODY_BYTES:
        return way, (_HEADER.pack(VERSION, 2 * way + 1, len(body)) + body,)
    if len(body) > _MESSAGE_LIMITS[way]:
        raise ValueError(f"a message of {len(body):,} bytes is over the limit of its lane")
    return way, [
        _frame(2 * way + (start + MAX_BODY_BYTES >= len(body)), body[start : start + MAX_BODY_BYTES])
        for start in range(0, len(body), MAX_BODY_BYTES)
    ]


class Inbox:
    """Turns the bytes that arrive into messages. After a `PeerError` the stream is of no use."""

    def __init__(self, chain: bytes) -> None:
        self.greeted = False
        self.run = b""
        """Which run of its key the peer is, if its hello said."""
        self.acknowledged = 0
        """The count in the peer's last receipt."""
        self.block_bytes = 0
        """How much has come of an unfinished message in the lane of blocks."""
        self._chain = chain
        self._rest = b""
        self._parts = (bytearray(), bytearray(), bytearray())
        self._bulk = self._receipted = 0

    @property
    def owes_receipt(self) -> bool:
        return self._bulk - self._receipted >= _RECEIPT_BYTES

    def receipt(self) -> bytes:
        self._receipted = self._bulk
        return _frame(_RECEIPT, self._bulk.to_bytes(8))

    def feed(self, data: bytes) -> list[Message]:
        """The messages that these bytes complete. A bad header is refused before its body is waited for."""
        if self._rest:
            data = self._rest + data
        messages, start, length = [], 0, len(data)
        while length - start >= HEADER_BYTES:
            version, kind, size = _HEADER.unpack_from(data, start)
            if version != VERSION:
                raise VersionError(f"it speaks version {version} of the protocol, and this node {VERSION}")
            if size > MAX_BODY_BYTES:
                raise PeerError(f"a frame of {size:,} bytes is over the limit of {MAX_BODY_BYTES:,}")
            end = start + HEADER_BYTES + size
            if end > length:
                break
            body, start = data[start + HEADER_BYTES : end], end
            if kind >= _HELLO or not self.greeted:
                self._control(kind, body)
            elif kind == 1 and not self._parts[0]:
                messages.append(decode(body))
            elif (message := self._join(kind, body)) is not None:
                messages.append(message)
        self._rest = data[start:]
        return messages

    def _control(self, kind: int, body: bytes) -> None:
        if not self.greeted:
            if kind != _HELLO:
                raise PeerError("it did not begin with a hello")
            if body not in (self._chain, self._chain + body[-RUN_BYTES:]):
                raise PeerError("it has another genesis")
            self.greeted, self.run = True, body[len(self._chain) :]
        elif kind == _RECEIPT and len(body) == 8:
            self.acknowledged = int.from_bytes(body)
        else:
            raise PeerError(f"a malformed frame of kind {kind}")

    def _join(self, kind: int, body: bytes) -> Message | None:
        way, last = divmod(kind, 2)
        part = self._parts[way]
        part += body
        if len(part) > _MESSAGE_LIMITS[way]:
            raise PeerError(f"a message is over the limit of {_MESSAGE_LIMITS[way]:,} bytes")
        if way != Lane.VOTES:
            self._bulk += HEADER_BYTES + len(body)
        if way == Lane.BLOCKS:
            self.block_bytes = 0 if last else len(part)
        if not last:
            return None
        message = decode(part)
        part.clear()
        return message


class _Flight(NamedTuple):
    """One write of bulk: the count of bytes sent with it, when, and the count acknowledged by then."""

    end: int
    at: int
    acknowledged: int


class Outbox:
    """Orders what waits to be sent. Votes go at once, and bulk as the peer's receipts make room for it."""

    def __init__(self) -> None:
        self.waiting = [0, 0, 0]
        """Bytes, by lane."""
        self.window = _FIRST_WINDOW
        """The most bulk that may be on its way."""
        self.acknowledged = 0
        self.round_trip: int | None = None
        """The shortest time from sending bulk to its receipt."""
        self._urgent: list[bytes] = []
        self._queues: dict[int, deque[bytes]] = {Lane.BLOCKS: deque(), Lane.POOL: deque()}
        self._sent = 0
        self._flights: deque[_Flight] = deque()
        self._timed = 0

    def put(self, way: int, parts: Sequence[bytes]) -> None:
        waiting, size = self.waiting, len(parts[0]) if len(parts) == 1 else sum(map(len, parts))
        if way and size <= _SMALL_BYTES and not waiting[way] and self._sent - self.acknowledged < self.window:
            # A small block keeps its place before the votes that name it, and so is never fetched in vain.
            if waiting[Lane.VOTES] >= QUEUE_LIMITS[Lane.VOTES]:
                return
            way, self._sent = Lane.VOTES, self._sent + size
        if waiting[way] < QUEUE_LIMITS[way]:
            waiting[way] += size
            (self._queues[way] if way else self._urgent).extend(parts)

    def take(self, now: int) -> bytes:
        """What to write next, or nothing if the rest must wait for a receipt."""
        parts, waiting = self._urgent, self.waiting
        if waiting[Lane.BLOCKS] or waiting[Lane.POOL]:
            limit = min(self.acknowledged + self.window, self._sent + _TAKE_BYTES)
            for way, queue in self._queues.items():
                while queue and self._sent < limit:
                    parts.append(queue.popleft())
                    waiting[way] -= len(parts[-1])
                    self._sent += len(parts[-1])
        if self._sent != self._timed:
            self._timed = self._sent
            self._flights.append(_Flight(self._sent, now, self.acknowledged))
        data = b"".join(parts)
        parts.clear()
        waiting[Lane.VOTES] = 0
        return data

    def acknowledge(self, now: int, count: int) -> None:
        """Take in a receipt, and fit the window to what the link delivers in a round trip and a little."""
        if not self.acknowledged < count <= self._timed:
            raise PeerError("its receipt is for bytes that were not sent")
        self.acknowledged, flights = count, self._flights
        while flights[0].end < count:
            flights.popleft()
        took, delivered = max(1, now - flights[0].at), count - flights[0].acknowledged
        self.round_trip = min(took, self.round_trip or took)
        allowed = self.round_trip + _QUEUE_DELAY
        fitting = delivered * allowed // took
        if took > allowed:
            self.window = max(_LEAST_WINDOW, self.window // 2, min(self.window, fitting))
        else:
            self.window = min(_MOST_WINDOW, max(self.window, min(fitting, 4 * delivered)))
