"""`certify` from its flags to its answer, in any model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from snowray.design.certify import async_report, report
from snowray.design.certify.outage import Loss, Survival, async_survival, offline_share, survival, worst_loss
from snowray.design.certify.report import Fields
from snowray.design.flags import Flags, rule_options
from snowray.finality.certificate import NoCertificateError, certify
from snowray.finality.rules.base import RuleOptions
from snowray.inputs.validator_set import ValidatorSet
from snowray.render.content import Report, Severity, Verdict
from snowray.render.numbers import percent_up

_BASELINE_FLAGS = ("alpha_preference", "alpha_confidence", "beta")


@dataclass(frozen=True)
class Certification:
    report: Report
    fields: Fields
    passed: bool
    """There is a certificate, and the chain survives the outage if one was named."""


def certification(validators: ValidatorSet, survive: Sequence[str], flags: Flags) -> Certification:
    rounds_free = flags.get("model") == "async"
    options = rule_options(validators, {**flags, "model": "timely"} if rounds_free else flags)
    loss = worst_loss(validators, list(survive)) if survive else None
    notes = [*validators.notes, *_stake_notes(validators, options, rounds_free), *_ignored(options)]
    if rounds_free:
        return _without_rounds(options, offline_share(validators), loss, notes)
    return _with_rounds(options, loss, notes)


def _with_rounds(options: RuleOptions, loss: Loss | None, notes: list[str]) -> Certification:
    try:
        certificate = options.certificate
    except NoCertificateError as refusal:
        judged = survival(options, loss, None) if loss and refusal.least_k else None
        return _concluded(*report.describe_refusal(refusal, options, notes), judged)
    if loss is None:
        return _concluded(*report.describe(options, notes), None)
    judged = survival(options, loss, certificate)
    if options.k is None and judged.least_k is None:
        said = report.refusal("", notes, k=None, least_k=None)
        return _concluded(said[0], said[1] | {"message": judged.message}, judged)
    chosen = options if options.k else replace(options, k=judged.least_k)
    return _concluded(*report.describe(chosen, notes, also=[loss.offline]), judged)


def _without_rounds(
    options: RuleOptions, offline: float, loss: Loss | None, notes: list[str]
) -> Certification:
    if options.max_faulty >= 0.5:
        return _concluded(*async_report.describe_refusal(notes), None)
    # `certify` refuses a k or a horizon in this model, and says why.
    certificate = certify(  # type: ignore[call-overload]
        options.stakes,
        options.k,
        max_faulty=options.max_faulty,
        bits=options.bits,
        model="async",
        horizon=options.horizon,
    )
    said = async_report.describe(certificate, options.stakes, offline, notes, [loss.offline] if loss else [])
    return _concluded(*said, async_survival(certificate, loss) if loss else None)


def _concluded(summary: Report, fields: Fields, judged: Survival | None) -> Certification:
    certified = fields["certified"] is True
    if judged is not None:
        summary = replace(summary, answer=f"{judged.message} {summary.answer}".strip())
        if not judged.survives:
            summary = replace(summary, verdict=Verdict(Severity.SERIOUS, "Does not survive the outage"))
    passed = certified and (judged is None or judged.survives)
    return Certification(summary, fields | {"survive": judged}, passed)


def _stake_notes(found: ValidatorSet, options: RuleOptions, rounds_free: bool) -> list[str]:
    if found.is_count:
        return []
    notes, stakes = [], [one.stake for one in found.validators]
    if inactive := sum(one.stake for one in found.validators if not one.active):
        faulty = "" if rounds_free else ", and as faulty"
        notes.append(
            f"{percent_up(inactive / sum(stakes))} of stake is inactive. Count it as dissent{faulty}."
        )
    if (largest := max(stakes) / sum(stakes)) > float(options.max_faulty):
        notes.append(
            f"The largest validator has {percent_up(largest)} of stake, more than max-faulty. "
            f"The certificate does not hold if it {'lies' if rounds_free else 'fails'}."
        )
    return notes


def _ignored(options: RuleOptions) -> list[str]:
    given = [f"--{name.replace('_', '-')}" for name in _BASELINE_FLAGS if getattr(options, name) is not None]
    notes = []
    if given:
        notes.append(
            f"certify ignores {' and '.join(given)}, which only the baselines use. The certified rule sets "
            "its own quorum and has no beta. To judge avalanchego's parameters, use snowray audit."
        )
    if options.eta != RuleOptions.eta:
        notes.append("certify ignores --eta: neither the bound nor the forecast depends on it.")
    return notes
