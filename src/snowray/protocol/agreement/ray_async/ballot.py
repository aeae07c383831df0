"""One validator's answer at one height: its stances, its polls, and the test that moves it between them.

This is all that safety rests on, besides the stake that `Committee.includes_honest` asks of reports. It
follows the sections "Answers", "Polls" and "The test" of docs/rules/spec-ray-async.md. A caller may lean
and draw whenever it likes: no choice of blocks, sizes or times can make it unsafe.

The caller's duties:
- While `unsynced`, make `record` durable, and then call `synced`.
- Tell nobody of the stance FINAL before the block is durable as final.
- Give `hear` only replies for this height, from the key that sent them, dated no earlier than they came.
"""

from collections.abc import Mapping
from typing import NamedTuple

from snowray.finality.async_certificate import EARLY_HOLD_THRESHOLD, HOLD_SHARE, LET_GO_SHARE
from snowray.finality.draws import MAX_RUN_DRAWS, MAX_SAMPLES
from snowray.protocol.agreement.ray_async.messages import Reply, Stance
from snowray.protocol.agreement.ray_async.rule import finalize_stake
from snowray.protocol.agreement.sampling import is_older, least_shortfall
from snowray.protocol.chain.committee import Committee, RandomBits, random_token

LEANING, HOLDING, DOUBTING, FINAL = Stance.LEANING, Stance.HOLDING, Stance.DOUBTING, Stance.FINAL

EARLY_SAMPLES = 2
"""The first samples of a height, within which the hold test has its easier level."""
POLLS_KEPT = 64
"""Only the oldest poll is ever forgotten, so no run has a gap."""


class Tally:
    """The validators that count for one test in one poll. Each counts once, however often it replies."""

    __slots__ = ("counted", "stake", "weight")

    def __init__(self) -> None:
        self.counted: set[bytes] = set()
        self.stake = 0
        self.weight = 0


class Poll:
    """`weights` is whom to ask: a sample's draws for each validator, or a census's stakes."""

    __slots__ = ("drawn_at", "id", "number", "sample", "size", "tallies", "weights")

    def __init__(
        self, id: bytes, number: int, sample: int | None, weights: Mapping[bytes, int], size: int, now: int
    ) -> None:
        self.id = id
        self.number = number
        """How many polls came before it at this height."""
        self.sample = sample
        """How many samples came before it, or None for a census."""
        self.weights = weights
        self.size = size
        self.drawn_at = now
        self.tallies = (Tally(), Tally(), Tally())


NAMING, VOUCHING, AGAINST = range(3)
"""What a test counts: replies that name our block, draws that vouch for it, replies that name another."""


class Bar(NamedTuple):
    """The share p that a test must show, and the most stake that is not strictly more than it."""

    share: float
    stake: int


class Ballot:
    def __init__(self, committee: Committee, height: int, random_bits: RandomBits, *, sampling: bool) -> None:
        self.height = height
        self.stance: Stance | None = None
        self.block: bytes | None = None
        self.hold: bytes | None = None
        """The number of the hold, while holding."""
        self.record: bytes | None = None
        """The block whose hold belongs on disk."""
        self.unsynced = False
        """While `record` is on its way to disk, the answer stays as it was, and can only become final."""
        self.samples = 0
        self.bars = (
            Bar(HOLD_SHARE, 3 * committee.total // 4),
            Bar(committee.certificate.finalize_share, finalize_stake(committee.total, committee.terms)),
            Bar(LET_GO_SHARE, committee.total // 2),
        )
        self._committee = committee
        self._random_bits = random_bits
        self._sampling = sampling and committee.terms.sampling
        self._polls: dict[bytes, Poll] = {}
        """Those drawn since it last began to name its block, oldest first."""
        self._drawn = 0
        self._doubt_began = self._hold_began = 0
        """The number of the first poll drawn since each."""
        self._held_at = 0
        self._holds_heard: dict[bytes, tuple[bytes, int]] = {}
        """Each peer's last hold number, and the number of the first poll drawn after we heard it."""
        self._short = [0, 0, 0]
        """For each test, no run can pass until this many more draws count. It only saves work."""

    @property
    def may_turn(self) -> bool:
        return (self.stance is None or self.stance is LEANING) and not self.unsynced

    @property
    def may_sample(self) -> bool:
        return self._sampling and self.samples < MAX_SAMPLES

    def answer(self, now: int, poll: bytes) -> Reply | None:
        if self.stance is None or self.block is None:
            return None
        if self.stance is HOLDING:
            return Reply(self.height, poll, HOLDING, self.block, self.hold, now - self._held_at)
        return Reply(self.height, poll, self.stance, self.block)

    def lean(self, block: bytes) -> None:
        """Name a block that the caller has stored and checked."""
        if not self.may_turn:
            raise RuntimeError(f"a validator that is bound at height {self.height} cannot turn")
        if block != self.block:
            self.stance, self.block, self._polls = LEANING, block, {}

    def restore(self, now: int, block: bytes) -> None:
        """A restart turns a stored hold into a new hold on the same block."""
        self.lean(block)
        self.record = block
        self._begin_hold(now)

    def synced(self, now: int) -> None:
        """`record` is durable. Only now does a hold begin, or a doubter become free to turn."""
        was_unsynced, self.unsynced = self.unsynced, False
        if not was_unsynced or self.stance is FINAL:
            return
        if self.record is None:
            self.stance = LEANING
        else:
            self._begin_hold(now)

    def draw(self, now: int, draws: int | None) -> Poll:
        """Begin a sample of that many draws, or a census. The caller asks everyone in its `weights`."""
        committee, id = self._committee, random_token(self._random_bits)
        if draws is None:
            poll = Poll(id, self._drawn, None, committee.stakes, committee.total, now)
        elif self.may_sample and 1 <= draws <= MAX_RUN_DRAWS:
            poll = Poll(id, self._drawn, self.samples, committee.sample(draws, self._random_bits), draws, now)
            self.samples += 1
        else:
            raise RuntimeError(f"a sample of {draws} draws is not allowed at height {self.height}")
        if len(self._polls) >= POLLS_KEPT:
            del self._polls[next(iter(self._polls))]
        self._polls[id] = poll
        self._drawn += 1
        self._short = [0, 0, 0]
        return poll

    def hear(self, now: int, peer: bytes, reply: Reply) -> None:
        """Count a reply in the poll that it names, and take any step that this allows."""
        poll = self._polls.get(reply.poll)
        if poll is not None and peer in poll.weights and self.block is not None and self.stance is not FINAL:
            if reply.block != self.block:
                self._hear_against(poll, peer)
            else:
                self._hear_for(poll, peer, self._vouches(now, poll, peer, reply))
        if reply.stance is HOLDING and reply.hold is not None:
            heard = self._holds_heard.get(peer)
            if heard is None or heard[0] != reply.hold:
                self._holds_heard[peer] = (reply.hold, self._drawn)

    def _vouches(self, now: int, poll: Poll, peer: bytes, reply: Reply) -> bool:
        """Whether it is final, or has a hold that began before the draws were made."""
        if reply.stance is not HOLDING:
            return reply.stance is FINAL
        heard = self._holds_heard.get(peer)
        if heard is not None and heard[0] == reply.hold and heard[1] <= poll.number:
            return True
        return self._committee.terms.sampling and is_older(reply.age, now - poll.drawn_at)

    def _hear_for(self, poll: Poll, peer: bytes, vouches: bool) -> None:
        named = self._count(NAMING, poll, peer)
        if vouches and self._count(VOUCHING, poll, peer) and self._shows(VOUCHING, poll, since=0):
            self.stance, self.hold = FINAL, None
        elif (
            named
            and self.stance is not HOLDING
            and not self.unsynced
            and self._shows(NAMING, poll, since=self._doubt_began)
        ):
            self.record, self.unsynced = self.block, True

    def _hear_against(self, poll: Poll, peer: bytes) -> None:
        if not self._count(AGAINST, poll, peer) or self.unsynced:
            return
        if self.stance is HOLDING:
            if poll.number >= self._hold_began and 2 * poll.tallies[AGAINST].weight > poll.size:
                self.stance, self.hold, self._doubt_began = DOUBTING, None, self._drawn
        elif self.stance is DOUBTING and self._shows(AGAINST, poll, since=self._doubt_began):
            self.record, self.unsynced = None, True

    def _begin_hold(self, now: int) -> None:
        self.stance, self.hold = HOLDING, random_token(self._random_bits)
        self._held_at, self._hold_began = now, self._drawn

    def _count(self, test: int, poll: Poll, peer: bytes) -> bool:
        """Returns False if this validator already counts."""
        tally = poll.tallies[test]
        if peer in tally.counted:
            return False
        weight = poll.weights[peer]
        tally.counted.add(peer)
        tally.stake += self._committee.stakes[peer]
        tally.weight += weight
        if poll.sample is not None:
            self._short[test] -= weight
        return True

    def _shows(self, test: int, poll: Poll, since: int) -> bool:
        """Whether this poll alone, or a run of samples, shows a share above p. None is older than `since`."""
        if poll.number < since:
            return False
        if poll.tallies[test].stake > self.bars[test].stake:
            return True
        if poll.sample is None or self._short[test] > 0:
            return False
        self._short[test] = self._least_shortfall(test, since)
        return self._short[test] <= 0

    def _least_shortfall(self, test: int, since: int) -> int:
        samples = [
            (poll.size, poll.tallies[test].weight, self.threshold(test, poll.sample))
            for poll in self._polls.values()
            if poll.sample is not None and poll.number >= since
        ]
        return least_shortfall(samples, self.bars[test].share)

    def threshold(self, test: int, sample: int | None) -> float:
        """−ln of the level, for a run that ends with this sample."""
        if test == NAMING and sample is not None and sample < EARLY_SAMPLES:
            return EARLY_HOLD_THRESHOLD
        return self._committee.certificate.threshold
