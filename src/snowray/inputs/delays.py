"""Delays between regions as people keep them: a grid, a row for each pair, or either in JSON."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from snowray.errors import InputError
from snowray.inputs.documents import json_or_lines, members, parse_json, quote
from snowray.inputs.numerals import ambiguity, is_ambiguous, readings
from snowray.inputs.table import HEADER_WITHIN, Column, Row, Sheet, find_sheet, locate, plain_name
from snowray.inputs.text import line_error, loosely, quoted, some, source_name
from snowray.inputs.workbook import is_workbook

MAX_REGIONS = 1000
MAX_DELAY = 60_000
_MAX_DEPTH = 8
_REGION = Column("region", ["region regions", "from source fromto location city name"])
_FROM = Column("source", ["source src from origin sourceregion srcregion fromregion sendingregion region1"])
_TO = Column(
    "destination",
    [
        "destination dest dst to target",
        "destinationregion destregion dstregion toregion receivingregion region2",
    ],
)
_DELAY = Column(
    "delay",
    [
        "rtt roundtrip latency delay ping ms milliseconds rttms roundtripms latencyms delayms pingms",
        "avg average mean avgms avgrtt rttavg avglatency meanms",
        "median p50 p50ms",
    ],
)
_NO_REGION = re.compile(r"(note|comment|remark|total)s?|average|avg|mean|median|min(imum)?|max(imum)?")
_NOT_GIVEN = {"", "-", "--", "\u2013", "\u2014", "x", "na", "n/a", "#n/a", "nan", "null"}
_OTHER_UNIT = re.compile(r"[_(\[](s|secs?|[un\u00b5\u03bc]s|(micro|nano)?seconds)[)\]]?$")


@dataclass
class Delays:
    names: list[str] = field(default_factory=list)
    """In the order of a grid's columns, or of first mention."""
    figures: dict[tuple[int, int], float] = field(default_factory=dict)
    """Those given, in milliseconds, by the places in `names` of their source and destination."""
    notes: list[str] = field(default_factory=list)
    may_be_misspelled: bool = False
    """A row has no column and a column no row, so one region may stand under two names."""


class _Cell(NamedTuple):
    line: int | None
    origin: str
    to: str
    text: str


def read_delays(source: str) -> Delays:
    content = None if is_workbook(source) else json_or_lines(source)
    reader = _Reader(source)
    if isinstance(content, str):
        return reader.read(_json_cells(parse_json(content, source_name(source)), source), ".")
    sheet = find_sheet(source, _is_header, content)
    if sheet is None:
        raise InputError(
            f"{source_name(source)}: it is empty, or no header in its first {HEADER_WITHIN} lines names the "
            "regions of the rows below it. Give a row and a column for each region, or the columns source, "
            "destination and rtt. Save it as UTF-8 text or xlsx"
        )
    cells = reader.pairs(sheet) if _has_pairs(sheet.header[1]) else reader.grid(sheet)
    return reader.read(cells, sheet.decimal_mark)


def _bare(cell: str) -> str:
    """Without Markdown's emphasis."""
    return cell.strip().strip("*`").strip()


def _key(cell: str) -> str:
    return loosely(_bare(cell))


def _number(cell: str) -> str:
    return _bare(cell).lower().removesuffix("ms").strip()


def _has_pairs(headings: list[str]) -> bool:
    names = set(map(plain_name, headings))
    return all(names.intersection(column.names) for column in (_FROM, _TO))


def _names_column(headings: list[str], row: list[str]) -> int:
    """The column with a heading such as Region, or else the first in which this row has a name."""
    named = [place for place, heading in enumerate(headings) if plain_name(heading) in _REGION.names]
    filled = [place for place, cell in enumerate(row[: len(headings)]) if _number(cell) not in _NOT_GIVEN]
    worded = (place for place in filled if not readings(_number(row[place])))
    return next(chain(named, worded, filled), 0)


def _is_header(headings: list[str], below: list[list[str]]) -> bool:
    """A grid's corner may say anything, so its header is the line that names the rows below it."""
    if _has_pairs(headings):
        return True
    rows = [row for row in below if any(map(str.isalnum, "".join(row)))]
    at = _names_column(headings, rows[0] if rows else [])
    names = {_key(heading) for heading in headings[at + 1 :] + headings[:at]} - {""}
    if not any(_key(row[at]) in names for row in rows if at < len(row)):
        return False
    # A title may name regions too, but then the next line is the header and has names in place of figures.
    words = {name for name in names if _number(name) not in _NOT_GIVEN and not readings(_number(name))}
    return not words.intersection(map(_key, rows[0][at + 1 :] + rows[0][:at]))


def _json_cells(document: Any, source: str) -> list[_Cell]:
    tables = dict(_json_tables(document, ()))
    if len(tables) != 1:
        found = f"it has several: {some(list(tables))}. Keep one" if tables else "found none"
        raise InputError(
            f'{source_name(source)}: expected one table of delays, such as {{"Oslo": {{"Rome": 40}}}} or '
            f'[{{"source": "Oslo", "destination": "Rome", "rtt": 40}}], and {found}'
        )
    (table,) = tables.values()
    if isinstance(table, dict):
        return [_Cell(None, a, b, _text(value)) for a, row in members(table) for b, value in members(row)]
    keys = list(dict.fromkeys(key for record in table for key in record))
    chosen = [keys[place] for place in _pair_places(source, (1, keys))]
    return [_Cell(None, *(_text(record.get(key)) for key in chosen)) for record in table]


def _json_tables(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list):
        if value and all(isinstance(record, dict) for record in value) and _has_pairs(list(value[0])):
            yield ".".join(path), value
    elif isinstance(value, dict) and len(path) < _MAX_DEPTH:
        rows = [row for row in value.values() if isinstance(row, dict)]
        is_flat = not any(isinstance(cell, dict | list) for row in rows for cell in row.values())
        if len(rows) == len(value) and is_flat and any(rows):
            yield ".".join(path), value
        else:
            for key, member in value.items():
                yield from _json_tables(member, (*path, key))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else quote(value)


def _pair_places(source: str, header: Row) -> list[int]:
    line, headings = header
    *ends, delay = locate(source, header, (_FROM, _TO, _DELAY))
    others = [place for place, heading in enumerate(headings) if heading.strip() and place not in ends]
    if delay is None and len(others) != 1:
        named = some([quoted(headings[place].strip()) for place in others], 12) or "no other column"
        raise line_error(source, line, f"cannot tell which column has the delays ({named}). Name it rtt")
    delay = others[0] if delay is None else delay
    _check_unit(source, line, headings[delay])
    return [place or 0 for place in (*ends, delay)]


def _check_unit(source: str, line: int, heading: str) -> None:
    if _OTHER_UNIT.search(_bare(heading)) and plain_name(heading) not in _REGION.names:
        raise line_error(
            source, line, f"{quoted(_bare(heading))} is not in milliseconds. Convert the figures"
        )


class _Reader:
    def __init__(self, source: str) -> None:
        self._source = source
        self._found = Delays()
        self._places: dict[str, int] = {}

    def pairs(self, sheet: Sheet) -> list[_Cell]:
        places = _pair_places(self._source, sheet.header)
        headings = list(map(_bare, sheet.header[1]))
        if unused := [quoted(name) for place, name in enumerate(headings) if name and place not in places]:
            self._found.notes.append(
                f"The delays are {quoted(headings[places[2]])}. Not used: {some(unused)}."
            )
        return [_Cell(line, *(cells[place] for place in places)) for line, cells in sheet.rows]

    def grid(self, sheet: Sheet) -> list[_Cell]:
        header_line, headings = sheet.header
        at, rows = self._rows(sheet)
        _check_unit(self._source, header_line, headings[at])
        columns: dict[str, int] = {}
        for place, heading in enumerate(headings):
            key, cells = _key(heading), [row[place] for _, row in rows.values()]
            if place == at or not (key or "".join(cells).strip()):
                continue
            has_figures = key in rows or any(readings(_number(cell)) for cell in cells)
            if not key or not has_figures or _NO_REGION.fullmatch(key):
                named = quoted(_bare(heading)) if key else "that has no heading"
                self._found.notes.append(f"The column {named} is no region's, and was left out.")
            elif columns.setdefault(key, place) != place:
                problem = f"the region {quoted(_bare(heading))} has two columns"
                raise line_error(self._source, header_line, problem)
            else:
                self._place(heading, header_line)
        self._note_lone(
            [_bare(headings[place]) for place in columns.values()],
            [_bare(row[at]) for _, row in rows.values()],
        )
        return [
            _Cell(line, row[at], headings[to], row[to])
            for line, row in rows.values()
            for to in columns.values()
        ]

    def _note_lone(self, columns: list[str], rows: list[str]) -> None:
        both = set(map(_key, columns)) & set(map(_key, rows))
        no_row, no_column = ([name for name in names if _key(name) not in both] for names in (columns, rows))
        for what, names in (("row", no_row), ("column", no_column)):
            if names:
                self._found.notes.append(f"These regions have no {what}: {some(list(map(quoted, names)))}.")
        # A triangle needs no column for its first region and no row for its last, or the reverse.
        is_triangle = (no_row, no_column) in ((columns[-1:], rows[:1]), (columns[:1], rows[-1:]))
        self._found.may_be_misspelled = bool(no_row and no_column) and not is_triangle

    def _rows(self, sheet: Sheet) -> tuple[int, dict[str, Row]]:
        """The column of names, and each region's row. A page may go on with captions and other tables."""
        headings, at = sheet.header[1], None
        columns, rows, skipped = set(map(_key, headings)) - {""}, dict[str, Row](), []
        for line, cells in sheet.rows:
            at = _names_column(headings, cells) if at is None else at
            key, rest = _key(cells[at]), [_number(cell) for cell in cells[:at] + cells[at + 1 :]]
            is_corner = key == _key(headings[at])
            if (is_corner or key not in columns) and not any(map(readings, rest)):
                if sum(cell not in _NOT_GIVEN for cell in rest) > 1 and rows:
                    self._found.notes.append(f"Another table starts at line {line}, and was not read.")
                    break
                skipped.append(str(line))
            elif _NO_REGION.fullmatch(key):
                skipped.append(str(line))
            elif key in rows:
                raise line_error(self._source, line, f"the region {quoted(_bare(cells[at]))} has two rows")
            else:
                self._check_name(cells[at], line)
                rows[key] = line, cells
            if key and is_corner and not rows.keys() - {key}:
                problem = "the header needs a first cell, such as region, above the rows' names"
                raise line_error(self._source, sheet.header[0], problem)
            if len(rows) > MAX_REGIONS:
                raise line_error(self._source, line, f"the limit is {MAX_REGIONS:,} regions")
        self._found.notes += [f"These lines are no region's, and were left out: {some(skipped)}."] * bool(
            skipped
        )
        return at or 0, rows

    def read(self, cells: list[_Cell], usual_mark: str | None) -> Delays:
        numbers = {text: readings(_number(text)) for text in {cell.text for cell in cells}}
        # A figure such as 1.234 follows the others, where they show which mark is the decimal one.
        shown = {mark for found in numbers.values() if len(found) == 1 for mark in found}
        mark = usual_mark or (min(shown) if len(shown) == 1 else None)
        for cell in cells:
            pair = self._place(cell.origin, cell.line), self._place(cell.to, cell.line)
            found, number = numbers[cell.text], _number(cell.text)
            if not found and number in _NOT_GIVEN:
                continue
            if not found:
                raise self._bad(cell, f"must be a number of milliseconds, not {quoted(cell.text)}")
            if is_ambiguous(found) and mark is None:
                raise self._bad(cell, f"is {quoted(number)}, which {ambiguity(number)}")
            digits, places = found.get(mark or "") or next(iter(found.values()))
            if not 0 <= digits <= MAX_DELAY * 10**places:
                raise self._bad(cell, f"must be from 0 to {MAX_DELAY:,} ms, not {quoted(cell.text)}")
            if self._found.figures.setdefault(pair, figure := digits / 10**places) != figure:
                raise self._bad(cell, "is given twice, with different figures. Keep one")
        if not self._found.figures:
            raise self._error(None, "it has no delays")
        return self._found

    def _place(self, name: str, line: int | None) -> int:
        if name not in self._places:
            self._check_name(name, line)
            self._places[name] = self._places.setdefault(_key(name), len(self._found.names))
            if self._places[name] == MAX_REGIONS:
                raise self._error(line, f"the limit is {MAX_REGIONS:,} regions")
            if self._places[name] == len(self._found.names):
                self._found.names.append(_bare(name))
        return self._places[name]

    def _check_name(self, name: str, line: int | None) -> None:
        if not _key(name):
            raise self._error(line, "a region's name is missing")

    def _bad(self, cell: _Cell, problem: str) -> InputError:
        ends = f"from {quoted(_bare(cell.origin))} to {quoted(_bare(cell.to))}"
        return self._error(cell.line, f"the delay {ends} {problem}")

    def _error(self, line: int | None, problem: str) -> InputError:
        if line is None:
            return InputError(f"{source_name(self._source)}: {problem}")
        return line_error(self._source, line, problem)
