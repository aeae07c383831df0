"""The `app_state` of a genesis: any JSON value, in one spelling that is the same on every node."""

import json

from snowray.errors import InputError

NO_STATE = b"null"
MAX_DEPTH = 64


def canonical_state(text: bytes) -> bytes:
    """ASCII with sorted keys and no spaces. Give an application this, so that all see keys in one order.

    Whole numbers stay exact, and any other number becomes the nearest float.

    >>> canonical_state('{"b": [1, 1.50], "a": "é"}'.encode())
    b'{"a":"\\\\u00e9","b":[1,1.5]}'
    """
    try:
        value = json.loads(text.decode("utf-8-sig"), object_pairs_hook=_object)
        _check_depth(value)
        # An application's parser may refuse half of a surrogate pair.
        json.dumps(value, ensure_ascii=False).encode()
        return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()
    except RecursionError:
        raise InputError(f"app_state is nested more than {MAX_DEPTH} deep") from None
    except ValueError as error:
        raise InputError(f"app_state is not usable JSON: {error}") from None


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"an object has the key {key[:60]!r} twice")
        found[key] = value
    return found


def _check_depth(value: object, depth: int = 1) -> None:
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise RecursionError
        for part in value.values() if isinstance(value, dict) else value:
            _check_depth(part, depth + 1)
