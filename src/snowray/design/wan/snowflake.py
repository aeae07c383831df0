"""The baseline: avalanchego's polling around the project's Snowflake rule, with every doubt in its favour.

As in avalanchego, several polls are in flight, each ends as soon as its outcome is certain, they count in the
order in which they began, and a vote for a block is a vote for its ancestors. It is kinder than avalanchego
in three ways. A validator that is asked too early replies when it has the block, and does not vote against
it. Blocks travel by the protocol's own supply. Queries and replies have ray-async's small encoding.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import accumulate
from random import Random

from snowray.design.wan.job import WanJob
from snowray.design.wan.ledger import Ledger
from snowray.design.wan.network import NEVER
from snowray.design.wan.slates import Slates
from snowray.finality.rules.snowflake import Snowflake
from snowray.protocol.agreement.gauge import Gauge
from snowray.protocol.agreement.ray_async.messages import Query, Reply, Stance
from snowray.protocol.chain.chain import Chain
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.signing import Crypto
from snowray.protocol.context import Context, Post
from snowray.protocol.host import Event, LinkDown, LinkUp, Output, Received, Sends
from snowray.protocol.storage import Save
from snowray.protocol.timers import Timers
from snowray.protocol.wire.links import Links

LEAST_TIMEOUT = 2_000_000
"""avalanchego's default for network-minimum-timeout, in microseconds."""
_FEW_UNITS = 10**9
"""With more weight than this, drawing a unit twice is too rare to matter."""
_POLL_AGAIN = 100


class Baseline:
    """What all of a run's validators have in common."""

    def __init__(self, job: WanJob, committee: Committee, longest_trip: int) -> None:
        rule = Snowflake.from_options(job.options)
        self.options = job.options
        self.committee = committee
        self.k, self.alpha_preference, self.alpha_confidence = rule.k, rule.alpha, rule.exits[0][0]
        self.concurrent_polls = job.concurrent_polls
        self.timeout = max(LEAST_TIMEOUT, 2 * longest_trip)
        self._by_unit = not job.cast.is_count and committee.total <= _FEW_UNITS
        self._shares = [stake / committee.total for stake in accumulate(job.cast.stakes)]

    def draw(self, random: Random) -> list[bytes]:
        """k units of weight, without replacement. A count of equal validators stands for large weights."""
        keys = self.committee.keys
        if self._by_unit:
            return random.sample(keys, self.k, counts=self.committee.stakes.values())
        return random.choices(keys, cum_weights=self._shares, k=self.k)


class _Poll:
    __slots__ = ("best", "deadline", "had", "height", "id", "left", "votes", "waiting")

    def __init__(self, id: bytes, height: int, deadline: int, waiting: dict[bytes, int]) -> None:
        self.id = id
        self.height = height
        self.deadline = deadline
        self.waiting = waiting
        self.left = sum(waiting.values())
        self.votes: dict[bytes, int] = {}
        self.best = 0
        self.had: bytes | None = None
        """A block of this height that we have, and need no source for."""

    def count(self, peer: bytes, block: bytes | None) -> None:
        """None is a validator that will not reply."""
        if draws := self.waiting.pop(peer, 0):
            self.left -= draws
            if block is not None:
                self.votes[block] = votes = self.votes.get(block, 0) + draws
                self.best = max(self.best, votes)

    def is_settled(self, baseline: Baseline) -> bool:
        """Whether no reply that is still to come can change which quorums it reaches."""
        most = self.best + self.left
        return (
            self.best >= baseline.alpha_confidence
            or most < baseline.alpha_preference
            or (self.best >= baseline.alpha_preference and most < baseline.alpha_confidence)
        )


class SnowflakeValidator:
    def __init__(
        self,
        baseline: Baseline,
        crypto: Crypto,
        ledger: Ledger,
        random: Random,
        now: int,
        linked: Iterable[bytes],
        gauge: Gauge,
    ) -> None:
        self._baseline = baseline
        self._key = crypto.key
        self._ledger = ledger
        self._random = random
        self._links = links = Links(crypto.key, baseline.committee, linked)
        self._chain = chain = Chain(baseline.committee, crypto, ledger)
        self._post = post = Post()
        context = Context(
            crypto.key, crypto, chain, links, gauge, Timers(now, 0), post, random.getrandbits, False
        )
        self._slates = Slates(context, ledger, now)
        self._rules: dict[int, Snowflake] = {}
        """For each height above the last final one that it has a block of."""
        self._top = len(ledger.final)
        self._polls: deque[_Poll] = deque()
        self._open: dict[bytes, _Poll] = {}
        self._early: list[tuple[bytes, Query]] = []

    def step(self, now: int, events: Sequence[Event]) -> Output:
        sends: Sends = []
        self._post.sends, slates = sends, self._slates
        for event in events:
            if type(event) is Received:
                message = event.message
                if type(message) is Reply:
                    self._hear(event.peer, message)
                    continue
                if type(message) is Query:
                    self._answer(event.peer, message, sends)
                    continue
            elif isinstance(event, LinkUp | LinkDown):
                self._relink(event)
            slates.take(now, event)
        if now >= slates.due:
            slates.work(now)
        if slates.top > self._top:
            self._begin_heights(sends)
        save, wake = self._poll(now, sends) if self._rules else (None, NEVER)
        return Output(sends, save, wake=min(wake, slates.due))

    def _relink(self, event: LinkUp | LinkDown) -> None:
        if isinstance(event, LinkUp):
            self._links.up(event.peer)
            self._slates.relinked()
        else:
            self._links.down(event.peer)
            for poll in list(self._open.values()):
                self._count(poll, event.peer, None)

    def preference(self, height: int) -> bytes | None:
        """None unless it is deciding that height."""
        return self._preference(height) if height in self._rules else None

    def _preference(self, height: int) -> bytes:
        preference = self._rules[height].preference
        if not isinstance(preference, bytes):
            raise TypeError(preference)
        return preference

    def _answer(self, peer: bytes, query: Query, sends: Sends) -> None:
        height = query.height
        if (rule := self._rules.get(height)) is not None:
            sends.append(((peer,), Reply(height, query.poll, Stance.LEANING, rule.preference)))  # type: ignore[arg-type]
        elif height <= self._top:
            block = self._ledger.final[height - 1].hashed.hash
            sends.append(((peer,), Reply(height, query.poll, Stance.FINAL, block)))
        else:
            self._early.append((peer, query))
            if query.block is not None:
                self._slates.named(peer, height, query.block)

    def _hear(self, peer: bytes, reply: Reply) -> None:
        if (poll := self._open.get(reply.poll)) is not None:
            if reply.block != poll.had:
                self._slates.named(peer, poll.height, reply.block)
            self._count(poll, peer, reply.block)

    def _count(self, poll: _Poll, peer: bytes, block: bytes | None) -> None:
        poll.count(peer, block)
        if poll.is_settled(self._baseline):
            del self._open[poll.id]

    def _begin_heights(self, sends: Sends) -> None:
        while (hashed := self._slates.first.get(self._top + 1)) is not None:
            self._top += 1
            self._rules[self._top] = rule = Snowflake.from_options(self._baseline.options)
            rule.start(hashed.hash)
        early, self._early = self._early, []
        for peer, query in early:
            self._answer(peer, query, sends)

    def _poll(self, now: int, sends: Sends) -> tuple[Save | None, int]:
        """Record the polls that are over, and replace them. Returns what is final, and when to look again."""
        polls, baseline = self._polls, self._baseline
        while polls and (polls[0].id not in self._open or now >= polls[0].deadline):
            self._open.pop(polls[0].id, None)
            self._record(polls.popleft())
        if (save := self._accepted()) is not None:
            return save, now
        # avalanchego sends no poll while it is linked to too little stake for one to succeed.
        total = baseline.committee.total
        if (total - self._links.silent_stake) * baseline.k >= baseline.alpha_confidence * total:
            while len(polls) < baseline.concurrent_polls:
                polls.append(self._draw(now, sends))
        if not polls:
            return None, NEVER
        return None, polls[0].deadline if polls[0].id in self._open else now + _POLL_AGAIN

    def _record(self, poll: _Poll) -> None:
        votes, slates = poll.votes, self._slates
        for height in range(poll.height, self._chain.tip, -1):
            self._rules[height].record_poll(votes)  # type: ignore[arg-type]
            if slates.find(height, preference := self._preference(height)) is None:
                slates.need(height, preference)
            parents: dict[bytes, int] = {}
            for block, draws in votes.items():
                if (hashed := slates.find(height, block)) is not None:
                    parents[hashed.block.parent] = parents.get(hashed.block.parent, 0) + draws
            votes = parents

    def _accepted(self) -> Save | None:
        height = self._chain.tip + 1
        while height in self._rules and self._rules[height].finalized:
            if (hashed := self._slates.find(height, self._preference(height))) is None:
                break
            self._slates.finalize(hashed)
            del self._rules[height]
            height += 1
        if not self._rules:
            self._polls.clear()
            self._open.clear()
        return self._chain.take_save() if self._chain.unsaved else None

    def _draw(self, now: int, sends: Sends) -> _Poll:
        waiting: dict[bytes, int] = {}
        for key in self._baseline.draw(self._random):
            if key not in self._links.silent:
                waiting[key] = waiting.get(key, 0) + 1
        poll = _Poll(self._random.randbytes(16), self._top, now + self._baseline.timeout, waiting)
        preference, poll.had = self._preference(self._top), self._slates.first[self._top].hash
        self._open[poll.id] = poll
        self._count(poll, self._key, preference)
        sends.append((list(waiting), Query(self._top, poll.id, preference)))
        return poll
