"""The verdict on simulated trials, in lock step or on a timed network."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from snowray.render.content import Severity, Verdict


class Trials(Protocol):
    @property
    def forks(self) -> int: ...

    @property
    def undecided(self) -> int: ...

    @property
    def uncovered(self) -> str | None: ...


AnyTrials = TypeVar("AnyTrials", bound=Trials)


def verdict(results: Sequence[Trials]) -> Verdict:
    """Trials prove nothing safe, so the best verdict is only a note."""
    if any(result.forks for result in results):
        return Verdict(Severity.SERIOUS, "Fork seen")
    if any(result.undecided for result in results):
        return Verdict(Severity.WARNING, "Stall seen")
    if any(result.uncovered for result in results):
        return Verdict(Severity.WARNING, "Outside the certificate")
    return Verdict(Severity.NOTE, "No fork seen")


def worst_first(results: Sequence[AnyTrials]) -> list[AnyTrials]:
    """The verdict is printed in front of the answer, so the rule that earned it must come first."""
    return sorted(results, key=lambda one: (not one.forks, not one.undecided, not one.uncovered))
