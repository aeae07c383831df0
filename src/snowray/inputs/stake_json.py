"""Validator sets from JSON: the P-Chain's replies, and plain lists of stakes."""

import re
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from math import lcm
from typing import Any, NamedTuple

from snowray.errors import InputError
from snowray.inputs.documents import members, parse_json, quote
from snowray.inputs.validator_set import Validator, ValidatorSet

# avalanchego pools the weight of every inactive L1 validator under the all-zero node id.
_EMPTY_NODE = "NodeID-111111111111111111116DBWJs"
_UNLISTED = "(unlisted weight)"

_ID_KEYS = ("nodeid", "id", "node", "validator", "validatorid", "name", "address", "operatoraddress")
_STAKE_KEYS = ("weight", "stake", "stakeamount", "votingpower", "power", "tokens", "amount")
_OWNER_KEYS = (
    "owner",
    "rewardaddresses",
    "validationrewardowner",
    "rewardowner",
    "deactivationowner",
    "remainingbalanceowner",
)
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_MAX_DIGITS = 80

Amount = int | Fraction


class _Entry(NamedTuple):
    place: str
    id: str
    stake: Amount
    owner: str | None = None
    active: bool = True
    connected: bool | None = None


def parse_validators(text: str, source: str, subnet: str | None = None) -> ValidatorSet:
    """Read any JSON form of a validator set. `subnet` picks one set of a getAllValidatorsAt reply."""
    result = _unwrap(parse_json(text, source), source)
    notes: list[str] = []
    if isinstance(result, dict) and "validatorSets" in result:
        result = _pick_set(result["validatorSets"], source, subnet)
    listing = result.get("validators", result) if isinstance(result, dict) else result
    if isinstance(listing, list):
        entries = [entry for i, item in enumerate(listing, 1) for entry in _listed(item, source, i, notes)]
    elif isinstance(listing, dict):
        entries = [_mapped(node, value, source) for node, value in members(listing)]
    elif listing is None:
        entries = []
    else:
        raise InputError(f"{source}: expected a list of validators, and found {quote(listing)}")
    if listing is not result and "totalWeight" in result:
        entries += _unlisted(result["totalWeight"], entries, source, notes)
    return _as_set(entries, source, notes)


def fetch_validators(url: str, subnet: str | None = None) -> ValidatorSet:
    """Ask a node for the current validators of `subnet`, or of the Primary Network."""
    from snowray.inputs.rpc import call_p_chain

    parameters = {"subnetID": subnet} if subnet else {}
    found = parse_validators(*call_p_chain(url, "platform.getCurrentValidators", parameters))
    if subnet:
        return found
    note = "These are the Primary Network's validators. For an L1's, give its id with --subnet."
    return ValidatorSet(found.validators, [note, *found.notes])


def _unwrap(document: Any, source: str) -> Any:
    if not isinstance(document, dict):
        return document
    if error := document.get("error"):
        message = error.get("message", error) if isinstance(error, dict) else error
        raise InputError(f"{source}: the node answered with an error: {str(message)[:300]}")
    return document.get("result", document)


def _pick_set(sets: Any, source: str, subnet: str | None) -> Any:
    if not isinstance(sets, dict) or not sets:
        raise InputError(f"{source}: validatorSets holds no validator set")
    if subnet is None and len(sets) == 1:
        return next(iter(sets.values()))
    if subnet not in sets:
        problem = f"has no subnet {subnet}" if subnet else f"holds {len(sets)} validator sets"
        known = ", ".join(list(sets)[:5]) + (", ..." if len(sets) > 5 else "")
        raise InputError(f"{source}: it {problem}. Choose one with --subnet: {known}")
    return sets[subnet]


@lru_cache(maxsize=256)
def _plain(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).lower()


def _fields(item: dict[str, Any]) -> dict[str, Any]:
    return {_plain(key): value for key, value in item.items() if value is not None}


def _first(fields: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((fields[key] for key in keys if key in fields), None)


def _amount(value: Any, place: str, what: str) -> Amount:
    if type(value) is int:
        number: int | Decimal = value
    elif isinstance(value, Decimal) or (isinstance(value, str) and _NUMBER.fullmatch(value.strip())):
        number = Decimal(value)
    else:
        raise InputError(f"{place}: the {what} is {quote(value)}, which is not a number")
    if number < 0:
        raise InputError(f"{place}: the {what} is {quote(value)}, which is negative")
    too_fine = isinstance(number, Decimal) and abs(int(number.as_tuple().exponent)) > _MAX_DIGITS
    if too_fine or number >= 10**_MAX_DIGITS:
        raise InputError(f"{place}: the {what} has more than {_MAX_DIGITS} digits")
    return int(number) if number == int(number) else Fraction(number)


def _voting_weight(fields: dict[str, Any], place: str) -> Amount:
    if "totalweight" in fields:
        return _amount(fields["totalweight"], place, "total weight")
    own = _first(fields, _STAKE_KEYS)
    if own is None:
        raise InputError(f"{place}: it has no stake (a key such as weight or stake)")
    weight = _amount(own, place, "stake")
    if "delegatorweight" in fields:
        return weight + _amount(fields["delegatorweight"], place, "delegated weight")
    delegators = fields.get("delegators")
    for i, delegator in enumerate(delegators if isinstance(delegators, list) else [], 1):
        stake = _first(_fields(delegator), _STAKE_KEYS) if isinstance(delegator, dict) else delegator
        weight += _amount(stake, f"{place}, delegator {i}", "stake")
    return weight


def _owner(fields: dict[str, Any]) -> str | None:
    for key in _OWNER_KEYS:
        owner = fields.get(key)
        addresses = owner.get("addresses") if isinstance(owner, dict) else owner
        if isinstance(addresses, list) and addresses and all(isinstance(a, str) for a in addresses):
            return "+".join(sorted(addresses))
        if isinstance(addresses, str) and addresses.strip():
            return addresses.strip()
    return None


def _entry(node: str, fields: dict[str, Any], place: str) -> _Entry:
    # Other chains' lists can have a balance too. Only an L1 validator's pays for it to stay active.
    pays = "balance" in fields and ("validationid" in fields or "nodeid" in fields)
    unpaid = pays and _amount(fields["balance"], place, "balance") == 0
    connected = fields.get("connected")
    return _Entry(
        place,
        node,
        _voting_weight(fields, place),
        _owner(fields),
        active=not unpaid and node != _EMPTY_NODE,
        connected=connected if isinstance(connected, bool) else None,
    )


def _listed(item: Any, source: str, position: int, notes: list[str]) -> Iterator[_Entry]:
    place = f"{source}, validator {position}"
    if not isinstance(item, dict):
        yield _Entry(place, str(position), _amount(item, place, "stake"))
        return
    fields = _fields(item)
    node = _first(fields, _ID_KEYS)
    if isinstance(sharing := fields.get("nodeids"), list) and all(isinstance(n, str) for n in sharing):
        node = "+".join(sharing)
        if len(sharing) > 1:
            notes.append(f"{node} share a key and their weight is given as one, so they count as one.")
    if node is None:
        node = position
    if type(node) not in (str, int) or not (node := str(node).strip()):
        raise InputError(f"{place}: its id must be text that is not empty")
    yield _entry(node, fields, f"{place} ({node[:80]})")


def _mapped(node: str, value: Any, source: str) -> _Entry:
    fields = _fields(value) if isinstance(value, dict) else {"weight": value}
    return _entry(node, fields, f"{source}, validator {quote(node)}")


def _unlisted(total: Any, entries: list[_Entry], source: str, notes: list[str]) -> list[_Entry]:
    rest = _amount(total, source, "totalWeight") - sum(entry.stake for entry in entries)
    if rest < 0:
        raise InputError(f"{source}: the validators' weights add up to more than totalWeight")
    if not rest:
        return []
    notes.append(
        f"A weight of {rest} is in totalWeight and in no listed validator: it is inactive, or has no BLS "
        "key. It counts as never answering. A reply of getCurrentValidators tells which it is."
    )
    return [_Entry(source, _UNLISTED, rest, active=False)]


def _as_set(entries: list[_Entry], source: str, notes: list[str]) -> ValidatorSet:
    if not entries:
        raise InputError(f"{source}: it lists no validators. If it is a node's reply, check the subnet id.")
    seen: dict[str, int] = {}
    for position, entry in enumerate(entries, 1):
        if (first := seen.setdefault(entry.id, position)) != position:
            raise InputError(f"{entry.place}: the id is repeated (validators {first} and {position})")
    if not any(entry.stake for entry in entries):
        raise InputError(f"{source}: every validator's stake is zero")
    scale = lcm(*{entry.stake.denominator for entry in entries})
    if scale > 1:
        notes.append(f"The stakes have fractions, so each is multiplied by {scale:,} to make whole units.")
    validators = [Validator(e.id, int(e.stake * scale), e.owner, e.active, e.connected) for e in entries]
    return ValidatorSet(validators, notes)
