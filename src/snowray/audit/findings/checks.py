"""What is wrong with a network, worst first, each with what to do."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from snowray.audit.findings.words import chance, clipped, condition, duration, polls, some, tolerance
from snowray.audit.model.assessment import NOTABLE_RISK, Assessment
from snowray.audit.model.chain import STALL_POLLS, ChainModel, State
from snowray.audit.model.timing import most_repolls, snowflake_wait
from snowray.audit.model.tipping import log_tipped_finality
from snowray.audit.model.turning import log_turn_chance
from snowray.finality.stakes import lying_weight
from snowray.inputs.outages import worst_outage
from snowray.render.content import Severity
from snowray.render.numbers import counted, percent, percent_down, percent_up


@dataclass(frozen=True)
class Finding:
    """`message` is the evidence."""

    code: str
    level: Severity
    message: str
    action: str


# Each code's title. Within a level, the worst is first.
TITLES = {
    "unsafe": "The chain can fork",
    "invalid-config": "The node will not start",
    "sybil-protection-off": "Sybil protection is off, so stakes are not used",
    "weight-below-k": "The total weight is too small for a poll",
    "halted": "The chain is halted",
    "stalled": "The chain is stalled",
    "node-reports-failure": "A node reports that the chain is not working",
    "connections-unknown": "Snowray cannot tell whether the chain is running",
    "outage-not-survived": "The chain does not survive the outage",
    "over-time-limit": "Finality takes longer than you allow",
    "steered-split": "Liars who collude can fork the chain",
    "preference-tips": "Liars can overturn a block that most validators prefer",
    "heavy-validators-turn": "Liars can wait for large validators to change sides",
    "change-fails": "The change that you asked about fails",
    "few-liars-tolerated": "Only a small share of the stake may lie",
    "polls-at-once": "A block can finalize on one instant's votes",
    "cannot-restart": "A node that stops cannot rejoin",
    "unhealthy": "Nodes report unhealthy",
    "slow": "Finality is slow",
    "outage-degrades": "The chain runs poorly in the outage",
    "liars-can-stall": "The liars can stop the chain by not answering",
    "tie-persists": "A tie between two blocks would last",
    "configs-differ": "The nodes' configs differ",
    "ignored-key": "A config may not mean what you expect",
    "config-assumption": "The nodes may run other values than these",
    "inactive-stake": "Some stake is inactive",
    "single-point-of-failure": "One validator can stop the chain",
    "single-owner": "One owner can stop the chain",
    "all-defaults": "Every consensus value is a default",
    "offline-stake": "Some stake is offline",
    "assumption": "What the figures assume",
}
_TUNE = "Run snowray tune with the same --survive, to find parameters that do."


def findings(audit: Assessment) -> list[Finding]:
    found = [*_config_problems(audit), *_config_notes(audit), *_differences(audit), *_stake(audit)]
    found += _reported(audit)
    for chain, configs in audit.chains.items():
        whose = f"With {some([config.name for config in configs])}: " if len(audit.chains) > 1 else ""
        own = [*_of_chain(audit, chain), *_changes(audit, chain)]
        found += [replace(one, message=whose + one.message) for one in own]
    levels, codes = list(Severity), list(TITLES)
    return sorted(dict.fromkeys(found), key=lambda one: (levels.index(one.level), codes.index(one.code)))


def is_serious(found: Sequence[Finding]) -> bool:
    return any(one.level is Severity.SERIOUS for one in found)


def _config_problems(audit: Assessment) -> Iterator[Finding]:
    for problem in (problem for config in audit.configs for problem in config.problems):
        if problem.fatal:
            message = f"{problem.message} The node will not start."
            yield Finding("invalid-config", Severity.SERIOUS, message, problem.action)
        else:
            code = "config-assumption" if problem.assumed else "ignored-key"
            yield Finding(code, Severity.WARNING, problem.message, problem.action)


def _reported(audit: Assessment) -> Iterator[Finding]:
    """What the nodes say of themselves, which no figure may talk over."""
    stops = (stop for config in audit.configs for file in config.node_files for stop in file.stops)
    for stop in stops:
        action = "Check that this is recent. Run snowray replay on the log to see what to do."
        yield Finding("node-reports-failure", Severity.SERIOUS, stop, action)
    for failure in audit.failures:
        action = "The figures below do not cover this cause. Run snowray replay on that node's logs."
        yield Finding("node-reports-failure", Severity.SERIOUS, failure, action)
    if audit.uses_stakes and audit.roster.found.untracked:
        yield Finding(
            "connections-unknown",
            Severity.SERIOUS,
            "The validator list shows nobody connected. Either its node does not track this subnet, or the "
            "validators really are down. The figures below show only what would hold if they were online.",
            "Give the health reply of a node that runs the chain, or tell audit who is --down.",
        )


def _config_notes(audit: Assessment) -> Iterator[Finding]:
    for config in audit.configs:
        if not config.sybil_protection:
            yield Finding(
                "sybil-protection-off",
                Severity.SERIOUS,
                f"{config.name} turns sybil protection off. The node then ignores stakes, and gives an equal "
                "vote to any peer that connects. No figure from stakes applies to it, so none is given.",
                "Turn sybil protection on, unless this is a throwaway network that nobody else can reach.",
            )
        if config.all_defaults and config.valid:
            given = config.subnet_file or config.node_files
            why = f"No consensus value was read from {config.name}" if given else "No config was given"
            message = f"{why}, so avalanchego's stock parameters apply."
            action = "If your nodes set other values, give the file that holds them."
            yield Finding("all-defaults", Severity.NOTE, message, action)
        if missing := config.missing_file:
            message = f"{config.name} names {clipped(missing)}, which is taken to set no consensus flag."
            yield Finding("assumption", Severity.NOTE, message, "Give that file too.")


def _differences(audit: Assessment) -> Iterator[Finding]:
    numbers = [config.numbers for config in audit.configs]
    values = {key: dict.fromkeys(str(one[key]) for one in numbers) for key in numbers[0]}
    differing = [f"{key} is {' or '.join(seen)}" for key, seen in values.items() if len(seen) > 1]
    if not differing:
        return
    message = f"The configs' effective values differ: {'; '.join(differing)}."
    if len({replace(chain.parameters, alpha_preference=0) for chain in audit.chains}) > 1:
        weakest = audit.least_evidence()
        message += (
            f" The node with {some([config.name for config in audit.chains[weakest]])} finalizes on the "
            f"least evidence: {counted(weakest.parameters.beta, 'poll')} in a row with "
            f"{weakest.parameters.alpha_confidence} of {weakest.parameters.k}."
        )
    action = "Give every node the same values. One node that finalizes too early is enough for a fork."
    yield Finding("configs-differ", Severity.WARNING, message, action)


def _stake(audit: Assessment) -> Iterator[Finding]:
    roster = audit.roster
    if not audit.uses_stakes:
        return

    def whose(active: bool) -> str:
        away = [validator for validator in roster.offline_validators if validator.active is active]
        share = percent_up(sum(validator.stake for validator in away) / roster.total)
        return f"{share} of the stake ({some([validator.id for validator in away])})" if away else ""

    if inactive := whose(active=False):
        message = f"{inactive} is inactive. It is still sampled, and never answers."
        action = "Top up each balance (IncreaseL1ValidatorBalanceTx), or remove the validator."
        yield Finding("inactive-stake", Severity.WARNING, message, action)
    if offline := whose(active=True):
        yield Finding(
            "offline-stake", Severity.NOTE, f"{offline} is offline.", "Bring it back, largest first."
        )
    message = ""
    if roster.says_who_is_connected:
        unsaid = [validator.id for validator in roster.online_validators if validator.connected is None]
        if unsaid and any(validator.connected for validator in roster.staked):
            message = (
                f"The list does not say whether these are connected, so they count as online: {some(unsaid)}."
            )
    elif not roster.found.untracked:
        message = "The validator list does not say who is connected, so all active stake counts as online."
    if message:
        action = "Give a node's health reply beside the configs, or tell audit who is --down."
        yield Finding("assumption", Severity.NOTE, message, action)
    for note in roster.found.notes:
        yield Finding("assumption", Severity.NOTE, note, "Check that this fits your network.")


def _of_chain(audit: Assessment, chain: ChainModel) -> Iterator[Finding]:
    if not chain.can_sample:
        k = chain.parameters.k
        yield Finding(
            "weight-below-k",
            Severity.SERIOUS,
            f"The total weight, {chain.total:,}, is below k = {k}. A poll draws k units of weight, so none "
            "can start. The number of validators is not the cause.",
            f"Lower k to at most {chain.total:,} with snowray tune, or raise the weights.",
        )
        return
    if len(audit.roster.staked) > 1:
        at_a_split = list(_safety(audit, chain))
        yield from at_a_split
        if not is_serious(at_a_split):
            yield from list(_tipping(audit, chain)) or _turning(audit, chain)
        yield from _at_once(audit, chain)
    yield from _liveness(audit, chain)
    if chain.at(audit.roster.online).finalizes:
        yield from _outage(audit, chain)
        yield from _time(audit, chain)
        yield from _silence(audit, chain)
        yield from _tie(audit, chain)
        yield from _concentration(audit, chain)


def _safety(audit: Assessment, chain: ChainModel) -> Iterator[Finding]:
    needs = audit.needs
    raise_them = "Raise alphaConfidence or beta. Run snowray tune to find the fastest values within the risk."
    if not chain.is_within(needs.risk, 0):
        message = f"{_over_the_risk(audit, chain, 0)} The chain can fork."
        yield Finding("unsafe", Severity.SERIOUS, message, raise_them)
        return
    over_when_even = not chain.is_within(needs.risk, audit.lying)
    if over_when_even:
        message = f"{_over_the_risk(audit, chain, needs.liars)} {_holds_to(chain, needs.risk)}"
        if not needs.are_met_by(chain):
            yield Finding("unsafe", Severity.SERIOUS, message, raise_them)
            return
        action = "Decide how much stake may lie, and give it as --max-faulty to audit and tune."
        yield Finding("few-liars-tolerated", Severity.WARNING, message, action)
    serious = not needs.are_met_by(chain) or needs.forks_easily(chain, audit.roster)
    weak = chain.log_steered_finality(audit.lying) > math.log(max(needs.risk, NOTABLE_RISK))
    if serious or (weak and not over_when_even):
        yield Finding(
            "steered-split",
            Severity.SERIOUS if serious else Severity.WARNING,
            f"{_over_the_risk(audit, chain, needs.liars, steered=True)} "
            f"{_holds_to(chain, needs.risk, steered=True)}",
            "Use the config that snowray tune gives by default, which holds against steering. "
            f"If less than {percent(needs.liars)} of your stake could collude, say so with --max-faulty.",
        )


def _tipping(audit: Assessment, chain: ChainModel) -> Iterator[Finding]:
    needs = audit.needs
    if needs.tips_easily(chain, audit.roster):
        log_chance = log_tipped_finality(chain, audit.roster.able_to_lie(needs.liars))
        yield Finding(
            "preference-tips",
            Severity.SERIOUS,
            f"A validator changes its preference on {chain.parameters.alpha_preference} of "
            f"{chain.parameters.k} votes, which happens so often by chance that {percent(needs.liars)} of "
            "the stake lying can pull the others away from a block. One validator finalizes that block first "
            f"with probability {chance(log_chance)} (indicator), and the chain then forks.",
            "Raise alphaPreference or k, or use the config that snowray tune gives.",
        )


def _turning(audit: Assessment, chain: ChainModel) -> Iterator[Finding]:
    needs = audit.needs
    limit = max(needs.risk, NOTABLE_RISK)
    if (log_chance := log_turn_chance(chain, audit.roster, needs.liars, limit)) > math.log(limit):
        yield Finding(
            "heavy-validators-turn",
            Severity.SERIOUS if needs.turns_easily(chain, audit.roster) else Severity.WARNING,
            "One unlucky poll changes a validator's preference, and a single validator holds as much as "
            f"{percent_up(audit.roster.heaviest_stakes[0] / chain.total)} of the stake, so a few such polls "
            f"can carry the rest along. With {percent(needs.liars)} of the stake lying, the chance that this "
            f"overturns a block that one validator has finalized is {chance(log_chance)} (indicator).",
            "Raise k or alphaPreference, or spread the weight over more validators.",
        )


def _at_once(audit: Assessment, chain: ChainModel) -> Iterator[Finding]:
    beta = chain.parameters.beta
    if beta > 1 and any(config.numbers["concurrentRepolls"] == beta for config in audit.chains[chain]):
        yield Finding(
            "polls-at-once",
            Severity.WARNING,
            f"concurrentRepolls equals beta, so all {beta:,} polls can be answered while a block has a "
            "quorum for only a moment. No indicator covers that. In simulation, it has let one liar fork a "
            "small set.",
            f"Lower concurrentRepolls to {most_repolls(beta):,}.",
        )


def _over_the_risk(
    audit: Assessment, chain: ChainModel, share: float | Fraction, *, steered: bool = False
) -> str:
    lying = lying_weight(chain.total, share)
    log_chance = chain.log_steered_finality(lying) if steered else chain.log_split_finality(lying)
    return (
        f"At {'a steered' if steered else 'an even'} split with "
        f"{f'{percent(share)} of the stake' if share else 'nobody'} lying, a validator finalizes in "
        f"{counted(chain.parameters.beta, 'poll')} with probability {chance(log_chance)} (indicator), "
        f"over the risk of {audit.needs.risk:g}."
    )


def _holds_to(chain: ChainModel, risk: float, *, steered: bool = False) -> str:
    return f"It stays under that with up to {tolerance(chain.tolerated_share(risk, steered=steered))} lying."


def _liveness(audit: Assessment, chain: ChainModel) -> Iterator[Finding]:
    online = audit.roster.online
    live = chain.at(online)
    has = f"{percent_down(live.online_stake)} of the stake is online"
    count = "over 1e308" if math.isinf(live.expected_polls) else polls(live.expected_polls)
    wait = f"{has}, so a block takes {count} polls on average, not {chain.parameters.beta:,}."

    def bring_back(weight: int) -> str:
        return f"Bring back a weight of at least {weight - online:,}"

    if live.state is not State.RUNS:
        action = f"{bring_back(chain.least_online(lambda one: one.state is State.RUNS))} for normal speed."
        if 2 * online > chain.total:
            action += " To ride out such an outage, run snowray tune."
        if not live.polling:
            message = f"{has}, and nodes send no poll below {percent_up(chain.polling_share)}."
            yield Finding("halted", Severity.SERIOUS, f"{message} The chain is halted.", action)
        elif live.state is State.HALTED:
            message = f"{has}, too little for any poll to succeed. The chain is halted."
            yield Finding("halted", Severity.SERIOUS, message, action)
        elif live.state is State.STALLED:
            yield Finding("stalled", Severity.SERIOUS, f"{wait} The chain is stalled in practice.", action)
        else:
            yield Finding("slow", Severity.WARNING, wait, action)
    if not live.can_restart:
        yield Finding(
            "cannot-restart",
            Severity.WARNING,
            f"{has}, and a restarted node cannot bootstrap below "
            f"{percent_up(chain.restart_share)}. No parameter changes that.",
            f"Restart no running node. {bring_back(chain.least_online(lambda one: one.can_restart))} first.",
        )
    if not live.healthy:
        message = f"{has}, and nodes report unhealthy below {percent_up(chain.health_share)}."
        if math.isclose(live.online_stake, chain.health_share, rel_tol=1e-12):
            message += " A node computes that threshold in floating point, which puts it just above."
        action = f"{bring_back(chain.least_online(lambda one: one.healthy))}. Until then, turn off anything "
        yield Finding("unhealthy", Severity.WARNING, message, action + "that restarts unhealthy nodes.")


def _outage(audit: Assessment, chain: ChainModel) -> Iterator[Finding]:
    if not audit.outage.weight:
        return
    live = chain.at(audit.online_in_outage)
    after = f"After {clipped(audit.outage.name)}, {percent_down(live.online_stake)} of the stake is online"
    if not live.finalizes:
        yield Finding(
            "outage-not-survived", Severity.SERIOUS, f"{after} and the chain is {live.state}.", _TUNE
        )
    elif live.state is State.SLOW or not (live.healthy and live.can_restart):
        message = f"{after}. A block takes {polls(live.expected_polls)} polls ({condition(live)})."
        action = "Restart no running node during that outage. " * (not live.can_restart)
        # No weights change an outage that is a share of the stake.
        action += _weights_or_run(audit) if audit.outage.members else "Run"
        yield Finding("outage-degrades", Severity.WARNING, message, f"{action} snowray tune for that outage.")


def _weights_or_run(audit: Assessment) -> str:
    first = "Add validators" if audit.roster.is_even else "Spread the weight more evenly, add validators"
    return f"{first}, or run"


def _lateness(audit: Assessment, chain: ChainModel, given: ChainModel, online: int) -> str:
    """Empty if `chain` is within the time limit, with the least concurrentRepolls of `given`'s configs."""
    if not (limit := audit.needs.time_limit):
        return ""
    repolls = min(config.numbers["concurrentRepolls"] for config in audit.chains[given])
    p99_ms = snowflake_wait(chain, online, repolls, limit.round_trip_ms).p99_ms
    return (
        f"the 99th percentile of the time to finality is {duration(p99_ms)} (model), over the limit of "
        f"{limit.limit_ms:,.12g} ms"
    ) * (p99_ms > limit.limit_ms)


def _time(audit: Assessment, chain: ChainModel) -> Iterator[Finding]:
    moments = {"Now": audit.roster.online, f"After {clipped(audit.outage.name)}": audit.online_in_outage}
    for moment, online in moments.items():
        if chain.at(online).finalizes and (late := _lateness(audit, chain, chain, online)):
            action = "Run snowray tune with the same --max-finality."
            yield Finding("over-time-limit", Severity.SERIOUS, f"{moment}, {late}.", action)
            return


def _silence(audit: Assessment, chain: ChainModel) -> Iterator[Finding]:
    """Only for a share that the user says may lie, and that the outage does not already cover."""
    if not audit.needs.max_faulty or len(audit.roster.staked) == 1:
        return
    live = chain.at(audit.tied_weight)
    if audit.tied_weight < audit.online_in_outage and not live.finalizes:
        silent = percent_up((audit.roster.online - audit.tied_weight) / chain.total)
        yield Finding(
            "liars-can-stall",
            Severity.WARNING,
            f"If the {silent} of the stake that may lie stays silent, the chain is {live.state} (exact).",
            f"To keep finalizing then too, run snowray tune with --survive {silent}.",
        )


def _tie(audit: Assessment, chain: ChainModel) -> Iterator[Finding]:
    online = audit.tied_weight
    wait = chain.polls_to_break_tie(online)
    if wait > STALL_POLLS and len(audit.roster.staked) > 1 and chain.at(audit.online_in_outage).finalizes:
        how_often = "no poll" if math.isinf(wait) else f"only one poll in {polls(wait)}"
        yield Finding(
            "tie-persists",
            Severity.WARNING,
            f"With {percent_down(online / chain.total)} of the stake split evenly between two blocks, and "
            f"the rest offline or lying, {how_often} reaches alphaPreference (exact). Such a tie stalls the "
            "chain, and one proposer that signs two blocks can cause it.",
            "Use the config that snowray tune gives by default, which breaks ties. A lower alphaPreference "
            "breaks them sooner, at some cost in safety.",
        )


def _concentration(audit: Assessment, chain: ChainModel) -> Iterator[Finding]:
    roster = audit.roster
    spare = roster.online - chain.least_online(lambda live: live.finalizes)
    if alone := [one.name for one in roster.by_validator if one.weight > spare]:
        message = f"The chain stops if {'any one of ' * (len(alone) > 1)}{some(alone)} goes offline."
        action = f"{_weights_or_run(audit)} snowray tune with --survive."
        yield Finding("single-point-of-failure", Severity.WARNING, message, action)
    elif owners := [one.name for one in roster.by_owner if one.weight > spare]:
        message = (
            f"The chain stops if {'any one of ' * (len(owners) > 1)}{some(owners)} stops its validators."
        )
        yield Finding("single-owner", Severity.WARNING, message, "Move weight to other owners.")


def _changes(audit: Assessment, chain: ChainModel) -> Iterator[Finding]:
    needs = audit.needs
    for change in audit.changes(chain) if audit.what_if else ():
        outage = worst_outage(change.roster.found, needs.survive)
        live = change.chain.at(change.roster.online - outage.weight)
        can_split = len(change.roster.staked) > 1
        if not live.finalizes:
            harm = f"the chain is {live.state}" + f" after {clipped(outage.name)}" * (outage.weight > 0)
        elif can_split and not needs.are_met_by(change.chain):
            harm = f"the safety indicator is over the risk of {needs.risk:g}"
        elif can_split and (
            needs.forks_easily(change.chain, change.roster) or needs.tips_easily(change.chain, change.roster)
        ):
            harm = f"{percent(needs.liars)} of the stake can steer a split and fork the chain (indicator)"
        elif can_split and needs.turns_easily(change.chain, change.roster):
            harm = f"{percent(needs.liars)} of the stake can turn the heaviest and fork the chain (indicator)"
        elif not (harm := _lateness(audit, change.chain, chain, change.roster.online - outage.weight)):
            continue
        message = f"If you {clipped(change.name)}, {harm}."
        yield Finding("change-fails", Severity.SERIOUS, message, "Try other weights, or tune for these.")
