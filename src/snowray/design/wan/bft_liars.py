"""The liars against `ray-bft`. Each tells every honest validator its own story, and all tell it the same one.

Besides their votes, they send false reports to each honest leader, and give each camp its own block in a
view that they lead. They date every vote as early as they like, and see whom each sample draws. None of them
knows whether it has enough stake to succeed.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from msgspec.structs import replace

from snowray.design.wan.adversaries import BLUE, RED, Liars, Rivalry
from snowray.design.wan.network import Station
from snowray.design.wan.splitters import Scheduler
from snowray.protocol.agreement.ray_bft.ballot import allowance
from snowray.protocol.agreement.ray_bft.leading import leader_of
from snowray.protocol.agreement.ray_bft.messages import (
    Answer,
    Ask,
    Lead,
    Report,
    Vote,
    lead_text,
    report_text,
)
from snowray.protocol.chain.digests import Hashed
from snowray.protocol.host import Sends
from snowray.protocol.wire.codec import Message

PHANTOM = b"\xff" * 32
"""The hash of a block that nobody has."""
_OLD = 2**40
"""An age at which a vote counts in any sample."""

Claims = tuple[Vote | None, Vote | None, int]
"""What a report says: its precommit, its prevote, and the last view with a prevote for another block."""


@dataclass
class Siege:
    """What the liars have heard and said at one height."""

    contest: Rivalry
    heard: dict[Station, Answer] = field(default_factory=dict)
    told: dict[Station, Answer] = field(default_factory=dict)
    stale: dict[Station, None] = field(default_factory=dict)
    """Those whose story must be looked at again."""
    drawn: set[Station] = field(default_factory=set)
    """Those whom a sample has drawn."""
    reports: dict[int, dict[bytes, Report]] = field(default_factory=dict)
    """For each view that somebody wants. Honest reports are here only if a liar leads it."""
    led: set[tuple[int, int]] = field(default_factory=set)
    """The views and camps that have been given a block."""
    final: bytes | None = None
    """The first block that an honest validator finalized."""

    def prevote(self, station: Station) -> Vote | None:
        return self.heard[station].prevote if station in self.heard else None


class BftLiars(Liars, ABC):
    @abstractmethod
    def story(self, siege: Siege, station: Station) -> Answer | None:
        """What every liar now says to this validator."""

    @abstractmethod
    def false_report(self, siege: Siege, view: int) -> Claims:
        """For an honest leader."""

    def led_block(self, siege: Siege, view: int, camp: int) -> Hashed:
        """The colours swap in each view, so that precommits for both pile up."""
        return siege.contest.twins[(camp + view) % 2]

    @cached_property
    def _sieges(self) -> dict[int, Siege]:
        return {}

    def choose_camps(self) -> tuple[list[Station], list[Station]]:
        """Red has half of the honest stake, or more if that makes it a quorum with the liars."""
        committee, red, stake = self.committee, 0, 0
        lying = committee.stake(self.liars)
        honest = committee.stake(station.key for station in self.honest)
        for station in self.honest[:-1]:
            own = committee.stakes[station.key]
            if red and committee.can_move(stake + lying) and 2 * stake + own > honest:
                break
            red, stake = red + 1, stake + own
        return self.honest[:red], self.honest[red:]

    @cached_property
    def reds(self) -> frozenset[Station]:
        return frozenset(self.camps[RED])

    def on_height(self, contest: Rivalry) -> None:
        self._sieges[contest.height] = Siege(contest)
        self._sieges.pop(contest.height - 3, None)

    def see_final(self, hashed: Hashed) -> None:
        siege = self._sieges.get(hashed.block.height)
        if siege is not None and siege.final is None:
            siege.final = hashed.hash
            self._reconsider(siege, self.honest)
        super().see_final(hashed)

    def see(self, sender: Station, peers: Sequence[bytes], message: Message) -> None:
        if sender.key in self.liars or (siege := self._sieges.get(getattr(message, "height", 0))) is None:
            return
        if type(message) is Answer and message.final is None:
            siege.heard[sender] = message
            self._reconsider(siege, [sender])
            if message.wants and message.wants not in siege.reports:
                self._report(siege, message.wants)
        elif type(message) is Report and peers[0] in self.liars and message.view in siege.reports:
            siege.reports[message.view][sender.key] = message
            self._lead(siege, message.view)
        elif type(message) is Ask:
            drawn = [self.network.stations[peer] for peer in peers if peer not in self.liars]
            siege.drawn.update(drawn)
            self._reconsider(siege, drawn)

    def react(self, peer: bytes, message: Message) -> Message | None:
        if type(message) is Ask and (siege := self._sieges.get(message.height)) is not None:
            return self._dated(self.story(siege, self.network.stations[peer]))
        return super().react(peer, message)

    def _dated(self, answer: Answer | None) -> Answer | None:
        if answer is None or not self.committee.terms.sampling:
            return answer
        return replace(answer, prevote_age=_OLD, precommit_age=_OLD)

    def _reconsider(self, siege: Siege, stations: Iterable[Station]) -> None:
        if not siege.stale:
            self.network.at(self.network.now, partial(self._tell, siege))
        siege.stale.update(dict.fromkeys(stations))

    def _tell(self, siege: Siege) -> None:
        audiences: defaultdict[Answer, list[bytes]] = defaultdict(list)
        for station in siege.stale:
            story = self._dated(self.story(siege, station))
            if story is not None and story != siege.told.get(station):
                siege.told[station] = story
                audiences[story].append(station.key)
        siege.stale = {}
        sends: Sends = [(peers, story) for story, peers in audiences.items()]
        for liar in self.liars.values() if sends else ():
            liar.send(sends)

    def leads(self, siege: Siege, view: int) -> bool:
        """Whether the liars chose this view's blocks."""
        contest = siege.contest
        return leader_of(self.committee, contest.height, view) in self.liars if view else contest.proposed

    def _report(self, siege: Siege, view: int) -> None:
        """They report ahead of everyone else, as soon as somebody wants the view."""
        committee, height, ours = self.committee, siege.contest.height, self.leads(siege, view)
        claims = voiding(view) if ours else self.false_report(siege, view)
        siege.reports[view] = {}
        for key, liar in self.liars.items():
            report = Report(height, view, key, *claims, None, b"")
            signature = self.sign(key, report_text(committee.terms.chain, committee.number, report))
            siege.reports[view][key] = report = replace(report, signature=signature)
            if not ours:
                liar.send([((leader_of(committee, height, view),), report)])

    def _lead(self, siege: Siege, view: int) -> None:
        """Each camp gets its block as soon as the reports justify it, and nothing until then."""
        committee, reports = self.committee, tuple(siege.reports[view].values())
        camps = [camp for camp in (RED, BLUE) if (view, camp) not in siege.led]
        if not camps or not committee.can_move(committee.stake(siege.reports[view])):
            return
        free, bound = allowance(committee, reports)
        leader = leader_of(committee, siege.contest.height, view)
        for camp in camps:
            hashed = self.led_block(siege, view, camp)
            if committee.can_move(free + bound.get(hashed.hash, 0)):
                siege.led.add((view, camp))
                lead = Lead(view, hashed.block, reports, b"")
                text = lead_text(committee.terms.chain, committee.number, lead, hashed.hash)
                lead = replace(lead, signature=self.sign(leader, text))
                self.liars[leader].send([([station.key for station in self.camps[camp]], lead)])


def voiding(view: int) -> Claims:
    """A report that allows any block, and counts against every earlier precommit."""
    return None, Vote(view, PHANTOM), view


class BftEquivocator(BftLiars):
    """Tells each validator that the block which it prevoted is final. That counts as both votes."""

    def story(self, siege: Siege, station: Station) -> Answer | None:
        contest, vote = siege.contest, siege.prevote(station)
        if not contest.proposed:
            return Answer(contest.height, final=PHANTOM)
        return None if vote is None else Answer(contest.height, final=vote.block)

    def false_report(self, siege: Siege, view: int) -> Claims:
        return Vote(view, siege.contest.twins[view % 2].hash), None, 0


class BftBalancer(BftLiars):
    """Keeps every view from ending well, and leaves precommits that the next must get past.

    It votes with the weaker camp. In the stronger, it helps one validator to precommit and on to the next
    view, and then leaves it alone. Once a block is final after all, it backs everyone who prevoted another.
    """

    def story(self, siege: Siege, station: Station) -> Answer | None:
        height, vote = siege.contest.height, siege.prevote(station)
        if vote is None or vote.block == siege.final:
            return None
        is_ours, red = self.leads(siege, vote.view), self.camps[RED]
        if siege.final is not None or (is_ours and station not in self.reds):
            return Answer(height, 0, vote, vote)
        if red and station is red[vote.view % len(red)]:
            return Answer(height, vote.view + 1 if siege.heard[station].precommit == vote else 0, vote)
        stray = Vote(vote.view, PHANTOM)
        return None if is_ours else Answer(height, 0, stray, stray)

    def false_report(self, siege: Siege, view: int) -> Claims:
        """A precommit that nothing can void, for a block that the leader will look for in vain."""
        return Vote(view, PHANTOM), None, 0


class BftSplitter(BftLiars, Scheduler):
    """Lets one small target finalize red, and then tries to have the others finalize a new block.

    It keeps the camps apart, helps red to precommit, and gives its own precommits to the target alone. On a
    chain that samples it helps a validator only once a sample has drawn it, or it is late, so that samples
    find more votes than there were. Then it cuts off all who are final, holds back the reports that name
    their block, and reports what would void the precommits for it.
    """

    @cached_property
    def _target(self) -> Station:
        return min(self.camps[RED] or self.honest, key=lambda station: self.committee.stakes[station.key])

    def story(self, siege: Siege, station: Station) -> Answer | None:
        height, vote = siege.contest.height, siege.prevote(station)
        if vote is None:
            return None
        heard = siege.heard[station]
        if siege.final is not None:
            backed = vote if vote.view and vote.block != siege.final else None
            return Answer(height, max(1, heard.wants), backed, backed)
        if station is self._target:
            return Answer(height, 0, vote, vote)
        is_due = not self.committee.terms.sampling or heard.late or station in siege.drawn
        return Answer(height, 0, vote) if is_due and station in self.reds else None

    def false_report(self, siege: Siege, view: int) -> Claims:
        return voiding(view)

    def led_block(self, siege: Siege, view: int, camp: int) -> Hashed:
        return next(twin for twin in reversed(siege.contest.twins) if twin.hash != siege.final)

    def holds_back(self, contest: Rivalry, sender: Station, to: Station, message: Message) -> bool:
        if self.final is None:
            return (sender in self.reds) != (to in self.reds)
        if type(message) is Report:
            return message.precommit is not None and message.precommit.block == self.final
        return getattr(sender.machine, "height", 0) > contest.height
