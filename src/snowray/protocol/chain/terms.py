"""The terms under which a set decides its heights. A genesis gives the first, and a change others."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from snowray.finality.parameters import MAX_BITS, check_bits
from snowray.finality.stakes import exact_share
from snowray.protocol.wire.messages import (
    MAX_BLOCK_BYTES,
    MAX_BLOCK_TRANSACTIONS,
    MAX_TRANSACTION_BYTES,
    RuleName,
    SetTerms,
)

MIN_SLOT_MS, MAX_SLOT_MS = 50, 600_000


@dataclass(frozen=True)
class Terms:
    chain: bytes
    max_faulty: float | Fraction
    """Meant exactly, as `finality.stakes.exact_share` reads it."""
    bits: float
    sampling: bool
    """Whether polls may be samples, and votes may count by their age."""
    slot: int
    """The length of a slot, in microseconds."""
    legacy: bool = False
    """Whether the chain was founded at version 1, so that it may begin with blocks of that version."""
    rule: RuleName = "ray-async"
    block_bytes: int = MAX_BLOCK_BYTES
    block_transactions: int = MAX_BLOCK_TRANSACTIONS
    changed: bool = False
    """Whether a change stated them, and not the genesis."""

    @property
    def stated(self) -> bool:
        """Whether every change from now on must state the new set's terms.

        A change that states none therefore always means those of a genesis of `ray-async`. So a client that
        pins a change knows the terms of the set after it, whatever it is told of earlier sets.
        """
        return self.changed or self.rule != "ray-async"

    def as_stated(self) -> SetTerms:
        faulty = exact_share(self.max_faulty)
        return SetTerms(
            self.rule,
            faulty.numerator,
            faulty.denominator,
            round(100 * check_bits(self.bits)),
            self.sampling,
            self.slot // 1000,
            self.block_bytes,
            self.block_transactions,
        )

    def replaced_by(self, new: SetTerms) -> "Terms":
        """`new` must have no `terms_problem`."""
        return Terms(
            self.chain,
            Fraction(new.faulty_numerator, new.faulty_denominator),
            new.centibits / 100,
            new.sampling,
            1000 * new.slot_ms,
            self.legacy,
            new.rule,
            new.block_bytes,
            new.block_transactions,
            changed=True,
        )


def terms_problem(terms: SetTerms) -> str | None:
    """Why no set can have these terms, or None if one can."""
    top, bottom = terms.faulty_numerator, terms.faulty_denominator
    if bottom > 2**62:
        return "max-faulty has too many digits"
    # Certificates take the nearest float, so that must be below a half too.
    if top / bottom >= 0.5 or math.gcd(top, bottom) != 1:
        return f"max-faulty must be a fraction below 1/2, in its lowest terms, not {top}/{bottom}"
    ranges = (
        ("bits, times 100,", terms.centibits, 0, 100 * MAX_BITS),
        ("a slot, in milliseconds,", terms.slot_ms, MIN_SLOT_MS, MAX_SLOT_MS),
        ("the bytes of a block", terms.block_bytes, MAX_TRANSACTION_BYTES, MAX_BLOCK_BYTES),
        ("the transactions of a block", terms.block_transactions, 1, MAX_BLOCK_TRANSACTIONS),
    )
    for name, value, low, high in ranges:
        if not low <= value <= high:
            return f"{name} must be from {low:,} to {high:,}, not {value:,}"
    return None


class Thresholds(NamedTuple):
    """What a rule asks of one set. Each is the most stake that is not enough."""

    moving: int
    """Those who can make a block final with no help from the rest."""
    proof: int
    """The signers of a proof for a client, or of the seal on a change."""
    approval: int
    """The signers of a change."""
    approval_share: Fraction
    recovery: int
    """Those who tell a recovering validator their heights."""
