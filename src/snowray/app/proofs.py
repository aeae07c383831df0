"""Checking an answer against a state's hash. The client imports this, so it uses no database or server."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec

from snowray.app.hashes import (
    BRANCH_BYTES,
    BUCKET_KEYS,
    HASH_BYTES,
    LEAF_BYTES,
    branch_hash,
    bucket_hash,
    child,
    digest,
)
from snowray.app.interface import Answer
from snowray.app.state import Refusal, State
from snowray.protocol.proofs.document import ProofError

MAX_PROVEN_KEYS = 100

Query = Callable[[State, Any], object]
_Branch = Annotated[bytes, msgspec.Meta(min_length=BRANCH_BYTES, max_length=BRANCH_BYTES)]


class Read(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A key, its value or None, and the nodes from the root down to where it is or would be."""

    key: bytes
    value: bytes | None
    branches: Annotated[list[_Branch], msgspec.Meta(max_length=2 * HASH_BYTES)]
    bucket: Annotated[bytes, msgspec.Meta(max_length=BUCKET_KEYS * LEAF_BYTES)]


class StateProof(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal["snowray-state-1"]
    reads: Annotated[list[Read], msgspec.Meta(max_length=MAX_PROVEN_KEYS)]


class Keys(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The query that every application of the library answers, with a list of values and nulls."""

    keys: Annotated[list[bytes], msgspec.Meta(min_length=1, max_length=MAX_PROVEN_KEYS)]


def query_for(request: object, own: Query | None) -> Query | None:
    """An object whose only field is `keys` is the library's to answer, and all else the application's."""
    return _values if isinstance(request, dict) and request.keys() == {"keys"} else own


def _values(state: State, request: object) -> list[bytes | None]:
    try:
        return [state.get(key) for key in msgspec.convert(request, Keys).keys]
    except msgspec.ValidationError as error:
        raise Refusal(str(error)) from None


def _holds(read: Read, expected: bytes) -> bool:
    path, bucket = digest(read.key), read.bucket
    for children, digit in zip(read.branches, path.hex(), strict=False):
        if branch_hash(children) != expected:
            return False
        expected = child(children, digit)
    leaves = (bucket[start : start + LEAF_BYTES] for start in range(0, len(bucket), LEAF_BYTES))
    claimed = [] if read.value is None else [path + digest(read.value)]
    return bucket_hash(bucket) == expected and [leaf for leaf in leaves if leaf.startswith(path)] == claimed


def _proven(proof: object, state: bytes) -> dict[bytes, bytes | None]:
    if proof is None:
        raise ProofError("the answer has no proof")
    try:
        reads = msgspec.convert(proof, StateProof).reads
    except msgspec.ValidationError as error:
        raise ProofError(f"the answer's proof is not in the format snowray-state-1: {error}") from None
    for read in reads:
        if not _holds(read, state):
            raise ProofError(f"the proof of key {read.key[:80]!r} does not lead to the state {state.hex()}")
    return {read.key: read.value for read in reads}


def _as_json(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def _is_same(one: object, other: object) -> bool:
    """As JSON, in which true is not 1."""
    return msgspec.json.encode(one, order="sorted") == msgspec.json.encode(other, order="sorted")


def check_answer(request: object, answer: Answer, state: bytes, query: Query | None = None) -> Any:
    """The answer to `request`, worked out again from the proven keys alone. Raises `ProofError`.

    The caller passes the request that it sent, never one that came back, and must have proven that `state`
    is the hash at `answer.height`. A request for `keys` gives a list of bytes and Nones. Any other needs the
    application's own `query` method, since proven keys say nothing of what was computed from them.
    """
    request = _as_json(request)
    if (function := query_for(request, query)) is None:
        raise ProofError("only a query for `keys` can be checked without the application's `query` method")
    values = _proven(answer.proof, state)
    missing: list[bytes] = []

    def read(key: bytes) -> bytes | None:
        # Noted and not raised, since the application's code could catch that.
        if key not in values:
            missing.append(key)
        return values.get(key)

    try:
        own = function(State(read, {}), request)
    except Exception as error:
        if not missing:
            raise ProofError(f"the query has no answer in the proven state: {error!r}") from error
    if missing:
        raise ProofError(f"the proof leaves out key {missing[0][:80]!r}, which the query reads")
    if not _is_same(_as_json(own), answer.answer):
        raise ProofError("the answer is not the one that the proven keys give")
    return own
