"""A sweep's plan: a TOML file of `simulate`'s or `wan`'s options, in which each list is an axis."""

import math
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from typing import Any, get_type_hints

import msgspec

from snowray.design.flags import RULE_FLAGS, check_model
from snowray.design.lockstep.scenario import Scenario
from snowray.design.plugins import plugin_file
from snowray.design.wan import scenario as timed
from snowray.design.wan.job import RAY_ASYNC, RAY_BFT, TUNED
from snowray.design.wan.settings import LIST_FLAGS, OPTION_FLAGS, refuse_rounds
from snowray.errors import InputError
from snowray.finality.parameters import DEFAULT_VALIDATORS
from snowray.finality.rules.base import RuleOptions
from snowray.inputs.shares import read_share
from snowray.inputs.text import quoted, read_small, without_secrets
from snowray.inputs.validator_set import ValidatorSet
from snowray.inputs.validators import ValidatorSource, read_validators

VERSION = 1
MAX_CELLS = 100_000
MAX_BYTES = 1_000_000
_BARE_FRACTION = re.compile(rb"[=,\[] ?\d{1,9} ?/ ?\d")

Settings = dict[str, Any]
"""Values by the names of options, spelled with underscores."""
Origin = tuple[int | str, str | None, str | None]
"""The values of `validators`, `subnet` and `validator_list`, which together name a validator set."""
_ORIGIN: Settings = {"validators": DEFAULT_VALIDATORS, "subnet": None, "validator_list": None}

RULE_DEFAULTS: Settings = {name: getattr(RuleOptions, name) for name in RULE_FLAGS}
SCENARIO_DEFAULTS: Settings = {f.name: f.default for f in fields(Scenario)}
DEFAULTS: Settings = {
    "rule": "ray",
    **_ORIGIN,
    **RULE_DEFAULTS,
    **SCENARIO_DEFAULTS,
}
_TYPES = {
    **get_type_hints(RuleOptions),
    **get_type_hints(Scenario),
    "max_faulty": float,
    "rule": str,
    "validators": int | str,
    "subnet": str,
    "validator_list": str,
    "faulty_id": tuple[str | int, ...],
}
WAN_DEFAULTS: Settings = {
    "rule": RAY_ASYNC,
    **_ORIGIN,
    **{name: RULE_DEFAULTS[name] for name in OPTION_FLAGS},
    **{f.name: f.default for f in fields(timed.WanScenario)},
}
_WAN_TYPES = _TYPES | get_type_hints(timed.WanScenario) | {"faulty_id": _TYPES["faulty_id"]}


@dataclass(frozen=True)
class Plan:
    path: Path
    values: dict[str, list[Any]]
    """For each key that the file gives, in its order, one value or several."""
    validator_sets: Mapping[Origin, ValidatorSet]
    """Every set that the grid names."""
    is_wan: bool

    @property
    def axes(self) -> list[str]:
        return [key for key, values in self.values.items() if len(values) > 1]

    def grid(self) -> Iterator[Settings]:
        for chosen in product(*self.values.values()):
            yield dict(zip(self.values, chosen, strict=True))


def origin_of(settings: Settings) -> Origin:
    given = _ORIGIN | settings
    return given["validators"], given["subnet"], given["validator_list"]


def flag(key: str) -> str:
    return key.replace("_", "-")


def spelled(settings: Settings) -> str:
    return ", ".join(f"{flag(key)} = {shown(value)}" for key, value in settings.items())


def shown(value: object) -> str:
    if isinstance(value, tuple):
        return " ".join(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else without_secrets(str(value))


def located(settings: Settings, folder: Path) -> Settings:
    """The same settings, with the files that they name found from the plan's folder."""
    moved = dict(settings)
    for key in ("rule", "adversary"):
        if plugin_file(settings.get(key) or ""):
            moved[key] = str(folder / settings[key])
    for key in ("validators", "regions"):
        if (beside := folder / str(settings.get(key, ""))).is_file():
            moved[key] = os.path.normpath(beside)
    return moved


def read_plan(path: Path, validators: ValidatorSource | None = None) -> Plan:
    """The plan and the validator sets that it names. `validators` stands in for its key of that name."""
    stored = read_small(path, MAX_BYTES, "a plan")
    try:
        table = tomllib.loads(stored.decode("utf-8-sig"))
        values = _values(table, is_wan := _is_wan(table))
    except tomllib.TOMLDecodeError as error:
        hint = '. Write a fraction in quotes, as "1/3"' if _BARE_FRACTION.search(stored) else ""
        raise InputError(f"{path}: {error}{hint}") from None
    except (InputError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: lists are nested too deeply") from None
    if validators is not None:
        if "validators" in values:
            raise InputError(f"{path} names its own validators. Remove that key, or do not pass validators")
        values["validators"] = [_label(validators)]
    sets = {}
    for name, subnet, chosen in product(*(values.get(key, [usual]) for key, usual in _ORIGIN.items())):
        source = located({"validators": name}, path.parent.resolve())["validators"]
        try:
            sets[name, subnet, chosen] = read_validators(
                source if validators is None else validators, subnet, validator_list=chosen
            )
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    return Plan(path, values, sets, is_wan)


def _label(validators: ValidatorSource) -> int | str:
    """What the table calls validators that were passed to the function."""
    if isinstance(validators, int):
        return validators
    return str(validators) if isinstance(validators, str | Path) else "given in Python"


def _key(typed: str) -> str:
    return typed.lower().strip("- ").replace("-", "_").replace(" ", "_")


def _is_wan(table: dict[str, Any]) -> bool:
    """A plan that does not say is for `wan` if it names a rule or a key that only `wan` has."""
    given = {_key(typed): value for typed, value in table.items()}
    if "command" in given:
        if given["command"] not in ("simulate", "wan"):
            raise InputError(f'command must be "simulate" or "wan", not {quoted(str(given["command"]))}')
        return bool(given["command"] == "wan")
    rules = given["rule"] if isinstance(given.get("rule"), list) else [given.get("rule")]
    is_timed = any(rule in rules for rule in (RAY_BFT, RAY_ASYNC, TUNED))
    return is_timed or any(key in WAN_DEFAULTS and key not in DEFAULTS for key in given)


def _values(table: dict[str, Any], is_wan: bool) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = {}
    for typed, given in table.items():
        key = _key(typed)
        if isinstance(given, dict):
            raise InputError(f"a plan has no sections: remove {quoted(f'[{typed}]')} and keep its keys")
        if key == "version":
            if given != VERSION:
                raise InputError(f"this release reads plans of version {VERSION}, not {given!r}")
        elif key == "command":
            continue
        elif is_wan and key in ("model", "horizon"):
            refuse_rounds({key: given})
        elif key not in (WAN_DEFAULTS if is_wan else DEFAULTS):
            raise _unknown(typed, key, is_wan)
        elif key in values:
            raise InputError(f"{flag(key)} is given twice")
        else:
            values[key] = _axis(key, given, (_WAN_TYPES if is_wan else _TYPES)[key])
    if not values:
        raise InputError('the plan is empty. Give options of simulate, such as rule = ["ray", "snowball"]')
    if (cells := math.prod(map(len, values.values()))) > MAX_CELLS:
        raise InputError(f"the grid has {cells:,} cells, over the limit of {MAX_CELLS:,}")
    return values


def _unknown(typed: str, key: str, is_wan: bool) -> InputError:
    keys, command, other = (WAN_DEFAULTS, "wan", "simulate") if is_wan else (DEFAULTS, "simulate", "wan")
    if key in DEFAULTS or key in WAN_DEFAULTS:
        return InputError(f"{flag(key)} is an option of {other}, and this plan is for {command}")
    near = get_close_matches(key[:100], DEFAULTS | WAN_DEFAULTS, 1)
    hint = f"Did you mean {flag(near[0])}?" if near else f"The keys are {', '.join(map(flag, keys))}."
    return InputError(f"there is no key {quoted(typed)}. {hint}")


def _axis(key: str, given: object, kind: Any) -> list[Any]:
    """A repeatable flag, such as `faulty-id`, is itself a list, so only a list of lists makes it an axis."""
    listed = given if isinstance(given, list) else [given]
    if not listed:
        raise InputError(f"{flag(key)} is an empty list")
    if key in LIST_FLAGS and not isinstance(listed[0], list):
        listed = [listed]
    values: list[Any] = []
    for one in listed:
        if key == "model":
            check_model("sweep", one)
        if key == "max_faulty" and isinstance(one, str):
            values.append(read_share(flag(key), one))
            continue
        try:
            value = msgspec.convert(one, kind, strict=isinstance(one, bool))
        except msgspec.ValidationError as error:
            raise InputError(f"{flag(key)} cannot be {quoted(str(one))}: {error}") from None
        values.append(tuple(map(str, value)) if key in LIST_FLAGS else value)
    return list(dict.fromkeys(values))
