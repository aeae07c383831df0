"""Judges one height of `ray-async` from outside: every answer, and each step that counts stake."""

from collections import Counter

from snowray.protocol.agreement.ray_async.messages import Advice, Query, Reply
from snowray.protocol.wire.messages import Proposal
from tests.protocol.faults.oracle import HALF, THREE_QUARTERS, fail
from tests.protocol.faults.ray_async.witness import DOUBTING, FINAL, HOLDING, LEANING, Height


class AsyncJudge:
    MESSAGES = frozenset([Query, Reply, Advice])

    def __init__(self, observer, number):
        self.number = number
        self.seats = observer.chain.seats(number)
        self.named = {}
        """The blocks that honest validators have named."""
        self.inside = Height(self.seats, observer.liars)
        """Only a witness writes to it."""
        self._observer = observer
        self._proposals = {}
        self._hold_numbers = set()
        self._last_hold = {}
        """The run in which each validator last answered, and the hold number that it gave."""

    @staticmethod
    def final_in(message):
        return message.block if type(message) is Reply and message.stance is FINAL else None

    @staticmethod
    def given(node, peer, message):
        if (
            type(message) is Reply
            and (drawn := node.polls.get(message.poll))
            and drawn.height == message.height
        ):
            drawn.replies.append((peer, message))

    def said(self, node, message):
        observer, is_advice = self._observer, type(message) is Advice
        observer.took_part(node, self.number, bound=message.block is not None)
        if message.block is not None and (is_advice or node.clocks.get((self.number, message.block)) is None):
            observer.check_has(node, self.number, message.block, "advised" if is_advice else "named")
            node.clocks[self.number, message.block] = node.step_clock
            self.named[message.block] = None
        observer.totals["advice"] += is_advice
        if type(message) is Reply:
            self._check_reply(node, message)

    def _check_reply(self, node, reply):
        stored = node.stored_hold(self.number)
        if witness := node.witnesses.get(self.number):
            witness.check_reply(reply)
        if reply.stance is LEANING and stored is not None:
            fail(node, "leant while a hold was on its disk")
        if reply.stance is not LEANING and stored != reply.block:
            fail(node, "told of a hold that was not on its disk")
        if reply.stance is DOUBTING:
            node.clocks[self.number] = node.step_clock
        last, self._last_hold[node.key] = self._last_hold.get(node.key), (node.starts, reply.hold)
        if reply.stance is HOLDING:
            if last != (node.starts, reply.hold) and reply.hold in self._hold_numbers:
                fail(node, "used a hold number again")
            self._hold_numbers.add(reply.hold)
            if reply.age > node.step_clock - node.clocks.get(self.number, node.started):
                fail(node, "gave an age from before its hold was synced, or before it last doubted")

    def _repliers(self, node, test):
        return [peer for peer, one in node.given[self.number] if type(one) is Reply and test(one)]

    def stored(self, node, undecided):
        observer, old = self._observer, node.stored_hold(self.number)
        observer.took_part(node, self.number)
        if undecided.proposal and self._proposals.setdefault(node.key, undecided.proposal.hash) != (
            undecided.proposal.hash
        ):
            fail(node, "signed twin blocks")
        hold = undecided.hold and undecided.hold.hash
        if hold == old:
            return
        if hold is not None and (old is not None or observer.verdict(undecided.hold.block) != (hold, None)):
            fail(node, "recorded a hold on a block that it may not hold")
        if witness := node.witnesses.get(self.number):
            witness.check_let_go() if hold is None else witness.check_hold()
        node.clocks[self.number] = node.now()
        if self.seats.terms.sampling:
            return
        if hold is None and not self.seats.above(HALF, self._repliers(node, lambda one: one.block != old)):
            fail(node, "let go without the evidence")
        naming = [node.key, *self._repliers(node, lambda one: one.block == hold)]
        if hold is not None and not self.seats.above(THREE_QUARTERS, naming):
            fail(node, "held without the evidence")

    def has_decided(self, node, hash):
        """A sample's weights are not on the wire, so only a witness can judge a run."""
        if self.seats.terms.sampling:
            witness = node.witnesses.get(self.number)
            return witness is None or witness.stance is FINAL
        vouching = self._repliers(node, lambda one: one.block == hash and one.stance in (HOLDING, FINAL))
        return self.seats.above(
            self.seats.finalize, vouching + [node.key] * (node.stored_hold(self.number) == hash)
        )

    def has_decided_unseen(self, node, hash):
        """A hold counts only once it is on disk."""
        return False

    def finalized(self, node, hash):
        """The evidence is all that there is to check."""

    def sent(self, node, message):
        if type(message) is Proposal:
            undecided = node.stored(self.number)
            if not (undecided and undecided.proposal and undecided.proposal.block == message.block):
                fail(node, "proposed a block before it was synced")

    def excuse(self, nodes):
        """A weak hold test may err, and leave two groups that block each other."""
        held = Counter()
        for node in nodes:
            if block := node.stored_hold(self.number):
                held[block] += self.seats.stakes[node.key]
        groups = sum(4 * stake > self.seats.total for stake in held.values())
        is_excused = self._observer.weak and groups > 1 and self.inside.hold_erred
        return "an error of a weak hold test" if is_excused else None
