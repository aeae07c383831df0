"""Reports, JSON, errors and progress on a terminal. Users' text is never read as markup."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from snowray.render.content import Chart, Code, FindingBlock, Report, Severity, Table, printable

_FIGURE = re.compile(r"[-<>≤≥~\d]|never|undecided|over |$")
# A pipe or a file has no edge to wrap at.
_PIPE_WIDTH = 160
_STYLES = {
    Severity.SERIOUS: "bold white on red",
    Severity.WARNING: "bold yellow",
    Severity.NOTE: "bold",
    Severity.GOOD: "bold green",
}
# Without colour, these still make a serious finding stand out.
_MARKS = {Severity.SERIOUS: "!! ", Severity.WARNING: "!  "}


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


def _print_finding(out: Console, finding: FindingBlock) -> None:
    heading = Text.assemble(
        (_MARKS.get(finding.severity, "   ") + finding.severity.upper(), _STYLES[finding.severity]),
        f" [{printable(finding.code)}] " if finding.code else " ",
        (printable(finding.title), "bold red" if finding.severity is Severity.SERIOUS else "bold"),
    )
    out.print(heading, soft_wrap=not out.is_terminal)
    for label, text in (("   Evidence:   ", finding.evidence), ("   What to do: ", finding.action)):
        whole = Text(printable(text))
        for line in whole.wrap(out, max(20, out.width - len(label))) if out.is_terminal else [whole]:
            line.rstrip()
            out.print(Text.assemble((label, "dim"), line), soft_wrap=True)
            label = " " * len(label)


def print_report(report: Report) -> None:
    out = console()
    wrap = out.is_terminal
    out.print(Text(printable(report.title), style="bold"), soft_wrap=not wrap)
    for section in report.sections:
        blocks = [block for block in section.blocks if not isinstance(block, Chart)]
        if blocks:
            out.print()
        if blocks and section.heading:
            out.print(Text(printable(section.heading), style="bold"))
        for place, block in enumerate(blocks):
            if isinstance(block, Table):
                out.print(rich_table(block))
            elif isinstance(block, Code):
                out.print(Text(printable(block.text)), soft_wrap=True)
            elif isinstance(block, FindingBlock):
                out.line(min(place, 1))
                _print_finding(out, block)
            else:
                out.print(Text(printable(block)), soft_wrap=not wrap)
    out.print()
    answer = Text(printable(report.answer), style="bold")
    if verdict := report.verdict:
        answer = Text.assemble((f"{printable(verdict.label)}:", _STYLES[verdict.severity]), " ", answer)
    out.print(answer, soft_wrap=not wrap)


def print_json(value: object) -> None:
    """One object on standard output. Infinity and NaN become null.

    It is all ASCII, so that it is valid under any locale and holds nothing that a terminal obeys.
    """
    finite = json.loads(json.dumps(msgspec.to_builtins(value)), parse_constant=lambda _: None)
    print(json.dumps(finite, indent=2))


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
