"""A sweep of `wan`: its cells, its workers and what it says."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from snowray.design.lockstep.charts import MARKERS, label, legend_below
from snowray.design.sweep import grid
from snowray.design.sweep.cells import Cell, checked_cells, digest
from snowray.design.sweep.plan import WAN_DEFAULTS, Plan, Settings, flag, located, origin_of
from snowray.design.sweep.play import Outcome
from snowray.design.sweep.workers import Workers
from snowray.design.verdicts import verdict
from snowray.design.wan.charts import COLOURS
from snowray.design.wan.job import WanJob, rule_named
from snowray.design.wan.processes import processes
from snowray.design.wan.regions import read_regions, regions_of
from snowray.design.wan.report import COLUMNS_NOTE, RESULT_COLUMNS, result_cells
from snowray.design.wan.results import WanResult, play
from snowray.design.wan.settings import checked_jobs, default_max_faulty, ignored, scenario_from
from snowray.design.wan.words import duration, table_taken
from snowray.errors import InputError
from snowray.render.content import Chart, Report, Section
from snowray.render.numbers import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TimedCell = Cell[WanJob | None]
"""A cell that is refused has no job."""
Played = Sequence[tuple[TimedCell, WanResult]]


def defaults_for(settings: Settings) -> Settings:
    rule = settings.get("rule", WAN_DEFAULTS["rule"]).lower()
    return WAN_DEFAULTS | {"max_faulty": default_max_faulty(rule)}


def lay_out(plan: Plan) -> list[TimedCell]:
    folder, read = plan.path.parent.resolve(), cache(read_regions)

    def cell(settings: Settings) -> TimedCell:
        defaults = defaults_for(settings)
        given = defaults | located(settings, folder)
        try:
            scenario, found = scenario_from(given), plan.validator_sets[origin_of(settings)]
            (job,) = checked_jobs(
                [rule_named(given["rule"])], found, regions_of(scenario, read), scenario, given
            )
        except InputError as error:
            return Cell(settings, None, "", error)
        # Defaults are left out, so that an option added in a later release changes no key.
        chosen = {key: value for key, value in settings.items() if value != defaults[key]}
        cast = job.cast
        hit = [fault.places for fault in cast.faults]
        network = [cast.stakes, cast.faulty, cast.absent, hit, cast.regions.round_trips]
        return Cell(settings, job, digest(["wan", chosen, network]), None)

    return checked_cells(plan, cell)


def _job(job: WanJob | None) -> WanJob:
    if job is None:
        raise RuntimeError("a refused cell is never played")
    return job


def play_cell(job: WanJob | None) -> WanResult:
    return play(_job(job))


@contextmanager
def local_workers(cores: int, jobs: int) -> Iterator[Workers[WanJob | None, WanResult]]:
    with processes(min(cores, jobs)) as submit:
        yield Workers(lambda job: submit(_job(job)), lambda: cores)


def notes(plan: Plan, played: Played) -> list[str]:
    """What the readers of validators and regions assumed, and what had no effect on any cell."""
    assumed = dict.fromkeys(note for found in plan.validator_sets.values() for note in found.notes)
    assumed |= dict.fromkeys(note for cell, _ in played for note in _job(cell.job).cast.regions.notes)
    assumed |= dict.fromkeys(table_taken(_job(cell.job).scenario) for cell, _ in played)
    unused = [ignored([_job(cell.job)]) for cell, _ in played]
    used = {
        key
        for (cell, _), reasons in zip(played, unused, strict=True)
        for key, value in cell.settings.items()
        if value != WAN_DEFAULTS[key] and key not in reasons
    }
    reasons = {key: why for one in unused for key, why in one.items() if key not in used}
    unreached = dict.fromkeys(fault for _, result in played for fault in result.unreached)
    return [
        *filter(None, assumed),
        *(f"{flag(key)} is ignored: {why}." for key, why in reasons.items()),
        *(f"The {fault} is ignored in cells that were over before it began." for fault in unreached),
    ]


def grid_charts(plan: Plan, played: Played) -> list[Chart]:
    groups, left_out = grid.lines_in_charts(plan, played)
    caption = f"Simulated. A missing time is a cell where half were undecided.{left_out}"
    return [Chart(caption, partial(_draw, group, flag(grid.x_axis(plan)))) for group in groups]


def _draw(lines: dict[str, list[tuple[float | str, WanResult]]], axis: str) -> "Figure":
    from snowray.render.figure import log_scale, new_figure

    figure, (above, below) = new_figure(rows=2, height=2.5)
    for number, (name, points) in enumerate(lines.items()):
        places = [place for place, _ in points]
        seconds = [(result.median_ms or float("nan")) / 1000 for _, result in points]
        for plot, values in ((above, seconds), (below, [result.messages for _, result in points])):
            marker, colour = MARKERS[number], COLOURS.get(name)
            plot.plot(places, values, marker=marker, color=colour, fillstyle="none", label=label(name))
    above.set_ylabel("Median seconds to finality")
    below.set(xlabel=f"{axis} (simulation)", ylabel="Messages from each validator")
    for plot in (above, below):
        low, high = plot.dataLim.intervaly
        if 0 < 10 * low < high < float("inf"):
            log_scale(plot)
        else:
            plot.set_ylim(bottom=0, top=1.1 * high if 0 < high < float("inf") else 1)
    legend_below(figure, above)
    return figure


def sweep_report(
    plan: Plan, outcomes: Sequence[Outcome[WanJob | None, WanResult]], resumed: int, files: Sequence[Path]
) -> Report:
    played = grid.played_cells(outcomes)
    about = grid.about(plan, len(outcomes), resumed, files)
    table = grid.cells_table(played, plan.axes or ["rule"], RESULT_COLUMNS, result_cells, COLUMNS_NOTE)
    sections = [
        Section("", [about, *notes(plan, played), *grid.skips(plan, outcomes)]),
        Section(f"Seconds and messages against {flag(grid.x_axis(plan))}", grid_charts(plan, played)),
        Section("Cells", table),
    ]
    results = [result for _, result in played]
    return Report(
        f"Sweep of {plan.path.name}, on a timed network", _answer(results), sections, verdict(results)
    )


def _answer(results: Sequence[WanResult]) -> str:
    said, of_all = [], f"of {counted(len(results), 'cell')}"
    if forked := sum(result.forks > 0 for result in results):
        said.append(f"{forked:,} {of_all} forked.")
    if stalled := sum(result.undecided > 0 for result in results):
        said.append(f"{stalled:,} {of_all} left validators undecided.")
    if uncovered := sum(result.uncovered is not None for result in results):
        said.append(f"In {uncovered:,} {of_all} more stake lies than the certificate allows.")
    for rule in dict.fromkeys(result.rule for result in results):
        if medians := [one.median_ms for one in results if one.rule == rule and one.median_ms is not None]:
            span = " to ".join(dict.fromkeys(map(duration, (min(medians), max(medians)))))
            said.append(f"{rule} took a median of {span}.")
    if any(result.median_ms is None for result in results):
        said.append("That leaves out the cells where most validators were undecided.")
    return " ".join(said)
