"""One validator as a process: its sockets, its signals, and how it stops."""

import asyncio
import logging
import resource
import signal
import socket
import sqlite3
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import BinaryIO, cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from snowray.node.api import Api
from snowray.node.home import STORE, Home, open_home
from snowray.node.peers import MAX_HANDSHAKES
from snowray.node.rounds.messages import MAX_VALIDATORS
from snowray.node.validator import Validator

MAX_CLIENTS = 2048
_IDLE_CLIENT_S = 75
_BACKLOG = 256
_OTHER_FILES = MAX_HANDSHAKES + 2 * MAX_VALIDATORS + _BACKLOG

_log = logging.getLogger("snowray.node")
_http_log = logging.getLogger("snowray.node.http")
# A malformed request gets its 400. A traceback for each would let any client fill the log.
_http_log.addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
)


class StorageError(Exception):
    """The node stopped because its disk failed it."""


def run_node(path: Path, poll_log: Path | None = None) -> None:
    """Until SIGINT or SIGTERM."""
    with ExitStack() as stack:
        home = stack.enter_context(open_home(path))
        polls = None if poll_log is None else stack.enter_context(poll_log.open("ab", buffering=0))

        async def main() -> None:
            async with running(home, polls) as validator:
                for number in (signal.SIGINT, signal.SIGTERM):
                    asyncio.get_running_loop().add_signal_handler(number, validator.stop)
                await validator.stopped.wait()
                for number in (signal.SIGINT, signal.SIGTERM):
                    asyncio.get_running_loop().remove_signal_handler(number)
                    signal.signal(number, signal.SIG_IGN)

        asyncio.run(main())


@asynccontextmanager
async def running(home: Home, poll_log: BinaryIO | None = None) -> AsyncIterator[Validator]:
    """Serve peers and clients. On leaving, raises whatever stopped the validator."""
    with home.config.clients.listen("clients") as clients, home.config.peers.listen("peers") as peers:
        validator = Validator(home, poll_log)
        async with _serving(validator, clients):
            _log.info(
                "%r is at height %d of chain %s. Clients: http://%s, peers: %s",
                *(home.network.name(home.me), validator.height, home.network.committee.chain.hex()[:12]),
                *(home.config.clients, home.config.peers),
            )
            tasks = [asyncio.create_task(validator.peers.run(peers)), asyncio.create_task(validator.run())]
            for task in tasks:
                task.add_done_callback(
                    lambda done: validator.stop(
                        None if done.cancelled() else cast(Exception, done.exception())
                    )
                )
            try:
                yield validator
            finally:
                validator.stop()
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
    if isinstance(validator.failure, sqlite3.Error):
        raise StorageError(
            f"stopped at height {validator.height}, because {home.path / STORE} failed: {validator.failure}. "
            "Nothing unsaved was sent or acknowledged. If the disk is full, free some and start again"
        )
    if validator.failure is not None:
        raise validator.failure
    _log.info("stopped at height %d", validator.height)


class _Door(asyncio.Protocol):
    """Hands a new connection to the HTTP server, or closes it if the server has enough."""

    def __init__(self, server: web.Server, limit: int) -> None:
        self._server, self._limit = server, limit

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if len(self._server.connections) >= self._limit:
            transport.close()
            return
        handler = self._server()
        transport.set_protocol(handler)
        handler.connection_made(transport)


def _client_limit() -> int:
    """Clients must not use up the files that links to peers need."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_CLIENTS + _OTHER_FILES
    if soft != resource.RLIM_INFINITY and soft < wanted:
        soft = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        return max(soft - _OTHER_FILES, soft // 4)
    return MAX_CLIENTS


@asynccontextmanager
async def _serving(validator: Validator, listener: socket.socket) -> AsyncIterator[None]:
    runner = web.AppRunner(
        Api(validator).application,
        access_log=None,
        logger=_http_log,
        handler_cancellation=True,
        auto_decompress=False,
        keepalive_timeout=_IDLE_CLIENT_S,
        shutdown_timeout=1,
    )
    await runner.setup()
    handlers, limit = cast(web.Server, runner.server), _client_limit()
    server = await asyncio.get_running_loop().create_server(
        lambda: _Door(handlers, limit), sock=listener, backlog=_BACKLOG
    )
    try:
        yield
    finally:
        server.close()
        await runner.cleanup()
