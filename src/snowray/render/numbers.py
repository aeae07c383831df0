"""Figures as text. A risk rounds up and a tolerance rounds down, so that neither flatters."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction


def _rounded(value: float, digits: int, rounding: str) -> float:
    # Twelve digits first, so that the last bits of 0.1 + 0.2 do not become a visible step.
    return float(Context(prec=digits, rounding=rounding).plus(Decimal(f"{value:.12g}")))


def up(value: float, digits: int = 3) -> str:
    """`value` rounded up to this many significant digits."""
    return f"{_rounded(value, digits, ROUND_CEILING):,.12g}"


def down(value: float, digits: int = 3) -> str:
    """`value` rounded down to this many significant digits."""
    return f"{_rounded(value, digits, ROUND_FLOOR):,.12g}"


def _as_fraction(share: float | Fraction) -> str | None:
    """A short fraction that no percentage gives exactly, such as 1/3, is printed as it is."""
    if isinstance(share, Fraction) and share.denominator < 1000 and 1000 % share.denominator:
        return str(share)
    return None


def percent_up(share: float | Fraction, digits: int = 3) -> str:
    return _as_fraction(share) or f"{up(float(100 * share), digits)}%"


def percent_down(share: float | Fraction, digits: int = 3) -> str:
    return _as_fraction(share) or f"{down(float(100 * share), digits)}%"


def percent(share: float | Fraction) -> str:
    """A share that is no safety figure, such as an input, to the nearest four digits."""
    return _as_fraction(share) or f"{float(100 * share):.4g}%"


def rounds(value: float | None, never: str = "never") -> str:
    """A count of rounds or polls, rounded up. None and infinity read as `never`."""
    if value is None or math.isinf(value):
        return never
    return f"{math.ceil(value):,}" if value < 1e9 else up(value, 2)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
