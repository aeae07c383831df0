"""JSON as configs and API replies hold it: exact numbers, and no repeated key lost."""

import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import Any, TypeVar

from snowray.errors import InputError
from snowray.inputs.table import HEADER_WITHIN
from snowray.inputs.text import read_lines, source_name, without_fences

MAX_JSON = 256_000_000
_JSON_START = re.compile(r"""\s*(\{|\[\s*([-\d{\["\]]|$))""")
_LONGEST_QUOTE = 60
# JSON can spell half of a surrogate pair, which no terminal or file can hold. Go reads it as U+FFFD.
_ESCAPE = re.compile(r"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE)
_VALUE = re.compile(r"\S")
_Parsed = TypeVar("_Parsed")


class Repeating(dict[str, Any]):
    """A JSON object that repeats a key. `pairs` has every member, in order."""

    pairs: list[tuple[str, Any]]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    plain = dict(pairs)
    if len(plain) == len(pairs):
        return plain
    repeating = Repeating(plain)
    repeating.pairs = pairs
    return repeating


def members(value: dict[str, Any]) -> list[tuple[str, Any]]:
    """An object's members in order, repeats included."""
    return value.pairs if isinstance(value, Repeating) else list(value.items())


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number in JSON")


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=_no_constant, object_pairs_hook=_object)


def json_or_lines(source: str) -> str | Iterator[str]:
    """All of a file's text if it is JSON, and otherwise its lines as they come."""
    rest = read_lines(source)
    top = list(islice(rest, HEADER_WITHIN))
    lines = chain(top, rest)
    first = next((line for line in top if without_fences(line).strip()), None)
    if first is None or not (_JSON_START.match(first) or source.lower().endswith(".json")):
        return lines
    pieces, size = [], 0
    for line in lines:
        pieces.append(line)
        size += len(line)
        if size > MAX_JSON:
            raise InputError(f"{source_name(source)} is over the limit of {MAX_JSON:,} characters of JSON")
    return without_fences("".join(pieces))


def parse_json(text: str, source: str) -> Any:
    """A number with a point or an exponent comes back as a `Decimal`."""
    return _parse(text, source, _DECODER.decode)


def parse_json_values(text: str, source: str) -> list[Any]:
    """Every value of a text that may hold several, as JSON Lines and replies appended to one file do."""

    def decode(text: str) -> list[Any]:
        values, end = [], 0
        while start := _VALUE.search(text, end):
            value, end = _DECODER.raw_decode(text, start.start())
            values.append(value)
        return values

    return _parse(text, source, decode)


def _parse(text: str, source: str, decode: Callable[[str], _Parsed]) -> _Parsed:
    if not text.strip():
        raise InputError(f"{source}: it is empty")
    text = _ESCAPE.sub(lambda escape: "\\ufffd" if escape[1] else escape[0], text)
    try:
        return decode(text)
    except json.JSONDecodeError as error:
        place = f"{source}, line {error.lineno}, column {error.colno}"
        raise InputError(f"{place}: not valid JSON ({error.msg.lower()})") from None
    except RecursionError:
        raise InputError(f"{source}: the JSON is nested too deeply") from None
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"{source}: a number in it cannot be read ({str(error)[:_LONGEST_QUOTE]})") from None


def quote(value: object) -> str:
    """A value as its file spells it, short enough for a message."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
