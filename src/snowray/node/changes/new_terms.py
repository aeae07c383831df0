"""Working out a new set's terms from those in force and an operator's flags, and putting them in words."""

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from snowray.errors import InputError
from snowray.finality.bft_certificate import A_THIRD
from snowray.finality.parameters import DEFAULT_MAX_FAULTY, check_share
from snowray.finality.stakes import exact_share
from snowray.protocol.chain.terms import Terms, terms_problem
from snowray.protocol.wire.messages import RuleName, SetTerms

_USUAL_MAX_FAULTY: dict[RuleName, float | Fraction] = {"ray-async": DEFAULT_MAX_FAULTY, "ray-bft": A_THIRD}


class TermEdits(NamedTuple):
    """The value of each flag, or None where it was not given."""

    rule: RuleName | None = None
    max_faulty: float | Fraction | None = None
    sampling: bool | None = None
    bits: float | None = None
    slot_ms: int | None = None
    block_bytes: int | None = None
    block_transactions: int | None = None

    def usual_max_faulty(self, old: Terms) -> float | Fraction | None:
        """The new rule's default, if it applies. A share that suits one rule is a poor one for the other."""
        if self.max_faulty is not None or self.rule is None or self.rule == old.rule:
            return None
        return _USUAL_MAX_FAULTY[self.rule]


def terms_to_state(old: Terms, edits: TermEdits) -> SetTerms | None:
    """None wherever that is allowed, because older releases can sign and run only a change without terms."""
    given = {name: value for name, value in edits._asdict().items() if value is not None}
    if edits.max_faulty is not None:
        check_share("max-faulty", float(edits.max_faulty), below=0.5)
    elif (usual := edits.usual_max_faulty(old)) is not None:
        given["max_faulty"] = usual
    if edits.slot_ms is not None:
        given["slot"] = 1000 * given.pop("slot_ms")
    new = replace(old, **given).as_stated()
    if new == old.as_stated() and not old.stated:
        return None
    if problem := terms_problem(new):
        raise InputError(problem)
    return new


def share_in_words(share: float | Fraction) -> str:
    """Exactly: as a short decimal if there is one, and otherwise as a fraction."""
    exact = exact_share(share)
    decimal = f"{float(exact):g}"
    return decimal if Fraction(decimal) == exact else str(exact)


def terms_in_words(terms: Terms) -> dict[str, str]:
    """Every term that a change can state, by the name that a signer sees."""
    return {
        "The rule": terms.rule,
        "Max-faulty": share_in_words(terms.max_faulty),
        "Sampling": "on" if terms.sampling else "off",
        "The level of safety": f"{terms.as_stated().centibits / 100:g} bits",
        "A slot": f"{terms.slot // 1000:,} ms",
        "A block's size": f"{terms.block_bytes:,} bytes",
        "A block's count": f"{terms.block_transactions:,} transactions",
    }
