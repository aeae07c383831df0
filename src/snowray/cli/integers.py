"""A flag that takes a whole number refuses a fraction, which cyclopts would round."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import get_args

from cyclopts import App

from snowray.errors import InputError


def refuse_fractions(command: App, arguments: Sequence[str]) -> None:
    """Whole numbers such as 160.0 and 1e3 pass, and what is no number at all is left to cyclopts."""
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        flag, joined, text = word.partition("=")
        text = text if joined else following
        if flag.startswith("--") and _is_fraction(text) and _takes_integers(command, flag):
            raise InputError(f"{flag} must be a whole number, not {text}")


def _is_fraction(text: str) -> bool:
    with suppress(ArithmeticError):
        return Decimal(text) != Decimal(text).to_integral_value()
    return False


def _takes_integers(command: App, flag: str) -> bool:
    try:
        argument, *_ = command.assemble_argument_collection().match(flag)
    except ValueError:
        return False
    kinds = {argument.hint, *get_args(argument.hint)}
    return int in kinds and not kinds & {float, str}
