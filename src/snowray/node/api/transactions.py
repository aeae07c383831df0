"""The routes that take transactions and give their receipts."""

import time
from collections.abc import Sequence

import msgspec
from aiohttp import web

from snowray.node.api.requests import HttpError, json_response, parse_id, read_body, wait_seconds
from snowray.node.validator import Node
from snowray.node.waiters import Places, RefusedError
from snowray.protocol.chain.digests import transaction_ids
from snowray.protocol.wire.messages import MAX_BLOCK_BYTES, MAX_BLOCK_TRANSACTIONS, MAX_TRANSACTION_BYTES

MAX_BATCH_BODY_BYTES = 2 * MAX_BLOCK_BYTES
MAX_BATCHES = 64
_SHED_S = 0.25
_SHED_BYTES = 4096
_FULL = "the pool is full, and took none of this request. Try again"
_MAY_STILL_LAND = "It may still land: look it up by its id, or send the same bytes again"
_NOWHERE = (None, None)


class _Batch(msgspec.Struct, forbid_unknown_fields=True):
    transactions: list[bytes]


class _Receipt(msgspec.Struct, gc=False):
    id: str
    height: int | None
    index: int | None


def _receipts(ids: Sequence[bytes], places: Places) -> list[_Receipt]:
    return [_Receipt(id.hex(), *places.get(id, _NOWHERE)) for id in ids]


def _parse_batch(body: bytes) -> list[bytes]:
    try:
        transactions = msgspec.json.decode(body, type=_Batch).transactions
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HttpError(400, f'a batch is {{"transactions": [BASE64, ...]}}: {str(error)[:200]}') from None
    sizes = list(map(len, transactions))
    if len(sizes) > MAX_BLOCK_TRANSACTIONS or sum(sizes) > MAX_BLOCK_BYTES:
        limits = f"{MAX_BLOCK_TRANSACTIONS:,} transactions and {MAX_BLOCK_BYTES:,} bytes"
        raise HttpError(413, f"a batch is at most {limits}")
    if 0 in sizes:
        raise HttpError(400, f"transactions[{sizes.index(0)}] is empty")
    if (largest := max(sizes, default=0)) > MAX_TRANSACTION_BYTES:
        raise HttpError(413, f"transactions[{sizes.index(largest)}] is over {MAX_TRANSACTION_BYTES:,} bytes")
    return transactions


class TransactionRoutes:
    def __init__(self, validator: Node) -> None:
        self._validator = validator
        self._batches = 0
        self._last_full = (-1, 0.0, 0)
        """The height and time at which the pool last had no room for a batch, and the size of that batch."""
        self.routes = [
            web.post("/tx", self._post_transaction),
            web.post("/txs", self._post_batch),
            web.get("/tx/{id}", self._get_transaction),
        ]

    async def _submit(
        self, transactions: Sequence[bytes], wait_s: float
    ) -> tuple[list[_Receipt], dict[str, str], int]:
        """The receipts, the error if there is one, and the status."""
        ids = transaction_ids(transactions)
        by_id = dict(zip(ids, transactions, strict=True))
        try:
            places = await self._validator.submit(by_id, wait_s)
        except RefusedError as refusal:
            if refusal.full:
                raise HttpError(429, str(refusal)) from None
            raise HttpError(422, f"{refusal}. Nothing of this request was taken") from None
        receipts = _receipts(ids, places)
        if len(places) == len(by_id):
            return receipts, {}, 200
        if self._validator.stopped.is_set():
            return receipts, {"error": f"the node stopped before finality. {_MAY_STILL_LAND}"}, 503
        if wait_s:
            return receipts, {"error": f"not final after {wait_s:g} s. {_MAY_STILL_LAND}"}, 504
        return receipts, {}, 202

    async def _post_transaction(self, request: web.Request) -> web.Response:
        wait_s = wait_seconds(request)
        transaction = await read_body(request, MAX_TRANSACTION_BYTES, "a transaction")
        if not transaction:
            raise HttpError(400, "the body is the transaction, and it is empty")
        (receipt,), error, code = await self._submit([transaction], wait_s)
        return json_response(msgspec.structs.asdict(receipt) | error, code)

    async def _post_batch(self, request: web.Request) -> web.Response:
        wait_s = wait_seconds(request)
        if self._batches >= MAX_BATCHES:
            raise HttpError(429, f"this node serves {MAX_BATCHES} batches at a time. Try again")
        self._batches += 1
        try:
            body = await read_body(request, MAX_BATCH_BODY_BYTES, "the body of a batch")
            receipts, error, code = await self._submit_batch(body, wait_s)
        finally:
            self._batches -= 1
        return json_response({"receipts": receipts, **error}, code)

    async def _submit_batch(self, body: bytes, wait_s: float) -> tuple[list[_Receipt], dict[str, str], int]:
        """Parsing and hashing a batch that cannot fit would take the time that draining the pool needs."""
        height, at, size = self._last_full
        if height == self._validator.height and time.monotonic() - at < _SHED_S and len(body) >= size:
            raise HttpError(429, _FULL)
        try:
            return await self._submit(_parse_batch(body), wait_s)
        except HttpError as error:
            if error.status == 429:
                self._last_full = (self._validator.height, time.monotonic(), max(len(body), _SHED_BYTES))
            raise

    async def _get_transaction(self, request: web.Request) -> web.Response:
        id, store = parse_id(request.match_info["id"]), self._validator.home.store
        store.check_files()
        places = dict(store.locate([id]))
        if not places and id not in self._validator.machine.pool:
            raise HttpError(404, "this node does not know that transaction")
        return json_response(_receipts([id], places)[0], 200 if places else 202)
