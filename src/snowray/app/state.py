"""What an application's own code sees."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar, overload

from snowray.app.interface import MAX_CODE, MAX_REFUSAL_CHARACTERS

MAX_KEY_BYTES, MAX_VALUE_BYTES = 1024, 64 * 1024

Writes = dict[bytes, bytes | None]
"""None deletes a key."""
_Default = TypeVar("_Default")


class Block(NamedTuple):
    """`time` is in milliseconds since 1970, or None on a chain whose blocks have no time."""

    height: int
    hash: bytes
    time: int | None
    proposer: bytes


class Refusal(Exception):
    """Raise it to fail a transaction and undo its writes, or to refuse a query."""

    def __init__(self, reason: str, code: int = 1) -> None:
        if type(code) is not int or not 0 < code < MAX_CODE:
            raise ValueError(f"a refusal's code must be from 1 to {MAX_CODE - 1}, not {code!r}")
        super().__init__(str(reason)[:MAX_REFUSAL_CHARACTERS].encode(errors="replace").decode())
        self.code = code


def _checked(what: str, data: bytes, most: int) -> bytes:
    if not isinstance(data, bytes):
        raise TypeError(f"a {what} must be bytes, not {type(data).__name__}")
    if len(data) > most:
        raise Refusal(f"a {what} has {len(data)} bytes, and the limit is {most}")
    return data


class State:
    """A mapping from bytes to bytes, which cannot be iterated. It is valid during one call only."""

    __slots__ = ("_read", "_writes")
    __iter__ = None

    def __init__(self, read: Callable[[bytes], bytes | None], writes: Writes) -> None:
        self._read = read
        self._writes = writes

    @overload
    def get(self, key: bytes) -> bytes | None: ...
    @overload
    def get(self, key: bytes, default: _Default) -> bytes | _Default: ...
    def get(self, key: bytes, default: object = None) -> object:
        _checked("key", key, MAX_KEY_BYTES)
        value = self._writes[key] if key in self._writes else self._read(key)
        return default if value is None else value

    def __getitem__(self, key: bytes) -> bytes:
        if (value := self.get(key)) is None:
            raise KeyError(key)
        return value

    def __contains__(self, key: bytes) -> bool:
        return self.get(key) is not None

    def __setitem__(self, key: bytes, value: bytes) -> None:
        self._writes[_checked("key", key, MAX_KEY_BYTES)] = _checked("value", value, MAX_VALUE_BYTES)

    def __delitem__(self, key: bytes) -> None:
        """Deleting an absent key does nothing."""
        self._writes[_checked("key", key, MAX_KEY_BYTES)] = None
