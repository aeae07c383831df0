"""Where a JSON document keeps its validators."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from snowray.errors import InputError
from snowray.inputs.documents import quote
from snowray.inputs.standing import Mark, Standing, standing_of
from snowray.inputs.table import Column, plain_name
from snowray.inputs.text import quoted, some

MAX_DEPTH = 8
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


class _List(NamedTuple):
    path: tuple[str, ...]
    items: list[Any]
    envelopes: list[dict[str, Any]]


def find_validators(document: Any, source: str, subnet: str | None, stake: Column) -> Found:
    """The validators under any key, with those that a neighbouring key such as `jailed` lists apart."""
    envelopes = []
    if isinstance(document, dict):
        if error := document.get("error") or ("code" in document and document.get("message")):
            message = error.get("message", error) if isinstance(error, dict) else error
            raise InputError(f"{source}: the node answered with an error: {str(message)[:300]}")
        if "result" in document:
            envelopes.append(document)
            document = document["result"]
    if isinstance(document, dict) and {"checks", "healthy"} <= document.keys():
        raise InputError(
            f"{source} is a health reply, which has no stakes. Give it to audit beside the configs"
        )
    chosen = None
    if isinstance(document, dict) and "validatorSets" in document:
        chosen = _pick_set(document["validatorSets"], source, subnet)
        document = document["validatorSets"][chosen]
    lists = [found for found in _lists(document, (), envelopes, stake) if holds_stakes(found.items, stake)]
    found = _from_lists(lists, source, subnet) if lists else _without_records(document, envelopes, stake)
    for part in found.parts:
        if not isinstance(part.items, list | dict | None):
            raise InputError(f"{source}: expected a list of validators, and found {quote(part.items)}")
    if found.envelopes:
        found.parts += _named_apart(found.envelopes, found.parts)
    found.subnet = chosen or found.subnet
    return found


def is_record(item: Any, stake: Column) -> bool:
    """Whether this is an object with a stake of its own."""
    if not isinstance(item, dict):
        return False
    return any(plain_name(key) in stake.names and not isinstance(v, dict | list) for key, v in item.items())


def holds_stakes(items: list[Any], stake: Column) -> bool:
    return any(is_record(item, stake) for item in items[:100])


def _pick_set(sets: Any, source: str, subnet: str | None) -> str:
    if not isinstance(sets, dict) or not sets:
        raise InputError(f"{source}: validatorSets holds no validator set")
    if subnet is None and len(sets) == 1:
        return str(next(iter(sets)))
    if subnet is None or subnet not in sets:
        problem = f"has no subnet {subnet}" if subnet else f"holds {len(sets)} validator sets"
        raise InputError(f"{source}: it {problem}. Choose one with --subnet: {some(list(sets))}")
    return subnet


def _lists(
    value: Any, path: tuple[str, ...], envelopes: list[dict[str, Any]], stake: Column
) -> Iterator[_List]:
    if isinstance(value, list):
        yield _List(path, value, envelopes)
    elif isinstance(value, dict) and len(path) < MAX_DEPTH and not (path and _is_one_validator(value, stake)):
        inside = [*envelopes, value]
        for key, member in value.items():
            if isinstance(member, dict | list) and plain_name(key) not in _NOT_VALIDATORS:
                yield from _lists(member, (*path, key), inside, stake)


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


def _from_lists(lists: list[_List], source: str, subnet: str | None) -> Found:
    of_subnet = [found for found in lists if subnet in found.path]
    lists = of_subnet or lists
    if not lists[0].path:
        return Found([Part(lists[0].items)], lists[0].envelopes)
    standings = {found.path: _key_standing(found.path[-1]) for found in lists}
    main = [found for found in lists if standings[found.path] in (Standing.FINE, Standing.CONNECTED)]
    main = main or [found for found in lists if standings[found.path] is None] or lists[:1]
    if len(main) > 1:
        raise InputError(
            f"{source}: it holds several lists of stakes: {some(['.'.join(found.path) for found in main])}. "
            "Keep one, or choose with --subnet if the keys are subnets"
        )
    (first,) = main
    beside = [
        found
        for found in lists
        if found is not first and found.path[:-1] == first.path[:-1] and standings[found.path]
    ]
    parts = [Part(found.items, _mark(found.path[-1])) for found in (first, *beside)]
    read = {found.path for found in (first, *beside)}
    unread = [".".join(found.path) for found in lists if found.path not in read]
    notes = [f"The validators are those under {'.'.join(first.path)}. Not read: {some(unread)}."]
    return Found(parts, first.envelopes, notes if unread else [], subnet if of_subnet else None)


def _without_records(value: Any, envelopes: list[dict[str, Any]], stake: Column) -> Found:
    """A map from id to stake, a list of bare numbers, or a list whose stakes have an unknown key."""
    while isinstance(value, dict) and len(envelopes) < MAX_DEPTH:
        inner = [member for member in value.values() if isinstance(member, dict | list)]
        inner = [member for member in inner if isinstance(member, list) and member] or inner
        if "validators" in value:
            inner = [value["validators"]]
        elif len(inner) != 1 or is_record(inner[0], stake):
            break
        envelopes, value = [*envelopes, value], inner[0]
    return Found([Part(value)], envelopes)


def _named_apart(envelopes: list[dict[str, Any]], parts: list[Part]) -> Iterator[Part]:
    """Lists such as "offline": ["NodeID-A"], which have no stakes. They may stand in a "status" object."""
    known = {id(value) for value in (*envelopes, *(part.items for part in parts))}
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
