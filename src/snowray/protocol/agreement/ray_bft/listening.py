"""Whom a validator listens to, and who listens to it. Any choice is safe: a poor one costs time or messages.

The estimator's upper bound on dissent decides how much stake to follow, or how large a sample to draw. It
measures dissent among those who are linked, because the rest are known to be silent.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, islice
from typing import NamedTuple

from snowray.finality.bft_certificate import EARLY_PRECOMMIT_THRESHOLD
from snowray.protocol.agreement.gauge import peers_reached, sample_size
from snowray.protocol.agreement.ray_bft.ballot import Tally
from snowray.protocol.agreement.ray_bft.messages import Follow
from snowray.protocol.chain.committee import CENSUS_LIMIT, Committee
from snowray.protocol.context import Context
from snowray.protocol.host import PollRecord
from snowray.protocol.timers import Timer

SPARE = 0.2
"""The share to follow beyond what is needed, so as not to wait for the slowest."""
_MOST_OF_THE_REST = 0.85
"""The spare is at most this part of what is linked and not needed. The last of it is in tiny stakes."""
WATCHERS = 32
"""The draws that a sampling validator follows, to learn when to draw."""
_STEPS = 50
"""Dissent is rounded up to a multiple of one in this many, so that small changes send no requests."""
_HEARINGS_KEPT = 64


class Hearing(NamedTuple):
    """A final height whose stragglers are still being counted."""

    height: int
    block: bytes
    tally: Tally
    weights: Mapping[bytes, int]
    """Those who were listened to, by stake or by draws."""
    by_draws: bool
    linked: int
    """The stake that they stand for."""
    due: int


@lru_cache(maxsize=4)
def _heaviest_totals(committee: Committee) -> list[int]:
    return list(accumulate(sorted(committee.stakes.values(), reverse=True)))


class Listening:
    def __init__(self, context: Context) -> None:
        self.watchers: Mapping[bytes, int] = {}
        """While it samples: those whom it follows, and the draws that each stands for. Otherwise empty."""
        self.hearings: dict[int, Hearing] = {}
        self._context = context
        self._followers: dict[bytes, None] = {}
        self._followed: dict[bytes, None] = {}
        self._chosen_for: tuple[object, ...] = ()
        self._dissent: float | None = None
        self._committee: Committee | None = None
        self._heaviest: list[bytes] = []
        self._draws: list[bytes] = []

    def _is_small(self) -> bool:
        return len(self._context.chain.committee.keys) <= CENSUS_LIMIT

    def followers(self) -> Sequence[bytes]:
        return self._context.links.members() if self._is_small() else list(self._followers)

    def on_follow(self, peer: bytes, follow: Follow) -> None:
        if follow.on and peer in self._context.links:
            self._followers[peer] = None
        else:
            self._followers.pop(peer, None)

    def on_link(self, peer: bytes) -> None:
        """A request stands only for the link that it came over."""
        self._followers.pop(peer, None)
        self._followed.pop(peer, None)
        self._chosen_for = ()

    def dissent(self) -> float:
        if self._dissent is None:
            self._dissent = math.ceil(_STEPS * self._context.gauge.dissent()) / _STEPS
        return self._dissent

    def support(self) -> float:
        """The share of all stake that can be counted on to vote."""
        context = self._context
        return (1 - context.links.silent_stake / context.chain.committee.total) * (1 - self.dissent())

    def choose(self) -> None:
        """Follow whom the evidence calls for, if that has changed."""
        context, committee = self._context, self._context.chain.committee
        if self._is_small():
            self.watchers = {}
            return
        facts = (committee, context.links.silent_stake, self.dissent())
        if facts == self._chosen_for:
            return
        if committee is not self._committee:
            self._committee, self._heaviest, self._draws = committee, [], []
        self._chosen_for = facts
        needed = committee.certificate.finalize_share + self.dissent()
        rest = 1 - context.links.silent_stake / committee.total - needed
        share = needed + min(SPARE, _MOST_OF_THE_REST * rest) if rest > SPARE / 2 else 1.0
        self.watchers = self._watch(committee) if self._sampling_pays(committee, share) else {}
        chosen = dict.fromkeys(self.watchers or self._heaviest_with(committee, share))
        chosen.pop(context.me, None)
        context.multicast([peer for peer in chosen if peer not in self._followed], Follow(True))
        dropped = [peer for peer in self._followed if peer not in chosen and peer in context.links]
        context.multicast(dropped, Follow(False))
        self._followed = chosen

    def _sampling_pays(self, committee: Committee, share: float) -> bool:
        """A peer that is followed sends two votes, and one that is drawn costs a question and a reply."""
        if not committee.terms.sampling:
            return False
        certificate, peers = committee.certificate, float(WATCHERS)
        for threshold in (EARLY_PRECOMMIT_THRESHOLD, certificate.threshold):
            size = sample_size(committee, self.support(), certificate.finalize_share, threshold, 1)
            if size is None:
                return False
            peers += peers_reached(committee, size)
        return peers < bisect_left(
            _heaviest_totals(committee), share, key=lambda stake: stake / committee.total
        )

    def _watch(self, committee: Committee) -> Mapping[bytes, int]:
        """The draws are made once for a set, so that a lost link changes only one watcher."""
        context = self._context
        if not self._draws:
            self._draws = [
                key for _ in range(3 * WATCHERS) for key in committee.sample(1, context.random_bits)
            ]
        return Counter(islice((key for key in self._draws if key not in context.links.silent), WATCHERS))

    def _heaviest_with(self, committee: Committee, share: float) -> list[bytes]:
        context, stakes = self._context, committee.stakes
        if not self._heaviest:
            self._heaviest = sorted(stakes, key=lambda key: (-stakes[key], context.random_bits(32)))
        chosen, stake = [], stakes[context.me]
        for member in self._heaviest:
            if stake / committee.total >= share:
                break
            if member != context.me and member not in context.links.silent:
                chosen.append(member)
                stake += stakes[member]
        return chosen

    def hear_out(self, now: int, height: int, block: bytes, tally: Tally, drawn: Mapping[bytes, int]) -> None:
        """The height is final. Its stragglers get some time, or they would inflate the estimate."""
        context, committee, silent = self._context, tally.committee, self._context.links.silent
        draws = drawn or self.watchers
        members = committee.keys if self._is_small() else (context.me, *self._followed)
        weights = draws or {member: committee.stakes.get(member, 0) for member in members}
        weights = {member: weight for member, weight in weights.items() if member not in silent}
        if weights and len(self.hearings) < _HEARINGS_KEPT:
            linked, due = committee.total - context.links.silent_stake, now + context.gauge.patience
            due = min(due, now + context.slot)
            self.hearings[height] = Hearing(height, block, tally, weights, bool(draws), linked, due)

    def tidy(self, now: int) -> None:
        while self.hearings:
            hearing = next(iter(self.hearings.values()))
            if self._context.timers.wait(Timer.LATE_REPLIES, now, hearing.due):
                return
            del self.hearings[hearing.height]
            self._learn(hearing)
            if not self._is_small():
                # The estimate decides whom to follow.
                self._context.timers.set(Timer.AGAIN, now)

    def _learn(self, hearing: Hearing) -> None:
        """Feed the estimator the share that precommitted the final block, and ask the mute to speak again."""
        context, tally, size = self._context, hearing.tally, sum(hearing.weights.values())
        agree = oppose = 0
        mute = []
        for member, weight in hearing.weights.items():
            vote = tally.precommits.of.get(member) or tally.prevotes.of.get(member)
            named = tally.finals.get(member) or (vote and vote.block)
            if named is None:
                mute.append(member)
            elif named != hearing.block:
                oppose += weight
            elif member in tally.finals or member in tally.precommits.of:
                agree += weight
        total = tally.committee.total
        if hearing.by_draws:
            context.gauge.estimator.update(agree, size)
            whole = -(-size * total // hearing.linked)
        else:
            context.gauge.estimator.observe(1 - agree / size)
            whole, agree, oppose = total, hearing.linked * agree // size, hearing.linked * oppose // size
        context.post.record(
            PollRecord(hearing.height, hearing.block, not hearing.by_draws, whole, agree, oppose)
        )
        context.multicast([peer for peer in mute if peer in self._followed], Follow(True))
        self._dissent = None
