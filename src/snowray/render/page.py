"""A report as one HTML page that needs no network and runs no script."""

import re
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from snowray.errors import InputError
from snowray.render.content import Chart, Code, FindingBlock, Report, Severity, Table, Verdict, printable
from snowray.render.figure import inline_svg
from snowray.render.paths import check_folder_of

_FLAG = re.compile(r"(?<![^\s(])(--[a-z][a-z0-9-]*)")
_PLAIN_RESULT = Verdict(Severity.NOTE, "Result")


def _prose(text: str) -> Markup:
    """The same characters, with each flag set as code so that no line breaks at its hyphens."""
    parts = enumerate(_FLAG.split(printable(text)))
    return Markup().join(Markup("<code>{}</code>").format(part) if i % 2 else part for i, part in parts)


def check_page_path(path: Path) -> None:
    """Refuse a path that `write_page` would, before the work is done."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report's name must end in .html")
    check_folder_of(path)


def write_page(report: Report, path: Path, command: str) -> None:
    """`command` is the command line that makes the page again."""
    check_page_path(path)
    environment = Environment(
        loader=PackageLoader("snowray.render"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters.update(text=printable, prose=_prose, svg=lambda chart: inline_svg(chart.draw()))
    environment.tests.update(
        table=lambda block: isinstance(block, Table),
        chart=lambda block: isinstance(block, Chart),
        code=lambda block: isinstance(block, Code),
        finding=lambda block: isinstance(block, FindingBlock),
    )
    verdict = report.verdict or _PLAIN_RESULT
    page = environment.get_template("page.html").render(report=report, verdict=verdict, command=command)
    path.write_text(page, encoding="utf-8")
