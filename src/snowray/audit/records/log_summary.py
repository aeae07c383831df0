"""What a node's log shows of dissent.

A node closes a poll as soon as the outcome is settled, so the draws still waiting are unknown, and dissent
is a range. It is measured against each poll's most named block, since the log does not give the node's
preference.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from snowray.audit.records.logs import (
    BlockAdded,
    BlockDecided,
    Damaged,
    NoPoll,
    PollFinished,
    Quiescence,
    Started,
    read_events,
)
from snowray.audit.records.stops import Stops
from snowray.errors import InputError
from snowray.finality.parameters import MAX_K, PUBLISHED_K
from snowray.finality.samples import Samples
from snowray.inputs.text import CutShortError, line_error

MAX_CHAINS = 1000
REMEMBERED_BLOCKS = 4096
REMEMBERED_VALIDATORS = 10_000
RECENT_POLLS = 100
_POINTS = 400
LOG_LEVEL_ADVICE = (
    "The default log level, info, leaves them out: set --log-level=debug on avalanchego v1.14.2 or later, "
    "and --log-level=verbo before that. Then replay the chain's own file, such as C.log. An idle chain makes "
    "no polls"
)

Relation = Literal["agreeing", "ancestor", "conflicting", "unplaced"]


class Range(NamedTuple):
    low: float
    high: float


@dataclass(slots=True)
class Draws:
    """Draws by their fate. The rest of each poll's k were dropped."""

    polls: int = 0
    agreeing: int = 0
    """For the most named block, or its descendants on one branch."""
    ancestor: int = 0
    conflicting: int = 0
    unplaced: int = 0
    """For another block, which the log does not place in the tree."""
    waiting: int = 0

    @property
    def other_block(self) -> int:
        return self.ancestor + self.conflicting + self.unplaced

    def dropped(self, k: int) -> int:
        return k * self.polls - self.agreeing - self.other_block - self.waiting

    def dissent(self, k: int) -> Range:
        """Exact limits on the share of these draws that dissented, in whatever order replies came."""
        draws = k * self.polls
        return Range(self.conflicting / draws, (draws - self.agreeing) / draws)

    def dissent_in_random_order(self, k: int) -> Range | None:
        """An indicator: the same limits, if the draws still waiting were like those that had ended."""
        ended = k * self.polls - self.waiting
        return Range(self.conflicting / ended, (ended - self.agreeing) / ended) if ended else None

    def since(self, earlier: "Draws") -> "Draws":
        return Draws(*(getattr(self, name) - getattr(earlier, name) for name in self.__slots__))


class BlockTree:
    """The heights and parents of the latest blocks."""

    def __init__(self) -> None:
        self._blocks: OrderedDict[str, BlockAdded] = OrderedDict()

    def add(self, block: BlockAdded) -> None:
        if block.parent or block.id not in self._blocks:
            self._blocks[block.id] = block
        if len(self._blocks) > REMEMBERED_BLOCKS:
            self._blocks.popitem(last=False)

    def place(self, votes: dict[str, int]) -> Iterator[tuple[Relation, int]]:
        """Each block's draws, against the most named block and the most named branch that extends it."""
        # The entries come in no order, so the id breaks a tie.
        (most, leader), *others = sorted(zip(votes.values(), votes, strict=True), reverse=True)
        yield "agreeing", most
        tip = leader
        for count, block in others:
            relation = self.relation(block, leader)
            if relation == "agreeing":
                # Two descendants of the leader can conflict with each other.
                to_tip = self.relation(block, tip)
                if to_tip == "agreeing":
                    tip = block
                elif to_tip != "ancestor":
                    relation = to_tip
            yield relation, count

    def relation(self, block: str, leader: str) -> Relation:
        """Two blocks conflict only if their branches have different blocks at one height."""
        ours, theirs = self._blocks.get(leader), self._blocks.get(block)
        if ours is None or theirs is None:
            return "unplaced"
        low, high = sorted((ours, theirs), key=lambda known: known.height)
        while high.height > low.height:
            parent = self._blocks.get(high.parent or "")
            if parent is None or parent.height != high.height - 1:
                return "unplaced"
            high = parent
        if high.id != low.id:
            return "conflicting"
        return "ancestor" if low is theirs else "agreeing"


class ChainLog:
    """One chain's polls. Those that outlived every block are counted apart: their votes are all dropped."""

    def __init__(self, name: str, k: int | None) -> None:
        self.name = name
        self.draws = Draws()
        self.outlived = 0
        self.empty = 0
        self.accepted = 0
        self.rejected = 0
        self.most_draws = 0
        self.waited_on: Counter[str] = Counter()
        self.idle = False
        self.stops = Stops()
        self.tree = BlockTree()
        self._given_k = k
        self._marks = [Draws(), Draws()]
        self._history = Samples(lambda: replace(self.draws), _POINTS)

    @property
    def k(self) -> int:
        """As given, or else the stock 20 unless a poll shows more. A k too high overstates dissent."""
        return self._given_k or max(PUBLISHED_K, self.most_draws)

    @property
    def polls(self) -> int:
        return self.draws.polls + self.outlived

    def record(self, poll: PollFinished) -> None:
        if self.stops.last:
            self.stops.end()
        if self.idle:
            self.outlived += 1
            return
        draws, received = self.draws, poll.received
        if draws.polls % RECENT_POLLS == 0:
            self._marks = [self._marks[1], replace(draws)]
        draws.polls += 1
        for validator, count in poll.waiting.items():
            draws.waiting += count
            self.waited_on[validator] += count
        if len(self.waited_on) > 2 * REMEMBERED_VALIDATORS:
            self.waited_on = Counter(dict(self.waited_on.most_common(REMEMBERED_VALIDATORS)))
        if received:
            for relation, count in self.tree.place(received):
                setattr(draws, relation, getattr(draws, relation) + count)
        else:
            self.empty += 1
        self._history.step()

    def recent(self) -> Draws:
        """The latest 100 to 200 polls, or all of them if there are fewer."""
        return self.draws.since(self._marks[0])

    def history(self) -> list[tuple[int, Draws]]:
        """Even stretches of the log, each with the number of its last poll."""
        totals = [Draws(), *self._history.taken()]
        return [(total.polls, total.since(totals[i])) for i, total in enumerate(totals[1:])]


@dataclass
class LogSummary:
    """Every chain in some logs. `k` is what `--k` says."""

    k: int | None
    damaged: int = 0
    notes: list[str] = field(default_factory=list)
    _chains: dict[str, ChainLog] = field(default_factory=dict)

    def read(self, source: str, lines: Iterator[str], on_poll: Callable[[ChainLog], None]) -> None:
        """`on_poll` is called after each poll, and after each refusal to send one."""
        try:
            for event in read_events(lines):
                if isinstance(event, Damaged):
                    self.damaged += 1
                    continue
                chain = self._chain(event.chain)
                if isinstance(event, PollFinished):
                    self._check_size(source, chain, event)
                    chain.record(event)
                    on_poll(chain)
                elif isinstance(event, BlockAdded):
                    chain.idle = False
                    chain.tree.add(event)
                elif isinstance(event, Quiescence):
                    chain.idle = event.idle
                elif isinstance(event, BlockDecided):
                    chain.accepted += event.accepted
                    chain.rejected += not event.accepted
                    chain.stops.end()
                elif isinstance(event, NoPoll):
                    chain.stops.add(event)
                    on_poll(chain)
                elif isinstance(event, Started):
                    chain.stops.end(by_restart=True)
        except CutShortError as error:
            self.notes.append(f"{error}. The lines before the cut are counted.")

    def finish(self) -> list[ChainLog]:
        """The chains that had polls or refused to send them, the busiest first."""
        chains = [chain for chain in self._chains.values() if chain.polls or chain.stops.last]
        if any(chain.name for chain in chains):
            # Among named chains, a poll with no name has lost the start of its line.
            self.damaged += sum(chain.polls for chain in chains if not chain.name)
            chains = [chain for chain in chains if chain.name]
        if not chains:
            cut = f" ({self.damaged:,} are cut or damaged)" if self.damaged else ""
            raise InputError(f"the log has no whole 'poll finished' lines{cut}. {LOG_LEVEL_ADVICE}")
        return sorted(chains, key=lambda chain: -chain.polls)

    def _chain(self, name: str) -> ChainLog:
        if name not in self._chains:
            if len(self._chains) == MAX_CHAINS:
                raise InputError(f"the logs name more than the limit of {MAX_CHAINS:,} chains")
            self._chains[name] = ChainLog(name, self.k)
        return self._chains[name]

    def _check_size(self, source: str, chain: ChainLog, poll: PollFinished) -> None:
        size = sum(poll.waiting.values()) + sum(poll.received.values())
        if size > (self.k or MAX_K):
            limit = f"--k is {self.k}. Pass the chain's own k" if self.k else f"the limit is {MAX_K:,}"
            raise line_error(source, poll.line, f"this poll has {size:,} draws, but {limit}")
        chain.most_draws = max(chain.most_draws, size)
