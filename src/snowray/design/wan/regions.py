"""Round trips between regions: the built-in ten, one figure for all, or a user's table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from snowray.design.wan.scenario import WanScenario, microseconds
from snowray.errors import InputError
from snowray.inputs.numerals import MARKS, ambiguity, is_ambiguous, readings
from snowray.inputs.table import Column, Row, plain_name, read_sheet
from snowray.inputs.text import line_error, loosely, quoted, some, source_name

MAX_REGIONS = 1000
MAX_ROUND_TRIP = 60_000
_LEAST_DELAY = 50
_REGION = Column("region", ["region regions", "from source fromto location city name"])


@dataclass(frozen=True)
class Regions:
    names: Sequence[str]
    round_trips: Sequence[Sequence[float]]
    """In milliseconds, from the row's region to the column's."""

    def delays(self) -> list[list[int]]:
        """One way, in microseconds. None is zero, so that time always passes."""
        return [[max(_LEAST_DELAY, microseconds(trip / 2)) for trip in row] for row in self.round_trips]


# Between ten regions of IBM Cloud on 3 March 2024, from github.com/ibm-cloud-docs/vpc at 009bede4.
# The 2 ms within a region is our assumption.
_WORLD = {
    "Dallas": (2, 34, 32, 123, 113, 118, 149, 185, 142, 144),
    "Toronto": (34, 2, 19, 92, 82, 107, 170, 215, 162, 130),
    "Washington": (32, 19, 2, 98, 75, 87, 174, 215, 167, 119),
    "Frankfurt": (123, 92, 98, 2, 12, 29, 242, 260, 237, 196),
    "London": (113, 82, 75, 12, 2, 26, 253, 272, 247, 186),
    "Madrid": (118, 107, 87, 29, 26, 2, 268, 281, 260, 205),
    "Osaka": (149, 170, 174, 245, 255, 268, 2, 124, 9, 293),
    "Sydney": (185, 215, 214, 260, 271, 285, 124, 2, 117, 329),
    "Tokyo": (141, 164, 167, 237, 246, 259, 9, 117, 2, 286),
    "Sao Paulo": (145, 128, 120, 196, 185, 206, 292, 326, 285, 2),
}
WORLD = Regions(tuple(_WORLD), tuple(_WORLD.values()))


def read_regions(source: str) -> Regions:
    """A square table, whose rows may come in any order. Regions are in the order of its columns."""
    sheet = read_sheet(source, _REGION)
    header_line, headings = sheet.header
    places = [place for place, heading in enumerate(headings) if heading.strip()]
    first = next((place for place in places if plain_name(headings[place]) in _REGION.names), places[0])
    places.remove(first)
    names = [headings[place].strip() for place in places]
    known = [loosely(name) for name in names]
    if not 1 <= len(names) <= MAX_REGIONS:
        problem = f"the header needs from 1 to {MAX_REGIONS:,} regions beside the column of names"
        raise line_error(source, header_line, problem)
    if twice := [name for place, name in enumerate(names) if known.index(known[place]) != place]:
        raise line_error(source, header_line, f"the region {quoted(twice[0])} has two columns")
    rows: dict[str, tuple[float, ...]] = {}
    for line, cells in sheet.rows:
        name = cells[first].strip()
        if loosely(name) not in known:
            raise line_error(source, line, f"{quoted(name)} has no column. The columns are {some(names, 12)}")
        if loosely(name) in rows:
            raise line_error(source, line, f"the region {quoted(name)} has two rows")
        rows[loosely(name)] = tuple(
            _round_trip(source, (line, [name, to, cells[place]]), sheet.decimal_mark)
            for place, to in zip(places, names, strict=True)
        )
    if missing := [name for name in names if loosely(name) not in rows]:
        raise InputError(f"{source_name(source)}: there is a column and no row for {some(missing)}")
    return Regions(tuple(names), tuple(rows[name] for name in known))


def _round_trip(source: str, cell: Row, decimal_mark: str | None) -> float:
    line, (origin, to, text) = cell
    where, number = f"the round trip from {quoted(origin)} to {quoted(to)}", text.strip().lower()
    found = readings(number.removesuffix("ms").strip(), MARKS)
    if is_ambiguous(found) and decimal_mark is None:
        raise line_error(source, line, f"{where}, {quoted(number)}, {ambiguity(number)}")
    if not found:
        raise line_error(source, line, f"{where} must be a number of milliseconds, not {quoted(text)}")
    digits, places = found.get(decimal_mark or "") or next(iter(found.values()))
    if not 0 <= digits <= MAX_ROUND_TRIP * 10**places:
        raise line_error(source, line, f"{where} must be from 0 to {MAX_ROUND_TRIP:,} ms, not {quoted(text)}")
    return float(digits / 10**places)


def regions_of(scenario: WanScenario, read: Callable[[str], Regions] = read_regions) -> Regions:
    if scenario.round_trip is not None:
        return Regions(("",), ((scenario.round_trip,),))
    return WORLD if scenario.regions is None else read(scenario.regions)
