"""A tuning's typed result. Its fields are those of `tune --json`: see docs/avalanchego/audit.md."""

import math
from collections.abc import Sequence
from dataclasses import InitVar, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from snowray.audit.config.edits import Edit, with_parameters
from snowray.audit.findings import charts
from snowray.audit.findings.checks import Finding, findings
from snowray.audit.findings.result import (
    RayAsync,
    Running,
    Safety,
    TimeToFinality,
    ray_async,
    running,
    safety,
    time_to_finality,
)
from snowray.audit.model.assessment import Assessment
from snowray.audit.tune.repolls import RepollCost, costs
from snowray.audit.tune.report import describe, describe_refusal, reason
from snowray.audit.tune.tuning import Option, Tuning
from snowray.render.content import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Alternative:
    """The best parameters after one change, and their expected polls in the outage."""

    change: str
    parameters: dict[str, int]
    expected_polls: float


@dataclass(frozen=True)
class MostLiars:
    """The largest lying share for which a config exists, and that config."""

    max_faulty: float
    parameters: dict[str, int]
    config: dict[str, Any]
    expected_polls: float


@dataclass(frozen=True, kw_only=True)
class TuneResult(Running):
    """The figures of `Running` are those of the new config in the outage."""

    version: int = 1
    found: bool
    steered: bool
    parameters: dict[str, int] | None = None
    config: dict[str, Any] | None = None
    output: str | None = None
    safety: Safety | None = None
    time_to_finality: TimeToFinality | None = None
    polls_to_break_tie: float | None = None
    """An exact mean. None also for a lone validator, and if no poll can break a tie."""
    repolls: Sequence[RepollCost] = ()
    ray_async: RayAsync | None
    findings: Sequence[Finding] = ()
    trade_offs: Sequence[Alternative] = ()
    message: str | None = None
    most_liars: MostLiars | None = None
    remedies: Sequence[Alternative] = ()
    shown: InitVar[tuple[Report, Assessment]]

    def __post_init__(self, shown: tuple[Report, Assessment]) -> None:
        self._shown: tuple[Report, Assessment]
        object.__setattr__(self, "_shown", shown)

    def report(self) -> Report:
        """What the command shows."""
        return self._shown[0]

    def figure(self) -> "Figure":
        """The new config's speed, above its safety and the old config's.

        If none was found, the config of `most_liars` stands in for it.
        """
        _, compared = self._shown
        return charts.overview(list(compared.chains), compared.roster, compared.needs.risk)


def _alternatives(options: Sequence[Option]) -> list[Alternative]:
    return [
        Alternative(option.change, option.candidate.numbers, option.candidate.expected_polls)
        for option in options
    ]


def success(tuning: Tuning, before: Assessment, edit: Edit, output: Path | None) -> TuneResult:
    """`before` is the audit of the old config, under the same needs."""
    audit = replace(before, configs=[edit.config])
    (chain,) = audit.chains
    found = findings(audit)
    repolls = costs(audit, chain, edit.config.numbers["concurrentRepolls"])
    tie = chain.polls_to_break_tie(audit.tied_weight)
    return TuneResult(
        found=True,
        steered=tuning.needs.steered,
        parameters=edit.config.numbers,
        config=edit.excerpt,
        output=str(output) if output else None,
        **vars(running(chain, audit.online_in_outage)),
        safety=safety(audit, chain),
        time_to_finality=time_to_finality(audit, edit.config),
        polls_to_break_tie=tie if len(audit.roster.staked) > 1 and math.isfinite(tie) else None,
        repolls=repolls,
        ray_async=ray_async(audit),
        findings=found,
        trade_offs=_alternatives(tuning.trade_offs),
        shown=(
            describe(tuning, before, edit, found, repolls, output),
            replace(before, configs=[edit.config, *before.configs]),
        ),
    )


def refusal(tuning: Tuning, before: Assessment) -> TuneResult:
    most, edit = None, None
    if tuning.most_liars:
        share, candidate = tuning.most_liars
        edit = with_parameters(before.configs[0], candidate.numbers)
        most = MostLiars(share, edit.config.numbers, edit.excerpt, candidate.expected_polls)
    report = describe_refusal(tuning, before, edit)
    return TuneResult(
        found=False,
        steered=tuning.needs.steered,
        online_stake=before.online_in_outage / before.roster.total,
        ray_async=ray_async(before),
        message=f"{report.answer} {reason(tuning)}",
        most_liars=most,
        remedies=_alternatives(tuning.remedies),
        shown=(report, replace(before, configs=[edit.config, *before.configs]) if edit else before),
    )
