"""The calls that a node makes to an application in any language, with their bodies and limits.

Bodies are JSON, with bytes in base64 and hashes in lower-case hex. Unknown fields are ignored. A call that
fails has a status of 400 or more, may have a `Problem` as its body, and changes nothing. 404 declines a call.

    GET  /info                           -> Info
    POST /init     Init                  -> Opened
    POST /execute  Execute               -> Executed
    POST /check    Check                 -> Checked
    POST /query    any JSON              -> Answer
    GET  /results?height=H               -> Executed, as /execute answered for H
    GET  /snapshot                       -> opaque bytes, with the two headers below and a Content-Length
    POST /restore?height=H&state=HASH    those bytes -> Info, or 422 if they are not of that state
"""

from typing import Annotated, Any

from msgspec import Meta, Struct

MAX_BODY_BYTES = 32 * 1024 * 1024
"""Of any JSON body, in either direction. A snapshot has no limit."""
MAX_QUERY_BYTES = 256 * 1024
MAX_RESULT_BYTES = 4096
MAX_CODE = 2**32 - 1
MAX_REFUSAL_CHARACTERS = 200
"""A longer refusal is cut."""

HEIGHT_HEADER, STATE_HEADER = "Snapshot-Height", "Snapshot-State"

Hash = Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64)]
Height = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Info(Struct, frozen=True):
    """`height` is None before /init, and then `state` means nothing. It is 0 for the opening state."""

    height: Height | None
    state: Hash | None = None

    def __post_init__(self) -> None:
        if self.height is not None and self.state is None:
            raise ValueError("a `height` needs a `state`")


class Init(Struct, frozen=True):
    chain: Hash
    app_state: Any = None


class Opened(Struct, frozen=True):
    state: Hash


class Execute(Struct, frozen=True):
    height: Height
    hash: Hash
    time: int | None
    """Whole milliseconds since 1970, or None for a block of ray-async."""
    proposer: Hash
    """The proposer's public key."""
    transactions: list[bytes]


class Result(Struct, frozen=True, gc=False):
    code: Annotated[int, Meta(ge=0, le=MAX_CODE)]
    data: Annotated[bytes, Meta(max_length=MAX_RESULT_BYTES)] = b""


class Executed(Struct, frozen=True, omit_defaults=True):
    results: list[Result]
    """The caller checks that there is one for each transaction."""
    state: Hash
    retain: Height | None = None
    """The oldest height that the node must keep. None says that this height is safely on disk."""


class Check(Struct, frozen=True):
    transactions: list[bytes]


Checked = list[str | None]
"""For each transaction, the reason to refuse it, or None."""


class Answer(Struct, frozen=True, omit_defaults=True):
    """Of the state after block `height`, whose hash /execute reported for that same height."""

    answer: Any
    height: Height
    proof: Any = None
    """In any format. `snowray.app.proofs` checks the library's."""


class Problem(Struct, frozen=True):
    error: str
