"""The route that asks the application, and what other routes need of it."""

import msgspec
from aiohttp import web

from snowray.app.interface import MAX_QUERY_BYTES, Result
from snowray.node.api.requests import (
    HttpError,
    check_query,
    json_response,
    parse_height,
    read_body,
    timeout_seconds,
)
from snowray.node.application.calls import CLIENT_S, ApplicationError
from snowray.node.application.executor import Executor
from snowray.node.validator import Node
from snowray.node.waiters import Places
from snowray.protocol.host import WantBlock

MAX_QUERIES = 64


def trusted(validator: Node) -> Executor:
    """The application, if what it says may be passed on."""
    if (application := validator.application) is None:
        raise HttpError(404, "this node runs no application")
    if (divergence := application.divergence()) is not None:
        raise HttpError(503, f"{divergence}. Ask another node")
    return application


def results_at(application: Executor, places: Places) -> dict[bytes, Result]:
    """By id, of those that are executed and not from before a snapshot."""
    by_height = {
        height: application.results.results(height) for height in {one[0] for one in places.values()}
    }
    return {id: some[index] for id, (height, index) in places.items() if (some := by_height[height])}


class ApplicationRoutes:
    def __init__(self, validator: Node) -> None:
        self._validator = validator
        self._queries = 0
        self.routes = [web.post("/query", self._post_query)]

    async def _post_query(self, request: web.Request) -> web.Response:
        check_query(request, "min_height", "timeout")
        least, wait_s = parse_height(request.query.get("min_height", "0")), timeout_seconds(request)
        application = trusted(self._validator)
        if self._queries >= MAX_QUERIES:
            raise HttpError(429, f"this node serves {MAX_QUERIES} queries at a time. Try again")
        self._queries += 1
        try:
            body = await read_body(request, MAX_QUERY_BYTES, "a query")
            try:
                msgspec.json.decode(body, type=msgspec.Raw)
            except (msgspec.DecodeError, RecursionError) as error:
                raise HttpError(400, f"a query is JSON: {str(error)[:200]}") from None
            if least == 1 and not self._validator.height:
                # Only a block's state can be sealed, and the opening balances must be provable too.
                self._validator.give(WantBlock())
            await self._reach(application, least, wait_s)
            reply = await application.calls.query(body)
            if reply.height < least:
                raise HttpError(503, f"the application answered for height {reply.height}. Try again")
            # It may have committed a block whose answer is still on its way to us.
            await self._reach(application, reply.height, min(wait_s, CLIENT_S))
        except ApplicationError as error:
            if error.is_declined:
                raise HttpError(404, "the application takes no queries") from None
            if error.status is not None and 400 <= error.status < 500:
                raise HttpError(400, f"the application refuses the query: {error.reason}") from None
            self._validator.mesh.complain("query", str(error))
            raise HttpError(503, str(error)) from None
        finally:
            self._queries -= 1
        return json_response(reply)

    async def _reach(self, application: Executor, height: int, wait_s: float) -> None:
        reached = await application.until(
            lambda: application.trouble is None and application.height >= height, wait_s
        )
        trusted(self._validator)
        if not reached:
            late = f"the application has executed height {application.height}, and not {height}"
            raise HttpError(504 if application.trouble is None else 503, application.trouble or late)
