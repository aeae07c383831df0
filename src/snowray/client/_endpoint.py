"""One node's URL, and the connections to it that are kept open."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from multiprocessing.connection import wait
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

_MOST_IDLE = 64


class HttpReply(NamedTuple):
    status: int
    reason: str
    body: bytes


def _is_usable(url: SplitResult) -> bool:
    try:
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


class Endpoint:
    """A thread has a connection to itself for one request. Taking and returning one are atomic."""

    def __init__(self, url: str, token: str | None, connect_s: float | None) -> None:
        """Without `connect_s`, a connection may take as long as its request may."""
        self._idle: list[HTTPConnection] = []
        self._process = os.getpid()
        self._made_from = (url, token, connect_s)
        self._url = urlsplit(url)
        if not _is_usable(self._url):
            raise ValueError(f"{url!r} is not a URL such as http://127.0.0.1:7700")
        self._headers = {} if token is None else {"Authorization": f"Bearer {token}"}
        self._connect_s = connect_s

    def __reduce__(self) -> tuple[object, ...]:
        """A copy, or a pickle for another process, makes connections of its own."""
        return Endpoint, self._made_from

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    __del__ = close

    def ask(
        self, path: str, body: bytes | None, timeout: float, on_doubt: Callable[[OSError], None]
    ) -> HttpReply:
        """The node may have closed a kept connection. Every request is safe to send again, so it is.

        `on_doubt` gets each error that came after the node could have had the request.
        """
        if self._process != os.getpid():
            # After a fork, two processes would read each other's replies.
            self.close()
            self._process = os.getpid()
        try:
            kept = self._idle.pop()
        except IndexError:
            pass
        else:
            try:
                # One that the node has closed already would put a body in doubt for nothing.
                if body is None or not wait([kept.sock], 0):
                    return self._exchange(kept, path, body, timeout, on_doubt)
            except TimeoutError:
                raise
            except OSError:
                pass
            kept.close()
            self.close()
        return self._exchange(self._connection(timeout), path, body, timeout, on_doubt)

    @contextmanager
    def stream(self, path: str, timeout: float | None) -> Iterator[HTTPResponse]:
        with (
            self._breaks_as_os_errors(),
            closing(self._connection(timeout)) as connection,
            self._send(connection, path, None, timeout) as response,
        ):
            yield response

    def _connection(self, timeout: float | None) -> HTTPConnection:
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        with self._breaks_as_os_errors():
            return kind(self._url.netloc, timeout=self._connect_s or timeout)

    def _exchange(
        self,
        connection: HTTPConnection,
        path: str,
        body: bytes | None,
        timeout: float,
        on_doubt: Callable[[OSError], None],
    ) -> HttpReply:
        connected = False
        try:
            with self._breaks_as_os_errors():
                if connection.sock is None:
                    connection.connect()
                connected = True
                with self._send(connection, path, body, timeout) as response:
                    reply = HttpReply(response.status, response.reason, response.read())
        except BaseException as error:
            connection.close()
            if connected and isinstance(error, OSError):
                on_doubt(error)
            raise
        # A node can refuse a request before it has read the body, whose rest would then delay the next.
        is_clean = not response.will_close and (body is None or reply.status < 300)
        if is_clean and len(self._idle) < _MOST_IDLE:
            self._idle.append(connection)
        else:
            connection.close()
        return reply

    def _send(
        self, connection: HTTPConnection, path: str, body: bytes | None, timeout: float | None
    ) -> HTTPResponse:
        if connection.sock is None:
            connection.connect()
        if connection.sock.gettimeout() != timeout:
            connection.sock.settimeout(timeout)
        method = "GET" if body is None else "POST"
        connection.request(method, self._url.path.rstrip("/") + path, body, self._headers)
        return connection.getresponse()

    @contextmanager
    def _breaks_as_os_errors(self) -> Iterator[None]:
        try:
            yield
        except HTTPException as error:
            raise ConnectionError(f"the reply from {self._url.netloc} is not whole: {error!r}") from None
