"""The commands' shared flags, as the keywords of the functions behind those commands."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from difflib import get_close_matches
from inspect import signature
from typing import Any, get_args

from snowray.errors import InputError
from snowray.finality.certificate import Model
from snowray.finality.rules.base import RuleOptions
from snowray.inputs.validator_set import ValidatorSet
from snowray.inputs.validators import ValidatorSource, read_validators

Flags = Mapping[str, Any]
"""Values by the names of flags, spelled with underscores."""

RULE_FLAGS = tuple(field.name for field in fields(RuleOptions) if field.name != "stakes")
READING_FLAGS = tuple(signature(read_validators).parameters)[1:]
SHARED_FLAGS = (*RULE_FLAGS, *READING_FLAGS)


def check_flags(function: str, flags: Flags, known: Collection[str]) -> None:
    """Refuse an unknown keyword, and a model that has no rounds."""
    for name in flags:
        if name not in known:
            near = get_close_matches(name, known, 1)
            hint = f"Did you mean {near[0]}?" if near else f"See help(snowray.{function})."
            raise InputError(f"{function} has no keyword {name!r}. {hint}")
    if "model" in flags:
        check_model(function, flags["model"])


def check_model(command: str, model: object) -> None:
    if model in ("async", "bft"):
        raise InputError(
            f"{command} plays rules in rounds, and the model {model} has none. Use snowray wan to simulate "
            f"ray-{model} on a timed network, or snowray certify --model {model} for its bound"
        )
    if model not in get_args(Model):
        raise InputError(f"the model must be timely or any-delay, not {model!r}")


def among(flags: Flags, names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if name in names}


def validator_set(source: ValidatorSource, flags: Flags) -> ValidatorSet:
    return read_validators(source, **among(flags, READING_FLAGS))


def rule_options(validators: ValidatorSet, flags: Flags) -> RuleOptions:
    return RuleOptions(stakes=validators.stakes, **among(flags, RULE_FLAGS))
