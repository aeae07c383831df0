"""Gathering the signatures on the application's state. No vote waits for them, and no block carries them.

A seal proves every earlier outcome too, whichever set was in force then, so only the highest is kept.
"""

from typing import NamedTuple

from msgspec.structs import replace

from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.outcomes import Outcomes, state_text
from snowray.protocol.chain.signing import signed_stake
from snowray.protocol.context import Context
from snowray.protocol.proofs.comparing import Comparer, Divergence
from snowray.protocol.proofs.gathering import Gatherer
from snowray.protocol.wire.messages import Signature
from snowray.protocol.wire.states import Claim, ClaimRequest, StateMessage, StateSeal, StateSealRequest


class Execution(NamedTuple):
    """What a host that runs an application gives the machine. It stores the last two as they change."""

    outcomes: Outcomes
    seal: StateSeal | None = None
    divergence: Divergence | None = None


class StateSealer:
    def __init__(self, context: Context, execution: Execution) -> None:
        self._outcomes, self.seal, divergence = execution
        self.comparer = Comparer(context, self._outcomes, divergence)
        self.gatherer = Gatherer(context, StateSealRequest, self._keep)
        self._context = context
        self._wanted = 0
        self._own: StateSeal | None = None
        self._early: dict[bytes, int] = {}
        """Each peer's request for a height that we have not executed yet."""
        self._ahead: dict[bytes, StateSeal] = {}
        self._guests: dict[bytes, None] = {}
        """Those that wait for our next whole seal, since they may have links to too few signers."""

    def _is_proven(self, height: int) -> bool:
        return self.seal is not None and self.seal.height >= height

    def _keep(self, seal: StateSeal) -> None:
        if not self._is_proven(seal.height):
            self.seal = seal
            self._context.multicast(list(self._guests), seal)
            self._guests = {}

    def _signers(self, height: int) -> Committee | None:
        """None for a set whose members may have gone. A later height will prove this one."""
        chain = self._context.chain
        sets = (one for one in (chain.committee, chain.previous) if one is not None)
        return next((one for one in sets if one.number == chain.set_number(height)), None)

    def _signed(self, height: int) -> StateSeal | None:
        context, chain = self._context, self._context.chain
        if self.comparer.divergence is not None or (root := self.comparer.root(height)) is None:
            return None
        if self._own is None or self._own.height != height:
            block, state = chain.hashes(height, 1)[0], self._outcomes.outcome(height).state
            blank = StateSeal(chain.set_number(height), height, block, state, root, ())
            signature = Signature(context.me, context.crypto.sign(state_text(chain.id, blank)))
            self._own = replace(blank, signatures=(signature,))
        return self._own

    def want(self, height: int) -> None:
        """Work toward a seal on this height once it is executed, or on a later one."""
        if height > self.comparer.height:
            self._wanted = min(height, self._wanted or height)
        elif not self._is_proven(height) and not any(one >= height for one in self.gatherer.heights):
            self._begin(self.comparer.height)

    def _begin(self, height: int) -> None:
        committee = self._signers(height)
        if height in self.gatherer.heights or committee is None or self._is_proven(height):
            return
        if (own := self._signed(height)) is not None:
            self.gatherer.begin(committee, own, state_text(self._context.chain.id, own))

    def on_message(self, peer: bytes, message: StateMessage) -> None:
        match message:
            case Claim():
                self.comparer.on_claim(peer, message)
            case ClaimRequest():
                self.comparer.on_request(peer, message)
            case StateSealRequest(height):
                self._on_request(peer, height)
            case StateSeal():
                self._on_seal(peer, message)

    def _on_request(self, peer: bytes, height: int) -> None:
        context = self._context
        is_guest = peer in context.links.guests
        if is_guest and self.seal is not None and self._is_proven(height):
            context.send(peer, self.seal)
        elif height > self.comparer.height:
            self._early[peer] = height
        elif (own := self._signed(height)) is not None:
            context.send(peer, own)
            if is_guest:
                self._guests[peer] = None
                self.want(height)

    def _on_seal(self, peer: bytes, seal: StateSeal) -> None:
        context, height = self._context, seal.height
        if height > self.comparer.height:
            self._ahead.setdefault(peer, seal)
        elif (root := self.comparer.root(height)) == seal.root:
            if context.me not in context.chain.committee.stakes:
                self._begin(height)
            self.gatherer.add(seal)
        elif root is not None and (committee := self._signers(height)) is not None:
            text = state_text(context.chain.id, seal)
            stake = signed_stake(committee, seal.signatures, text, context.crypto.verify)
            if committee.includes_honest(stake):
                self.comparer.on_other_seal(height)

    def on_link(self, peer: bytes) -> None:
        self._early.pop(peer, None)
        self._ahead.pop(peer, None)
        self._guests.pop(peer, None)
        self.comparer.on_link(peer)

    @property
    def awaits_execution(self) -> bool:
        """While it does not, the host need not give `Executed`."""
        return bool(self._wanted or self._early or self._ahead or self.comparer.is_behind)

    def on_executed(self) -> bool:
        """Returns whether anything waited for it."""
        if not self.awaits_execution:
            return False
        self.comparer.on_executed()
        height, wanted, self._wanted = self.comparer.height, self._wanted, 0
        if wanted:
            self.want(wanted)
        for peer in [peer for peer, asked in self._early.items() if asked <= height]:
            self._on_request(peer, self._early.pop(peer))
        for peer in [peer for peer, seal in self._ahead.items() if seal.height <= height]:
            self._on_seal(peer, self._ahead.pop(peer))
        return True

    def advance(self, now: int) -> bool:
        """Returns whether a seal has been completed."""
        self.comparer.advance(now)
        if self.comparer.divergence is not None:
            self.gatherer.clear()
        self.gatherer.advance(now, self._is_proven)
        return self.gatherer.take_news()
