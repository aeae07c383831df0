"""`snowray.simulate`, which the command of the same name calls."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from snowray.design.baselines import changed_k_notes
from snowray.design.flags import SHARED_FLAGS, among, check_flags, rule_options, validator_set
from snowray.design.lockstep.charts import trial_figure
from snowray.design.lockstep.engine import thread_count
from snowray.design.lockstep.lab import Experiment, Job, against_dissent, experiments_for
from snowray.design.lockstep.parties import Places
from snowray.design.lockstep.report import simulation_report
from snowray.design.lockstep.results import Result
from snowray.design.lockstep.scenario import MAX_TRIALS, Scenario
from snowray.design.lockstep.trace import Trace
from snowray.errors import InputError
from snowray.finality.parameters import DEFAULT_VALIDATORS, check_count
from snowray.inputs.validators import ValidatorSource
from snowray.render.content import Report
from snowray.render.terminal import progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SCENARIO_FLAGS = tuple(one.name for one in fields(Scenario))


@dataclass(frozen=True)
class Simulation:
    """What `simulate --json` prints, with one result for each rule in the order given."""

    results: list[Result]
    seed: int
    notes: list[str]
    _experiments: Sequence[Experiment] = field(repr=False, compare=False)
    _validators: int = field(repr=False, compare=False)
    _trial: int | None = field(repr=False, compare=False)
    _threads: int = field(repr=False, compare=False)

    def figure(self) -> "Figure":
        """One trial of each rule, round by round: the `trial` asked for, or the first fork or stall."""
        return trial_figure(self._traces)

    def fields(self) -> dict[str, object]:
        """The object that `--json` prints."""
        return {"results": self.results, "seed": self.seed, "notes": self.notes}

    def report(self, *, charts: bool = False) -> Report:
        """The charts of a page need more trials, which are played now."""
        jobs = [experiment.job for experiment in self._experiments]
        if not charts:
            return simulation_report(self.results, jobs[0], self._validators, self.notes)
        with progress("rounds against dissent") as bar:
            curve = against_dissent(jobs, self._threads, bar)
        return simulation_report(self.results, jobs[0], self._validators, self.notes, self._traces, curve)

    @cached_property
    def _traces(self) -> list[Trace]:
        played = zip(self._experiments, self.results, strict=True)
        return [experiment.trace(self._trial or result.telling_trial) for experiment, result in played]


def simulate(
    *,
    validators: ValidatorSource = DEFAULT_VALIDATORS,
    rule: str | Sequence[str] = "ray",
    trial: int | None = None,
    threads: int | None = None,
    **flags: Any,
) -> Simulation:
    """Play one rule, or a list of them, on a whole network in lock step.

    `validators` is anything that `read_validators` takes. The other keywords are the flags of
    `snowray simulate`, with the same defaults:

    - The rule: k, max_faulty, bits, model, horizon, eta, alpha_preference, alpha_confidence, beta.
    - The adversary: adversary, faulty, faulty_set, faulty_id, targets, step_at, burst_every, burst_length.
    - The run: split, loss, decisions, trials, max_rounds, seed.
    - The validators' file: subnet, validator_list, stake_column, id_column, owner_column.

    Raises `InputError` for a bad value, and `NoCertificateError` if a rule needs a certificate and has none.
    """
    check_flags("simulate", flags, (*SHARED_FLAGS, *_SCENARIO_FLAGS))
    if not (rules := [rule] if isinstance(rule, str) else list(rule)):
        raise InputError("simulate needs at least one rule")
    if trial is not None:
        check_count("trial", trial, 1, MAX_TRIALS)
    threads = thread_count(threads)
    ids = flags.get("faulty_id") or ()
    flags["faulty_id"] = tuple(map(str, [ids] if isinstance(ids, str | int) else ids))
    scenario, found = Scenario(**among(flags, _SCENARIO_FLAGS)), validator_set(validators, flags)
    options, places = rule_options(found, flags), Places.find(found, scenario.faulty_id)
    experiments = experiments_for(Job(rules[0], options, scenario, places), rules)
    results = []
    for experiment in experiments:
        with progress(experiment.job.rule) as bar:
            results.append(experiment.run(trial, threads=threads, progress=bar))
    notes = [*found.notes, *changed_k_notes((result.rule, result.k) for result in results)]
    return Simulation(results, scenario.seed, notes, experiments, len(found.validators), trial, threads)
