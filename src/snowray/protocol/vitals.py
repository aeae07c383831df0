"""What a validator can say of itself. Its figures of dissent are indicators: no decision rests on them."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from snowray.protocol.agreement.interface import Agreement
from snowray.protocol.agreement.recovery import Recovery
from snowray.protocol.blocks.slate import Slate
from snowray.protocol.context import Context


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
    enough_stake: bool
    """Whether that share can make a block final, by an exact count."""
    draws: int | None
    """About the draws that finalize at the estimated dissent. None if no sample could, as in a halt."""
    moves: bool
    """Whether the chain can move at the estimated dissent."""
    waited: int | None
    """How long work has been pending at this height."""
    behind: bool
    """Whether a block is known to be final at this height."""
    round_trip: int
    patience: int
    recovery_target: int | None
    view: int
    """Of the undecided height. It is always 0 under `ray-async`."""
    view_changes: int
    """The later views that it has entered since it started."""
    conflicts: Mapping[bytes, int]
    """For each member that has sent it conflicting votes, how often."""
    objection: str | None
    """Why it has not accepted a block of this height, if there is such a block. It may quote a user."""
    absent: Collection[bytes]
    """The members from whom no vote can come."""
    differing: Mapping[bytes, int]
    """The linked peers whose final blocks are not ours, each with the first height that differs."""
    forked: bool
    """Whether those include an honest member, and the rest cannot move the chain without them."""
    restored: bool
    """Whether it must recover before it votes. A follower's key may have had a seat since its backup."""
    unfetched: int
    """How many blocks from before a refounding it has yet to fetch. It casts no votes until it has them."""


def vitals(
    now: int, context: Context, slate: Slate, agreement: Agreement, recovery: Recovery | None
) -> Vitals:
    committee, last = context.chain.committee, context.post.last_poll
    absent = context.links.silent_stake + (0 if slate.voting else committee.stakes.get(context.me, 0))
    silent = absent / committee.total
    standing = agreement.standing(now, silent)
    heard, enough = standing.heard, committee.can_move(committee.total - absent)
    if heard is None and last is not None:
        heard = min((last.agree + last.oppose) / last.size, 1 - silent)
    seated, differing = context.me in committee.stakes, committee.stake(context.links.differing)
    return Vitals(
        role="validator" if slate.voting else "recovering" if seated else "follower",
        polls=context.gauge.estimator.polls,
        estimate=standing.estimate,
        upper_bound=standing.upper_bound,
        heard_stake=heard,
        linked_stake=1 - silent,
        enough_stake=enough,
        draws=committee.certificate.draws_to_finalize(standing.estimate),
        moves=enough and committee.certificate.moves(standing.estimate),
        waited=max((now - at for at in (slate.began, slate.behind_since) if at is not None), default=None),
        behind=slate.behind_since is not None,
        round_trip=context.gauge.round_trip,
        patience=context.gauge.patience,
        recovery_target=recovery.target if recovery and seated else None,
        view=standing.view,
        view_changes=standing.view_changes,
        conflicts=standing.conflicts,
        objection=slate.candidates.objection(),
        absent=context.links.silent | ({context.me} if seated and not slate.voting else set()),
        differing=dict(context.links.differing),
        forked=committee.includes_honest(differing) and not committee.can_move(committee.total - differing),
        restored=recovery is not None,
        unfetched=max(0, context.chain.lineage.inherited - context.chain.tip),
    )
