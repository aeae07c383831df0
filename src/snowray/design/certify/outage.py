"""`certify --survive`: the least k that keeps finalizing through an outage, or why there is none."""

from dataclasses import dataclass, replace

from snowray.design.certify.no_rounds import Promise
from snowray.finality.certificate import Certificate, Certifier
from snowray.finality.evidence import waiting_point
from snowray.finality.parameters import BETA_MIN, MAX_K
from snowray.finality.rules.base import RuleOptions
from snowray.inputs.outages import is_online, worst_outage
from snowray.inputs.validator_set import Validator, ValidatorSet
from snowray.render.numbers import percent, percent_down, percent_up, rounds, up

MOST_ROUNDS = 100
"""Just under the dissent at which the rule waits, its forecast is finite and of no use. This is the cut."""

# A share of a few equal validators must not be rounded up to a whole validator.
_COUNT_UNITS = 1_000_000


@dataclass(frozen=True)
class Loss:
    """An outage, and the share of all stake that is offline during it, with what was offline before."""

    name: str
    offline: float


@dataclass(frozen=True, kw_only=True)
class Survival:
    """The `survive` object of the JSON."""

    outage: str
    offline: float
    survives: bool
    least_k: int | None
    rounds: int | None = None
    message: str


def worst_loss(found: ValidatorSet, survive: list[str]) -> Loss:
    if found.is_count and len(found.validators) < _COUNT_UNITS // 10:
        found = ValidatorSet([Validator(one.id, _COUNT_UNITS) for one in found.validators])
    outage = worst_outage(found, survive)
    return Loss(outage.name, offline_share(found, outage.weight))


def offline_share(found: ValidatorSet, more: int = 0) -> float:
    """What the validators' file marks as inactive or disconnected, and `more` weight."""
    if found.is_count:
        return more / len(found.validators)
    offline = sum(one.stake for one in found.validators if not is_online(one))
    return (offline + more) / sum(one.stake for one in found.validators)


def survival(options: RuleOptions, loss: Loss, certificate: Certificate | None) -> Survival:
    """Judge `certificate`, which is for the k that the user gave. With no k, judge the least that will do."""
    certifier = _certifier(options)
    covered = _covers(options, loss)
    least = certifier.least(lambda found: _keeps_finalizing(found, loss)) if covered else None
    judged = least if options.k is None else certificate
    survives = covered and judged is not None and _keeps_finalizing(judged, loss)
    forecast = judged.forecast(loss.offline) if judged and covered else None
    through = f"through {_named(loss)}"
    if least is None:
        why = _too_little_left(options, certifier) if covered else _not_covered(options, loss)
        message = f"No k keeps finalizing {through}. {why}"
    elif not survives:
        message = (
            f"k = {options.k:,} is not forecast to finalize within {_most_rounds(least)} rounds {through}. "
            f"The least k that is forecast to do so is {least.k:,}."
        )
    else:
        which = "is the least that keeps" if options.k in (None, least.k) else "keeps"
        message = (
            f"k = {options.k or least.k:,} {which} finalizing {through}. The forecast then is "
            f"{rounds(forecast)} rounds (the limit is {_most_rounds(least)}), and a larger k is faster."
        )
        if options.k not in (None, least.k):
            message += f" The least k that does is {least.k:,}."
        message += _liars_meanwhile(options, loss)
    return Survival(
        outage=loss.name,
        offline=loss.offline,
        survives=survives,
        least_k=least.k if least else None,
        rounds=forecast,
        message=message,
    )


def survival_without_rounds(promise: Promise, loss: Loss) -> Survival:
    """These rules size their own samples, so `least_k` is about the draws needed during the outage."""
    certificate, limit = promise.certificate, promise.limit
    moves, draws = certificate.moves(loss.offline), certificate.draws_to_finalize(loss.offline)
    if moves:
        how = ", by asking every validator" if certificate.model == "async" else ""
        if draws and promise.sampling:
            how = f", with about {draws:,} draws"
        message = (
            f"The chain keeps finalizing through {_named(loss)}{how}. Liars can add to the outage by "
            f"staying silent, and together they must stay under {limit}."
        )
    else:
        message = f"The chain would not move through {_named(loss)}: it needs less than {limit} offline. "
        message += _cure(certificate.model, loss.offline)
    return Survival(outage=loss.name, offline=loss.offline, survives=moves, least_k=draws, message=message)


def _cure(model: str, offline: float) -> str:
    if model == "async" and offline >= 0.25:
        return "No parameters change that, since a block is held only on more than 75% of the stake."
    if offline >= 0.5:
        return "No parameters change that, since a quorum has more than half of the stake."
    return f"Lower --max-faulty to under {percent_down((0.5 - offline) * (2 if model == 'bft' else 1))}."


def _liars_meanwhile(options: RuleOptions, loss: Loss) -> str:
    if options.model != "timely" or not loss.offline:
        return " Liars that dissent add to the outage."
    room = round(float(options.max_faulty) - loss.offline, 12)
    who = f"at most {percent_down(room)} more" if room else "nobody else"
    return f" The timely model counts offline stake as faulty, so {who} may lie or fail meanwhile."


def _named(loss: Loss) -> str:
    return f"{loss.name} ({percent_up(loss.offline)} offline in all)"


def _certifier(options: RuleOptions) -> Certifier:
    return Certifier(
        options.stakes,
        max_faulty=options.max_faulty,
        bits=options.bits,
        model=options.model,
        horizon=options.horizon,
    )


def _covers(options: RuleOptions, loss: Loss) -> bool:
    return options.model != "timely" or loss.offline <= float(options.max_faulty)


def _most_rounds(certificate: Certificate) -> int:
    return max(BETA_MIN, min(MOST_ROUNDS, certificate.horizon))


def _keeps_finalizing(certificate: Certificate, loss: Loss) -> bool:
    forecast = certificate.forecast(loss.offline)
    return forecast is not None and forecast <= _most_rounds(certificate)


def _strongest(certifier: Certifier) -> Certificate | None:
    """An odd k cannot tie, so the largest odd one has the lowest support limit."""
    return certifier.at(MAX_K - 1)


def _too_little_left(options: RuleOptions, certifier: Certifier) -> str:
    if (strongest := _strongest(certifier)) is None:
        return "No k has a certificate at all. Lower --max-faulty or --bits."
    limit = percent_down(waiting_point(strongest.support_limit))
    return (
        f"Finality needs the support of half the stake and another {percent(options.max_faulty)} that may "
        f"lie, so at any k the rule waits from about {limit} offline. Plan for a smaller outage, or for "
        "less faulty stake."
    )


def _not_covered(options: RuleOptions, loss: Loss) -> str:
    def would_do(changed: RuleOptions) -> bool:
        strongest = _strongest(_certifier(changed))
        return strongest is not None and _keeps_finalizing(strongest, loss)

    faulty, cures = up(loss.offline), []
    if float(faulty) < 0.5 and would_do(replace(options, max_faulty=float(faulty))):
        cures.append(f"--max-faulty {faulty}")
    if would_do(replace(options, model="any-delay")):
        cures.append("--model any-delay, which does not count it")
    cure = f"Try {', or '.join(cures)}." if cures else "Too little stake would be left to finalize anyway."
    return (
        "The timely model counts offline stake as faulty, and this is more than the "
        f"{percent(options.max_faulty)} of --max-faulty, so no certificate would hold. {cure}"
    )
