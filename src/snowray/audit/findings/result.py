"""An audit's typed result. Its fields are those of `audit --json`: see docs/avalanchego/audit.md."""

import math
import sys
from collections.abc import Sequence
from dataclasses import InitVar, asdict, dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal

from snowray.audit.config.effective import Config
from snowray.audit.findings import charts
from snowray.audit.findings.checks import Finding, findings, is_serious
from snowray.audit.findings.report import describe, lying_shares
from snowray.audit.findings.speed import AsyncPace, async_pace
from snowray.audit.findings.words import probability
from snowray.audit.model.assessment import Assessment
from snowray.audit.model.chain import ChainModel, State
from snowray.audit.model.outages import Fewest, fewest, restart_plan
from snowray.audit.model.timing import Wait
from snowray.finality.certificate import NoCertificateError, certify
from snowray.finality.stakes import lying_weight
from snowray.inputs.outages import Outage
from snowray.render.content import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_OUTAGES = 1000


@dataclass(frozen=True, kw_only=True)
class Running:
    """How a chain runs with this much stake online. The figures are None if there is no chain to judge."""

    online_stake: float
    poll_success: float | None = None
    expected_polls: float | None = None
    """None also when the chain is halted."""
    state: State | None = None
    healthy: bool | None = None
    polling: bool | None = None
    can_restart: bool | None = None


@dataclass(frozen=True)
class SplitChances:
    lying_share: float
    even_split: float
    steered_split: float


@dataclass(frozen=True, kw_only=True)
class Safety:
    kind: Literal["indicator"] = "indicator"
    risk: float
    tolerated_share: float | None
    tolerated_share_steered: float | None
    by_lying_share: list[SplitChances]


@dataclass(frozen=True, kw_only=True)
class TimeToFinality:
    kind: Literal["model"] = "model"
    round_trip_ms: float
    now: Wait
    outage: Wait | None


@dataclass(frozen=True, kw_only=True)
class RayAsync:
    max_faulty: float
    bits: float
    progress_limit: float
    now: AsyncPace
    outage: AsyncPace | None


@dataclass(frozen=True, kw_only=True)
class AuditedConfig(Running):
    config: str
    parameters: dict[str, int]
    sources: dict[str, str]
    all_defaults: bool
    p99_polls: float | None = None
    thresholds: dict[str, float] | None = None
    safety: Safety | None = None
    time_to_finality: TimeToFinality | None = None


@dataclass(frozen=True, kw_only=True)
class InOutage(Running):
    name: str
    weight: int
    validators: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class AfterChange(Running):
    name: str
    parameters: dict[str, int]
    fewest: Fewest


@dataclass(frozen=True, kw_only=True)
class Outages:
    fewest: Fewest
    survive: InOutage | None
    by_validator: list[InOutage]
    by_owner: list[InOutage]
    restart_batches: list[Sequence[str]]
    unsafe_to_restart: list[str]
    changes: list[AfterChange]


@dataclass(frozen=True, kw_only=True)
class AuditResult(AuditedConfig):
    """The top level describes the first config, and `configs` every one."""

    version: int = 1
    passed: bool
    findings: list[Finding]
    node_version: str
    validators: int
    total_weight: int
    online_weight: int
    configs: list[AuditedConfig]
    outages: Outages | None
    ray_async: RayAsync | None
    certified: dict[str, Any] | None
    """The lock-step certificate of `ray` on the same stakes."""
    assessment: InitVar[Assessment]

    def __post_init__(self, assessment: Assessment) -> None:
        self._audit: Assessment
        object.__setattr__(self, "_audit", assessment)

    def report(self) -> Report:
        """What the command shows."""
        return describe(self._audit, self.findings)

    def figure(self) -> "Figure":
        """Expected polls against online stake, above the safety indicator against lying stake."""
        return charts.overview(list(self._audit.chains), self._audit.roster, self._audit.needs.risk)


def judge(audit: Assessment) -> AuditResult:
    configs, found = [_config(audit, config) for config in audit.configs], findings(audit)
    return AuditResult(
        **vars(configs[0]),
        passed=not is_serious(found),
        findings=found,
        node_version=str(audit.configs[0].release),
        validators=len(audit.roster.staked),
        total_weight=audit.roster.total,
        online_weight=audit.roster.online,
        configs=configs,
        outages=_outages(audit, audit.chain) if audit.chain else None,
        ray_async=ray_async(audit),
        certified=_certified(audit) if audit.uses_stakes else None,
        assessment=audit,
    )


def _finite(polls: float) -> float:
    """Infinity would become null, which means that the chain is halted."""
    return min(polls, sys.float_info.max)


def running(chain: ChainModel, online: int) -> Running:
    live = chain.at(online)
    return Running(
        online_stake=live.online_stake,
        poll_success=math.exp(live.log_success),
        expected_polls=None if live.state is State.HALTED else _finite(live.expected_polls),
        state=live.state,
        healthy=live.healthy,
        polling=live.polling,
        can_restart=live.can_restart,
    )


def safety(audit: Assessment, chain: ChainModel) -> Safety:
    def chances(share: float | Fraction) -> SplitChances:
        lying = lying_weight(chain.total, share)
        even, steered = chain.log_split_finality(lying), chain.log_steered_finality(lying)
        return SplitChances(float(share), probability(even), probability(steered))

    risk = audit.needs.risk
    return Safety(
        risk=risk,
        tolerated_share=chain.tolerated_share(risk),
        tolerated_share_steered=chain.tolerated_share(risk, steered=True),
        by_lying_share=[chances(share) for share in lying_shares(audit)],
    )


def time_to_finality(audit: Assessment, config: Config) -> TimeToFinality | None:
    if audit.round_trip_ms is None or not (now := audit.wait(config, audit.roster.online)):
        return None
    outage = audit.wait(config, audit.online_in_outage) if audit.needs.survive else None
    return TimeToFinality(round_trip_ms=audit.round_trip_ms, now=now, outage=outage)


def ray_async(audit: Assessment) -> RayAsync | None:
    if not (certificate := audit.async_certificate):
        return None
    return RayAsync(
        max_faulty=certificate.max_faulty,
        bits=certificate.bits,
        progress_limit=certificate.progress_limit,
        now=async_pace(audit, certificate, audit.roster.online),
        outage=async_pace(audit, certificate, audit.online_in_outage) if audit.needs.survive else None,
    )


def _config(audit: Assessment, config: Config) -> AuditedConfig:
    online = audit.roster.online
    read: dict[str, Any] = {
        "config": config.name,
        "parameters": config.numbers,
        "sources": {key: value.source for key, value in config.values.items()},
        "all_defaults": config.all_defaults,
    }
    if not (chain := audit.chain_of(config)):
        return AuditedConfig(**read, online_stake=online / audit.roster.total)
    now = running(chain, online)
    return AuditedConfig(
        **read,
        **vars(now),
        p99_polls=now.expected_polls and _finite(chain.p99_polls(online)),
        thresholds={
            "health": chain.health_share,
            "polling": chain.polling_share,
            "restart": chain.restart_share,
        },
        safety=safety(audit, chain) if chain.can_sample else None,
        time_to_finality=time_to_finality(audit, config),
    )


def _outages(audit: Assessment, chain: ChainModel) -> Outages:
    roster = audit.roster

    def during(outage: Outage) -> InOutage:
        after = running(chain, roster.online - outage.weight)
        return InOutage(name=outage.name, weight=outage.weight, validators=outage.members, **vars(after))

    plan = restart_plan(chain, roster)
    changes = [
        change for one in (audit.chains if audit.what_if else [chain]) for change in audit.changes(one)
    ]
    return Outages(
        fewest=fewest(chain, roster),
        survive=during(audit.outage) if audit.needs.survive else None,
        by_validator=[during(one) for one in roster.by_validator[:_MAX_OUTAGES]],
        by_owner=[during(one) for one in roster.by_owner[:_MAX_OUTAGES]],
        restart_batches=[batch.members for batch in plan.batches],
        unsafe_to_restart=[one.name for one in plan.unsafe],
        changes=[
            AfterChange(
                name=change.name,
                parameters=change.chain.parameters.numbers,
                fewest=fewest(change.chain, change.roster),
                **vars(running(change.chain, change.roster.online)),
            )
            for change in changes
        ],
    )


def _certified(audit: Assessment) -> dict[str, Any] | None:
    try:
        certificate = certify(audit.roster.stakes, max_faulty=audit.needs.liars)
    except NoCertificateError:
        return None
    return {
        **asdict(certificate),
        "distinct_peers": audit.peers(certificate.k),
        "forecast_rounds": certificate.forecast(1 - audit.roster.online / audit.roster.total),
    }
