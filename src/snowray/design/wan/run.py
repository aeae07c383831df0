"""`snowray.wan`, which the command of the same name calls."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from snowray.design.flags import SHARED_FLAGS, among, check_flags, rule_options, validator_set
from snowray.design.wan import charts
from snowray.design.wan.cast import choose_cast
from snowray.design.wan.job import RAY_ASYNC, WanJob
from snowray.design.wan.record import TrialRecord
from snowray.design.wan.regions import regions_of
from snowray.design.wan.report import wan_report
from snowray.design.wan.results import WanResult, play
from snowray.design.wan.settings import OPTION_FLAGS, SCENARIO_FLAGS, ignored, refuse_rounds, scenario_from
from snowray.errors import InputError
from snowray.finality.parameters import DEFAULT_VALIDATORS
from snowray.inputs.validators import ValidatorSource
from snowray.render.content import Report
from snowray.render.terminal import progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class WanSimulation:
    """What `wan --json` prints, with one result for each rule in the order given."""

    results: list[WanResult]
    conditions: dict[str, Any]
    """The number of validators, and the value of each keyword about the network, its faults and the run."""
    seed: int
    notes: list[str]
    _jobs: Sequence[WanJob] = field(repr=False, compare=False)
    _timelines: Sequence[charts.Timeline] = field(repr=False, compare=False)

    def figure(self) -> "Figure":
        """Validators final against time, and their messages. With several heights, the chain's growth too."""
        return charts.whole_run(self._jobs[0], self.results, self._timelines)

    def fields(self) -> dict[str, object]:
        """The object that `--json` prints."""
        return {
            "results": self.results,
            "conditions": self.conditions,
            "seed": self.seed,
            "notes": self.notes,
        }

    def report(self) -> Report:
        return wan_report(self._jobs, self.results, self._timelines, self.notes)


def wan(
    *, validators: ValidatorSource = DEFAULT_VALIDATORS, rule: str | Sequence[str] = RAY_ASYNC, **flags: Any
) -> WanSimulation:
    """Play "ray-async", "snowflake" or a list of both on a timed network.

    `validators` is anything that `read_validators` takes. The other keywords are the flags of `snowray wan`,
    with the same defaults. Times are in milliseconds.

    - The network: round_trip, regions, one_way, jitter, bandwidth, loss, sync, handle.
    - The blocks: transactions, transaction_bytes.
    - The faults: adversary, faulty, faulty_set, faulty_id, hold_back, outage, partition, notice.
    - ray-async: max_faulty, bits, eta, sampling, slot, cold.
    - snowflake: k, alpha_preference, alpha_confidence, beta, concurrent_polls.
    - The run: heights, trials, time_limit, seed.
    - The validators' file: subnet, validator_list, stake_column, id_column, owner_column.

    Raises `InputError` for a bad value. The result's `notes` name any keyword that had no effect.
    """
    jobs, notes = jobs_for(validators, rule, flags)
    results: list[WanResult] = []
    timelines: dict[str, charts.Timeline] = {}
    for job in jobs:

        def keep_first(record: TrialRecord, rule: str = job.rule) -> None:
            if rule not in timelines:
                timelines[rule] = charts.Timeline(rule, record.timeline())

        with progress(job.rule) as bar:
            results.append(play(job, bar, keep_first))
    notes += [
        f"The {fault} is ignored for {result.rule}: the run was over before it began. "
        "Leave out --heights, or raise it."
        for result in results
        for fault in result.unreached
    ]
    conditions = {"validators": len(jobs[0].cast.stakes), **vars(jobs[0].scenario)}
    return WanSimulation(results, conditions, jobs[0].scenario.seed, notes, jobs, list(timelines.values()))


def jobs_for(
    validators: ValidatorSource, rule: str | Sequence[str], flags: dict[str, Any]
) -> tuple[list[WanJob], list[str]]:
    """A checked job for each rule, and what to say of the input."""
    refuse_rounds(flags)
    known = (*SHARED_FLAGS, *SCENARIO_FLAGS)
    check_flags("wan", {name: value for name, value in flags.items() if name != "model"}, known)
    if not (rules := dict.fromkeys(name.lower() for name in ([rule] if isinstance(rule, str) else rule))):
        raise InputError("wan needs at least one rule")
    scenario, found = scenario_from(flags), validator_set(validators, flags)
    options = rule_options(found, among(flags, OPTION_FLAGS))
    cast = choose_cast(found, regions_of(scenario), scenario, options.max_faulty)
    jobs = [WanJob(name, options, scenario, cast) for name in rules]
    for job in jobs:
        job.check()
    notes = [f"--{name.replace('_', '-')} is ignored: {why}." for name, why in ignored(jobs).items()]
    if options.k is not None and len(jobs) > 1:
        notes.append("--k is for snowflake alone. ray-async sizes each poll itself.")
    return jobs, [*found.notes, *cast.regions.notes, *notes]
