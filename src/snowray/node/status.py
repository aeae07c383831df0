"""What a node says of itself, as JSON and for Prometheus."""

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from snowray.node.rounds.blocks import Hashed
from snowray.node.validator import Validator

_GAUGES = {
    "height": ("height", "The height of the last final block."),
    "estimate": ("dissent_estimate", "The estimate of dissent, an indicator."),
    "upper_bound": ("dissent_upper_bound", "A bound on dissent, an indicator: lost replies break it."),
    "beta_star": ("beta_star", "The forecast of polls to finality. NaN if the rule would wait."),
    "heard_stake": ("heard_stake_ratio", "The share of stake that the last poll heard in time."),
    "peers": ("peers", "Connected validators."),
    "pending": ("pending_transactions", "Transactions in the pool."),
}
_BUCKETS_S = (0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 2, 5, 10, 30, 60)


def status(validator: Validator) -> dict[str, Any]:
    network, rule = validator.home.network, validator.machine.rule
    bound = rule.estimator.upper_bound()
    return {
        "chain": network.committee.chain.hex(),
        "name": network.name(validator.home.me),
        "height": validator.height,
        "hash": validator.hash.hex(),
        "polls": rule.estimator.polls,
        "estimate": rule.estimator.estimate,
        "upper_bound": bound,
        "beta_star": rule.forecast(bound),
        "heard_stake": validator.heard_stake,
        "latency_ms": None if validator.latency_s is None else round(1000 * validator.latency_s, 1),
        "peers": len(validator.peers.connected),
        "pending": len(validator.machine.pool),
        "round_ms": network.genesis.round_ms,
        "certificate": asdict(rule.certificate),
    }


def watch_metrics(validator: Validator) -> Callable[[], bytes]:
    """Start counting. The result gives a scrape."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    gauges = {key: Gauge(f"snowray_{name}", text, registry=registry) for key, (name, text) in _GAUGES.items()}
    landed = Counter("snowray_final_transactions", "Transactions made final.", registry=registry)
    latency = Histogram(
        "snowray_decision_seconds",
        "From the first work on a height to its finality.",
        buckets=_BUCKETS_S,
        registry=registry,
    )

    def on_final(block: Hashed, latency_s: float | None) -> None:
        landed.inc(len(block.ids))
        if latency_s is not None:
            latency.observe(latency_s)

    def scrape() -> bytes:
        now = status(validator)
        for key, gauge in gauges.items():
            gauge.set(math.nan if now[key] is None else now[key])
        return generate_latest(registry)

    validator.on_final = on_final
    return scrape
