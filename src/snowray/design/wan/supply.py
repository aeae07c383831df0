"""How the baseline's blocks are proposed and spread: by ray-async's turns, relay tree and time-outs."""

from collections.abc import Collection
from random import Random

from msgspec.structs import replace

from snowray.design.wan.ledger import Ledger
from snowray.design.wan.network import NEVER
from snowray.protocol.agreement.gauge import Gauge
from snowray.protocol.blocks.turns import is_relayed, relay_children
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import Hashed, proposal_text
from snowray.protocol.chain.signing import Crypto
from snowray.protocol.host import Arriving, Event, LinkUp, Received, Sends, Submit
from snowray.protocol.wire.messages import MAX_RUN, NO_HASH, Block, Blocks, Fetch, Notice, Proposal, encode

_GOSSIP_EVERY = 1_000_000
"""How often a validator asks a random peer for blocks that it has missed."""


class BaselineSupply:
    def __init__(
        self,
        committee: Committee,
        crypto: Crypto,
        ledger: Ledger,
        random: Random,
        linked: Collection[bytes],
        gauge: Gauge,
        now: int,
    ) -> None:
        """`linked` is the validator's own, and changes under us."""
        self.blocks = {final.hashed.hash: final.hashed for final in ledger.final}
        self.first = {hashed.block.height: block for block, hashed in self.blocks.items()}
        """The first block that came for each height."""
        self.namers: dict[bytes, bytes] = {}
        """For a block that we lack, a peer that has it."""
        self.due = now
        """When to call `work`."""
        self._committee = committee
        self._crypto = crypto
        self._ledger = ledger
        self._random = random
        self._linked = linked
        self._gauge = gauge
        self._fetch_at = now + _GOSSIP_EVERY
        self._expected = 0
        """The highest height that a peer is known to have a block of."""
        self._source: bytes | None = None
        self._relinked = False
        self._needed: dict[bytes, int] = {}
        self._work: tuple[int, int, tuple[bytes, ...]] | None = None
        """A height, when we were given transactions for it, and those."""

    def expect(self, now: int, peer: bytes | None, height: int, wait: int | None = None) -> None:
        """A block of this height exists. Fetch it from that peer, unless it comes by itself."""
        self._source = peer or self._source
        if height > self._expected:
            self._expected, self._fetch_at = height, now + (wait or self._gauge.patience // 2)
            self.due = min(self.due, self._fetch_at)

    def need(self, now: int, height: int, block: bytes) -> None:
        if block not in self._needed:
            self._needed[block] = height
            self._fetch_by(now)

    def take(self, now: int, event: Event, sends: Sends) -> None:
        match event:
            case Submit(transactions):
                self._work, self.due = (len(self._ledger.final) + 1, now, tuple(transactions.values())), now
            case Arriving():
                self._fetch_at = max(self._fetch_at, now + self._gauge.turn)
            case LinkUp():
                self._relinked = True
                self._fetch_by(now)
            case Received(_, Proposal(block, relay)):
                if self._add(block) and relay:
                    self._relay(block, sends)
            case Received(_, Notice(height)):
                self.expect(now, None, height, self._gauge.relay_wait)
            case Received(_, Blocks(blocks)):
                for block in blocks:
                    self._add(block)
            case Received(peer, Fetch() as fetch):
                self._serve(peer, fetch, sends)
            case _:
                self.due = now

    def work(self, now: int, sends: Sends) -> None:
        turn = self._propose(now, sends)
        if now >= self._fetch_at:
            self._fetch(now, sends)
        self.due = min(turn, self._fetch_at)

    def _fetch_by(self, time: int) -> None:
        self._fetch_at = min(self._fetch_at, time)
        self.due = min(self.due, time)

    def _add(self, block: Block) -> bool:
        hashed = self._crypto.hash_block(self._committee.terms.chain, block)
        is_new = hashed.hash not in self.blocks
        self.blocks[hashed.hash] = hashed
        self.first.setdefault(block.height, hashed.hash)
        self._needed.pop(hashed.hash, None)
        return is_new

    def _relay(self, block: Block, sends: Sends) -> None:
        silent = self._committee.stakes.keys() - self._linked
        children = relay_children(self._committee, block.proposer, self._crypto.key, silent)
        sends.append((list(children), Proposal(block, relay=True)))

    def _propose(self, now: int, sends: Sends) -> int:
        """After a turn for each linked validator before us. Returns when that is, if it is still to come."""
        if self._work is None or self._work[0] in self.first:
            self._work = None
            return NEVER
        (height, since, transactions), me = self._work, self._crypto.key
        order, rank, turn = self._committee.proposers(height), 0, since
        while order[rank] != me:
            turn += self._gauge.turn * (order[rank] in self._linked)
            rank += 1
        if now < turn:
            return turn
        unsigned = Block(height, self._ledger.tip()[1], me, NO_HASH, transactions, b"")
        hashed = self._crypto.hash_block(self._committee.terms.chain, unsigned)
        block = replace(unsigned, signature=self._crypto.sign(proposal_text(hashed)))
        self._add(block)
        if is_relayed(self._committee, len(encode(Proposal(block)))):
            sends.append((list(self._linked), Notice(height, hashed.hash)))
            self._relay(block, sends)
        else:
            sends.append((list(self._linked), Proposal(block)))
        return NEVER

    def _fetch(self, now: int, sends: Sends) -> None:
        """Ask for what we need or expect. With nothing to decide, ask in case we have missed something."""
        undecided = lacking = len(self._ledger.final) + 1
        while lacking in self.first:
            lacking += 1
        waits = bool(self._needed) or self._expected >= lacking
        self._fetch_at = now + (self._gauge.patience if waits else _GOSSIP_EVERY)
        for block, height in self._needed.items():
            self._ask(self.namers.pop(block, None), Fetch(height, block, height), sends)
        if self._expected >= lacking or (lacking == undecided and self._work is None) or self._relinked:
            self._ask(self._source, Fetch(lacking, None, lacking + MAX_RUN - 1), sends)
        self._source, self._relinked = None, False

    def _ask(self, peer: bytes | None, fetch: Fetch, sends: Sends) -> None:
        if peer in self._linked and peer is not None:
            sends.append(((peer,), fetch))
        elif self._linked:
            sends.append(((self._random.choice(list(self._linked)),), fetch))

    def _serve(self, peer: bytes, fetch: Fetch, sends: Sends) -> None:
        final = self._ledger.final
        found: list[Hashed] = []
        if fetch.block is not None:
            found += filter(None, [self.blocks.get(fetch.block)])
        else:
            for height in range(fetch.height, fetch.until + 1):
                if height not in self.first:
                    break
                found.append(
                    final[height - 1].hashed if height <= len(final) else self.blocks[self.first[height]]
                )
        if found:
            sends.append(((peer,), Blocks(tuple(hashed.block for hashed in found))))
