"""What every route needs to read a request and to answer it."""

import asyncio
import re

import msgspec
from aiohttp import web

DEFAULT_TIMEOUT_S, MAX_TIMEOUT_S = 30, 300
BODY_TIMEOUT_S = 30
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class HttpError(Exception):
    """Answered with this status, and a JSON body that has the message as `error`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def json_response(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value) + b"\n"
    return web.Response(
        body=body, status=status, headers=_HEADERS.get(status), content_type="application/json"
    )


def parse_height(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise HttpError(400, "a height is a whole number of at most 18 digits")
    return int(text)


def parse_id(text: str) -> bytes:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text):
        raise HttpError(400, "an id is the SHA-256 of the transaction, as 64 hexadecimal digits")
    return bytes.fromhex(text)


def check_query(request: web.Request, *known: str) -> None:
    for name in request.query:
        if name not in known:
            raise HttpError(400, f"this route takes {' and '.join(known) or 'no query'}, not {name[:50]!r}")


def wait_seconds(request: web.Request) -> float:
    """From `wait` and `timeout`, the only query that it allows. 0 for a request that does not wait."""
    check_query(request, "wait", "timeout")
    wait = request.query.get("wait", "true").lower()
    if wait not in ("true", "1", "false", "0"):
        raise HttpError(400, "wait is true or false")
    timeout = timeout_seconds(request)
    return timeout if wait in ("true", "1") else 0


def timeout_seconds(request: web.Request) -> float:
    try:
        timeout = float(request.query.get("timeout", DEFAULT_TIMEOUT_S))
    except ValueError:
        timeout = 0
    if not 0 < timeout <= MAX_TIMEOUT_S:
        raise HttpError(400, f"timeout is a number of seconds, above 0 and at most {MAX_TIMEOUT_S}")
    return timeout


async def read_body(request: web.Request, limit: int, what: str) -> bytes:
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise HttpError(415, "send the body without a Content-Encoding")
    body, content = bytearray(), request.content
    try:
        if content.is_eof():
            body += content.read_nowait()
        elif (request.content_length or 0) <= limit:
            async with asyncio.timeout(BODY_TIMEOUT_S):
                while len(body) <= limit and (chunk := await content.readany()):
                    body += chunk
    except TimeoutError:
        raise HttpError(408, f"the body did not arrive in {BODY_TIMEOUT_S} s") from None
    except web.RequestPayloadError:
        raise HttpError(400, "the body is malformed") from None
    if max(len(body), request.content_length or 0) > limit:
        raise HttpError(413, f"{what} is at most {limit:,} bytes")
    return bytes(body)
