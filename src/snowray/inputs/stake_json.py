"""Validator sets from JSON: the replies of nodes and explorers, and plain lists of stakes."""

import re
from decimal import Decimal
from fractions import Fraction
from math import lcm
from typing import Any

from snowray.errors import InputError
from snowray.inputs.columns import VAGUE, WITH_DELEGATIONS, Columns
from snowray.inputs.documents import members, parse_json_values, quote
from snowray.inputs.json_lists import Found, Part, find_validators, holds_stakes
from snowray.inputs.listing import Entry, Listing
from snowray.inputs.pages import read_paging
from snowray.inputs.standing import Marker, Standing
from snowray.inputs.table import Column, plain_name
from snowray.inputs.text import quoted, some

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_MAX_DIGITS = 80
_TOO_LARGE = 10**_MAX_DIGITS
_NESTED = 6
_MAX_SHAPES = 1000
# Users' flags name validators by these keys, so they keep their lead over the order that tables have.
_IDS_FIRST = ("nodeid", "id", "node", "validator", "validatorid", "name")
_UNTRACKED = (
    "The node that gave this reply sees no validator as connected and has no uptime for any, so it probably "
    "does not track this subnet. Its word on who is connected is not used. Ask a node that tracks the "
    "subnet, or give audit that node's health reply."
)
_NO_UPTIMES = (
    "The node that gave this reply has no uptimes, so it may not track this subnet. A validator that it "
    "sees as connected may not be running the chain. A health reply from one of the validators tells."
)

Amount = int | Fraction
Fields = dict[str, Any]


def parse_listings(
    text: str, source: str, subnet: str | None, columns: Columns, chosen: str | None
) -> list[Listing]:
    """One listing for each page. Several values in one file are either its pages or its validators."""
    values = parse_json_values(text, source)
    document = values[0] if len(values) == 1 else values
    if isinstance(document, list) and document and all(_is_page(page, columns) for page in document):
        return [
            read_listing(page, f"{source}, page {number}", subnet, columns, chosen)
            for number, page in enumerate(document, 1)
        ]
    return [read_listing(document, source, subnet, columns, chosen)]


def _is_page(value: Any, columns: Columns) -> bool:
    if isinstance(value, list):
        return holds_stakes(value, columns.stake)
    return isinstance(value, dict) and any(
        isinstance(value.get(k), dict | list) for k in ("validators", "result")
    )


def read_listing(
    document: Any, source: str, subnet: str | None, columns: Columns, chosen: str | None = None
) -> Listing:
    found = find_validators(document, source, subnet, columns.stake, chosen)
    reader = _Reader(source, columns)
    for part in found.parts:
        reader.read(part, is_main=part is found.parts[0])
    reader.check_keys()
    untracked = reader.doubt_connections()
    notes = [*found.notes, *reader.notes]
    scale = lcm(*{stake.denominator for stake in reader.stakes})
    if scale > 1:
        notes.append(f"The stakes have fractions, so each is multiplied by {scale:,} to make whole units.")
    whole_subnet = found.subnet or _stated_subnet(found, columns.subnet)
    for entry, stake in zip(reader.entries, reader.stakes, strict=True):
        entry.stake, entry.subnet = int(stake * scale), entry.subnet or whole_subnet
    total = found.envelopes[-1].get("totalWeight") if found.envelopes else None
    total_weight = None if total is None else int(_amount(total, source, "totalWeight") * scale)
    paging = read_paging(found.envelopes, sum(reader.stakes))
    return Listing(source, "validator", reader.entries, notes, scale, paging, total_weight, untracked)


def _stated_subnet(found: Found, subnet: Column) -> str | None:
    said = (v for outer in found.envelopes for key, v in outer.items() if plain_name(key) in subnet.names)
    return next((value for value in said if isinstance(value, str)), None)


def _amount(value: Any, place: str, what: str) -> Amount:
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) <= _MAX_DIGITS:
        return int(value)
    if type(value) is int and 0 <= value < _TOO_LARGE:
        return value
    if type(value) in (int, Fraction):
        number: Amount | Decimal = value
    elif isinstance(value, Decimal) or (isinstance(value, str) and _NUMBER.fullmatch(value.strip())):
        number = Decimal(value)
    else:
        raise InputError(f"{place}: the {what} is {quote(value)}, which is not a number")
    if number < 0:
        raise InputError(f"{place}: the {what} is {number}, which is negative")
    too_fine = isinstance(number, Decimal) and abs(int(number.as_tuple().exponent)) > _MAX_DIGITS
    if too_fine or number >= _TOO_LARGE:
        raise InputError(f"{place}: the {what} has more than {_MAX_DIGITS} digits")
    return int(number) if number == int(number) else Fraction(number)


def _flatten(item: Fields, prefix: str = "", depth: int = 1) -> Fields:
    """Nested keys are joined by dots, as in description.moniker. An owner stands for its addresses."""
    fields = {}
    for key, value in item.items():
        if not isinstance(value, dict) or depth == _NESTED:
            fields[prefix + key] = value
        elif "addresses" in value:
            fields[prefix + key] = value["addresses"]
        else:
            fields |= _flatten(value, f"{prefix}{key}.", depth + 1)
    return fields


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list) and all(isinstance(member, str) for member in value):
        return "+".join(sorted(value))
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if isinstance(value, dict | list | None) else str(value)


class _Shape:
    """The keys that serve as each column, best first, in validators that have the same keys."""

    def __init__(self, keys: tuple[str, ...], columns: Columns) -> None:
        self.by_name = {plain_name(key): key for key in keys}
        self.stake, self.id, self.owner, self.delegated, self.subnet = (self._keys(keys, c) for c in columns)
        if not columns.id.heading:
            self.id = [self.by_name[name] for name in _IDS_FIRST if name in self.by_name] + self.id
        taken = {*self.stake[:1], *self.id, *self.owner, *self.subnet}
        self.others = [key for key in keys if key not in taken]
        self.marker = Marker(keys, self.others)

    def _keys(self, keys: tuple[str, ...], column: Column) -> list[str]:
        if column.heading in keys:
            return [str(column.heading)]
        found = [self.by_name[name] for name in column.names if name in self.by_name]
        if column.heading and not found:
            return [key for key in keys if plain_name(key.rpartition(".")[2]) in column.names][:1]
        return found


class _Reader:
    """Gathers the entries of one document. Their stakes wait apart, to be made whole together."""

    def __init__(self, source: str, columns: Columns) -> None:
        self.entries: list[Entry] = []
        self.stakes: list[Amount] = []
        self.notes: list[str] = []
        self._source = source
        self._columns = columns
        self._shapes: dict[tuple[str, ...], _Shape] = {}
        self._stake_keys: set[str] = set()
        self._keys: dict[str, None] = {}
        self._unseen = {column.flag: column for column in columns if column.heading}
        self._is_tracked = False

    def read(self, part: Part, *, is_main: bool) -> None:
        """A part after the main one may name validators again, to say more of them."""
        listed = {} if is_main else {entry.name: entry for entry in self.entries if entry.name}
        items = members(part.items) if isinstance(part.items, dict) else ((None, i) for i in part.items or ())
        for node, item in items:
            if not is_main and not isinstance(item, dict):
                node, item = _text(item), {}
            elif not isinstance(item, dict):
                item = {self._columns.stake.heading or "weight": item}
            fields = _flatten(item)
            shape = self._shape(fields)
            node = self._name(fields, shape) if node is None else node
            entry = listed.get(node or "")
            if entry is None and not is_main and not shape.stake:
                self.notes.append(
                    f"Left out, as no stake is given: {node}, where {part.mark and part.mark.reason}."
                )
                continue
            entry = entry or self._add(node, fields, shape)
            if part.mark:
                entry.marks += (part.mark,)

    def _shape(self, fields: Fields) -> _Shape:
        keys = tuple(fields)
        if keys not in self._shapes:
            if len(self._shapes) == _MAX_SHAPES:
                self._shapes.clear()
            shape = self._shapes[keys] = _Shape(keys, self._columns)
            self._keys.update(dict.fromkeys(keys))
            for column, found in zip(self._columns, (shape.stake, shape.id, shape.owner), strict=False):
                if found:
                    self._unseen.pop(column.flag, None)
        return self._shapes[keys]

    def _name(self, fields: Fields, shape: _Shape) -> str | None:
        sharing = fields.get(shape.by_name.get("nodeids", ""))
        if isinstance(sharing, list) and sharing and not self._columns.id.heading:
            node = "+".join(map(_text, sharing))
            if len(sharing) > 1:
                self.notes.append(
                    f"{node} share a key and their weight is given as one, so they count as one."
                )
            return node
        return _first_text(fields, shape.id) if shape.id else None

    def _add(self, node: str | None, fields: Fields, shape: _Shape) -> Entry:
        position = len(self.entries) + 1
        marks = (
            shape.marker.marks(node or "", [_text(fields[key]) for key in shape.others])
            if shape.others
            else ()
        )
        owner, subnet = _first_text(fields, shape.owner), _first_text(fields, shape.subnet)
        entry = Entry(position, node, 0, owner or None, subnet or None, marks)
        place = f"{self._source}, validator {position}" + (f" ({node[:80]})" if node else "")
        key = next((key for key in shape.stake if fields[key] is not None), None)
        if key is None and not entry.has(Standing.OUTSIDE):
            raise InputError(f"{place}: it has no stake. {_choose(self._columns.stake, list(fields))}")
        self.stakes.append(0 if key is None else self._voting_weight(key, fields, shape, place))
        self.entries.append(entry)
        # Every node tracks the Primary Network, whose validators alone have a delegation fee.
        if not self._is_tracked and (
            "delegationFee" in fields or _text(fields.get("uptime", "")).strip("0.")
        ):
            self._is_tracked = True
        return entry

    def _voting_weight(self, key: str, fields: Fields, shape: _Shape, place: str) -> Amount:
        self._stake_keys.add(key)
        weight = _amount(fields[key], place, "stake")
        if plain_name(key) in WITH_DELEGATIONS.split():
            return weight
        for lent in shape.delegated:
            if lent != key and fields[lent] is not None:
                return weight + _amount(fields[lent], place, "delegated weight")
        delegators = fields.get(shape.by_name.get("delegators", ""))
        for i, stake in enumerate(delegators if isinstance(delegators, list) else [], 1):
            if isinstance(stake, dict):
                named = {plain_name(name): value for name, value in stake.items() if value is not None}
                names = (*self._columns.stake.names, *Columns().stake.names)
                stake = next((named[name] for name in names if name in named), None)
            weight += _amount(stake, f"{place}, delegator {i}", "stake")
        return weight

    def check_keys(self) -> None:
        for column in self._unseen.values() if self.entries else ():
            raise InputError(f"{self._source}: {_choose(column, list(self._keys))}")
        used = {plain_name(key) for key in self._stake_keys}
        if len(used) > 1 and used.intersection(VAGUE.split()) - {"amount"}:
            raise InputError(
                f"{self._source}: the validators give their stakes under different keys "
                f"({some(sorted(self._stake_keys))}). Choose one with --stake-column"
            )

    def doubt_connections(self) -> bool:
        """Whether the reply's word that nobody is connected was set aside.

        The P-Chain reports uptimes only for subnets that its node tracks, and `connected` for any.
        """
        if self._is_tracked or not {"nodeID", "connected"} <= self._keys.keys():
            return False
        about = [[m for m in entry.marks if m.reason.startswith("'connected'")] for entry in self.entries]
        standings = {mark.standing for marks in about for mark in marks}
        # A list written by hand often marks only those that are down.
        if standings == {Standing.OFFLINE} and (all(about) or "txID" in self._keys):
            self.notes.append(_UNTRACKED)
            for entry, marks in zip(self.entries, about, strict=True):
                entry.marks = tuple(mark for mark in entry.marks if mark not in marks)
            return True
        if "txID" in self._keys:
            self.notes.append(_NO_UPTIMES)
        return False


def _first_text(fields: Fields, keys: list[str]) -> str:
    for key in keys:
        if text := _text(fields[key]):
            return text
    return ""


def _choose(column: Column, keys: list[str]) -> str:
    listed = f"The keys are {some([quoted(key) for key in keys], 40)}"
    if column.heading:
        return f"{column.flag} is {quoted(column.heading)}, which is not a key there. {listed}"
    return f"{listed}. If one of them is the {column.name}, name it with {column.flag}"
