"""The interface over HTTP. The application's code runs on the loop's thread, so never twice at once."""

import asyncio
import logging
import socket
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from snowray.app import interface
from snowray.app.engine import CallError, Engine
from snowray.app.interface import MAX_BODY_BYTES, MAX_QUERY_BYTES, Hash, Height
from snowray.app.loading import describe
from snowray.app.snapshots import DRAFT, Restoring, SnapshotError, write_snapshot
from snowray.app.store import Store

MAX_SNAPSHOTS = 2
"""That are being sent at once. Each is a temporary file in the state's directory."""
_SETTLE_S, _STALLED_S = 1.0, 120.0
_CHUNK_BYTES = 256 * 1024
_Body = TypeVar("_Body")

_log = logging.getLogger("snowray.app")


class _Wanted(msgspec.Struct):
    height: Height


class _Sealed(_Wanted):
    state: Hash


def _reply(body: object, status: int = 200) -> web.Response:
    if len(encoded := msgspec.json.encode(body)) > MAX_BODY_BYTES:
        raise CallError(400, f"the answer has {len(encoded)} bytes, and the limit is {MAX_BODY_BYTES}")
    return web.Response(body=encoded, status=status, content_type="application/json")


async def _body(request: web.BaseRequest, kind: type[_Body], most: int = MAX_BODY_BYTES) -> _Body:
    body = bytearray()
    while chunk := await request.content.readany():
        body += chunk
        if len(body) > most:
            raise CallError(413, f"the body has over {most} bytes")
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise CallError(400, f"the body cannot be read: {error}") from None


def _parameters(request: web.BaseRequest, kind: type[_Body]) -> _Body:
    try:
        return msgspec.convert(dict(request.query), kind, strict=False)
    except msgspec.ValidationError as error:
        raise CallError(400, f"the parameters cannot be read: {error}") from None


class _Calls:
    def __init__(self, application: object, store: Store) -> None:
        self._engine = Engine(application, store)
        self._store = store
        self._snapshots = 0
        self._restoring = asyncio.Lock()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            if (request.method, request.path) == ("GET", "/snapshot"):
                return await self._snapshot(request)
            return _reply(await self._answer(request))
        except CallError as error:
            status, message = error.status, str(error)[:1000]
        except Exception as error:
            status, message = 500, describe(error)
        return _reply(interface.Problem(message.encode(errors="replace").decode()), status)

    async def _answer(self, request: web.BaseRequest) -> object:
        engine = self._engine
        match request.method, request.path:
            case "POST", "/execute":
                return engine.execute(await _body(request, interface.Execute))
            case "POST", "/check":
                return engine.check((await _body(request, interface.Check)).transactions)
            case "POST", "/query":
                anything: Any = Any
                return engine.query(await _body(request, anything, MAX_QUERY_BYTES))
            case "GET", "/info":
                return self._store.info
            case "POST", "/init":
                return engine.init(await _body(request, interface.Init))
            case "GET", "/results":
                if executed := self._store.executed(_parameters(request, _Wanted).height):
                    return executed
                raise CallError(404, "the results of that height are not kept")
            case "POST", "/restore":
                return await self._restore(request)
        raise CallError(404, f"there is no call {request.method} {request.path}")

    async def _snapshot(self, request: web.BaseRequest) -> web.StreamResponse:
        """It goes to a file first, so that a slow reader does not keep the database's log growing."""
        if self._store.height is None:
            raise CallError(409, "the application has no state before /init")
        if self._snapshots >= MAX_SNAPSHOTS:
            raise CallError(503, f"{MAX_SNAPSHOTS} snapshots are being sent already")
        self._snapshots += 1
        try:
            with tempfile.TemporaryFile(dir=self._store.path.parent) as file:
                height, state = await asyncio.to_thread(write_snapshot, self._store.path, file)
                headers = {interface.HEIGHT_HEADER: str(height), interface.STATE_HEADER: state.hex()}
                response = web.StreamResponse(headers=headers)
                response.content_length = file.tell()
                file.seek(0)
                try:
                    await response.prepare(request)
                    while chunk := file.read(_CHUNK_BYTES):
                        await asyncio.wait_for(response.write(chunk), _STALLED_S)
                except OSError:
                    if request.transport is not None:
                        request.transport.abort()
                return response
        finally:
            self._snapshots -= 1

    async def _restore(self, request: web.BaseRequest) -> interface.Info:
        sealed = _parameters(request, _Sealed)
        # The next try waits here until the one that the node broke off has been cleared away.
        async with self._restoring:
            with closing(Restoring(self._store, sealed.height, bytes.fromhex(sealed.state))) as restoring:
                try:
                    while chunk := await asyncio.wait_for(request.content.readany(), _STALLED_S):
                        restoring.feed(chunk)
                    restoring.finish()
                except SnapshotError as error:
                    raise CallError(422, f"the snapshot is refused: {error}") from None
                except TimeoutError:
                    raise CallError(408, f"none of the snapshot came for {_STALLED_S:g} s") from None
        return self._store.info


async def serve(
    application: object, store: Store, listener: socket.socket, ready: Callable[[], None]
) -> None:
    """Until the process ends. Nothing needs closing, since every commit is atomic."""
    store.path.with_name(DRAFT).unlink(missing_ok=True)
    runner = web.ServerRunner(web.Server(_Calls(application, store).handle, access_log=None))
    await runner.setup()
    await web.SockSite(runner, listener).start()
    ready()
    while True:
        await asyncio.sleep(_SETTLE_S)
        try:
            store.settle()
        except sqlite3.Error as error:
            # After a failed sync, a later one that succeeds proves nothing, so the process ends.
            _log.error("%s cannot be synced: %s", store.path, error)
            return
