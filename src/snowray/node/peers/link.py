"""One connection to a peer: TLS and frames over a socket that never blocks.

It drives OpenSSL itself, because asyncio's TLS transport would cost more than the rest of a vote's handling.
"""

import socket
import ssl
from collections import deque
from contextlib import suppress

from snowray.node.address import Address
from snowray.node.peers.tls import PROTOCOLS
from snowray.protocol.wire import frames
from snowray.protocol.wire.codec import Message
from snowray.protocol.wire.revisions import FIRST_REVISION

_RECORD_BYTES = 16 * 1024
_UNSENT_BYTES = 64 * 1024
"""The most that the kernel may hold unsent, since a vote cannot overtake it."""


class Link:
    """Any method but `close` can raise `OSError` or `PeerError`, after which the link is of no use."""

    def __init__(
        self, connection: socket.socket, context: ssl.SSLContext, remote: Address, chain: bytes, now: int
    ) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(AttributeError, OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
        self.socket = connection
        self.remote = remote
        self.dialled = context.protocol == ssl.PROTOCOL_TLS_CLIENT
        self.inbox, self.outbox = frames.Inbox(chain), frames.Outbox()
        self.backlog: deque[Message] = deque()
        """Messages that have arrived and wait for their turn. No more are read until it is empty."""
        self.unwritten: bytes | memoryview = b""
        """Encrypted bytes that the kernel has not taken yet."""
        self.began_at = self.heard_at = self.wrote_at = now
        self.bytes_in = self.bytes_out = 0
        self.secure = self.closed = False
        self.peer = b""
        """Its key, once the handshake has proven one."""
        self.revision = FIRST_REVISION
        """The latest revision of the wire that both ends speak, once the handshake is done."""
        self.admitted = False
        """Whether that key is on the roster. Any other peer is only a source of blocks."""
        self.nameless = False
        """Whether the dialling side showed no certificate."""
        self.watching_writes = False
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=not self.dialled)

    @property
    def certificate(self) -> bytes | None:
        return self._tls.getpeercert(binary_form=True)

    def receive(self, buffer: memoryview) -> None:
        """Take one bufferful from the socket."""
        try:
            size = self.socket.recv_into(buffer)
        except BlockingIOError:
            return
        if not size:
            raise ConnectionResetError
        self.bytes_in += size
        self._incoming.write(buffer[:size])

    def shake_hands(self) -> None:
        """Go on with the handshake. It sets `secure` when that is done."""
        try:
            self._tls.do_handshake()
            self.secure = True
            self.revision = PROTOCOLS.get(self._tls.selected_alpn_protocol() or "", FIRST_REVISION)
        except ssl.SSLWantReadError:
            pass
        finally:
            # After a failure this is the alert, which tells the peer why.
            with suppress(OSError):
                self._send(self._outgoing.read())

    def read(self, now: int) -> list[Message]:
        """The messages that are whole by now. It also answers bulk with receipts, and takes in the peer's."""
        records, incoming, inbox = [], self._incoming, self.inbox
        try:
            while incoming.pending:
                if not (record := self._tls.read(_RECORD_BYTES)):
                    raise ConnectionResetError
                records.append(record)
        except ssl.SSLWantReadError:
            pass
        self.heard_at = now
        messages = inbox.feed(b"".join(records))
        if inbox.acknowledged != self.outbox.acknowledged:
            self.outbox.acknowledge(now, inbox.acknowledged)
            self.flush(now)
        if inbox.owes_receipt:
            self.say(now, inbox.receipt())
        return messages

    def say(self, now: int, frame: bytes) -> None:
        """Send a hello or a receipt."""
        self.outbox.put(0, (frame,))
        self.flush(now)

    def flush(self, now: int) -> None:
        """Write until the outbox has nothing ready, or the kernel is full."""
        if self.unwritten:
            self._send(b"")
        outbox = self.outbox
        while not self.unwritten and (data := outbox.take(now)):
            self._tls.write(data)
            self._send(self._outgoing.read())
            self.wrote_at = now
            if not any(outbox.waiting):
                break

    def close(self) -> None:
        self.closed = True
        self.socket.close()

    def _send(self, data: bytes | memoryview) -> None:
        if self.unwritten:
            data = b"".join((self.unwritten, data)) if data else self.unwritten
        try:
            size = self.socket.send(data)
        except BlockingIOError:
            size = 0
        self.bytes_out += size
        self.unwritten = b"" if size == len(data) else memoryview(data)[size:]
