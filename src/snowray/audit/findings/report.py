"""What `audit` says."""

import math
from collections.abc import Sequence
from fractions import Fraction

from snowray.audit.config.releases import DURATION
from snowray.audit.findings import charts, speed
from snowray.audit.findings.checks import TITLES, Finding
from snowray.audit.findings.words import (
    chance,
    clipped,
    condition,
    duration,
    polls,
    polls_on_average,
    some,
    tolerance,
)
from snowray.audit.model.assessment import Assessment
from snowray.audit.model.chain import SLOW_FACTOR, STALL_POLLS, ChainModel
from snowray.audit.model.outages import fewest, restart_plan
from snowray.audit.model.roster import Roster
from snowray.finality.stakes import lying_weight
from snowray.inputs.outages import Outage
from snowray.render.content import Block, FindingBlock, Report, Section, Severity, Table, Verdict
from snowray.render.numbers import counted, percent, percent_down, percent_up

_ROWS = 10
_WHILE_DOWN = ("Stake", "Left online", "Expected polls", "Chain")


def describe(audit: Assessment, found: Sequence[Finding]) -> Report:
    sections = [findings_section(found), _parameters(audit)]
    if chain := audit.chain:
        sections.append(_liveness(audit, chain))
        sections.append(speed.times(audit, [(clipped(config.name), config) for config in audit.configs]))
        if chain.can_sample:
            sections += [_outages(audit, chain), _restarts(audit.roster, chain)]
        sections.append(_changes(audit, chain))
        if any(one.can_sample for one in audit.chains):
            sections.append(_safety(audit))
    sections.append(speed.ray_async(audit))
    title = (
        f"Audit of {counted(len(audit.roster.staked), 'validator')} on avalanchego {audit.configs[0].release}"
    )
    title += ", with every consensus value at its default" * audit.all_defaults
    return Report(title, _answer(audit, found), sections, _verdict(found))


def findings_section(found: Sequence[Finding], heading: str = "Findings") -> Section:
    blocks = [FindingBlock(one.level, TITLES[one.code], one.message, one.action, one.code) for one in found]
    return Section(heading, blocks or ["None."])


def _verdict(found: Sequence[Finding]) -> Verdict:
    levels = {one.level for one in found}
    if Severity.SERIOUS in levels:
        return Verdict(Severity.SERIOUS, "Fails")
    return Verdict(Severity.WARNING if Severity.WARNING in levels else Severity.GOOD, "Passes")


def _answer(audit: Assessment, found: Sequence[Finding]) -> str:
    serious = [one for one in found if one.level is Severity.SERIOUS]
    count = sum(one.level is Severity.WARNING for one in found)
    warnings = counted(count, "warning") if count else "no warning"
    defaults = "Every consensus value is a default. " * audit.all_defaults
    if serious:
        return (
            f"{defaults}{TITLES[serious[0].code]}. "
            f"The audit has {counted(len(serious), 'serious finding')} and {warnings}."
        )
    roster = audit.roster
    slowest = max(chain.at(roster.online).expected_polls for chain in audit.chains)
    waits = [wait.median_ms for config in audit.configs if (wait := audit.wait(config, roster.online))]
    share = percent_down(roster.online / roster.total)
    given = f"With {share} of the stake online"
    if not roster.says_who_is_connected:
        given = f"No input says who is connected. If {share} of the stake is online"
    return (
        f"{defaults}The audit has no serious finding and {warnings}. {given}, a block takes "
        f"{polls_on_average(slowest)}" + (f", and about {duration(max(waits))} (model)." if waits else ".")
    )


def _parameters(audit: Assessment) -> Section:
    blocks: list[Block] = []
    for config in audit.configs:
        rows = [
            (key, f"{value.number / 1e9:g} s" if key == DURATION else f"{value.number:,}", value.source)
            for key, value in config.values.items()
        ]
        blocks += [f"From {config.name}:", Table(("Parameter", "Value", "Source"), rows)]
    return Section("Effective parameters", blocks)


def _liveness(audit: Assessment, first: ChainModel) -> Section:
    roster = audit.roster
    thresholds, speeds = [], []
    for chain in audit.chains:
        live = chain.at(roster.online)
        whose = f" ({chain.parameters})" if len(audit.chains) > 1 else ""
        for name, share, met in (
            ("Report healthy", chain.health_share, live.healthy),
            ("Send polls", chain.polling_share, live.polling),
            ("Restart a node", chain.restart_share, live.can_restart),
        ):
            thresholds.append((name + whose, percent_up(share), "yes" if met else "no"))
        waits = polls(live.expected_polls), polls(chain.p99_polls(roster.online))
        speeds.append((str(chain.parameters), f"{math.exp(live.log_success):.4g}", *waits, live.state))
    return Section(
        "Liveness now (exact, while all online stake agrees)",
        [
            f"{percent_down(roster.online / roster.total, 4)} of the stake "
            f"{'is' if roster.says_who_is_connected else 'is taken to be'} online: a weight of "
            f"{roster.online:,} out of {roster.total:,}.",
            Table(("To", "Online stake needed", "Met"), thresholds),
            "Parameters are k/alphaPreference/alphaConfidence/beta. A chain is slow above "
            f"{SLOW_FACTOR} × beta expected polls, stalled above {STALL_POLLS:,}, and halted if no poll "
            "starts or none can succeed.",
            Table(("Parameters", "Poll succeeds", "Expected polls", "99th percentile", "Chain"), speeds),
            *([charts.liveness(first, roster)] if first.can_sample else []),
        ],
    )


def _while_down(roster: Roster, chain: ChainModel, group: Outage) -> tuple[str, ...]:
    live = chain.at(roster.online - group.weight)
    share = percent_up(group.weight / roster.total)
    return share, percent_down(live.online_stake), polls(live.expected_polls), condition(live)


def _outages(audit: Assessment, chain: ChainModel) -> Section:
    roster = audit.roster
    blocks: list[Block] = [f"For {chain.parameters}."] if len(audit.chains) > 1 else []
    count = fewest(chain, roster)

    def either(validators: int, owners: int | None) -> str:
        return counted(validators, "validator") + (f", or {counted(owners, 'owner')}" if owners else "")

    if not count.validators_to_halt:
        return Section("Outages", [*blocks, "The chain is halted already."])
    stall = either(count.validators_to_stall, count.owners_to_stall) if count.validators_to_stall else ""
    blocks.append(
        f"The fewest that can halt the chain: {either(count.validators_to_halt, count.owners_to_halt)}. "
        + (f"The fewest that can stall it: {stall}." if stall else "It is stalled already.")
    )
    for kind, groups in (("validator", roster.by_validator), ("owner", roster.by_owner)):
        if kind == "owner" and groups:
            blocks.append("An owner's validators can stop together.")
        rows = [(clipped(one.name), *_while_down(roster, chain, one)) for one in groups[:_ROWS]]
        blocks += [Table((f"If this {kind} stops", *_WHILE_DOWN), rows)] if rows else []
        if len(groups) > _ROWS:
            blocks.append(f"The other {counted(len(groups) - _ROWS, kind)} weigh no more. --json has more.")
    return Section("Outages (exact)", blocks)


def _restarts(roster: Roster, chain: ChainModel) -> Section:
    plan = restart_plan(chain, roster)
    if not plan.batches:
        return Section("Restart batches", ["No running validator can safely restart now."])
    shown = plan.batches[: 2 * _ROWS]
    blocks: list[Block] = [
        "Restart one batch at a time, and wait until it is healthy before the next.",
        Table(
            ("Batch", "Validators", *_WHILE_DOWN),
            [(one.name, some(one.members), *_while_down(roster, chain, one)) for one in shown],
        ),
    ]
    if len(shown) < len(plan.batches) or any(len(one.members) > 3 for one in shown):
        blocks.append(f"--json lists all {len(plan.batches):,} batches in full.")
    if plan.unsafe:
        blocks.append(f"The chain stops while any of these restarts: {some([v.name for v in plan.unsafe])}.")
    return Section("Restart batches (exact)", blocks)


def _changes(audit: Assessment, first: ChainModel) -> Section:
    def row(name: str, roster: Roster, chain: ChainModel) -> tuple[str, ...]:
        now = chain.at(roster.online)
        without = chain.at(roster.online - sum(one.weight for one in roster.by_validator[:1]))
        halting = f"{fewest(chain, roster).validators_to_halt:,}"
        waits = polls(now.expected_polls), polls(without.expected_polls)
        liars = tolerance(chain.tolerated_share(audit.needs.risk, steered=True))
        return clipped(name), percent_down(now.online_stake), *waits, halting, liars

    columns = ("If you", "Online", "Expected polls", "Largest down", "Fewest to halt", "May lie")
    blocks: list[Block] = []
    for chain in audit.chains if audit.what_if else [first]:
        rows = [row("change nothing", audit.roster, chain)]
        rows += [row(change.name, change.roster, change.chain) for change in audit.changes(chain)]
        blocks += [f"For {chain.parameters}:"] * (len(audit.chains) > 1)
        blocks.append(Table(columns, rows))
    blocks.append(
        '"Largest down" is the expected polls without the largest validator. "May lie" is the largest share '
        "of the stake that keeps the indicator within the risk at a steered split."
        + " Try your own weights with --what-if ID=WEIGHT."
        * (not audit.what_if)
    )
    return Section("Other weights (exact; the share that may lie is an indicator)", blocks)


def lying_shares(audit: Assessment) -> list[float | Fraction]:
    return sorted({0.0, 0.05, 0.1, 0.2, 0.3, 0.4, audit.needs.liars})


def _safety(audit: Assessment) -> Section:
    risk = audit.needs.risk
    chains = [chain for chain in audit.chains if chain.can_sample]
    blocks: list[Block] = [
        "Each figure is the chance that one validator finalizes a block in beta given polls, while the "
        "honest validators are split between two blocks and the liars vote for that one. A fork is likelier "
        "than this with many validators or a long split. Liars who collude can steer the split in their "
        "favour, which doubles the effect of their stake."
    ]
    for chain in chains:
        weights = [(share, lying_weight(chain.total, share)) for share in lying_shares(audit)]
        rows = [
            (percent(share), chance(chain.log_split_finality(n)), chance(chain.log_steered_finality(n)))
            for share, n in weights
        ]
        most = chain.tolerated_share(risk)
        verdict = "is over" if most is None else "stays under"
        whom = "even with nobody lying"
        if most is not None:
            steered = tolerance(chain.tolerated_share(risk, steered=True))
            whom = f"with up to {tolerance(most)} lying at an even split, and {steered} at a steered one"
        blocks += [
            Table(("Lying stake", "Even split", "Steered split"), rows),
            f"{chain.parameters} {verdict} the risk of {risk:g} {whom}.",
        ]
    if len(audit.roster.staked) == 1:
        blocks.append("A lone validator cannot split, so this matters once others join.")
    return Section("Safety (an indicator, not a bound on forks)", [*blocks, charts.safety(chains, risk)])
