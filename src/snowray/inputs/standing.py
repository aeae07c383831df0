"""What a validator's other columns say of it: that it has left the set, is inactive, or is offline."""

import re
from collections.abc import Iterable
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

from snowray.inputs.table import plain_name
from snowray.inputs.text import quoted


class Standing(IntEnum):
    FINE = auto()
    CONNECTED = auto()
    OFFLINE = auto()
    INACTIVE = auto()
    """Still sampled, and unable to answer."""
    OUTSIDE = auto()
    """Not in the current set, so never sampled."""
    UNKNOWN = auto()
    """A status that was not understood. It counts as offline."""
    UNUSED = auto()
    """Something that may bear on the validator, and that is only reported."""


class Mark(NamedTuple):
    standing: Standing
    reason: str
    """What the file says, as a clause: "status is 'completed'"."""


_WORDS = {
    word: standing
    for standing, words in {
        Standing.FINE: "active activeongoing activeexiting bonded current validating enabled ok good valid",
        Standing.CONNECTED: "connected online up healthy running reachable alive live responding responsive",
        Standing.OFFLINE: "offline disconnected down delinquent unreachable unhealthy unresponsive stopped "
        "dead crashed benched syncing bootstrapping maintenance notconnected",
        Standing.INACTIVE: "inactive disabled deactivated paused suspended notactive activeslashed",
        Standing.OUTSIDE: "jailed tombstoned unbonded unbonding pending completed removed expired exited "
        "pendinginitialized pendingqueued exitedunslashed exitedslashed withdrawalpossible withdrawaldone",
    }.items()
    for word in words.split()
}
_YES, _NO = (
    {"true", "yes", "y", "t", "1", "1.0", "✓", "✔", "✅"},
    {"false", "no", "n", "f", "0", "0.0", "✗", "❌"},
)
_SWITCHES = {"true", "false", "yes", "no"}
# What "no" means under a heading such as Connected. Under one such as Jailed, it means that all is well.
_WHEN_NOT = {
    **{word: Standing.OFFLINE for word, standing in _WORDS.items() if standing is Standing.CONNECTED},
    **dict.fromkeys(("active", "enabled", "validating"), Standing.INACTIVE),
    "bonded": Standing.OUTSIDE,
}
_STATUS = re.compile(
    r"(validation|validator|node|bond|bonding|connection|peer|health|current|l1)?(status|state)"
    r"|health|connection|connectivity|liveness"
)
_TELLING = re.compile(r"status|state$|jail|delinq|offline|online|connect|active|bench|health|slashed")
_ALARMS = {
    *("offline", "disconnected", "down", "delinquent", "inactive", "jailed", "unreachable", "unbonded"),
    *("dead", "stopped", "crashed", "unhealthy", "unresponsive", "deactivated", "benched"),
}
_FILLER = re.compile(r"^(is|node|validator|peer|currently)+|(now|node|validator|peer)$")
_REMARKS = re.compile(r"(note|comment|remark|tag|label|flag|issue|alert|warning)s?|reason|error")
_ENDED = re.compile(r"(deactivat|disabl|remov|exit)(e|ed|ion|al)?(at|on|time|timestamp|date)")
_BALANCE = re.compile(r"(remainingbalance|balance)(remaining)?(in)?(n?avax)?")
_CHAIN = re.compile(r"(subnet|l1|chain|blockchain|network)(id|name)?")
_DELEGATIONS = {"delegated", "delegatedstake", "delegatedamount", "delegatedweight", "delegatorstake"}
_COSMOS_STATUS = {"1": "unbonded", "2": "unbonding", "3": "bonded"}
_ZERO = re.compile(r"(0+[.,]?0*|[.,]0+)([eE][-+]?\d+)? ?(%|n?AVAX)?", re.IGNORECASE)
_AMOUNT = re.compile(r"[-+]?[\d.,][\d.,_' ]*([eE][-+]?\d+)? ?(%|[A-Za-z]{1,6})?")
_LONGEST_WORD = 80


def standing_of(word: str) -> Standing | None:
    """What a status such as `BOND_STATUS_UNBONDED` or `Offline` means, if it is a known one."""
    return _WORDS.get(plain_name(word).removeprefix("bondstatus"))


class Marker:
    """Reads the marks of validators that have these headings. `others` hold no stake, id or owner."""

    def __init__(self, headings: Iterable[str], others: Iterable[str]) -> None:
        names = {plain_name(heading) for heading in headings}
        self._cosmos = "operatoraddress" in names
        # Other chains' lists have a balance too. Only an L1 validator's pays for it to stay active.
        self._pays = bool(names & {"validationid", "nodeid"})
        self._has_places = bool(names & {"country", "city"})
        self._says_connected = bool(names & {"connected", "isconnected"})
        self._first: dict[str, str] = {}
        """The first value under each heading whose meaning is unknown, but in which validators may differ."""
        self._others = [(heading, self._kind(heading)) for heading in others]

    def _kind(self, heading: str) -> str:
        name = _leaf(heading)
        if balance := _BALANCE.fullmatch(name):
            return balance[1]
        if name in _WORDS and (name in _WHEN_NOT or _WORDS[name] is not Standing.FINE):
            return "flag"
        if _STATUS.fullmatch(name) and not (name == "state" and self._has_places):
            return "status"
        if name.startswith(("uptime", "reachability")) and not self._says_connected:
            return "uptime"
        if name in _DELEGATIONS:
            return "delegations"
        for kind, pattern in (("remarks", _REMARKS), ("ended", _ENDED), ("chain", _CHAIN)):
            if pattern.fullmatch(name):
                return kind
        return "telling" if _TELLING.search(name) else ""

    def marks(self, node: str, values: Iterable[str]) -> tuple[Mark, ...]:
        """`values` go with `others`."""
        found = []
        for (heading, kind), value in zip(self._others, values, strict=True):
            if kind == "balance" and (self._pays or node.startswith("NodeID-")):
                kind = "remainingbalance"
            elif kind == "status" and self._cosmos:
                value = _COSMOS_STATUS.get(value, value)
            elif kind == "chain" and self._first.setdefault(heading, value) == value:
                continue
            elif not kind and value.lower() in _SWITCHES:
                kind = "switch" * (self._first.setdefault(heading, value.lower()) != value.lower())
            value = value[:_LONGEST_WORD]
            if (kind or value.lower() in _ALARMS) and (mark := _mark(heading, kind, value)):
                found.append(mark)
        return tuple(found)


def _leaf(heading: str) -> str:
    """The name of `health.isOnline`, and of "Node online", is "online"."""
    name = plain_name(heading.rstrip(".").rpartition(".")[2])
    bare = _FILLER.sub("", name)
    return bare if bare in _WORDS or _STATUS.fullmatch(bare) else name


@lru_cache(maxsize=4096)
def _mark(heading: str, kind: str, value: str) -> Mark | None:
    standing = _standing(_leaf(heading), kind, value.casefold())
    if standing in (None, Standing.FINE):
        return None
    return Mark(standing, f"{quoted(heading)} is {quoted(value) if value else 'empty'}")


def _standing(name: str, kind: str, value: str) -> Standing | None:
    match kind:
        case "flag":
            return _flag(name, value)
        case "status":
            if value in ("true", "false"):
                return Standing.FINE if value == "true" else Standing.OFFLINE
            return standing_of(value) or (Standing.UNKNOWN if value else Standing.UNUSED)
        case "remainingbalance":
            if _ZERO.fullmatch(value):
                return Standing.INACTIVE
            return Standing.UNKNOWN if value and (value[0] == "-" or not _AMOUNT.fullmatch(value)) else None
        case "balance" | "uptime":
            return Standing.UNUSED if _ZERO.fullmatch(value) else None
        case "remarks":
            return Standing.UNUSED if _ALARMS.intersection(re.findall("[a-z]+", value)) else None
        case "delegations" | "ended":
            return Standing.UNUSED if value and not _ZERO.fullmatch(value) else None
        case "telling":
            if name.endswith(("status", "state")) and standing_of(value) is Standing.OFFLINE:
                return Standing.OFFLINE
            harmless = standing_of(value) in (Standing.FINE, Standing.CONNECTED)
            is_amount = _AMOUNT.fullmatch(value) and value not in ("0", "1")
            return None if not value or harmless or is_amount else Standing.UNUSED
    return Standing.UNUSED


def _flag(name: str, value: str) -> Standing | None:
    if value in _YES:
        return _WORDS[name]
    if value in _NO:
        return _WHEN_NOT.get(name, Standing.FINE)
    if not value:
        return Standing.UNUSED if name in _WHEN_NOT else None
    if name in ("bonded", "unbonded", "unbonding", "pending") and _AMOUNT.fullmatch(value):
        return None
    return standing_of(value) or Standing.UNKNOWN
