"""What `audit` says."""

import math

from snowray.audit.config.releases import DURATION
from snowray.audit.findings import charts as audit_charts
from snowray.audit.findings.checks import Finding, Level
from snowray.audit.findings.words import chance, clipped, condition, polls, some, tolerance
from snowray.audit.model.assessment import Assessment
from snowray.audit.model.chain import SLOW_FACTOR, STALL_POLLS, Chain
from snowray.audit.model.network import Group, Network
from snowray.audit.model.outages import fewest, restart_plan
from snowray.finality.stakes import lying_weight
from snowray.render.content import Report, Section, Table
from snowray.render.numbers import counted, percent, percent_down, percent_up, rounds

_ROWS = 10
_WHILE_DOWN = ("Stake", "Left online", "Expected polls", "Chain")


def describe(audit: Assessment, found: list[Finding]) -> Report:
    sections = [findings_section(found), _parameters(audit)]
    if chain := audit.chain:
        sections.append(_liveness(audit, chain))
        if chain.can_sample:
            sections += [_outages(audit, chain), _restarts(audit.network, chain)]
        sections.append(_changes(audit, chain))
        if any(one.can_sample for one in audit.chains):
            sections.append(_safety(audit))
    sections.append(_certified(audit))
    title = f"Audit of {counted(len(audit.stakes), 'validator')} on avalanchego {audit.configs[0].release}"
    return Report(title, _answer(audit, found), sections)


def findings_section(found: list[Finding], heading: str = "Findings") -> Section:
    lines = [f"{one.level.upper()} [{one.code}] {one.message} What to do: {one.action}" for one in found]
    return Section(heading, lines or ["None."])


def _answer(audit: Assessment, found: list[Finding]) -> str:
    serious = [one for one in found if one.level is Level.SERIOUS]
    count = sum(one.level is Level.WARNING for one in found)
    warnings = counted(count, "warning") if count else "no warning"
    if serious:
        return f"Fails: {counted(len(serious), 'serious finding')} and {warnings}. {serious[0].message}"
    slowest = max(chain.at(audit.network.online).expected_polls for chain in audit.chains)
    return (
        f"Passes: no serious finding and {warnings}. With "
        f"{percent_down(audit.network.online / audit.network.total)} of the stake online, a block takes "
        f"{polls(slowest)} poll{'s' * (polls(slowest) != '1')} on average."
    )


def _parameters(audit: Assessment) -> Section:
    blocks: list[str | Table] = []
    for config in audit.configs:
        rows = [
            (key, f"{value.number / 1e9:g} s" if key == DURATION else f"{value.number:,}", value.source)
            for key, value in config.values.items()
        ]
        blocks += [f"From {config.name}:", Table(("Parameter", "Value", "Source"), rows)]
    return Section("Effective parameters", blocks)


def _liveness(audit: Assessment, first: Chain) -> Section:
    network = audit.network
    thresholds, speeds = [], []
    for chain in audit.chains:
        live = chain.at(network.online)
        whose = f" ({chain.parameters})" if len(audit.chains) > 1 else ""
        for name, share, met in (
            ("Report healthy", chain.health_share, live.healthy),
            ("Send polls", chain.polling_share, live.polling),
            ("Restart a node", chain.restart_share, live.can_restart),
        ):
            thresholds.append((name + whose, percent_up(float(share)), "yes" if met else "no"))
        waits = polls(live.expected_polls), polls(chain.p99_polls(network.online))
        speeds.append((str(chain.parameters), f"{math.exp(live.log_success):.4g}", *waits, live.state))
    return Section(
        "Liveness now (exact, while all online stake agrees)",
        [
            f"{percent_down(network.online / network.total, 4)} of the stake is online: a weight of "
            f"{network.online:,} out of {network.total:,}.",
            Table(("To", "Online stake needed", "Met"), thresholds),
            "Parameters are k/alphaPreference/alphaConfidence/beta. A chain is slow above "
            f"{SLOW_FACTOR} × beta expected polls, stalled above {STALL_POLLS:,}, and halted if no poll "
            "starts or none can succeed.",
            Table(("Parameters", "Poll succeeds", "Expected polls", "99th percentile", "Chain"), speeds),
            *([audit_charts.liveness(first, network)] if first.can_sample else []),
        ],
    )


def _while_down(network: Network, chain: Chain, group: Group) -> tuple[str, ...]:
    live = chain.at(network.online - group.weight)
    share = percent_up(group.weight / network.total)
    return share, percent_down(live.online_stake), polls(live.expected_polls), condition(live)


def _outages(audit: Assessment, chain: Chain) -> Section:
    network = audit.network
    blocks: list[str | Table] = [f"For {chain.parameters}."] if len(audit.chains) > 1 else []
    count = fewest(chain, network)

    def either(validators: int, owners: int | None) -> str:
        return counted(validators, "validator") + (f", or {counted(owners, 'owner')}" if owners else "")

    if not count.validators_to_halt:
        return Section("Outages", [*blocks, "The chain is halted already."])
    stall = either(count.validators_to_stall, count.owners_to_stall) if count.validators_to_stall else ""
    blocks.append(
        f"The fewest that can halt the chain: {either(count.validators_to_halt, count.owners_to_halt)}. "
        + (f"The fewest that can stall it: {stall}." if stall else "It is stalled already.")
    )
    for kind, groups in (("validator", network.by_validator), ("owner", network.by_owner)):
        if kind == "owner" and groups:
            blocks.append("An owner's validators can stop together.")
        rows = [(clipped(one.name), *_while_down(network, chain, one)) for one in groups[:_ROWS]]
        blocks += [Table((f"If this {kind} stops", *_WHILE_DOWN), rows)] if rows else []
        if len(groups) > _ROWS:
            blocks.append(f"The other {counted(len(groups) - _ROWS, kind)} weigh no more. --json has more.")
    return Section("Outages (exact)", blocks)


def _restarts(network: Network, chain: Chain) -> Section:
    plan = restart_plan(chain, network)
    if not plan.batches:
        return Section("Restart batches", ["No running validator can safely restart now."])
    shown = plan.batches[: 2 * _ROWS]
    blocks: list[str | Table] = [
        "Restart one batch at a time, and wait until it is healthy before the next.",
        Table(
            ("Batch", "Validators", *_WHILE_DOWN),
            [(one.name, some(one.members), *_while_down(network, chain, one)) for one in shown],
        ),
    ]
    if len(shown) < len(plan.batches) or any(len(one.members) > 3 for one in shown):
        blocks.append(f"--json lists all {len(plan.batches):,} batches in full.")
    if plan.unsafe:
        blocks.append(f"The chain stops while any of these restarts: {some([v.name for v in plan.unsafe])}.")
    return Section("Restart batches (exact)", blocks)


def _changes(audit: Assessment, first: Chain) -> Section:
    def row(name: str, network: Network, chain: Chain) -> tuple[str, ...]:
        now = chain.at(network.online)
        without = chain.at(network.online - sum(one.weight for one in network.by_validator[:1]))
        halting = f"{fewest(chain, network).validators_to_halt:,}"
        waits = polls(now.expected_polls), polls(without.expected_polls)
        liars = tolerance(chain.tolerated_share(audit.needs.risk))
        return clipped(name), percent_down(now.online_stake), *waits, halting, liars

    rows = [row("change nothing", audit.network, first)]
    rows += [row(change.name, change.network, change.chain) for change in audit.changes]
    columns = ("If you", "Online", "Expected polls", "Largest down", "Fewest to halt", "May lie")
    hint = [] if audit.what_if else ["Try your own with --what-if ID=WEIGHT."]
    return Section(
        "Other weights (exact; the share that may lie is an indicator)", [Table(columns, rows), *hint]
    )


def lying_shares(audit: Assessment) -> list[float]:
    return sorted({0.0, 0.05, 0.1, 0.2, 0.3, 0.4, audit.needs.liars})


def _safety(audit: Assessment) -> Section:
    risk = audit.needs.risk
    chains = [chain for chain in audit.chains if chain.can_sample]
    blocks: list[str | Table] = [
        "The chance that one validator finalizes in beta given polls while the honest are split and the "
        "liars vote for its block. It grows with more validators and a longer split. Liars who also steer "
        "the split gain as much as twice their stake would at an even one."
    ]
    for chain in chains:
        weights = [(share, lying_weight(chain.total, share)) for share in lying_shares(audit)]
        rows = [
            (percent(share), chance(chain.log_split_finality(n)), chance(chain.log_steered_finality(n)))
            for share, n in weights
        ]
        most = chain.tolerated_share(risk)
        verdict = "is over" if most is None else "stays under"
        whom = "even with nobody" if most is None else f"with up to {tolerance(most)} of the stake"
        blocks += [
            Table(("Lying stake", "Even split", "Steered split"), rows),
            f"At an even split, {chain.parameters} {verdict} the risk of {risk:g} {whom} lying.",
        ]
    if len(audit.stakes) == 1:
        blocks.append("A lone validator cannot split, so this matters once others join.")
    return Section(
        "Safety (an indicator, not a bound on forks)", [*blocks, audit_charts.safety(chains, risk)]
    )


def _certified(audit: Assessment) -> Section:
    heading = "The certified rule on the same stakes"
    liars = percent(audit.needs.liars)
    if not (certificate := audit.certificate):
        return Section(heading, [f"It has no certificate with {liars} of the stake faulty."])
    offline = 1 - audit.network.online / audit.network.total
    forecast = f"{rounds(certificate.forecast(0), 'no end of')} polls with all stake online"
    if offline:
        now = certificate.forecast(offline)
        forecast += f", and with {percent_up(offline)} offline " + (f"{now:,}" if now else "it waits")
    return Section(
        heading,
        [
            f"It needs k = {certificate.k:,}, which reaches {audit.peers(certificate.k):,.1f} distinct "
            f"validators a poll. It gives a proven bound: with at most {liars} of the stake lying, offline "
            f"or late, and rounds in lock step, a decision forks with probability at most "
            f"2^-{certificate.bits:g}. The forecast (an indicator) is {forecast}.",
            "A stock node cannot run this rule. `snowray certify` has its assumptions in full.",
        ],
    )
