"""A node's lines out of the JSON in which Docker's json-file driver and `journalctl -o json` wrap them."""

import json
from collections.abc import Iterable, Iterator

from snowray.inputs.text import MAX_LINE

# Its pieces are 16 KB, which is at least this many characters.
_DOCKER_PIECE = 4096


def _opened(line: str) -> tuple[str, str | None] | None:
    """The text inside, with its stream if Docker's. None if the line is no envelope, or is cut."""
    if not line.startswith("{") or not ('"log"' in line or '"MESSAGE"' in line):
        return None
    try:
        envelope = json.loads(line)
        if isinstance(text := envelope.get("log"), str) and "msg" not in envelope:
            return text, "stderr" if envelope.get("stream") == "stderr" else "stdout"
        text = envelope["MESSAGE"]
        # journald writes a line that has colour as a list of its bytes.
        text = bytes(text).decode(errors="backslashreplace") if isinstance(text, list) else text
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return (text, None) if isinstance(text, str) else None


def unwrap(line: str) -> str:
    """What the node wrote. Any line that is not an envelope is returned as it is."""
    opened = _opened(line)
    return opened[0] if opened else line


def unwrapped(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each of the node's lines, with its number in the file. Docker splits one of over 16 KB into pieces."""
    begun: dict[str, str] = {}
    number = 0
    for number, line in enumerate(lines, 1):
        if line[:1] == "{" and (opened := _opened(line)):
            line, stream = opened
            if stream:
                line = begun.pop(stream, "") + line
                if len(opened[0]) >= _DOCKER_PIECE and not line.endswith("\n") and len(line) < MAX_LINE:
                    begun[stream] = line
                    continue
        yield number, line
    for line in begun.values():
        yield number, line
