"""Where a JSON document keeps its validators."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

from snowray.errors import InputError
from snowray.inputs.columns import STAKE
from snowray.inputs.documents import quote
from snowray.inputs.evidence import SAMPLE, are_stakes, are_validators, names_validators
from snowray.inputs.known_lists import as_records, genesis_lists
from snowray.inputs.standing import Mark, Standing, standing_of
from snowray.inputs.table import Column, plain_name
from snowray.inputs.text import quoted, some

MAX_DEPTH = 8
_LISTS_SHOWN = 20
_ABOUT_HEALTH = ("status", "health", "networking", "connectivity")
_NOT_VALIDATORS = ("delegators", "delegations")


class Part(NamedTuple):
    """A list or map of validators, with what its key says of them, as Solana's `delinquent` does."""

    items: Any
    mark: Mark | None = None


@dataclass
class Found:
    parts: list[Part]
    envelopes: list[dict[str, Any]] = field(default_factory=list)
    """The objects around the first part, outermost first."""
    notes: list[str] = field(default_factory=list)
    subnet: str | None = None
    listed: Any = None
    """The first part as the document has it."""


class _List(NamedTuple):
    path: tuple[str, ...]
    items: Any
    envelopes: list[dict[str, Any]]

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def below(self, key: str) -> "_List":
        return _List((*self.path, key), self.items[key], [*self.envelopes, self.items])


def find_validators(
    document: Any, source: str, subnet: str | None, stake: Column, chosen: str | None = None
) -> Found:
    """The list at the path `chosen`, or else the one that shows itself to be of validators.

    Those that a neighbouring key such as `jailed` lists apart come with it.
    """
    top = _List((), document, [])
    if isinstance(document, dict):
        if error := document.get("error") or ("code" in document and document.get("message")):
            message = error.get("message", error) if isinstance(error, dict) else error
            raise InputError(f"{source}: the node answered with an error: {str(message)[:300]}")
        if "result" in document:
            top = top.below("result")
    if isinstance(top.items, dict) and {"checks", "healthy"} <= top.items.keys():
        raise InputError(
            f"{source} is a health reply, which has no stakes. Give it to audit beside the configs"
        )
    of_set = None
    if isinstance(top.items, dict) and "validatorSets" in top.items:
        of_set = _pick_set(top.items["validatorSets"], source, subnet)
        top = _List((), top.items["validatorSets"][of_set], top.envelopes)
    if chosen is not None:
        found = _alone(_chosen(top, chosen, source), source)
    elif (paths := genesis_lists(top.items)) is not None:
        found = _from_genesis(top, paths, source, stake)
    else:
        found = _by_evidence(top, source, subnet, stake)
    for part in found.parts:
        if not isinstance(part.items, list | dict | None):
            raise InputError(f"{source}: expected a list of validators, and found {quote(part.items)}")
    found.parts += _named_apart(found.envelopes, found.parts, found.listed)
    found.subnet = of_set or found.subnet
    return found


def _alone(one: _List, source: str) -> Found:
    items, notes = as_records(one.path, one.items, one.envelopes, source)
    return Found([Part(items)], one.envelopes, notes, listed=one.items)


def _chosen(top: _List, chosen: str, source: str) -> _List:
    """The end of a path is enough, if only one path has it."""
    wanted = chosen.strip().lstrip("$.")
    fitting = [one for one in _containers(top) if f".{one.name}".endswith(f".{wanted}")]
    fitting = [one for one in fitting if one.name == wanted] or fitting
    if len(fitting) != 1:
        problem = "is the end of several paths" if fitting else "is not the path of a list there"
        raise _refusal(source, f"{quoted(chosen)} {problem}", fitting or _containers(top))
    return fitting[0]


def _containers(top: _List) -> Iterator[_List]:
    """Every list and object that keys alone lead to."""
    yield top
    if isinstance(top.items, dict) and len(top.path) <= MAX_DEPTH:
        for key, member in top.items.items():
            if isinstance(member, dict | list):
                yield from _containers(top.below(key))


def _refusal(source: str, problem: str, found: Iterable[_List], advice: str = "") -> InputError:
    lists = [one for one in found if one.path and isinstance(one.items, list) and one.items]
    lists.sort(key=lambda one: (not names_validators(one.path), not holds_stakes(one.items, STAKE)))
    shown = some([f"{one.name} ({len(one.items):,})" for one in lists], _LISTS_SHOWN)
    said = f"The lists, with their lengths, are {shown}. " if lists else ""
    return InputError(f"{source}: {problem}. {said}Give the validators' path with --validator-list{advice}")


def _from_genesis(top: _List, paths: list[tuple[str, ...]], source: str, stake: Column) -> Found:
    lists = [reduce(_List.below, path, top) for path in paths]
    if stake.heading:
        named = (one for one in _lists(top, stake) if names_validators(one.path))
        lists = [one for one in named if holds_stakes(one.items, stake)] or lists
    if not lists:
        raise _refusal(source, "it is a genesis file with no validators in any usual place", _containers(top))
    if len(lists) > 1:
        raise _refusal(source, "this genesis file gives validators in several places", lists)
    found = _alone(lists[0], source)
    return Found(found.parts, notes=[f"The validators are those under {lists[0].name}.", *found.notes])


def _by_evidence(top: _List, source: str, subnet: str | None, stake: Column) -> Found:
    every = list(_lists(top, stake))
    lists = [one for one in every if holds_stakes(one.items, stake)]
    of_subnet = [one for one in lists if subnet in one.path]
    of_objects = [one for one in every if one.items and isinstance(one.items[0], dict)]
    is_alone = sum(one.path[-1:] != ("links",) for one in of_objects) == 1
    shown = [
        one
        for one in of_subnet or lists
        if are_validators([key for key in one.path if key != subnet], one.items, stake, is_alone=is_alone)
    ]
    if shown:
        found = _from_lists(shown, of_subnet or lists, source)
        found.subnet = subnet if of_subnet else None
        return found
    last = _without_records(top, stake)
    path, items = [key for key in last.path if key != subnet], last.items
    if isinstance(items, list) and any(isinstance(item, dict) for item in items):
        # With no stake in it, the reader refuses it and names its keys.
        is_clear = not holds_stakes(items, stake) and (not lists or names_validators(path))
    elif isinstance(items, dict) and every and not all(is_record(item, stake) for item in items.values()):
        is_clear = names_validators(path)
    else:
        is_clear = not (items and isinstance(items, list | dict)) or are_stakes(path, items, stake)
    if not is_clear:
        what = last.name if last.path and not lists else "any list in it"
        raise _refusal(source, f"nothing shows that {what} holds validators", _containers(top))
    return _alone(last, source)


def is_record(item: Any, stake: Column) -> bool:
    """Whether this is an object with a stake of its own."""
    if not isinstance(item, dict):
        return False
    return any(plain_name(key) in stake.names and not isinstance(v, dict | list) for key, v in item.items())


def holds_stakes(items: list[Any], stake: Column) -> bool:
    return any(is_record(item, stake) for item in items[:SAMPLE])


def _pick_set(sets: Any, source: str, subnet: str | None) -> str:
    if not isinstance(sets, dict) or not sets:
        raise InputError(f"{source}: validatorSets holds no validator set")
    if subnet is None and len(sets) == 1:
        return str(next(iter(sets)))
    if subnet is None or subnet not in sets:
        problem = f"has no subnet {subnet}" if subnet else f"holds {len(sets)} validator sets"
        raise InputError(f"{source}: it {problem}. Choose one with --subnet: {some(list(sets))}")
    return subnet


def _lists(top: _List, stake: Column, *, is_top: bool = True) -> Iterator[_List]:
    if isinstance(top.items, list):
        yield top
    elif (
        isinstance(top.items, dict)
        and len(top.path) <= MAX_DEPTH
        and (is_top or not _is_one_validator(top.items, stake))
    ):
        for key, member in top.items.items():
            if isinstance(member, dict | list) and plain_name(key) not in _NOT_VALIDATORS:
                yield from _lists(top.below(key), stake, is_top=False)


def _is_one_validator(value: dict[str, Any], stake: Column) -> bool:
    """Its own lists, such as its rewards, hold no validators. An object around a list has only a total."""
    own = {key: member for key, member in value.items() if not plain_name(key).startswith("total")}
    return "validators" not in value and is_record(own, stake)


def _key_standing(key: str) -> Standing | None:
    word = plain_name(key).replace("validators", "").removesuffix("nodes")
    return standing_of(word) if word else Standing.FINE


def _mark(key: str) -> Mark | None:
    standing = _key_standing(key)
    return None if standing in (None, Standing.FINE) else Mark(standing, f"the list is {quoted(key)}")


def _from_lists(shown: list[_List], lists: list[_List], source: str) -> Found:
    """`shown` are those of `lists` that show themselves to be of validators."""
    standings = {one.path: _key_standing(one.path[-1]) if one.path else None for one in lists}
    main = [one for one in shown if standings[one.path] in (Standing.FINE, Standing.CONNECTED)]
    main = main or [one for one in shown if standings[one.path] is None] or shown[:1]
    if len(main) > 1:
        raise _refusal(
            source, "it holds several lists of stakes", main, ", or --subnet if the keys are subnets"
        )
    (first,) = main
    beside = [
        one for one in lists if one is not first and one.path[:-1] == first.path[:-1] and standings[one.path]
    ]
    found = _alone(first, source)
    found.parts = [Part(found.parts[0].items, _mark(first.path[-1]) if first.path else None)]
    found.parts += [Part(one.items, _mark(one.path[-1])) for one in beside]
    read = {one.path for one in (first, *beside)}
    if unread := [one.name for one in lists if one.path not in read]:
        found.notes.append(f"The validators are those under {first.name}. Not read: {some(unread)}.")
    return found


def _without_records(last: _List, stake: Column) -> _List:
    """A map from id to stake, a list of bare numbers or pairs, or a list whose stakes have an unknown key."""
    while isinstance(value := last.items, dict) and len(last.envelopes) < MAX_DEPTH:
        inner = [key for key, member in value.items() if isinstance(member, dict | list)]
        inner = [key for key in inner if isinstance(value[key], list) and value[key]] or inner
        if "validators" in value:
            inner = ["validators"]
        elif len(inner) != 1 or is_record(value[inner[0]], stake):
            break
        last = last.below(inner[0])
    return last


def _named_apart(envelopes: list[dict[str, Any]], parts: list[Part], listed: Any) -> Iterator[Part]:
    """Lists such as "offline": ["NodeID-A"], which have no stakes. They may stand in a "status" object."""
    known = {id(value) for value in (*envelopes, listed, *(part.items for part in parts))}
    beside = [
        value for outer in envelopes for key, value in outer.items() if plain_name(key) in _ABOUT_HEALTH
    ]
    for holder in (*envelopes, *(value for value in beside if isinstance(value, dict))):
        for key, items in holder.items():
            if isinstance(items, list | dict) and id(items) not in known and (mark := _mark(key)):
                known.add(id(items))
                is_ticked = isinstance(items, dict) and all(type(tick) is bool for tick in items.values())
                if is_ticked or isinstance(items, list):
                    yield Part([node for node in items if not is_ticked or items[node]], mark)
