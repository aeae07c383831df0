"""The interface for an adversary written in Python."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, kw_only=True)
class View:
    """The honest validators at the start of a round. The arrays keep one order for the whole run."""

    decision: int
    """From 1, or 0 during warm-up, when every honest validator holds red."""
    round: int
    """From 1 in each decision."""
    k: int
    faulty: float
    """The adversary's share of all stake."""
    stakes: NDArray[np.float64]
    """Shares of all stake."""
    values: NDArray[np.int8]
    """`Adversary.RED` or `Adversary.BLUE`."""
    final: NDArray[np.bool_]
    random: np.random.Generator
    """Seeded for this trial. Draw from it, and the trial can be replayed."""


class Adversary(ABC):
    """Controls all the faulty stake. Each trial makes a new one, with no arguments."""

    BLUE, RED, SILENT = 0, 1, 2

    @abstractmethod
    def answer(self, view: View) -> ArrayLike:
        """`RED`, `BLUE` or `SILENT`: one answer for everyone, or one for each honest validator."""
