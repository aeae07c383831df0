"""The routes that give the validator set of any height, and change the one in force."""

import asyncio
from contextlib import suppress

from aiohttp import web
from msgspec.structs import asdict

from snowray.errors import InputError
from snowray.node.api.requests import (
    HttpError,
    check_query,
    json_response,
    parse_height,
    read_body,
    timeout_seconds,
)
from snowray.node.changes.file import MAX_FILE_BYTES, MAY_STILL_LAND, as_founder, parse_change
from snowray.node.changes.releases import release_problem
from snowray.node.validator import Node
from snowray.node.waiters import RefusedError
from snowray.protocol.proofs.document import TermsFields
from snowray.protocol.wire.messages import Change
from snowray.protocol.wire.revisions import FIRST_REVISION

MAX_CHANGES = 8
"""The most requests to change the set that a node serves at a time."""


def describe_set(validator: Node, number: int) -> dict[str, object]:
    committee, height = validator.sets.committee(number), validator.sets.began(number)
    hash = validator.home.store.hashes(height, 1)[0] if number else committee.terms.chain
    return {
        "number": number,
        "height": height,
        "hash": hash.hex(),
        "terms": TermsFields.of(committee.terms.as_stated()),
        "terms_stated": committee.terms.stated,
        "validators": [asdict(as_founder(one)) | {"key": one.key.hex()} for one in committee.members],
    }


class SetRoutes:
    def __init__(self, validator: Node) -> None:
        self._validator = validator
        self._requests = 0
        self.routes = [web.get("/validators", self._get_set), web.post("/validators", self._post_change)]

    async def _get_set(self, request: web.Request) -> web.Response:
        check_query(request, "height")
        validator, next_height = self._validator, self._validator.height + 1
        height = parse_height(request.query["height"]) if "height" in request.query else next_height
        if height > next_height:
            raise HttpError(
                404, f"the set of height {height} is not known: this node is at {validator.height}"
            )
        return json_response(describe_set(validator, validator.sets.number_at(height)))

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
            self._check_releases(change)
            await self._make_final(change, wait_s)
        finally:
            self._requests -= 1
        return json_response(describe_set(self._validator, change.replaces + 1))

    def _check_releases(self, change: Change) -> None:
        outdated = {
            key for key, link in self._validator.mesh.links.items() if link.revision == FIRST_REVISION
        }
        if problem := release_problem(self._validator.machine.committee, change, outdated):
            raise HttpError(422, problem)

    async def _make_final(self, change: Change, wait_s: float) -> None:
        validator, number = self._validator, change.replaces + 1

        def is_replaced() -> bool:
            return validator.sets.number_at(validator.height + 1) >= number

        def is_ours() -> bool:
            made = validator.sets.change(number)
            return made is not None and (made.members, made.terms) == (change.members, change.terms)

        try:
            await validator.submit_change(change)
        except RefusedError as refusal:
            if change.chain != validator.machine.committee.terms.chain or not is_replaced():
                raise HttpError(422, str(refusal)) from None
            if is_ours():
                height = validator.sets.began(number)
                raise HttpError(409, f"this change was already made, in block {height}") from None
            raise HttpError(409, f"{refusal}, so it is stale. Propose it again") from None
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                if not await validator.until(is_replaced):
                    raise HttpError(503, f"the node stopped before the change was final. {MAY_STILL_LAND}")
        if not is_replaced():
            raise HttpError(504, f"the change is not final after {wait_s:g} s. {MAY_STILL_LAND}")
        if not is_ours():
            height = validator.sets.began(number)
            raise HttpError(
                409, f"a rival change became set {number}, in block {height}. Propose this one again"
            )
