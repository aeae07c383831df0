"""The settings found in one file, and the refusal of any whose value cannot be known."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

from snowray.audit.config import names
from snowray.audit.config.names import MENTION, is_setting
from snowray.audit.config.parts import Flag, Layer, SubnetFile
from snowray.audit.config.releases import installed_release
from snowray.audit.config.trees import Text, plain
from snowray.errors import InputError
from snowray.inputs.documents import members, quote

MAX_SETTINGS = 2_000
_SUBSTITUTED = re.compile(r"[$`%\\<]|\{\{|^!|,$")
_WRITE_IT_OUT = (
    "Write the value out, or give the node's log, whose start-up line has the values that it runs."
)

Scope = tuple[str | int, ...]


class Place(NamedTuple):
    """Where in a file the search is."""

    line: int = 1
    scope: Scope = ()
    """The path to the service, container, host or command. What is set in a scope holds in those below."""
    shared: bool = False
    """Whatever is set below here stays in this scope, as in a ConfigMap."""
    subnet: str | None = None
    """The subnet that a key or a file name nearby names."""
    conditional: bool = False
    depth: int = 0
    """How many documents this one is embedded in."""

    def at(self, value: Any) -> "Place":
        return self._replace(line=value.line) if isinstance(value, Text) else self

    def within(self, step: str | int) -> "Place":
        return self if self.shared else self._replace(scope=(*self.scope, step))

    def naming(self, text: str) -> "Place":
        return self._replace(subnet=names.subnet_named_in(text) or self.subnet)


class Gathered:
    def __init__(self, source: str, text: str) -> None:
        self.source = source
        self.refers_to: list[str] = []
        self.setting_count = 0
        self.release = installed_release(text)
        self._lines = text.split("\n")
        self._settings: defaultdict[Scope, list[Flag]] = defaultdict(list)
        self._others: list[Flag] = []
        self._nodes: dict[Scope, int] = {}
        self._subnets: list[tuple[SubnetFile, int]] = []

    @property
    def is_empty(self) -> bool:
        return not (self._others or self._nodes or self._subnets)

    def refusal(self, written: str, place: Place, why: str) -> InputError:
        shown = written if re.fullmatch(r"[\w.-]{1,80}", written) else quote(written)
        return InputError(f"{self.source}, line {self._line(written, place.line)}: {shown} {why}")

    def check(self, text: str, place: Place) -> None:
        """Refuse text that mentions a consensus setting, since no value is taken from it."""
        if names.is_lux(text):
            raise self.refusal(text, place, names.LUX_DECLINED)
        if not (found := MENTION.search(text)):
            return
        written = text if re.fullmatch(r"[\w.-]{1,80}", text) else found[0]
        why = (
            f"mentions a consensus setting, but Snowray cannot tell what a node gets from it. {_WRITE_IT_OUT}"
        )
        if written.upper().startswith("METAL"):
            why = (
                "is named for Metal's node (metalgo), and Snowray has not checked that it reads such a "
                "variable. Give the setting as a `snow-` flag, which metalgo shares, or give the node's log."
            )
        raise self.refusal(written, place, why)

    def add_node(self, place: Place) -> None:
        """A node runs in this scope, whether or not anything is set there."""
        self._nodes.setdefault(place.scope, place.line)

    def add_flag(self, name: str, written: str, value: Any, layer: Layer, place: Place) -> None:
        if names.is_lux(name):
            raise self.refusal(written, place, names.LUX_DECLINED)
        if not is_setting(name):
            self.check(written, place)
            self._others.append(Flag(name, str(written), plain(value), layer, self.source, place.line))
            return
        if value is None or isinstance(value, dict | list):
            raise self.refusal(written, place, f"is not written out here. {_WRITE_IT_OUT}")
        self._count(written, value, place)
        line = self._line(written, place.line)
        self._settings[place.scope].append(Flag(name, str(written), plain(value), layer, self.source, line))
        self.add_node(place._replace(line=line))

    def add_subnet(self, document: dict[str, Any], place: Place) -> None:
        for key, block in members(document):
            if MENTION.search(key):
                self._count(key, block, place.at(key))
                for inner, value in members(block) if isinstance(block, dict) else ():
                    self._count(inner, value, place.at(inner))
        file = SubnetFile(self.source, plain(document), place.subnet, within=self.source)
        self._subnets.append((file, place.at(next(iter(document), None)).line))

    def flags(self) -> list[Flag]:
        """The flags of the file's node. If it has several nodes, they must end up with the same settings."""
        above = {scope[:length] for scope in self._nodes for length in range(len(scope))}
        nodes = [(line, self._node(scope)) for scope, line in self._nodes.items() if scope not in above]
        first_line, first = nodes[0] if nodes else (1, [])
        ours = {flag.name: flag for flag in first}
        for line, other in nodes[1:]:
            theirs = {flag.name: flag for flag in other}
            for name in ours | theirs:
                one, two = ours.get(name), theirs.get(name)
                if one and two and not agree(one, two):
                    raise conflict(one, two)
                if (lone := one or two) and not (one and two):
                    raise InputError(
                        f"{self.source}, line {lone.line}: {lone.written} is set here, but not for the node "
                        f"on line {line if one else first_line}. If the file describes several nodes, give "
                        "one file for each."
                    )
        return [*self._others, *first]

    def subnet(self, wanted: str | None) -> SubnetFile | None:
        if not self._subnets:
            return None
        ids = list(dict.fromkeys(file.subnet for file, _ in self._subnets if file.subnet))
        if ids and not (wanted and any(file.subnet is None for file, _ in self._subnets)):
            wanted = choose_subnet(ids, wanted, self.source)
        (first, line), *rest = [pair for pair in self._subnets if pair[0].subnet in (wanted, None)]
        for other, other_line in rest:
            if other.document != first.document:
                raise InputError(
                    f"{self.source}, line {other_line}: this subnet config differs from the one on line "
                    f"{line}. If the file describes several nodes or subnets, give one file for each."
                )
        return replace(first, subnet=wanted)

    def _node(self, scope: Scope) -> list[Flag]:
        """The settings that hold in a scope, lowest layer first."""
        held = [f for length in range(len(scope) + 1) for f in self._settings.get(scope[:length], ())]
        return sorted(one_of_each(held), key=lambda flag: flag.layer)

    def _count(self, written: str, value: Any, place: Place) -> None:
        self.setting_count += 1
        if self.setting_count > MAX_SETTINGS:
            raise InputError(f"{self.source}: it has over {MAX_SETTINGS:,} consensus settings")
        if isinstance(value, str) and (_SUBSTITUTED.search(value) or MENTION.search(value)):
            raise self.refusal(written, place, f"is not written out ({quote(value)}). {_WRITE_IT_OUT}")
        if place.conditional:
            why = "is set only under a condition, and Snowray cannot tell whether that holds."
            raise self.refusal(written, place, f"{why} Give the file that the node reads, or its log.")

    def _line(self, written: str, start: int) -> int:
        """Parsers give the line on which a command or a string starts. The setting may be further down."""
        for number in range(start, min(start + 1000, len(self._lines) + 1)):
            row = self._lines[number - 1]
            if written in row and not row.lstrip().startswith("#"):
                return number
        return min(start, len(self._lines))


def agree(one: Flag, two: Flag) -> bool:
    """5 and "5" are one value to a node, and so are false and "false"."""
    first, second = (quote(f.value) if isinstance(f.value, bool) else str(f.value) for f in (one, two))
    return first == second


def one_of_each(flags: list[Flag]) -> list[Flag]:
    """Without repeats in a layer. A consensus setting with two values there is refused."""
    kept: dict[tuple[str, Layer], Flag] = {}
    for flag in flags:
        earlier = kept.setdefault((flag.name, flag.layer), flag)
        if is_setting(flag.name) and not agree(earlier, flag):
            raise conflict(earlier, flag)
    return list(kept.values())


def conflict(one: Flag, two: Flag) -> InputError:
    other = f"line {one.line}" + (f" of {one.source}" if one.source != two.source else "")
    return InputError(
        f"{two.source}, line {two.line}: {two.written} is {quote(two.value)} here, but {quote(one.value)} on "
        f"{other}. Keep one value or, if these are several nodes, give one file for each."
    )


def choose_subnet(ids: list[str], wanted: str | None, source: str) -> str:
    if wanted is None and len(ids) == 1:
        return ids[0]
    if wanted is None or wanted not in ids:
        problem = f"has no config for {wanted}" if wanted else f"holds {len(ids)} subnets' configs"
        raise InputError(f"{source}: it {problem}. Choose one with --subnet: {', '.join(ids[:5])}")
    return wanted
