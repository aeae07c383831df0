"""What a command has to say, apart from how it is shown: one report goes to the terminal or to a page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
class Section:
    """A heading (which may be empty) over paragraphs, tables and charts. Every string is plain text."""

    heading: str
    blocks: Sequence[str | Table | Chart]


@dataclass(frozen=True)
class Report:
    """The answer ends a terminal's output and opens a page."""

    title: str
    answer: str
    sections: Sequence[Section]


def printable(text: str) -> str:
    """Spell out control and direction characters, which could otherwise rewrite what a reader sees."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
