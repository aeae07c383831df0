"""What the parts of the machine share, and where they leave what is to be sent and when to wake."""

from collections.abc import Mapping, Sequence

from snowray.protocol.agreement.gauge import Gauge
from snowray.protocol.chain.chain import Chain
from snowray.protocol.chain.committee import RandomBits
from snowray.protocol.chain.signing import Crypto
from snowray.protocol.host import UNJUDGED, Sends, Validity
from snowray.protocol.wire.links import Links
from snowray.protocol.wire.messages import MAX_RUN, Message, Refused

_TRICKLE_SLOTS = 10
"""The longest that a block which keeps arriving holds up a time-out. A liar can trickle one on purpose."""


class Context:
    def __init__(
        self,
        crypto: Crypto,
        chain: Chain,
        links: Links,
        gauge: Gauge,
        random_bits: RandomBits,
        validity: Validity | None,
    ) -> None:
        self.me = crypto.key
        self.crypto = crypto
        self.chain = chain
        self.links = links
        self.gauge = gauge
        self.random_bits = random_bits
        self.slot = chain.committee.terms.slot
        self.wall_offset = 0
        self.sends: Sends = []
        self.wake = 0
        """Each part that waits lowers this while the machine advances. 0 asks it to advance at once."""
        self.arrivals: dict[bytes, int] = {}
        """When each peer last sent part of a block that is not whole yet."""
        self._validity = validity

    @property
    def relay_wait(self) -> int:
        """The time that a relayed block is given. It has a limit, because a liar can delay its own."""
        return min(self.gauge.relay_wait, 2 * self.slot)

    def send(self, peer: bytes, message: Message) -> None:
        if peer in self.links:
            self.sends.append(((peer,), message))

    def multicast(self, linked_peers: Sequence[bytes], message: Message) -> None:
        if linked_peers:
            self.sends.append((linked_peers, message))

    def is_due(self, now: int, time: int) -> bool:
        """Whether that time has come. If it has not, the machine wakes then."""
        if now < time < self.wake:
            self.wake = time
        return now >= time

    def is_arriving(self, now: int, peers: Sequence[bytes], since: int) -> bool:
        """Whether to go on waiting for a block from one of these, which was first awaited at `since`."""
        times = [self.arrivals[peer] for peer in peers if peer in self.arrivals]
        return bool(times) and not self.is_due(
            now, min(max(times) + self.gauge.turn, since + _TRICKLE_SLOTS * self.slot)
        )

    def slot_at(self, now: int) -> int:
        return max(0, now + self.wall_offset) // self.slot

    def refusals(self, transactions: Sequence[bytes]) -> Mapping[int, str]:
        return self._validity(transactions) if self._validity and transactions else {}

    def tell_refused(
        self, linked_peers: Sequence[bytes], ids: Sequence[bytes], refusals: Mapping[int, str]
    ) -> None:
        refused = tuple(ids[place] for place, reason in refusals.items() if reason != UNJUDGED)
        for start in range(0, len(refused), MAX_RUN):
            self.multicast(linked_peers, Refused(refused[start : start + MAX_RUN]))
