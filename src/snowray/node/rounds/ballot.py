"""One validator's answers at one height, round by round. All of safety but catching up is here.

Invariants:
- A round has one answer, fixed by `open`, and rounds only move forward.
- Only the poll of the last round opened can change a hold, and only before another round is opened.
  Rounds that the clock skips get no answer, so nobody ever sees a hold that this poll has ended.
"""

from collections.abc import Container, Mapping
from typing import NamedTuple

from snowray.finality.rules.ray import Ray
from snowray.node.rounds.committee import Committee
from snowray.node.rounds.messages import NOTHING, Answer, Query
from snowray.node.rounds.poll import Poll, RandomBits


class PollRecord(NamedTuple):
    """One poll that fed the rule. `since` is the first round of this hold that did."""

    height: int
    since: int
    round: int
    agree: int
    oppose: int


class Ballot:
    def __init__(
        self, committee: Committee, me: int, height: int, rule: Ray, random_bits: RandomBits
    ) -> None:
        self.height = height
        self.vote: Query | None = None
        """The last round opened and its answer. It must be on disk before it is sent."""
        self.stance = NOTHING
        """The answer that the next round will fix."""
        self.final: bytes | None = None
        self.replies: dict[int, Answer] = {}
        """The replies to the open poll, our own among them. Empty when none is open."""
        self._committee = committee
        self._me = me
        self._rule = rule
        self._random_bits = random_bits
        self._since: int | None = None

    def restore(self, vote: Query) -> None:
        """Go on from the vote on disk. Its poll is dropped, and a hold keeps none of its evidence."""
        self.vote = vote
        self._take(vote.answer)

    def is_past(self, round: int) -> bool:
        """Whether this round's answer can no longer be chosen."""
        return self.vote is not None and round <= self.vote.round

    def see(self, block: bytes) -> None:
        """With nothing, lean to the first valid block (step 6)."""
        if self.stance.block is None:
            self._take(Answer(block))

    def open(self, round: int) -> None:
        """Fix this round's answer, and begin its poll (step 1)."""
        if self.is_past(round) or self.replies:
            raise RuntimeError(f"round {round} of height {self.height} cannot be opened")
        self.vote = Query(self.height, round, self.stance)
        self.replies = {self._me: self.stance}

    def hear(self, peer: int, query: Query) -> None:
        """Count a peer's first answer for the open poll. Any other is late, and so missing (step 4)."""
        vote = self.vote
        if self.replies and vote and (query.height, query.round) == (vote.height, vote.round):
            self.replies.setdefault(peer, query.answer)

    def close(self, finals: Mapping[int, bytes], checked: Container[bytes]) -> PollRecord | None:
        """Make the draws and act on them. Peers in `finals` hold their block in any round (step 2)."""
        replies, self.replies = self.replies, {}
        if not replies or self.vote is None:
            return None
        replies.update({peer: Answer(block, holding=True) for peer, block in finals.items()})
        guide = self._committee.guide(self.height, self.vote.round)
        poll = Poll(self._committee, replies, guide, self._random_bits)
        return self._apply(poll, self.vote.round, poll.target(checked))

    def _apply(self, poll: Poll, round: int, target: bytes | None) -> PollRecord | None:
        if self.stance.block is None:
            return None
        if self.stance.holding:
            return self._apply_as_holder(poll, round, self.stance.block, target)
        # Step 6: first turn, then hold. Other orders can stall for good.
        block = target or self.stance.block
        certificate = self._committee.certificate
        self._take(Answer(block, holding=poll.named[block] > certificate.support_limit * certificate.k))
        return None

    def _apply_as_holder(self, poll: Poll, round: int, block: bytes, target: bytes | None) -> PollRecord:
        """Step 7. The rule leaves its value exactly when α draws name others."""
        if self._since is None:
            self._since = round
        votes = poll.votes(block)
        record = PollRecord(self.height, self._since, round, votes[block], sum(votes.values()) - votes[block])
        self._rule.record_poll(dict(votes.items()))
        if self._rule.preference != block:
            self._take(Answer(target or block))
        elif self._rule.finalized:
            self.final = block
        return record

    def _take(self, stance: Answer) -> None:
        self.stance = stance
        if stance.holding:
            self._rule.start(stance.block)
            self._since = None
