"""A sweep of `wan`: its cells, its workers and what it says."""

import math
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
from snowray.design.wan.report import COLUMNS_NOTE, RESULT_COLUMNS, overlap_notes, result_cells
from snowray.design.wan.results import WanResult, play
from snowray.design.wan.settings import checked_jobs, default_max_faulty, ignored, scenario_from, unread
from snowray.design.wan.words import duration, table_taken
from snowray.errors import InputError
from snowray.render.content import Chart, Report, Section, Table
from snowray.render.numbers import counted, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TimedCell = Cell[WanJob | None]
"""A cell that is refused has no job."""
Played = Sequence[tuple[TimedCell, WanResult]]
_MOST_TROUBLES = 10
_LINE_STYLES = ("-", "--", ":", "-.")


def defaults_for(settings: Settings) -> Settings:
    rule = (WAN_DEFAULTS | settings)["rule"].lower()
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

    return checked_cells(plan, cell, lambda job: unread(_job(job)))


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
        if value != defaults_for(cell.settings)[key] and key not in reasons
    }
    reasons = {key: why for one in unused for key, why in one.items() if key not in used}
    unreached = dict.fromkeys(fault for _, result in played for fault in result.unreached)
    return [
        *filter(None, assumed),
        *(f"{flag(key)} is ignored: {why}." for key, why in reasons.items()),
        *(f"The {fault} is ignored in cells that were over before it began." for fault in unreached),
        *grid.ignored_axes(played),
        *_unequal_attacks(plan, played),
    ]


def _unequal_attacks(plan: Plan, played: Played) -> list[str]:
    shares = {_job(cell.job).cast.allowed for cell, _ in played} - {0}
    if len(shares) < 2 or {"faulty", "faulty_id", "max_faulty"} & plan.values.keys():
        return []
    each = " or ".join(map(percent, sorted(shares)))
    return [f"The adversary has each rule's own max-faulty, {each}. Give faulty to compare the rules fairly."]


def grid_charts(plan: Plan, played: Played) -> list[Chart]:
    groups, left_out = grid.lines_in_charts(plan, played)
    caption = f"Simulated. A missing time is a cell where half were undecided.{left_out}"
    every = [result for _, result in played]
    return [Chart(caption, partial(_draw, group, flag(grid.x_axis(plan)), every)) for group in groups]


def _seconds(result: WanResult) -> float:
    return (result.median_ms or math.nan) / 1000


def _draw(
    lines: dict[str, list[tuple[float | str, WanResult]]], axis: str, every: Sequence[WanResult]
) -> "Figure":
    """On the scale of `every` result, so that a grid's charts can be compared."""
    from snowray.render.figure import new_figure

    figure, (above, below) = new_figure(rows=2, height=2.5)
    rules = [name.partition(",")[0].lower() for name in lines]
    for number, (name, points) in enumerate(lines.items()):
        places, results = [place for place, _ in points], [result for _, result in points]
        rule = rules[number]
        style = _LINE_STYLES[rules[:number].count(rule) % len(_LINE_STYLES)]
        look = {
            "marker": MARKERS[number],
            "color": COLOURS.get(rule),
            "linestyle": style,
            "fillstyle": "none",
        }
        above.plot(places, [*map(_seconds, results)], **look)  # type: ignore[arg-type]
        below.plot(places, [result.messages for result in results], label=label(name), **look)  # type: ignore[arg-type]
    points = [point for some in lines.values() for point in some]
    for name, marker, hit in (
        ("a trial forked", "X", [(x, one) for x, one in points if one.forks]),
        ("a trial stalled", "P", [(x, one) for x, one in points if one.undecided and not one.forks]),
    ):
        if hit:
            places, heights = [x for x, _ in hit], [one.messages for _, one in hit]
            below.plot(places, heights, marker, color="#b3261e" if marker == "X" else "black", label=name)
    above.set_ylabel("Median seconds to finality")
    below.set(xlabel=f"{axis} (simulation)", ylabel="Messages from each validator")
    _scale(above, [*map(_seconds, every)])
    _scale(below, [result.messages for result in every])
    legend_below(figure, below)
    return figure


def _scale(plot: "Axes", values: Sequence[float]) -> None:
    from snowray.render.figure import log_scale

    known = [value for value in values if not math.isnan(value)] or [0]
    if 0 < 10 * min(known) < max(known):
        plot.set_ylim(min(known) / 1.3, 1.3 * max(known))
        log_scale(plot)
    else:
        plot.set_ylim(0, 1.1 * max(known) or 1)


def _troubles(plan: Plan, played: Played) -> list[str | Table]:
    troubled = sorted(
        (pair for pair in played if pair[1].forks or pair[1].undecided), key=lambda pair: not pair[1].forks
    )
    rows = []
    for cell, one in troubled[:_MOST_TROUBLES]:
        of_all, why = f"of {counted(one.trials, 'trial')}", f", because {one.stall}" if one.stall else ""
        what = (
            f"Forked in {one.forks:,} {of_all}"
            if one.forks
            else f"Stalled in {one.undecided:,} {of_all}{why}"
        )
        rows.append([grid.place_of(plan, cell), what])
    more = [f"The CSV has {len(troubled) - len(rows):,} more."] if len(troubled) > len(rows) else []
    return [Table(("Cell", "What happened"), rows), *more] if rows else []


def sweep_report(
    plan: Plan, outcomes: Sequence[Outcome[WanJob | None, WanResult]], resumed: int, files: Sequence[Path]
) -> Report:
    played = grid.played_cells(outcomes)
    results = [result for _, result in played]
    about = grid.about(plan, len(outcomes), resumed, files)
    table = grid.cells_table(played, plan.axes or ["rule"], RESULT_COLUMNS, result_cells, COLUMNS_NOTE)
    sections = [
        Section("", [about, *notes(plan, played), *grid.skips(plan, outcomes)]),
        Section("Forks and stalls", _troubles(plan, played)),
        Section(f"Seconds and messages against {flag(grid.x_axis(plan))}", grid_charts(plan, played)),
        Section("Cells", [*table, *overlap_notes(results)]),
    ]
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
