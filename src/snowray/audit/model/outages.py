"""Who can stop a chain, who can restart together, and what other weights would change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from snowray.audit.model.chain import Chain, State
from snowray.audit.model.network import Group, Network, group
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
    batches: Sequence[Group]
    unsafe: Sequence[Group]
    """Validators that cannot stop even alone."""


@dataclass(frozen=True)
class Change:
    """The network after a change of weights. `asked` tells the user's own from an example."""

    name: str
    asked: bool
    network: Network
    chain: Chain


def _count_to_lose(groups: Sequence[Group], spare: int) -> int:
    count = 0
    while spare >= 0:
        spare -= groups[count].weight
        count += 1
    return count


def fewest(chain: Chain, network: Network) -> Fewest:
    to_halt = network.online - chain.least_online(lambda live: live.state is not State.HALTED)
    to_stall = network.online - chain.least_online(lambda live: live.finalizes)
    owners = network.by_owner
    return Fewest(
        _count_to_lose(network.by_validator, to_halt),
        _count_to_lose(network.by_validator, to_stall),
        _count_to_lose(owners, to_halt) if owners else None,
        _count_to_lose(owners, to_stall) if owners else None,
    )


def restart_plan(chain: Chain, network: Network) -> RestartPlan:
    """Batches that leave the chain healthy, not slow, and above the restart threshold.

    A validator too heavy for that goes alone, if the chain finalizes without it. It counts itself as
    connected when it returns, so it needs only that the restart threshold is met now.
    """
    if not chain.at(network.online).can_restart:
        return RestartPlan([], network.by_validator)
    together = network.online - chain.least_online(
        lambda live: live.state is State.RUNS and live.healthy and live.can_restart
    )
    alone = network.online - chain.least_online(lambda live: live.finalizes)
    stoppable = [validator for validator in network.online_validators if validator.stake <= alone]
    batches = [group(str(i), batch) for i, batch in enumerate(_pack(stoppable, together), 1)]
    return RestartPlan(batches, [one for one in network.by_validator if one.weight > alone])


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


def changes(chain: Chain, network: Network, asked: Sequence[str]) -> list[Change]:
    """The user's changes, made together. With none, two examples: one more validator, and equal weights."""

    def change(name: str, changed: Network) -> Change:
        return Change(name, bool(asked), changed, replace(chain, total=changed.total))

    if asked:
        changed = network.reweighted(asked)
        return [change(", ".join(map(network.describe_change, asked)), changed)]
    staked = [validator for validator in network.validators if validator.stake]
    mean = -(-network.total // len(staked))
    joined = Network([*staked, Validator("(new)", mean)], network.down)
    examples = [change("add one of the mean weight", joined)]
    if any(validator.stake != mean for validator in staked):
        examples.append(change("give all the mean weight", network.equalized(mean)))
    return examples
