"""The views after view 0: sending reports, leading a view, and taking a leader's block."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from snowray.protocol.agreement.ray_bft.ballot import Allowance, Ballot, allowance, is_true
from snowray.protocol.agreement.ray_bft.messages import Lead, Report, lead_text
from snowray.protocol.blocks.slate import Slate
from snowray.protocol.blocks.turns import is_relayed, relay_ancestors, relay_children
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import Hashed
from snowray.protocol.context import Context
from snowray.protocol.timers import Timer
from snowray.protocol.wire.messages import encode

_LEADS_KEPT = 8
_FETCHED_AT_ONCE = 8


def leader_of(committee: Committee, height: int, view: int) -> bytes:
    return committee.drawn(b"leader", height, view)


def block_time(context: Context, now: int) -> int:
    return max(context.wall(now) // 1000, context.chain.tip_time + 1)


class Leading:
    def __init__(
        self,
        context: Context,
        slate: Slate,
        ballot: Ballot,
        would_prevote: Callable[[int, Hashed, Sequence[Report]], bool],
    ) -> None:
        self.block: bytes | None = None
        """This view's block, once its reports have justified it."""
        self.reports: Sequence[Report] = ()
        """Those that came with it."""
        self.has_failed = False
        """Whether this view's leader has signed a block that its reports do not justify."""
        self._context = context
        self._slate = slate
        self._ballot = ballot
        self._committee = context.chain.committee
        self._would_prevote = would_prevote
        self._leads: dict[int, tuple[Lead, Hashed]] = {}
        """The first that each view's leader has signed, for this view and later ones."""
        self._gathered: dict[bytes, Report] = {}
        """Each member's first true report for the latest view that we lead, or its final one."""
        self._unchecked: dict[bytes, Report] = {}
        self._judged: tuple[list[Report], Allowance] | None = None
        """The last reports that were judged. That can take time in the square of their number."""
        self._own: Lead | None = None
        self._served: dict[bytes, int] = {}
        self._entered_at = self._report_at = 0

    def enter(self, now: int) -> None:
        view = self._ballot.view
        self.block, self.reports, self.has_failed = None, (), False
        self._leads = {later: lead for later, lead in self._leads.items() if later >= view}
        self._own, self._served = None, {}
        self._entered_at = self._report_at = now

    def pushers(self) -> list[bytes]:
        """Those from whom this view's block may be on its way."""
        leader = leader_of(self._committee, self._ballot.height, self._ballot.view)
        return [leader, *relay_ancestors(self._committee, leader, self._context.me)]

    def on_final(self, member: bytes, block: bytes, signature: bytes) -> None:
        """Its signature is checked only if we come to lead."""
        if (kept := self._gathered.get(member)) is None or kept.final is None:
            self._unchecked[member] = Report(self._ballot.height, 0, member, None, None, 0, block, signature)

    def on_report(self, now: int, member: bytes, report: Report) -> None:
        """A report that comes before its view is kept. One that comes again means that our block was lost."""
        context, ballot, kept = self._context, self._ballot, self._gathered.get(member)
        if report.key != member or report.final is not None or report.view < max(1, ballot.view):
            return
        if kept is None or (kept.final is None and kept.view < report.view):
            if leader_of(self._committee, ballot.height, report.view) == context.me:
                self._gather(report)
        elif report.view == ballot.view and self._own is not None and now >= self._served.get(member, now):
            self._served[member] = now + context.slot
            context.send(member, self._own)

    def _gather(self, report: Report) -> None:
        if is_true(self._committee, self._ballot.height, report.view, report, self._context.crypto.verify):
            self._gathered[report.key] = report

    def on_lead(self, lead: Lead) -> None:
        """One that comes before its view is kept. Those of the latest views give way."""
        context, committee = self._context, self._committee
        if lead.view < self._ballot.view or lead.view in self._leads:
            return
        hashed = context.crypto.hash_block(context.chain.id, lead.block)
        text = lead_text(context.chain.id, committee.number, lead, hashed.hash)
        if context.crypto.verify(leader_of(committee, lead.height, lead.view), lead.signature, text):
            self._leads[lead.view] = (lead, hashed)
            if len(self._leads) > _LEADS_KEPT:
                del self._leads[max(self._leads)]

    def advance(self, now: int, leader: bytes, view_time: int) -> None:
        context, ballot = self._context, self._ballot
        if leader == context.me and self.block is None and ballot.may_prevote:
            self._lead(now)
        if self.block is None and not self.has_failed and ballot.view in self._leads:
            self._take(leader, *self._leads[ballot.view])
        if ballot.view in self._leads or leader == context.me:
            return
        if not context.timers.wait(Timer.REPEAT, now, self._report_at):
            is_first = self._report_at == self._entered_at
            # A lying relay can trickle bytes, so after a while only the leader's own put the report off.
            pushers = self.pushers() if now < self._entered_at + context.relay_wait else [leader]
            if is_first or not context.awaits_arrival(now, pushers, self._entered_at):
                context.send(leader, ballot.report())
            self._report_at = now + min(2 * view_time // 3, context.slot)
            context.timers.set(Timer.REPEAT, self._report_at)

    def _take(self, leader: bytes, lead: Lead, hashed: Hashed) -> None:
        if not self._ballot.check_lead(hashed.hash, lead.reports):
            self.has_failed = True
            return
        self.block, self.reports = hashed.hash, lead.reports
        self._slate.supply.offer(hashed)
        if lead.relay:
            self._relay(leader, lead)

    def _relay(self, leader: bytes, lead: Lead) -> None:
        """We also stand in for each child that has said nothing of a later view."""
        context, committee, silent = self._context, self._committee, self._context.links.silent
        mute = silent | (committee.stakes.keys() - self._ballot.tally.wants.keys())
        children = (
            one for some in (silent, mute) for one in relay_children(committee, leader, context.me, some)
        )
        context.multicast(list(dict.fromkeys(children)), lead)

    def _lead(self, now: int) -> None:
        """A new block by preference, or else a reported one that we have and would prevote."""
        context, ballot, committee, slate = self._context, self._ballot, self._committee, self._slate
        if (own := self._gathered.get(context.me)) is None or own.view != ballot.view:
            self._gather(ballot.report())
        while self._unchecked:
            self._gather(self._unchecked.popitem()[1])
        reports = [one for one in self._gathered.values() if one.view == ballot.view or one.final is not None]
        if not committee.can_move(committee.stake(one.key for one in reports)):
            return
        if self._judged is None or self._judged[0] != reports:
            self._judged = (reports, allowance(committee, reports))
        free, bound = self._judged[1]
        # Refusals clear the pool, but not old blocks, so leaders must stop borrowing what only they accept.
        if committee.can_move(free) and (
            new := slate.make_block(block_time(context, now), borrowing=ballot.view == 1)
        ):
            self._publish(new, reports)
            return
        justified = [block for block, stake in bound.items() if committee.can_move(free + stake)]
        for hashed in filter(None, map(slate.candidates.blocks.get, justified)):
            if self._would_prevote(now, hashed, reports):
                self._publish(hashed, reports)
                return
        self._fetch(now, [block for block in justified if block not in slate.candidates.blocks], reports)

    def _fetch(self, now: int, blocks: list[bytes], reports: Sequence[Report]) -> None:
        """Liars can report any number of blocks that do not exist, so a few are sought at a time, in turn."""
        if len(blocks) > _FETCHED_AT_ONCE:
            period = min(self._context.gauge.patience, self._context.slot)
            start = (now - self._entered_at) // period * _FETCHED_AT_ONCE % len(blocks)
            blocks = (blocks[start:] + blocks[:start])[:_FETCHED_AT_ONCE]
        for block in blocks:
            self._slate.fetch(now, block, [one.key for one in reports if one.block == block])

    def _publish(self, hashed: Hashed, reports: Sequence[Report]) -> None:
        context, committee = self._context, self._committee
        lead = Lead(self._ballot.view, hashed.block, tuple(reports), b"")
        signature = context.crypto.sign(lead_text(context.chain.id, committee.number, lead, hashed.hash))
        lead = self._own = replace(lead, signature=signature)
        if is_relayed(committee, len(encode(lead))):
            lead = replace(lead, relay=True)
        else:
            context.multicast(context.links.members(), lead)
        self._leads[lead.view] = (lead, hashed)
