"""What `certify --model async` says."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from snowray.design.certify.no_rounds import Promise, quiet_cost
from snowray.design.certify.report import Fields
from snowray.finality.async_certificate import AsyncCertificate
from snowray.finality.stakes import Shares, Stakes, as_shares, distinct_peers
from snowray.render.content import Report, Section, Table
from snowray.render.numbers import percent, up

_CENSUS = "a census"


@dataclass(frozen=True)
class Cost:
    """One row of the JSON's `forecast`. Draws are None if the chain stops, or moves only by censuses."""

    dissent: float
    moves: bool
    draws: int | None
    distinct_peers: float | None
    hold_draws: int | None


def describe(
    certificate: AsyncCertificate,
    promise: Promise,
    stakes: Stakes,
    notes: Sequence[str],
    also: Sequence[float],
) -> tuple[Report, Fields]:
    """`also` is more levels of dissent to forecast. The JSON is the same whether or not the chain samples."""
    shares, limit = as_shares(stakes), certificate.progress_limit
    levels = sorted({*(step / 20 for step in range(5) if step / 20 < limit), limit, *also})
    costs = [_cost(certificate, shares, level) for level in levels]
    table = Table(("Dissent", "Draws to finalize", "Distinct peers", "Draws to hold"), list(map(_row, costs)))
    meaning = (
        "Dissent is stake that is offline or does not vouch for the block. A validator first polls to hold a "
        "block, and then to finalize it. The draws are those at which the expected count passes each test. "
        "A peer that is drawn several times is asked once, and the distinct peers are the exact mean for the "
        "draws to finalize. A census asks every validator. Never means that the chain would not move."
    )
    answer = [f"The chain moves while less than {promise.limit} of stake lies or is offline."]
    sections = []
    if promise.sampling:
        answer.insert(
            0, quiet_cost(costs[0].draws, costs[0].distinct_peers, "each poll must ask every validator")
        )
        sections = [
            Section("Parameters", [_parameters(certificate)]),
            Section("The cost of finality (indicator)", [table, meaning]),
        ]
    report = promise.report(answer, notes, sections)
    fields = {"certified": True, **asdict(certificate), "distinct_peers": costs[0].distinct_peers}
    return report, {**fields, "forecast": costs, "notes": notes}


def _cost(certificate: AsyncCertificate, shares: Shares, dissent: float) -> Cost:
    draws = certificate.draws_to_finalize(dissent)
    peers = distinct_peers(shares, draws) if draws else None
    return Cost(dissent, certificate.moves(dissent), draws, peers, certificate.draws_to_hold(dissent))


def _row(cost: Cost) -> list[str]:
    if not cost.moves:
        return [percent(cost.dissent), "never", "", ""]
    finalize, hold = (f"{draws:,}" if draws else _CENSUS for draws in (cost.draws, cost.hold_draws))
    peers = f"{cost.distinct_peers:,.1f}" if cost.distinct_peers else "all"
    return [percent(cost.dissent), finalize, peers, hold]


def _parameters(certificate: AsyncCertificate) -> Table:
    k = f"{certificate.k:,}" if certificate.k else "none"
    return Table(
        ("Name", "Value", "Meaning"),
        [
            ("k", k, "the fewest draws that can finalize, when all of them vouch"),
            ("finalize share", up(certificate.finalize_share, 6), "support must be shown to be above this"),
            ("threshold", up(certificate.threshold, 5), "minus the log of the chance that one test errs"),
        ],
    )
