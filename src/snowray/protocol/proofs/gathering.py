"""Gathering a set's signatures on one text: whom to ask, when to ask again, and when there are enough."""

from collections.abc import Callable, Collection
from typing import Generic, TypeVar

from msgspec.structs import replace

from snowray.protocol.chain.committee import Committee, random_below
from snowray.protocol.context import Context
from snowray.protocol.timers import Timer
from snowray.protocol.wire.codec import Message
from snowray.protocol.wire.messages import Seal, Signature
from snowray.protocol.wire.states import StateSeal

_MOST_GATHERINGS = 16
_MOST_TRIES = 12
AnySeal = TypeVar("AnySeal", Seal, StateSeal)


class _Gathering(Generic[AnySeal]):
    def __init__(self, committee: Committee, blank: AnySeal, text: bytes) -> None:
        self.committee = committee
        self.blank: AnySeal = blank
        self.text = text
        self.signatures: dict[bytes, Signature] = {}
        self.stake = 0
        self.tries = 0
        self.due = 0


class Gatherer(Generic[AnySeal]):
    """Of one kind of seal, at a few heights at once."""

    def __init__(
        self, context: Context, request: Callable[[int], Message], keep: Callable[[AnySeal], None]
    ) -> None:
        """`keep` gets each seal that has all the signatures of a proof."""
        self.partial: AnySeal | None = None
        """The last seal that more than max-faulty signed. Peers catch up by it, though it may be no proof."""
        self._is_news = False
        self._context = context
        self._request = request
        self._keep: Callable[[AnySeal], None] = keep
        self._gatherings: dict[int, _Gathering[AnySeal]] = {}

    @property
    def heights(self) -> Collection[int]:
        return self._gatherings.keys()

    def begin(self, committee: Committee, own: AnySeal, text: bytes) -> None:
        if len(self._gatherings) >= _MOST_GATHERINGS:
            del self._gatherings[next(iter(self._gatherings))]
        self._gatherings[own.height] = _Gathering(committee, replace(own, signatures=()), text)
        self.add(own)

    def take_news(self) -> bool:
        """Whether `partial` has changed since the last call."""
        is_news, self._is_news = self._is_news, False
        return is_news

    def clear(self) -> None:
        self._gatherings.clear()

    def add(self, seal: AnySeal) -> None:
        """A signature is good from whoever brings it. One false one ends the work on a message."""
        gathering = self._gatherings.get(seal.height)
        if gathering is None or replace(seal, signatures=()) != gathering.blank:
            return
        committee = gathering.committee
        for signature in seal.signatures:
            if signature.key in gathering.signatures or signature.key not in committee.stakes:
                continue
            if not self._context.crypto.verify(signature.key, signature.value, gathering.text):
                return
            gathering.signatures[signature.key] = signature
            before, gathering.stake = gathering.stake, gathering.stake + committee.stakes[signature.key]
            is_proof = gathering.stake > committee.thresholds.proof
            if is_proof or committee.includes_honest(gathering.stake) != committee.includes_honest(before):
                self.partial = replace(seal, signatures=tuple(gathering.signatures.values()))
                self._is_news = True
                if is_proof:
                    self._keep(self.partial)
                    del self._gatherings[seal.height]
                    return

    def advance(self, now: int, is_proven: Callable[[int], object]) -> None:
        """`is_proven` says whether another seal has made the one at a height needless."""
        timers = self._context.timers
        for height, gathering in list(self._gatherings.items()):
            if not timers.wait(Timer.SEAL, now, gathering.due):
                if gathering.tries >= _MOST_TRIES or is_proven(height):
                    del self._gatherings[height]
                    timers.set(Timer.AGAIN, now)
                else:
                    self._ask(now, gathering)

    def _ask(self, now: int, gathering: _Gathering[AnySeal]) -> None:
        """At first only half as much again as is needed, from a random place in the set. Then everyone."""
        context, committee = self._context, gathering.committee
        peers = [peer for peer in context.links.everyone() if peer not in gathering.signatures]
        if not gathering.tries and peers:
            start, stake, chosen = random_below(len(peers), context.random_bits), gathering.stake, []
            for peer in peers[start:] + peers[:start]:
                if peer in committee.stakes and 2 * stake <= 3 * committee.thresholds.proof:
                    chosen.append(peer)
                    stake += committee.stakes[peer]
            peers = chosen if stake > committee.thresholds.proof else peers
        context.multicast(peers, self._request(gathering.blank.height))
        gathering.due = now + min(context.gauge.patience << gathering.tries, context.slot)
        gathering.tries += 1
        context.timers.set(Timer.SEAL, gathering.due)
