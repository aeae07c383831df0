"""Judges honest validators from outside: by what they were given, and what they store, send and acknowledge.

A fork takes a rare schedule, so each step of the proof is checked too: a bug breaks those much sooner. What
holds under any rule is checked here. Each height also has a judge for its rule, which is told, in order:

    said         each of the rule's messages in an output, while the disk is still as it was before
    stored       the output's record for that height
    finalized    the output's final block
    sent         each message again as it leaves, when the disk must bear it out
"""

from collections import Counter
from itertools import count

from snowray.protocol.wire import messages
from tests.protocol.faults import oracle
from tests.protocol.faults.oracle import Chain, ExcusedError, ViolationError, fail, require
from tests.protocol.faults.ray_async.judge import AsyncJudge
from tests.protocol.faults.ray_bft.judge import BftJudge

_JUDGES = {"ray-async": AsyncJudge, "ray-bft": BftJudge}
_JUDGE_OF = {kind: judge for judge in _JUDGES.values() for kind in judge.MESSAGES}


class Observer:
    def __init__(self, plan):
        self.chain = Chain(plan.chain, plan.seats(0, plan.members(0)), plan.seats)
        self.weak = plan.weak_threshold is not None
        self.early_level = plan.early_level
        self.liars = frozenset(plan.liars)
        self.moment = count(1).__next__
        """Orders what happens, since much of it shares a microsecond."""
        self.judges = {}
        self.totals = Counter()
        self.acknowledged = {}
        self._verdicts = {}
        self._last_voted = {}
        self._forgotten = {}
        """The last height at which each validator voted on a disk that is gone."""
        self._save = None

    def judge(self, number):
        if number not in self.judges:
            self.judges[number] = _JUDGES[self.chain.seats(number).terms.rule](self, number)
        return self.judges[number]

    def took_part(self, node, number, *, bound=True):
        """It has answered or stored something at this height, and may be `bound` by that."""
        if node.key not in self.chain.seats(number).stakes:
            fail(node, f"voted at height {number}, where it is no member")
        if node.disk.recovering():
            if not (self._save and self._save.recovered):
                fail(node, "voted while recovering")
            self._check_recovery(node, number - 1)
        if number <= self._forgotten.get(node.key, 0):
            fail(node, f"voted again at height {number}, where it has forgotten what it said")
        if bound:
            self._last_voted[node.key] = number

    def stalled(self, nodes, problem):
        if excuse := self.judge(len(self.chain) + 1).excuse(nodes):
            raise ExcusedError(excuse)
        raise ViolationError(f"no progress in {problem}")

    def lost_disk(self, node):
        self._forgotten[node.key] = self._last_voted.get(node.key, 0)

    def verdict(self, block):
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
                if self.verdict(block) == (hash, None):
                    return block
                problem = self.verdict(block)[1]
        return fail(node, f"{deed} a block that {problem}")

    def decided(self, block, hash):
        if block.height > len(self.chain):
            self.chain.append(block, hash)
        require(self.chain.hashes[block.height - 1] == hash, f"a fork at height {block.height}")

    def given(self, node, peer, message):
        """Keep what may later serve as its evidence."""
        if judge := _JUDGE_OF.get(type(message)):
            node.given[message.height].append((peer, message))
            judge.given(node, peer, message)
            if block := judge.final_in(message):
                node.reports[message.height, block].append(peer)
            return
        match message:
            case messages.Finals(first, hashes):
                for place in enumerate(hashes, first):
                    node.reports[place].append(peer)
            case messages.Blocks(_, anchor) if anchor is not None:
                node.seals.append(anchor.seal)
            case messages.HeightAnswer(token, height) if token in node.height_answers:
                node.height_answers[token].append((peer, height))

    def stepped(self, node, output):
        """One output may pass through several heights. The disk is still as it was before."""
        save = self._save = output.save
        first = len(node.disk.final) + 1
        tip = first - 1 + (len(save.final) if save else 0)
        undecided = save and save.undecided
        for number in range(first, tip + 2):
            judge = self.judge(number)
            for _, message in output.send:
                if (
                    type(message) in judge.MESSAGES
                    and message.height == number
                    and not judge.final_in(message)
                ):
                    judge.said(node, message)
            if undecided and undecided.height == number:
                judge.stored(node, undecided)
            if number <= tip:
                overwritten = bool(undecided) and undecided.height > number
                self._check_final(node, judge, save.final[number - first].hashed.block, overwritten)
        if save is None:
            return
        if undecided and undecided.height < first and node.stored(first):
            fail(node, "wrote over the record of its promises")
        for seal in save.seals:
            if seal.height > tip or not self._is_signed(seal, as_proof=True):
                fail(node, "kept a seal that proves nothing")
        if save.recovered:
            self._check_recovery(node, tip)
            self.totals["recoveries"] += 1
            # In this one step it can also precommit and finalize the height that it sits out.
            node.forgetful_at = tip + 1 if save.undecided is None else save.undecided.height

    def _check_final(self, node, judge, block, overwritten):
        number, seats = judge.number, judge.seats
        hash, problem = self.verdict(block)
        if problem is not None:
            fail(node, f"finalized a block that {problem}")
        if judge.has_decided(node, hash):
            pass
        elif seats.above(seats.faulty, node.reports.get((number, hash), ())):
            self.totals["caught up by reports"] += 1
        elif any(seal.height >= number and self._is_signed(seal) for seal in node.seals):
            self.totals["caught up by anchors"] += 1
        elif not (overwritten and judge.has_decided_unseen(node, hash)):
            fail(node, f"finalized without the evidence, on the word of no more than max-faulty, at {number}")
        self.totals["blocks taken pruned"] += bool(block.pruned_ids)
        judge.finalized(node, hash)
        self.decided(block, hash)

    def _is_signed(self, seal, *, as_proof=False):
        if self.chain.hashes[seal.height - 1 : seal.height] != [seal.block]:
            return False
        seats = self.chain.seats(seal.height)
        return oracle.is_signed_by(seats.proof if as_proof else seats.faulty, self.chain.id, seats, seal)

    def _check_recovery(self, node, tip):
        """Some height M + 2 must be final, with no change of the set since M."""
        for target in range(node.first_tip + 2, tip + 1):
            seats = self.chain.seats(target + 1)
            for answers in node.height_answers.values():
                peers = [peer for peer, height in answers if height + 2 <= target]
                if seats.recovers(peers) and self.chain.seats(target - 1) is seats:
                    return
        fail(node, "ended its recovery too soon")

    def sent(self, node, message):
        """Nothing may be said before it is synced, and all that is said must be true."""
        if judge := _JUDGE_OF.get(type(message)):
            if block := judge.final_in(message):
                self._check_report(node, message.height, (block,))
            elif message.height > len(node.disk.final):
                self._check_sent(node, message.height, message)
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
            case messages.Proposal(block) if block.proposer == node.key and block.height > tip:
                self._check_sent(node, block.height, message)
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

    def _check_sent(self, node, number, message):
        if number > len(node.disk.final) + 1:
            fail(node, "spoke at a height before it was synced")
        self.judge(number).sent(node, message)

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
