"""Coming back from a lost disk or an old backup, either of which may have forgotten a promise.

If it promised anything at height h, enough of the stake had h − 2 final that fresh replies from more than
`Thresholds.recovery` include one of those. So it only follows until two heights past theirs.
"""

from snowray.protocol.chain.committee import random_token
from snowray.protocol.context import Context
from snowray.protocol.wire.messages import HeightAnswer, HeightQuestion, Nudge


class Recovery:
    """One asking of one set. If the set changes before the target is final, a new `Recovery` asks again."""

    def __init__(self, context: Context) -> None:
        self.target: int | None = None
        """The height that must be final, M + 2. It can fall as more replies come."""
        self._context = context
        self._committee = context.chain.committee
        self._own_tip = max(context.chain.tip, context.chain.lineage.inherited)
        """A promise just after a refounding needs nobody else to have fetched the inherited blocks."""
        self._question = HeightQuestion(random_token(context.random_bits))
        self._answers: dict[bytes, int] = {}
        self._nudged_for = 0
        self.repeat()

    @property
    def is_over(self) -> bool:
        return self.target is not None and self._context.chain.tip >= self.target

    def ask(self, peer: bytes) -> None:
        self._context.send(peer, self._question)
        self._nudged_for = 0

    def repeat(self) -> None:
        """Once a slot, for what may have been lost."""
        members = self._context.links.members()
        self._context.multicast([peer for peer in members if peer not in self._answers], self._question)
        self._nudged_for = 0

    def on_answer(self, peer: bytes, answer: HeightAnswer) -> None:
        committee = self._committee
        if answer.token != self._question.token or peer in self._answers or peer not in committee.stakes:
            return
        self._answers[peer] = answer.height
        stake = 0
        for member, height in sorted(self._answers.items(), key=lambda pair: pair[1]):
            stake += committee.stakes[member]
            if stake > committee.thresholds.recovery:
                self.target = max(height, self._own_tip) + 2
                return

    def advance(self) -> None:
        """Have an idle chain make the heights that we need."""
        context, height = self._context, self._context.chain.tip + 1
        if self.target is not None and self._nudged_for != height:
            self._nudged_for = height
            context.multicast(context.links.members(), Nudge(height))
