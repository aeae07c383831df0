"""What `certify --model bft` says."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from fractions import Fraction
from itertools import accumulate

from snowray.design.certify.no_rounds import Promise, quiet_cost
from snowray.design.certify.report import Fields
from snowray.finality.bft_certificate import BftCertificate
from snowray.finality.stakes import Shares, as_shares, distinct_peers, exact_share, lying_weight
from snowray.inputs.outages import is_online
from snowray.inputs.validator_set import ValidatorSet
from snowray.render.content import Report, Section, Table
from snowray.render.numbers import counted, percent, percent_up, up


@dataclass(frozen=True)
class Cost:
    """One row of the JSON's `forecast`. Draws are None if the chain stops, or counts only exact quorums."""

    dissent: float
    moves: bool
    draws: int | None
    distinct_peers: float | None


@dataclass(frozen=True)
class Tolerance:
    """Exact counts that hold whichever validators they are, so the largest are taken first."""

    tolerated_validators: int
    """How many may fail, besides those that are offline now, while the rest are a quorum."""
    tolerated_liars: int
    """How many may lie within max-faulty."""


def tolerance(found: ValidatorSet, max_faulty: Fraction) -> Tolerance:
    # The running sums of stake, of all validators and of those that are online.
    anyone: Sequence[int]
    up_now: Sequence[int]
    if found.is_count:
        total = online = len(found.validators)
        anyone = up_now = range(1, total + 1)
    else:
        ranked = sorted((one for one in found.validators if one.stake), key=lambda one: -one.stake)
        anyone = list(accumulate(one.stake for one in ranked))
        up_now = list(accumulate(one.stake for one in ranked if is_online(one)))
        total, online = anyone[-1], up_now[-1] if up_now else 0
    least_quorum = math.floor(total * (1 + max_faulty) / 2) + 1
    return Tolerance(
        bisect_right(up_now, online - least_quorum), bisect_right(anyone, lying_weight(total, max_faulty))
    )


def describe(
    certificate: BftCertificate,
    promise: Promise,
    found: ValidatorSet,
    notes: Sequence[str],
    also: Sequence[float],
) -> tuple[Report, Fields]:
    """`also` is more levels of dissent to forecast."""
    faulty, shares, limit = (
        exact_share(promise.max_faulty),
        as_shares(found.stakes),
        certificate.progress_limit,
    )
    levels = sorted({*(step / 20 for step in range(10) if step / 20 < limit), limit, *also})
    costs, counts = [_cost(certificate, shares, level) for level in levels], tolerance(found, faulty)
    answer = [
        f"The chain moves while less than {promise.limit} of stake lies or is offline.",
        _who_may_fail(counts.tolerated_validators, promise),
    ]
    sections = [Section("Parameters", [_parameters(certificate, faulty, counts)])]
    if certificate.sampling:
        answer.insert(0, quiet_cost(costs[0].draws, costs[0].distinct_peers, "quorums are counted exactly"))
        sections.append(_cost_of_samples(costs))
    fields = {"certified": True, **asdict(certificate), **asdict(counts)}
    fields |= {"distinct_peers": costs[0].distinct_peers, "forecast": costs, "notes": notes}
    return promise.report(answer, notes, sections), fields


def _who_may_fail(count: int, promise: Promise) -> str:
    more = " more" if promise.offline else ""
    if count:
        return f"Any {count:,}{more} of the {counted(promise.certificate.validators, 'validator')} may fail."
    if promise.certificate.moves(promise.offline):
        return f"One{more} validator's failure can stop it."
    return "The validators that are online are no quorum."


def _cost(certificate: BftCertificate, shares: Shares, dissent: float) -> Cost:
    draws = certificate.draws_to_finalize(dissent)
    return Cost(dissent, certificate.moves(dissent), draws, distinct_peers(shares, draws) if draws else None)


def _cost_of_samples(costs: Sequence[Cost]) -> Section:
    def cells(cost: Cost) -> tuple[str, str]:
        if cost.draws and cost.distinct_peers:
            return f"{cost.draws:,}", f"{cost.distinct_peers:,.1f}"
        return "an exact quorum" if cost.moves else "never", ""

    rows = [(percent(cost.dissent), *cells(cost)) for cost in costs]
    meaning = (
        "Dissent is stake that is offline or does not vote for the block. The draws are those at which the "
        "expected count passes the test, and the distinct peers are their exact mean. A validator counts an "
        "exact quorum instead whenever that is cheaper. Never means that the chain would not move."
    )
    table = Table(("Dissent", "Draws to finalize", "Distinct peers"), rows)
    return Section("The cost of finality (indicator)", [table, meaning])


def _parameters(certificate: BftCertificate, faulty: Fraction, counts: Tolerance) -> Table:
    rows = [
        ("quorum", percent_up((1 + faulty) / 2, 6), "a quorum has strictly more than this share of stake"),
        (
            "may fail",
            f"{counts.tolerated_validators:,}",
            "validators, even the largest, with no stop (exact)",
        ),
        ("may lie", f"{counts.tolerated_liars:,}", "validators, even the largest, within max-faulty (exact)"),
    ]
    if certificate.sampling:
        k = f"{certificate.k:,}" if certificate.k else "none"
        rows += [
            ("k", k, "the fewest draws that can finalize, when all of them count"),
            ("threshold", up(certificate.threshold, 5), "minus the log of the chance that one test errs"),
        ]
    return Table(("Name", "Value", "Meaning"), rows)
