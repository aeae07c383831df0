"""One poll for every validator that is not final, as counts of draws that agree and that are against."""

from snowray.design.lockstep.kernel.chance import (
    Word,
    binomial,
    fill_binomial,
    pick,
    random_word,
    uniform,
)
from snowray.design.lockstep.kernel.compiler import compiled
from snowray.design.lockstep.kernel.world import RAY, RED, SILENT, World
from snowray.finality.estimator import next_estimate

CASES = 6
"""A validator's case is 2·heard + value."""


@compiled
def poll(world: World) -> None:
    key = random_word(world.now.key, world.now.round)
    if world.run.loss > 0:
        _draw_peers(world, key)
    else:
        _draw_counts(world, key)


@compiled
def warm_up_at_once(world: World) -> bool:
    """The same draws as a warm-up round by round, if all its polls are alike and none is traced.

    Warm-up is most of a short `ray` trial, and needs nothing but the estimate.
    """
    if world.rule.kind != RAY or world.run.loss > 0 or len(world.tally.trace):
        return False
    cases = _prepare_tables(world)
    if cases & (cases - 1):
        return False
    estimate, entries, size = world.voters.estimate, world.tables.entries, len(world.tables.weights)
    case, k, eta = 2 * world.voters.heard[0] + RED, world.rule.k, world.rule.eta
    offset = world.tables.least[case]
    for number in range(1, world.run.warm_up + 1):
        key = random_word(world.now.key, number)
        for i in range(world.now.polling):
            agree = offset + pick(entries, case * size, size, random_word(key, i))
            estimate[i] = next_estimate(estimate[i], agree, k, eta)
    world.now.round = world.run.warm_up
    return True


@compiled
def _stake_naming(world: World, value: int, heard: int) -> int:
    honest: int = world.now.red if value == RED else world.lineup.honest_stake - world.now.red
    return honest + (world.lineup.faulty_stake if heard == value else 0)


@compiled
def _prepare_tables(world: World) -> int:
    """Rebuild the tables whose chance has changed. Returns a bit for each case that some validator is in."""
    tables, value, heard = world.tables, world.voters.value, world.voters.heard
    size = len(tables.weights)
    cases = 0
    for i in range(world.now.polling):
        cases |= 1 << (2 * heard[i] + value[i])
    for case in range(CASES):
        chance = _stake_naming(world, case & 1, case >> 1) / world.lineup.total_stake
        if cases >> case & 1 and chance != tables.chances[case]:
            table = tables.entries[case * size : (case + 1) * size]
            tables.least[case] = fill_binomial(table, world.rule.k, chance, tables.weights, tables.pending)
            tables.chances[case] = chance
    return cases


@compiled
def _draw_counts(world: World, key: Word) -> None:
    """In lock step the counts are multinomial in the stake behind each answer, so one look-up is k draws."""
    voters, entries, least = world.voters, world.tables.entries, world.tables.least
    value, heard, agree, against = voters.value, voters.heard, voters.agree, voters.against
    polling, size, k = world.now.polling, len(world.tables.weights), world.rule.k
    cases = _prepare_tables(world)
    if cases & (cases - 1):
        for i in range(polling):
            case = 2 * heard[i] + value[i]
            agree[i] = least[Word(case)] + pick(entries, case * size, size, random_word(key, i))
    else:
        case = 2 * heard[0] + value[0]
        offset = least[case]
        for i in range(polling):
            agree[i] = offset + pick(entries, case * size, size, random_word(key, i))
    lineup = world.lineup
    inactive = lineup.honest_stake + lineup.faulty_stake < lineup.total_stake
    for i in range(polling):
        against[i] = 0 if inactive | (heard[i] == SILENT) else k - agree[i]
    if inactive or (cases >> 2 * SILENT and 0 < world.now.red < lineup.honest_stake):
        _draw_against(world, random_word(key, -1), inactive)


@compiled
def _draw_against(world: World, key: Word, inactive: bool) -> None:
    """Where some stake is silent, part the other draws into missing and against, if the rule can tell."""
    voters = world.voters
    for i in range(world.now.polling):
        value, heard = voters.value[i], voters.heard[i]
        if (inactive or heard == SILENT) and voters.agree[i] < world.rule.others_matter_below:
            rest = world.lineup.total_stake - _stake_naming(world, value, heard)
            chance = _stake_naming(world, 1 - value, heard) / max(rest, 1)
            voters.against[i] = binomial(world.rule.k - voters.agree[i], chance, random_word(key, i))


@compiled
def _draw_peers(world: World, key: Word) -> None:
    """A lost reply takes all of its sender's draws with it, so with loss every peer must be drawn."""
    voters, peers, honest = world.voters, world.run.peers, world.lineup.honest
    named = voters.value_by_number
    for i in range(honest):
        named[voters.number[i]] = voters.value[i]
    for i in range(world.now.polling):
        draws, losses = random_word(key, 2 * i), random_word(key, 2 * i + 1)
        asker, value, heard = voters.number[i], voters.value[i], voters.heard[i]
        agree = against = 0
        for draw in range(world.rule.k):
            peer = pick(peers, 0, len(peers), random_word(draws, draw))
            reply = named[Word(min(peer, honest - 1))]
            reply = reply if peer < honest else heard
            kept = uniform(random_word(losses, peer)) >= world.run.loss
            arrives = (kept & (peer < world.lineup.active)) | (peer == asker)
            agree += arrives & (reply == value)
            against += arrives & (reply == 1 - value)
        voters.agree[i], voters.against[i] = agree, against
