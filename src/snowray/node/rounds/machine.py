"""The validator: messages and ticks in; what to persist, send and apply out.

The caller gives any number of inputs and then calls `ready`. It makes the output's `vote` and `final`
durable, in one transaction, before it sends or applies any of it and before it gives another input.
If it cannot, it stops. While `busy`, it calls `tick` at the start of every round.
"""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, Protocol

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from snowray.finality.rules.ray import Ray
from snowray.node.rounds.ballot import Ballot, PollRecord
from snowray.node.rounds.blocks import (
    Hashed,
    hash_block,
    is_well_formed,
    payload_bytes,
    sign_block,
    transaction_ids,
)
from snowray.node.rounds.candidates import Candidates
from snowray.node.rounds.catchup import Fetcher, Reports, by_block
from snowray.node.rounds.committee import Committee
from snowray.node.rounds.messages import (
    MAX_BLOCK_BYTES,
    MAX_BLOCK_TRANSACTIONS,
    MAX_RUN,
    Block,
    Blocks,
    Fetch,
    Finals,
    Message,
    Query,
    Transactions,
)
from snowray.node.rounds.poll import RandomBits
from snowray.node.rounds.pool import Pool, block_sized

EARLY_QUERIES = 16
"""The queries from each peer that can wait for their round."""
# The ticks for which a sign that peers are at work keeps an idle validator asking.
_ROUSED_TICKS = 3


class Vote(NamedTuple):
    """The last answer fixed, and the block that it names."""

    query: Query
    block: Hashed | None


class Storage(Protocol):
    """Reads of what earlier outputs made durable."""

    def tip(self) -> tuple[int, bytes]:
        """The height and hash of the last final block, or 0 and the chain's id."""

    def vote(self) -> Vote | None: ...

    def hashes(self, first: int, limit: int) -> Sequence[bytes]: ...

    def blocks(self, first: int) -> Iterator[Block]: ...

    def locate(self, ids: Sequence[bytes]) -> Mapping[bytes, tuple[int, int]]:
        """The height and index of those transactions that are final."""


@dataclass
class Output:
    vote: Vote | None = None
    final: list[Hashed] = field(default_factory=list)
    send: list[tuple[int | None, Message]] = field(default_factory=list)
    """Each message with its peer, or None for all peers. Any may be lost."""
    polls: list[PollRecord] = field(default_factory=list)


class Machine:
    def __init__(
        self, committee: Committee, me: int, key: Ed25519PrivateKey, storage: Storage, random_bits: RandomBits
    ) -> None:
        self.rule = Ray(committee.certificate)
        self.pool = Pool(len(committee.stakes), me)
        self.heard: Collection[int] | None = None
        """The validators that the last poll heard in time."""
        self._committee = committee
        self._me = me
        self._key = key
        self._storage = storage
        self._random_bits = random_bits
        self._reports = Reports(committee)
        self._fetcher = Fetcher()
        self._early: list[deque[Query]] = [deque(maxlen=EARLY_QUERIES) for _ in committee.stakes]
        self._next_blocks: dict[int, Block] = {}
        self._output = Output()
        self._unsaved_ids: set[bytes] = set()
        self._to_gossip: list[bytes] = []
        self._roused_ticks = self._roused_height = 0
        self._begin(*storage.tip())
        vote = storage.vote()
        if vote is not None and vote.query.height == self.height:
            self._restore(vote)

    @property
    def height(self) -> int:
        """The height that is being decided."""
        return self._ballot.height

    @property
    def busy(self) -> bool:
        roused = self._roused_ticks > 0 and self._roused_height >= self.height
        return bool(self.pool or self._candidates or roused or self._reports.confirmed(self.height))

    def submit(self, transactions: Mapping[bytes, bytes]) -> None:
        """Take a client's transactions, by id. Raises `PoolFullError`, and then has taken none."""
        self._to_gossip += self.pool.add_own(self._not_final(transactions))

    def receive(self, peer: int, message: Message) -> None:
        """Take a message that is known to come from this peer, on this chain."""
        match message:
            case Query():
                self._on_query(peer, message)
            case Finals():
                self._on_finals(peer, message)
            case Fetch():
                self._on_fetch(peer, message)
            case Blocks():
                self._on_blocks(peer, message.blocks)
            case Transactions(transactions):
                offered = dict(zip(transaction_ids(transactions), transactions, strict=True))
                self.pool.add(peer, self._not_final(offered))

    def tick(self, round: int) -> None:
        """The clock is in this round: close the last poll, and open the next."""
        self._fetcher.tick()
        if not self._ballot.is_past(round):
            self._close_poll()
        self._settle()
        if self._output.final or not self.busy:
            # A new height starts with nothing to say, so it first speaks in the next round.
            return
        self._roused_ticks = max(0, self._roused_ticks - 1)
        self._candidates.waited += 1
        self._lean()
        if not self._ballot.is_past(round):
            self._open_poll(round)
        # Behind a clock that stepped back, the last query is repeated: it still draws out final blocks.
        if self._ballot.vote is not None:
            self._send(None, self._ballot.vote)

    def remind(self, peer: int | None = None) -> None:
        """Repeat what a peer may have missed. Call it for a new link, and for all every few seconds."""
        self._announce_tip(peer)
        if waiting := self.pool.oldest_own():
            self._send(peer, Transactions(waiting))

    def ready(self) -> Output:
        """All that the inputs since the last call have led to."""
        self._settle()
        confirmed = self._reports.confirmed(self.height)
        if confirmed is not None:
            self._fetch(*confirmed)
        elif self.pool and self._ballot.stance.block is None and self._candidates.may_propose(self._me):
            self._propose()
        if self._output.final:
            self._announce_tip(None)
        for part in block_sized(self._to_gossip):
            self._send(None, Transactions(part))
        output, self._output = self._output, Output()
        self._unsaved_ids, self._to_gossip = set(), []
        return output

    def _begin(self, last_height: int, parent: bytes) -> None:
        self._parent = parent
        self._ballot = Ballot(self._committee, self._me, last_height + 1, self.rule, self._random_bits)
        self._candidates = Candidates(self._committee.proposers(self.height))

    def _restore(self, vote: Vote) -> None:
        self._ballot.restore(vote.query)
        if vote.block is not None:
            self._candidates.skip_to(vote.block.block.proposer)
            self._keep(self._me, vote.block)

    def _send(self, peer: int | None, message: Message) -> None:
        self._output.send.append((peer, message))

    def _announce_tip(self, peer: int | None) -> None:
        if self.height > 1:
            self._send(peer, Finals(self.height - 1, (self._parent,)))

    def _on_finals(self, peer: int, run: Finals) -> None:
        self._reports.add(peer, run, self.height)
        last = run.height + len(run.hashes) - 1
        self._rouse(last)
        if last < self.height - 1:
            self._announce_tip(peer)

    def _rouse(self, height: int) -> None:
        """A peer has a block at this height. Unless we have it final, there is work to do."""
        if height >= self.height:
            self._roused_height = max(height, self._roused_height if self._roused_ticks else 0)
            self._roused_ticks = _ROUSED_TICKS

    def _not_final(self, transactions: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
        final = self._final_among(transactions)
        return {id: data for id, data in transactions.items() if id not in final}

    def _final_among(self, ids: Collection[bytes]) -> set[bytes]:
        unknown = [id for id in ids if id not in self.pool]
        return self._unsaved_ids.intersection(unknown).union(self._storage.locate(unknown))

    def _on_query(self, peer: int, query: Query) -> None:
        if query.height < self.height:
            if hashes := self._storage.hashes(query.height, MAX_RUN):
                self._send(peer, Finals(query.height, tuple(hashes)))
            return
        self._rouse(query.height if query.answer.block else query.height - 1)
        if query.height == self.height and query.answer.block:
            self._candidates.note_named(peer, query.answer.block)
        if query.height == self.height and self._ballot.is_past(query.round):
            self._ballot.hear(peer, query)
        else:
            self._early[peer].append(query)

    def _open_poll(self, round: int) -> None:
        self._ballot.open(round)
        if (vote := self._ballot.vote) is not None:
            self._output.vote = Vote(vote, self._candidates[vote.answer.block] if vote.answer.block else None)
        for peer, queries in enumerate(self._early):
            for query in queries:
                self._ballot.hear(peer, query)
            later = [query for query in queries if query.round > round and query.height >= self.height]
            self._early[peer] = deque(later, EARLY_QUERIES)

    def _close_poll(self) -> None:
        if not self._ballot.replies:
            return
        finals = self._reports.at(self.height)
        named = {peer: answer.block for peer, answer in self._ballot.replies.items()} | finals
        self.heard = named.keys()
        if record := self._ballot.close(finals, self._candidates):
            self._output.polls.append(record)
        for block, peers in by_block(named).items():
            self._fetch(block, peers)

    def _fetch(self, block: bytes, peers: set[int]) -> None:
        if self._candidates.get(block) is None and (peer := self._fetcher.source(block, peers)) is not None:
            self._send(peer, Fetch(self.height, block))

    def _on_fetch(self, peer: int, fetch: Fetch) -> None:
        if fetch.height < self.height:
            if run := tuple(self._final_run(fetch.height)):
                self._send(peer, Blocks(run))
        elif hashed := self._candidates.get(fetch.block):
            self._send(peer, Blocks((hashed.block,)))

    def _final_run(self, first: int) -> Iterator[Block]:
        """Final blocks that together are no more than one full block."""
        size = count = 0
        for block in islice(self._storage.blocks(first), MAX_RUN):
            size, count = size + payload_bytes(block), count + len(block.transactions)
            if size > MAX_BLOCK_BYTES or count > MAX_BLOCK_TRANSACTIONS:
                return
            yield block

    def _on_blocks(self, peer: int, blocks: Sequence[Block]) -> None:
        """Only the first block of a height is read, so a message costs no more than the progress it makes."""
        last = 0
        for block in blocks:
            if block.height <= last:
                return
            last = block.height
            if block.height == self.height:
                self._consider(peer, block)
                self._settle()
            elif block.height == self.height + 1:
                self._next_blocks[peer] = block

    def _consider(self, peer: int, block: Block) -> None:
        if block.parent != self._parent:
            return
        hashed = hash_block(self._committee.chain, block)
        if self._candidates.get(hashed.hash):
            return
        if is_well_formed(self._committee, hashed) and not self._final_among(hashed.ids):
            self._keep(peer, hashed)

    def _keep(self, sender: int, hashed: Hashed) -> None:
        vote = self._ballot.vote
        self._candidates.add(sender, hashed, [self._ballot.stance.block, vote.answer.block if vote else None])
        self._lean()

    def _lean(self) -> None:
        if block := self._candidates.first():
            self._ballot.see(block)

    def _propose(self) -> None:
        transactions = self.pool.next_block()
        hashed = sign_block(
            self._committee.chain, self.height, self._parent, self._me, self._key, transactions
        )
        self._keep(self._me, hashed)
        self._send(None, Blocks((hashed.block,)))

    def _settle(self) -> None:
        """Move past every height that the rule, or enough reports, have made final."""
        while hashed := self._decided():
            self._output.final.append(hashed)
            self._unsaved_ids.update(hashed.ids)
            self.pool.remove(hashed.ids)
            self._begin(self.height, hashed.hash)
            waiting, self._next_blocks = self._next_blocks, {}
            for peer, block in waiting.items():
                self._consider(peer, block)

    def _decided(self) -> Hashed | None:
        if self._ballot.final is not None:
            return self._candidates[self._ballot.final]
        confirmed = self._reports.confirmed(self.height)
        return None if confirmed is None else self._candidates.get(confirmed[0])
