"""What a command has to say, apart from how it is shown: one report goes to the terminal or to a page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Chart:
    """A plot, drawn only if a page wants it. `description` is its caption."""

    description: str
    draw: Callable[[], "Figure"]


@dataclass(frozen=True)
class Code:
    """One line for the reader to copy, such as a config."""

    text: str


class Severity(StrEnum):
    """How bad a finding or a verdict is, worst first."""

    SERIOUS = "serious"
    WARNING = "warning"
    NOTE = "note"
    GOOD = "good"


@dataclass(frozen=True)
class FindingBlock:
    """What is wrong in a few words, how we know, and what to do. `code` is its name in the docs."""

    severity: Severity
    title: str
    evidence: str
    action: str
    code: str = ""


Block = str | Table | Chart | Code | FindingBlock


@dataclass(frozen=True)
class Section:
    """A heading (which may be empty) over blocks. Every string is plain text, so use no backticks."""

    heading: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Verdict:
    """The answer in a few words, such as "Fails" or "No fork in 100 trials"."""

    severity: Severity
    label: str


@dataclass(frozen=True)
class Report:
    """The verdict and the answer open a page. They end a terminal's output, where the eye lands."""

    title: str
    answer: str
    sections: Sequence[Section]
    verdict: Verdict | None = None


def printable(text: str) -> str:
    """Spell out control and direction characters, which could otherwise rewrite what a reader sees."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
