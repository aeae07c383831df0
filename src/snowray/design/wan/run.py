"""`snowray.wan`, which the command of the same name calls."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from snowray.design.flags import SHARED_FLAGS, check_flags, validator_set
from snowray.design.wan import charts
from snowray.design.wan.job import RAY_ASYNC, WanJob, rule_named
from snowray.design.wan.record import TrialRecord
from snowray.design.wan.regions import regions_of
from snowray.design.wan.report import wan_report
from snowray.design.wan.results import WanResult, play
from snowray.design.wan.settings import SCENARIO_FLAGS, checked_jobs, ignored, refuse_rounds, scenario_from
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
    """Play "ray-bft", "ray-async", "snowflake", "snowflake-tuned" or a list of them on a timed network.

    `validators` is anything that `read_validators` takes. The other keywords are the flags of `snowray wan`,
    with the same defaults. Times are in milliseconds.

    - The network: round_trip, regions, one_way, jitter, bandwidth, loss, sync, handle.
    - The blocks: transactions, transaction_bytes.
    - The faults: adversary, faulty, faulty_set, faulty_id, hold_back, outage, partition, notice.
    - ray-bft and ray-async: max_faulty (1/3 and 0.2 by default), bits, eta, sampling, slot, cold.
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
    rules = list(dict.fromkeys(map(rule_named, [rule] if isinstance(rule, str) else rule)))
    if not rules:
        raise InputError("wan needs at least one rule")
    refuse_rounds(flags, rules)
    known = (*SHARED_FLAGS, *SCENARIO_FLAGS)
    check_flags("wan", {name: value for name, value in flags.items() if name != "model"}, known)
    scenario, found = scenario_from(flags), validator_set(validators, flags)
    jobs = checked_jobs(rules, found, regions := regions_of(scenario), scenario, flags)
    notes = [f"--{name.replace('_', '-')} is ignored: {why}." for name, why in ignored(jobs).items()]
    if jobs[0].options.k is not None and len({job.is_snowflake for job in jobs}) > 1:
        notes.append("--k is for Snowflake alone. The other rules size each sample themselves.")
    return jobs, [*found.notes, *regions.notes, *notes]
