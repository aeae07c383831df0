"""Links to the other validators: mutual TLS 1.3, pinned to the certificates in the genesis.

Each pair has one link, which the later validator of the genesis dials. A link can lose any message.
"""

import asyncio
import logging
import socket
import ssl
import time
from collections.abc import Coroutine, Iterable
from typing import Any, Protocol, cast

from snowray.node.home import CERTIFICATE, KEY, Home
from snowray.node.rounds.messages import FrameReader, Hello, Message, PeerError, encode_frame

HEARTBEAT_S = 2.0
MAX_HANDSHAKES = 256
MAX_UNSENT_BYTES = 4 * 1024 * 1024
_SILENCE_S = 10.0
_HANDSHAKE_S = 5.0
_FIRST_REDIAL_S, _LAST_REDIAL_S = 0.05, 1.0
_COMPLAINT_S = 30.0
# The processor time that one peer's messages can take at a stretch, and that it can save up.
_SLICE_S, _SAVINGS_S = 0.002, 0.25

_log = logging.getLogger("snowray.node")


class Listener(Protocol):
    def connected(self, peer: int) -> None: ...

    def receive(self, peer: int, message: Message) -> None: ...

    def flush(self) -> None:
        """Called after each run of messages."""


class _Allowance:
    """One peer's share of the processor, so that a flood from it cannot make us late for the others."""

    def __init__(self, share: float) -> None:
        self._share = share
        self._saved_s = _SAVINGS_S
        self._at = time.monotonic()

    def spend(self, seconds: float) -> float:
        """Returns how long the peer must now wait."""
        now = time.monotonic()
        self._saved_s = min(_SAVINGS_S, self._saved_s + (now - self._at) * self._share) - seconds
        self._at = now
        return max(0.0, -self._saved_s / self._share)


class _Link(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, peers: "Peers") -> None:
        self.peer = -1
        self.greeted = False
        self.heard_at = time.monotonic()
        self.closed = asyncio.Event()
        self._peers = peers
        self._reader = FrameReader()
        self._resumption: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._peers.admit(self, transport.get_extra_info("ssl_object").getpeercert(binary_form=True))

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()

    def close(self) -> None:
        if not self.closed.is_set():
            self.closed.set()
            self.transport.abort()
            self._peers.forget(self)

    def send(self, frames: Iterable[bytes]) -> None:
        """One write, of the frames that there is room for. The rest are lost."""
        if self.transport.is_closing():
            return
        room, taken = MAX_UNSENT_BYTES - self.transport.get_write_buffer_size(), []
        for frame in frames:
            if len(frame) <= room:
                room -= len(frame)
                taken.append(frame)
        self.transport.write(b"".join(taken))

    def data_received(self, data: bytes) -> None:
        self._reader.feed(data)
        if self._resumption is None:
            self._work()

    def _work(self) -> None:
        if self.closed.is_set():
            return
        began, unfinished = time.thread_time(), False
        try:
            for message in self._reader:
                self.heard_at = time.monotonic()
                self._peers.deliver(self, message)
                if unfinished := time.thread_time() - began > _SLICE_S:
                    break
        except PeerError as error:
            self._peers.complain(self.peer, f"dropped the link to {self._peers.name(self.peer)}: {error}")
            self.close()
        self._peers.listener.flush()
        wait_s = self._peers.allowances[self.peer].spend(time.thread_time() - began)
        if self.closed.is_set():
            return
        if unfinished or wait_s:
            if self._resumption is None:
                self.transport.pause_reading()
            self._resumption = asyncio.get_running_loop().call_later(wait_s, self._work)
        elif self._resumption is not None:
            self._resumption = None
            self.transport.resume_reading()


class Peers:
    def __init__(self, home: Home, listener: Listener) -> None:
        self.listener = listener
        count = len(home.network.identities)
        self.allowances = [_Allowance(1 / max(3, count - 1)) for _ in range(count)]
        self._home = home
        self._hello = Hello(home.network.committee.chain)
        self._places = {one.der: i for i, one in enumerate(home.network.identities) if i != home.me}
        self._links: dict[int, _Link] = {}
        self._handshakes: dict[asyncio.Task[None], None] = {}
        self._complained_at: dict[int | None, float] = {}

    @property
    def connected(self) -> list[int]:
        return [peer for peer, link in self._links.items() if link.greeted]

    def name(self, peer: int) -> str:
        return repr(self._home.network.name(peer))

    def send(self, messages: Iterable[tuple[int | None, Message]]) -> None:
        """None stands for every peer."""
        frames: dict[int, list[bytes]] = {}
        for to, message in messages:
            frame = encode_frame(message)
            for peer in self._links if to is None else [to]:
                frames.setdefault(peer, []).append(frame)
        for peer, parts in frames.items():
            if link := self._links.get(peer):
                link.send(parts)

    async def run(self, listener: socket.socket) -> None:
        """Keep every link up until cancelled."""
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._accept(listener))
                group.create_task(self._beat())
                context = self._context(ssl.PROTOCOL_TLS_CLIENT)
                for peer in range(self._home.me):
                    group.create_task(self._dial(peer, context))
        finally:
            for handshake in self._handshakes:
                handshake.cancel()
            for link in list(self._links.values()):
                link.greeted = False
                link.close()

    def admit(self, link: _Link, certificate: bytes) -> None:
        """A peer is whoever its certificate says, wherever it was reached. Only its newest link stays."""
        if certificate not in self._places:
            self.complain(None, "refused a certificate that is not another validator's")
            link.close()
            return
        link.peer = self._places[certificate]
        if old := self._links.get(link.peer):
            old.close()
        self._links[link.peer] = link
        link.send([encode_frame(self._hello)])

    def deliver(self, link: _Link, message: Message) -> None:
        """A link is up only after a hello: to a client that is refused, the handshake seems to succeed."""
        if isinstance(message, Hello):
            if message != self._hello:
                raise PeerError("it has another genesis")
            if not link.greeted:
                link.greeted = True
                _log.info("connected to %s", self.name(link.peer))
                self.listener.connected(link.peer)
        elif link.greeted:
            self.listener.receive(link.peer, message)
        else:
            raise PeerError("it did not begin with a hello")

    def forget(self, link: _Link) -> None:
        if self._links.get(link.peer) is link:
            del self._links[link.peer]
            if link.greeted:
                _log.info("lost %s", self.name(link.peer))

    def complain(self, peer: int | None, text: str) -> None:
        """At most one line for each peer, and one for all strangers, in each half minute."""
        now = time.monotonic()
        if peer not in self._complained_at or now - self._complained_at[peer] > _COMPLAINT_S:
            self._complained_at[peer] = now
            _log.warning("%r" if not text.isprintable() else "%s", text)

    def _context(self, side: Any) -> ssl.SSLContext:
        context = ssl.SSLContext(side)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_cert_chain(self._home.path / CERTIFICATE, self._home.path / KEY)
        context.load_verify_locations(cadata="".join(one.pem for one in self._home.network.identities))
        if side == ssl.PROTOCOL_TLS_SERVER:
            context.num_tickets = 0
        return context

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            self.send([(None, self._hello)])
            for link in list(self._links.values()):
                if time.monotonic() - link.heard_at > _SILENCE_S:
                    link.close()

    async def _dial(self, peer: int, context: ssl.SSLContext) -> None:
        loop, address, pause_s = (
            asyncio.get_running_loop(),
            self._home.network.addresses[peer],
            _FIRST_REDIAL_S,
        )
        while True:
            began = time.monotonic()
            try:
                async with asyncio.timeout(_HANDSHAKE_S):
                    _, link = await loop.create_connection(lambda: _Link(self), *address, ssl=context)
                await link.closed.wait()
            except (ssl.SSLError, socket.gaierror) as error:
                self.complain(peer, f"refused or could not find {address}, for {self.name(peer)}: {error}")
            except OSError:
                pass
            lasted = time.monotonic() - began > _SILENCE_S
            pause_s = _FIRST_REDIAL_S if lasted else min(2 * pause_s, _LAST_REDIAL_S)
            await asyncio.sleep(pause_s)

    async def _accept(self, listener: socket.socket) -> None:
        loop, context = asyncio.get_running_loop(), self._context(ssl.PROTOCOL_TLS_SERVER)
        while True:
            try:
                connection, origin = await loop.sock_accept(listener)
            except OSError as error:
                self.complain(None, f"could not accept a connection: {error}")
                await asyncio.sleep(_LAST_REDIAL_S)
                continue
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._start_handshake(self._shake_hands(connection, origin[0], context))
            # Strangers get no more of the processor than about one peer does.
            await asyncio.sleep(0.004)

    def _start_handshake(self, handshake: Coroutine[None, None, None]) -> None:
        """The oldest gives way, so that connections that say nothing cannot keep a validator out."""
        if len(self._handshakes) >= MAX_HANDSHAKES:
            next(iter(self._handshakes)).cancel()
        task = asyncio.create_task(handshake)
        self._handshakes[task] = None
        task.add_done_callback(self._handshakes.pop)

    async def _shake_hands(self, connection: socket.socket, host: str, context: ssl.SSLContext) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: _Link(self), connection, ssl=context, ssl_handshake_timeout=_HANDSHAKE_S
            )
        except ssl.SSLError as error:
            self.complain(None, f"refused a connection from {host}: {error.reason}")
        except OSError:
            connection.close()
