"""Noticing that the application's results or state are not those of other validators, and since when.

Nodes tell each other their roots of all outcomes. Two roots that differ at one height differ at every later
one, so the first difference is found by halving. A node that has diverged still tells its root, or the other
half of a split would never learn of it.
"""

from typing import NamedTuple

from snowray.protocol.chain.outcomes import Outcomes
from snowray.protocol.context import Context
from snowray.protocol.timers import Timer
from snowray.protocol.wire.states import Claim, ClaimRequest

_LONGEST_PERIOD = 2_000_000


class Divergence(NamedTuple):
    height: int
    exact: bool
    """Whether this is the first height that differs. If not, the first is no later."""


class _Compared(NamedTuple):
    same: int
    """The highest height at which a peer's root was ours."""
    other: int | None
    """The lowest above that at which it was not."""


class Comparer:
    def __init__(self, context: Context, outcomes: Outcomes, divergence: Divergence | None) -> None:
        self.divergence = divergence
        """Set when more than max-faulty differ, and until all but max-faulty agree."""
        self.reached: dict[bytes, int] = {}
        """The height that each linked peer last said that it has executed."""
        self._context = context
        self._outcomes = outcomes
        self._compared: dict[bytes, _Compared] = {}
        self._ahead: dict[bytes, Claim] = {}
        """Each peer's oldest claim that we have not reached. One that lags would never reach the newest."""
        self._due = 0

    @property
    def height(self) -> int:
        """After a recovery, the results may be ahead of the chain."""
        return min(self._outcomes.height, self._context.chain.tip)

    @property
    def is_behind(self) -> bool:
        return bool(self._ahead)

    def root(self, height: int) -> bytes | None:
        return self._outcomes.span(0, height) if self._outcomes.first <= height <= self.height else None

    def _tell(self, peers: list[bytes], height: int) -> None:
        if (root := self.root(height)) is not None:
            self._context.multicast(peers, Claim(height, root))

    def on_request(self, peer: bytes, request: ClaimRequest) -> None:
        if peer in self._context.links:
            self._tell([peer], request.height)

    def on_link(self, peer: bytes) -> None:
        self._ahead.pop(peer, None)
        self.reached.pop(peer, None)
        self.on_request(peer, ClaimRequest(self.height))

    def on_executed(self) -> None:
        for peer in [peer for peer, claim in self._ahead.items() if claim.height <= self.height]:
            self._compare(peer, self._ahead.pop(peer))

    def on_claim(self, peer: bytes, claim: Claim) -> None:
        self.reached[peer] = claim.height
        if claim.height > self.height:
            self._ahead.setdefault(peer, claim)
        else:
            self._compare(peer, claim)

    def _compare(self, peer: bytes, claim: Claim) -> None:
        height, root = claim.height, self.root(claim.height)
        if root is None or peer not in self._context.chain.committee.stakes:
            return
        same, other = before = self._compared.get(peer, _Compared(0, None))
        # A claim that contradicts an earlier one comes from a peer that has executed the chain anew.
        if root == claim.root:
            after = _Compared(max(same, height), other if other is not None and other > height else None)
        else:
            after = _Compared(same if same < height else 0, min(height, other or height))
        self._compared[peer] = after
        if after != before and after.other is not None:
            self._narrow(peer)
            self._weigh()

    def on_other_seal(self, height: int) -> None:
        """More than max-faulty have signed another root. A follower may have links to too few of them."""
        self.divergence = self.divergence or Divergence(height, exact=False)
        self._weigh()

    def _lowest(self, peer: bytes) -> int:
        """The lowest height at which it may differ."""
        return max(self._compared[peer].same + 1, self._outcomes.first)

    def _narrow(self, peer: bytes) -> None:
        if (other := self._compared[peer].other) is not None and other > self._lowest(peer):
            self._context.send(peer, ClaimRequest((self._lowest(peer) + other - 1) // 2))

    def _weigh(self) -> None:
        committee, known = self._context.chain.committee, self.divergence
        differing = sorted(
            (one.other, peer)
            for peer, one in self._compared.items()
            if one.other and peer in committee.stakes
        )
        exact, stake = all(height <= self._lowest(peer) for height, peer in differing), 0
        for height, peer in differing:
            stake += committee.stakes[peer]
            if committee.includes_honest(stake):
                if known is None or height < known.height or (height == known.height and exact):
                    self.divergence = Divergence(height, exact)
                return
        if known is None:
            return
        agreeing = [
            peer for peer, one in self._compared.items() if one.same >= known.height and not one.other
        ]
        if not committee.includes_honest(committee.total - committee.stake([self._context.me, *agreeing])):
            self.divergence = None
        elif differing and exact and not known.exact and differing[-1][0] <= known.height:
            self.divergence = Divergence(differing[-1][0], exact=True)

    def advance(self, now: int) -> None:
        context = self._context
        if not context.timers.wait(Timer.REPEAT, now, self._due):
            self._due = now + min(context.slot, _LONGEST_PERIOD)
            context.timers.set(Timer.REPEAT, self._due)
            self.on_executed()
            self._tell(context.links.everyone(), self.height)
            for peer in self._compared:
                self._narrow(peer)
            self._weigh()
