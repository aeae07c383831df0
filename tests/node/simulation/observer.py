"""Checks safety from what honest validators write and send, without looking inside them.

A fork takes a rare schedule. So the steps of the proof are checked too, since each is broken much sooner.
"""

from collections import defaultdict

from snowray.node.rounds.blocks import hash_block, is_well_formed
from snowray.node.rounds.messages import Answer, Finals, Query


class ViolationError(AssertionError):
    pass


class Observer:
    def __init__(self, committee, faulty):
        self.chain = []
        self.let_go = 0
        self.contested = set()
        self._committee = committee
        self._faulty_stake = committee.stake(faulty)
        self._tipping_stake = committee.certificate.tipping_point * committee.total
        self._answers = defaultdict(lambda: defaultdict(dict))
        self._last = {}
        self._heights = defaultdict(int)
        self._ids = set()

    def saved(self, validator, output):
        if output.vote:
            self._voted(validator, output.vote.query)
        for hashed in output.final:
            self._finalized(validator, hashed)

    def sent(self, validator, message):
        if isinstance(message, Query):
            if self._answers[message.height][message.round].get(validator) != message.answer:
                raise ViolationError(f"{validator} sent an answer that it did not fix on disk for that round")
        elif (
            isinstance(message, Finals)
            and message.height + len(message.hashes) - 1 > self._heights[validator]
        ):
            raise ViolationError(f"{validator} reported a final block that is not on its disk")

    def _voted(self, validator, vote):
        last, self._last[validator] = self._last.get(validator), vote
        answers = self._answers[vote.height][vote.round]
        answers[validator] = vote.answer
        if len({answer.block for answer in answers.values()} - {None}) > 1:
            self.contested.add(vote.height)
        if last is None or last.height != vote.height:
            return
        if vote.round <= last.round:
            raise ViolationError(f"{validator} went from round {last.round} to round {vote.round}")
        if last.answer.holding and vote.answer != last.answer:
            self.let_go += 1
            if self._against(last) < self._committee.total - self._tipping_stake:
                raise ViolationError(f"{validator} let go, though too little stake opposed it in that round")

    def _against(self, vote):
        """The most stake that can have named another block in the vote's round."""
        named = {
            validator: answer.block for validator, answer in self._answers[vote.height][vote.round].items()
        }
        for validator, height in self._heights.items():
            if height >= vote.height and self.chain[vote.height - 1].hash != vote.answer.block:
                named[validator] = self.chain[vote.height - 1].hash
        others = [validator for validator, block in named.items() if block not in (None, vote.answer.block)]
        return self._faulty_stake + self._committee.stake(others)

    def _finalized(self, validator, hashed):
        height = hashed.block.height
        if height != self._heights[validator] + 1:
            raise ViolationError(f"{validator} went from height {self._heights[validator]} to {height}")
        self._heights[validator] = height
        if height <= len(self.chain):
            if self.chain[height - 1].hash != hashed.hash:
                raise ViolationError(f"a fork at height {height}")
            return
        self._check_block(hashed)
        held = Answer(hashed.hash, holding=True)
        if not any(
            self._committee.stake(v for v, answer in answers.items() if answer == held) >= self._tipping_stake
            for answers in self._answers[height].values()
        ):
            raise ViolationError(f"{validator} finalized a block that never reached the tipping point")
        self.chain.append(hashed)
        self._ids.update(hashed.ids)

    def _check_block(self, hashed):
        committee = self._committee
        if hashed != hash_block(committee.chain, hashed.block) or not is_well_formed(committee, hashed):
            raise ViolationError("a malformed block is final")
        if hashed.block.parent != (self.chain[-1].hash if self.chain else committee.chain):
            raise ViolationError("a final block does not follow its parent")
        if len(set(hashed.ids) - self._ids) != len(hashed.ids):
            raise ViolationError("a transaction landed twice")
