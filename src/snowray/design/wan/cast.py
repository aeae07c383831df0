"""Who takes part in a run: each validator's stake and region, who is faulty, and whom each fault hits."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from random import Random
from typing import Literal

from snowray.design.wan.regions import Regions
from snowray.design.wan.scenario import MAX_MS, MAX_VALIDATORS, WanScenario, microseconds
from snowray.errors import InputError
from snowray.finality.stakes import lying_weight
from snowray.inputs.outages import Names, is_online
from snowray.inputs.text import loosely, quoted
from snowray.inputs.validator_set import ValidatorSet

_NUMBER = r"(\d{1,9}(?:\.\d{0,9})?|\.\d{1,9})"
_TIME = rf"\s*{_NUMBER}\s*(ms|s|)\s*"
_SPAN = re.compile(rf"{_TIME}(?:[-–](?:{_TIME})?)?", re.ASCII | re.IGNORECASE)
_SHARE = re.compile(rf"{_NUMBER} ?(%?)", re.ASCII)

FaultKind = Literal["outage", "partition"]


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    text: str
    """As the user wrote it."""
    places: tuple[int, ...]
    start: int
    end: int | None
    """In microseconds from the start of the run. None is never."""

    @property
    def name(self) -> str:
        return f"{self.kind} {self.text}"

    def lasts_at(self, now: int) -> bool:
        return self.start <= now and (self.end is None or now < self.end)


@dataclass(frozen=True)
class Cast:
    """Validators are known by their place among those with stake, and are dealt to the regions in turn."""

    stakes: tuple[int, ...]
    is_count: bool
    regions: Regions
    faulty: tuple[int, ...]
    allowed: float | Fraction
    """The share within which they were chosen, unless they were named."""
    absent: tuple[int, ...]
    """Those that the validators' file shows as inactive or disconnected."""
    faults: tuple[Fault, ...]

    def share(self, places: Iterable[int]) -> float:
        return sum(self.stakes[place] for place in places) / sum(self.stakes)


def choose_cast(
    found: ValidatorSet, regions: Regions, scenario: WanScenario, max_faulty: float | Fraction
) -> Cast:
    """One seed always chooses the same, for every rule and trial."""
    if len(found.validators) > MAX_VALIDATORS:
        raise InputError(
            f"wan plays at most {MAX_VALIDATORS:,} validators, not {len(found.validators):,}. "
            "snowray simulate plays more, in lock step"
        )
    chooser = _Chooser(found, regions, scenario.seed)
    allowed = scenario.faulty_share(max_faulty)
    if scenario.faulty_id:
        faulty = chooser.named(scenario.faulty_id, "--faulty-id")
    else:
        faulty = chooser.within(allowed, "faulty", scenario.faulty_set == "largest")
    chooser.free = [place for place in chooser.free if place not in faulty]
    if not chooser.free:
        raise InputError("every validator with stake is faulty or offline, so there is nobody to simulate")
    faults = [chooser.fault("outage", text) for text in scenario.outage]
    faults += [chooser.fault("partition", text) for text in scenario.partition]
    absent = tuple(place for place, one in enumerate(chooser.staked) if not is_online(one))
    return Cast(
        chooser.stakes, found.is_count, regions, tuple(sorted(faulty)), allowed, absent, tuple(faults)
    )


class _Chooser:
    def __init__(self, found: ValidatorSet, regions: Regions, seed: int) -> None:
        self.staked = [one for one in found.validators if one.stake]
        self.stakes = tuple(one.stake for one in self.staked)
        self.free = [place for place, one in enumerate(self.staked) if is_online(one)]
        """Those that can still be chosen."""
        self._names = Names(found.validators)
        self._regions = [loosely(name) for name in regions.names]
        self._seed = seed

    def within(self, share: float | Fraction, purpose: str, largest: bool = False) -> set[int]:
        """Go through the validators in a random order, and take each that still fits within the share."""
        order = Random(f"{self._seed} {purpose}").sample(self.free, len(self.free))
        if largest:
            order.sort(key=lambda place: -self.stakes[place])
        room, chosen = lying_weight(sum(self.stakes), share), set()
        for place in order:
            if self.stakes[place] <= room:
                room -= self.stakes[place]
                chosen.add(place)
        return chosen

    def named(self, names: Sequence[str], flag: str) -> set[int]:
        ids = self._names.resolve([name.removeprefix("id:") for name in names], flag)
        return {place for place in self.free if self.staked[place].id in ids}

    def fault(self, kind: FaultKind, text: str) -> Fault:
        flag = f"--{kind} {quoted(text)}"
        who, _, when = text.rpartition("@")
        if not who.strip() or not (span := _SPAN.fullmatch(when)):
            raise InputError(f"{flag}: write WHO@START-END, such as 30%@1s-5s or Sydney,Tokyo@500ms-4s")
        start = _time(span[1], span[2] or span[4] or "", flag)
        end = None if span[3] is None else _time(span[3], span[4], flag)
        if end is not None and end <= start:
            raise InputError(
                f"{flag}: it must end after it starts. A time with no unit has the end's, or else is in ms"
            )
        if not (places := self._who(who.strip(), flag, f"{kind} {start}")):
            raise InputError(f"{flag}: no honest validator that is online fits that")
        if len(places) == len(self.free) and (kind == "partition" or end is None):
            raise InputError(f"{flag}: that is every honest validator, which leaves no others")
        return Fault(kind, text, tuple(sorted(places)), start, end)

    def _who(self, who: str, flag: str, purpose: str) -> set[int]:
        if written := _SHARE.fullmatch(who):
            share = Fraction(written[1]) / (100 if written[2] else 1)
            if share > 1 or who.isdigit():
                raise InputError(f"{flag}: write a share of stake as 30% or 0.3, and a numeric id as id:30")
            return self.within(float(share), purpose)
        places: set[int] = set()
        for name in filter(None, map(str.strip, [who] if self._names.matches(who) else who.split(","))):
            if loosely(name) in self._regions:
                region = self._regions.index(loosely(name))
                places.update(place for place in self.free if place % len(self._regions) == region)
            else:
                places |= self.named([name], f"{flag} names no region of this run, and")
        return places


def _time(number: str, unit: str, flag: str) -> int:
    milliseconds = float(number) * (1000 if unit.lower() == "s" else 1)
    if milliseconds > MAX_MS:
        raise InputError(f"{flag}: a time is at most {MAX_MS // 1000:,}s")
    return microseconds(milliseconds)
