"""What `certify` says in the models that have rounds."""

from collections.abc import Sequence
from dataclasses import asdict

from snowray.finality.certificate import Certificate, NoCertificateError, is_quick
from snowray.finality.evidence import information_limit, waiting_point
from snowray.finality.rules.base import RuleOptions
from snowray.finality.stakes import as_shares, distinct_peers
from snowray.render.content import Report, Section, Severity, Table, Verdict
from snowray.render.numbers import down, percent, percent_down, rounds, up

Fields = dict[str, object]

_TIMING = {
    "timely": "Rounds are in lock step. Every honest validator that is not final polls in every round, and "
    "gets every honest reply that it asks for. Late or offline stake counts as faulty.",
    "any-delay": "Replies may be lost or late at the adversary's choice. Each gives its sender's value "
    "at the start of the round named, and a poll's draws stay secret until its replies are fixed.",
}


def describe(options: RuleOptions, notes: Sequence[str], also: Sequence[float] = ()) -> tuple[Report, Fields]:
    """`also` is more levels of dissent to forecast. Raises `NoCertificateError`."""
    certificate = options.certificate
    k, faulty = certificate.k, certificate.max_faulty
    peers = distinct_peers(as_shares(options.stakes), k)
    levels = [step / 20 for step in range(20) if step / 20 < 1.05 - certificate.support_limit]
    levels = sorted({*levels, faulty / 2, faulty, *also})
    forecasts = [(level, certificate.forecast(level)) for level in levels]
    speed = Table(
        ("Dissent", "Forecast rounds", "Information limit"),
        [(percent(level), rounds(count), _limit(certificate, level)) for level, count in forecasts],
    )
    report = Report(
        f"Certificate for {certificate.validators:,} validators, model {certificate.model}",
        _answer(certificate, chosen=options.k is None),
        [
            Section("", notes),
            Section("The guarantee (proven bound)", _guarantee(certificate)),
            Section("Parameters", [_parameters(certificate, peers)]),
            Section(
                "Rounds to finality (indicator)",
                [
                    speed,
                    "Dissent is stake that is offline or names another value. From about "
                    f"{percent_down(waiting_point(certificate.support_limit))} the rule waits. The "
                    "certificate promises no progress: a balanced split can stall any Snow rule.",
                ],
            ),
        ],
        Verdict(Severity.GOOD, "Certified"),
    )
    return report, {
        "certified": True,
        **asdict(certificate),
        "distinct_peers": peers,
        "forecast": [{"dissent": level, "rounds": count} for level, count in forecasts],
        "notes": notes,
    }


def describe_refusal(
    error: NoCertificateError, options: RuleOptions, notes: Sequence[str]
) -> tuple[Report, Fields]:
    if options.max_faulty >= 0.5:
        why = "A tipping point is above half of all stake, so the honest must have more than that."
    else:
        why = (
            f"With {percent(options.max_faulty)} of stake faulty, no tipping point keeps a fork as rare as "
            f"2^-{options.bits:g} in the {options.model} model: too few draws can miss a true majority."
        )
    return refusal(str(error), notes, why, k=error.k, least_k=error.least_k)


def refusal(
    message: str, notes: Sequence[str], *why: str, k: int | None, least_k: int | None
) -> tuple[Report, Fields]:
    unknown = dict.fromkeys(("alpha", "tipping_point", "support_limit", "threshold"))
    fields = {"certified": False, "k": k, **unknown, "least_k": least_k, "message": message, "notes": notes}
    verdict = Verdict(Severity.SERIOUS, "Not certified")
    return Report("No certificate", message, [Section("", [*notes, *why])], verdict), fields


def _guarantee(certificate: Certificate) -> list[str]:
    return [
        f"Two honest validators finalize different values in one decision with probability at most "
        f"2^-{certificate.bits:g}, if all of these hold:",
        f"- At most {percent_down(certificate.max_faulty, 6)} of stake is faulty, and that set is fixed "
        "during the decision.",
        "- Draws are by stake, with replacement, and unpredictable. No poll ends early.",
        f"- {_TIMING[certificate.model]}",
        f"- The decision takes at most {certificate.horizon:,} rounds. Past that the bound grows linearly.",
    ]


def _parameters(certificate: Certificate, peers: float) -> Table:
    return Table(
        ("Name", "Value", "Meaning"),
        [
            ("k", f"{certificate.k:,}", f"draws a poll, reaching {peers:,.1f} distinct peers (exact mean)"),
            ("alpha", f"{certificate.alpha:,}", "draws for other values that change a preference"),
            ("tipping point", f"{certificate.tipping_point:g}", "honest support that does not fall back"),
            ("support limit", up(certificate.support_limit, 6), "the most support short of that point"),
            ("threshold", up(certificate.threshold, 5), "nats of evidence that finalize"),
        ],
    )


def _limit(certificate: Certificate, dissent: float) -> str:
    limit = information_limit(dissent, certificate.k, certificate.support_limit, certificate.threshold)
    return down(limit) if limit < 1e9 else "never"


def _answer(certificate: Certificate, *, chosen: bool) -> str:
    faulty, half = certificate.max_faulty, certificate.max_faulty / 2
    strained = certificate.forecast(half)
    answer = (
        f"In the {certificate.model} model, with k = {certificate.k:,} and up to {percent_down(faulty, 6)} "
        f"of stake faulty, a decision forks with probability at most 2^-{certificate.bits:g}. "
        "The forecast is "
        f"{rounds(certificate.forecast(0))} rounds with no dissent, and {rounds(strained, 'no finality')} "
        f"with {percent(half)}."
    )
    if certificate.forecast(faulty) is None:
        answer += f" With all {percent(faulty)} offline it stays safe, and waits."
    if chosen and not is_quick(certificate):
        answer += f" No k is forecast to finalize in 12 rounds with {percent(half)} dissenting."
    return answer
