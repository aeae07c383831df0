"""`ray-async` as the machine sees it: each message goes to its height, and late replies to the estimator."""

from collections.abc import Mapping

from snowray.protocol.agreement.interface import Agreement, Handler, Standing
from snowray.protocol.agreement.ray_async.ballot import FINAL
from snowray.protocol.agreement.ray_async.decision import Decision
from snowray.protocol.agreement.ray_async.messages import Advice, Query, Reply
from snowray.protocol.agreement.ray_async.pacing import LateReplies
from snowray.protocol.blocks.catchup import CatchUp
from snowray.protocol.blocks.slate import Slate
from snowray.protocol.context import Context
from snowray.protocol.storage import Undecided


class RayAsync(Agreement):
    def __init__(self, context: Context, catch_up: CatchUp) -> None:
        super().__init__(context, catch_up)
        self._chain = context.chain
        self._late = LateReplies(context)
        self._decision: Decision | None = None
        self._early_queries: dict[bytes, Query] = {}
        self._early_advice: dict[bytes, Advice] = {}

    def handlers(self) -> Mapping[type, Handler]:
        return {Query: self._on_query, Reply: self._on_reply, Advice: self._on_advice}

    def begin(self, now: int, slate: Slate, *, forgetful: bool) -> None:
        """The certificate caps a height's samples, so one that has lost count takes only censuses."""
        self._decision = Decision(self._context, slate, self._late, sampling=not forgetful)
        advice, self._early_advice = self._early_advice, {}
        for peer in advice:
            self._on_advice(now, peer, advice[peer])
        for peer in [peer for peer, query in self._early_queries.items() if query.height <= slate.height]:
            self._on_query(now, peer, self._early_queries.pop(peer))

    def restore(self, now: int, undecided: Undecided) -> None:
        if self._decision is not None:
            self._decision.restore(now, undecided)

    def _on_reply(self, now: int, peer: bytes, reply: Reply) -> bool:
        decision, stirred = self._decision, False
        if decision is not None and reply.height == decision.height and peer in self._chain.committee.stakes:
            stirred = reply.stance is FINAL and self._catch_up.report(peer, reply.block)
            stirred |= decision.on_reply(now, peer, reply)
        if (survey := self._late.surveys.get(reply.poll)) is not None:
            survey.hear(now, peer, reply)
        return stirred

    def _on_query(self, now: int, peer: bytes, query: Query) -> bool:
        chain, decision = self._chain, self._decision
        if query.height == chain.tip + 1:
            is_heard = peer in chain.committee.stakes
            return decision is not None and is_heard and decision.on_query(now, peer, query)
        if query.height > chain.tip:
            self._early_queries[peer] = query
            return self._catch_up.claim(peer, query.height - 1)
        self._context.send(peer, Reply(query.height, query.poll, FINAL, chain.hashes(query.height, 1)[0]))
        if query.height < chain.tip:
            self._context.tell_finals(peer, query.height)
        return False

    def _on_advice(self, now: int, peer: bytes, advice: Advice) -> bool:
        chain = self._chain
        self._catch_up.claim(peer, advice.height - 1)
        if advice.height == chain.tip + 2:
            self._early_advice[peer] = advice
        elif self._decision is not None and advice.height == chain.tip + 1 and peer in chain.committee.stakes:
            self._decision.on_advice(now, peer, advice)
        return True

    def on_link(self, now: int, peer: bytes, *, up: bool) -> None:
        self._early_queries.pop(peer, None)
        self._early_advice.pop(peer, None)
        if self._decision is not None:
            self._decision.on_link(peer, up=up)

    def synced(self, now: int) -> bool:
        if self._decision is None or not self._decision.ballot.unsynced:
            return False
        self._decision.synced(now)
        return True

    def advance(self, now: int) -> None:
        if self._decision is not None:
            self._decision.advance(now)

    def tidy(self, now: int) -> None:
        self._late.advance(now)

    @property
    def decided(self) -> bytes | None:
        decision = self._decision
        return decision.ballot.block if decision is not None and decision.ballot.stance is FINAL else None

    def finish(self, now: int, block: bytes) -> None:
        if self._decision is not None:
            self._decision.finish(block)
        self._decision = None

    def standing(self, now: int, silent: float) -> Standing:
        context, estimator, last = self._context, self._context.gauge.estimator, self._context.post.last_poll
        survey = self._decision.pacer.survey if self._decision else None
        began = self._decision.slate.began if self._decision else None
        floor, heard = silent, None
        if survey is not None and began is not None and now - began >= context.slot:
            # The moving average would take many slots to show a halt.
            if now - survey.poll.drawn_at >= min(context.gauge.patience, context.slot // 2):
                heard = survey.heard / survey.poll.size
                floor = max(floor, 1 - max(survey.named.values(), default=0) / survey.poll.size)
            elif last is not None and last.height == survey.height:
                floor = max(floor, 1 - last.agree / last.size)
        estimate = max(estimator.estimate, floor)
        return Standing(estimate, max(estimator.upper_bound(), estimate), heard)
