"""The routes that give final blocks, one at a time or as a stream."""

import asyncio
import math
import socket
import time
from contextlib import suppress

import msgspec
from aiohttp import web

from snowray.node.api.requests import HttpError, check_query, json_response, parse_height
from snowray.node.store import StoreError
from snowray.node.validator import Node

MAX_STREAMS = 64
STALL_S = 2.0
"""A stream whose reader has taken nothing for this long loses its slot when another client needs it."""
_PIECE_BYTES = 64 * 1024
# So that the stream of a reader whose host has vanished ends within two minutes, even on an idle chain.
_SOCKET_OPTIONS = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6, "TCP_NOTSENT_LOWAT": 16 * 1024}


class _Stream:
    def __init__(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.wrote_at = time.monotonic()
        for name, value in _SOCKET_OPTIONS.items():
            with suppress(AttributeError, OSError):
                transport.get_extra_info("socket").setsockopt(
                    socket.IPPROTO_TCP, getattr(socket, name), value
                )

    @property
    def stalled_s(self) -> float:
        return time.monotonic() - self.wrote_at if self.transport.get_write_buffer_size() else 0

    async def write(self, response: web.StreamResponse, line: bytes) -> None:
        """In pieces, so that a slow reader is told apart from a stalled one."""
        for start in range(0, len(line), _PIECE_BYTES):
            if not self.transport.get_write_buffer_size():
                self.wrote_at = time.monotonic()
            await response.write(line[start : start + _PIECE_BYTES])
        # A write that fits the socket's buffer does not yield, and votes may be waiting.
        await asyncio.sleep(0)


class BlockRoutes:
    def __init__(self, validator: Node) -> None:
        self._validator = validator
        self._streams: set[_Stream] = set()
        self.routes = [
            web.get("/blocks", self._stream_blocks, allow_head=False),
            web.get("/blocks/{height}", self._get_block),
        ]

    def _block(self, height: int) -> dict[str, object]:
        validator, store = self._validator, self._validator.home.store
        if not 1 <= height <= validator.height:
            raise HttpError(
                404, f"no block {height}: heights start at 1, and this node is at {validator.height}"
            )
        block = store.block(height)
        if block.pruned_ids:
            raise HttpError(
                410, f"block {height} is final, but this node has pruned it. Ask one that keeps it"
            )
        return {
            "height": height,
            "hash": store.hashes(height, 1)[0].hex(),
            "parent": block.parent.hex(),
            "proposer": validator.sets.places(validator.sets.number_at(height))[block.proposer],
            "signature": block.signature,
            "transactions": block.transactions,
        }

    async def _get_block(self, request: web.Request) -> web.Response:
        return json_response(self._block(parse_height(request.match_info["height"])))

    async def _stream_blocks(self, request: web.Request) -> web.StreamResponse:
        check_query(request, "from", "to")
        first = max(1, parse_height(request.query.get("from", "1")))
        last = parse_height(request.query["to"]) if "to" in request.query else math.inf
        if last < first:
            raise HttpError(
                400, f"to is the last height to send, and must be at least from, which is {first}"
            )
        if first <= self._validator.height:
            self._block(first)
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        if request.transport is None:
            return response
        self._make_room()
        self._streams.add(stream := _Stream(request.transport))
        try:
            await response.prepare(request)
            await self._send_blocks(stream, response, first, last)
        except (ConnectionError, HttpError):
            # Pruning can overtake a stream. It ends, and a request that goes on from there gets the 410.
            pass
        except StoreError as error:
            self._validator.stop(error)
        finally:
            self._streams.discard(stream)
        return response

    async def _send_blocks(
        self, stream: _Stream, response: web.StreamResponse, height: int, last: float
    ) -> None:
        """Each block is read from disk when the client can take it, so a slow client queues nothing."""
        validator = self._validator

        def is_final() -> bool:
            return height <= validator.height

        while height <= last and await validator.until(is_final):
            await stream.write(response, msgspec.json.encode(self._block(height)) + b"\n")
            height += 1

    def _make_room(self) -> None:
        if len(self._streams) >= MAX_STREAMS:
            worst = max(self._streams, key=lambda stream: stream.stalled_s)
            if worst.stalled_s < STALL_S:
                raise HttpError(429, f"this node serves {MAX_STREAMS} streams at a time. Try again")
            self._streams.remove(worst)
            worst.transport.abort()
