"""What `certify` says."""

from dataclasses import asdict

from snowray.finality.certificate import Certificate, NoCertificateError, is_quick
from snowray.finality.evidence import information_limit, waiting_point
from snowray.finality.rules.base import RuleOptions
from snowray.finality.stakes import as_shares, distinct_peers
from snowray.inputs.validator_set import ValidatorSet
from snowray.render.content import Report, Section, Table
from snowray.render.numbers import down, percent, percent_down, percent_up, rounds, up

Fields = dict[str, object]

_TIMING = {
    "timely": "Rounds are in lock step. Every honest validator that is not final polls in every round, and "
    "gets every honest reply that it asks for. Late or offline stake counts as faulty.",
    "any-delay": "Replies may be lost or late at the adversary's choice. Each gives its sender's value "
    "at the start of the round named, and a poll's draws stay secret until its replies are fixed.",
}


def describe(options: RuleOptions, found: ValidatorSet) -> tuple[Report, Fields]:
    """Raises `NoCertificateError`."""
    certificate = options.certificate
    k, faulty = certificate.k, certificate.max_faulty
    peers = distinct_peers(as_shares(options.stakes), k)
    levels = [step / 20 for step in range(20) if step / 20 < 1.05 - certificate.support_limit]
    levels = sorted({*levels, faulty / 2, faulty})
    forecasts = [(level, certificate.forecast(level)) for level in levels]
    speed = Table(
        ("Dissent", "Forecast rounds", "Information limit"),
        [(percent(level), rounds(count), _limit(certificate, level)) for level, count in forecasts],
    )
    report = Report(
        f"Certificate for {certificate.validators:,} validators, model {certificate.model}",
        _answer(certificate, chosen=options.k is None),
        [
            Section("", _notes(options, found)),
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
    )
    return report, {
        "certified": True,
        **asdict(certificate),
        "distinct_peers": peers,
        "forecast": [{"dissent": level, "rounds": count} for level, count in forecasts],
        "notes": _notes(options, found),
    }


def describe_refusal(
    refusal: NoCertificateError, options: RuleOptions, found: ValidatorSet
) -> tuple[Report, Fields]:
    if options.max_faulty >= 0.5:
        why = "A tipping point is above half of all stake, so the honest must have more than that."
    else:
        why = (
            f"With {percent(options.max_faulty)} of stake faulty, no tipping point keeps a fork as rare as "
            f"2^-{options.bits:g} in the {options.model} model: too few draws can miss a true majority."
        )
    unknown = dict.fromkeys(("alpha", "tipping_point", "support_limit", "threshold"))
    fields = {"certified": False, "k": refusal.k, **unknown, "least_k": refusal.least_k}
    report = Report("No certificate", str(refusal), [Section("", [*_notes(options, found), why])])
    return report, {**fields, "message": str(refusal), "notes": _notes(options, found)}


def _notes(options: RuleOptions, found: ValidatorSet) -> list[str]:
    notes = list(found.notes)
    if isinstance(options.stakes, int):
        return notes
    total = sum(found.stakes)
    if inactive := sum(one.stake for one in found.validators if not one.active):
        notes.append(
            f"{percent_up(inactive / total)} of stake is inactive. Count it as dissent, and as faulty."
        )
    if (largest := max(found.stakes) / total) > options.max_faulty:
        notes.append(
            f"The largest validator has {percent_up(largest)} of stake, more than max-faulty. "
            "The certificate does not cover its failure."
        )
    return notes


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
        f"Certified: with k = {certificate.k:,} and up to {percent_down(faulty, 6)} of stake faulty, a "
        f"decision forks with probability at most 2^-{certificate.bits:g}. The forecast is "
        f"{rounds(certificate.forecast(0))} rounds with no dissent, and {rounds(strained, 'no finality')} "
        f"with {percent(half)}."
    )
    if certificate.forecast(faulty) is None:
        answer += f" With all {percent(faulty)} offline it stays safe, and waits."
    if chosen and not is_quick(certificate):
        answer += f" No k is forecast to finalize in 12 rounds with {percent(half)} dissenting."
    return answer
