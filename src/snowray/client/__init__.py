"""A small blocking client for a validator's HTTP interface. One `Client` can serve many threads."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

import msgspec

__all__ = ["Block", "Client", "NodeError", "NotFinalError", "Receipt", "Status"]

# Beyond the node's own wait, so that its answer comes first.
_GRACE_S = 10
_Reply = TypeVar("_Reply")


class Receipt(msgspec.Struct, frozen=True):
    """`height` and `index` are None until the transaction is final."""

    id: str
    height: int | None
    index: int | None


class Block(msgspec.Struct, frozen=True):
    height: int
    hash: str
    parent: str
    proposer: int
    signature: bytes
    transactions: list[bytes]


class Status(msgspec.Struct, frozen=True):
    chain: str
    name: str
    height: int
    hash: str
    polls: int
    estimate: float
    upper_bound: float
    beta_star: int | None
    heard_stake: float | None
    latency_ms: float | None
    peers: int
    pending: int
    round_ms: int
    certificate: dict[str, Any]


class _Receipts(msgspec.Struct):
    receipts: list[Receipt]


class _Problem(msgspec.Struct):
    error: str


class NodeError(Exception):
    """The node refused a request. `status` is HTTP's: 429 asks you to try again."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


class NotFinalError(NodeError):
    """The wait ran out, or the node stopped. The transaction may still land, and is safe to send again."""


class Client:
    """A node that cannot be reached, or that breaks off, raises `OSError`."""

    def __init__(self, url: str = "http://127.0.0.1:7700", *, token: str | None = None, timeout: float = 30):
        """`timeout` is the seconds to wait for finality, up to 300."""
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise ValueError(f"{url!r} is not a URL such as http://127.0.0.1:7700")
        self._headers = {} if token is None else {"Authorization": f"Bearer {token}"}
        self._timeout = timeout

    def submit(self, transaction: bytes, *, wait: bool = True) -> Receipt:
        """The same bytes land once, however often and wherever they are sent."""
        return self._call(Receipt, f"/tx?wait={wait}&timeout={self._timeout}", transaction)

    def submit_batch(self, transactions: Sequence[bytes], *, wait: bool = True) -> list[Receipt]:
        """A receipt for each, in order. They can land in different blocks."""
        # A memoryview refuses text, which the node would read as base64.
        body = msgspec.json.encode({"transactions": [memoryview(one) for one in transactions]})
        return self._call(_Receipts, f"/txs?wait={wait}&timeout={self._timeout}", body).receipts

    def lookup(self, id: str) -> Receipt | None:
        """None if this node does not know the transaction."""
        return self._find(Receipt, f"/tx/{quote(id, safe='')}")

    def block(self, height: int) -> Block | None:
        """None if this node does not have that height final."""
        return self._find(Block, f"/blocks/{height}")

    def blocks(self, start: int = 1) -> Iterator[Block]:
        """Every final block from `start` on, without end. Raises `ConnectionError` when the node stops."""
        with self._open(f"/blocks?from={start}", None, None) as response:
            for line in response:
                if not line.endswith(b"\n"):
                    break
                yield msgspec.json.decode(line, type=Block)
        raise ConnectionError("the node ended the stream of blocks")

    def status(self) -> Status:
        return self._call(Status, "/status")

    def _find(self, kind: type[_Reply], path: str) -> _Reply | None:
        try:
            return self._call(kind, path)
        except NodeError as error:
            if error.status == 404:
                return None
            raise

    def _call(self, kind: type[_Reply], path: str, body: bytes | None = None) -> _Reply:
        with self._open(path, body, self._timeout + (_GRACE_S if body is not None else 0)) as response:
            return msgspec.json.decode(response.read(), type=kind)

    @contextmanager
    def _open(self, path: str, body: bytes | None, timeout: float | None) -> Iterator[HTTPResponse]:
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        connection = kind(self._url.netloc, timeout=timeout)
        try:
            method = "GET" if body is None else "POST"
            connection.request(method, self._url.path.rstrip("/") + path, body, self._headers)
            with connection.getresponse() as response:
                if response.status >= 300:
                    raise _error(response)
                yield response
        except HTTPException as error:
            raise ConnectionError(f"the reply from {self._url.netloc} is not whole: {error!r}") from None
        finally:
            connection.close()


def _error(response: HTTPResponse) -> NodeError:
    try:
        message = msgspec.json.decode(response.read(), type=_Problem).error
    except msgspec.DecodeError:
        message = response.reason
    return (NotFinalError if response.status in (503, 504) else NodeError)(response.status, message)
