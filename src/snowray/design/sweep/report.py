"""What `sweep` says."""

import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from snowray.design.baselines import changed_k_notes
from snowray.design.lockstep import charts
from snowray.design.lockstep.report import (
    RATES_NOTE,
    RESULT_COLUMNS,
    dissent_chart,
    no_forks,
    result_cells,
    trace_section,
    verdict,
)
from snowray.design.lockstep.results import Result
from snowray.design.lockstep.trace import Trace
from snowray.design.sweep.cells import Cell
from snowray.design.sweep.plan import Plan, Settings, flag, located, shown, spelled
from snowray.design.sweep.play import Outcome
from snowray.render.content import Chart, Report, Section, Table
from snowray.render.numbers import counted

_MOST_ROWS = 200
_MOST_SKIPS = 5
_LINES_IN_A_CHART = 6
_MOST_CHARTS = 8
_DISSENT_AXES = ("faulty", "loss")

Played = Sequence[tuple[Cell, Result]]


def played_cells(outcomes: Sequence[Outcome]) -> Played:
    return [(outcome.cell, outcome.result) for outcome in outcomes if outcome.result]


def telling_cell(played: Played) -> tuple[Cell, Result]:
    """The cell most worth a look: the cheapest fork, or else the slowest that a certified rule finished."""
    if forked := [pair for pair in played if pair[1].forks]:
        return min(forked, key=lambda pair: (pair[1].faulty_stake, -pair[1].forks / pair[1].trials))
    return max(played, key=lambda pair: (bool(pair[1].threshold), pair[1].median_rounds or 0))


def shows_dissent(plan: Plan, played: Played) -> bool:
    """Whether the grid is itself a curve of rounds against steady dissent."""
    steady = all(
        result.adversary in ("offline", "contrarian")
        and result.split == 1
        and not cell.job.scenario.schedule[0]
        for cell, result in played
    )
    return steady and _x_axis(plan) in _DISSENT_AXES


def sweep_report(
    plan: Plan,
    outcomes: Sequence[Outcome],
    resumed: int,
    files: Sequence[Path],
    trace: Trace,
    curve: Sequence[Result],
) -> Report:
    played = played_cells(outcomes)
    axes = plan.axes or ["rule"]
    named = [key for key in axes if key != "k"]
    rows = [
        [*(shown(cell.settings.get(key, result.rule)) for key in named), *result_cells(result)]
        for cell, result in played[:_MOST_ROWS]
    ]
    fixed = {key: values[0] for key, values in plan.values.items() if key not in axes}
    about = [f"{counted(len(outcomes), 'cell')}{f', all with {spelled(fixed)}' if fixed else ''}."]
    if resumed:
        about.append(f"{resumed:,} had been finished by an earlier run.")
    about.append(f"The results are in {' and '.join(map(str, files))}.")
    table: list[str | Table] = [Table([*map(flag, named), *RESULT_COLUMNS], rows), RATES_NOTE]
    if len(played) > len(rows):
        table.append(f"These are the first {len(rows)} cells. The CSV has them all.")
    waits, rates = grid_charts(plan, played)
    sections = [
        Section("", [" ".join(about), *notes(plan, played), *_skips(plan, outcomes)]),
        Section(f"Rounds against {'dissent' if shows_dissent(plan, played) else flag(_x_axis(plan))}", waits),
        Section("Forks and stalls", rates),
    ]
    if curve:
        sections.append(
            Section("Rounds against dissent, from each rule's first cell", [dissent_chart(curve)])
        )
    sections.append(Section("Cells", table))
    cell, _ = telling_cell(played)
    closer = trace_section(trace)
    again = f"To replay it: {_replay_command(plan, cell, trace.trial)}"
    sections.append(Section(f"One trial, at {_place(plan, cell)}", [*closer.blocks, again]))
    results = [result for _, result in played]
    return Report(f"Sweep of {plan.path.name}", _answer(plan, played), sections, verdict(results))


def notes(plan: Plan, played: Played) -> list[str]:
    """What the validators' reader assumed, and whether the plan's k changed the baselines."""
    assumed = dict.fromkeys(note for found in plan.validator_sets.values() for note in found.notes)
    return [*assumed, *changed_k_notes((result.rule, result.k) for _, result in played)]


def _place(plan: Plan, cell: Cell) -> str:
    return spelled({key: cell.settings[key] for key in plan.axes} or cell.settings)


def _skips(plan: Plan, outcomes: Sequence[Outcome]) -> list[str]:
    skipped = [outcome.cell for outcome in outcomes if outcome.cell.refusal]
    said = [f"Skipped {_place(plan, cell)}: {cell.refusal}" for cell in skipped[:_MOST_SKIPS]]
    if len(skipped) > len(said):
        said.append(f"Skipped {len(skipped) - len(said):,} more. The CSV gives the reason for each.")
    return said


def _x_axis(plan: Plan) -> str:
    def rank(key: str) -> tuple[bool, bool, int]:
        values = plan.values[key]
        return key in _DISSENT_AXES, all(isinstance(value, int | float) for value in values), len(values)

    return max(plan.axes, key=rank, default="rule")


def grid_charts(plan: Plan, played: Played) -> tuple[list[Chart], list[Chart]]:
    """Charts of rounds, and charts of forks and stalls, along the grid's main axis."""
    axis, dissent = _x_axis(plan), shows_dissent(plan, played)
    numeric = all(isinstance(value, int | float) for value in plan.values.get(axis, [""]))
    if numeric:
        played = sorted(played, key=lambda pair: pair[0].settings[axis])
    lines: dict[str, list[tuple[float | str, Result]]] = {}
    for cell, result in played:
        others: Settings = {key: cell.settings[key] for key in plan.axes if key != axis}
        name = ", ".join(filter(None, [others.pop("rule", ""), spelled(others)])) or "every cell"
        x = cell.settings.get(axis, result.rule)
        place = 100 * result.dissent if dissent else x if numeric else charts.label(shown(x))
        lines.setdefault(name, []).append((place, result))
    named = list(lines.items())
    groups = [dict(named[i : i + _LINES_IN_A_CHART]) for i in range(0, len(named), _LINES_IN_A_CHART)]
    x_label = "Dissent (% of draws)" if dissent else flag(axis)
    caption = "Simulated. A missing point is a cell where half were undecided."
    if dissent:
        caption += " The information limit is an indicator: about the least for any rule this safe."
    if len(groups) > _MOST_CHARTS:
        caption += f" The plots show {_MOST_CHARTS * _LINES_IN_A_CHART} of the grid's {len(named):,} lines."
    groups = groups[:_MOST_CHARTS]
    waits = [Chart(caption, partial(charts.rounds_by, group, x_label, limits=dissent)) for group in groups]
    rates = [
        Chart("Simulated, with exact 95% intervals.", partial(charts.rates_by, g, x_label)) for g in groups
    ]
    return waits, rates


def _replay_command(plan: Plan, cell: Cell, trial: int) -> str:
    words = ["snowray", "simulate"]
    for key, value in located(cell.settings, plan.path.parent).items():
        for one in value if isinstance(value, tuple) else [value]:
            words += [f"--{flag(key)}", shown(one)]
    return shlex.join([*words, "--trial", str(trial), "--plot", "trial.png"])


def _answer(plan: Plan, played: Played) -> str:
    of_all = f"of {counted(len(played), 'cell')}"
    if forked := sum(result.forks > 0 for _, result in played):
        cell, worst = telling_cell(played)
        trials = f"{worst.forks:,} of {counted(worst.trials, 'trial')}"
        said = [f"{forked:,} {of_all} forked. The least faulty stake: {_place(plan, cell)}, in {trials}."]
    else:
        fewest = min((result for _, result in played), key=lambda result: result.trials)
        said = ["No cell forked.", no_forks(fewest, " of a cell")]
    if uncovered := [result.uncovered for _, result in played if result.uncovered]:
        reasons = "; or ".join(dict.fromkeys(uncovered))
        said.append(f"In {counted(len(uncovered), 'cell')} the certificate does not apply: {reasons}.")
    if stalled := sum(result.undecided > 0 for _, result in played):
        said.append(f"{stalled:,} {of_all} left validators undecided.")
    if medians := [result.median_rounds for _, result in played if result.median_rounds]:
        low, high = min(medians), max(medians)
        span = counted(low, "round") if low == high else f"{low:,} to {high:,} rounds"
        said.append(f"Where most validators finalized, the median was {span}.")
    return " ".join(said)
