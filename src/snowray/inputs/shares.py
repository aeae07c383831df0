"""A share of stake as people type it: a decimal such as 0.2, or a fraction such as 1/3."""

from fractions import Fraction

from snowray.errors import InputError
from snowray.inputs.text import quoted

MAX_CHARACTERS = 100


def read_share(name: str, text: str) -> float | Fraction:
    """A `Fraction` only where no decimal says the same, so that 1/5 and 0.2 are one value everywhere.

    The caller checks its range.

    >>> [read_share("max-faulty", text) for text in ("0.2", "1/5", "2 / 6")]
    [0.2, 0.2, Fraction(1, 3)]
    """
    above, slash, below = text.partition("/")
    try:
        if not slash:
            return float(text)
        if len(text) <= MAX_CHARACTERS:
            share = Fraction(int(above), int(below))
            return float(share) if Fraction(repr(float(share))) == share else share
    except (ValueError, ZeroDivisionError):
        pass
    raise InputError(f"{name} must be a decimal such as 0.2 or a fraction such as 1/3, not {quoted(text)}")
