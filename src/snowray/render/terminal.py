"""Reports, JSON, errors and progress on a terminal. Users' text is never read as markup."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from snowray.render.content import Report, Table, printable

_FIGURE = re.compile(r"[-<>≤≥~\d]|never|undecided|over |$")
# A pipe or a file has no edge to wrap at.
_PIPE_WIDTH = 160


def console(*, stderr: bool = False) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


def rich_table(table: Table) -> RichTable:
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for i, column in enumerate(table.columns):
        figures = all(_FIGURE.match(row[i]) and len(row[i]) < 28 for row in table.rows)
        shown.add_column(Text(printable(column)), justify="right" if figures else "left", overflow="fold")
    for row in table.rows:
        shown.add_row(*(Text(printable(cell)) for cell in row))
    return shown


def print_report(report: Report) -> None:
    out = console()
    wrap = out.is_terminal
    out.print(Text(printable(report.title), style="bold"), soft_wrap=not wrap)
    for section in report.sections:
        blocks = [block for block in section.blocks if isinstance(block, str | Table)]
        if blocks:
            out.print()
        if blocks and section.heading:
            out.print(Text(printable(section.heading), style="bold"))
        for block in blocks:
            if isinstance(block, Table):
                out.print(rich_table(block))
            else:
                out.print(Text(printable(block)), soft_wrap=not wrap)
    out.print()
    out.print(Text(printable(report.answer), style="bold"), soft_wrap=not wrap)


def print_json(value: object) -> None:
    """One object on standard output. Infinity and NaN become null."""
    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    # JSON escapes only the first 32 control characters, and terminals obey some of the others.
    print(re.sub("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda found: f"\\u{ord(found[0]):04x}", text))


def print_error(message: str) -> None:
    print(f"snowray: {printable(message)}", file=sys.stderr)


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on standard error, if that is a terminal. Call the result with what is done and the total."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.progress import Progress, TextColumn

    _, *bar = Progress.get_default_columns()
    label = TextColumn("{task.description}", markup=False)
    with Progress(label, *bar, console=console(stderr=True), transient=True) as shown:
        task = shown.add_task(printable(description), total=None)
        yield lambda done, total: shown.update(task, completed=done, total=total)
