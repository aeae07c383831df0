"""One JSON-RPC call to the P-Chain API of the user's own node."""

import asyncio
from urllib.parse import SplitResult, urlsplit

import aiohttp

from snowray.errors import InputError
from snowray.inputs.text import without_secrets

TIMEOUT_SECONDS = 15.0
MAX_REPLY_BYTES = 64 * 2**20

_ADVICE = {
    401: "The node wants credentials: put them in the URL, or save its reply and pass the file.",
    403: "A node refuses host names that are not in its --http-allowed-hosts: try its IP address.",
    404: "Give the address of avalanchego's HTTP API, whose port is 9650 by default.",
    429: "Wait and try again, or save one reply and pass the file.",
    503: "The node may still be bootstrapping the P-Chain.",
}


def _endpoint(url: str) -> SplitResult:
    """The P-Chain API of the node at `url`, which may name any of its other APIs."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("a node's URL is http:// or https://, its host, and a port from 1 to 65535")
    prefix = f"{parts.path}/".partition("/ext/")[0].rstrip("/")
    return parts._replace(path=f"{prefix}/ext/bc/P", fragment="")


async def _post(url: str, body: object, source: str) -> bytes:
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)) as session,
        session.post(url, json=body, allow_redirects=False) as response,
    ):
        if response.status != 200:
            moved = "Redirects are not followed: give the final URL." if response.status // 100 == 3 else ""
            advice = _ADVICE.get(response.status, moved)
            raise InputError(f"{source}: the answer was HTTP {response.status}. {advice}".strip())
        reply = bytearray()
        async for chunk in response.content.iter_chunked(2**16):
            reply += chunk
            if len(reply) > MAX_REPLY_BYTES:
                raise InputError(f"{source}: the reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB")
        return bytes(reply)


def call_p_chain(url: str, method: str, parameters: dict[str, str]) -> tuple[str, str]:
    """The reply's text, and a name for the node that leaves out any password or token in `url`."""
    endpoint = _endpoint(url)
    source = without_secrets(endpoint.geturl())
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
    try:
        reply = asyncio.run(_post(endpoint.geturl(), body, source))
    except TimeoutError:
        raise InputError(f"{source}: timed out, with no full reply in {TIMEOUT_SECONDS:g} s") from None
    except aiohttp.ClientSSLError as error:
        raise InputError(f"{source}: TLS failed ({error.os_error}). Does it serve http://?") from None
    except aiohttp.ClientConnectorError as error:
        raise InputError(f"{source}: cannot connect ({error.strerror}). Is the node running there?") from None
    except (aiohttp.ClientError, UnicodeError) as error:
        raise InputError(f"{source}: no usable HTTP reply ({type(error).__name__}). {_ADVICE[404]}") from None
    return reply.decode("utf-8", errors="replace"), source
