"""Values as a node's Go libraries convert them. Each function gives None for what they do not take."""

import hashlib
import re
from decimal import Decimal
from typing import Any

INT64 = range(-(2**63), 2**63)
UINT64 = range(2**64)

_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "µs": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_SPAN = re.compile(r"([0-9]{1,19}(?:\.[0-9]{0,19})?|\.[0-9]{1,19})(ns|us|µs|ms|s|m|h)")
_INTEGER = re.compile(r"([-+]?[0-9][0-9A-Fa-fxXoO_]{0,70})(?:\.0*)?")
_BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "False", "FALSE"), False
)
_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_NODE_ID = re.compile(rf"NodeID-([{_BASE58}]{{24,33}})")


def integer(raw: Any) -> int | None:
    """A flag may have its number in quotes. A leading zero means octal, and 0x hexadecimal."""
    if not (found := _INTEGER.fullmatch(str(raw))):
        return None
    try:
        number = int(found[1], 8 if re.match(r"[-+]?0[0-9_]", found[1]) else 0)
    except ValueError:
        return None
    return number if number in INT64 else None


def duration(raw: Any, *, needs_unit: bool) -> int | None:
    """In nanoseconds, which is also the unit of a bare number."""
    text = str(raw)
    if text and not _SPAN.sub("", text):
        return int(sum(Decimal(count) * _NANOSECONDS[unit] for count, unit in _SPAN.findall(text)))
    return None if needs_unit else integer(raw)


def boolean(raw: Any) -> bool | None:
    return _BOOLEANS.get(str(raw))


def is_node_id(raw: Any) -> bool:
    """Twenty bytes in base 58, followed by the last four bytes of their SHA-256."""
    if not (isinstance(raw, str) and (found := _NODE_ID.fullmatch(raw))):
        return False
    number = 0
    for digit in found[1]:
        number = number * 58 + _BASE58.index(digit)
    zeros = len(found[1]) - len(found[1].lstrip("1"))
    decoded = bytes(zeros) + number.to_bytes((number.bit_length() + 7) // 8)
    return len(decoded) == 24 and hashlib.sha256(decoded[:20]).digest()[-4:] == decoded[20:]
