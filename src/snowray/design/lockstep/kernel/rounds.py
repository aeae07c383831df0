"""The course of a run: trials, their decisions and their rounds."""

import numpy as np

from snowray.design.lockstep.kernel.adversaries import answer, attacking
from snowray.design.lockstep.kernel.chance import Floats, Ints, Words, fill_alias, random_word
from snowray.design.lockstep.kernel.compiler import compiled, entry_point
from snowray.design.lockstep.kernel.polls import poll, warm_up_at_once
from snowray.design.lockstep.kernel.steps import step
from snowray.design.lockstep.kernel.world import BLUE_FINAL, CUSTOM, FORKED, RED, RED_FINAL, UNDECIDED, World

# Why `play` returned.
DONE, PAUSED, NEEDS_ANSWERS, NEEDS_STEP = range(4)


@entry_point
def play(world: World, work: int) -> int:
    """Play on from where the last call stopped, until done, or Python is needed, or `work` is used up.

    A trial's draws depend only on the run's key and the trial's number, not on who plays it.
    """
    now = world.now
    while work > 0:
        if not now.awaiting_answers:
            if not _next_round(world):
                return DONE
            if world.run.adversary == CUSTOM and attacking(world):
                now.awaiting_answers = True
                return NEEDS_ANSWERS
            answer(world)
            if now.decision == 0 and warm_up_at_once(world):
                work -= now.polling * now.round
                continue
        now.awaiting_answers = False
        poll(world)
        _trace_poll(world)
        if world.rule.kind == CUSTOM:
            return NEEDS_STEP
        step(world)
        work -= (now.polling + 100) * (world.rule.k if world.run.loss > 0 else 1)
    return PAUSED


@entry_point
def fill_peers(table: Words, weights: Floats, pending: Ints) -> None:
    fill_alias(table, weights, pending)


@compiled
def _next_round(world: World) -> bool:
    """Close the last round and open the next, in whichever decision and trial that is."""
    now, run = world.now, world.run
    if now.begun:
        _close_round(world)
    elif now.trial < run.end:
        _begin_trial(world)
    else:
        return False
    if now.polling == 0 or now.round == (run.max_rounds if now.decision > 0 else run.warm_up):
        _close_decision(world)
        if now.decision < run.decisions:
            _begin_decision(world, now.decision + 1)
        else:
            now.trial += run.stride
            now.outcome += run.stride
            now.begun = False
            if now.trial >= run.end:
                return False
            _begin_trial(world)
    now.round += 1
    return True


@compiled
def _begin_trial(world: World) -> None:
    number, estimate = world.voters.number, world.voters.estimate
    for i in range(world.lineup.honest):
        number[i] = i
        estimate[i] = 0.0
    world.now.begun = True
    _begin_decision(world, np.int64(world.run.warm_up == 0))  # type: ignore[arg-type]


@compiled
def _begin_decision(world: World, decision: int) -> None:
    now, voters, lineup = world.now, world.voters, world.lineup
    now.key = random_word(random_word(world.run.key, now.trial), decision)
    now.decision, now.polling = decision, lineup.honest
    now.round = now.final_red = now.final_blue = 0
    reds = lineup.reds if decision > 0 else lineup.honest
    for i in range(lineup.honest):
        voters.stake[i] = lineup.stakes[np.uint32(voters.number[i])]
    for i in range(lineup.honest):
        voters.value[i] = voters.number[i] < reds
        voters.final[i] = False
        voters.evidence[i] = 0.0
    for row in range(world.rule.counters):
        for i in range(lineup.honest):
            voters.counters[row, i] = 0
    _weigh(world)


@compiled
def _weigh(world: World) -> None:
    stake, value = world.voters.stake, world.voters.value
    red = 0
    for i in range(world.now.polling):
        red += stake[i] if value[i] == RED else 0
    world.now.polling_red = red
    world.now.red = red + world.now.final_red


@compiled
def _close_round(world: World) -> None:
    now = world.now
    if now.decision > 0:
        now.polls += now.polling
        _retire(world)
        _weigh(world)
    if now.traced < len(world.tally.trace):
        row = world.tally.trace[now.traced]
        row.decision, row.round = now.decision, now.round
        row.red, row.final_red, row.final_blue = now.red, now.final_red, now.final_blue
        now.traced += 1


@compiled
def _retire(world: World) -> None:
    """Count the validators that have just finalized, and move them behind those that still poll."""
    now, voters = world.now, world.voters
    final, stake, value = voters.final, voters.stake, voters.value
    leaving = red = both = 0
    for i in range(now.polling):
        leaving += final[i]
    if leaving == 0:
        return
    for i in range(now.polling):
        weight = stake[i] * final[i]
        both += weight
        red += weight if value[i] == RED else 0
    now.final_red += red
    now.final_blue += both - red
    world.tally.rounds[now.round] += leaving
    staying = last = now.polling - leaving
    now.polling = staying
    for i in range(staying):
        if final[i]:
            while final[last]:
                last += 1
            voters.number[i], voters.number[last] = voters.number[last], voters.number[i]
            voters.estimate[i], voters.estimate[last] = voters.estimate[last], voters.estimate[i]
            value[i], value[last] = value[last], value[i]
            stake[i], voters.evidence[i] = stake[last], voters.evidence[last]
            final[i], final[last] = False, True
            for row in range(world.rule.counters):
                voters.counters[row, i] = voters.counters[row, last]


@compiled
def _close_decision(world: World) -> None:
    now = world.now
    if now.decision > 0:
        red, blue = now.final_red > 0, now.final_blue > 0
        world.tally.rounds[0] += now.polling
        world.tally.outcomes[now.outcome] |= (
            FORKED * (red and blue) | UNDECIDED * (now.polling > 0) | RED_FINAL * red | BLUE_FINAL * blue
        )


@compiled
def _trace_poll(world: World) -> None:
    if world.now.traced < len(world.tally.trace):
        row = world.tally.trace[world.now.traced]
        row.agree = row.against = -1
        for i in range(world.now.polling):
            if world.voters.number[i] == 0:
                row.agree, row.against = world.voters.agree[i], world.voters.against[i]
