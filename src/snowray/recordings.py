"""What `replay` was given: polls, a node's logs or its scrapes, told apart by their content."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from snowray.audit.records.logs import POLL_FINISHED, log_time
from snowray.audit.records.scrapes import SCRAPE_LINE
from snowray.design.replay.polls import AGREE
from snowray.errors import InputError
from snowray.inputs.table import HEADER_WITHIN, header_separator
from snowray.inputs.text import STANDARD_INPUT, CutShortError, read_lines, source_name
from snowray.inputs.workbook import is_workbook

Kind = Literal["polls", "log", "scrape"]

TOLD_WITHIN = 100_000
_JSON_POLL = re.compile(r'\s*\{.*"agree\w*"\s*:', re.IGNORECASE)
_LOG_NAME = re.compile(r"\.log(\.|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Recording:
    source: str
    kind: Kind | None
    lines: Iterator[str]
    began: str | None = None
    """The time of a log's first record."""


def open_recordings(sources: Sequence[str], caught_up: Callable[[], None]) -> tuple[Kind, list[Recording]]:
    """Their one kind, and the recordings, with logs oldest first. A folder stands for its logs.

    `caught_up` is called whenever standard input has nothing more for now.
    """
    found = [_open(source, caught_up) for source in _files(sources)]
    kinds = {recording.kind: source_name(recording.source) for recording in found if recording.kind}
    if len(kinds) > 1:
        said = {"polls": "holds polls", "log": "is a node's log", "scrape": "is a scrape"}
        raise InputError(
            " and ".join(f"{name} {said[kind]}" for kind, name in kinds.items())
            + ". Replay one kind at a time"
        )
    if not kinds and len(found) > 1:
        raise InputError(
            f"{source_name(found[0].source)} is not UTF-8 text that holds polls, a node's log or a scrape, "
            "and nor is any other of these files"
        )
    kind: Kind = next(iter(kinds), "polls")
    if kind == "polls" and len(found) > 1:
        raise InputError("replay takes one file of polls. Join several with cat, and pass - for the stream")
    if kind == "scrape" and len(found) != 2:
        raise InputError(
            f"a scrape holds totals since the node started, so replay needs two, not {len(found)}. "
            "Save /ext/metrics twice, a few minutes apart, and pass the earlier one first"
        )
    if kind == "log":
        distinct = {Path(log.source).resolve(): log for log in found}
        return kind, _oldest_first(list(distinct.values()))
    return kind, found


def _files(sources: Sequence[str]) -> Iterator[str]:
    if sources.count(STANDARD_INPUT) > 1:
        raise InputError("standard input can be read only once")
    for source in sources:
        if source == STANDARD_INPUT or not Path(source).is_dir():
            yield source
            continue
        logs = sorted(
            path for path in Path(source).iterdir() if _LOG_NAME.search(path.name) and path.is_file()
        )
        if not logs:
            raise InputError(f"{source} is a folder with no .log files. Name the file to replay")
        yield from map(str, logs)


def _open(source: str, caught_up: Callable[[], None]) -> Recording:
    if is_workbook(source):
        return Recording(source, "polls", iter(()))
    stream = source == STANDARD_INPUT
    lines = read_lines(source, caught_up if stream else None)
    top: list[str] = []
    kind: Kind | None = None
    began = None
    with suppress(CutShortError):
        for number, line in enumerate(islice(lines, TOLD_WITHIN)):
            near_top = number < HEADER_WITHIN
            began = log_time(line)
            kind = _kind(line, near_top=near_top, timed=began is not None)
            if near_top or kind:
                top.append(line)
            # A log's first line can be cut before its time.
            if kind and (kind != "log" or began or stream or not near_top):
                break
    if any(POLL_FINISHED in line for line in top) or _LOG_NAME.search(Path(source).name):
        kind = kind or "log"
    # A file is opened again when its turn comes, so that any number of them can wait. A pipe cannot be.
    again = not stream and Path(source).is_file()
    return Recording(source, kind, read_lines(source) if again else chain(top, lines), began)


def _kind(line: str, *, near_top: bool, timed: bool) -> Kind | None:
    if near_top and _JSON_POLL.match(line):
        return "polls"
    if timed or (POLL_FINISHED in line and "Bag" in line):
        return "log"
    if SCRAPE_LINE.match(line):
        return "scrape"
    return "polls" if near_top and header_separator(line, AGREE) else None


def _oldest_first(logs: list[Recording]) -> list[Recording]:
    """The times have no year, so the earliest is the one after the longest gap around the calendar."""
    timed = sorted((log for log in logs if log.began), key=lambda log: log.began or "")
    days = [31 * int(log.began[:2]) + int(log.began[3:5]) for log in timed if log.began]
    gaps = [day - days[i - 1] + (0 if i else 12 * 31) for i, day in enumerate(days)]
    first = gaps.index(max(gaps)) if gaps else 0
    return timed[first:] + timed[:first] + [log for log in logs if not log.began]
