"""`certify` from its flags to its answer, in any model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from snowray.design.certify import async_report, bft_report, no_rounds, report
from snowray.design.certify.outage import (
    Loss,
    Survival,
    offline_share,
    survival,
    survival_without_rounds,
    worst_loss,
)
from snowray.design.certify.report import Fields
from snowray.design.flags import Flags, rule_options
from snowray.finality.bft_certificate import A_THIRD
from snowray.finality.certificate import NoCertificateError, certify, refuse_sampling
from snowray.finality.rules.base import RuleOptions
from snowray.finality.stakes import exact_share, lying_weight
from snowray.inputs.validator_set import ValidatorSet
from snowray.protocol.chain.committee import CENSUS_LIMIT
from snowray.render.content import Report, Severity, Verdict
from snowray.render.numbers import percent_up

_BASELINE_FLAGS = ("alpha_preference", "alpha_confidence", "beta")


@dataclass(frozen=True)
class Certification:
    report: Report
    fields: Fields
    passed: bool
    """There is a certificate, and the chain survives the outage if one was named."""


def certification(
    validators: ValidatorSet, survive: Sequence[str], flags: Flags, *, sampling: bool = False
) -> Certification:
    model = flags.get("model", RuleOptions.model)
    rounds_free = model in ("async", "bft")
    if model == "bft":
        flags = {"max_faulty": A_THIRD, **flags}
    options = rule_options(validators, {**flags, "model": "timely"} if rounds_free else flags)
    loss = worst_loss(validators, list(survive)) if survive else None
    notes = [*validators.notes, *_stake_notes(validators, options, rounds_free), *_ignored(options)]
    if rounds_free:
        return _without_rounds(model, sampling, validators, options, loss, notes)
    refuse_sampling(model, sampling)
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
    model: str, sampling: bool, found: ValidatorSet, options: RuleOptions, loss: Loss | None, notes: list[str]
) -> Certification:
    faulty, also = options.max_faulty, [loss.offline] if loss else []
    if faulty >= 0.5:
        return _concluded(*no_rounds.describe_refusal(model, notes), None)
    # `certify` refuses a k or a horizon in these models, and says why.
    certificate = certify(  # type: ignore[call-overload]
        options.stakes,
        options.k,
        max_faulty=faulty,
        bits=options.bits,
        model=model,
        horizon=options.horizon,
        sampling=sampling,
    )
    if model == "bft":
        limit = (1 - exact_share(faulty)) / 2
        promise = no_rounds.Promise(certificate, faulty, limit, sampling, offline_share(found))
        said = bft_report.describe(certificate, promise, found, notes, also)
    else:
        # A larger ray-async chain samples unasked, as `init` founds it.
        sampling |= certificate.validators > CENSUS_LIMIT
        promise = no_rounds.Promise(
            certificate, faulty, certificate.progress_limit, sampling, offline_share(found)
        )
        said = async_report.describe(certificate, promise, options.stakes, notes, also)
    return _concluded(*said, survival_without_rounds(promise, loss) if loss else None)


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
    if max(stakes) > lying_weight(sum(stakes), options.max_faulty):
        largest = max(stakes) / sum(stakes)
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
