"""Judges what honest validators write, send and acknowledge. `stances.py` judges how they vote.

A fork takes a rare schedule, so each step of the proof is checked too: a bug breaks those much sooner.
"""

from collections import Counter
from itertools import count

from snowray.protocol.agreement.ray_async.messages import Advice, Reply
from snowray.protocol.wire import messages
from tests.protocol.faults import oracle
from tests.protocol.faults.oracle import Chain, ViolationError, require
from tests.protocol.faults.stances import FINAL, ErredError, Height, Witness


def fail(node, problem):
    raise ViolationError(f"validator {node.key[0]} {problem}")


class Observer:
    def __init__(self, plan):
        self.chain = Chain(plan.terms.chain, plan.seats(0, plan.members(0)), plan.seats)
        self.sampling = plan.terms.sampling
        self.weak = plan.weak_threshold is not None
        self.moment = count(1).__next__
        """Orders what happens, since much of it shares a microsecond."""
        self.heights = {}
        self.holds = {}
        self.totals = Counter()
        self.acknowledged = {}
        self._liars = frozenset(plan.liars)
        self._verdicts = {}
        self._proposals = {}
        self._last_voted = {}
        self._forgotten = {}
        """The last height at which each validator voted on a disk that is gone."""

    def began(self, node, number):
        if number > len(self.chain) + 1:
            fail(node, f"took a block as final at height {number - 1}, where nobody had finalized one")
        if number not in self.heights:
            self.heights[number] = Height(self.chain.seats(number), self._liars)
        if number - 1 in node.witnesses:
            node.witnesses[number - 1].close()
        witness = node.witnesses[number] = Witness(self, node, number, self.heights[number])
        return witness

    def first_answer(self, node, number):
        if node.key not in self.chain.seats(number).stakes:
            fail(node, f"voted at height {number}, where it is no member")
        if number <= self._forgotten.get(node.key, 0):
            fail(node, f"voted again at height {number}, where it has forgotten what it said")
        if node.disk.recovering():
            self._check_recovery(node, number - 1)
        self._last_voted[node.key] = number

    def stalled(self, nodes, problem):
        """The one excuse is a weak hold test that has erred, and left two groups that block each other."""
        number = len(self.chain) + 1
        seats, held = self.chain.seats(number), Counter()
        for node in nodes:
            if block := node.stored_hold(number):
                held[block] += seats.stakes[node.key]
        groups = sum(4 * stake > seats.total for stake in held.values())
        if self.weak and groups > 1 and self.heights[number].hold_erred:
            raise ErredError("hold test")
        raise ViolationError(f"no progress in {problem}")

    def lost_disk(self, node):
        self._forgotten[node.key] = self._last_voted.get(node.key, 0)

    def _verdict(self, block):
        """Its hash, and what is wrong with it or None."""
        if id(block) not in self._verdicts:
            hash = oracle.block_hash(self.chain.id, block)
            known = block.height <= len(self.chain) + 1
            self._verdicts[id(block)] = (
                hash,
                self.chain.problem(block, hash) if known else "is early",
                block,
            )
        return self._verdicts[id(block)][:2]

    def check_has(self, node, number, hash, deed):
        """Returns the block."""
        problem = "it does not have"
        for block in node.has.get(hash, ()):
            if block.height == number and not block.pruned_ids:
                if self._verdict(block) == (hash, None):
                    return block
                problem = self._verdict(block)[1]
        return fail(node, f"{deed} a block that {problem}")

    def decided(self, node, number, hash):
        if number > len(self.chain):
            self.chain.append(self.check_has(node, number, hash, "finalized"), hash)
        require(self.chain.hashes[number - 1] == hash, f"a fork at height {number}")

    def saving(self, node, save):
        """Called before the disk changes."""
        tip = node.disk.tip()[0]
        for final in save.final:
            tip += 1
            self._check_final(node, tip, final.hashed.block)
        if save.undecided is not None and save.undecided.height > tip:
            self._check_undecided(node, save.undecided)
        elif save.undecided is not None and node.stored_hold(tip + 1):
            fail(node, "wrote over the record of its hold")
        for seal in save.seals:
            if seal.height > tip or not self._proves(seal):
                fail(node, "kept a seal that proves nothing")
        if save.recovered:
            self._check_recovery(node, tip)
            self.totals["recoveries"] += 1

    def _check_final(self, node, number, block):
        hash, problem = self._verdict(block)
        if problem is not None:
            fail(node, f"finalized a block that {problem}")
        require(self.chain.hashes[number - 1 : number] == [hash], f"a fork at height {number}")
        seats = self.chain.seats(number)
        if node.witnesses[number].stance is FINAL:
            return
        if seats.above(seats.faulty, node.reports.get((number, hash), ())):
            self.totals["caught up by reports"] += 1
        elif any(seal.height >= number and self._proves(seal) for seal in node.seals):
            self.totals["caught up by anchors"] += 1
        else:
            fail(node, f"caught up at height {number} on the word of no more than max-faulty")
        self.totals["blocks taken pruned"] += bool(block.pruned_ids)

    def _is_decided(self, height, hash):
        return self.chain.hashes[height - 1 : height] == [hash]

    def _proves(self, seal):
        return self._is_decided(seal.height, seal.block) and oracle.seal_proves(
            self.chain.id, self.chain.seats(seal.height), seal
        )

    def _check_undecided(self, node, undecided):
        witness, stored = node.witnesses[undecided.height], node.stored_hold(undecided.height)
        hold = undecided.hold and undecided.hold.hash
        if hold != stored:
            if hold is None:
                witness.check_let_go()
            elif stored is not None or self._verdict(undecided.hold.block) != (witness.block, None):
                witness.fail("recorded a hold on a block that it may not hold")
            else:
                witness.check_hold()

    def saved(self, node, save):
        if save.undecided is not None and (proposal := save.undecided.proposal):
            signed = self._proposals.setdefault((node.key, save.undecided.height), proposal.hash)
            if signed != proposal.hash:
                fail(node, "signed twin blocks")

    def _check_recovery(self, node, tip):
        """Some height M + 2 must be final, with no change of the set since M."""
        for target in range(node.first_tip + 2, tip + 1):
            seats = self.chain.seats(target + 1)
            for answers in node.height_answers.values():
                stake = seats.stake(peer for peer, height in answers if height + 2 <= target)
                if 2 * stake >= seats.total and self.chain.seats(target - 1) is seats:
                    return
        fail(node, "ended its recovery too soon")

    def sent(self, node, message):
        """Nothing may be said before it is synced, and all that is said must be true."""
        if type(message) is Reply:
            self._check_reply(node, message)
            return
        tip = len(node.disk.final)
        match message:
            case messages.Tip(height) if height > tip:
                fail(node, "claimed a height before it was synced")
            case messages.Finals(height, hashes):
                self._check_report(node, height, hashes)
            case messages.Seal(_, height, block, signatures):
                if any(signature.key == node.key for signature in signatures):
                    self._check_report(node, height, (block,))
            case Advice(height, _, block):
                self.check_has(node, height, block, "advised")
                self.totals["advice"] += 1
            case messages.Proposal(block) if block.proposer == node.key and block.height > tip:
                if self._proposals.get((node.key, block.height)) != self._verdict(block)[0]:
                    fail(node, "proposed a block before it was synced")
            case messages.HeightQuestion(token):
                node.height_answers.setdefault(token, [])
            case messages.HeightAnswer(_, height):
                if node.disk.recovering():
                    fail(node, "answered the question of height while recovering")
                if not node.last_tip <= height <= tip:
                    fail(node, "gave a height that its disk does not bear out")

    def _check_report(self, node, height, hashes):
        if node.disk.hashes(height, len(hashes)) != list(hashes):
            fail(node, "called a block final before it was synced")

    def _check_reply(self, node, reply):
        if reply.stance is FINAL:
            self._check_report(node, reply.height, (reply.block,))
            return
        witness = node.witnesses.get(reply.height)
        ended = witness.answers.get((reply.stance, reply.block, reply.hold), 0) if witness else 0
        if ended is not None and ended < node.step_began:
            fail(node, "gave an answer that it does not have")
        if reply.hold is not None and reply.age > node.now() - self.holds[reply.hold].clock:
            fail(node, "gave an age from before its hold was synced")

    def applied(self, node, save):
        for final in save.final:
            height = final.hashed.block.height
            self._check_report(node, height, (final.hashed.hash,))
            for index, id in enumerate(final.hashed.ids):
                place = self.acknowledged.setdefault(id, (height, index))
                require(place == (height, index), "an acknowledged transaction moved or landed twice")

    def check_kept(self, node, ids):
        acknowledged = {id: self.acknowledged[id] for id in ids if id in self.acknowledged}
        if node.disk.locate(list(acknowledged)) != acknowledged:
            fail(node, "has lost or moved an acknowledged transaction")

    def check_anchor(self, node, height, anchor):
        """The chain's sets follow from the genesis by approved changes, which `Chain.problem` has checked."""
        chain = self.chain
        if not oracle.anchor_proves(chain.id, chain.seats(height), anchor, height, chain.hashes[height - 1]):
            fail(node, f"gave a false proof of height {height}")
