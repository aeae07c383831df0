"""A sweep as a tidy table: one row for each cell, with every option and every result."""

import csv
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import msgspec

from snowray.design.sweep.plan import Settings, shown
from snowray.design.sweep.play import Outcome
from snowray.errors import InputError
from snowray.render.paths import check_folder_of

VERSION = 1
_LAST_COLUMN = "format_version"
_INTERVALS = {"fork_interval": "fork_rate", "undecided_interval": "stall_rate"}
_NOT_IN_A_CELL = ("percentiles_ms", "recoveries")
"""Lists that only the JSON has."""
Defaults = Callable[[Settings], Settings]
"""Every option's default, in a cell with these settings."""


def record(outcome: Outcome[Any, Any], defaults: Defaults) -> Settings:
    """An option that the plan leaves open shows the value that the run took."""
    measured = msgspec.structs.asdict(outcome.result) if outcome.result else {}
    skipped = str(outcome.cell.refusal) if outcome.cell.refusal else None
    given = {key: shown(v) if isinstance(v, str) else v for key, v in outcome.cell.settings.items()}
    fields = (
        defaults(outcome.cell.settings)
        | measured
        | given
        | {"ignored": " ".join(outcome.cell.ignored), "skipped": skipped}
    )
    return {key: float(value) if isinstance(value, Fraction) else value for key, value in fields.items()}


def check_table_path(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: the table's name must end in .csv")
    check_folder_of(path)
    if path.exists():
        with path.open("rb") as file:
            header = file.readline(10_000)
        if header and _LAST_COLUMN.encode() not in header:
            raise InputError(f"{path} exists and is not a sweep's table. Choose another --out")


def write_table(
    outcomes: Sequence[Outcome[Any, Any]], defaults: Defaults, kind: type[msgspec.Struct], path: Path
) -> None:
    """The file is replaced whole, so that a reader never sees half of it. `kind` is the results' class."""
    measures = [
        column
        for name in kind.__struct_fields__
        if name not in _NOT_IN_A_CELL
        for column in (
            [f"{_INTERVALS[name]}_low", f"{_INTERVALS[name]}_high"] if name in _INTERVALS else [name]
        )
    ]
    columns = list(dict.fromkeys([*defaults({}), *measures, "ignored", "skipped", _LAST_COLUMN]))
    draft = path.with_name(f".{path.name}.part")
    with draft.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, columns)
        table.writeheader()
        table.writerows(_row(record(one, defaults)) for one in outcomes if one.result or one.cell.refusal)
    draft.replace(path)


def _row(fields: Settings) -> Settings:
    row: Settings = {key: value for key, value in fields.items() if key not in _NOT_IN_A_CELL}
    row[_LAST_COLUMN] = VERSION
    for name, column in _INTERVALS.items():
        row[f"{column}_low"], row[f"{column}_high"] = row.pop(name, (None, None))
    return {
        key: _text(shown(value)) if isinstance(value, str | tuple) else value for key, value in row.items()
    }


def _text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
