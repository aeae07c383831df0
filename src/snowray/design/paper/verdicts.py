"""A claim beside what was found, and how cases add up to a verdict."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from snowray.render.content import Table
from snowray.render.numbers import percent


class Claim(msgspec.Struct, frozen=True):
    claimed: str
    measured: str
    kind: Literal["proven", "exact", "indicator", "simulation"]
    verdict: str


def verdict_of(cases: Iterable[bool]) -> str:
    met = set(cases)
    return "holds" if met == {True} else "in part" if True in met else "does not hold"


def at_each(values: Iterable[str], shares: Iterable[float]) -> str:
    return f"{', '.join(values)} at {', '.join(map(percent, shares))}"


def claims_table(rows: Iterable[Claim], measured: str) -> Table:
    return Table(
        ("The paper says", measured, "Verdict", "Kind"),
        [[row.claimed, row.measured, row.verdict, row.kind] for row in rows],
    )
