"""When a validator that samples draws, and how many. Any choice is safe.

The watchers show when most have prevoted, and later when most have precommitted. It then waits a moment, so
that those votes are old enough to count by their age. If its samples fail, the height becomes late, and
everyone tells everyone.
"""

from collections import Counter
from collections.abc import Mapping

from snowray.protocol.agreement.gauge import sample_size
from snowray.protocol.agreement.ray_bft.ballot import Ballot, Kind, Sample, Votes
from snowray.protocol.agreement.ray_bft.listening import Listening
from snowray.protocol.agreement.ray_bft.messages import Ask
from snowray.protocol.context import Context
from snowray.protocol.timers import Timer

_RIPE = 0.75
"""The part of the expected margin that the watchers must show before a sample is drawn without more delay."""
_MOST_TRIES = 2


class Sampler:
    def __init__(self, context: Context, ballot: Ballot, listening: Listening) -> None:
        self.finalizing: Sample | None = None
        """The latest sample about precommits."""
        self._context = context
        self._ballot = ballot
        self._listening = listening
        self._subject: tuple[Kind, bytes] | None = None
        self._due = 0
        self._tries = 0

    def advance(self, now: int) -> None:
        context, ballot, gauge = self._context, self._ballot, self._context.gauge
        if ballot.view or not ballot.may_sample or ballot.decided is not None:
            return
        quorum = ballot.tally.committee.certificate.finalize_share
        kind, (block, share) = Kind.PRECOMMIT, self._leading(ballot.tally.precommits)
        if share <= quorum and ballot.promise.precommit is None and ballot.to_precommit() is None:
            kind, (block, share) = Kind.PREVOTE, self._leading(ballot.tally.prevotes)
        if share <= quorum:
            return
        if self._subject != (kind, block):
            self._subject, self._tries = (kind, block), 0
            self._due = now + gauge.round_trip // 2 + gauge.moment
        if not self._tries and share >= quorum + _RIPE * (1 - self._listening.dissent() - quorum):
            self._due = min(self._due, now + gauge.moment)
        if self._tries < _MOST_TRIES and not context.timers.wait(Timer.POLL, now, self._due):
            self._draw(now, kind, block, quorum)

    def _leading(self, votes: Votes) -> tuple[bytes, float]:
        """The block for which most watchers have cast this vote in view 0, and their share."""
        watchers: Mapping[bytes, int] = self._listening.watchers
        finals, named = self._ballot.tally.finals, Counter[bytes]()
        for member, draws in watchers.items():
            if member in finals:
                named[finals[member]] += draws
            elif (vote := votes.of.get(member)) is not None and not vote.view:
                named[vote.block] += draws
        block, draws = max(named.items(), key=lambda pair: pair[1], default=(b"", 0))
        return block, draws / sum(watchers.values())

    def _draw(self, now: int, kind: Kind, block: bytes, quorum: float) -> None:
        context, ballot = self._context, self._ballot
        support, level = self._listening.support(), ballot.threshold(kind)
        size = sample_size(ballot.tally.committee, support, quorum, level, 1 + self._tries)
        self._tries += 1
        self._due = now + 2 * context.gauge.patience // 3
        context.timers.set(Timer.AGAIN, now)
        if size is not None:
            sample = ballot.draw(now, kind, block, size, context.random_bits)
            silent = context.links.silent
            asked = [peer for peer in sample.waiting if peer not in silent and peer != context.me]
            context.multicast(asked, Ask(ballot.height))
            if kind is Kind.PRECOMMIT:
                self.finalizing = sample
