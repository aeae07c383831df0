"""The lines of an avalanchego log that bear on polls, plain or JSON.

Fields are found by pattern, so colour and the prefixes that journald or Docker add do no harm. The formats
are those of snow/consensus/snowman/{poll/set.go,topological.go}, snow/engine/snowman/{engine,voter}.go,
snow/networking/handler/handler.go, utils/bag/bag.go and utils/logging/format.go.
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from snowray.audit.records.envelopes import unwrap, unwrapped

POLL_FINISHED = "poll finished"
_QUERY_DROPPED = "dropped query for block"
_SHUT_DOWN = "shutting down chain"
_LONGEST_REASON = 200

_PLAIN_TIME = re.compile(r"\[(\d\d-\d\d)\|(\d\d:\d\d:\d\d\.\d+)\]")
_JSON_TIME = re.compile(r'"timestamp": ?"\d{4}-(\d\d-\d\d)T(\d\d:\d\d:\d\d[.\d]*)')
_CHAIN = re.compile(r'(?:<|"logger": ?")([^<>"]{1,100}) Chain[>"]')
_BAGS = re.compile(
    r'waiting on Bag[\[\].\w]*: \(Size = (\d{1,9})\)([^"(]*)\(Size = (\d{1,9})\)([^"]*)"', re.ASCII
)
_ENTRY = re.compile(r"  (?:ID\[)?([\w-]{1,100})(?:\]: Count = |: )(\d{1,9})", re.ASCII)
_BLOCK_MESSAGE = re.compile(r'(adding|added|accepting|rejecting) block(?:"| \{)')
_BLOCK_ID = re.compile(r'"blkID": ?"(\w{1,100})"')
_PARENT_ID = re.compile(r'"parentID": ?"(\w{1,100})"')
_HEIGHT = re.compile(r'"height": ?(\d{1,20})[,}]', re.ASCII)
_STARTED = re.compile(r'(?:starting consensus|consensus starting)(?:"| \{)')
# The start of a record, anywhere but at the start of its line.
_NEXT_RECORD = re.compile(r'\[\d\d-\d\d\||\{"level":')


class PollFinished(NamedTuple):
    chain: str
    line: int
    waiting: dict[str, int]
    """Draws with no reply when the poll closed, by validator."""
    received: dict[str, int]
    """Draws by the block that they named."""


class BlockAdded(NamedTuple):
    chain: str
    id: str
    height: int
    parent: str | None


class BlockDecided(NamedTuple):
    chain: str
    accepted: bool


class Quiescence(NamedTuple):
    """What the engine says after each poll: whether no block is processing."""

    chain: str
    idle: bool


class NoPoll(NamedTuple):
    """The engine wanted to poll and could not, or the chain was shut down by an error."""

    chain: str
    time: str | None
    reason: str
    connected: float | None = None
    """The share of the stake that the node was connected to."""
    k: int | None = None
    shut_down: bool = False


class Started(NamedTuple):
    chain: str


class Damaged(NamedTuple):
    """A poll's line that is cut, or whose counts do not add up."""

    line: int


Event = PollFinished | BlockAdded | BlockDecided | Quiescence | NoPoll | Started | Damaged


def log_time(line: str) -> str | None:
    """A record's time as MM-DD hh:mm:ss, since plain logs have no year. None if the line is no record."""
    line = unwrap(line)
    found = _PLAIN_TIME.search(line) or ('"msg"' in line and _JSON_TIME.search(line))
    return f"{found[1]} {found[2]}" if found else None


def read_events(lines: Iterable[str]) -> Iterator[Event]:
    for number, line in unwrapped(lines):
        if (
            POLL_FINISHED in line
            or " block" in line
            or " quiesce" in line
            or "starting" in line
            or _SHUT_DOWN in line
        ):
            for record in _records(line):
                if event := _event(record, number):
                    yield event


def _records(line: str) -> list[str]:
    """After a crash, the next record continues the line that was cut."""
    # Nearly every line is one record, and these two searches show it far sooner than the pattern.
    if line.find("|", 7) < 0 and line.find('{"level":', 1) < 0:
        return [line]
    starts = [0, *(following.start() for following in _NEXT_RECORD.finditer(line, 1)), len(line)]
    return [line[start:end] for start, end in pairwise(starts)]


def _event(record: str, line: int) -> Event | None:
    named = _CHAIN.search(record)
    chain = named[1] if named else ""
    if POLL_FINISHED in record:
        return _poll(record, chain, line)
    if "Snowman engine can" in record and " quiesce" in record:
        return Quiescence(chain, "can quiesce" in record)
    if not (message := _BLOCK_MESSAGE.search(record)):
        if _QUERY_DROPPED in record or _SHUT_DOWN in record:
            return _no_poll(record, chain)
        return Started(chain) if _STARTED.search(record) else None
    if message[1] in ("accepting", "rejecting"):
        # Virtual machines log the same words.
        return BlockDecided(chain, message[1] == "accepting") if "topological.go" in record else None
    block, height, parent = _BLOCK_ID.search(record), _HEIGHT.search(record), _PARENT_ID.search(record)
    return (
        BlockAdded(chain, block[1], int(height[1]), parent[1] if parent else None)
        if block and height
        else None
    )


def _no_poll(record: str, chain: str) -> NoPoll | None:
    try:
        fields, _ = json.JSONDecoder().raw_decode(record, record.index("{"))
    except (ValueError, RecursionError):
        fields = {}
    if _QUERY_DROPPED not in record:
        # "shutting down chain router" and the like are steps of an orderly exit.
        if "error" not in fields or "reason" not in fields:
            return None
        return NoPoll(chain, log_time(record), str(fields["error"])[:_LONGEST_REASON], shut_down=True)
    ratio, size = fields.get("ratio"), fields.get("size")
    return NoPoll(
        chain,
        log_time(record),
        str(fields.get("reason", "the line is cut before its reason"))[:_LONGEST_REASON],
        float(ratio) if isinstance(ratio, int | float) and 0 <= ratio <= 1 else None,
        size if isinstance(size, int) else None,
    )


def _poll(record: str, chain: str, line: int) -> PollFinished | Damaged:
    if bags := _BAGS.match(record, max(0, record.find("waiting on Bag"))):
        waiting = {name: int(count) for name, count in _ENTRY.findall(bags[2])}
        received = {name: int(count) for name, count in _ENTRY.findall(bags[4])}
        if sum(waiting.values()) == int(bags[1]) and sum(received.values()) == int(bags[3]):
            return PollFinished(chain, line, waiting, received)
    return Damaged(line)
