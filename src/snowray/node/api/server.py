"""The HTTP server: its routes, who may use them, and how many clients it takes."""

import asyncio
import hmac
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from snowray.node.api.application import ApplicationRoutes
from snowray.node.api.blocks import BEING_FETCHED, BlockRoutes
from snowray.node.api.door import Door, Guest, guest_of
from snowray.node.api.monitoring import MonitoringRoutes
from snowray.node.api.proofs import ProofRoutes
from snowray.node.api.requests import HttpError, json_response
from snowray.node.api.sets import SetRoutes
from snowray.node.api.transactions import TransactionRoutes
from snowray.node.config import HomeConfig
from snowray.node.store import StoreError
from snowray.node.store.errors import DamagedBlockError
from snowray.node.validator import Node

BACKLOG = 256
_IDLE_CLIENT_S = 75
_MONITORING = ("/health", "/status", "/metrics")
_LARGE = ("/blocks/", "/genesis", "/validators", "/peers")
"""How the paths of large replies begin. Proofs are large too."""
_Handler = Callable[[Any], Awaitable[web.StreamResponse]]

_http_log = logging.getLogger("snowray.node.http")
# A malformed request gets its 400. A traceback for each would let any client fill the log.
_http_log.addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
)


def routes(validator: Node) -> list[web.RouteDef]:
    return [
        *TransactionRoutes(validator).routes,
        *BlockRoutes(validator).routes,
        *ProofRoutes(validator).routes,
        *SetRoutes(validator).routes,
        *ApplicationRoutes(validator).routes,
        *MonitoringRoutes(validator).routes,
    ]


def _is_among(given: str, tokens: Iterable[str]) -> bool:
    return given.isascii() and any(hmac.compare_digest(given, token) for token in tokens)


def _authorize(config: HomeConfig, request: web.BaseRequest) -> None:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    given = given if scheme.lower() == "bearer" else ""
    if _is_among(given, config.read_tokens):
        if request.method not in ("GET", "HEAD") and request.path != "/query":
            raise HttpError(403, "this token is read-only")
    elif config.token is None:
        # Any page that the operator's browser shows can post to loopback.
        if "Origin" in request.headers:
            raise HttpError(403, "a node with no token takes no requests from web pages")
    elif not _is_among(given, [config.token]):
        raise HttpError(401, "send the node's token as 'Authorization: Bearer TOKEN'")


async def _serve(
    validator: Node, door: Door, handle: _Handler, request: web.BaseRequest
) -> web.StreamResponse:
    """It wraps aiohttp's router, which would answer `Expect` before any middleware saw the request."""
    door.begin(guest := guest_of(request))
    try:
        response = await _guard(validator, door, handle, request)
        await door.reply(guest, request, response)
    finally:
        door.end(guest)
    return response


async def _guard(
    validator: Node, door: Door, handle: _Handler, request: web.BaseRequest
) -> web.StreamResponse:
    try:
        _authorize(validator.home.config, request)
        if (request.headers.get("Expect") or "100-continue").lower() != "100-continue":
            raise HttpError(417, "the only expectation that this node meets is 100-continue")
        if request.path not in _MONITORING:
            door.keep_spare()
        if request.method != "POST" and (request.path.startswith(_LARGE) or request.path.endswith("/proof")):
            await door.wait_for_room()
        if validator.failure is not None:
            raise HttpError(503, "the node has failed, and is stopping")
        return await handle(request)
    except HttpError as refusal:
        return json_response({"error": str(refusal)}, refusal.status)
    except web.HTTPClientError as error:
        response = json_response({"error": error.reason.lower()}, error.status)
        response.headers.update({name: text for name, text in error.headers.items() if name == "Allow"})
        return response
    except DamagedBlockError as error:
        return json_response({"error": f"{error}. {BEING_FETCHED}"}, 503)
    except StoreError as error:
        validator.stop(error)
        return json_response({"error": "the node's storage failed, and it is stopping"}, 503)


@asynccontextmanager
async def serving(
    validator: Node, listeners: Iterable[socket.socket], client_limit: Callable[[], int]
) -> AsyncIterator[None]:
    application = web.Application()
    application.add_routes(routes(validator))
    runner = web.AppRunner(
        application,
        access_log=None,
        logger=_http_log,
        handler_cancellation=True,
        auto_decompress=False,
        keepalive_timeout=_IDLE_CLIENT_S,
        shutdown_timeout=1,
    )
    await runner.setup()
    handlers = cast(web.Server, runner.server)
    door, servers = Door(client_limit), []
    handlers.request_handler = partial(_serve, validator, door, handlers.request_handler)
    try:
        for listener in listeners:
            servers.append(
                await asyncio.get_running_loop().create_server(
                    lambda: Guest(door, handlers), sock=listener, backlog=BACKLOG
                )
            )
        yield
    finally:
        for server in servers:
            server.close()
        await runner.cleanup()
