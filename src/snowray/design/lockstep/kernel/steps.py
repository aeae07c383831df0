"""The built-in rules over arrays. Each pass applies the core's own step to every validator that polled."""

from snowray.design.lockstep.kernel.compiler import compiled, inlined
from snowray.design.lockstep.kernel.world import RAY, RAY_PAPER, SNOWFLAKE, STATIC, World
from snowray.finality.estimator import next_estimate
from snowray.finality.rules.confidence import overtakes
from snowray.finality.rules.ray import ray_step
from snowray.finality.rules.ray_paper import paper_final
from snowray.finality.rules.snowflake import streak_step
from snowray.finality.rules.static import static_final

# Rows of `Voters.counters`. Snowflake's streaks are the last rows.
_HELD = 0
_WINS, _RIVAL_WINS, _APART = 0, 1, 2


@compiled
def step(world: World) -> None:
    kind = world.rule.kind
    if world.now.decision == 0:
        _estimate(world)
    elif kind == RAY:
        _ray(world)
        _estimate(world)
    elif kind == RAY_PAPER:
        _estimate(world)
        _ray_paper(world)
    elif kind == STATIC:
        _static(world)
    elif kind == SNOWFLAKE:
        _snowflake(world)
    else:
        _snowball(world)


@compiled
def _estimate(world: World) -> None:
    estimate, agree, against = world.voters.estimate, world.voters.agree, world.voters.against
    k, eta, most_named = world.rule.k, world.rule.eta, world.rule.kind == RAY_PAPER
    for i in range(world.now.polling):
        estimate[i] = next_estimate(estimate[i], max(agree[i], against[i] * most_named), k, eta)


@compiled
def _ray(world: World) -> None:
    voters, rule = world.voters, world.rule
    evidence, held = voters.evidence, voters.counters[_HELD]
    for i in range(world.now.polling):
        evidence[i], held[i], let_go, voters.final[i] = ray_step(
            evidence[i],
            held[i],
            voters.estimate[i],
            voters.agree[i],
            voters.against[i],
            rule.k,
            rule.alpha,
            rule.support_limit,
            rule.threshold,
        )
        voters.value[i] ^= let_go


@inlined
def _count_win(wins: int, rival_wins: int, agree: int, against: int, alpha: int) -> tuple[int, int, bool]:
    """The wins of the value preferred after this poll and of the other, and whether they changed places."""
    wins, rival_wins = wins + (agree >= alpha), rival_wins + (against >= alpha)
    return max(wins, rival_wins), min(wins, rival_wins), overtakes(rival_wins, wins)


@compiled
def _confidence(world: World) -> None:
    voters, alpha = world.voters, world.rule.alpha
    wins, rival = voters.counters[_WINS], voters.counters[_RIVAL_WINS]
    for i in range(world.now.polling):
        wins[i], rival[i], turned = _count_win(wins[i], rival[i], voters.agree[i], voters.against[i], alpha)
        voters.value[i] ^= turned


@compiled
def _static(world: World) -> None:
    _confidence(world)
    final, wins, beta = world.voters.final, world.voters.counters[_WINS], world.rule.betas[0]
    for i in range(world.now.polling):
        final[i] = static_final(wins[i], beta)


@compiled
def _ray_paper(world: World) -> None:
    _confidence(world)
    voters, rule, polls = world.voters, world.rule, world.now.round
    wins, steps = voters.counters[_WINS], len(rule.least_thresholds) - 1
    for i in range(world.now.polling):
        # λ costs two binomial tails, so a table first rules out the validators that are far from it.
        if wins[i] ** 2 >= polls * rule.least_thresholds[int(voters.estimate[i] * steps)]:
            voters.final[i] = paper_final(
                wins[i], polls, voters.estimate[i], rule.k, rule.alpha, rule.eta, rule.z, rule.bits
            )


@compiled
def _snowflake(world: World) -> None:
    voters, rule = world.voters, world.rule
    agree, against, final, value = voters.agree, voters.against, voters.final, voters.value
    for way_out in range(len(rule.alphas)):
        streaks = voters.counters[rule.counters - 1 - way_out]
        alpha, beta = rule.alphas[way_out], rule.betas[way_out]
        for i in range(world.now.polling):
            streak = streak_step(streaks[i], max(agree[i], against[i]), against[i] >= rule.alpha, alpha)
            streaks[i] = streak
            final[i] |= streak >= beta
    for i in range(world.now.polling):
        value[i] ^= against[i] >= rule.alpha


@compiled
def _snowball(world: World) -> None:
    """Peers hear the value with more wins. `apart` says that the inner Snowflake holds the other."""
    voters, alpha = world.voters, world.rule.alpha
    agree, against, value = voters.agree, voters.against, voters.value
    wins, rival, apart = voters.counters[_WINS], voters.counters[_RIVAL_WINS], voters.counters[_APART]
    leader = voters.heard  # The answers have been used, so their array is free.
    for i in range(world.now.polling):
        wins[i], rival[i], turned = _count_win(wins[i], rival[i], agree[i], against[i], alpha)
        leader[i] = value[i] ^ turned
    for i in range(world.now.polling):
        own, other = agree[i], against[i]
        agree[i], against[i] = (other, own) if apart[i] else (own, other)
        value[i] ^= apart[i]
    _snowflake(world)
    for i in range(world.now.polling):
        apart[i] = value[i] ^ leader[i]
        value[i] ^= apart[i] & (1 - voters.final[i])
