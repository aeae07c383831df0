"""The HTTP interface for clients. docs/openapi.yaml describes it."""

import asyncio
import hmac
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from snowray.node.rounds.blocks import transaction_ids
from snowray.node.rounds.messages import MAX_BLOCK_BYTES, MAX_BLOCK_TRANSACTIONS, MAX_TRANSACTION_BYTES
from snowray.node.rounds.pool import PoolFullError
from snowray.node.status import status, watch_metrics
from snowray.node.validator import Validator
from snowray.node.waiters import Places

MAX_BATCH_BODY_BYTES = 2 * MAX_BLOCK_BYTES
MAX_BATCHES = MAX_STREAMS = 64
DEFAULT_TIMEOUT_S, MAX_TIMEOUT_S = 30, 300
BODY_TIMEOUT_S = 30
_MAY_STILL_LAND = "It may still land: look it up by its id, or send the same bytes again"


class _Batch(msgspec.Struct, forbid_unknown_fields=True):
    transactions: list[bytes]


class _RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Gate:
    """A limit on requests of a kind that each hold much memory."""

    def __init__(self, kind: str, limit: int) -> None:
        self._kind, self._limit, self._inside = kind, limit, 0

    @contextmanager
    def enter(self) -> Iterator[None]:
        if self._inside >= self._limit:
            raise _RefusedError(429, f"this node serves {self._limit} {self._kind} at a time. Try again")
        self._inside += 1
        try:
            yield
        finally:
            self._inside -= 1


def _json(value: object, status: int = 200) -> web.Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(status)
    body = msgspec.json.encode(value) + b"\n"
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


def _receipt(id: bytes, places: Places) -> dict[str, object]:
    height, index = places.get(id, (None, None))
    return {"id": id.hex(), "height": height, "index": index}


def _height(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise _RefusedError(400, "a height is a whole number of at most 18 digits")
    return int(text)


def _check_query(request: web.Request, *known: str) -> None:
    for name in request.query:
        if name not in known:
            raise _RefusedError(400, f"{request.path} takes {' and '.join(known)}, not {name[:50]!r}")


def _wait_s(request: web.Request) -> float:
    """0 for a request that does not wait."""
    _check_query(request, "wait", "timeout")
    wait = request.query.get("wait", "true").lower()
    if wait not in ("true", "1", "false", "0"):
        raise _RefusedError(400, "wait is true or false")
    try:
        timeout = float(request.query.get("timeout", DEFAULT_TIMEOUT_S))
    except ValueError:
        timeout = 0
    if not 0 < timeout <= MAX_TIMEOUT_S:
        raise _RefusedError(400, f"timeout is a number of seconds, above 0 and at most {MAX_TIMEOUT_S}")
    return timeout if wait in ("true", "1") else 0


async def _body(request: web.Request, limit: int, what: str) -> bytes:
    too_large = _RefusedError(413, f"{what} is at most {limit:,} bytes")
    if (request.content_length or 0) > limit:
        raise too_large
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise _RefusedError(415, "send the body without a Content-Encoding")
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            async for chunk in request.content.iter_any():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except TimeoutError:
        raise _RefusedError(408, f"the body did not arrive in {BODY_TIMEOUT_S} s") from None
    except web.RequestPayloadError:
        raise _RefusedError(400, "the body is malformed") from None
    return bytes(body)


def _parse_batch(body: bytes) -> list[bytes]:
    try:
        transactions = msgspec.json.decode(body, type=_Batch).transactions
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _RefusedError(
            400, f'a batch is {{"transactions": [BASE64, ...]}}: {str(error)[:200]}'
        ) from None
    if len(transactions) > MAX_BLOCK_TRANSACTIONS or sum(map(len, transactions)) > MAX_BLOCK_BYTES:
        limits = f"{MAX_BLOCK_TRANSACTIONS:,} transactions and {MAX_BLOCK_BYTES:,} bytes"
        raise _RefusedError(413, f"a batch is at most {limits}")
    for index, transaction in enumerate(transactions):
        if not transaction:
            raise _RefusedError(400, f"transactions[{index}] is empty")
        if len(transaction) > MAX_TRANSACTION_BYTES:
            raise _RefusedError(413, f"transactions[{index}] is over {MAX_TRANSACTION_BYTES:,} bytes")
    return transactions


class Api:
    def __init__(self, validator: Validator) -> None:
        self._validator = validator
        self._store = validator.home.store
        self._scrape = watch_metrics(validator)
        self._batches = _Gate("batches", MAX_BATCHES)
        self._streams = _Gate("streams", MAX_STREAMS)
        self.application = web.Application(middlewares=[self._guard])
        self.application.add_routes(
            [
                web.post("/tx", self._post_transaction),
                web.post("/txs", self._post_batch),
                web.get("/tx/{id}", self._get_transaction),
                web.get("/blocks", self._stream_blocks, allow_head=False),
                web.get("/blocks/{height}", self._get_block),
                web.get("/status", self._get_status),
                web.get("/metrics", self._get_metrics),
            ]
        )

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._authorize(request)
            return await handler(request)
        except _RefusedError as refusal:
            return _json({"error": str(refusal)}, refusal.status)
        except PoolFullError:
            return _json({"error": "the pool is full, and took none of this request. Try again"}, 429)
        except web.HTTPClientError as error:
            response = _json({"error": error.reason.lower()}, error.status)
            response.headers.update({name: text for name, text in error.headers.items() if name == "Allow"})
            return response
        except sqlite3.Error as error:
            self._validator.stop(error)
            return _json({"error": "the node's storage failed, and it is stopping"}, 503)

    def _authorize(self, request: web.Request) -> None:
        token = self._validator.home.config.token
        if token is None:
            # Any page that the operator's browser shows can post to loopback.
            if "Origin" in request.headers:
                raise _RefusedError(403, "a node with no token takes no requests from web pages")
            return
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not given.isascii() or not hmac.compare_digest(given, token):
            raise _RefusedError(401, "send the node's token as 'Authorization: Bearer TOKEN'")

    async def _submit(
        self, transactions: Sequence[bytes], wait_s: float
    ) -> tuple[list[dict[str, object]], dict[str, str], int]:
        """The receipts, the error if there is one, and the status."""
        ids = transaction_ids(transactions)
        by_id = dict(zip(ids, transactions, strict=True))
        places = await self._validator.submit(by_id, wait_s)
        receipts = [_receipt(id, places) for id in ids]
        if len(places) == len(by_id):
            return receipts, {}, 200
        if self._validator.stopped.is_set():
            return receipts, {"error": f"the node stopped before finality. {_MAY_STILL_LAND}"}, 503
        if wait_s:
            return receipts, {"error": f"not final after {wait_s:g} s. {_MAY_STILL_LAND}"}, 504
        return receipts, {}, 202

    async def _post_transaction(self, request: web.Request) -> web.Response:
        wait_s = _wait_s(request)
        transaction = await _body(request, MAX_TRANSACTION_BYTES, "a transaction")
        if not transaction:
            raise _RefusedError(400, "the body is the transaction, and it is empty")
        (receipt,), error, code = await self._submit([transaction], wait_s)
        return _json(receipt | error, code)

    async def _post_batch(self, request: web.Request) -> web.Response:
        wait_s = _wait_s(request)
        with self._batches.enter():
            transactions = _parse_batch(await _body(request, MAX_BATCH_BODY_BYTES, "the body of a batch"))
            receipts, error, code = await self._submit(transactions, wait_s)
        return _json({"receipts": receipts, **error}, code)

    async def _get_transaction(self, request: web.Request) -> web.Response:
        if not re.fullmatch(r"[0-9a-fA-F]{64}", request.match_info["id"]):
            raise _RefusedError(400, "an id is the SHA-256 of the transaction, as 64 hexadecimal digits")
        id = bytes.fromhex(request.match_info["id"])
        places = self._store.locate([id])
        if not places and id not in self._validator.machine.pool:
            raise _RefusedError(404, "this node does not know that transaction")
        return _json(_receipt(id, places), 200 if places else 202)

    def _block(self, height: int) -> dict[str, object]:
        found = self._store.block(height)
        if found is None:
            last = self._validator.height
            raise _RefusedError(404, f"no block {height}: heights start at 1, and this node is at {last}")
        block, digest = found
        return {
            "height": height,
            "hash": digest.hex(),
            "parent": block.parent.hex(),
            "proposer": block.proposer,
            "signature": block.signature,
            "transactions": block.transactions,
        }

    async def _get_block(self, request: web.Request) -> web.Response:
        return _json(self._block(_height(request.match_info["height"])))

    async def _stream_blocks(self, request: web.Request) -> web.StreamResponse:
        """Each block is read from disk when the client can take it, so a slow client queues nothing."""
        _check_query(request, "from")
        validator, height = self._validator, max(1, _height(request.query.get("from", "1")))
        with self._streams.enter():
            response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
            try:
                await response.prepare(request)
                while not validator.stopped.is_set():
                    if height > validator.height:
                        await validator.grown.wait()
                        continue
                    await response.write(msgspec.json.encode(self._block(height)) + b"\n")
                    height += 1
                    # A write that fits the socket's buffer does not yield, and a round may be due.
                    await asyncio.sleep(0)
            except ConnectionError:
                pass
            except sqlite3.Error as error:
                validator.stop(error)
            return response

    async def _get_status(self, request: web.Request) -> web.Response:
        return _json(status(self._validator))

    async def _get_metrics(self, request: web.Request) -> web.Response:
        return web.Response(body=self._scrape(), headers={"Content-Type": "text/plain; version=0.0.4"})
