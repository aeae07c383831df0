"""Gathering the signatures that prove a block final. It starts after finality, so no receipt waits for it."""

from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import final_text
from snowray.protocol.context import Context
from snowray.protocol.proofs.gathering import Gatherer
from snowray.protocol.wire.messages import Anchor, Seal, SealRequest, Signature

_BUSY_BLOCKS, _BUSY_SLOTS = 4, 4
"""A chain that gains this many blocks in a slot is busy, and is sealed unasked once in this many slots."""


class Sealer:
    def __init__(self, context: Context) -> None:
        self.gatherer = Gatherer(context, SealRequest, context.chain.keep_seal)
        self._context = context
        self._early: dict[bytes, int] = {}
        """Each peer's request for a height that we do not have final yet."""
        self._last_own: Seal | None = None
        self._slot_tip, self._slots_unsealed = context.chain.tip, 0

    def keep_up(self) -> None:
        """Call it once a slot. A seal costs a quorum's signatures, and a busy chain soon outdates it."""
        tip = self._context.chain.tip
        is_busy, self._slot_tip = tip - self._slot_tip >= _BUSY_BLOCKS, tip
        self._slots_unsealed += 1
        if not is_busy or self._slots_unsealed >= _BUSY_SLOTS:
            self._slots_unsealed = 0
            self.want(tip)

    def want(self, height: int) -> None:
        """Work toward an anchor for this final block. A seal on the last block of its set proves them all."""
        chain = self._context.chain
        if not 1 <= height <= chain.tip or chain.anchor(height) is not None:
            return
        committee, target = chain.previous or chain.committee, height if chain.is_old else chain.tip
        if target not in self.gatherer.heights and committee.number == chain.set_number(height):
            self._gather(committee, target)

    def _gather(self, committee: Committee, height: int) -> None:
        own = self._own(height)
        self.gatherer.begin(
            committee, own, final_text(committee.terms.chain, committee.number, height, own.block)
        )

    def anchor_for_peer(self, height: int) -> Anchor | None:
        chain, partial = self._context.chain, self.gatherer.partial
        is_ours = partial is not None and partial.set_number == chain.set_number(height)
        return chain.anchor(height) or (chain.anchor_by(partial, height) if is_ours else None)

    def _own(self, height: int) -> Seal:
        """Only ever for a block that we have as final. Every member asks for the same one."""
        if self._last_own is not None and self._last_own.height == height:
            return self._last_own
        context, chain = self._context, self._context.chain
        number, block = chain.set_number(height), chain.hashes(height, 1)[0]
        signature = Signature(context.me, context.crypto.sign(final_text(chain.id, number, height, block)))
        self._last_own = Seal(number, height, block, (signature,))
        return self._last_own

    def on_request(self, peer: bytes, request: SealRequest) -> None:
        chain, height = self._context.chain, request.height
        if height > chain.tip:
            self._early[peer] = height
            return
        seal = chain.seal(chain.set_number(height))
        ends_a_set = seal is not None and seal.height == height and seal.set_number < chain.committee.number
        self._context.send(peer, seal if seal is not None and ends_a_set else self._own(height))
        if peer not in chain.committee.stakes and not ends_a_set:
            # A follower may have no link but ours, so we gather for it. It will ask again.
            if seal is not None and seal.height >= height:
                self._context.send(peer, seal)
            else:
                self.want(height)

    def _serves_a_follower(self, seal: Seal) -> bool:
        """Whether we are a follower, and this seal on a later block would prove one that we want."""
        chain = self._context.chain
        return (
            self._context.me not in chain.committee.stakes
            and seal.set_number == chain.committee.number
            and seal.height <= chain.tip
            and any(
                one < seal.height and chain.set_number(one) == seal.set_number
                for one in self.gatherer.heights
            )
            and chain.anchor(seal.height) is None
        )

    def on_seal(self, seal: Seal) -> None:
        if seal.height not in self.gatherer.heights and self._serves_a_follower(seal):
            self._gather(self._context.chain.committee, seal.height)
        self.gatherer.add(seal)

    def forget(self, peer: bytes) -> None:
        self._early.pop(peer, None)

    def advance(self, now: int) -> None:
        chain = self._context.chain
        if chain.previous is not None:
            self.want(chain.tip)
        for peer, height in list(self._early.items()):
            if height <= chain.tip:
                self.on_request(peer, SealRequest(self._early.pop(peer)))
        self.gatherer.advance(now, chain.anchor)
