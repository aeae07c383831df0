"""The routes that prove a block or a transaction final, and a result or a state."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec
from aiohttp import web
from msgspec.structs import replace

from snowray.node.api.application import trusted
from snowray.node.api.requests import HttpError, check_query, parse_height, parse_id, timeout_seconds
from snowray.node.validator import Node
from snowray.protocol.chain.outcomes import Result, state_anchor
from snowray.protocol.host import Event, WantAnchor, WantBlock, WantState
from snowray.protocol.proofs.document import (
    MAX_PROOF_BYTES,
    MAX_PROOF_CHANGES,
    MAX_PROOF_SIGNATURES,
    Proof,
    Succession,
)
from snowray.protocol.proofs.proving import Prover, completed

_ASK_AGAIN_S = 1
_Anchor = TypeVar("_Anchor")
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
            web.get("/state/{height}/proof", self._prove_state),
        ]

    async def _prove_transaction(self, request: web.Request) -> web.Response:
        check_query(request, "pin", "timeout", "result")
        id = parse_id(request.match_info["id"])
        if (place := self._validator.home.store.locate([id]).get(id)) is None:
            pending = id in self._validator.machine.pool
            raise HttpError(
                404, f"that transaction is {'not final yet' if pending else 'unknown to this node'}"
            )
        if (result := request.query.get("result", "true").lower()) not in ("true", "1", "false", "0"):
            raise HttpError(400, "result is true or false")
        if self._validator.application is None or result in ("false", "0") or "pin" in request.query:
            return await self._prove(request, *place)
        return await self._prove_executed(request, *place)

    async def _prove_state(self, request: web.Request) -> web.Response:
        check_query(request, "timeout")
        return await self._prove_executed(request, self._final(request.match_info["height"]), None)

    async def _prove_block(self, request: web.Request) -> web.Response:
        check_query(request, "pin", "timeout")
        return await self._prove(request, self._final(request.match_info["height"]), None)

    def _final(self, text: str) -> int:
        height, tip = parse_height(text), self._validator.height
        if not 1 <= height <= tip:
            raise HttpError(404, f"no block {height}: heights start at 1, and this node is at {tip}")
        return height

    async def _prove(self, request: web.Request, height: int, index: int | None) -> web.Response:
        wait_s = timeout_seconds(request)
        if self._validator.height < self._lineage.inherited:
            raise HttpError(503, "this node is still fetching the blocks from before the refounding")
        if "pin" not in request.query:
            # Signatures are gathered only after finality, so the newest blocks may have none yet.
            anchor = await self._gathered(
                lambda: self._validator.machine.anchor(height), WantAnchor(height), wait_s
            )
            if anchor is None:
                raise HttpError(
                    504, f"block {height} is final, but too few validators signed it in {wait_s:g} s"
                )
            return await self._reply(self._prover.sealed(height, index, anchor), self._changes_before(height))
        if (pin := self._final(request.query["pin"])) < height:
            raise HttpError(400, f"pin must be at least {height}, the height that is to be proven")
        if (pinned := self._prover.pinned(height, index, pin)) is None:
            raise HttpError(400, f"block {pin} is of version 1, so it proves no other. Pin a later block")
        return await self._reply(pinned, 0)

    def _changes_before(self, height: int) -> int:
        return max(0, self._validator.sets.number_at(height) - self._lineage.genesis.number)

    async def _prove_executed(self, request: web.Request, height: int, index: int | None) -> web.Response:
        validator, wait_s = self._validator, timeout_seconds(request)
        application, hint = (
            trusted(validator),
            "" if index is None else ". For finality alone, add ?result=false",
        )
        store, states = application.results, application.states

        def results() -> Sequence[Result]:
            found = () if index is None or height > store.height else store.results(height)
            if found is None or height < store.first:
                raise HttpError(410, f"this node took a snapshot after block {height}. Ask another{hint}")
            return found

        results()
        if validator.height == self._lineage.inherited:
            # The set of a refounded chain signs only its own heights.
            validator.give(WantBlock())
        anchor = await self._gathered(
            lambda: state_anchor(store, states.seal, height), WantState(height), wait_s
        )
        trusted(validator)
        if anchor is None:
            reason = (
                "too few validators signed its state" if height <= store.height else "it was not executed"
            )
            raise HttpError(504, f"block {height} is final, but {reason} in {wait_s:g} s{hint}")
        if (proof := self._prover.executed(anchor, index, results())) is None:
            raise HttpError(
                503, f"the last block is of version 1, and proves no other. Send a transaction{hint}"
            )
        return await self._reply(proof, self._changes_before(anchor.seal.height))

    async def _gathered(
        self, find: Callable[[], _Anchor | None], want: Event, wait_s: float
    ) -> _Anchor | None:
        validator, deadline = self._validator, asyncio.get_running_loop().time() + wait_s
        while (anchor := find()) is None and (left_s := deadline - asyncio.get_running_loop().time()) > 0:
            validator.give(want)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left_s, _ASK_AGAIN_S)):
                    if not await validator.until(find):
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
