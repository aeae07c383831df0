"""How what is pending reaches proposers: it goes to the one whose turn is next, and to no peer twice.

A proposer may get the later of two transactions without the earlier: that one was lost, or was passed over
for a block that then lost. So an ordered pool sends each with its link, and the proposer holds it back.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from hashlib import sha256

from snowray.protocol.blocks.slate import Slate
from snowray.protocol.chain.committee import random_below
from snowray.protocol.chain.digests import change_text, transaction_ids
from snowray.protocol.chain.signing import change_problem, weak_member
from snowray.protocol.context import Context
from snowray.protocol.host import Inquiry, Judged, Refusal, Submit, SubmitChange
from snowray.protocol.pool.holding import Holding, Run, runs_of
from snowray.protocol.pool.pool import POOL_BYTES, Pool, block_sized, has_room, room_for
from snowray.protocol.wire.messages import (
    MAX_BLOCK_TRANSACTIONS,
    MAX_RUN,
    MAX_TRANSACTION_BYTES,
    Change,
    Offer,
    Ordered,
    Transactions,
    Want,
)


class Forwarder:
    def __init__(self, context: Context, pool: Pool) -> None:
        self._context = context
        self._pool = pool
        self._change_id = b""
        self._change_sent_to: set[bytes] = set()
        self._last_round: tuple[object, ...] = ()
        """What the last offer was made for. Nothing more is sent until that changes, or more is submitted."""
        self._proposed: tuple[bytes | None, frozenset[bytes]] = (None, frozenset())
        self._oldest: list[bytes] = []
        self._wanted: set[bytes] = set()
        """What we have asked for in this slot, so that two who offer it do not both send it."""
        self._holding = Holding()
        self._unjudged: dict[bytes, bytes | None] = {}
        """With their links."""
        self._unjudged_room: Counter[bytes] = Counter()
        """For each peer, the room that its transactions take while they wait for the application."""

    def submit(self, event: Submit) -> Refusal | None:
        sent, ids = event.transactions, self._pool.known(event.transactions)
        known = {id: data for id, data in sent.items() if id in ids} if ids else {}
        new = self._new(sent)
        if not self._pool.add_own(known | new if known else new):
            return Refusal(event, "the pool is full, and took none of this request. Try again", full=True)
        self._last_round = ()
        self._release(new)
        return None

    def submit_change(self, event: SubmitChange) -> Refusal | None:
        problem = change_problem(self._context.chain.committee, event.change, self._context.crypto.verify)
        if problem := problem or weak_member(event.change):
            return Refusal(event, problem)
        self._keep(event.change)
        return None

    def _keep(self, change: Change) -> None:
        self._pool.change, self._change_id = change, sha256(change_text(change)).digest()
        self._change_sent_to, self._last_round = set(), ()

    def on_transactions(self, peer: bytes, message: Transactions | Ordered) -> None:
        """What a slow application has no room for is dropped. The peer keeps it, and offers it again."""
        sent = dict(zip(transaction_ids(message.transactions), message.transactions, strict=True))
        run = Run(peer, message.after if isinstance(message, Ordered) else None, sent)
        if not self._context.judging:
            self._admit(run)
            return
        new = {id: data for id, data in self._new(sent).items() if id not in self._unjudged}
        if new and has_room(self._unjudged_room, peer, room := room_for(new)):
            self._unjudged_room[peer] += room
            self._unjudged.update(dict.fromkeys(new) | run.links(new))
            self._context.post.inquiries.append(Inquiry(list(new), list(new.values()), peer=peer))

    def on_judged(self, event: Judged) -> None:
        inquiry, refusals = event.inquiry, event.refusals
        asked = dict(zip(inquiry.ids, inquiry.transactions, strict=True))
        links = {id: after for id in asked if (after := self._unjudged.pop(id, None))}
        self._unjudged_room -= Counter({inquiry.peer: room_for(asked)})
        if inquiry.peer in self._context.links:
            self._context.tell_refused([inquiry.peer], event)
        places = enumerate(asked.items())
        passed = {id: data for place, (id, data) in places if place not in refusals}
        for run in runs_of(inquiry.peer, passed, links):
            self._admit(run)

    def _new(self, transactions: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
        """Those that are neither in the pool nor final, which is nearly always all of them."""
        ids = self._pool.unknown(transactions)
        final = self._context.chain.final_among(ids)
        if len(ids) == len(transactions) and not final:
            return dict(transactions)
        return {id: transactions[id] for id in ids if id not in final}

    def _is_ready(self, run: Run) -> bool:
        after = run.after
        return after is None or after in self._pool or bool(self._context.chain.final_among([after]))

    def _admit(self, run: Run) -> None:
        if self._is_ready(run) and not self._holding.has(run.peer, run.after):
            self._take(run)
            self._release(run.transactions)
        else:
            self._holding.hold(run)

    def _release(self, ids: Collection[bytes]) -> None:
        ready = self._holding.release(ids)
        for run in ready:
            # A full pool may have dropped what it waited for.
            if self._is_ready(run):
                self._take(run)
                ready += self._holding.release(run.transactions)

    def _take(self, run: Run) -> None:
        """A guest may reach no proposer but us, so we pass its transactions on as our own clients'."""
        self._holding.forget(run)
        new = self._new(run.transactions)
        links = run.links(new)
        if run.peer in self._context.links.guests and self._pool.add_own(new, POOL_BYTES // 2, links):
            self._last_round = ()
        else:
            self._pool.add(run.peer, new, links)

    def on_final(self, ids: Collection[bytes]) -> None:
        self._pool.remove(ids)
        self._release(ids)

    def forget(self, peer: bytes) -> None:
        """What a link has lost would hold up all that follows it."""
        if self._pool.ordered:
            self._pool.offer_again(peer)
            self._last_round = ()

    def on_change(self, peer: bytes, change: Change) -> None:
        if self._pool.change is None and self.submit_change(SubmitChange(change)) is None:
            self._change_sent_to.add(peer)

    def on_offer(self, peer: bytes, offer: Offer) -> None:
        lacking = [
            id for id in offer.ids if not (id in self._pool or id in self._wanted or id in self._unjudged)
        ]
        final = self._context.chain.final_among(lacking)
        has_change = self._pool.change is not None
        if ids := [id for id in lacking if id not in final and not (has_change and id == self._change_id)]:
            self._context.send(peer, Want(tuple(ids)))
            if len(self._wanted) < MAX_BLOCK_TRANSACTIONS:
                self._wanted.update(ids)

    def on_want(self, peer: bytes, want: Want) -> None:
        if self._pool.change is not None and self._change_id in want.ids:
            self._context.send(peer, self._pool.change)
        self._send(peer, self._pool.wanted(peer, want.ids))

    def _send(self, peer: bytes, transactions: Mapping[bytes, bytes]) -> None:
        """In small parts, so that on a slow link the first can be proposed while the rest still travels."""
        for first_link, run in self._pool.runs(transactions):
            after = first_link
            for part in block_sized(run, MAX_TRANSACTION_BYTES):
                self._context.send(peer, Transactions(part) if after is None else Ordered(after, part))
                after = after and transaction_ids(part[-1:])[0]

    def _targets(self, slate: Slate) -> list[bytes]:
        context, proposer = self._context, slate.next_proposer()
        if proposer is not None and proposer in context.links:
            return [proposer]
        # A follower may be linked to other followers alone.
        return [] if slate.voting else list(context.links.guests)

    def advance(self, slate: Slate) -> None:
        pool, block = self._pool, slate.backed
        if not pool.has_own and pool.change is None:
            return
        targets = self._targets(slate)
        if self._last_round == (slate.height, block, targets):
            return
        self._last_round = (slate.height, block, targets)
        if targets and self._proposed[0] != block:
            if pool.ordered and any(map(pool.__contains__, self._proposed[1])):
                # What was passed over for that block must go ahead of the rest after all.
                pool.offer_again()
            self._proposed = (block, frozenset(slate.candidates.blocks[block].ids if block else ()))
        for peer in targets:
            self._send(peer, pool.unoffered(peer, self._proposed[1]))
            if pool.change is not None and block is None and peer not in self._change_sent_to:
                self._change_sent_to.add(peer)
                self._context.send(peer, pool.change)

    def repair(self, slate: Slate) -> None:
        """Once a slot: offer the ids of what has waited a whole one, in case it was lost or dropped."""
        self._wanted.clear()
        self._holding.tidy()
        oldest = self._pool.next_ids(MAX_RUN - 1) + ([self._change_id] if self._pool.change else [])
        stale, self._oldest = tuple(filter(set(self._oldest).__contains__, oldest)), oldest
        if stale and self._pool.ordered:
            self._pool.offer_again()
            self._last_round = ()
        if stale and (members := self._context.links.members() or list(self._context.links.guests)):
            # The awaited proposer may be a liar, or gone for good.
            anyone = members[random_below(len(members), self._context.random_bits)]
            self._context.multicast(list(dict.fromkeys([*self._targets(slate), anyone])), Offer(stale))
