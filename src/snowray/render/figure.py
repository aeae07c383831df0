"""The common look of plots, and their way into a file or a page."""

import io
import warnings
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from snowray.errors import InputError
from snowray.render.paths import check_folder_of

FORMATS = (".png", ".svg", ".pdf")


def new_figure(rows: int = 1, height: float = 3.4, *, share_x: bool = True) -> tuple[Figure, list[Axes]]:
    """Plots stacked over one x axis, narrow enough to read on a phone. `height` is for each."""
    figure = Figure(figsize=(6, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, 1, sharex=share_x, squeeze=False)[:, 0])
    for plot in axes:
        plot.spines[["top", "right"]].set_visible(False)
        plot.grid(alpha=0.25)
    return figure, axes


def log_scale(plot: Axes) -> None:
    """A logarithmic y axis, labelled in plain numbers."""
    plot.set_yscale("log")
    low, high = plot.get_ylim()
    plot.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 1e3 else (1,)))
    plot.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    plot.yaxis.set_minor_formatter(NullFormatter())


def check_plot_path(path: Path) -> None:
    """Refuse a path that `save_figure` would, before the work is done."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: a plot's name must end in {', '.join(FORMATS)}")
    check_folder_of(path)


def _save(figure: Figure, target: Path | io.StringIO, **options: object) -> None:
    # Labels can hold users' names, so a dollar sign must not start a formula.
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    with matplotlib.rc_context({"svg.hashsalt": "snowray"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(target, **options)  # type: ignore[arg-type]


def save_figure(figure: Figure, path: Path) -> None:
    check_plot_path(path)
    _save(figure, path, dpi=150)


def inline_svg(figure: Figure) -> str:
    drawn = io.StringIO()
    _save(figure, drawn, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    text = drawn.getvalue()
    return text[text.index("<svg") :]
