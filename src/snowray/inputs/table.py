"""The one reader of tables: CSV, TSV and xlsx as people save them. It finds the header and yields text."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, islice

from snowray.errors import InputError
from snowray.inputs.text import line_error, quoted, read_lines, some, source_name, whole_lines
from snowray.inputs.workbook import is_workbook, read_sheets

HEADER_WITHIN = 100
_SEPARATORS = "\t,;|"
_UNIT = re.compile(r"\(.*?\)|\[.*?\]")
_LONGEST_NAME = 200

Row = tuple[int, list[str]]
"""A line number, and that line's cells."""


@dataclass(frozen=True)
class Column:
    """`spellings` go from best to worst. Each holds names of equal standing, with spaces between."""

    name: str
    spellings: Sequence[str]
    flag: str = ""
    """The flag with which a user can choose the column."""
    heading: str | None = None
    """What the user chose."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(" ".join(self.spellings).split())

    def headed(self, heading: str | None) -> "Column":
        """The column under this heading alone, if one is given."""
        return (
            self if heading is None else Column(self.name, [plain_name(heading)], self.flag, heading.strip())
        )


@dataclass(frozen=True)
class Sheet:
    """A table with all its columns."""

    header: Row
    rows: Iterator[Row]
    """Each row that is not empty, with at least as many cells as the header."""
    decimal_mark: str | None
    """The mark to assume where nothing else tells. Only commas between cells settle it."""


@dataclass(frozen=True)
class ChosenColumns:
    headings: dict[str, str]
    """The columns that were found, each with its heading as the user wrote it."""
    rows: Iterator[Row]
    """Each row that is not empty, with one stripped cell for each column asked for: "" where it is absent."""
    decimal_mark: str | None


@lru_cache(maxsize=1024)
def plain_name(heading: str) -> str:
    """A heading without its letter case, spaces, punctuation and bracketed unit."""
    text = unicodedata.normalize("NFKC", heading[:_LONGEST_NAME]).casefold()
    return "".join(filter(str.isalnum, _UNIT.sub("", text)))


def locate(source: str, header: Row, columns: Sequence[Column]) -> list[int | None]:
    """Where each column is in a header. Two headings with an equal claim are an error."""
    line, cells = header
    names = [plain_name(cell) for cell in cells]

    def place(column: Column) -> int | None:
        if column.heading and (exact := [i for i, c in enumerate(cells) if c.strip() == column.heading]):
            return exact[0]
        for spelling in column.spellings:
            found = [i for i, name in enumerate(names) if name in spelling.split()]
            if len(found) > 1:
                both = " and ".join(quoted(cells[i].strip()) for i in found[:2])
                fix = f"Choose one with {column.flag}" if column.flag else "Rename one"
                raise line_error(source, line, f"{both} could each be the {column.name} column. {fix}")
            if found:
                return found[0]
        if column.heading is not None:
            raise line_error(source, line, _not_a_heading(column, cells))
        return None

    return [place(column) for column in columns]


def _headings(cells: Sequence[str]) -> str:
    return some([quoted(cell.strip()) for cell in cells if cell.strip()], 40)


def _not_a_heading(column: Column, cells: Sequence[str]) -> str:
    return f"{column.flag} is {quoted(column.heading or '')}, but the headings are {_headings(cells)}"


def _splits(line: str) -> Iterator[tuple[str, list[str]]]:
    for separator in _SEPARATORS:
        with suppress(csv.Error):
            yield separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def header_separator(line: str, key: Column) -> str | None:
    """The separator with which this line is a header that has the `key` column, if there is one."""
    splits = {separator: len(cells) for separator, cells in _splits(line) if _has_column(cells, key)}
    return max(splits, key=splits.__getitem__, default=None)


def _has_column(cells: list[str], column: Column) -> bool:
    # UTF-16 has a NUL beside each letter, which `plain_name` would drop.
    return any(plain_name(cell) in column.names for cell in cells if cell and "\0" not in cell)


def read_table(source: str, columns: Sequence[Column], lines: Iterator[str] | None = None) -> ChosenColumns:
    """Read the table whose header has the first of `columns`. Pass `lines` if a text is already open."""
    sheet = read_sheet(source, columns[0], lines)
    places = locate(source, sheet.header, columns)
    headings = {
        c.name: sheet.header[1][i].strip() for c, i in zip(columns, places, strict=True) if i is not None
    }
    rows = ((line, ["" if i is None else cells[i].strip() for i in places]) for line, cells in sheet.rows)
    return ChosenColumns(headings, rows, sheet.decimal_mark)


def read_sheet(source: str, key: Column, lines: Iterator[str] | None = None) -> Sheet:
    """Read all of the table whose header has the `key` column."""
    if is_workbook(source):
        return _read_workbook(source, key)
    numbered = enumerate(whole_lines(source, lines or read_lines(source)), 1)
    seen: list[tuple[int, str]] = []
    found = _find_header(_noting(numbered, seen), lambda line: header_separator(line, key))
    if found is None:
        raise _no_header(source, key, [line for _, line in seen])
    separator = header_separator(found[1], key) or ","
    rest = chain((line for number, line in seen if number >= found[0]), (line for _, line in numbered))
    rows = _split(source, rest, separator, found[0])
    header = next(rows)
    return Sheet(header, _filled(source, header, rows), "." if separator == "," else None)


def find_sheet(
    source: str, is_header: Callable[[list[str], list[list[str]]], bool], lines: Iterator[str] | None = None
) -> Sheet | None:
    """The first table whose header `is_header` knows from its cells and the rows below, if there is one."""
    if is_workbook(source):
        for rows in read_sheets(source):
            first = list(islice(rows, 2 * HEADER_WITHIN))
            if (at := _header_place([cells for _, cells in first], is_header)) is not None:
                return Sheet(first[at], _filled(source, first[at], chain(first[at + 1 :], rows)), None)
        return None
    lines = whole_lines(source, lines or read_lines(source))
    top = list(islice(lines, 2 * HEADER_WITHIN))
    splits, found = [dict(_splits(line)) for line in top], []
    for separator in _SEPARATORS:
        split = [cells.get(separator, []) for cells in splits]
        if (at := _header_place(split, is_header)) is not None:
            found.append((at, -len(split[at]), separator))
    if not found:
        return None
    at, _, separator = min(found)
    rows = _split(source, chain(top[at:], lines), separator, at + 1)
    header = next(rows)
    return Sheet(header, _filled(source, header, rows), "." if separator == "," else None)


def _header_place(
    rows: list[list[str]], is_header: Callable[[list[str], list[list[str]]], bool]
) -> int | None:
    wide = (at for at, cells in enumerate(rows[:HEADER_WITHIN]) if len(cells) > 1 and "\0" not in cells[1])
    return next((at for at in wide if is_header(rows[at], rows[at + 1 :])), None)


def _noting(items: Iterator[tuple[int, str]], seen: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    for item in items:
        seen.append(item)
        yield item


def _find_header(
    lines: Iterator[tuple[int, str]], is_header: Callable[[str], object]
) -> tuple[int, str] | None:
    """The first line that could be a header, unless it is a title such as "Stake" right above another."""
    found = None
    for number, line in islice(lines, HEADER_WITHIN):
        if is_header(line) and not (found and any(map(str.isdigit, line))):
            found = number, line
        elif found and any(map(str.isalnum, line)):
            break
    return found


def _no_header(source: str, key: Column, top: list[str]) -> InputError:
    top = [line for line in top if line.strip()]
    if not top:
        return line_error(source, 1, f"the file is empty. It needs a header with the column {key.name}")
    # The header is likeliest to be the first of the lines that have the most cells with words in them.
    rows = (cells for line in top for _, cells in _splits(line))
    header = max(
        rows, key=lambda cells: (sum(any(map(str.isalpha, c)) for c in cells), len(cells)), default=[]
    )
    name = source_name(source)
    if key.flag and "\0" not in top[0]:
        if key.heading is not None:
            return InputError(f"{name}: {_not_a_heading(key, header)}")
        return InputError(
            f"{name}: no heading is {key.name} or another usual name for it. "
            f"The headings seem to be {_headings(header)}. Name the right one with {key.flag}, "
            "or add a header if there is none"
        )
    others = [spelling for spelling in key.names if spelling != key.name]
    return InputError(
        f"{name}: no header from line 1 to line {HEADER_WITHIN} has the column {key.name} "
        f"(or {', '.join(others)}). Add one, and save as UTF-8 text or xlsx. "
        f"The file begins {quoted(top[0].strip())}"
    )


def _split(source: str, lines: Iterator[str], separator: str, first: int) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = first
    try:
        for cells in reader:
            yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        raise line_error(
            source, line, f"cannot split the row into cells ({error}). Check its quotes"
        ) from None


def _read_workbook(source: str, key: Column) -> Sheet:
    """The first sheet that has the header."""
    seen: list[str] = []
    for rows in read_sheets(source):
        top = list(islice(rows, HEADER_WITHIN))
        lines = [(number, "\t".join(cell.replace("\t", " ") for cell in cells)) for number, cells in top]
        seen += (line for _, line in lines)
        if found := _find_header(iter(lines), lambda line: _has_column(line.split("\t"), key)):
            rest = chain((row for row in top if row[0] >= found[0]), rows)
            header = next(rest)
            return Sheet(header, _filled(source, header, rest), None)
    raise _no_header(source, key, seen)


def _filled(source: str, header: Row, rows: Iterator[Row]) -> Iterator[Row]:
    header_line, headings = header
    width = len(headings)
    empty = True
    for line, cells in rows:
        if cells == headings or not "".join(cells).strip():
            continue
        # A Markdown table has a rule under its header.
        if empty and not "".join(cells).strip("-: "):
            continue
        if len(cells) != width:
            if "".join(cells[width:]).strip():
                raise line_error(
                    source,
                    line,
                    f"the row has {len(cells)} cells and the header has {width}. "
                    "Put quotes around a value that holds the separator, or drop its thousands marks",
                )
            cells += [""] * (width - len(cells))
        empty = False
        yield line, cells
    if empty:
        raise line_error(source, header_line, "the table is empty: there are no rows below this header")
