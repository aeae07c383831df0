"""The routes that take transactions and give their receipts."""

import time
from collections.abc import Sequence

import msgspec
from aiohttp import web

from snowray.app.interface import Result
from snowray.node.api.application import results_at, trusted
from snowray.node.api.requests import HttpError, json_response, parse_id, read_body, wait_seconds
from snowray.node.application.executor import Executor
from snowray.node.validator import Node
from snowray.node.waiters import Places, RefusedError
from snowray.protocol.chain.digests import transaction_ids
from snowray.protocol.wire.messages import MAX_BLOCK_BYTES, MAX_BLOCK_TRANSACTIONS, MAX_TRANSACTION_BYTES

MAX_BATCH_BODY_BYTES = 2 * MAX_BLOCK_BYTES
MAX_BATCHES = 64
_SHED_S, _LEAST_WAIT_S = 0.25, 0.001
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


class _ExecutedReceipt(_Receipt, gc=False):
    result: Result | None


_Answer = tuple[Sequence[_Receipt], dict[str, str], int]
"""The receipts, the error if there is one, and the status."""


def _receipts(ids: Sequence[bytes], places: Places) -> list[_Receipt]:
    return [_Receipt(id.hex(), *places.get(id, _NOWHERE)) for id in ids]


def _executed_receipts(application: Executor, ids: Sequence[bytes], places: Places) -> list[_Receipt]:
    results = results_at(application, places)
    found = ((id, places.get(id, _NOWHERE)) for id in ids)
    return [_ExecutedReceipt(id.hex(), height, index, results.get(id)) for id, (height, index) in found]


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

    async def _submit(self, transactions: Sequence[bytes], wait_s: float) -> _Answer:
        ids = transaction_ids(transactions)
        by_id = dict(zip(ids, transactions, strict=True))
        application, ends, left_s = self._validator.application, time.monotonic() + wait_s, wait_s
        try:
            if application is not None:
                await trusted(self._validator).admit(by_id)
                left_s = wait_s and max(ends - time.monotonic(), _LEAST_WAIT_S)
            places = await self._validator.submit(by_id, left_s)
        except RefusedError as refusal:
            if refusal.full:
                raise HttpError(429, str(refusal)) from None
            raise HttpError(422, f"{refusal}. Nothing of this request was taken") from None
        is_final = is_executed = len(places) == len(by_id)
        if application is None:
            receipts = _receipts(ids, places)
        else:
            last = max(places.values(), default=(0, 0))[0]
            left_s = ends - time.monotonic() if is_final else 0
            is_executed &= await application.until(lambda: application.results.height >= last, left_s)
            receipts = _executed_receipts(trusted(self._validator), ids, places)
        if is_executed:
            return receipts, {}, 200
        stopped = self._validator.stopped.is_set()
        if is_final and (wait_s or stopped):
            error = "it is final, but the application has not executed it yet. Look it up by its id"
            return receipts, {"error": error}, 503 if stopped else 504
        if stopped:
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

    async def _submit_batch(self, body: bytes, wait_s: float) -> _Answer:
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
        if self._validator.application is None:
            return json_response(_receipts([id], places)[0], 200 if places else 202)
        application = trusted(self._validator)
        is_executed = bool(places) and places[id][0] <= application.results.height
        return json_response(_executed_receipts(application, [id], places)[0], 200 if is_executed else 202)
