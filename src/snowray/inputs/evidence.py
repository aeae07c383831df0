"""Whether a list in JSON is one of validators. Deposits, accounts and rewards have amounts too."""

import re
from collections.abc import Sequence
from typing import Any

from snowray.inputs.columns import ID, VAGUE
from snowray.inputs.standing import standing_of
from snowray.inputs.table import Column, plain_name

SAMPLE = 100
_NAMED = re.compile(
    r"(validator|node|member|staker|stake|weight|power|signer|producer|operator)s$|authorities$|committee$"
    r"|(validator|node)(set|list|info)s?$|valset$|^(vals|peers)$"
)
_WRAPPER = re.compile(r"(data|result|item|row|list|record|value|set|content|response|payload|body)s?|entries")
_OTHER_THINGS = re.compile(
    r"(delegator|delegation|reward|deposit|account|balance|allocation|transaction|tx|vote|receiver|fee)s$"
)
_OTHERS_KEYS = {"denom", "delegator", "delegatoraddress", "delegatoraddr"}
_OWN_ID = re.compile(r"node|validat|operator|moniker|vote|identity")
_OWN_STAKE = re.compile(r"stake|voting|bonded")
_NODE_ID = re.compile(r"NodeID-|\w+val(oper|cons)1")


def names_validators(path: Sequence[str]) -> bool:
    """Whether the last key that says anything calls them validators, as in `validators.items`."""
    telling = [key for key in path if not _is_wrapper(key)]
    return bool(telling and _NAMED.search(plain_name(telling[-1])))


def _is_wrapper(key: str) -> bool:
    return bool(_WRAPPER.fullmatch(plain_name(key)) or standing_of(key))


def _is_clear(name: str, stake: Column) -> bool:
    return name in stake.names and (stake.heading is not None or name not in VAGUE.split())


def are_validators(path: Sequence[str], items: list[Any], stake: Column, *, is_alone: bool) -> bool:
    """Of objects that have a stake. `is_alone` says that the document has no other list of objects."""
    if names_validators(path):
        return True
    keys = {plain_name(key) for item in items[:SAMPLE] if isinstance(item, dict) for key in item}
    stakes = [name for name in keys if _is_clear(name, stake)]
    ids = keys.intersection((*ID.names, "nodeids", "validationid"))
    has_own_id = any(map(_OWN_ID.match, ids))
    if keys & _OTHERS_KEYS and not (stakes and has_own_id):
        return False
    if not path or (stakes and has_own_id):
        return True
    has_own_stake = any(map(_OWN_STAKE.search, stakes))
    if _OTHER_THINGS.search(key := plain_name(path[-1])):
        # Some chains call their validators accounts.
        return is_alone and has_own_stake and key.endswith("accounts")
    if all(map(_is_wrapper, path)):
        return bool(stakes or ids - {"address", "accountid"})
    return is_alone and bool(has_own_id or (stakes and ids) or has_own_stake)


def are_stakes(path: Sequence[str], value: dict[str, Any] | list[Any], stake: Column) -> bool:
    """Of bare numbers, or a map from id to stake. A node's `result` may be any figure, such as a height."""
    if names_validators(path) or all(_is_wrapper(key) and key != "result" for key in path):
        return True
    return isinstance(value, dict) and all(
        _NODE_ID.match(key) or (isinstance(item, dict) and any(_is_clear(plain_name(k), stake) for k in item))
        for key, item in value.items()
    )
