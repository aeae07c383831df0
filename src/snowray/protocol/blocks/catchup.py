"""Learning from peers what is final: from reports of more than max-faulty of the stake, or from an anchor.

Every height is confirmed by itself, from the lowest up, by the set in force at that height. A height from
before a refounding is confirmed only by the genesis.
"""

from collections.abc import Collection, Sequence
from itertools import pairwise

from snowray.protocol.blocks.slate import Slate
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import Hashed
from snowray.protocol.chain.signing import is_anchored, sealed_stake
from snowray.protocol.context import Context
from snowray.protocol.wire.messages import MAX_RUN, Anchor, Fetch, Finals, Missing, Seal

_LAP = 16
"""The most peers to try for a block's transactions before it may be taken without them."""


class CatchUp:
    def __init__(self, context: Context) -> None:
        self.confirmed: bytes | None = None
        """The block that an honest validator must have reported final at the undecided height."""
        self.bare = False
        """Whether peers have pruned what we lack, so that we take blocks without their transactions."""
        self.hurried = False
        """Whether the last block was fetched, so that the next will not come by itself either."""
        self._context = context
        self._runs: dict[bytes, Finals] = {}
        self._claims: dict[bytes, int] = {}
        """The tips of peers that say that they are ahead."""
        self._reported: dict[bytes, bytes] = {}
        self._stake: dict[bytes, int] = {}
        self._pruned_by: set[bytes] = set()
        self._pruned_at = 0
        self._asks_bare = False
        self._offered_at: int | None = None
        """When a peer first brought this height's final block without its transactions."""
        self._checked: tuple[Seal, int] | None = None
        """The last seal that proved a run, and the stake that signed it."""

    def begin(self) -> None:
        """Start on the next height."""
        tip = self._context.chain.tip
        self.confirmed, self._reported, self._stake, self._pruned_by = None, {}, {}, set()
        self._asks_bare, self._offered_at = False, None
        self._claims = {peer: height for peer, height in self._claims.items() if height > tip}
        self._runs = {peer: run for peer, run in self._runs.items() if _last(run) > tip}
        for peer, run in self._runs.items():
            self._read(peer, run)

    def report(self, peer: bytes, block: bytes) -> bool:
        """The peer says that this block is final at the undecided height. True if that confirms it."""
        committee = self._context.chain.committee
        if peer not in self._reported and not self._context.chain.inheriting:
            self._reported[peer] = block
            self._stake[block] = self._stake.get(block, 0) + committee.stakes.get(peer, 0)
            if self.confirmed is None and committee.includes_honest(self._stake[block]):
                self.confirmed = block
                return True
        return False

    def claim(self, peer: bytes, tip: int) -> bool:
        """The peer has that height final. Returns whether it is the first to be ahead of us."""
        if tip <= self._context.chain.tip:
            return False
        is_first = not self._claims
        self._claims[peer] = max(tip, self._claims.get(peer, 0))
        return is_first

    def on_finals(self, peer: bytes, run: Finals) -> None:
        self.claim(peer, run.tip)
        height, kept = self._context.chain.tip + 1, self._runs.get(peer)
        if kept is not None and kept.height <= height < run.height == _last(kept) + 1:
            run = Finals(height, (kept.hashes[height - kept.height :] + run.hashes)[:MAX_RUN], run.tip)
        if _last(run) >= height and (kept is None or run.height <= height):
            self._runs[peer] = run
            self._read(peer, run)

    def _read(self, peer: bytes, run: Finals) -> None:
        place = self._context.chain.tip + 1 - run.height
        if place >= 0:
            self.report(peer, run.hashes[place])

    def on_missing(self, now: int, peer: bytes, missing: Missing) -> None:
        if missing.pruned:
            self._pruned_at = self._pruned_at if self._pruned_by else now
            self._pruned_by.add(peer)
        elif missing.block is None:
            self._claims.pop(peer, None)

    def forget(self, peer: bytes) -> None:
        self._claims.pop(peer, None)
        self._runs.pop(peer, None)

    def proves(self, anchor: Anchor, run: Sequence[Hashed]) -> bool:
        """Whether the anchor makes all of this run final. Its seal must be from the set now in force."""
        context, chain, last = self._context, self._context.chain, run[-1]
        linked = all(
            (child.block.height, child.block.parent) == (parent.block.height + 1, parent.hash)
            for parent, child in pairwise(run)
        )
        if chain.inheriting:
            return linked and chain.vouch(run, anchor)
        if not linked or not is_anchored(chain.id, anchor, last.block.height, last.hash):
            return False
        committee, seal = chain.committee, anchor.seal
        if self._checked is None or self._checked[0] != seal or seal.set_number != committee.number:
            if not committee.includes_honest(stake := sealed_stake(committee, seal, context.crypto.verify)):
                return False
            self._checked = (seal, stake)
        return True

    def is_proof(self, committee: Committee) -> bool:
        """Whether the seal that has just proved a run has all the signatures that a client needs, too."""
        return self._checked is not None and self._checked[1] > committee.thresholds.proof

    def advance(self, now: int, slate: Slate) -> None:
        """Fetch a block that is known to be final. Failing that, ask a peer that is ahead to prove it."""
        context, height, supply = self._context, slate.height, slate.supply
        waits = slate.voting and not self.hurried
        if self.confirmed is not None:
            reporters = [peer for peer, block in self._reported.items() if block == self.confirmed]
            peer = supply.source(now, self.confirmed, reporters, slate.awaited() if waits else (), 0)
            if peer is not None:
                until = _last(self._runs[peer]) if peer in self._runs else height
                bare = self._goes_bare(now, reporters, supply.fetcher.tries(self.confirmed))
                context.send(peer, Fetch(height, self.confirmed, until, bare))
            if (
                any(peer in context.links for peer in reporters)
                and supply.fetcher.tries(self.confirmed) <= _LAP
            ):
                return
        if self._claims:
            committee = context.chain.committee
            # Reports are cheaper than signatures, and come by themselves to those who are linked to enough.
            heard = committee.includes_honest(committee.total - context.links.silent_stake)
            grace = 2 * context.gauge.patience if heard and not self.hurried else 0
            peer = supply.fetcher.source(now, None, self._claims, min(grace, context.slot), slate.awaited())
            if peer is not None:
                bare = self._goes_bare(now, self._claims, supply.fetcher.tries(None))
                context.send(peer, Fetch(height, None, self._claims[peer], bare))

    def takes_bare(self, now: int) -> bool:
        """Whether to take a pruned block that is known to be final.

        A liar can have us ask for one before it exists, so honest peers get a slot from the first that comes.
        """
        if self._asks_bare and not self.bare:
            self._offered_at = now if self._offered_at is None else self._offered_at
            self.bare = now >= self._offered_at + self._context.slot
        return self.bare

    def _goes_bare(self, now: int, peers: Collection[bytes], tries: int) -> bool:
        """Whether to say that a pruned block will do: only after a slot and a lap of the peers."""
        committee = self._context.chain.committee
        if self._pruned_by and now >= self._pruned_at + self._context.slot and tries > min(len(peers), _LAP):
            holdouts = committee.stake(peer for peer in peers if peer not in self._pruned_by)
            gone = committee.includes_honest(committee.stake(self._pruned_by))
            self._asks_bare |= gone or not holdouts or tries > 2 * _LAP
        return self.bare or self._asks_bare


def _last(run: Finals) -> int:
    return run.height + len(run.hashes) - 1
