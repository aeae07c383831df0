"""From the rows of one file, or of several pages, to the set of validators that a node would sample."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count, islice
from math import lcm

import msgspec

from snowray.errors import InputError
from snowray.finality.parameters import MAX_VALIDATORS
from snowray.inputs.pages import Paging, check_pages
from snowray.inputs.standing import Mark, Standing
from snowray.inputs.text import loosely, quoted, some
from snowray.inputs.validator_set import COPY_MARK, INACTIVE_NODE, Validator, ValidatorSet

_UNLISTED = "(unlisted weight)"
_MEANINGS = {
    Standing.OUTSIDE: "Left out, as not in the current set",
    Standing.INACTIVE: "Inactive, so sampled but never answering",
    Standing.OFFLINE: "Offline according to the list",
    Standing.UNKNOWN: "Counted as offline, because the status was not understood",
    Standing.UNUSED: "Not used, though it may matter",
}
_ADVICE = {
    Standing.OFFLINE: " Offline validators keep their stake in the total.",
    Standing.UNKNOWN: " Write active, offline, inactive or removed there, or delete the column.",
    Standing.UNUSED: " To mark a validator as down, give it the status offline.",
}


class Entry(msgspec.Struct, gc=False):
    """One row of a file."""

    place: int
    name: str | None
    """None where the file has no ids."""
    stake: int
    owner: str | None = None
    subnet: str | None = None
    marks: tuple[Mark, ...] = ()

    def has(self, standing: Standing) -> bool:
        return standing in _standings(self.marks)


@lru_cache(maxsize=4096)
def _standings(marks: tuple[Mark, ...]) -> tuple[Standing, ...]:
    return tuple(mark.standing for mark in marks)


@dataclass
class Listing:
    """A file's rows, with stakes in whole units that are `scale` times smaller than the file's own."""

    source: str
    place_word: str
    """What an entry's `place` counts: "line" or "validator"."""
    entries: list[Entry]
    notes: list[str] = field(default_factory=list)
    scale: int = 1
    paging: Paging = field(default_factory=Paging)
    total_weight: int | None = None
    """As the file states it."""
    untracked: bool = False


def assemble(listings: Sequence[Listing], subnet: str | None) -> ValidatorSet:
    """Join the pages, keep the validators of `subnet`, and note all that was left out or assumed."""
    source = some([listing.source for listing in listings])
    entries = [entry for listing in listings for entry in listing.entries]
    if len(entries) > MAX_VALIDATORS:
        raise InputError(f"{source}: the limit is {MAX_VALIDATORS:,} validators")
    notes = check_pages([(listing.source, listing.paging) for listing in listings], len(entries))
    notes += dict.fromkeys(note for listing in listings for note in listing.notes)
    if not entries:
        raise InputError(f"{source}: it lists no validators. If it is a node's reply, check the subnet id.")
    _check_distinct(listings)
    scale = lcm(*(listing.scale for listing in listings))
    numbers = count(1)
    for listing in listings:
        for entry, number in zip(listing.entries, numbers, strict=False):
            entry.stake *= scale // listing.scale
            entry.name = str(number) if entry.name is None else unicodedata.normalize("NFC", entry.name)
    listed = sum(entry.stake for entry in entries)
    subnet, entries = _of_subnet(entries, subnet, source, notes)
    notes += _notes_on_marks(entries)
    entries = [entry for entry in entries if not (entry.marks and entry.has(Standing.OUTSIDE))]
    if not entries:
        raise InputError(f"{source}: no validator in it is in the current set. {' '.join(notes)}")
    if not any(entry.stake for entry in entries):
        raise InputError(f"{source}: every stake is zero, so nobody can be polled")
    if unstaked := [entry for entry in entries if not entry.stake]:
        notes.append(f"No stake, so never sampled: {_whom(unstaked)}.")
    _tell_apart(entries, notes)
    validators = _validators(entries)
    if (total := listings[0].total_weight) is not None:
        validators += _unlisted(total * scale // listings[0].scale, listed, validators, source, notes)
    return ValidatorSet(validators, notes, subnet, any(listing.untracked for listing in listings))


def _whom(entries: Sequence[Entry]) -> str:
    names = some([entry.name or "unnamed" for entry in entries])
    return names if len(entries) == 1 else f"{len(entries):,} validators ({names})"


def _check_distinct(listings: Sequence[Listing]) -> None:
    """A node listed twice, or a page given twice, would count double. A mere name can repeat."""
    names = {entry.name for listing in listings for entry in listing.entries}
    if len(names) == sum(len(listing.entries) for listing in listings):
        return
    seen: dict[tuple[str | None, str], tuple[Listing, Entry]] = {}
    for listing in listings:
        for entry in listing.entries:
            is_node = entry.name and (len(listings) > 1 or entry.name.startswith("NodeID-"))
            if not (entry.name and is_node and entry.stake) or entry.has(Standing.OUTSIDE):
                continue
            first_page, first = seen.setdefault((entry.subnet, entry.name), (listing, entry))
            if first is entry or entry.name == INACTIVE_NODE:
                continue
            if entry.name.startswith("NodeID-") or (first_page is not listing and first.stake == entry.stake):
                page = "" if first_page is listing else f"{first_page.source}, "
                raise InputError(
                    f"{listing.source}, {listing.place_word} {entry.place}: the id {quoted(entry.name)} is "
                    f"repeated from {page}{first_page.place_word} {first.place}. List each validator once"
                )


def _of_subnet(
    entries: list[Entry], subnet: str | None, source: str, notes: list[str]
) -> tuple[str | None, list[Entry]]:
    named = list(dict.fromkeys(entry.subnet for entry in entries if entry.subnet))
    if not named:
        return subnet, entries
    if subnet is None and len(named) == 1:
        subnet = named[0]
    if subnet not in named:
        problem = f"no validator of subnet {subnet}" if subnet else f"validators of {len(named):,} subnets"
        raise InputError(f"{source}: it has {problem}. Choose one with --subnet: {some(named)}")
    if others := [entry for entry in entries if entry.subnet and entry.subnet != subnet]:
        notes.append(f"Left out, as of another subnet: {_whom(others)}.")
    if unnamed := [entry for entry in entries if not entry.subnet]:
        notes.append(f"Kept, though no subnet is named: {_whom(unnamed)}.")
    return subnet, [entry for entry in entries if not entry.subnet or entry.subnet == subnet]


def _notes_on_marks(entries: list[Entry]) -> Iterable[str]:
    marked: dict[Standing, list[Entry]] = defaultdict(list)
    reasons: dict[Standing, dict[str, None]] = defaultdict(dict)
    for entry in entries:
        if not entry.marks or _standings(entry.marks) == (Standing.CONNECTED,):
            continue
        outside = [mark for mark in entry.marks if mark.standing is Standing.OUTSIDE]
        for standing, reason in outside or entry.marks:
            reasons[standing][reason] = None
            if not marked[standing] or marked[standing][-1] is not entry:
                marked[standing].append(entry)
    for standing, meaning in _MEANINGS.items():
        if marked[standing]:
            why = " or ".join(islice(reasons[standing], 4)) + (", and so on" * (len(reasons[standing]) > 4))
            yield f"{meaning}: {_whom(marked[standing])}, where {why}.{_ADVICE.get(standing, '')}"


def _tell_apart(entries: list[Entry], notes: list[str]) -> None:
    names = {entry.name for entry in entries}
    if len(names) == len(entries) and "" not in names:
        return
    times = Counter(entry.name for entry in entries)
    # A node that left and came back keeps its plain id for the row that has stake.
    staked = Counter(entry.name for entry in entries if entry.stake)
    numbers: dict[str, int] = defaultdict(int)
    renamed = []
    for entry in entries:
        if entry.name and (times[entry.name] == 1 or (entry.stake and staked[entry.name] == 1)):
            continue
        stem = entry.name or "unnamed"
        numbers[stem] += 1
        while (name := f"{stem}{COPY_MARK}{numbers[stem]}") in times:
            numbers[stem] += 1
        entry.name = name
        renamed.append(entry)
    notes.append(
        f"Numbered, because the name is repeated or blank: {_whom(renamed)}. "
        "Each counts as a validator of its own."
    )


def _validators(entries: list[Entry]) -> list[Validator]:
    owners: dict[str, str] = {}
    spellings: dict[str, str] = {}
    validators = []
    for entry in entries:
        name, owner = entry.name or "", entry.owner
        if owner and owner not in spellings:
            # Two spellings of one owner would hide how much stake it holds.
            spellings[owner] = owners.setdefault(loosely(owner), unicodedata.normalize("NFC", owner))
        active, connected = not name.startswith(INACTIVE_NODE), None
        if entry.marks:
            said = _standings(entry.marks)
            active = active and Standing.INACTIVE not in said
            if Standing.OFFLINE in said or Standing.UNKNOWN in said:
                connected = False
            elif Standing.CONNECTED in said:
                connected = True
        validators.append(
            Validator(name, entry.stake, spellings[owner] if owner else None, active, connected)
        )
    return validators


def _unlisted(
    total: int, listed: int, kept: list[Validator], source: str, notes: list[str]
) -> list[Validator]:
    if total in (listed, sum(validator.stake for validator in kept)):
        return []
    if total < listed:
        raise InputError(f"{source}: the validators' weights add up to more than totalWeight")
    notes.append(
        f"A weight of {total - listed} is in totalWeight and in no listed validator: it is inactive, or has "
        "no BLS key. It counts as never answering. A reply of getCurrentValidators tells which it is."
    )
    return [Validator(_UNLISTED, total - listed, active=False)]
