"""Validators that lie, all in one mind. They see every message as it is sent, and take no time to think.

Whenever a liar is the first proposer that is online, it signs two blocks, red and blue, and gives each to one
camp of honest validators. At other heights the liars name a block that nobody else has. The liars here answer
the polls of Snowflake and ray-async. `bft_liars.py` has those who vote under ray-bft.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from random import Random

from msgspec.structs import replace

from snowray.design.wan.job import RAY_ASYNC, RAY_BFT, WanJob
from snowray.design.wan.ledger import Library, SharedCrypto
from snowray.design.wan.network import NEVER, Network, Station
from snowray.protocol.agreement.ray_async.guiding import guide_of
from snowray.protocol.agreement.ray_async.messages import Advice, Query, Reply, Stance
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import Hashed, hash_block, proposal_text
from snowray.protocol.chain.merkle import History
from snowray.protocol.host import Event, Output, Received, Sends
from snowray.protocol.wire.codec import Message
from snowray.protocol.wire.messages import Block, Blocks, Fetch, Proposal

RED, BLUE = 0, 1


@dataclass
class Rivalry:
    """One height, as the liars see it."""

    height: int
    twins: tuple[Hashed, Hashed]
    proposed: bool
    """Whether honest validators were given the twins."""
    named: dict[Station, bytes] = field(default_factory=dict)
    """The block that each honest validator last named."""
    support: dict[bytes, int] = field(default_factory=dict)
    """The honest stake that names each block."""


class Liars:
    """The equivocator: it tells each validator that the block which that validator names is final."""

    def __init__(
        self,
        job: WanJob,
        committee: Committee,
        network: Network,
        library: Library,
        liars: Sequence[Station],
        honest: Sequence[Station],
        trial: int,
    ) -> None:
        self.job = job
        self.committee = committee
        self.network = network
        self.trial = trial
        self.honest = Random(f"{job.scenario.seed} camps {trial}").sample(honest, len(honest))
        self.liars = {liar.key: liar for liar in liars}
        self._library = library
        self._contests: dict[int, Rivalry] = {}
        self._subtrees: list[Sequence[bytes]] = []
        self._history = History(0, lambda leaf: self._subtrees[leaf - 1])
        network.tap = self.see
        for liar in liars:
            liar.start(_Liar(self))
        if job.rule == RAY_ASYNC:
            network.at(0, self._guide)

    def red_share(self) -> float:
        """Of all the stake: how much of it, all honest, is given the red block."""
        return self.job.cast.share(station.place for station in self.honest) / 2

    def choose_camps(self) -> tuple[list[Station], list[Station]]:
        room = self.red_share() * self.committee.total
        camps: tuple[list[Station], list[Station]] = ([], [])
        for station in self.honest:
            stake = self.committee.stakes[station.key]
            colour = RED if stake / 2 <= room else BLUE
            room -= stake * (colour == RED)
            camps[colour].append(station)
        return camps

    @cached_property
    def camps(self) -> tuple[list[Station], list[Station]]:
        """Those who are given red, and those who are given blue."""
        return self.choose_camps()

    def sign(self, liar: bytes, text: bytes) -> bytes:
        return SharedCrypto(liar, self._library).sign(text)

    def claim(self, contest: Rivalry, asker: Station) -> bytes:
        """The block that the liars name to this validator."""
        return contest.named.get(asker, contest.twins[RED].hash)

    def on_height(self, contest: Rivalry) -> None:
        """A height begins, whoever proposes first."""

    def on_proposal(self, contest: Rivalry) -> None:
        """The camps are chosen, and the twins are about to be sent."""

    def see_final(self, hashed: Hashed) -> None:
        """An honest validator has finalized this block."""

    def begin_height(self, chain: Sequence[Hashed]) -> None:
        """Call with the final blocks, at the start and whenever some honest validator adds one."""
        height, stations = len(chain) + 1, self.network.stations
        if chain:
            self._subtrees.append(self._history.append(chain[-1].hash))
        order = self.committee.proposers(height)
        first = next(order[rank] for rank in range(len(stations)) if stations[order[rank]].side >= 0)
        proposer = self.liars.get(first) or next(iter(self.liars.values()))
        parent = chain[-1].hash if chain else self.committee.terms.chain
        leads = first in self.liars
        time = 1 + ((chain[-1].block.time or 0) if chain else 0) if self.job.rule == RAY_BFT else None
        empty = Block(height, parent, proposer.key, self._history.root, (), bytes(64), time=time)
        twins = (self._forge(empty, RED, leads), self._forge(empty, BLUE, leads))
        self._contests[height] = contest = Rivalry(height, twins, leads)
        self.on_height(contest)
        if leads:
            self.network.at(self.network.now, partial(self._propose, proposer, contest))

    def react(self, peer: bytes, message: Message) -> Message | None:
        """What a liar says to a message."""
        contest = self._contests.get(getattr(message, "height", 0))
        if contest is None:
            return None
        if type(message) is Query:
            asker = self.network.stations[peer]
            block = self.claim(contest, asker) if contest.proposed else contest.twins[BLUE].hash
            return Reply(contest.height, message.poll, Stance.FINAL, block)
        if type(message) is Fetch and contest.proposed:
            return next((Blocks((twin.block,)) for twin in contest.twins if twin.hash == message.block), None)
        return None

    def _forge(self, empty: Block, colour: int, shown: bool) -> Hashed:
        """A valid block of the usual size. One that is never shown is not the height's proposal."""
        scenario = self.job.scenario
        first = 2**63 + (2 * empty.height + colour) * scenario.transactions
        numbers = range(first, first + (scenario.transactions if shown else 1))
        transactions = tuple(number.to_bytes(scenario.transaction_bytes) for number in numbers)
        unsigned = replace(empty, transactions=transactions)
        hashed = hash_block(self.committee.terms.chain, unsigned)
        signature = self.sign(empty.proposer, proposal_text(hashed))
        return hashed._replace(block=replace(unsigned, signature=signature))

    def _propose(self, proposer: Station, contest: Rivalry) -> None:
        sends: Sends = []
        for camp, twin in zip(self.camps, contest.twins, strict=True):
            sends.append(([station.key for station in camp], Proposal(twin.block)))
            for station in camp:
                self._name(contest, station, twin.hash)
        self.on_proposal(contest)
        self._library.hashed(contest.twins[RED].block)
        proposer.send(sends)

    def see(self, sender: Station, peers: Sequence[bytes], message: Message) -> None:
        if (type(message) is Query or type(message) is Reply) and message.block is not None:
            contest = self._contests.get(message.height)
            if contest and contest.named.get(sender) != message.block and sender.key not in self.liars:
                self._name(contest, sender, message.block)

    def _name(self, contest: Rivalry, station: Station, block: bytes) -> None:
        stake, support = self.committee.stakes[station.key], contest.support
        if station in contest.named:
            support[contest.named[station]] -= stake
        contest.named[station] = block
        support[block] = support.get(block, 0) + stake

    def _guide(self) -> None:
        """A liar that guides a slot advises each validator to name what the liars tell it."""
        length = self.committee.terms.slot
        slot = self.network.now // length
        self.network.at((slot + 1) * length, self._guide)
        for contest in list(self._contests.values())[-2:]:
            if contest.proposed and (guide := self.liars.get(guide_of(self.committee, contest.height, slot))):
                guide.send(
                    [((to.key,), Advice(contest.height, slot, self.claim(contest, to))) for to in self.honest]
                )


class Balancer(Liars):
    """Keeps the camps even. While one is clearly ahead, it names the other's block to everyone."""

    _LEAD = 0.05
    """The lead that it puts up with, as a share of all the stake."""

    def claim(self, contest: Rivalry, asker: Station) -> bytes:
        red, blue = (twin.hash for twin in contest.twins)
        lead = (contest.support.get(red, 0) - contest.support.get(blue, 0)) / self.committee.total
        if abs(lead) <= self._LEAD:
            return super().claim(contest, asker)
        return blue if lead > 0 else red


class _Liar:
    def __init__(self, adversary: Liars) -> None:
        self._adversary = adversary

    def step(self, now: int, events: Sequence[Event]) -> Output:
        sends: Sends = []
        for event in events:
            if type(event) is Received and (said := self._adversary.react(event.peer, event.message)):
                sends.append(((event.peer,), said))
        return Output(sends, wake=NEVER)
