"""An audit as JSON."""

import math
import sys
from dataclasses import asdict

from snowray.audit.config.effective import Config
from snowray.audit.findings.checks import Finding, is_serious
from snowray.audit.findings.report import lying_shares
from snowray.audit.findings.words import probability
from snowray.audit.model.assessment import Assessment
from snowray.audit.model.chain import Chain, State
from snowray.audit.model.network import Group, Network
from snowray.audit.model.outages import fewest, restart_plan
from snowray.finality.stakes import lying_weight

Fields = dict[str, object]

_MAX_OUTAGES = 1000
_FIGURES = ("poll_success", "expected_polls", "p99_polls", "state", "healthy", "polling", "can_restart")


def fields(audit: Assessment, found: list[Finding]) -> Fields:
    """The top level describes the first config, and `configs` every one."""
    configs = [_config(audit, config) for config in audit.configs]
    network, chain = audit.network, audit.chain
    return {
        "version": 1,
        "passed": not is_serious(found),
        "findings": found,
        "node_version": str(audit.configs[0].release),
        "validators": len(audit.stakes),
        "total_weight": network.total,
        "online_weight": network.online,
        **configs[0],
        "configs": configs,
        "outages": chain and _outages(audit, chain),
        "certified": _certified(audit),
    }


def _finite(polls: float) -> float:
    """Infinity would become null, which means that the chain is halted."""
    return min(polls, sys.float_info.max)


def liveness(chain: Chain, online: int) -> Fields:
    live = chain.at(online)
    return {
        "online_stake": live.online_stake,
        "poll_success": math.exp(live.log_success),
        "expected_polls": None if live.state is State.HALTED else _finite(live.expected_polls),
        "state": live.state,
        "healthy": live.healthy,
        "polling": live.polling,
        "can_restart": live.can_restart,
    }


def safety(audit: Assessment, chain: Chain) -> Fields:
    weights = {share: lying_weight(chain.total, share) for share in lying_shares(audit)}
    return {
        "kind": "indicator",
        "risk": audit.needs.risk,
        "tolerated_share": chain.tolerated_share(audit.needs.risk),
        "by_lying_share": [
            {
                "lying_share": share,
                "even_split": probability(chain.log_split_finality(lying)),
                "steered_split": probability(chain.log_steered_finality(lying)),
            }
            for share, lying in weights.items()
        ],
    }


def _config(audit: Assessment, config: Config) -> Fields:
    online = audit.network.online
    read: Fields = {
        "config": config.name,
        "parameters": config.numbers,
        "sources": {key: value.source for key, value in config.values.items()},
        "online_stake": online / audit.network.total,
    }
    if not (chain := audit.chain_of(config)):
        return read | dict.fromkeys((*_FIGURES, "thresholds", "safety"))
    now = liveness(chain, online)
    shares = {"health": chain.health_share, "polling": chain.polling_share, "restart": chain.restart_share}
    return {
        **read,
        **now,
        "p99_polls": now["expected_polls"] and _finite(chain.p99_polls(online)),
        "thresholds": {name: float(share) for name, share in shares.items()},
        "safety": safety(audit, chain) if chain.can_sample else None,
    }


def _outages(audit: Assessment, chain: Chain) -> Fields:
    network = audit.network

    def without(group: Group) -> Fields:
        after = liveness(chain, network.online - group.weight)
        return {"name": group.name, "weight": group.weight, "validators": group.members, **after}

    def changed(name: str, network: Network, chain: Chain) -> Fields:
        return {"name": name, **liveness(chain, network.online), "fewest": asdict(fewest(chain, network))}

    plan = restart_plan(chain, network)
    return {
        "fewest": asdict(fewest(chain, network)),
        "survive": without(audit.outage) if audit.needs.survive else None,
        "by_validator": [without(group) for group in network.by_validator[:_MAX_OUTAGES]],
        "by_owner": [without(group) for group in network.by_owner[:_MAX_OUTAGES]],
        "restart_batches": [batch.members for batch in plan.batches],
        "unsafe_to_restart": [one.name for one in plan.unsafe],
        "changes": [changed(change.name, change.network, change.chain) for change in audit.changes],
    }


def _certified(audit: Assessment) -> Fields | None:
    if not (certificate := audit.certificate):
        return None
    return {
        **asdict(certificate),
        "distinct_peers": audit.peers(certificate.k),
        "forecast_rounds": certificate.forecast(1 - audit.network.online / audit.network.total),
    }
