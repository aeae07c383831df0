"""Who can stop a chain, who can restart together, and what other weights would change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from snowray.audit.model.chain import ChainModel, State
from snowray.audit.model.roster import Roster
from snowray.inputs.outages import Outage
from snowray.inputs.validator_set import Validator


@dataclass(frozen=True)
class Fewest:
    """How many more must go offline, largest first. The owners' counts are None if no owner is known."""

    validators_to_halt: int
    validators_to_stall: int
    owners_to_halt: int | None
    owners_to_stall: int | None


@dataclass(frozen=True)
class RestartPlan:
    batches: Sequence[Outage]
    unsafe: Sequence[Outage]
    """Validators that cannot stop even alone."""


@dataclass(frozen=True)
class WhatIf:
    """The validators and the chain after a change of weights."""

    name: str
    roster: Roster
    chain: ChainModel


def _count_to_lose(groups: Sequence[Outage], spare: int) -> int:
    count = 0
    while spare >= 0:
        spare -= groups[count].weight
        count += 1
    return count


def fewest(chain: ChainModel, roster: Roster) -> Fewest:
    to_halt = roster.online - chain.least_online(lambda live: live.state is not State.HALTED)
    to_stall = roster.online - chain.least_online(lambda live: live.finalizes)
    owners = roster.by_owner
    return Fewest(
        _count_to_lose(roster.by_validator, to_halt),
        _count_to_lose(roster.by_validator, to_stall),
        _count_to_lose(owners, to_halt) if owners else None,
        _count_to_lose(owners, to_stall) if owners else None,
    )


def restart_plan(chain: ChainModel, roster: Roster) -> RestartPlan:
    """Batches that leave the chain healthy, not slow, and above the restart threshold.

    A validator too heavy for that goes alone, if the chain finalizes without it. It counts itself as
    connected when it returns, so it needs only that the restart threshold is met now.
    """
    if not chain.at(roster.online).can_restart:
        return RestartPlan([], roster.by_validator)
    together = roster.online - chain.least_online(
        lambda live: live.state is State.RUNS and live.healthy and live.can_restart
    )
    alone = roster.online - chain.least_online(lambda live: live.finalizes)
    stoppable = [validator for validator in roster.online_validators if validator.stake <= alone]
    batches = [Outage.of(str(i), batch) for i, batch in enumerate(_pack(stoppable, together), 1)]
    return RestartPlan(batches, [one for one in roster.by_validator if one.weight > alone])


def _pack(largest_first: list[Validator], room: int) -> Iterator[list[Validator]]:
    """Fill each batch from the heavy end, then top it up from the light end."""
    front, back = 0, len(largest_first) - 1
    while front <= back:
        batch: list[Validator] = []
        left = room
        while front <= back and (not batch or largest_first[front].stake <= left):
            batch.append(largest_first[front])
            left -= batch[-1].stake
            front += 1
        while front <= back and largest_first[back].stake <= left:
            batch.append(largest_first[back])
            left -= batch[-1].stake
            back -= 1
        yield batch


def other_weights(roster: Roster, asked: Sequence[str]) -> dict[str, Roster]:
    """The user's changes, made together. With none, two examples: one more validator, and equal weights."""
    if asked:
        return {", ".join(map(roster.describe_change, asked)): roster.reweighted(asked)}
    mean = -(-roster.total // len(roster.staked))
    examples = {"add one of the mean weight": roster.joined(1, mean)}
    if any(stake != mean for stake in roster.stakes):
        examples["give all the mean weight"] = roster.equalized(mean)
    return examples
