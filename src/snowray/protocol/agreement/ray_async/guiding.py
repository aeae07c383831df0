"""The guide of each slot, who ends splits that an adversary keeps even."""

from collections.abc import Container, Mapping

from snowray.protocol.agreement.ray_async.messages import Advice
from snowray.protocol.agreement.ray_async.pacing import Survey
from snowray.protocol.chain.committee import Committee, random_below
from snowray.protocol.context import Context


def guide_of(committee: Committee, height: int, slot: int) -> bytes:
    return committee.drawn(b"guide", height, slot)


def most_named(named: Mapping[bytes, int], checked: Container[bytes]) -> bytes | None:
    """Only a block that we have can be chosen, or a liar leads us to one that does not exist."""
    ranked = [(-weight, block) for block, weight in named.items() if weight and block in checked]
    return min(ranked)[1] if ranked else None


class Guidance:
    """The advice that a validator has had at one height, and the advice that it gives."""

    def __init__(self, context: Context, height: int) -> None:
        self._context = context
        self._height = height
        self._advice: dict[int, bytes] = {}

    def hear(self, now: int, peer: bytes, advice: Advice) -> bool:
        """Keep a guide's first advice for this slot or the next. Returns whether it was kept."""
        slot = self._context.slot_at(now)
        if advice.slot in self._advice or not slot <= advice.slot <= slot + 1:
            return False
        if peer != guide_of(self._context.chain.committee, self._height, advice.slot):
            return False
        self._advice = {kept: block for kept, block in self._advice.items() if slot <= kept <= slot + 1}
        self._advice[advice.slot] = advice.block
        return True

    def current(self, now: int) -> bytes | None:
        return self._advice.get(self._context.slot_at(now))

    def is_ours_to_give(self, now: int) -> bool:
        context, slot = self._context, self._context.slot_at(now)
        return (
            slot not in self._advice and guide_of(context.chain.committee, self._height, slot) == context.me
        )

    def give(self, now: int, census: Survey, checked: Container[bytes]) -> None:
        """A random one of the blocks named by more than a quarter, else the most named."""
        context, size = self._context, census.poll.size
        large = sorted(
            block for block, weight in census.named.items() if 4 * weight > size and block in checked
        )
        block = (
            large[random_below(len(large), context.random_bits)]
            if large
            else most_named(census.named, checked)
        )
        if block is not None:
            advice = Advice(self._height, context.slot_at(now), block)
            self.hear(now, context.me, advice)
            context.multicast(context.links.members(), advice)
