"""Clients' connections: how many there are, which gives way, and the replies that they have yet to read."""

import asyncio
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from aiohttp import web

from snowray.node.api.requests import HttpError

UNREAD_BYTES = 32 * 1024 * 1024
"""Requests for large replies wait while this much is unread. At twice as much, the oldest is dropped."""
REPLY_S = 60.0
"""How long a client has to read a reply."""
STALL_S = 2.0
"""A reader that has taken nothing for this long loses its place when another client needs it."""
_QUEUE_S, _LOOK_S = 3.0, 0.05
_SPARE_SHARE = 128
"""One connection in this many is kept for monitoring."""
# A client whose host has vanished is dropped within two minutes, and the kernel keeps little that is unsent.
_SOCKET_OPTIONS = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6, "TCP_NOTSENT_LOWAT": 16 * 1024}


class Guest(asyncio.Protocol):
    """One connection. It passes everything on to the HTTP server."""

    transport: asyncio.Transport

    def __init__(self, door: "Door", server: web.Server) -> None:
        self._door, self._server = door, server
        self._handler = asyncio.Protocol()
        self._unsent, self._moved_at = 0, 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if not self._door.admit(self):
            transport.close()
            return
        for name, value in _SOCKET_OPTIONS.items():
            with suppress(AttributeError, OSError):
                option = getattr(socket, name)
                transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, option, value)
        # A reply is then over only when all of it has left, so a connection holds at most one.
        self.transport.set_write_buffer_limits(0)
        self._handler = self._server()
        self._handler.connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._door.forget(self)
        self._handler.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._handler.data_received(data)

    def pause_writing(self) -> None:
        self._unsent, self._moved_at = self.transport.get_write_buffer_size(), time.monotonic()
        self._handler.pause_writing()

    def resume_writing(self) -> None:
        self._handler.resume_writing()

    def stalled_s(self) -> float:
        """For how long, at least, it has left something unread and taken nothing."""
        if (unsent := self.transport.get_write_buffer_size()) != self._unsent:
            self._unsent, self._moved_at = unsent, time.monotonic()
        return time.monotonic() - self._moved_at if unsent else 0

    def drop(self) -> None:
        self._door.forget(self)
        self.transport.abort()


def guest_of(request: web.BaseRequest) -> Guest:
    if request.transport is None:
        raise ConnectionResetError("the client has gone")
    return cast(Guest, request.transport.get_protocol())


class Door:
    def __init__(self, limit: Callable[[], int]) -> None:
        self._limit = limit
        self._idle: dict[Guest, None] = {}
        """Those with no request under way, longest idle first."""
        self._busy: set[Guest] = set()
        self._replies: dict[Guest, int] = {}
        """The size of each reply that is being written, oldest first."""
        self._unread = 0
        self._queue = asyncio.Lock()

    def admit(self, guest: Guest) -> bool:
        if len(self._idle) + len(self._busy) >= self._limit():
            if not self._idle:
                return False
            next(iter(self._idle)).drop()
        self._idle[guest] = None
        return True

    def forget(self, guest: Guest) -> None:
        self._idle.pop(guest, None)
        self._busy.discard(guest)
        self._unread -= self._replies.pop(guest, 0)

    def begin(self, guest: Guest) -> None:
        if guest in self._idle:
            del self._idle[guest]
            self._busy.add(guest)

    def end(self, guest: Guest) -> None:
        if guest in self._busy:
            self.forget(guest)
            self._idle[guest] = None

    def keep_spare(self) -> None:
        """Refuse a request that could leave no connection to give way to a check of health."""
        limit = self._limit()
        if len(self._busy) > limit - limit // _SPARE_SHARE:
            raise HttpError(429, "this node has too many requests under way. Try again")

    async def wait_for_room(self) -> None:
        """Call it before making a large reply. One goes in each turn of the loop, so votes go in between."""
        try:
            async with asyncio.timeout(_QUEUE_S), self._queue:
                await asyncio.sleep(0)
                while self._unread >= UNREAD_BYTES:
                    if stalled := next((one for one in self._replies if one.stalled_s() >= STALL_S), None):
                        stalled.drop()
                    else:
                        await asyncio.sleep(_LOOK_S)
        except TimeoutError:
            raise HttpError(429, "other clients have yet to read their replies. Try again") from None

    async def reply(self, guest: Guest, request: web.BaseRequest, response: web.StreamResponse) -> None:
        """Write all of it, or drop the connection."""
        body = response.body if isinstance(response, web.Response) else None
        if isinstance(body, bytes) and guest in self._busy:
            while self._replies and self._unread + len(body) > 2 * UNREAD_BYTES:
                next(iter(self._replies)).drop()
            self._replies[guest] = len(body)
            self._unread += len(body)
        timer = asyncio.get_running_loop().call_later(REPLY_S, guest.drop)
        try:
            with suppress(ConnectionError):
                await response.prepare(request)
                await response.write_eof()
        finally:
            timer.cancel()
            if isinstance(response, web.Response):
                # aiohttp keeps a connection's last response for as long as the connection is idle.
                response.body = None
