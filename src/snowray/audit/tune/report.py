"""What `tune` says."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from snowray.audit.config.edits import Edit, one_line, with_parameters
from snowray.audit.config.effective import Config
from snowray.audit.findings import charts, speed
from snowray.audit.findings.checks import Finding
from snowray.audit.findings.report import findings_section
from snowray.audit.findings.words import chance, clipped, condition, duration, polls, polls_on_average
from snowray.audit.model.assessment import Assessment
from snowray.audit.model.chain import STALL_POLLS, ChainModel
from snowray.audit.model.tipping import log_tipped_finality
from snowray.audit.tune import repolls
from snowray.audit.tune.search import exists
from snowray.audit.tune.tuning import Tuning
from snowray.render.content import Block, Code, Report, Section, Severity, Table, Verdict
from snowray.render.numbers import percent, percent_down


def _demand(tuning: Tuning) -> str:
    goal = tuning.goal
    split = "a steered" if goal.steered else "an even"
    if tuning.outage.weight:
        lives = (
            f"{'stays healthy through' if goal.stay_healthy else 'survives'} {clipped(tuning.outage.name)}"
        )
    else:
        lives = f"{'stays healthy' if goal.stay_healthy else 'runs'} on the stake that is up now"
    demands = [f"{lives} ({percent_down(goal.online / goal.total)} online)"]
    if math.isfinite(goal.max_tie_polls):
        demands.append(f"breaks a tie within {polls_on_average(goal.max_tie_polls)}")
    if goal.time_limit:
        demands.append(f"finalizes 99% of blocks within {goal.time_limit.limit_ms:,.12g} ms (model)")
    return (
        f"{', '.join(demands)}{',' * (len(demands) > 1)} and keeps the indicator at {split} split under "
        f"{goal.risk:g} with {percent(goal.max_faulty)} of the stake lying"
    )


def describe(
    tuning: Tuning,
    before: Assessment,
    edit: Edit,
    found: Sequence[Finding],
    costs: Sequence[repolls.RepollCost],
    output: Path | None,
) -> Report:
    """`before` is the audit of the old config, and `found` has the findings on the new one."""
    (old,) = before.configs
    audit = replace(before, configs=[edit.config])
    named = [("new", edit.config), ("before (all defaults)" if old.all_defaults else "before", old)]
    for option in tuning.trade_offs:
        named.append((option.change, with_parameters(old, option.candidate.numbers).config))
    compared = [(name, chain) for name, config in named if (chain := audit.chain_of(config))]
    chain = compared[0][1]
    wait = audit.wait(edit.config, audit.online_in_outage)
    answer = (
        f"{chain.parameters} {_demand(tuning)}. A block then takes "
        f"{polls_on_average(chain.at(tuning.goal.online).expected_polls)}, the fewest for k up to "
        f"{tuning.max_k}. "
        + (f"That is about {duration(wait.median_ms)} (model). " if wait else "")
        + "The indicator does not cover liars who also control delays, who fork such configs in simulation. "
        + (_steering(tuning) if any(one.code == "steered-split" for one in found) else "")
        + (f"Wrote {output}." if output else "Nothing was written: add --out FILE.")
    )
    sections = [
        Section("The new config", [Code(one_line(edit.excerpt)), *_placement(old, edit)]),
        findings_section(found, "What audit says of it"),
        Section(
            "Trade-offs: speed (exact)", [*_speed(tuning, compared), charts.liveness(chain, tuning.roster)]
        ),
        speed.times(audit, named),
        repolls.section(costs, audit.round_trip_ms),
        Section("Trade-offs: safety (an indicator, not a bound on forks)", _safety(audit, compared)),
        speed.ray_async(audit),
    ]
    return Report(f"Parameters for avalanchego {old.release}", answer, sections, _verdict(found))


def _verdict(found: Sequence[Finding]) -> Verdict:
    levels = {one.level for one in found}
    if Severity.SERIOUS in levels:
        return Verdict(Severity.SERIOUS, "Found, but it fails the audit")
    if Severity.WARNING in levels:
        return Verdict(Severity.WARNING, "Found, with warnings")
    return Verdict(Severity.GOOD, "Found")


def _steering(tuning: Tuning) -> str:
    liars = tuning.goal.max_faulty
    cure = "Drop --no-steered to guard against that"
    if not tuning.against_steering:
        cure = f"No config with k up to {tuning.max_k} guards against that and survives the outage"
    return (
        f"But if the liars collude to steer the split, it holds only to {percent(liars / 2)}, and "
        f"{percent(liars)} can fork the chain. {cure}. "
    )


def _placement(old: Config, edit: Edit) -> list[str]:
    if old.subnet_file is None and edit.is_node_config:
        return [
            "These are node flags, so they apply to the Primary Network and to every subnet that inherits "
            "them. To change one L1 only, give tune its subnet config too, even an empty {}."
        ]
    if old.subnet_file and old.subnet_file.base64:
        return ["It goes into subnet-config-content, which --out encodes with the other subnets kept."]
    if old.subnet_file and old.subnet_file.keyed:
        return ["--out keeps it under its subnet id, beside the other subnets."]
    return ["It goes in <subnetID>.json in each node's subnet-config-dir, and takes effect on a restart."]


def _speed(tuning: Tuning, compared: list[tuple[str, ChainModel]]) -> list[Block]:
    rows = []
    for name, chain in compared:
        now, then = chain.at(tuning.roster.online), chain.at(tuning.goal.online)
        waits = polls(now.expected_polls), polls(then.expected_polls)
        rows.append((name, str(chain.parameters), *waits, condition(then), percent_down(chain.spare_share())))
    columns = ("Config", "Parameters", "Polls now", "In the outage", "Chain then", "Stops past")
    return [
        Table(columns, rows),
        "Parameters are k/alphaPreference/alphaConfidence/beta, and polls are expected polls to finality. "
        '"Stops past" is the most stake that can be offline. A larger k asks more peers in each poll.',
    ]


def _safety(audit: Assessment, compared: list[tuple[str, ChainModel]]) -> list[Block]:
    lying = audit.roster.able_to_lie(audit.needs.liars)
    rows = [
        (
            name,
            chance(chain.log_split_finality(audit.lying)),
            chance(chain.log_steered_finality(audit.lying)),
            chance(log_tipped_finality(chain, lying)),
            polls(chain.polls_to_break_tie(audit.tied_weight)),
        )
        for name, chain in compared
        if chain.can_sample
    ]
    return [
        Table(("Config", "Even split", "Steered split", "Overturned", "Polls to break a tie"), rows),
        f"The chance that a validator finalizes at a split with {percent(audit.needs.liars)} of the stake "
        'lying. "Overturned" is for the most lopsided split that they can undo at that alphaPreference. The '
        "last column is the exact mean of the polls until one reaches alphaPreference, with "
        f"{percent_down(audit.tied_weight / audit.roster.total)} of the stake split evenly.",
        "A config that breaks ties sooner is easier to fork for liars who can also hold back the honest "
        "validators' messages, often easier than the stock one. To make them wait longer, and ties last "
        "longer too, raise --max-tie-polls. snowray wan --adversary splitter plays that attack.",
    ]


def reason(tuning: Tuning) -> str:
    """Why there is no config."""
    goal = tuning.goal
    if 2 * goal.online <= goal.total:
        return "Every valid quorum is over half of k, so over half of the stake must stay online."
    if tuning.with_more_time:
        ms, candidate = tuning.with_more_time
        return (
            f"Every config that meets the other needs is too slow. With {candidate.parameters}, which takes "
            f"the fewest polls, the 99th percentile in the outage is {duration(ms)} (model)."
        )
    if tuning.with_longer_ties:
        return (
            "Every config that meets the other needs lets a tie between two blocks last too long, which "
            f"stalls the chain. With {percent_down(goal.tied / goal.total)} of the stake split evenly, only "
            "a small poll or a low alphaPreference breaks it, and neither is safe enough here."
        )
    goal = replace(goal, time_limit=None, max_tie_polls=math.inf)
    if exists(goal, tuning.max_k):
        return "The configs that are within the risk break ties too slowly, and are over the time limit too."
    if exists(replace(goal, roster=None), tuning.max_k):
        return (
            "Some parameters keep the indicator within the risk, but with polls this small the liars can "
            "turn the heaviest validators by chance, which also forks the chain."
        )
    split = min(1, 0.5 + goal.max_faulty * (1 if goal.steered else 0.5))
    holds = f"At a split, one block can have {percent(split)} of the stake behind it, liars included."
    if goal.online / goal.total <= split:
        return f"{holds} That is no less than what stays online, so no quorum tells the outage from a split."
    return (
        f"{holds} The online stake is too close to that. With k at most {min(tuning.max_k, goal.total):,}, "
        f"no quorum that {'keeps nodes healthy and ' * goal.stay_healthy}is within the risk finalizes in "
        f"{STALL_POLLS:,} expected polls."
    )


def describe_refusal(tuning: Tuning, before: Assessment, nearest: Edit | None) -> Report:
    """`nearest` is the config for the largest lying share that has one."""
    answer = f"No config with k up to {tuning.max_k} {_demand(tuning)}."
    sections = [Section("Why", [reason(tuning), *tuning.roster.found.notes])]
    if tuning.most_liars and nearest:
        share, candidate = tuning.most_liars
        answer += f" The largest lying share that has one is {percent(share)}, with {candidate.parameters}."
        wait = before.wait(nearest.config, before.online_in_outage)
        cost = (
            f"It holds with {percent(share)} of the stake lying. In the outage a block takes "
            f"{polls_on_average(candidate.expected_polls)}"
            + (f", and about {duration(wait.median_ms)} (model)" if wait else "")
            + f". A smaller share is faster. To write it, run tune again with --max-faulty {share:g}."
        )
        sections.append(Section("The config for the most liars", [Code(one_line(nearest.excerpt)), cost]))
    else:
        answer += " There is none even with nobody lying."
    rows = [
        (one.change, str(one.candidate.parameters), polls(one.candidate.expected_polls))
        for one in tuning.remedies
    ]
    table = Table(("Any one of these", "Best parameters", "Expected polls in the outage"), rows)
    weights = "add validators" if tuning.roster.is_even else "spread the weight"
    nothing = f"No single change is enough. Ask for a smaller outage and fewer liars, or {weights}."
    sections += [Section("What would help", [table if rows else nothing]), speed.ray_async(before)]
    title = f"Parameters for avalanchego {before.configs[0].release}"
    return Report(title, answer, sections, Verdict(Severity.SERIOUS, "Not found"))
