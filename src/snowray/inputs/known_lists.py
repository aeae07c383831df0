"""Genesis files and replies that keep their validators in a form of their own, rewritten as plain records."""

from collections.abc import Iterator
from typing import Any

from snowray.errors import InputError
from snowray.inputs.documents import quote

Path = tuple[str, ...]

_COMET = (("validators",), ("consensus", "validators"))
_GENTXS = (("app_state", "gentxs"), ("app_state", "genutil", "gentxs"), ("app_state", "genutil", "gen_txs"))
_STAKING = (("app_state", "staking", "validators"), ("app_state", "stake", "validators"))
_CONSUMER = (
    ("app_state", "ccvconsumer", "initial_val_set"),
    ("app_state", "ccvconsumer", "provider", "initial_val_set"),
)
_OLD_STATUS = {0: "unbonded", 1: "unbonding", 2: "bonded"}


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def genesis_lists(document: Any) -> list[Path] | None:
    """Where a genesis file may have its first validators, or None if this is no genesis file.

    Nothing else in a genesis counts. With no path or several, the caller must leave the choice to the user.
    """
    if isinstance(_at(document, "initialStakers"), list):
        return [("initialStakers",)]
    if isinstance(_at(document, "genesis", "app_state"), dict):
        return [("genesis", *path) for path in genesis_lists(document["genesis"]) or ()]
    if not isinstance(_at(document, "app_state"), dict):
        return None
    places: tuple[tuple[Path, ...], ...] = (_COMET, _GENTXS, _STAKING, _CONSUMER)
    comet, gentxs, staking, consumer = (
        [path for path in paths if _objects(_at(document, *path))] for paths in places
    )
    # An export repeats the bonded validators of its staking module as CometBFT's own list.
    if comet and all(
        len(_at(document, *path)) == len(_at(document, *comet[0])) for path in gentxs + consumer
    ):
        return comet
    return comet + gentxs + staking + consumer


def as_records(path: Path, items: Any, around: list[dict[str, Any]], source: str) -> tuple[Any, list[str]]:
    """The list in a form that the general reader knows, with notes. `around` are the objects above it."""
    if not isinstance(items, list) or not items:
        return items, []
    if path[-1:] in (("gentxs",), ("gen_txs",)):
        state = next((outer["app_state"] for outer in around if "app_state" in outer), None)
        return _from_gentxs(items, _at(state, "staking", "params", "max_validators"), source)
    if all(isinstance(item, list) and len(item) == 2 and isinstance(item[0], str) for item in items):
        return [{"id": node, "weight": stake} for node, stake in items], []
    if len(_objects(items)) < len(items):
        return items, []
    if path[-1:] == ("initialStakers",) and not any("weight" in item for item in items):
        stake = max(1, _initially_staked(around[-1], source) // len(items))
        note = "The staked funds of the genesis are split equally among its stakers, as avalanchego does."
        return [item | {"weight": stake} for item in items], [note]
    if all("index" in item and _at(item, "validator", "effective_balance") is not None for item in items):
        return [_from_beacon(item) for item in items], ["Each stake is the validator's effective balance."]
    if _has_old_statuses(items):
        return [item | {"status": _OLD_STATUS.get(item["status"], item["status"])} for item in items], []
    return items, []


def _whole(value: Any, place: str) -> int:
    if not (str(value).isascii() and str(value).isdigit() and len(str(value)) <= 80):
        raise InputError(f"{place}: the amount is {quote(value)}, which is not a whole number")
    return int(value)


def _initially_staked(genesis: dict[str, Any], source: str) -> int:
    funds = genesis.get("initialStakedFunds")
    staked = set(map(str, funds)) if isinstance(funds, list) else set()
    return sum(
        _whole(unlock.get("amount", 0), f"{source}, allocation {number}")
        for number, allocation in enumerate(_objects(genesis.get("allocations")), 1)
        if str(allocation.get("avaxAddr")) in staked
        for unlock in _objects(allocation.get("unlockSchedule"))
    )


def _from_beacon(item: dict[str, Any]) -> dict[str, Any]:
    """Its status already says whether it is slashed."""
    inner = {
        key: item["validator"].get(key) for key in ("pubkey", "effective_balance", "withdrawal_credentials")
    }
    return item | {"id": item["index"], "weight": inner["effective_balance"], "validator": inner}


def _has_old_statuses(items: list[dict[str, Any]]) -> bool:
    """Before v0.40 the Cosmos SDK counted statuses from 0, and wrote a key as one string."""
    return all("operator_address" in item and item.get("status") in (0, 1, 2) for item in items) and any(
        item["status"] == 0 or isinstance(item.get("consensus_pubkey"), str) for item in items
    )


def _messages(gentx: Any) -> Iterator[tuple[str, Any]]:
    """Each message's type and fields, whether in protobuf's JSON or Amino's."""
    for message in _objects(_at(gentx, "body", "messages")):
        yield str(message.get("@type")), message
    for message in _objects(_at(gentx, "value", "msg")):
        yield str(message.get("type")), message.get("value")


def _from_gentxs(gentxs: list[Any], most: Any, source: str) -> tuple[list[dict[str, Any]], list[str]]:
    records: dict[str, dict[str, Any]] = {}
    units = set()
    for number, gentx in enumerate(gentxs, 1):
        place, is_understood = f"{source}, genesis transaction {number}", False
        for kind, fields in _messages(gentx):
            node, creates = _at(fields, "validator_address"), _at(fields, "description") is not None
            if not isinstance(node, str) or not (creates or kind.endswith("MsgDelegate")):
                continue
            if creates == (node in records):
                problem = "is created twice" if creates else "gets a delegation before it is created"
                raise InputError(f"{place}: {quote(node)} {problem}")
            coin = fields.get("value") or fields.get("amount") or fields.get("delegation")
            new = {"id": node, "moniker": _at(fields, "description", "moniker"), "tokens": 0}
            records.setdefault(node, new)["tokens"] += _whole(_at(coin, "amount"), place)
            units.add(quote(coin.get("denom")))
            is_understood = True
        if not is_understood:
            raise InputError(f"{place}: it creates no validator with a stake, in any form that Snowray knows")
    if len(units) > 1:
        raise InputError(
            f"{source}: its validators stake different coins, such as {min(units)} and {max(units)}"
        )
    notes = ["Each stake is what the genesis transactions bond to the validator."]
    if most is not None and len(records) > (limit := _whole(most, f"{source}, max_validators")):
        notes.append(f"max_validators is {limit:,}, so only that many of the largest are bonded.")
        for place_in_rank, record in enumerate(sorted(records.values(), key=lambda one: -one["tokens"])):
            record["status"] = "bonded" if place_in_rank < limit else "unbonded"
    return list(records.values()), notes
