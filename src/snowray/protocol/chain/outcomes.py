"""The tree of all results: a leaf for each executed block, and under it a leaf for each transaction.

No hash here covers the chain's id, so that a chain which continues another can keep its results.
"""

from collections.abc import Sequence
from hashlib import sha256
from typing import Protocol

from snowray.protocol.chain import merkle
from snowray.protocol.chain.digests import Hashed, place_text
from snowray.protocol.wire.states import Outcome, StateAnchor, StateSeal


class Result(Protocol):
    """A code, which is 0 for success, and data."""

    @property
    def code(self) -> int: ...

    @property
    def data(self) -> bytes: ...


class Outcomes(Protocol):
    """Reads of what the host's application has executed. A height's answers never change."""

    @property
    def first(self) -> int:
        """The lowest height that can be read. It is above 1 after a snapshot."""

    @property
    def height(self) -> int:
        """The highest, or 0."""

    def outcome(self, height: int) -> Outcome: ...

    def span(self, start: int, end: int) -> bytes:
        """As `merkle.Span`, over the leaves of outcomes."""


def result_leaf(result: Result) -> bytes:
    return sha256(b"\0" + result.code.to_bytes(8) + result.data).digest()


def _is_uniform(results: Sequence[Result]) -> bool:
    return bool(results) and results.count(results[0]) == len(results)


def results_root(results: Sequence[Result]) -> bytes:
    if _is_uniform(results):
        return merkle.root_of_copies(result_leaf(results[0]), len(results))
    return merkle.root([*map(result_leaf, results)])


def outcome_of(hashed: Hashed, results: Sequence[Result], state: bytes) -> Outcome:
    ids = merkle.root(hashed.ids) if hashed.header is None else hashed.header.root
    return Outcome(len(hashed.ids), ids, results_root(results), state)


def outcome_leaf(outcome: Outcome) -> bytes:
    return sha256(b"\2" + outcome.count.to_bytes(8) + outcome.ids + outcome.results + outcome.state).digest()


def state_text(chain: bytes, seal: StateSeal) -> bytes:
    """What a validator signs for a final block that it has executed."""
    return place_text(b"state 1", chain, seal.set_number, seal.height) + seal.block + seal.state + seal.root


def state_anchor(outcomes: Outcomes, seal: StateSeal | None, height: int) -> StateAnchor | None:
    if seal is None or not outcomes.first <= height <= seal.height <= outcomes.height:
        return None
    path = merkle.path(height - 1, seal.height, outcomes.span)
    return StateAnchor(height, outcomes.outcome(height), path, seal)


def leads_to_seal(anchor: StateAnchor) -> bool:
    """The seal itself is checked apart."""
    leaf, seal = outcome_leaf(anchor.outcome), anchor.seal
    return merkle.root_by_path(leaf, anchor.height - 1, seal.height, anchor.path) == seal.root
