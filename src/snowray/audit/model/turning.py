"""A fork that needs no split: liars wait until heavy validators change their preference by chance.

Every honest validator prefers one block. The liars vote for it to one victim, which finalizes, and for
another block to everybody else. Now and then a poll happens to draw enough liars to turn its sender. A light
validator just turns back, but a few heavy ones carry the rest of the chain with them.
"""

import math
from fractions import Fraction

import numpy as np

from snowray.audit.model.chain import STALL_POLLS, ChainModel
from snowray.audit.model.roster import Roster
from snowray.audit.model.sampling import log_tail
from snowray.audit.model.streaks import expected_polls


def log_turn_chance(
    chain: ChainModel, roster: Roster, lying_share: float | Fraction, negligible: float
) -> float:
    """ln of the chance that the heaviest turn, faster than they turn back, until half of the weight has.

    An indicator. The liars have until the honest finalize without them, and at most `STALL_POLLS` polls.
    Everybody is taken to be online. Once the chance is known to be `negligible`, some value no larger than
    that is returned.
    """
    k, quorum, total = chain.parameters.k, chain.parameters.alpha_preference, chain.total
    behind = roster.able_to_lie(lying_share)
    log_good = log_tail(total, total - behind, k, chain.parameters.alpha_confidence)
    polls = min(STALL_POLLS, float(expected_polls(log_good, chain.parameters.beta)))
    # The gambler's ruin: a try gets through with chance 1 / (1 + r1 + r1·r2 + ...), where each r is the odds
    # that one turns back before the next turns.
    log_tries = log_odds = log_sum = 0.0
    for turned, stake in enumerate(roster.heaviest_stakes):
        if 2 * behind >= total or log_tries - log_sum <= math.log(negligible):
            break
        # The weight that has not turned yet counts as so many validators of this size.
        rivals = max(1, (total - behind) / stake)
        log_turn = math.log(rivals) + log_tail(total, behind, k, quorum)
        if log_turn == -math.inf:
            return log_turn
        if turned:
            log_odds += math.log(turned) + log_tail(total, total - behind, k, quorum) - log_turn
            log_sum = float(np.logaddexp(log_sum, log_odds))
        else:
            log_tries = log_turn + math.log(polls)
        behind += stake
    return min(0.0, log_tries - log_sum)
