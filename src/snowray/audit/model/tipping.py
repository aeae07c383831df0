"""How far liars can really steer a split, given the preference quorum.

The steered indicator takes it that liars can undo a split as long as half of the weight is on their side.
That is close for large polls. With a small poll and a low alphaPreference, chance turns many honest
validators in every round, so the liars can undo a far more lopsided split, and even a unanimous one.
"""

import math
from functools import lru_cache

from snowray.audit.model.chain import ChainModel
from snowray.audit.model.sampling import log_tails

_STEPS = 200


def log_tipped_finality(chain: ChainModel, lying: int) -> float:
    """ln of the chance that beta given polls are good for a block that the liars can still overturn.

    An indicator. The honest validators are taken to be many and small.
    """
    if 2 * lying >= chain.total:
        return 0.0
    k, quorum = chain.parameters.k, chain.parameters.alpha_preference
    support = chain.total - _tipping_weight(chain.total, k, quorum, lying) + lying
    return chain.parameters.beta * chain.log_good_poll(support)


def can_be_overturned(chain: ChainModel, lying: int) -> bool:
    """Whether the weight outside a good poll, with the liars, makes a preference quorum.

    It fails to only where the total weight is near k, so that any two quorums share an honest validator.
    """
    return chain.total - chain.parameters.alpha_confidence + lying >= chain.parameters.alpha_preference


# A search asks this again for every alphaConfidence.
@lru_cache(maxsize=4096)
def _tipping_weight(total: int, k: int, quorum: int, lying: int) -> int:
    """The least weight for the other block, the liars' included, from which the honest drift toward it."""
    tipping = total // 2
    for step in range(1, _STEPS + 1):
        behind = total // 2 - (total // 2 - lying) * step // _STEPS
        log_turn = math.log(total - behind) + log_tails(total, behind, k)[quorum]
        log_back = math.log(behind - lying) if behind > lying else -math.inf
        if log_turn <= log_back + log_tails(total, total - behind, k)[quorum]:
            break
        tipping = behind
    return tipping
