"""The built-in adversaries: what the faulty stake answers each validator that polls."""

import math

from snowray.design.lockstep.kernel.compiler import compiled
from snowray.design.lockstep.kernel.world import (
    BALANCER,
    BLUE,
    CONTRARIAN,
    OFFLINE,
    RED,
    SILENT,
    SPLITTER,
    World,
)
from snowray.finality.binomial import log_tail


@compiled
def attacking(world: World) -> bool:
    """Outside its steps and bursts, the adversary votes along."""
    since = world.now.decision - world.run.first_attack
    return bool(since >= 0 and since % world.run.attack_every < world.run.attack_length)


@compiled
def answer(world: World) -> None:
    now, adversary = world.now, world.run.adversary
    more_held = RED if 2 * now.red >= world.lineup.honest_stake else BLUE
    if not attacking(world) or (adversary == SPLITTER and now.decision == 0):
        _tell_all(world, more_held)
    elif adversary == OFFLINE:
        _tell_all(world, SILENT)
    elif adversary == CONTRARIAN:
        _tell_all(world, 1 - more_held)
    elif adversary == BALANCER:
        _balance(world)
    else:
        _split(world)


@compiled
def _tell_all(world: World, value: int) -> None:
    heard = world.voters.heard
    for i in range(world.now.polling):
        heard[i] = value


@compiled
def _split(world: World) -> None:
    heard, number = world.voters.heard, world.voters.number
    targets = 0 if world.now.final_red > 0 else world.lineup.targets
    for i in range(world.now.polling):
        heard[i] = RED if number[i] < targets else BLUE


@compiled
def _turn_chance(world: World, stake_against: int) -> float:
    share = stake_against / world.lineup.total_stake
    return math.exp(log_tail(world.rule.k, share * (1 - world.run.loss), world.rule.alpha))


@compiled
def _balance(world: World) -> None:
    """Tell each its own value, which moves the fewest, then turn just enough to expect an even split."""
    now, voters = world.now, world.voters
    red, blue = now.red, world.lineup.honest_stake - now.red
    polling_blue = blue - now.final_blue
    drift = polling_blue * _turn_chance(world, red) - now.polling_red * _turn_chance(world, blue)
    lead = (red - blue) / 2 + drift
    leader, against = (RED, blue) if lead > 0 else (BLUE, red)
    pull = _turn_chance(world, against + world.lineup.faulty_stake) - _turn_chance(world, against)
    to_turn = abs(lead) / max(pull, 1e-30)
    for i in range(now.polling):
        voters.heard[i] = voters.value[i]
    for i in range(now.polling):
        if to_turn <= 0:
            break
        to_turn -= voters.stake[i] * (voters.value[i] == leader)
        voters.heard[i] = 1 - leader
