"""Running an application's class over its store, one call of the interface at a time."""

import logging
import sqlite3
from collections.abc import Callable
from typing import Any

from snowray.app.interface import (
    MAX_CODE,
    MAX_RESULT_BYTES,
    Answer,
    Checked,
    Execute,
    Executed,
    Init,
    Opened,
    Result,
)
from snowray.app.loading import describe
from snowray.app.proofs import MAX_PROVEN_KEYS, StateProof, query_for
from snowray.app.state import Block, Refusal, State, Writes
from snowray.app.store import Store

CRASHED = Result(MAX_CODE, b"the application raised an exception")
"""It names no exception, since those differ between versions of Python, and results must not."""
_DONE = Result(0)
_PENDING_BYTES, _BYTES_PER_WRITE = 32 * 1024 * 1024, 512

_log = logging.getLogger("snowray.app")


class CallError(Exception):
    """A call failed, and changed nothing."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def _raise_if_local(error: Exception) -> None:
    """What may not happen on another machine fails the call, and never becomes a result."""
    if isinstance(error, MemoryError | ImportError | SystemError | sqlite3.Error):
        raise error
    # Some parsers, such as gzip's, raise an OSError with no number at bad input.
    if isinstance(error, OSError) and error.errno is not None:
        raise error


def _result(data: object) -> Result:
    if not isinstance(data, bytes):
        raise TypeError(f"execute must return bytes or None, not {type(data).__name__}")
    if len(data) > MAX_RESULT_BYTES:
        raise Refusal(f"a result has {len(data)} bytes, and the limit is {MAX_RESULT_BYTES}")
    return Result(0, data)


class Engine:
    def __init__(self, application: Any, store: Store) -> None:
        self._application = application
        self._store = store
        self._pending: Writes = {}
        self._fault: BaseException | None = None

    def _read(self, key: bytes) -> bytes | None:
        if key in self._pending:
            return self._pending[key]
        try:
            return self._store.tree.get(key)
        except (sqlite3.Error, MemoryError) as error:
            self._fault = error
            raise

    def _call(self, method: Callable[..., object], state: State, *arguments: object) -> object:
        """A read that failed fails the call, even if the application caught the error."""
        try:
            return method(state, *arguments)
        finally:
            self._raise_fault()

    def _raise_fault(self) -> None:
        if (fault := self._fault) is not None:
            self._fault = None
            raise fault

    def _height(self) -> int:
        if self._store.height is None:
            raise CallError(409, "the application has no state before /init")
        return self._store.height

    def init(self, call: Init) -> Opened:
        store = self._store
        if store.height is not None:
            raise CallError(409, f"the application already has a state, at height {store.height}")
        writes: Writes = {}
        if hasattr(self._application, "init"):
            try:
                state = State(self._read, writes)
                self._call(self._application.init, state, bytes.fromhex(call.chain), call.app_state)
            except Refusal as refusal:
                raise CallError(400, f"the application refuses the genesis's app_state: {refusal}") from None
        elif call.app_state is not None:
            raise CallError(400, "the genesis has an app_state, and the application has no `init` to read it")
        with store.transaction():
            store.record(0, store.tree.apply(writes), [])
        store.settle()
        return Opened(store.state.hex())

    def execute(self, call: Execute) -> Executed:
        store = self._store
        if call.height != (due := self._height() + 1):
            raise CallError(409, f"the next height to execute is {due}, not {call.height}")
        block = Block(call.height, bytes.fromhex(call.hash), call.time, bytes.fromhex(call.proposer))
        try:
            with store.transaction():
                results, state = self._run(block, call.transactions)
                store.record(call.height, state, results)
        finally:
            self._pending.clear()
        return Executed(results, state.hex(), store.retain)

    def _run(self, block: Block, transactions: list[bytes]) -> tuple[list[Result], bytes]:
        method, pending, read = self._application.execute, self._pending, self._read
        results: list[Result] = []
        state, size, logged = self._store.state, 0, False
        writes: Writes = {}
        view = State(read, writes)
        for transaction in transactions:
            if writes:
                writes.clear()
            try:
                # This is `_call`, written out, which halves the time of a light transaction.
                try:
                    data = method(view, transaction, block)
                finally:
                    if self._fault is not None:
                        self._raise_fault()
                results.append(_DONE if data is None else _result(data))
            except Refusal as refusal:
                results.append(Result(refusal.code, str(refusal).encode()))
                continue
            except Exception as error:
                _raise_if_local(error)
                # Anyone can send what makes the code raise, so that must neither stop it nor flood the log.
                if not logged:
                    place = f"transaction {len(results)} of block {block.height}"
                    _log.warning("%s failed: %r", place, describe(error))
                    logged = True
                results.append(CRASHED)
                continue
            if not writes:
                continue
            for key, value in writes.items():
                pending[key] = value
                size += _BYTES_PER_WRITE + len(key) + len(value or b"")
            if size > _PENDING_BYTES:
                state, size = self._store.tree.apply(pending), 0
                pending.clear()
        return results, self._store.tree.apply(pending) if pending else state

    def check(self, transactions: list[bytes]) -> Checked:
        if not hasattr(self._application, "check"):
            raise CallError(404, "the application has no `check`")
        self._height()
        return [self._refusal(transaction) for transaction in transactions]

    def _refusal(self, transaction: bytes) -> str | None:
        try:
            verdict = self._call(self._application.check, State(self._read, {}), transaction)
        except Refusal as refusal:
            return str(refusal)
        except Exception as error:
            _raise_if_local(error)
            return str(Refusal(f"the application's check raised {type(error).__name__}: {error}"))
        if verdict is None or verdict is True:
            return None
        # Someone who returns False or a reason means to refuse.
        return str(Refusal(verdict if verdict and isinstance(verdict, str) else "the application said no"))

    def query(self, request: object) -> Answer:
        if (method := query_for(request, getattr(self._application, "query", None))) is None:
            raise CallError(400, 'the application has no `query`, so ask for {"keys": [BASE64, ...]}')
        height = self._height()
        keys: dict[bytes, None] = {}

        def read(key: bytes) -> bytes | None:
            if len(keys) <= MAX_PROVEN_KEYS:
                keys[key] = None
            return self._read(key)

        try:
            answer = self._call(method, State(read, {}), request)
        except Refusal as refusal:
            raise CallError(400, str(refusal)) from None
        except Exception as error:
            _raise_if_local(error)
            raise CallError(400, f"the application's query raised {type(error).__name__}: {error}") from None
        if len(keys) > MAX_PROVEN_KEYS:
            return Answer(answer, height)
        return Answer(answer, height, StateProof("snowray-state-1", list(map(self._store.tree.prove, keys))))
