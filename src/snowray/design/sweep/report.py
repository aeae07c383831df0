"""What a sweep in lock step says."""

import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from snowray.design.baselines import changed_k_notes
from snowray.design.lockstep import charts
from snowray.design.lockstep.lab import Job
from snowray.design.lockstep.report import (
    RATES_NOTE,
    RESULT_COLUMNS,
    dissent_chart,
    no_forks,
    result_cells,
    trace_section,
)
from snowray.design.lockstep.results import Result
from snowray.design.lockstep.trace import Trace
from snowray.design.sweep.cells import Cell
from snowray.design.sweep.grid import (
    DISSENT_AXES,
    about,
    cells_table,
    ignored_axes,
    lines_in_charts,
    place_of,
    played_cells,
    skips,
    x_axis,
)
from snowray.design.sweep.plan import Plan, flag, located, shown
from snowray.design.sweep.play import Outcome
from snowray.design.verdicts import verdict
from snowray.render.content import Chart, Report, Section
from snowray.render.numbers import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Played = Sequence[tuple[Cell[Job], Result]]


def telling_cell(played: Played) -> tuple[Cell[Job], Result]:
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
    return steady and x_axis(plan) in DISSENT_AXES


def sweep_report(
    plan: Plan,
    outcomes: Sequence[Outcome[Job, Result]],
    resumed: int,
    files: Sequence[Path],
    trace: Trace,
    curve: Sequence[Result],
) -> Report:
    played = played_cells(outcomes)
    keys = [key for key in plan.axes or ["rule"] if key != "k"]
    table = cells_table(played, keys, RESULT_COLUMNS, result_cells, RATES_NOTE)
    waits, rates = grid_charts(plan, played)
    sections = [
        Section(
            "", [about(plan, len(outcomes), resumed, files), *notes(plan, played), *skips(plan, outcomes)]
        ),
        Section(f"Rounds against {'dissent' if shows_dissent(plan, played) else flag(x_axis(plan))}", waits),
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
    sections.append(Section(f"One trial, at {place_of(plan, cell)}", [*closer.blocks, again]))
    results = [result for _, result in played]
    return Report(f"Sweep of {plan.path.name}", _answer(plan, played), sections, verdict(results))


def notes(plan: Plan, played: Played) -> list[str]:
    """What the validators' reader assumed, and whether the plan's k changed the baselines."""
    assumed = dict.fromkeys(note for found in plan.validator_sets.values() for note in found.notes)
    return [
        *assumed,
        *changed_k_notes((result.rule, result.k) for _, result in played),
        *ignored_axes(played),
    ]


def grid_charts(plan: Plan, played: Played) -> tuple[list[Chart], list[Chart]]:
    """Charts of rounds, and charts of forks and stalls, along the grid's main axis."""
    axis, dissent = x_axis(plan), shows_dissent(plan, played)
    groups, left_out = lines_in_charts(
        plan, played, (lambda result: 100 * result.dissent) if dissent else None
    )
    x_label = "Dissent (% of draws)" if dissent else flag(axis)
    caption = "Simulated. A missing point is a cell where half were undecided."
    if dissent:
        caption += " The information limit is an indicator: about the least for any rule this safe."
    caption += left_out
    slowest = max(result.median_rounds or 0 for _, result in played)
    waits = [Chart(caption, partial(_rounds, group, x_label, dissent, slowest)) for group in groups]
    rates = [
        Chart("Simulated, with exact 95% intervals.", partial(charts.rates_by, g, x_label)) for g in groups
    ]
    return waits, rates


def _rounds(lines: charts.Lines, axis: str, limits: bool, slowest: int) -> "Figure":
    """On the scale of the whole grid, so that its charts can be compared."""
    from snowray.render.figure import log_scale

    figure = charts.rounds_by(lines, axis, limits=limits)
    plot = figure.axes[0]
    plot.set_ylim(top=max(plot.get_ylim()[1], 2 * slowest))
    log_scale(plot)
    return figure


def _replay_command(plan: Plan, cell: Cell[Job], trial: int) -> str:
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
        said = [f"{forked:,} {of_all} forked. The least faulty stake: {place_of(plan, cell)}, in {trials}."]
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
