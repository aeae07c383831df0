"""The routes that prove a block or a transaction final."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import msgspec
from aiohttp import web
from msgspec.structs import replace

from snowray.node.api.requests import HttpError, check_query, parse_height, parse_id, timeout_seconds
from snowray.node.validator import Node
from snowray.protocol.host import WantAnchor
from snowray.protocol.proofs.document import (
    MAX_PROOF_BYTES,
    MAX_PROOF_CHANGES,
    MAX_PROOF_SIGNATURES,
    Proof,
    Succession,
)
from snowray.protocol.proofs.proving import Prover, completed
from snowray.protocol.wire.messages import Anchor

_ASK_AGAIN_S = 1
_PIECE_BYTES = 64 * 1024
_TOO_LARGE = "the changes of the set would take this proof over its limits. Ask for it with ?pin=HEIGHT"


class ProofRoutes:
    def __init__(self, validator: Node) -> None:
        self._validator = validator
        self._prover = Prover(validator.home.charter.committee, validator.home.store)
        self._lineage = validator.sets.lineage
        self._changes = bytearray()
        """The JSON of the changes that proofs have needed, with commas between. All replies share it."""
        self._totals = [(0, 0)]
        """For each set since the genesis, the bytes of `_changes` that lead to it, and their signatures."""
        self._last_changes: list[tuple[Succession, ...]] = [()]
        """For each set, the change that began it, without its lists. Once a change has stated terms every
        later one does, so the last alone decides a proof's version."""
        self.routes = [
            web.get("/tx/{id}/proof", self._prove_transaction),
            web.get("/blocks/{height}/proof", self._prove_block),
        ]

    async def _prove_transaction(self, request: web.Request) -> web.Response:
        id = parse_id(request.match_info["id"])
        if (place := self._validator.home.store.locate([id]).get(id)) is None:
            pending = id in self._validator.machine.pool
            raise HttpError(
                404, f"that transaction is {'not final yet' if pending else 'unknown to this node'}"
            )
        return await self._prove(request, *place)

    async def _prove_block(self, request: web.Request) -> web.Response:
        return await self._prove(request, self._final(request.match_info["height"]), None)

    def _final(self, text: str) -> int:
        height, tip = parse_height(text), self._validator.height
        if not 1 <= height <= tip:
            raise HttpError(404, f"no block {height}: heights start at 1, and this node is at {tip}")
        return height

    async def _prove(self, request: web.Request, height: int, index: int | None) -> web.Response:
        check_query(request, "pin", "timeout")
        wait_s = timeout_seconds(request)
        if self._validator.height < self._lineage.inherited:
            raise HttpError(503, "this node is still fetching the blocks from before the refounding")
        if "pin" not in request.query:
            proof = self._prover.sealed(height, index, await self._anchor(height, wait_s))
            changes = self._validator.sets.number_at(height) - self._lineage.genesis.number
            return await self._reply(proof, max(0, changes))
        if (pin := self._final(request.query["pin"])) < height:
            raise HttpError(400, f"pin must be at least {height}, the height that is to be proven")
        if (pinned := self._prover.pinned(height, index, pin)) is None:
            raise HttpError(400, f"block {pin} is of version 1, so it proves no other. Pin a later block")
        return await self._reply(pinned, 0)

    async def _anchor(self, height: int, wait_s: float) -> Anchor:
        """Signatures are gathered only after finality, so the newest blocks may have none yet."""
        validator, deadline = self._validator, asyncio.get_running_loop().time() + wait_s
        while (anchor := validator.machine.anchor(height)) is None:
            if (left_s := deadline - asyncio.get_running_loop().time()) <= 0:
                raise HttpError(
                    504, f"block {height} is final, but too few validators signed it in {wait_s:g} s"
                )
            validator.give(WantAnchor(height))
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left_s, _ASK_AGAIN_S)):
                    if not await validator.until(lambda: validator.machine.anchor(height)):
                        raise HttpError(503, "the node is stopping")
        return anchor

    async def _reply(self, proof: Proof, changes: int) -> web.Response:
        if changes > MAX_PROOF_CHANGES:
            raise HttpError(422, _TOO_LARGE)
        while len(self._totals) <= changes and len(self._changes) <= MAX_PROOF_BYTES:
            change = self._prover.succession(self._lineage.genesis.number + len(self._totals) - 1)
            self._changes += (b"," if self._changes else b"") + msgspec.json.encode(change)
            self._totals.append((len(self._changes), self._totals[-1][1] + len(change.signatures)))
            self._last_changes.append((replace(change, members=(), signatures=()),))
            await asyncio.sleep(0)
        known = min(changes, len(self._totals) - 1)
        size, signatures = self._totals[known]
        proof = replace(completed(proof, self._last_changes[known]), changes=())
        head, tail = msgspec.json.encode(proof).removesuffix(b"]}"), b"]}\n"
        length = len(head) + size + len(tail)
        if length > MAX_PROOF_BYTES or signatures + len(proof.signatures) > MAX_PROOF_SIGNATURES:
            raise HttpError(422, _TOO_LARGE)
        if size <= _PIECE_BYTES:
            return web.Response(body=head + self._changes[:size] + tail, content_type="application/json")

        async def pieces() -> AsyncIterator[bytes]:
            """A slow reader of a large proof then holds no copy of it."""
            yield head
            for start in range(0, size, _PIECE_BYTES):
                yield bytes(self._changes[start : min(start + _PIECE_BYTES, size)])
                await asyncio.sleep(0)
            yield tail

        return web.Response(
            body=pieces(), headers={"Content-Length": str(length)}, content_type="application/json"
        )
