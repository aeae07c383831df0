"""What the reports of both kinds of sweep say of their grid, and how they lay it out in plots."""

from collections.abc import Callable, Sequence
from fractions import Fraction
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
_MOST_ROWS = 200
_MOST_SKIPS = 5
_LINES_IN_A_CHART = 6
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
    """A row for each cell: its value of each of `keys`, and then its result's `figures`."""
    rows = [
        [*(shown(cell.settings.get(key, result.rule)) for key in keys), *figures(result)]
        for cell, result in played[:_MOST_ROWS]
    ]
    blocks: list[str | Table] = [Table([*map(flag, keys), *columns], rows), note]
    if len(played) > len(rows):
        blocks.append(f"These are the first {len(rows)} cells. The CSV has them all.")
    return blocks


def place_of(plan: Plan, cell: Cell[Any]) -> str:
    return spelled({key: cell.settings[key] for key in plan.axes} or cell.settings)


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
    if numeric:
        played = sorted(played, key=lambda pair: pair[0].settings[axis])
    lines: dict[str, list[tuple[float | str, Any]]] = {}
    for cell, result in played:
        others: Settings = {key: cell.settings[key] for key in plan.axes if key != axis}
        name = ", ".join(filter(None, [others.pop("rule", ""), spelled(others)])) or "every cell"
        x = cell.settings.get(axis, result.rule)
        place = position(result) if position else _plotted(x) if numeric else label(shown(x))
        lines.setdefault(name, []).append((place, result))
    named, most = list(lines.items()), _MOST_CHARTS * _LINES_IN_A_CHART
    groups = [dict(named[i : i + _LINES_IN_A_CHART]) for i in range(0, len(named), _LINES_IN_A_CHART)]
    left_out = f" The plots show {most} of the grid's {len(named):,} lines." if len(named) > most else ""
    return groups[:_MOST_CHARTS], left_out
