"""Noticing a peer whose final blocks are not ours, as after some validators were rolled back.

A peer answers a `Tip` below its own with the hashes that follow it, so every release can be asked. A block's
hash covers its parent's, so two histories agree up to some height and differ from there on.
"""

from collections.abc import Callable
from dataclasses import dataclass

from snowray.protocol.context import Context
from snowray.protocol.wire.messages import MAX_RUN, Finals, Tip

_PAUSE_SLOTS = 5


@dataclass
class _Comparison:
    agreed: int = 0
    """The highest height that is known to be the same."""
    differs: int | None = None
    """The lowest that is known not to be."""
    asked: int | None = None
    due: int = 0


class Histories:
    """It tells `links` of each peer that differs, once it knows the first height that does."""

    def __init__(self, context: Context, own_tip: Callable[[], Tip]) -> None:
        self._context = context
        self._own_tip = own_tip
        self._peers: dict[bytes, _Comparison] = {}

    def forget(self, peer: bytes) -> None:
        self._peers.pop(peer, None)

    def on_tip(self, now: int, peer: bytes, height: int) -> None:
        context = self._context
        if peer not in context.links or peer in context.links.differing:
            return
        comparison, shared = self._peers.setdefault(peer, _Comparison()), min(height, context.chain.tip)
        if now >= comparison.due and shared > comparison.agreed:
            comparison.due = now + _PAUSE_SLOTS * context.slot
            self._ask(peer, comparison, shared)

    def _ask(self, peer: bytes, comparison: _Comparison, height: int) -> None:
        if comparison.differs is not None:
            gap = comparison.differs - comparison.agreed
            height = comparison.agreed + (1 if gap <= MAX_RUN else gap // 2)
        comparison.asked, own = height, self._own_tip()
        self._context.send(peer, Tip(height - 1, own.following))
        if own.following:
            # What a peer makes of that flag depends on the height that comes with it.
            self._context.send(peer, own)

    def on_finals(self, peer: bytes, run: Finals) -> None:
        comparison, chain = self._peers.get(peer), self._context.chain
        if comparison is None or comparison.asked != run.height:
            return
        comparison.asked = None
        last = min(comparison.differs or chain.tip, run.height + len(run.hashes) - 1)
        for place, own in enumerate(chain.hashes(run.height, last - run.height + 1)):
            if own != run.hashes[place]:
                comparison.differs = run.height + place
                break
            comparison.agreed = run.height + place
        if comparison.differs is None:
            return
        if comparison.differs <= comparison.agreed + 1:
            self._context.links.note_differing(peer, comparison.differs)
        else:
            self._ask(peer, comparison, comparison.differs)
