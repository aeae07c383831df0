"""The node's calls to its application. Every answer is checked, and every wait has an end."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

import aiohttp
import msgspec

from snowray.app import interface
from snowray.app.child import Child
from snowray.app.interface import MAX_BODY_BYTES, Executed, Info
from snowray.errors import InputError
from snowray.node.address import Address
from snowray.node.application.place import STATE, Place, PythonClass, resolved
from snowray.protocol.chain.digests import Hashed

PATIENCE_S = 30.0
"""For a call that execution waits on. It doubles each time that it runs out, so a slow block ends at last."""
CLIENT_S, SNAPSHOT_S = 5.0, 600.0
_CLIENT_CALLS = 8
_SETTLE_S = 0.05
_IDLE_S = 3.0
"""Shorter than the time after which common servers close a connection."""
_NOT_FOUND = 404
_RESTARTING = "the application is being started again"
_JSON = {"Content-Type": "application/json"}
_Body = TypeVar("_Body")


class ApplicationError(Exception):
    """A call failed. The application may have done what it asked, so only `/info` can tell."""

    def __init__(self, message: str, status: int | None = None, reason: str = "") -> None:
        super().__init__(message)
        self.status, self.reason = status, reason

    @property
    def is_declined(self) -> bool:
        return self.status == _NOT_FOUND


class Reply(msgspec.Struct, omit_defaults=True):
    """`interface.Answer`, with what the node only relays left as it came."""

    answer: msgspec.Raw
    height: interface.Height
    proof: msgspec.Raw = msgspec.field(default_factory=lambda: msgspec.Raw(b"null"))


def _nonsense(call: str, problem: object) -> ApplicationError:
    return ApplicationError(f"the application's answer to {call} is not valid: {str(problem)[:200]}")


async def _read(call: str, response: aiohttp.ClientResponse) -> bytearray:
    body = bytearray()
    while chunk := await response.content.readany():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise _nonsense(call, f"it has over {MAX_BODY_BYTES:,} bytes")
    return body


async def _failure(call: str, response: aiohttp.ClientResponse) -> ApplicationError:
    try:
        reason = msgspec.json.decode(await _read(call, response), type=interface.Problem).error[:1000]
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        reason = "it gave no reason"
    text = f"the application failed {call} with status {response.status}: {reason}"
    return ApplicationError(text, response.status, reason)


class Calls:
    """To a server of the operator's, or to a child process, which it starts."""

    def __init__(self, place: Place, directory: Path) -> None:
        self.declines_check = False
        self.awaited: tuple[str, float] | None = None
        """The call that execution waits on, and since when."""
        self._place, self._directory = place, directory
        self._child: Child | None = None
        self._session: aiohttp.ClientSession | None = None
        self._url = f"http://{place if isinstance(place, Address) else 'localhost'}"
        self._patience_s = PATIENCE_S
        self._client_calls = asyncio.Semaphore(_CLIENT_CALLS)

    async def start(self) -> None:
        """Unless it has started. Raises `InputError` if the class cannot be run."""
        if self._session is not None:
            return
        place = self._place
        if isinstance(place, PythonClass):
            named = PythonClass(resolved(self._directory, place.file), place.name)
            try:
                self._child = Child(str(named), self._directory.absolute() / STATE)
            except OSError as error:
                raise InputError(f"the application {place} cannot be started: {error}") from None
            await asyncio.to_thread(self._child.wait_until_ready)
            place = self._child.path
        self._session = aiohttp.ClientSession(
            connector=_connector(place if isinstance(place, Address) else resolved(self._directory, place)),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept-Encoding", "User-Agent"),
        )

    async def end_child(self) -> None:
        """`start` then makes another. A server of the operator's is left alone."""
        if self._child is not None:
            await self.stop()

    async def stop(self) -> None:
        session, self._session, child, self._child = self._session, None, self._child, None
        if child is not None:
            child.close()
            # Calls in flight must see their connections end, or they would wait out their time.
            await asyncio.sleep(_SETTLE_S)
        if session is not None:
            await session.close()

    @asynccontextmanager
    async def _calling(
        self, call: str, path: str, body: object, wait_s: float | None, headers: dict[str, str] = _JSON
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        if (session := self._session) is None:
            raise ApplicationError(_RESTARTING)
        method, url = "GET" if body is None else "POST", self._url + path
        try:
            async with (
                asyncio.timeout(wait_s),
                session.request(method, url, data=body, headers=headers, allow_redirects=False) as reply,
            ):
                if reply.status != 200:
                    raise await _failure(call, reply)
                yield reply
        except TimeoutError:
            raise ApplicationError(f"the application did not answer {call} in {wait_s or 0:g} s") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            raise ApplicationError(await self._describe_loss(call, error)) from None
        except RuntimeError:
            if not session.closed:
                raise
            raise ApplicationError(_RESTARTING) from None

    async def _describe_loss(self, call: str, error: Exception) -> str:
        if self._child is not None:
            process = self._child.process
            # Its socket closes a moment before it can be reaped.
            await asyncio.sleep(_SETTLE_S)
            if (code := process.poll()) is not None:
                how = f"signal {-code}" if code < 0 else f"status {code}"
                return f"the application's process ended with {how}, and did not answer {call}"
        if isinstance(error, aiohttp.ClientConnectorError):
            reason = os.strerror(error.errno) if error.errno else error.os_error
            return f"the application cannot be reached at {self._place}: {reason}"
        return f"the application broke off {call}, or did not answer in HTTP: {str(error)[:200]!r}"

    async def _ask(self, call: str, path: str, body: object, kind: type[_Body], wait_s: float) -> _Body:
        async with self._calling(call, path, body, wait_s) as reply:
            return _decoded(call, await _read(call, reply), kind)

    async def _need(self, call: str, path: str, body: object, kind: type[_Body]) -> _Body:
        self.awaited = (call, began := time.monotonic())
        try:
            encoded = None if body is None else msgspec.json.encode(body)
            return await self._ask(call, path, encoded, kind, self._patience_s)
        finally:
            self.awaited = None
            if time.monotonic() - began >= self._patience_s:
                self._patience_s *= 2

    async def _ask_for_client(self, path: str, body: bytes, kind: type[_Body]) -> _Body:
        try:
            async with asyncio.timeout(CLIENT_S):
                await self._client_calls.acquire()
        except TimeoutError:
            raise ApplicationError(f"the application is too busy for {path}") from None
        try:
            return await self._ask(path, path, body, kind, CLIENT_S)
        finally:
            self._client_calls.release()

    async def info(self) -> Info:
        return await self._need("/info", "/info", None, Info)

    async def init(self, chain: bytes, app_state: bytes) -> Info:
        call = interface.Init(chain.hex(), msgspec.Raw(app_state))
        return Info(0, (await self._need("/init", "/init", call, interface.Opened)).state)

    async def execute(self, hashed: Hashed) -> Executed:
        block = hashed.block
        transactions = list(block.transactions)
        body = interface.Execute(
            block.height, hashed.hash.hex(), block.time, block.proposer.hex(), transactions
        )
        call = f"/execute of height {block.height}"
        executed = _counted(call, await self._need(call, "/execute", body, Executed), hashed)
        self._patience_s = PATIENCE_S
        return executed

    async def results(self, hashed: Hashed) -> Executed | None:
        path = f"/results?height={hashed.block.height}"
        try:
            return _counted(path, await self._need(path, path, None, Executed), hashed)
        except ApplicationError as error:
            if error.is_declined:
                return None
            raise

    async def check(self, transactions: Sequence[bytes]) -> Sequence[str | None]:
        body = msgspec.json.encode(interface.Check(list(transactions)))
        try:
            reasons = await self._ask_for_client("/check", body, interface.Checked)
        except ApplicationError as error:
            self.declines_check = error.is_declined
            if error.is_declined:
                return [None] * len(transactions)
            raise
        self.declines_check = False
        if len(reasons) != len(transactions):
            raise _nonsense("/check", f"it has {len(reasons)} verdicts for {len(transactions)} transactions")
        return reasons

    async def query(self, request: bytes) -> Reply:
        return await self._ask_for_client("/query", request, Reply)

    async def snapshot(self, file: BinaryIO, most_bytes: int) -> tuple[int, bytes]:
        """Write one to the file, and give its height and state. A full disk raises `OSError`."""
        async with self._calling("/snapshot", "/snapshot", None, SNAPSHOT_S) as reply:
            named = {"height": interface.HEIGHT_HEADER, "state": interface.STATE_HEADER}
            try:
                fields = {field: reply.headers[header] for field, header in named.items()}
                info = msgspec.convert(fields, Info, strict=False)
            except (KeyError, msgspec.ValidationError) as error:
                raise _nonsense("/snapshot", f"a header is missing or malformed: {error}") from None
            if reply.content_length is None or reply.content_length > most_bytes:
                raise _nonsense(
                    "/snapshot", f"it needs a Content-Length within the {most_bytes:,} bytes free"
                )
            while chunk := await reply.content.readany():
                await asyncio.to_thread(file.write, chunk)
        return info.height or 0, bytes.fromhex(info.state or "")

    async def restore(self, sealed: Info, size: int, parts: AsyncIterator[bytes]) -> None:
        """The caller limits the time that `parts` takes."""
        path = f"/restore?height={sealed.height}&state={sealed.state}"
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(size)}
        try:
            async with asyncio.timeout(SNAPSHOT_S) as stall:

                async def watched() -> AsyncIterator[bytes]:
                    async for part in parts:
                        stall.reschedule(asyncio.get_running_loop().time() + SNAPSHOT_S)
                        yield part

                async with self._calling("/restore", path, watched(), None, headers) as reply:
                    info = _decoded("/restore", await _read("/restore", reply), Info)
        except TimeoutError:
            raise ApplicationError(f"the application stalled in /restore for {SNAPSHOT_S:g} s") from None
        if info != sealed:
            raise _nonsense(
                "/restore", f"it has state {info.state} at height {info.height}, which is not sealed"
            )


def _connector(place: Address | Path) -> aiohttp.BaseConnector:
    if isinstance(place, Address):
        return aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_S)
    return aiohttp.UnixConnector(str(place), limit=0, keepalive_timeout=_IDLE_S)


def _decoded(call: str, body: bytearray, kind: type[_Body]) -> _Body:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _nonsense(call, error) from None


def _counted(call: str, executed: Executed, hashed: Hashed) -> Executed:
    if len(executed.results) != len(hashed.ids):
        raise _nonsense(call, f"it has {len(executed.results)} results for {len(hashed.ids)} transactions")
    return executed
