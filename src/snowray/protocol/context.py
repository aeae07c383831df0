"""The services that the parts of the machine share. A part keeps its own state to itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from snowray.protocol.agreement.gauge import Gauge
from snowray.protocol.chain.chain import Chain
from snowray.protocol.chain.committee import RandomBits
from snowray.protocol.chain.signing import Crypto
from snowray.protocol.host import UNJUDGED, Inquiry, Judged, PollRecord, Sends
from snowray.protocol.timers import Timer, Timers
from snowray.protocol.wire.codec import Message
from snowray.protocol.wire.links import Links
from snowray.protocol.wire.messages import MAX_RUN, Finals, Refused

_TRICKLE_SLOTS = 10
"""The longest that a block which keeps arriving holds up a time-out. A liar can trickle one on purpose."""


class Post:
    """What the parts leave for the host. The machine empties it at the end of each step."""

    def __init__(self) -> None:
        self.sends: Sends = []
        self.inquiries: list[Inquiry] = []
        self.polls: list[PollRecord] = []
        self.last_poll: PollRecord | None = None

    def record(self, poll: PollRecord) -> None:
        self.polls.append(poll)
        self.last_poll = poll


@dataclass(frozen=True, slots=True)
class Context:
    me: bytes
    crypto: Crypto
    chain: Chain
    links: Links
    gauge: Gauge
    timers: Timers
    post: Post
    random_bits: RandomBits
    judging: bool
    """Whether the host has an application that must accept each transaction."""

    @property
    def slot(self) -> int:
        return self.chain.committee.terms.slot

    @property
    def relay_wait(self) -> int:
        """The time that a relayed block is given. It has a limit, because a liar can delay its own."""
        return min(self.gauge.relay_wait, 2 * self.slot)

    def wall(self, now: int) -> int:
        return max(0, now + self.timers.wall_offset)

    def slot_at(self, now: int) -> int:
        return self.wall(now) // self.slot

    def send(self, peer: bytes, message: Message) -> None:
        if peer in self.links:
            self.post.sends.append(((peer,), message))

    def multicast(self, linked_peers: Sequence[bytes], message: Message) -> None:
        if linked_peers:
            self.post.sends.append((linked_peers, message))

    def awaits_arrival(self, now: int, peers: Sequence[bytes], since: int) -> bool:
        """Go on waiting, and say so, if a block is coming from one of these. The wait began at `since`."""
        arrivals = self.links.arrivals
        times = [arrivals[peer] for peer in peers if peer in arrivals] if arrivals else None
        if not times:
            return False
        until = min(max(times) + self.gauge.turn, since + _TRICKLE_SLOTS * self.slot)
        return self.timers.wait(Timer.ARRIVAL, now, until)

    def tell_finals(self, peer: bytes, first: int) -> None:
        """To a peer that is behind."""
        self.send(peer, Finals(first, tuple(self.chain.hashes(first, MAX_RUN)), self.chain.tip))

    def tell_refused(self, linked_peers: Sequence[bytes], event: Judged) -> None:
        ids = event.inquiry.ids
        refused = tuple(ids[place] for place, reason in event.refusals.items() if reason != UNJUDGED)
        for start in range(0, len(refused), MAX_RUN):
            self.multicast(linked_peers, Refused(refused[start : start + MAX_RUN]))
