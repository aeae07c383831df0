"""A report as one HTML page that needs no network and runs no script."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from snowray.errors import InputError
from snowray.render.content import Chart, Report, Table, printable
from snowray.render.figure import inline_svg
from snowray.render.paths import check_folder_of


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
    environment.filters.update(text=printable, svg=lambda chart: inline_svg(chart.draw()))
    environment.tests.update(table=lambda b: isinstance(b, Table), chart=lambda b: isinstance(b, Chart))
    page = environment.get_template("page.html").render(report=report, command=command)
    path.write_text(page, encoding="utf-8")
