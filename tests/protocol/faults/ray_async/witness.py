"""An extra check of `ray-async`, from inside, for what no message and no disk can show.

The wire does not say how often a sample drew each validator, when a doubt began, or which replies were
counted. So a probe says which stance a ballot has and which polls it drew. The evidence for each change of
stance is still what the network really delivered, and when each hold really began.
"""

from collections import Counter

from snowray.protocol.agreement.ray_async.ballot import VOUCHING
from snowray.protocol.agreement.ray_async.messages import Stance
from tests.protocol.faults.oracle import HALF, THREE_QUARTERS, ExcusedError, fail, require, run_shows

LEANING, HOLDING, DOUBTING, FINAL = Stance
EARLY_LEVEL = 2.0**-20


class Drawn:
    __slots__ = ("height", "holding", "moment", "poll", "replies", "sample")

    def __init__(self, poll, height, moment, sample, holding):
        self.height = height
        self.poll = poll
        self.moment = moment
        self.sample = sample
        self.holding = holding
        """Whether the asker was holding, and so can vouch to itself."""
        self.replies = []


class Height:
    """What the honest validators have really done at one height."""

    def __init__(self, seats, liars):
        self.seats = seats
        self.liars = liars
        self.holders = {}
        """A validator that is down, or has lost its disk, stays as it was: it names nothing else."""
        self.named = {}
        """For each block, its namers, and the moment when each turned away or None."""
        self.holds = {}
        """The moment at which each hold began, by its number."""
        self.samples = Counter()
        self.tipped = None
        self.hold_erred = False
        self.keepers = ()
        """The holders at the instant when it tipped."""

    def hold(self, key, block):
        self.holders[key] = block
        holders = [holder for holder, held in self.holders.items() if held == block]
        if block != self.tipped and self.seats.above(HALF, holders):
            require(self.tipped is None, "a second block tipped")
            self.tipped, self.keepers = block, holders

    def support(self, block, since):
        """All who may have named a block at some time since that moment."""
        namers = self.named[block].items()
        return [*self.liars, *(key for key, left in namers if left is None or left > since)]


class Witness:
    """One ballot, from its beginning to its end or its node's crash."""

    def __init__(self, node, number):
        observer = node.world.observer
        if number > len(observer.chain) + 1:
            fail(node, f"took a block as final at height {number - 1}, where nobody had finalized one")
        node.witnesses[number] = self
        self.stance = self.block = self.hold = None
        self.number = number
        self.height = observer.judge(number).inside
        self.answers = {}
        """Each answer that it has had, and the moment when it ended or None."""
        self._observer = observer
        self._node = node
        self._polls = []
        """Those drawn since it last began to name its block."""
        self._doubt_began = self._hold_began = 0

    def fail(self, problem):
        fail(self._node, f"{problem} at height {self.number}")

    def drew(self, poll):
        node, sample = self._node, None
        if poll.sample is not None:
            if not self.height.seats.terms.sampling or sum(poll.weights.values()) != poll.size:
                self.fail("drew a sample that is not allowed")
            sample = self.height.samples[node.key]
            self.height.samples[node.key] += 1
        drawn = Drawn(poll, self.number, self._observer.moment(), sample, self.stance is HOLDING)
        node.polls[poll.id] = drawn
        self._polls.append(drawn)

    def see(self, ballot):
        old, new = (self.stance, self.block, self.hold), (ballot.stance, ballot.block, ballot.hold)
        if old == new:
            return
        moment = self._observer.moment()
        if self.stance is None:
            self._name(ballot.block)
        elif self.stance is LEANING and ballot.stance is LEANING:
            self.height.named[self.block][self._node.key] = moment
            self._name(ballot.block)
        elif ballot.block != self.block:
            self.fail(f"turned to another block while {self.stance.name.lower()}")
        else:
            self._move(ballot.stance, moment)
        if ballot.stance is HOLDING:
            self._held(ballot, moment)
        self.answers[old], self.answers[new] = moment, None
        self.stance, self.block, self.hold = new

    def _name(self, block):
        self.close()
        self.height.named.setdefault(block, {})[self._node.key] = None

    def _move(self, stance, moment):
        if stance is FINAL and self.stance is not FINAL:
            self._finalized()
        elif stance is HOLDING and self.stance in (LEANING, DOUBTING):
            # A leaner's evidence was checked when it wrote its record. A doubter's record is there already.
            if self.stance is DOUBTING:
                self.check_hold()
                self._observer.totals["holds again"] += 1
        elif stance is DOUBTING and self.stance is HOLDING:
            self._doubted(moment)
        elif stance is LEANING and self.stance is DOUBTING:
            self._observer.totals["holds let go"] += 1
        else:
            self.fail(f"went from {self.stance.name.lower()} to {stance.name.lower()}")

    def _held(self, ballot, moment):
        self.height.holds[ballot.hold] = moment
        self._hold_began = moment
        self.height.hold(self._node.key, ballot.block)

    def _doubted(self, moment):
        for drawn in self._since(self._hold_began):
            against, poll = self._against(drawn), drawn.poll
            weights = self.height.seats.stakes if drawn.sample is None else poll.weights
            if 2 * sum(weights.get(peer, 0) for peer in against) > sum(weights.values()):
                break
        else:
            self.fail("began to doubt without a poll against its hold")
        self._doubt_began = moment
        del self.height.holders[self._node.key]
        self._observer.totals["doubts"] += 1

    def check_reply(self, reply):
        ended = self.answers.get((reply.stance, reply.block, reply.hold), 0)
        if ended is not None and ended < self._node.step_began:
            self.fail("gave an answer that it does not have")

    def check_hold(self):
        run = self._evidence("held", self._naming, THREE_QUARTERS, self._doubt_began)
        if run and not self.height.seats.above(THREE_QUARTERS, self.height.support(self.block, run.moment)):
            self.height.hold_erred = True

    def check_let_go(self):
        if self.stance is not DOUBTING:
            self.fail("erased a hold that it did not doubt")
        run = self._evidence("let go", self._against, HALF, self._doubt_began)
        if self.block == self.height.tipped and self._node.key in self.height.keepers:
            self._broke(run, "let go of the block that it helped to tip")

    def _finalized(self):
        run = self._evidence("finalized", self._vouching, self.height.seats.finalize, 0)
        if self.height.tipped != self.block:
            self._broke(run, "finalized a block that had not tipped")
        self.close()
        block = self._observer.check_has(self._node, self.number, self.block, "finalized")
        self._observer.decided(block, self.block)

    def _broke(self, run, problem):
        if run and self._observer.weak:
            raise ExcusedError("an error of a weak test")
        self.fail(problem)

    def close(self):
        """Each vouch that it counted must be true, whether or not it made a difference."""
        for drawn in self._polls:
            counted = drawn.poll.tallies[VOUCHING].counted
            if counted and not counted <= self._vouching(drawn):
                self.fail("counted a vouch from no hold that began before the draws")
        self._polls = []

    def crashed(self):
        self.close()
        if self.stance is not None and self._node.stored_hold(self.number) is None:
            self.height.named[self.block][self._node.key] = self._observer.moment()

    def _since(self, moment):
        return [drawn for drawn in reversed(self._polls) if drawn.moment > moment]

    def _naming(self, drawn):
        return {self._node.key, *(peer for peer, reply in drawn.replies if reply.block == self.block)}

    def _against(self, drawn):
        return {peer for peer, reply in drawn.replies if reply.block != self.block}

    def _vouching(self, drawn):
        holds, liars = self.height.holds, self.height.liars
        vouching = {self._node.key} if drawn.holding else set()
        for peer, reply in drawn.replies:
            if reply.block == self.block and (
                reply.stance is FINAL
                or (reply.stance is HOLDING and (peer in liars or holds[reply.hold] < drawn.moment))
            ):
                vouching.add(peer)
        return vouching

    def _evidence(self, deed, count, share, since):
        """Returns None if one poll shows the share by stake, or else the first sample of a run that does."""
        seats, samples = self.height.seats, []
        for drawn in self._since(since):
            weights = drawn.poll.weights
            counted = count(drawn) & weights.keys()
            if seats.above(share, counted):
                return None
            if drawn.sample is not None:
                samples.append((drawn, sum(weights[peer] for peer in counted)))
        for newest, (last, _) in enumerate(samples):
            level = EARLY_LEVEL if deed == "held" and last.sample < 2 else seats.level
            draws = counted = 0
            for drawn, weight in samples[newest:]:
                draws, counted = draws + drawn.poll.size, counted + weight
                if run_shows(counted, draws, share, level):
                    self._observer.totals[f"{deed} by a {'weak ' * self._observer.weak}run of samples"] += 1
                    return drawn
        return self.fail(f"{deed} without the evidence")
