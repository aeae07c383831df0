"""What the reports of both kinds of sweep say of their grid, and how they lay it out in plots."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import product
from pathlib import Path
from typing import Any

from snowray.design.lockstep.charts import label
from snowray.design.sweep.cells import AnyJob, Cell
from snowray.design.sweep.journal import AnyResult
from snowray.design.sweep.plan import Plan, Settings, flag, shown, spelled
from snowray.design.sweep.play import Outcome
from snowray.render.content import Table
from snowray.render.numbers import counted

DISSENT_AXES = ("faulty", "loss")
_TROUBLES = ("Forks", "Undecided")
_KEYS_IN_VIEW = 2
"""With more axes than this, a narrow screen has no room for what follows them."""
_MOST_ROWS = 200
_MOST_SKIPS = 5
_LINES_IN_A_CHART = 6
_MOST_LINES_COMPARED = 10
_MOST_CHARTS = 8


def played_cells(outcomes: Sequence[Outcome[AnyJob, AnyResult]]) -> list[tuple[Cell[AnyJob], AnyResult]]:
    return [(outcome.cell, outcome.result) for outcome in outcomes if outcome.result]


def about(plan: Plan, cells: int, resumed: int, files: Sequence[Path]) -> str:
    fixed = {key: values[0] for key, values in plan.values.items() if key not in (plan.axes or ["rule"])}
    said = [f"{counted(cells, 'cell')}{f', all with {spelled(fixed)}' if fixed else ''}."]
    if resumed:
        said.append(f"{resumed:,} had been finished by an earlier run.")
    return " ".join([*said, f"The results are in {' and '.join(map(str, files))}."])


def cells_table(
    played: Sequence[tuple[Cell[Any], Any]],
    keys: Sequence[str],
    columns: Sequence[str],
    figures: Callable[[Any], list[str]],
    note: str,
) -> list[str | Table]:
    """A row for each cell: its value of each of `keys`, its forks and stalls, and its other `figures`."""
    troubles = [columns.index(name) for name in _TROUBLES]
    rest = [place for place in range(len(columns)) if place not in troubles]

    def arranged(values: list[str], cells: Sequence[str]) -> list[str]:
        ahead = [cells[place] for place in troubles]
        front = values + ahead if len(values) <= _KEYS_IN_VIEW else ahead + values
        return front + [cells[place] for place in rest]

    def value(cell: Cell[Any], key: str, rule: str) -> str:
        return "any" if key in cell.ignored else shown(cell.settings.get(key, rule))

    is_cut = len(played) > _MOST_ROWS
    if is_cut:
        played = sorted(played, key=lambda pair: (not pair[1].forks, not pair[1].undecided))[:_MOST_ROWS]
    rows = [arranged([value(cell, key, one.rule) for key in keys], figures(one)) for cell, one in played]
    blocks: list[str | Table] = [Table(arranged([*map(flag, keys)], columns), rows), note]
    if is_cut:
        blocks.append(
            f"These are the first {len(rows)} cells, with forks and stalls first. The CSV has them all."
        )
    return blocks


def place_of(plan: Plan, cell: Cell[Any]) -> str:
    return spelled({key: cell.settings[key] for key in plan.axes if key not in cell.ignored} or cell.settings)


def ignored_axes(played: Sequence[tuple[Cell[Any], Any]]) -> list[str]:
    pairs = dict.fromkeys((result.rule, key) for cell, result in played for key in cell.ignored)
    return [f"Where {rule} ignores {flag(key)}, one cell stands for all its values." for rule, key in pairs]


def skips(plan: Plan, outcomes: Sequence[Outcome[Any, Any]]) -> list[str]:
    skipped = [outcome.cell for outcome in outcomes if outcome.cell.refusal]
    said = [f"Skipped {place_of(plan, cell)}: {cell.refusal}" for cell in skipped[:_MOST_SKIPS]]
    if len(skipped) > len(said):
        said.append(f"Skipped {len(skipped) - len(said):,} more. The CSV gives the reason for each.")
    return said


def x_axis(plan: Plan) -> str:
    def rank(key: str) -> tuple[bool, bool, int]:
        values = plan.values[key]
        return (
            key in DISSENT_AXES,
            all(isinstance(value, int | float | Fraction) for value in values),
            len(values),
        )

    return max(plan.axes, key=rank, default="rule")


def _plotted(value: float | Fraction) -> float:
    return float(value) if isinstance(value, Fraction) else value


def lines_in_charts(
    plan: Plan, played: Sequence[tuple[Cell[Any], Any]], position: Callable[[Any], float] | None = None
) -> tuple[list[dict[str, list[tuple[float | str, Any]]]], str]:
    """For each chart, its lines along the main axis, and what a caption must say of any that are left out.

    A point is a result, and where it stands: at its `position`, or else at its value of the axis.
    """
    axis = x_axis(plan)
    numeric = all(isinstance(value, int | float | Fraction) for value in plan.values.get(axis, [""]))
    unread: dict[str, set[str]] = {}
    for cell, result in played:
        unread.setdefault(result.rule, set(cell.ignored)).intersection_update(cell.ignored)
    points = [(settings, result) for cell, result in played for settings in _stood_for(plan, cell)]
    if numeric:
        points.sort(key=lambda pair: pair[0][axis])
    lines: dict[str, dict[object, tuple[float | str, Any]]] = {}
    comparisons: dict[str, dict[str, None]] = {}
    for settings, result in points:
        others: Settings = {key: settings[key] for key in plan.axes if key != axis}
        rule = others.pop("rule", "")
        read = {key: value for key, value in others.items() if not rule or key not in unread[result.rule]}
        name = ", ".join(filter(None, [rule, spelled(read)])) or "every cell"
        x = settings.get(axis, result.rule)
        place = position(result) if position else _plotted(x) if numeric else label(shown(x))
        lines.setdefault(name, {})[x] = (place, result)
        comparisons.setdefault(spelled(others), {})[name] = None
    charts = _packed([list(names) for names in comparisons.values()])[:_MOST_CHARTS]
    drawn = len({name for names in charts for name in names})
    left_out = f" The plots show {drawn} of the grid's {len(lines):,} lines." if len(lines) > drawn else ""
    return [{name: list(lines[name].values()) for name in names} for names in charts], left_out


def _stood_for(plan: Plan, cell: Cell[Any]) -> list[Settings]:
    combinations = product(*(plan.values[key] for key in cell.ignored))
    return [cell.settings | dict(zip(cell.ignored, values, strict=True)) for values in combinations]


def _packed(comparisons: Sequence[Sequence[str]]) -> list[list[str]]:
    """The lines of each chart. Those that differ only in their rule stay together."""
    charts: list[list[str]] = []
    for names in comparisons:
        for start in range(0, len(names), _MOST_LINES_COMPARED):
            some = list(names[start : start + _MOST_LINES_COMPARED])
            if charts and len(joined := list(dict.fromkeys(charts[-1] + some))) <= _LINES_IN_A_CHART:
                charts[-1] = joined
            else:
                charts.append(some)
    return charts
