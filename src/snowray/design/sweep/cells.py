"""A plan's grid as jobs, each checked before any is run."""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache
from typing import Generic, TypeVar

import msgspec

from snowray.design.lockstep.lab import Experiment, Job
from snowray.design.lockstep.parties import Places
from snowray.design.lockstep.scenario import Scenario
from snowray.design.plugins import is_plugin, plugin_source
from snowray.design.sweep.plan import (
    DEFAULTS,
    RULE_DEFAULTS,
    SCENARIO_DEFAULTS,
    Origin,
    Plan,
    Settings,
    located,
    origin_of,
    spelled,
)
from snowray.errors import InputError
from snowray.finality.certificate import NoCertificateError
from snowray.finality.rules import rule_class
from snowray.finality.rules.base import RuleOptions
from snowray.finality.rules.ray import Ray
from snowray.finality.rules.ray_paper import RayPaper
from snowray.finality.rules.snowflake_plus import SnowflakePlus

AnyJob = TypeVar("AnyJob")


@dataclass(frozen=True)
class Cell(Generic[AnyJob]):
    settings: Settings
    """As the plan gives them."""
    job: AnyJob
    key: str
    """A digest of all that the result depends on. It is stored, so its recipe must not change."""
    refusal: InputError | NoCertificateError | None
    """Why these values cannot be run together."""
    ignored: tuple[str, ...] = ()
    """The axes that its rule does not read. It has their first values, and stands for all of them."""


def lay_out(plan: Plan) -> list[Cell[Job]]:
    return checked_cells(plan, _CellMaker(plan).cell, _unread)


def _unread(job: Job) -> Collection[str]:
    """A rule of the user's may read anything."""
    if is_plugin(job.rule):
        return ()
    if rule_class(job.rule) in (Ray, SnowflakePlus):
        return "alpha_preference", "alpha_confidence", "beta"
    names = ["model", "horizon", "beta" if rule_class(job.rule) is RayPaper else "bits"]
    return names if job.scenario.faulty is None else [*names, "max_faulty"]


def checked_cells(
    plan: Plan, make: Callable[[Settings], Cell[AnyJob]], unread: Callable[[AnyJob], Collection[str]]
) -> list[Cell[AnyJob]]:
    """A grid may cross values that do not go together. A value that goes with none is an error."""
    try:
        cells = [make(settings) for settings in plan.grid()]
    except InputError as error:
        raise InputError(f"{plan.path}: {error}") from None
    sound = {pair for c in cells if not isinstance(c.refusal, InputError) for pair in c.settings.items()}
    for cell in cells:
        if unsound := {key: value for key, value in cell.settings.items() if (key, value) not in sound}:
            raise InputError(f"{plan.path}: {f'{spelled(unsound)}: ' if sound else ''}{cell.refusal}")
    if all(cell.refusal for cell in cells):
        raise next(cell.refusal for cell in cells if isinstance(cell.refusal, NoCertificateError))
    kept: dict[object, Cell[AnyJob]] = {}
    for cell in cells:
        names = () if isinstance(cell.refusal, InputError) else unread(cell.job)
        read = tuple(pair for pair in cell.settings.items() if pair[0] not in names)
        kept.setdefault(read, replace(cell, ignored=tuple(key for key in plan.axes if key in names)))
    return list(kept.values())


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted", enc_hook=str)).hexdigest()


class _CellMaker:
    """Cells share their stakes and certificates, so each digest and each proof is made once."""

    def __init__(self, plan: Plan) -> None:
        self._folder = plan.path.parent.resolve()
        self._sets = plan.validator_sets
        self._stakes = {origin: found.stakes for origin, found in self._sets.items()}
        self._digests = {origin: digest(stakes) for origin, stakes in self._stakes.items()}
        self._places = cache(self._find_places)
        self._options = cache(self._make_options)
        self._source = cache(lambda name: digest(plugin_source(name)))
        self._uncertified: dict[tuple[str, RuleOptions], NoCertificateError] = {}

    def cell(self, settings: Settings) -> Cell[Job]:
        given = DEFAULTS | located(settings, self._folder)
        origin = origin_of(settings)
        job = Job(
            given["rule"],
            self._options(origin, **{key: given[key] for key in RULE_DEFAULTS}),
            Scenario(**{key: given[key] for key in SCENARIO_DEFAULTS}),
            self._places(origin, given["faulty_id"]),
        )
        # Defaults are left out, so that an option added in a later release changes no key.
        chosen = {key: value for key, value in settings.items() if value != DEFAULTS[key]}
        sources = self._source(job.rule), self._source(job.adversary)
        key = digest([chosen, self._digests[origin], job.places.faulty, job.places.inactive, sources])
        return Cell(settings, job, key, self._refusal(job))

    def _refusal(self, job: Job) -> InputError | NoCertificateError | None:
        try:
            job.scenario.check()
            if (job.rule, job.options) not in self._uncertified:
                Experiment(job)
        except InputError as error:
            return error
        except NoCertificateError as error:
            self._uncertified[job.rule, job.options] = error
        return self._uncertified.get((job.rule, job.options))

    def _find_places(self, origin: Origin, faulty_ids: tuple[str, ...]) -> Places:
        return Places.find(self._sets[origin], faulty_ids)

    def _make_options(self, origin: Origin, **flags: object) -> RuleOptions:
        return RuleOptions(stakes=self._stakes[origin], **flags)  # type: ignore[arg-type]
