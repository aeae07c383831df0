"""The routes that give final blocks, one at a time or as a stream."""

import asyncio
import math
from contextlib import suppress

import msgspec
from aiohttp import web

from snowray.node.api import door
from snowray.node.api.door import Guest, guest_of
from snowray.node.api.requests import HttpError, check_query, json_response, parse_height
from snowray.node.api.sets import describe_set
from snowray.node.store import StoreError
from snowray.node.store.errors import DamagedBlockError
from snowray.node.validator import Node

MAX_STREAMS = 64
BEING_FETCHED = "This node is asking its peers for that block. Try again, or ask another node"
_PIECE_BYTES = 64 * 1024


async def _write(response: web.StreamResponse, line: bytes) -> None:
    """In pieces, so that the connection's buffer holds no second copy of a large block."""
    for start in range(0, len(line), _PIECE_BYTES):
        await response.write(line[start : start + _PIECE_BYTES])
    # A write that fits the socket's buffer does not yield, and votes may be waiting.
    await asyncio.sleep(0)


async def _break_off(guest: Guest, response: web.StreamResponse, error: HttpError) -> None:
    """The status has been sent, so close without the last chunk, which every HTTP client takes for an error.

    The reason has no newline, so that a reader of whole lines never takes it for a block.
    """
    with suppress(ConnectionError):
        await response.write(msgspec.json.encode({"error": str(error), "status": error.status}))
    guest.transport.close()


class BlockRoutes:
    def __init__(self, validator: Node) -> None:
        self._validator = validator
        self._streams: set[Guest] = set()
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
        store.examine(height)
        if block.pruned_ids and store.holes.is_wanted(height):
            raise HttpError(
                410, f"block {height} is final, but its transactions are missing. {BEING_FETCHED}"
            )
        if block.pruned_ids:
            raise HttpError(
                410, f"block {height} is final, but this node has pruned it. Ask one that keeps it"
            )
        number = validator.sets.number_at(height)
        return {
            "height": height,
            "hash": store.hashes(height, 1)[0].hex(),
            "parent": block.parent.hex(),
            "proposer": validator.sets.places(number)[block.proposer],
            "signature": block.signature,
            "transactions": block.transactions,
            "time": block.time,
            "change": None if block.change is None else describe_set(validator, number + 1),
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
        stream = guest_of(request)
        self._make_room()
        self._streams.add(stream)
        try:
            await response.prepare(request)
            await self._send_blocks(response, first, last)
        except ConnectionError:
            pass
        except HttpError as error:
            await _break_off(stream, response, error)
        except DamagedBlockError as error:
            await _break_off(stream, response, HttpError(503, f"{error}. {BEING_FETCHED}"))
        except StoreError as error:
            self._validator.stop(error)
            await _break_off(stream, response, HttpError(503, "the node's storage failed"))
        finally:
            self._streams.discard(stream)
        return response

    async def _send_blocks(self, response: web.StreamResponse, height: int, last: float) -> None:
        """Each block is read from disk when the client can take it, so a slow client queues nothing."""
        validator = self._validator

        def is_final() -> bool:
            return height <= validator.height

        while height <= last and await validator.until(is_final):
            await _write(response, msgspec.json.encode(self._block(height)) + b"\n")
            height += 1
        if height <= last and (last < math.inf or validator.failure is not None):
            raise HttpError(503, f"the node stopped before it had sent block {height}")

    def _make_room(self) -> None:
        if len(self._streams) >= MAX_STREAMS:
            worst = max(self._streams, key=Guest.stalled_s)
            if worst.stalled_s() < door.STALL_S:
                raise HttpError(429, f"this node serves {MAX_STREAMS} streams at a time. Try again")
            self._streams.remove(worst)
            worst.drop()
