"""A closed poll: its k draws, what they name, and its target."""

from collections import Counter
from collections.abc import Callable, Container, Mapping

from snowray.node.rounds.committee import Committee
from snowray.node.rounds.messages import NOTHING, Answer

RandomBits = Callable[[int], int]
"""Returns that many fresh, secret, uniform bits."""


def binomial(draws: int, part: int, whole: int, random_bits: RandomBits) -> int:
    """How many of the draws fall in `part` of `whole`.

    Exact, which the certificate needs at tails of 2^-128 and a floating-point sampler is not. Each draw is
    a uniform number, revealed bit by bit until it differs from part/whole. Half are settled by each bit.
    """
    if part == whole:
        return draws
    below = 0
    while draws and part:
        zeros = random_bits(draws).bit_count()
        part *= 2
        if part >= whole:
            part, below, draws = part - whole, below + zeros, draws - zeros
        else:
            draws = zeros
    return below


class Poll:
    """The k draws, by stake and with replacement, made once the replies are fixed (step 3).

    Draws that land on validators with the same answer cannot be told apart, so they are drawn together.
    A draw on a validator that did not reply counts for no block.
    """

    def __init__(
        self, committee: Committee, replies: Mapping[int, Answer], guide: int, random_bits: RandomBits
    ) -> None:
        self.named: Counter[bytes] = Counter()
        self.held: Counter[bytes] = Counter()
        self._guided = replies.get(guide, NOTHING).block
        behind: Counter[Answer] = Counter()
        for validator, answer in replies.items():
            behind[answer] += committee.stakes[validator]
        draws_left, stake_left = committee.certificate.k, committee.total
        for answer, stake in behind.items():
            if answer.block is not None:
                draws = binomial(draws_left, stake, stake_left, random_bits)
                draws_left, stake_left = draws_left - draws, stake_left - stake
                self.named[answer.block] += draws
                self.held[answer.block] += draws if answer.holding else 0

    def target(self, checked: Container[bytes]) -> bytes | None:
        """The guide's block, else the most held, else the most named; of checked blocks only (step 5)."""
        if self._guided is not None and self._guided in checked:
            return self._guided
        for counts in (self.held, self.named):
            ranked = [(-draws, block) for block, draws in counts.items() if draws and block in checked]
            if ranked:
                return min(ranked)[1]
        return None

    def votes(self, block: bytes) -> dict[bytes, int]:
        """What a holder's rule sees: draws that hold its block, and draws that name any other (step 7)."""
        return {**self.named, block: self.held[block]}
