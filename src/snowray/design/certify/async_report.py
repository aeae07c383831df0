"""What `certify --model async` says."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from snowray.design.certify.report import Fields
from snowray.finality.async_certificate import AsyncCertificate
from snowray.finality.draws import MAX_RUN_DRAWS, MAX_SAMPLES
from snowray.finality.stakes import Shares, Stakes, as_shares, distinct_peers
from snowray.render.content import Report, Section, Severity, Table, Verdict
from snowray.render.numbers import counted, percent, percent_down, percent_up, up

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
    certificate: AsyncCertificate, stakes: Stakes, offline: float, notes: Sequence[str], also: Sequence[float]
) -> tuple[Report, Fields]:
    """`offline` is the share of stake that is offline now. `also` is more levels of dissent to forecast."""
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
    stopped = not certificate.moves(offline)
    report = Report(
        f"Certificate for {counted(certificate.validators, 'validator')}, model async",
        _answer(certificate, costs[0], offline),
        [
            Section("", notes),
            Section("The guarantee (proven bound)", _guarantee(certificate)),
            Section("Parameters", [_parameters(certificate)]),
            Section("The cost of finality (indicator)", [table, meaning]),
        ],
        Verdict(Severity.WARNING, "Safe, but stopped") if stopped else Verdict(Severity.GOOD, "Certified"),
    )
    fields = {"certified": True, **asdict(certificate), "distinct_peers": costs[0].distinct_peers}
    return report, {**fields, "forecast": costs, "notes": notes}


def describe_refusal(notes: Sequence[str]) -> tuple[Report, Fields]:
    message = (
        "The async model has a certificate for every max-faulty below 0.5, and for none above. Finality "
        "needs the support of half the stake and of max-faulty more."
    )
    report = Report(
        "No certificate", message, [Section("", notes)], Verdict(Severity.SERIOUS, "Not certified")
    )
    unknown = dict.fromkeys(("k", "threshold", "least_k"))
    return report, {"certified": False, "model": "async", **unknown, "message": message, "notes": notes}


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


def _guarantee(certificate: AsyncCertificate) -> list[str]:
    return [
        "Two honest validators that run ray-async finalize different blocks at one height with probability "
        f"at most 2^-{certificate.bits:g}, however late or lost their messages are, if all of these hold:",
        f"- At most {percent_down(certificate.max_faulty, 6)} of stake lies, and that set is fixed during "
        "the height. Offline stake does not count as lying.",
        "- Draws are by stake, with replacement, and nobody can foresee them.",
        "- Replies cannot be forged, and honest validators keep what they have synced to disk.",
        "- No honest validator's clock runs more than 1.1 times as fast as another's.",
        f"- A validator makes at most {MAX_SAMPLES:,} samples for one height, and one test counts at most "
        f"{MAX_RUN_DRAWS:,} draws. The rule keeps these limits itself.",
    ]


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


def _answer(certificate: AsyncCertificate, quiet: Cost, offline: float) -> str:
    faulty, limit = certificate.max_faulty, percent_down(certificate.progress_limit, 6)
    said = [
        f"In the async model, with up to {percent_down(faulty, 6)} of stake lying, a height forks with "
        f"probability at most 2^-{certificate.bits:g} under any delay."
    ]
    if quiet.draws:
        said.append(
            f"With no dissent, {quiet.draws:,} draws finalize, and they reach about "
            f"{counted(round(quiet.distinct_peers or 1), 'peer')}."
        )
    else:
        said.append("No sample is large enough to finalize, so each poll must ask every validator.")
    said.append(f"The chain moves while less than {limit} of stake lies or is offline.")
    if not certificate.moves(faulty):
        said.append(f"If all {percent(faulty)} stay silent, it is safe but would not move.")
    if not certificate.moves(offline):
        said.append(f"{percent_up(offline)} is offline now, so the chain would not move.")
    return " ".join(said)
