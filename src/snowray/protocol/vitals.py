"""What a validator can say of itself. Its figures of dissent are indicators: no decision rests on them."""

from typing import Literal, NamedTuple

from snowray.protocol.agreement.ray_async.decision import Decision
from snowray.protocol.agreement.recovery import Recovery
from snowray.protocol.context import Context
from snowray.protocol.host import PollRecord


class Vitals(NamedTuple):
    role: Literal["validator", "follower", "recovering"]
    polls: int
    estimate: float
    """Of dissent. It is never below the stake that is known to be silent now."""
    upper_bound: float
    heard_stake: float | None
    """The share that the last poll heard, and that can still be heard. None before any poll."""
    linked_stake: float
    """The share from which votes can come, our own included."""
    draws: int | None
    """About the draws that finalize at the estimated dissent. None if no sample could, as in a halt."""
    moves: bool
    """Whether the chain can move at the estimated dissent."""
    waited: int | None
    """How long work has been pending at this height."""
    round_trip: int
    patience: int
    recovery_target: int | None


def vitals(
    now: int, context: Context, decision: Decision, recovery: Recovery | None, last: PollRecord | None
) -> Vitals:
    committee, estimator = context.chain.committee, context.gauge.estimator
    absent = context.links.silent_stake + (0 if decision.voting else committee.stakes.get(context.me, 0))
    silent = absent / committee.total
    waited = None if decision.began is None else now - decision.began
    heard = None if last is None else min((last.agree + last.oppose) / last.size, 1 - silent)
    floor, survey = silent, decision.pacer.survey
    if survey is not None and waited is not None and waited >= context.slot:
        # The moving average would take many slots to show a halt.
        if now - survey.poll.drawn_at >= min(context.gauge.patience, context.slot // 2):
            heard = survey.heard / survey.poll.size
            floor = max(floor, 1 - max(survey.named.values(), default=0) / survey.poll.size)
        elif last is not None and last.height == decision.height:
            floor = max(floor, 1 - last.agree / last.size)
    estimate = max(estimator.estimate, floor)
    return Vitals(
        role="recovering" if recovery else "validator" if decision.voting else "follower",
        polls=estimator.polls,
        estimate=estimate,
        upper_bound=max(estimator.upper_bound(), estimate),
        heard_stake=heard,
        linked_stake=1 - silent,
        draws=committee.certificate.draws_to_finalize(estimate),
        moves=committee.certificate.moves(estimate),
        waited=waited,
        round_trip=context.gauge.round_trip,
        patience=context.gauge.patience,
        recovery_target=recovery.target if recovery else None,
    )
