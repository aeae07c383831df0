"""Adversaries that try for a fork, and schedule every message for a while after each of their proposals.

Each first lets somebody finalize red, and then tries to turn the rest to blue. The rules have different
weak points, so each has a splitter of its own. That of ray-bft is in `bft_liars.py`.
"""

from abc import ABC, abstractmethod
from functools import partial

from snowray.design.wan.adversaries import BLUE, RED, Liars, Rivalry
from snowray.design.wan.network import Station
from snowray.design.wan.scenario import microseconds
from snowray.finality.async_certificate import HOLD_SHARE
from snowray.finality.rules.snowflake import Snowflake
from snowray.protocol.agreement.ray_async.messages import Advice, Reply
from snowray.protocol.chain.digests import Hashed
from snowray.protocol.host import Sends
from snowray.protocol.wire.codec import Message
from snowray.protocol.wire.messages import Finals

_TARGETS_SHARE = 0.03
_LEAST_TARGETS = 3


class Scheduler(Liars, ABC):
    """Liars who control the network for a while after each of their proposals."""

    contest: Rivalry | None = None
    final: bytes | None = None
    """The first block that an honest validator finalized in that contest."""

    @abstractmethod
    def holds_back(self, contest: Rivalry, sender: Station, to: Station, message: Message) -> bool:
        """Asked only about messages between honest validators."""

    def on_proposal(self, contest: Rivalry) -> None:
        network = self.network

        def holds_back(sender: Station, to: Station, message: Message) -> bool:
            honest = sender in contest.named and to in contest.named
            return honest and self.holds_back(contest, sender, to, message)

        self.contest, self.final, network.holds_back = contest, None, holds_back
        network.release()
        network.at(network.now + microseconds(self.job.scenario.hold_back), partial(self._let_go, contest))

    def see_final(self, hashed: Hashed) -> None:
        if self.contest is not None and self.final is None and hashed.block.height == self.contest.height:
            self.final = hashed.hash
            self.network.release()

    def _let_go(self, contest: Rivalry) -> None:
        if contest is self.contest:
            self.network.holds_back = None
            self.network.release()


class _Splitter(Scheduler):
    margins: tuple[float, ...]
    """By how much red and the liars pass the quorum, for each trial in turn. Red never has less than half."""

    @abstractmethod
    def quorum(self) -> float:
        """The share of stake that lets a validator finalize."""

    def red_share(self) -> float:
        half, margin = super().red_share(), self.margins[(self.trial - 1) % len(self.margins)]
        needed = self.quorum() - self.job.cast.share(self.job.cast.faulty)
        return min(max(half, needed + margin), 1.9 * half)


class AsyncSplitter(_Splitter):
    """At first the camps hear nothing from each other, and the liars tell each that its own block is final.

    Once somebody has finalized, every answer that names that block is held back, so that the rest hear only
    of the other block, from the liars and from its camp.
    """

    margins = (0.03, 0.1, -1)

    def quorum(self) -> float:
        return max(HOLD_SHARE, self.committee.certificate.finalize_share)

    def claim(self, contest: Rivalry, asker: Station) -> bytes:
        if contest is not self.contest or self.final is None:
            return super().claim(contest, asker)
        return next(twin.hash for twin in contest.twins if twin.hash != self.final)

    def on_proposal(self, contest: Rivalry) -> None:
        self._camps = dict(contest.named)
        super().on_proposal(contest)
        self.network.at(self.network.now + 1, partial(self._report_final, contest))

    def holds_back(self, contest: Rivalry, sender: Station, to: Station, message: Message) -> bool:
        if self.final is None:
            return self._camps[sender] != self._camps[to]
        if type(message) is Finals:
            return self.final in message.hashes
        return (type(message) is Reply or type(message) is Advice) and message.block == self.final

    def _report_final(self, contest: Rivalry) -> None:
        """Tempt each camp to catch up on its own block, which forks if the liars have over max-faulty."""
        sends: Sends = []
        for twin in contest.twins:
            camp = [station.key for station, block in self._camps.items() if block == twin.hash]
            sends.append((camp, Finals(contest.height, (twin.hash,), contest.height)))
        for liar in self.liars.values():
            liar.send(sends)


class SnowflakeSplitter(_Splitter):
    """At first only a few small targets get replies, and the liars say red to them alone.

    Once one has finalized, the others' polls go on. Now and then one turns to blue, and from then on it hears
    no vote for red, so blue can only grow.
    """

    margins = (0.1, 0.15, 0.05)

    def quorum(self) -> float:
        rule = Snowflake.from_options(self.job.options)
        return rule.exits[0][0] / rule.k

    def claim(self, contest: Rivalry, asker: Station) -> bytes:
        aims = contest is self.contest and self.final is None and asker in self._targets
        return contest.twins[RED if aims else BLUE].hash

    def on_proposal(self, contest: Rivalry) -> None:
        red = [station for station, block in contest.named.items() if block == contest.twins[RED].hash]
        red.sort(key=lambda station: self.committee.stakes[station.key])
        self._targets = set(red[: max(_LEAST_TARGETS, int(_TARGETS_SHARE * len(red)))])
        super().on_proposal(contest)

    def holds_back(self, contest: Rivalry, sender: Station, to: Station, message: Message) -> bool:
        if type(message) is not Reply or message.height != contest.height:
            return False
        if self.final is None:
            return to not in self._targets
        return message.block == self.final != contest.named[to]
