"""One undecided height, as far as blocks go: whether there is work, whose turn it is, and making a block."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from snowray.protocol.blocks.supply import Supply
from snowray.protocol.blocks.turns import Turns
from snowray.protocol.chain.digests import Hashed, proposal_text
from snowray.protocol.context import Context
from snowray.protocol.pool.pool import Pool
from snowray.protocol.timers import Timer
from snowray.protocol.wire.messages import Block, Fetch, Notice, Nudge


class Slate:
    """The rule sets `backed`, `leader` and `abstaining`, and may set `nudged`."""

    def __init__(self, context: Context, pool: Pool, *, voting: bool) -> None:
        self.height = context.chain.tip + 1
        self.voting = voting
        self.supply = Supply(context, pool, self.height)
        self.candidates = self.supply.candidates
        self.turns: Turns | None = None
        self.began: int | None = None
        """When we first knew of work."""
        self.behind_since: int | None = None
        """When we first knew that a block is final here. Only health reads it."""
        self.nudged = False
        """Whether a peer is known to need this height decided."""
        self.backed: bytes | None = None
        """The candidate that we are voting for. While there is one, no turn ends."""
        self.leader: bytes | None = None
        """The one member whose block is awaited, once turns are over."""
        self.abstaining: set[bytes] = set()
        """Those who will not use their turns at this height."""
        self._context = context
        self._pool = pool

    def advance(self, now: int) -> None:
        if self.began is None:
            if self._has_work():
                self.began, self.turns = now, Turns(self._context, self.height, now, self._takes_its_turn)
                for proposer in self.supply.notices:
                    self.turns.await_relay(proposer)
        elif not self.voting and not self._has_work():
            self.began = self.turns = None
        if self.turns is not None and self.backed is None and self.leader is None:
            self.turns.advance(now)

    def note_behind(self, now: int) -> None:
        if self.behind_since is None:
            self.behind_since = now

    def share_work(self, now: int) -> None:
        """If a turn has passed in silence, tell everyone that there is work, and count the turns afresh.

        Others may know of none, and proposers whose clocks are a turn apart would propose at the same time.
        Where slots are short it does so before the turn is over, so that the fresh one ends within a slot.
        """
        context = self._context
        if self.began is None or self.turns is None or self.nudged or self.candidates.blocks:
            return
        due = self.began + max(context.slot // 4, context.gauge.patience // 2)
        if self.turns.timed_out or not (self.supply.notices or context.timers.wait(Timer.TURN, now, due)):
            context.multicast(context.links.members(), Nudge(self.height))
            self.nudged, self.turns = True, Turns(context, self.height, now, self._takes_its_turn)
            context.timers.set(Timer.AGAIN, now)

    def _has_work(self) -> bool:
        """A new set decides a height at once, so that those who have left can go.

        A block that we refuse is work too: those who back it can only turn if there is another.
        """
        pending = self._pool or self._pool.change or self._context.chain.has_new_set
        return bool(pending or self.candidates.blocks or self.candidates.refused or self.nudged)

    def _can_propose(self, member: bytes) -> bool:
        links = self._context.links
        return (
            self.voting
            if member == self._context.me
            else not (member in links.silent or member in links.quiet)
        )

    def _takes_its_turn(self, member: bytes) -> bool:
        return member not in self.abstaining and self._can_propose(member)

    def _first_proposer(self, height: int) -> bytes | None:
        committee = self._context.chain.committee
        order = committee.proposers(height)
        members = (order[rank] for rank in range(len(committee.keys)))
        return next(
            filter(self._takes_its_turn if height == self.height else self._can_propose, members), None
        )

    def awaited(self) -> list[bytes]:
        """The proposers whose blocks may be on their way to us."""
        if self.leader is not None:
            return [self.leader]
        if self.turns is not None:
            return list(self.turns.opened)[-4:]
        first = self._first_proposer(self.height)
        return [] if first is None else [first]

    def next_proposer(self) -> bytes | None:
        """The awaited proposer or, once this height has a block, the first of the next."""
        if self.backed is not None or self.turns is None:
            return self._first_proposer(self.height + 1)
        if not self.voting and self.turns.current not in self._context.links:
            # Its turns have run out on a member that it has no link to, and any other will do.
            return self._first_proposer(self.height)
        return self.leader or self.turns.current

    @property
    def is_our_turn(self) -> bool:
        return self.turns is not None and self._context.me in self.turns.opened

    def in_turn(self) -> Iterator[Hashed]:
        """The accepted blocks whose proposers' turns have come."""
        opened = () if self.turns is None else self.turns.opened
        return (one for one in self.candidates.accepted.values() if one.block.proposer in opened)

    def on_notice(self, now: int, member: bytes, notice: Notice) -> None:
        if self.supply.on_notice(now, member, notice) and self.turns is not None:
            self.turns.await_relay(member)

    def make_block(self, time: int | None = None, *, borrowing: bool = True) -> Hashed | None:
        """A signed block of our own, or None while a new set lacks the old one's seal.

        With nothing of our own, `borrowing` takes up the contents of a block that came ahead of its turn.
        """
        context, chain = self._context, self._context.chain
        handover, terms = chain.handover(), chain.committee.terms
        if chain.previous is not None and handover is None:
            return None
        transactions = self._pool.next_block(terms.block_bytes, terms.block_transactions)
        change = self._pool.change
        if borrowing and not transactions and change is None and self.candidates.accepted:
            early = next(iter(self.candidates.accepted.values())).block
            transactions, change = early.transactions, early.change
        witnesses = () if handover is None else handover.signatures
        place = (self.height, chain.tip_hash, context.me, chain.history.root)
        block = Block(*place, transactions, b"", change, witnesses, time=time)
        hashed = context.crypto.hash_block(chain.id, block)
        hashed = hashed._replace(block=replace(block, signature=context.crypto.sign(proposal_text(hashed))))
        self.supply.adopt(hashed)
        return hashed

    def fetch(self, now: int, block: bytes, holders: Collection[bytes] | None = None) -> None:
        """Ask one of those who have it, or by default who name it.

        A vote can overtake the proposal that it names, so the first block of a height is given time.
        """
        context = self._context
        grace = min(context.gauge.patience, context.slot) // 2 if self.backed is None else 0
        peers = self.candidates.namers(block) if holders is None else holders
        if (peer := self.supply.source(now, block, peers, self.awaited(), grace)) is not None:
            context.send(peer, Fetch(self.height, block, self.height))
