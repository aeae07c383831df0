"""The rows of a table of stakes."""

import unicodedata
from collections.abc import Iterator

from snowray.finality.parameters import MAX_VALIDATORS
from snowray.inputs.columns import WITH_DELEGATIONS, Columns
from snowray.inputs.listing import Entry, Listing
from snowray.inputs.numerals import MARKS, MAX_DIGITS, Numeral, ambiguity, is_ambiguous, readings
from snowray.inputs.standing import Marker, Standing
from snowray.inputs.table import locate, plain_name, read_sheet
from snowray.inputs.text import line_error, quoted, source_name

_TOTALS = ("total", "totals", "sum", "grandtotal")


def read_stake_table(source: str, columns: Columns, lines: Iterator[str] | None = None) -> Listing:
    sheet = read_sheet(source, columns.stake, lines)
    headings = [heading.strip() for heading in sheet.header[1]]
    places = locate(source, sheet.header, columns)
    stake_at, id_at, _, lent_at, _ = places
    stake_heading = headings[stake_at or 0]
    adds = lent_at not in (None, stake_at) and plain_name(stake_heading) not in WITH_DELEGATIONS.split()
    others = [i for i in range(len(headings)) if i not in places]
    marker = Marker(headings, [headings[i] for i in others])
    entries: list[Entry] = []
    own, lent = [], []
    for line, cells in sheet.rows:
        stake, name, owner, delegated, subnet = ["" if i is None else cells[i].strip() for i in places]
        marks = marker.marks(name, [cells[i].strip() for i in others]) if others else ()
        entries.append(Entry(line, None if id_at is None else name, 0, owner, subnet, marks))
        own.append((line, "0" if not stake and entries[-1].has(Standing.OUTSIDE) else stake))
        if adds:
            lent.append((line, delegated or "0"))
        if len(entries) > MAX_VALIDATORS:
            raise line_error(source, line, f"the limit is {MAX_VALIDATORS:,} validators")
    stakes, decimals = _whole_units(source, own + lent, sheet.decimal_mark)
    for i, entry in enumerate(entries):
        entry.stake = stakes[i] + (stakes[len(entries) + i] if adds else 0)
    notes = [f"Each stake is {stake_heading} plus {headings[lent_at or 0]}."] if adds else []
    if decimals:
        notes.append(f"Stakes have decimals, so each was multiplied by 10^{decimals} to make whole units.")
    if (total := _total_row(source, entries, cells)) is not None:
        notes.append(f"Line {entries.pop(total).place} is the total of the other rows, and was left out.")
    if id_at is None and others:
        notes.append("No heading is a usual one for ids, so validators are numbered. --id-column names one.")
    return Listing(source_name(source), "line", entries, notes, 10**decimals)


def _whole_units(source: str, cells: list[tuple[int, str]], usual_mark: str | None) -> tuple[list[int], int]:
    """Every stake times 10^places, for the fewest places that make them all whole."""
    if all(text.isascii() and text.isdigit() and len(text) <= MAX_DIGITS for _, text in cells):
        return [int(text) for _, text in cells], 0
    numerals: list[Numeral] = []
    doubtful = []
    marks_seen = set()
    for line, text in cells:
        if text.isascii() and text.isdigit() and len(text) <= MAX_DIGITS:
            numerals.append(Numeral(int(text), 0))
            continue
        found = readings(text)
        if not found:
            problem = f"{quoted(text)} is not a number of up to {MAX_DIGITS} digits" if text else "is empty"
            raise line_error(source, line, f"the stake {problem}. Write a plain number, or 0 for no stake")
        mark, numeral = next(iter(found.items()))
        if numeral.digits < 0:
            raise line_error(source, line, f"the stake {quoted(text)} is negative")
        if len(found) == 1:
            marks_seen.add(mark)
        elif is_ambiguous(found):
            doubtful.append((len(numerals), found))
        numerals.append(numeral)
    if not marks_seen and len(doubtful) == sum(numeral.digits > 0 for numeral in numerals) > 1:
        # If every stake is like 1,234, both readings give the same shares, so the mark can group thousands.
        written = unicodedata.normalize("NFKC", "".join(cells[i][1] for i, _ in doubtful))
        marks_seen = {mark for mark in MARKS if mark not in written}
    # A value such as 1,234 follows the rest of its column, where that shows which mark is the decimal one.
    for i, found in doubtful:
        line, text = cells[i]
        if len(marks_seen) == 1:
            numerals[i] = found[min(marks_seen)]
        elif usual_mark and usual_mark in text and len(marks_seen) < len(MARKS):
            numerals[i] = found[usual_mark]
        else:
            raise line_error(source, line, f"the stake {quoted(text)} {ambiguity(text)}")
    most = max(places for _, places in numerals)
    return [digits * 10 ** (most - places) for digits, places in numerals], most


def _total_row(source: str, entries: list[Entry], last_cells: list[str]) -> int | None:
    """The first or last row, if it is the sum of the others and has a total's label or no name at all."""
    if len(entries) == 1:
        return None
    everything = sum(entry.stake for entry in entries)

    def is_sum(entry: Entry) -> bool:
        # A spreadsheet's sum is right only to about 15 digits.
        return abs(2 * entry.stake - everything) * 10**12 <= entry.stake

    if any(plain_name(cell) in _TOTALS for cell in last_cells):
        if is_sum(entries[-1]):
            return -1
        raise line_error(
            source,
            entries[-1].place,
            "this looks like a total, but is not the sum of the rows above. "
            "Remove the row, or rename it if it is a validator",
        )
    if plain_name(entries[0].name or "") in _TOTALS and is_sum(entries[0]):
        return 0
    if entries[-1].name == "" and len(entries) > 2 and is_sum(entries[-1]):
        raise line_error(
            source,
            entries[-1].place,
            "this row has no name and is the sum of the rows above. "
            "Name it Total, or give it a validator's name",
        )
    return None
