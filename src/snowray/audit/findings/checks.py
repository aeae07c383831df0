"""What is wrong with a network, worst first, each with what to do."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from snowray.audit.findings.words import chance, clipped, condition, polls, some, tolerance
from snowray.audit.model.assessment import Assessment
from snowray.audit.model.chain import STALL_POLLS, Chain, State
from snowray.render.numbers import counted, percent, percent_down, percent_up


class Level(StrEnum):
    SERIOUS = "serious"
    WARNING = "warning"
    NOTE = "note"


@dataclass(frozen=True)
class Finding:
    code: str
    level: Level
    message: str
    action: str


# Within a level, worst first.
CODES = (
    "unsafe",
    "invalid-config",
    "weight-below-k",
    "halted",
    "stalled",
    "outage-not-survived",
    "change-fails",
    "few-liars-tolerated",
    "steered-split",
    "cannot-restart",
    "unhealthy",
    "slow",
    "outage-degrades",
    "tie-persists",
    "configs-differ",
    "ignored-key",
    "inactive-stake",
    "single-point-of-failure",
    "single-owner",
    "offline-stake",
    "assumption",
)
# The stock parameters reach 2.5e-8 at a steered split with 20% lying. Only what is clearly worse is raised.
_STEERED_RISK = 1e-6
_TUNE = "`snowray tune` finds parameters for it."


def findings(audit: Assessment) -> list[Finding]:
    found = [*_config_problems(audit), *_differences(audit), *_stake(audit), *_changes(audit)]
    for chain, configs in audit.chains.items():
        whose = f"With {some([config.name for config in configs])}: " if len(audit.chains) > 1 else ""
        found += [replace(one, message=whose + one.message) for one in _of_chain(audit, chain)]
    return sorted(dict.fromkeys(found), key=lambda one: (list(Level).index(one.level), CODES.index(one.code)))


def is_serious(found: list[Finding]) -> bool:
    return any(one.level is Level.SERIOUS for one in found)


def _config_problems(audit: Assessment) -> Iterator[Finding]:
    for problem in (problem for config in audit.configs for problem in config.problems):
        if problem.fatal:
            message = f"{problem.message} The node will not start."
            yield Finding("invalid-config", Level.SERIOUS, message, problem.action)
        else:
            yield Finding("ignored-key", Level.WARNING, problem.message, problem.action)
    for config in audit.configs:
        if missing := config.missing_file:
            message = f"{config.name} names {clipped(missing)}, which is taken to set no `snow-` flag."
            yield Finding("assumption", Level.NOTE, message, "Give that file too.")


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
    yield Finding("configs-differ", Level.WARNING, message, action)


def _stake(audit: Assessment) -> Iterator[Finding]:
    network = audit.network

    def whose(active: bool) -> str:
        away = [validator for validator in network.offline_validators if validator.active is active]
        share = percent_up(sum(validator.stake for validator in away) / network.total)
        return f"{share} of the stake ({some([validator.id for validator in away])})" if away else ""

    if inactive := whose(active=False):
        message = f"{inactive} is inactive. It is still sampled, and never answers."
        action = "Top up each balance (IncreaseL1ValidatorBalanceTx), or remove the validator."
        yield Finding("inactive-stake", Level.WARNING, message, action)
    if offline := whose(active=True):
        yield Finding("offline-stake", Level.NOTE, f"{offline} is offline.", "Bring it back, largest first.")
    elif all(validator.connected is None for validator in network.validators):
        message = "The validator list does not say who is connected, so all active stake counts as online."
        yield Finding("assumption", Level.NOTE, message, "Name any that are offline with audit's --down.")
    for note in audit.notes:
        yield Finding("assumption", Level.NOTE, note, "Check that this fits your network.")


def _of_chain(audit: Assessment, chain: Chain) -> Iterator[Finding]:
    if not chain.can_sample:
        k = chain.parameters.k
        yield Finding(
            "weight-below-k",
            Level.SERIOUS,
            f"The total weight, {chain.total:,}, is below k = {k}. A poll draws k units of weight, so none "
            "can start. The number of validators is not the cause.",
            f"Lower k to at most {chain.total:,} with `snowray tune`, or raise the weights.",
        )
        return
    yield from _safety(audit, chain)
    yield from _liveness(audit, chain)
    if chain.at(audit.network.online).finalizes:
        yield from _outage(audit, chain)
        yield from _tie(audit, chain)
        yield from _concentration(audit, chain)


def _safety(audit: Assessment, chain: Chain) -> Iterator[Finding]:
    needs = audit.needs
    if len(audit.stakes) == 1:
        return
    action = "Raise alphaConfidence or beta. `snowray tune` finds the fastest values within the risk."
    liars = f"{percent(needs.liars)} of the stake"
    level = Level.WARNING if audit.meets_risk(chain) else Level.SERIOUS
    steered = chain.log_steered_finality(audit.lying)

    def over(split: str, who: str, log_chance: float) -> str:
        return (
            f"At {split} split with {who} lying, a validator finalizes in "
            f"{counted(chain.parameters.beta, 'poll')} with probability {chance(log_chance)} (indicator), "
            f"over the risk of {needs.risk:g}."
        )

    if not chain.is_within(needs.risk, 0):
        message = over("an even", "nobody", chain.log_split_finality(0))
        yield Finding("unsafe", Level.SERIOUS, f"{message} The chain can fork.", action)
    elif not chain.is_within(needs.risk, audit.lying):
        message = over("an even", liars, chain.log_split_finality(audit.lying))
        message += f" It stays under that with up to {tolerance(chain.tolerated_share(needs.risk))} lying."
        if level is Level.SERIOUS:
            yield Finding("unsafe", level, message, action)
        else:
            action = "Decide how much stake may lie, and give it as --max-faulty to audit and tune."
            yield Finding("few-liars-tolerated", level, message, action)
    elif level is Level.SERIOUS or steered > math.log(max(needs.risk, _STEERED_RISK)):
        message = f"{over('a steered', liars, steered)} Liars who collude can steer one, and fork the chain."
        yield Finding("steered-split", level, message, "If that much stake may collude, tune with --steered.")


def _liveness(audit: Assessment, chain: Chain) -> Iterator[Finding]:
    online = audit.network.online
    live = chain.at(online)
    has = f"{percent_down(live.online_stake)} of the stake is online"
    count = "over 1e308" if math.isinf(live.expected_polls) else polls(live.expected_polls)
    wait = f"{has}, so a block takes {count} polls on average, not {chain.parameters.beta:,}."

    def bring_back(weight: int) -> str:
        return f"Bring back a weight of at least {weight - online:,}"

    if live.state is not State.RUNS:
        action = f"{bring_back(chain.least_online(lambda one: one.state is State.RUNS))} for normal speed."
        if 2 * online > chain.total:
            action += " To ride out such an outage, use `snowray tune`."
        if not live.polling:
            message = f"{has}, and nodes send no poll below {percent_up(float(chain.polling_share))}."
            yield Finding("halted", Level.SERIOUS, f"{message} The chain is halted.", action)
        elif live.state is State.HALTED:
            message = f"{has}, too little for any poll to succeed. The chain is halted."
            yield Finding("halted", Level.SERIOUS, message, action)
        elif live.state is State.STALLED:
            yield Finding("stalled", Level.SERIOUS, f"{wait} The chain is stalled in practice.", action)
        else:
            yield Finding("slow", Level.WARNING, wait, action)
    if not live.can_restart:
        yield Finding(
            "cannot-restart",
            Level.WARNING,
            f"{has}, and a restarted node cannot bootstrap below "
            f"{percent_up(float(chain.restart_share))}. No parameter changes that.",
            f"Restart no running node. {bring_back(chain.least_online(lambda one: one.can_restart))} first.",
        )
    if not live.healthy:
        message = f"{has}, and nodes report unhealthy below {percent_up(float(chain.health_share))}."
        action = f"{bring_back(chain.least_online(lambda one: one.healthy))}. Until then, turn off anything "
        yield Finding("unhealthy", Level.WARNING, message, action + "that restarts unhealthy nodes.")


def _outage(audit: Assessment, chain: Chain) -> Iterator[Finding]:
    if not audit.outage.weight:
        return
    live = chain.at(audit.network.online - audit.outage.weight)
    after = f"After {clipped(audit.outage.name)}, {percent_down(live.online_stake)} of the stake is online"
    if not live.finalizes:
        yield Finding("outage-not-survived", Level.SERIOUS, f"{after} and the chain is {live.state}.", _TUNE)
    elif live.state is State.SLOW or not (live.healthy and live.can_restart):
        message = f"{after}. A block takes {polls(live.expected_polls)} polls ({condition(live)})."
        action = "Restart no running node during that outage. " * (not live.can_restart)
        yield Finding("outage-degrades", Level.WARNING, message, f"{action}Spread the weight more evenly.")


def _tie(audit: Assessment, chain: Chain) -> Iterator[Finding]:
    online = audit.network.online - audit.outage.weight
    wait = chain.polls_to_break_tie(online)
    if wait > STALL_POLLS and len(audit.stakes) > 1 and chain.at(online).finalizes:
        how_often = "no poll" if math.isinf(wait) else f"only one poll in {polls(wait)}"
        yield Finding(
            "tie-persists",
            Level.WARNING,
            f"With {percent_down(online / chain.total)} of the stake online and split evenly between two "
            f"blocks, {how_often} reaches alphaPreference. Such a tie stalls the chain.",
            "If blocks often conflict on your chain, use a smaller k (--max-k in tune) or alphaPreference.",
        )


def _concentration(audit: Assessment, chain: Chain) -> Iterator[Finding]:
    network = audit.network
    spare = network.online - chain.least_online(lambda live: live.finalizes)
    if alone := [one.name for one in network.by_validator if one.weight > spare]:
        message = f"The chain stops if {'any one of ' * (len(alone) > 1)}{some(alone)} goes offline."
        action = "Spread the weight more evenly, add validators, or use `snowray tune` with --survive."
        yield Finding("single-point-of-failure", Level.WARNING, message, action)
    elif owners := [one.name for one in network.by_owner if one.weight > spare]:
        message = f"One owner can stop the chain: {some(owners)}."
        yield Finding("single-owner", Level.WARNING, message, "Move weight to other owners.")


def _changes(audit: Assessment) -> Iterator[Finding]:
    for change in (change for change in audit.changes if change.asked):
        outage = change.network.worst_outage(audit.needs.survive)
        live = change.chain.at(change.network.online - outage.weight)
        if not live.finalizes:
            harm = f"the chain is {live.state}" + f" after {clipped(outage.name)}" * (outage.weight > 0)
        elif sum(v.stake > 0 for v in change.network.validators) > 1 and not audit.meets_risk(change.chain):
            harm = f"the safety indicator is over the risk of {audit.needs.risk:g}"
        else:
            continue
        message = f"If you {clipped(change.name)}, {harm}."
        yield Finding("change-fails", Level.SERIOUS, message, "Try other weights, or tune for these.")
