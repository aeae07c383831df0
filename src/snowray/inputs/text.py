"""A file or standard input as lines of text, in constant memory."""

import gzip
import io
import re
import sys
import unicodedata
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from snowray.errors import InputError

STANDARD_INPUT = "-"
MAX_LINE = 1_000_000
_SHOWN = 60


def source_name(source: str) -> str:
    return "standard input" if source == STANDARD_INPUT else source


def line_error(source: str, line: int, problem: str) -> InputError:
    return InputError(f"{source_name(source)}, line {line}: {problem}")


def quoted(text: str) -> str:
    """A user's value for a message, cut short if it is long."""
    return repr(text if len(text) <= _SHOWN else text[:_SHOWN] + "...")


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few of some names, for a message."""
    shown = ", ".join(name if len(name) <= 200 else name[:200] + "..." for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def without_secrets(text: str) -> str:
    """A URL as only its scheme, host and port, since the rest can hold a password or a token."""
    return re.sub(r"(?is)(https?://)(?:[^/]*@)?([^/?#]*).*", r"\1\2", text)


def loosely(name: str) -> str:
    """What is left of a name without the ways in which one person types it twice."""
    return unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".")


def read_small(path: str | Path, limit: int, what: str) -> bytes:
    """All of a file that holds at most `limit` bytes. `what` names its kind for the error: "a config"."""
    with Path(path).open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise InputError(f"{path}: it is over the limit of {limit:,} bytes for {what}")
    return content


class CutShortError(InputError):
    """A compressed file ends early. The lines before the cut were good."""


class _Watched(io.BufferedIOBase):
    """A stream that says when its reader has caught up with its writer."""

    def __init__(self, stream: Any, caught_up: Callable[[], None]) -> None:
        self._stream = stream
        self._caught_up = caught_up
        self._drained = False

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1) -> bytes:
        if self._drained:
            self._caught_up()
        data: bytes = self._stream.read1(size)
        self._drained = len(data) < size
        return data


def read_lines(source: str, caught_up: Callable[[], None] | None = None) -> Iterator[str]:
    """Each line as soon as it arrives, as UTF-8. A line longer than `MAX_LINE` comes in pieces.

    `caught_up` is called when all that has arrived is used, before waiting for more.
    """
    with nullcontext(sys.stdin.buffer) if source == STANDARD_INPUT else Path(source).open("rb") as stored:
        raw: Any = gzip.GzipFile(fileobj=stored) if source.lower().endswith(".gz") else stored
        if caught_up:
            raw = _Watched(raw, caught_up)
        text = io.TextIOWrapper(raw, encoding="utf-8-sig", errors="backslashreplace")
        try:
            while line := text.readline(MAX_LINE):
                yield line
        except EOFError:
            raise CutShortError(f"{source}: the compressed data ends early") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{source} is damaged, or is not a gzip file: {error}") from None
        finally:
            if not text.closed:
                text.detach()


def without_fences(text: str) -> str:
    """The text with any code fence left blank, as when it was copied from a chat or a report."""
    return re.sub(r"(?m)^```.*", "", text) if "```" in text else text


def whole_lines(source: str, lines: Iterator[str]) -> Iterator[str]:
    """The same lines, for a format in which one that is too long is an error. A code fence is left blank."""
    for number, line in enumerate(lines, 1):
        if len(line) >= MAX_LINE:
            raise line_error(source, number, f"the line is over the limit of {MAX_LINE:,} characters")
        yield "\n" if line.startswith("```") else line
