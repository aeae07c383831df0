"""What `tune` says."""

from pathlib import Path

from snowray.audit.config.edits import Edit, one_line, with_parameters
from snowray.audit.config.effective import Config
from snowray.audit.findings import charts as audit_charts
from snowray.audit.findings.checks import findings
from snowray.audit.findings.fields import Fields, liveness, safety
from snowray.audit.findings.report import findings_section
from snowray.audit.findings.words import chance, clipped, condition, polls
from snowray.audit.model.assessment import Assessment
from snowray.audit.model.chain import STALL_POLLS, Chain
from snowray.audit.tune.tuning import Option, Tuning
from snowray.render.content import Report, Section, Table
from snowray.render.numbers import percent, percent_down


def _demand(tuning: Tuning) -> str:
    goal = tuning.goal
    split = "a steered" if goal.steered else "an even"
    return (
        f"{'stays healthy through' if goal.stay_healthy else 'survives'} {clipped(tuning.outage.name)} "
        f"({percent_down(goal.online / goal.total)} online) and keeps the indicator at {split} split under "
        f"{goal.risk:g} with {percent(goal.max_faulty)} of the stake lying"
    )


def _options(options: list[Option]) -> list[Fields]:
    return [
        {
            "change": option.change,
            "parameters": option.candidate.parameters.numbers,
            "expected_polls": option.candidate.expected_polls,
        }
        for option in options
    ]


def describe(
    tuning: Tuning, old: Config, edit: Edit, audit: Assessment, output: Path | None
) -> tuple[Report, Fields]:
    """`audit` is that of the new config, under the same needs."""
    chain = Chain.of(edit.config, tuning.goal.total)
    options, found = tuning.trade_offs(), findings(audit)

    def written(option: Option) -> Chain:
        return Chain.of(with_parameters(old, option.candidate.parameters.numbers).config, chain.total)

    compared = [("new", chain)]
    if before := audit.chain_of(old):
        compared.append(("before", before))
    compared += [(option.change, written(option)) for option in options]
    wait = polls(chain.at(tuning.goal.online).expected_polls)
    report = Report(
        f"Parameters for avalanchego {old.release}",
        f"{chain.parameters} {_demand(tuning)}. Its expected polls in that outage, {wait}, are the fewest "
        f"for k up to {tuning.max_k}. "
        + (_steering(tuning) if any(one.code == "steered-split" for one in found) else "")
        + (f"Wrote {output}." if output else "Nothing was written: add --out FILE."),
        [
            Section("The new config", [one_line(edit.excerpt), *_placement(old, edit)]),
            findings_section(found, "What audit says of it"),
            Section(
                "Trade-offs: speed (exact)",
                [*_speed(tuning, compared), audit_charts.liveness(chain, tuning.network)],
            ),
            Section("Trade-offs: safety (an indicator, not a bound on forks)", _safety(audit, compared)),
        ],
    )
    return report, {
        "version": 1,
        "found": True,
        "parameters": edit.config.numbers,
        "config": edit.excerpt,
        "output": output and str(output),
        **liveness(chain, tuning.goal.online),
        "safety": safety(audit, chain),
        "findings": found,
        "trade_offs": _options(options),
    }


def _steering(tuning: Tuning) -> str:
    liars = tuning.goal.max_faulty
    cure = "--steered guards against that"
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


def _speed(tuning: Tuning, compared: list[tuple[str, Chain]]) -> list[str | Table]:
    rows = []
    for name, chain in compared:
        now, then = chain.at(tuning.network.online), chain.at(tuning.goal.online)
        waits = polls(now.expected_polls), polls(then.expected_polls)
        rows.append((name, str(chain.parameters), *waits, condition(then), percent_down(chain.spare_share())))
    columns = ("Config", "Parameters", "Polls now", "In the outage", "Chain then", "Stops past")
    return [
        Table(columns, rows),
        "Parameters are k/alphaPreference/alphaConfidence/beta, and polls are expected polls to finality. "
        "The chain stops past that share of stake offline. A larger k asks more peers in each poll.",
    ]


def _safety(audit: Assessment, compared: list[tuple[str, Chain]]) -> list[str | Table]:
    online = audit.network.online - audit.outage.weight
    rows = [
        (
            name,
            chance(chain.log_split_finality(audit.lying)),
            chance(chain.log_steered_finality(audit.lying)),
            polls(chain.polls_to_break_tie(online)),
        )
        for name, chain in compared
        if chain.can_sample
    ]
    return [
        Table(("Config", "Even split", "Steered split", "Polls to break a tie"), rows),
        f"The chance that a validator finalizes at a split with {percent(audit.needs.liars)} of the stake "
        "lying, and the expected polls in the outage until one reaches alphaPreference at an even split.",
    ]


def describe_refusal(tuning: Tuning, notes: list[str]) -> tuple[Report, Fields]:
    goal, remedies = tuning.goal, tuning.remedies()
    message = f"No config with k up to {tuning.max_k} {_demand(tuning)}."
    split = min(1, 0.5 + goal.max_faulty * (1 if goal.steered else 0.5))
    holds = f"At a split, one block can have {percent(split)} of the stake behind it, liars included."
    if 2 * goal.online <= goal.total:
        why = "Every valid quorum is over half of k, so over half of the stake must stay online."
    elif goal.online / goal.total <= split:
        why = f"{holds} That is no less than what stays online, so no quorum tells the outage from a split."
    else:
        why = (
            f"{holds} No quorum tells that from what stays "
            f"online in {STALL_POLLS:,} expected polls, with k at most {min(tuning.max_k, goal.total):,}."
        )
    rows = [
        (one.change, str(one.candidate.parameters), polls(one.candidate.expected_polls)) for one in remedies
    ]
    table = Table(("Any one of these", "Best parameters", "Expected polls in the outage"), rows)
    nothing = "No single change is enough. Ask for a smaller outage and fewer liars, or spread the weight."
    sections = [Section("Why", [why, *notes]), Section("What would help", [table if rows else nothing])]
    fields = {"version": 1, "found": False, "parameters": None, "message": f"{message} {why}"}
    return Report("No config", message, sections), {**fields, "remedies": _options(remedies)}
