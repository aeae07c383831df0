"""The routes that give the validator set in force, and change it."""

import asyncio
from contextlib import suppress

from aiohttp import web
from msgspec.structs import asdict

from snowray.errors import InputError
from snowray.node.api.requests import HttpError, check_query, json_response, read_body, timeout_seconds
from snowray.node.changes.file import MAX_FILE_BYTES, MAY_STILL_LAND, as_founder, parse_change
from snowray.node.validator import Node
from snowray.node.waiters import RefusedError
from snowray.protocol.wire.messages import Change, Member

MAX_CHANGES = 8
"""The most requests to change the set that a node serves at a time."""


class SetRoutes:
    def __init__(self, validator: Node) -> None:
        self._validator = validator
        self._requests = 0
        self.routes = [web.get("/validators", self._get_set), web.post("/validators", self._post_change)]

    def _set(self, number: int) -> tuple[int, tuple[Member, ...]]:
        """The height of the block that put it in force, and its members."""
        home = self._validator.home
        height = home.store.changes()[number - 1] if number else 0
        change = home.store.block(height).change if number else None
        return height, home.charter.committee.members if change is None else change.members

    def _describe(self, number: int) -> web.Response:
        home = self._validator.home
        height, members = self._set(number)
        hash = home.store.hashes(height, 1)[0] if number else home.charter.committee.terms.chain
        validators = [asdict(as_founder(one)) | {"key": one.key.hex()} for one in members]
        return json_response(
            {"number": number, "height": height, "hash": hash.hex(), "validators": validators}
        )

    async def _get_set(self, request: web.Request) -> web.Response:
        check_query(request)
        return self._describe(len(self._validator.home.store.changes()))

    async def _post_change(self, request: web.Request) -> web.Response:
        check_query(request, "timeout")
        wait_s = timeout_seconds(request)
        if self._requests >= MAX_CHANGES:
            raise HttpError(429, f"this node serves {MAX_CHANGES} changes at a time. Try again")
        self._requests += 1
        try:
            body = await read_body(request, MAX_FILE_BYTES, "a change")
            try:
                # Checking 2,000 certificates takes long enough to make votes late.
                change = await asyncio.to_thread(parse_change, body)
            except InputError as error:
                raise HttpError(400, str(error)) from None
            await self._make_final(change, wait_s)
        finally:
            self._requests -= 1
        return self._describe(change.replaces + 1)

    async def _make_final(self, change: Change, wait_s: float) -> None:
        validator, number = self._validator, change.replaces + 1

        def is_replaced() -> bool:
            return validator.sets.number_at(validator.height + 1) >= number

        try:
            await validator.submit_change(change)
        except RefusedError as refusal:
            if change.chain != validator.machine.committee.terms.chain or not is_replaced():
                raise HttpError(422, str(refusal)) from None
            height, members = self._set(number)
            if members == change.members:
                raise HttpError(409, f"this change was already made, in block {height}") from None
            raise HttpError(409, f"{refusal}, so it is stale. Propose it again") from None
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                if not await validator.until(is_replaced):
                    raise HttpError(503, f"the node stopped before the change was final. {MAY_STILL_LAND}")
        if not is_replaced():
            raise HttpError(504, f"the change is not final after {wait_s:g} s. {MAY_STILL_LAND}")
        height, members = self._set(number)
        if members != change.members:
            raise HttpError(
                409, f"a rival change became set {number}, in block {height}. Propose this one again"
            )
