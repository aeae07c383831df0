"""What `certify` says alike in the models `async` and `bft`."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from snowray.design.certify.report import Fields
from snowray.finality.async_certificate import AsyncCertificate
from snowray.finality.bft_certificate import BftCertificate
from snowray.finality.draws import MAX_RUN_DRAWS, MAX_SAMPLES
from snowray.render.content import Report, Section, Severity, Verdict
from snowray.render.numbers import counted, percent, percent_down, percent_up


@dataclass(frozen=True)
class Promise:
    """A certificate, with what its floats cannot say."""

    certificate: AsyncCertificate | BftCertificate
    max_faulty: float | Fraction
    progress_limit: float | Fraction
    sampling: bool
    offline: float
    """The share of stake that is offline now."""

    @property
    def limit(self) -> str:
        return percent_down(self.progress_limit, 6)

    def report(self, answer: Sequence[str], notes: Sequence[str], sections: Sequence[Section]) -> Report:
        """`answer` goes between the bound on forks and any warning that the chain would stop."""
        certificate = self.certificate
        moves = certificate.moves(self.offline)
        heading = "The guarantee (proven bound)" if self.sampling else "The guarantee (proven)"
        return Report(
            f"Certificate for {counted(certificate.validators, 'validator')}, model {certificate.model}",
            " ".join([self._headline(), *answer, *self._stops()]),
            [Section("", notes), Section(heading, self._guarantee()), *sections],
            Verdict(Severity.GOOD, "Certified") if moves else Verdict(Severity.WARNING, "Safe, but stopped"),
        )

    def _headline(self) -> str:
        bound = f"a height forks with probability at most 2^-{self.certificate.bits:g}"
        return (
            f"In the {self.certificate.model} model, with up to {percent_down(self.max_faulty, 6)} of stake "
            f"lying, {bound if self.sampling else 'no fork is possible'} under any delay."
        )

    def _stops(self) -> list[str]:
        said = []
        if not self.certificate.moves(float(self.max_faulty)):
            silent = f"a full {percent(self.max_faulty)} of stake stays silent"
            said.append(f"If {silent}, it is safe but would not move.")
        if not self.certificate.moves(self.offline):
            said.append(f"{percent_up(self.offline)} is offline now, so the chain would not move.")
        return said

    def _guarantee(self) -> list[str]:
        outcome = "never finalize different blocks at one height"
        if self.sampling:
            outcome = (
                "finalize different blocks at one height with probability at most "
                f"2^-{self.certificate.bits:g}"
            )
        always = [
            f"Two honest validators that run ray-{self.certificate.model} {outcome}, however late or lost "
            "their messages are, if all of these hold:",
            f"- At most {percent_down(self.max_faulty, 6)} of stake lies, and that set is fixed during "
            "the height. Offline stake does not count as lying.",
            "- Messages cannot be forged, and honest validators keep what they have synced to disk.",
        ]
        if not self.sampling:
            return [*always, "- The chain does not sample. For one that does, add --sampling."]
        return [
            *always,
            "- Draws are by stake, with replacement, and nobody can foresee them.",
            "- No honest validator's clock runs more than 1.1 times as fast as another's.",
            f"- A validator makes at most {MAX_SAMPLES:,} samples for one height, and one test counts at "
            f"most {MAX_RUN_DRAWS:,} draws. The rule keeps these limits itself.",
        ]


def quiet_cost(draws: int | None, peers: float | None, otherwise: str) -> str:
    if not draws:
        return f"No sample is large enough to finalize, so {otherwise}."
    reached = counted(round(peers or 1), "peer")
    return f"With no dissent, {draws:,} draws finalize, and they reach about {reached}."


def describe_refusal(model: str, notes: Sequence[str]) -> tuple[Report, Fields]:
    why = "Finality needs the support of half the stake and of max-faulty more."
    if model == "bft":
        why = "With half of the stake lying, the honest are no majority."
    message = f"The {model} model has a certificate for every max-faulty below 0.5, and for none above. {why}"
    report = Report(
        "No certificate", message, [Section("", notes)], Verdict(Severity.SERIOUS, "Not certified")
    )
    unknown = dict.fromkeys(("k", "threshold", "least_k"))
    return report, {"certified": False, "model": model, **unknown, "message": message, "notes": notes}
