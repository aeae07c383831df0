"""From flags to jobs, for `wan` and for a sweep: what is refused, and what is said to be ignored."""

import os
from collections.abc import Sequence
from dataclasses import fields

from snowray.design.flags import RULE_FLAGS, Flags, among
from snowray.design.wan.job import RAY_ASYNC, SNOWFLAKE, WanJob
from snowray.design.wan.scenario import WanScenario
from snowray.errors import InputError
from snowray.finality.parameters import DEFAULT_HORIZON
from snowray.finality.rules.base import RuleOptions
from snowray.protocol.chain.committee import CENSUS_LIMIT

SCENARIO_FLAGS = tuple(field.name for field in fields(WanScenario))
OPTION_FLAGS = tuple(name for name in RULE_FLAGS if name not in ("model", "horizon"))
LIST_FLAGS = ("faulty_id", "outage", "partition")
_ONLY_FOR = {
    RAY_ASYNC: ("bits", "eta", "sampling", "slot", "cold"),
    SNOWFLAKE: ("k", "alpha_preference", "alpha_confidence", "beta", "concurrent_polls"),
}


def refuse_rounds(flags: Flags) -> None:
    if flags.get("model", "async") != "async":
        raise InputError(
            f"wan plays the model async, not {flags['model']}. snowray simulate plays those with rounds"
        )
    if flags.get("horizon", DEFAULT_HORIZON) != DEFAULT_HORIZON:
        raise InputError("horizon counts rounds, and a timed network has none. Use time-limit to end a run")


def scenario_from(flags: Flags) -> WanScenario:
    given = among(flags, SCENARIO_FLAGS)
    for name in LIST_FLAGS:
        values = given.get(name) or ()
        given[name] = tuple(map(str, [values] if isinstance(values, str | int | float) else values))
    if isinstance(given.get("regions"), os.PathLike):
        given["regions"] = os.fspath(given["regions"])
    scenario = WanScenario(**given)
    scenario.check()
    return scenario


def ignored(jobs: Sequence[WanJob]) -> dict[str, str]:
    """Each changed flag that has no effect on these jobs, with the reason. They differ only in rule."""
    job, rules = jobs[0], [job.rule for job in jobs]
    scenario = job.scenario
    changed = {name for name in OPTION_FLAGS if getattr(job.options, name) != getattr(RuleOptions, name)}
    changed |= {name for name in SCENARIO_FLAGS if getattr(scenario, name) != getattr(WanScenario, name)}
    reasons = {
        name: f"it is for the rule {rule}"
        for rule in _ONLY_FOR
        if rule not in rules
        for name in _ONLY_FOR[rule]
    }
    if RAY_ASYNC not in rules and (
        scenario.faulty is not None or scenario.faulty_id or not scenario.adversary
    ):
        reasons["max_faulty"] = f"it is for the rule {RAY_ASYNC}"
    if len(job.cast.stakes) > CENSUS_LIMIT:
        reasons.setdefault("sampling", f"more than {CENSUS_LIMIT} validators sample anyway")
    if not (job.lies and job.adversary == "splitter"):
        reasons["hold_back"] = "there is no splitter"
    if not any(fault.start for fault in job.cast.faults):
        reasons["notice"] = "no outage or partition begins during the run"
    if not job.cast.faulty:
        reasons["adversary"] = reasons["faulty_set"] = "no validator is faulty"
    return {name: why for name, why in reasons.items() if name in changed}
