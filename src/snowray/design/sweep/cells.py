"""A plan's grid as jobs, each checked before any is run."""

import hashlib
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec

from snowray.design.lockstep.lab import Job
from snowray.design.lockstep.parties import Places
from snowray.design.lockstep.scenario import Scenario
from snowray.design.plugins import plugin_file, plugin_source
from snowray.design.sweep.plan import DEFAULTS, RULE_DEFAULTS, SCENARIO_DEFAULTS, Plan, Settings, spelled
from snowray.errors import InputError
from snowray.finality.certificate import NoCertificateError
from snowray.finality.rules.base import RuleOptions
from snowray.inputs.validator_set import ValidatorSet
from snowray.inputs.validators import read_validators, stakes_of


@dataclass(frozen=True)
class Cell:
    settings: Settings
    """As the plan gives them."""
    job: Job
    key: str
    """A digest of all that the result depends on. It is stored, so its recipe must not change."""
    refusal: InputError | NoCertificateError | None
    """Why these values cannot be run together."""


def lay_out(plan: Plan) -> list[Cell]:
    """A grid may cross values that do not go together. A value that goes with none is an error."""
    maker = _CellMaker(plan.path.parent)
    try:
        cells = [maker.cell(settings) for settings in plan.grid()]
    except InputError as error:
        raise InputError(f"{plan.path}: {error}") from None
    sound = {pair for c in cells if not isinstance(c.refusal, InputError) for pair in c.settings.items()}
    for cell in cells:
        if unsound := {key: value for key, value in cell.settings.items() if (key, value) not in sound}:
            raise InputError(f"{plan.path}: {f'{spelled(unsound)}: ' if sound else ''}{cell.refusal}")
    if all(cell.refusal for cell in cells):
        raise next(cell.refusal for cell in cells if isinstance(cell.refusal, NoCertificateError))
    return cells


def located(settings: Settings, folder: Path) -> Settings:
    """The same settings, with the files that they name found from the plan's folder."""
    moved = dict(settings)
    for key in ("rule", "adversary"):
        if plugin_file(settings.get(key) or ""):
            moved[key] = str(folder / settings[key])
    if (beside := folder / str(settings.get("validators", ""))).is_file():
        moved["validators"] = os.path.normpath(beside)
    return moved


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


class _CellMaker:
    """Cells share their stakes and certificates, so each file is read once and each proof made once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._network = cache(self._read_network)
        self._places = cache(self._find_places)
        self._options = cache(self._make_options)
        self._source = cache(lambda name: _digest(plugin_source(name)))
        self._uncertified: dict[tuple[str, RuleOptions], NoCertificateError] = {}

    def cell(self, settings: Settings) -> Cell:
        given = DEFAULTS | located(settings, self._folder)
        network = str(given["validators"]), given["subnet"]
        job = Job(
            given["rule"],
            self._options(network, **{key: given[key] for key in RULE_DEFAULTS}),
            Scenario(**{key: given[key] for key in SCENARIO_DEFAULTS}),
            self._places(network, given["faulty_id"]),
        )
        # Defaults are left out, so that an option added in a later release changes no key.
        chosen = {key: value for key, value in settings.items() if value != DEFAULTS[key]}
        sources = self._source(job.rule), self._source(job.adversary)
        key = _digest([chosen, self._network(*network)[1], job.places.faulty, job.places.inactive, sources])
        return Cell(settings, job, key, self._refusal(job))

    def _refusal(self, job: Job) -> InputError | NoCertificateError | None:
        try:
            job.scenario.check()
            if (job.rule, job.options) not in self._uncertified:
                job.check()
        except InputError as error:
            return error
        except NoCertificateError as error:
            self._uncertified[job.rule, job.options] = error
        return self._uncertified.get((job.rule, job.options))

    def _read_network(self, source: str, subnet: str | None) -> tuple[ValidatorSet, str]:
        found = read_validators(source, subnet)
        return found, _digest(stakes_of(found))

    def _find_places(self, network: tuple[str, str | None], faulty_ids: tuple[str, ...]) -> Places:
        return Places.find(self._network(*network)[0], faulty_ids)

    def _make_options(self, network: tuple[str, str | None], **flags: object) -> RuleOptions:
        return RuleOptions(stakes=stakes_of(self._network(*network)[0]), **flags)  # type: ignore[arg-type]
