"""What trials came to, with how far they can be trusted."""

from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray


class Result(msgspec.Struct, frozen=True, kw_only=True):
    """One rule's trials. Rounds are over honest validators, and None where that rank is undecided."""

    rule: str
    kind: Literal["simulation"] = "simulation"
    k: int
    adversary: str
    faulty_stake: float
    """The share that was in fact faulty: validators come whole, so it can be less than was asked for."""
    inactive_stake: float
    dissent: float
    """The mean share of draws that are faulty, inactive or lost."""
    split: float
    targets: int
    decisions: int
    trials: int
    forks: int
    fork_interval: tuple[float, float]
    undecided: int
    """Trials that left some honest validator undecided."""
    undecided_interval: tuple[float, float]
    undecided_validators: int
    median_rounds: int | None
    p99_rounds: int | None
    polls: int
    first_fork: int | None
    first_undecided: int | None
    """Trial numbers, to replay."""
    support_limit: float | None
    threshold: float | None
    uncovered: str | None
    """Why the rule's certificate does not apply to this run."""

    @property
    def telling_trial(self) -> int:
        """The trial most worth a look."""
        return self.first_fork or self.first_undecided or 1


def quantile(rounds: NDArray[np.int64], percent: int) -> int | None:
    """The least round by which this percentage was final. `rounds[0]` counts those that never were."""
    rank = -(-int(rounds.sum()) * percent // 100)
    reached = int(np.searchsorted(np.cumsum(rounds[1:]), rank)) + 1
    return reached if reached < len(rounds) else None
