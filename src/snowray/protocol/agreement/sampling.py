"""How samples are judged under any rule: which votes are older than the draws, and which runs pass."""

from collections.abc import Sequence

from snowray.finality.draws import MAX_RUN_DRAWS, draws_needed

TICK = 1000
"""The coarsest tick that an honest validator's clock may have, in microseconds."""


def is_older(age: int, wait: int) -> bool:
    """Whether a vote of this age surely began before draws that were made `wait` before it reached us.

    The age may read a tick long, and our wait a tick short. Their clock may run 1.1 times as fast.
    """
    return 10 * (age - TICK) >= 11 * (wait + TICK)


def least_shortfall(samples: Sequence[tuple[int, int, float]], share: float) -> int:
    """Over every run of these samples: the draws that it needs to show more than `share`, less those counted.

    Each sample is its size, the draws that count, and −ln of the level for a run that ends with it. The
    caller leaves out no sample that lies between two others.
    """
    least = MAX_RUN_DRAWS
    for start in range(len(samples)):
        draws = counted = 0
        for size, count, threshold in samples[start:]:
            draws, counted = draws + size, counted + count
            if draws > MAX_RUN_DRAWS:
                break
            least = min(least, draws_needed(draws, share, threshold) - counted)
    return least
