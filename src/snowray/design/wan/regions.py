"""Round trips between regions: the built-in ten, one figure for all, or a user's table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from snowray.design.wan.scenario import WanScenario, microseconds
from snowray.errors import InputError
from snowray.inputs.delays import Delays, read_delays
from snowray.inputs.text import quoted, some, source_name

WITHIN_REGION = 2.0
"""The round trip to assume, in ms."""
_LEAST_DELAY = 50
_GAPS_SHOWN = 100


@dataclass(frozen=True)
class Regions:
    names: Sequence[str]
    round_trips: Sequence[Sequence[float]]
    """In milliseconds, from the row's region to the column's."""
    notes: Sequence[str] = field(default=(), compare=False)
    """What the reader left out or assumed."""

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


def read_regions(source: str, one_way: bool = False) -> Regions:
    """A user's table, with what it leaves out filled in where that can be done."""
    found = read_delays(source)
    names, places = found.names, range(len(found.names))
    _check_gaps(source, found)
    if found.may_be_misspelled:
        advice = "Spell each region alike in its row and its column."
        raise InputError(
            " ".join([f"{source_name(source)}: the rows and columns differ.", *found.notes, advice])
        )
    given = {pair: figure * (2 if one_way else 1) for pair, figure in found.figures.items()}
    trips = tuple(tuple(given.get((a, b), given.get((b, a), WITHIN_REGION)) for b in places) for a in places)
    assumed = {
        f"The round trip within a region is taken as {WITHIN_REGION:g} ms where none is given": [
            names[a] for a in places if (a, a) not in given
        ],
        "A direction that is not given takes the other's figure": [
            f"{names[b]} to {names[a]}" for a, b in given if (b, a) not in given
        ],
        "A delay of 0 between two regions is taken as it stands. Leave it blank if it was not measured": [
            f"{names[a]} to {names[b]}" for (a, b), trip in given.items() if a != b and not trip
        ],
    }
    notes = [f"{what}: {some(where)}." for what, where in assumed.items() if where]
    return Regions(tuple(names), trips, (*found.notes, *notes))


def _check_gaps(source: str, found: Delays) -> None:
    """Refuse pairs that have no figure either way. A region with many is named once, before its partners."""
    names, places, given = found.names, range(len(found.names)), found.figures
    gaps = {a: [b for b in places if a != b and (a, b) not in given and (b, a) not in given] for a in places}
    said, named = [], set()
    for a in sorted(gaps, key=lambda a: -len(gaps[a])):
        named.add(a)
        if partners := [quoted(names[b]) for b in gaps[a] if b not in named]:
            said.append(
                f"{quoted(names[a])} and {'each of ' * (len(partners) > 1)}{some(partners, _GAPS_SHOWN)}"
            )
    if said:
        shown = "; ".join(said[:_GAPS_SHOWN]) + "; and more" * (len(said) > _GAPS_SHOWN)
        raise InputError(
            f"{source_name(source)}: there is no figure in either direction between {shown}. "
            + " ".join(["Fill them in, or remove a region's row and column.", *found.notes])
        )


def regions_of(scenario: WanScenario, read: Callable[[str, bool], Regions] = read_regions) -> Regions:
    if scenario.round_trip is not None:
        return Regions(("",), ((scenario.round_trip,),))
    return WORLD if scenario.regions is None else read(scenario.regions, scenario.one_way)
