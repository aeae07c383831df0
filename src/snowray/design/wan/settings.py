"""From flags to jobs, for `wan` and for a sweep: what is refused, and what is said to be ignored."""

import os
from collections.abc import Collection, Sequence
from dataclasses import fields
from fractions import Fraction

from snowray.design.flags import RULE_FLAGS, Flags, among, rule_options
from snowray.design.wan.cast import choose_cast
from snowray.design.wan.job import RAY_ASYNC, RAY_BFT, SNOWFLAKE, TUNED, WanJob
from snowray.design.wan.regions import Regions
from snowray.design.wan.scenario import WanScenario
from snowray.errors import InputError
from snowray.finality.bft_certificate import A_THIRD
from snowray.finality.parameters import DEFAULT_HORIZON, DEFAULT_MAX_FAULTY
from snowray.finality.rules.base import RuleOptions
from snowray.inputs.validator_set import ValidatorSet
from snowray.protocol.chain.committee import CENSUS_LIMIT

SCENARIO_FLAGS = tuple(field.name for field in fields(WanScenario))
OPTION_FLAGS = tuple(name for name in RULE_FLAGS if name not in ("model", "horizon"))
LIST_FLAGS = ("faulty_id", "outage", "partition")
_RAYS = (RAY_BFT, RAY_ASYNC)
_ONLY_FOR = {
    **dict.fromkeys(("max_faulty", "bits", "eta", "sampling", "slot", "cold"), _RAYS),
    **dict.fromkeys(("k", "alpha_preference", "alpha_confidence", "beta"), (SNOWFLAKE, TUNED)),
    "concurrent_polls": (SNOWFLAKE,),
}


def refuse_rounds(flags: Flags, rules: Collection[str] = ()) -> None:
    model = flags.get("model", "async")
    if model == "bft" and RAY_BFT not in rules:
        raise InputError("wan takes its model from the rule. Leave out model, and give the rule ray-bft")
    if model not in ("async", "bft"):
        raise InputError(
            f"wan plays the model async or bft, not {model}. snowray simulate plays those with rounds"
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


def default_max_faulty(rule: str) -> float | Fraction:
    return A_THIRD if rule == RAY_BFT else DEFAULT_MAX_FAULTY


def checked_jobs(
    rules: Sequence[str], found: ValidatorSet, regions: Regions, scenario: WanScenario, flags: Flags
) -> list[WanJob]:
    """All the rules face the same faults, which by default are within what each of them allows."""
    given = among(flags, OPTION_FLAGS)
    options = {rule: rule_options(found, {"max_faulty": default_max_faulty(rule)} | given) for rule in rules}
    limits = [options[rule].max_faulty for rule in [one for one in rules if one in _RAYS] or rules]
    cast = choose_cast(found, regions, scenario, min(limits))
    jobs = [WanJob(rule, options[rule], scenario, cast) for rule in rules]
    for job in jobs:
        job.check()
    return jobs


def unread(job: WanJob) -> dict[str, str]:
    """The flags that this job's rule does not read, whatever their values, with the reasons."""
    scenario, is_large = job.scenario, len(job.cast.stakes) > CENSUS_LIMIT
    reasons = {
        name: f"it is for {' and '.join(rules)}" for name, rules in _ONLY_FOR.items() if job.rule not in rules
    }
    if scenario.adversary and scenario.faulty is None and not scenario.faulty_id:
        reasons.pop("max_faulty", None)
    if job.rule == RAY_ASYNC and is_large:
        reasons["sampling"] = f"under ray-async, more than {CENSUS_LIMIT} validators sample anyway"
    if job.rule == RAY_BFT and not is_large:
        reasons["sampling"] = f"under ray-bft, up to {CENSUS_LIMIT} validators always follow everyone"
    if job.rule == RAY_BFT and not job.samples:
        reasons["bits"] = "ray-bft cannot fork at all unless it samples"
    return reasons


def ignored(jobs: Sequence[WanJob]) -> dict[str, str]:
    """Each changed flag that has no effect on these jobs, with the reason. They differ only in rule."""
    job = min(jobs, key=lambda one: one.is_snowflake)
    scenario, others = job.scenario, [unread(one) for one in jobs]
    changed = {name for name in OPTION_FLAGS if getattr(job.options, name) != getattr(RuleOptions, name)}
    changed |= {name for name in SCENARIO_FLAGS if getattr(scenario, name) != getattr(WanScenario, name)}
    reasons = {name: why for name, why in unread(job).items() if all(name in one for one in others)}
    if not (job.lies and job.adversary == "splitter"):
        reasons["hold_back"] = "there is no splitter"
    if not any(fault.start for fault in job.cast.faults):
        reasons["notice"] = "no outage or partition begins during the run"
    if not job.cast.faulty:
        reasons["adversary"] = reasons["faulty_set"] = "no validator is faulty"
    return {name: why for name, why in reasons.items() if name in changed}
