"""What a node says of itself, as JSON and for Prometheus."""

import math
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from snowray.node import clock
from snowray.node.genesis import certificate_fields
from snowray.node.health import is_halted
from snowray.node.validator import Node
from snowray.protocol.agreement.rules import RULES
from snowray.protocol.chain.digests import Hashed
from snowray.protocol.wire.revisions import REVISION

_POLLS_TO_FINALITY = 2
"""Each rule counts votes twice. More dissent makes the counts larger, and no more numerous."""
_GAUGES = {
    "height": ("height", "The height of the last final block."),
    "estimate": ("dissent_estimate", "The estimate of dissent, an indicator."),
    "upper_bound": ("dissent_upper_bound", "A bound on dissent, an indicator: lost replies break it."),
    "beta_star": ("beta_star", "The polls to finality. NaN before the first, or if the chain cannot move."),
    "heard_stake": ("heard_stake_ratio", "The share of stake that the last poll heard, and is still linked."),
    "linked_stake": ("linked_stake_ratio", "The share of stake from which votes can reach this node."),
    "enough_stake": ("enough_stake", "1 while the linked stake is enough to make a block final."),
    "peers": ("peers", "Connected validators of the set in force."),
    "pending": ("pending_transactions", "Transactions in the pool."),
    "set_number": ("set_number", "The number of the validator set in force. The genesis has set 0."),
    "halted": ("halted", "1 while work is pending and nothing has finalized for 10 seconds."),
    "recovering": ("recovering", "1 while the validator recovers, and casts no votes."),
    "follower": ("follower", "1 while this node's key is not in the set in force."),
    "sources": ("sources", "Linked peers that share this node's history, and can have new blocks for it."),
    "differing_peers": ("differing_peers", "Peers whose final blocks are not this node's."),
    "forked": ("forked", "1 while so much stake has another history that this node's cannot go on."),
    "duplicate_keys": ("duplicate_keys", "Peers whose keys ran in two places in the last two minutes."),
    "missing_blocks": (
        "missing_blocks",
        "Blocks that it should have whole, and has not. NaN while it counts.",
    ),
    "earliest_whole_block": ("earliest_whole_block", "The height from which every block is whole."),
    "view": ("view", "The view of the undecided height. It is always 0 under ray-async."),
    "outdated_peers": ("outdated_peers", "Linked peers whose release cannot run a change of terms."),
    "executed_height": (
        "executed_height",
        "The last block that the application has executed. NaN with none.",
    ),
    "diverged_height": (
        "diverged_height",
        "0, or the height by which its state differs from other validators'.",
    ),
    "application_error": ("application_failing", "1 while the application fails, hangs or is far behind."),
}
_COUNTERS = {
    "view_changes": ("view_changes", "The views after view 0 that this node has entered."),
    "conflicts": ("conflicting_votes", "Pairs of a member and a height at which its votes conflicted."),
}
_BUCKETS_S = (0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 2, 5, 10, 30, 60)


@cache
def _release() -> str:
    return version("snowray")


def _milliseconds(microseconds: float | None) -> float | None:
    return None if microseconds is None else round(microseconds / 1000, 1)


def status(validator: Node) -> dict[str, Any]:
    committee, vitals = validator.machine.committee, validator.vitals()
    halted, mesh, holes = is_halted(vitals), validator.mesh, validator.home.store.holes
    return {
        "chain": committee.terms.chain.hex(),
        "name": validator.name,
        "height": validator.height,
        "hash": validator.hash.hex(),
        "polls": vitals.polls,
        "estimate": vitals.estimate,
        "upper_bound": vitals.upper_bound,
        "beta_star": _POLLS_TO_FINALITY if vitals.polls and vitals.moves and not halted else None,
        "heard_stake": vitals.heard_stake,
        "latency_ms": _milliseconds(validator.latency),
        "peers": len((mesh.links.keys() & committee.stakes.keys()) - vitals.differing.keys()),
        "pending": len(validator.machine.pool),
        "round_ms": validator.home.charter.round_ms(committee.terms),
        "certificate": certificate_fields(committee),
        "release": _release(),
        "role": vitals.role,
        "set_number": committee.number,
        "halted": halted,
        "waited_ms": _milliseconds(vitals.waited),
        "linked_stake": vitals.linked_stake,
        "round_trip_ms": _milliseconds(vitals.round_trip) if vitals.polls else None,
        "recovery_target": vitals.recovery_target,
        "may_stop": validator.may_stop,
        "rule": committee.terms.rule,
        "slot_ms": committee.terms.slot // 1000,
        "enough_stake": vitals.enough_stake,
        "view": vitals.view,
        "view_changes": vitals.view_changes,
        "conflicts": {key.hex(): count for key, count in vitals.conflicts.items()},
        "objection": vitals.objection,
        "revision": REVISION,
        "outdated_peers": mesh.outdated(),
        "sources": validator.health.sources(vitals),
        "restored": vitals.restored,
        "forked": vitals.forked,
        "differing_peers": {key.hex(): height for key, height in vitals.differing.items()},
        "duplicate_keys": [key.hex() for key in mesh.twins.suspects(clock.now())],
        "missing_blocks": holes.missing if holes.is_counted else None,
        "earliest_whole_block": holes.earliest_whole if holes.is_counted else None,
        **_execution(validator),
    }


def _execution(validator: Node) -> dict[str, object]:
    if (application := validator.application) is None:
        return dict.fromkeys(("executed_height", "state", "diverged_height", "application_error"))
    divergence = application.states.comparer.divergence
    return {
        "executed_height": application.height,
        "state": application.state if divergence is None else None,
        "diverged_height": divergence and divergence.height,
        "application_error": application.failure(),
    }


def health(validator: Node) -> dict[str, Any]:
    vitals = validator.vitals()
    found = {"healthy": True, "height": validator.height, "role": vitals.role}
    if validator.stopped.is_set():
        return found | {"healthy": False, "error": "the node is stopping"}
    problems = [validator.health.problem(vitals)]
    if validator.application is not None:
        problems += [validator.application.divergence(), validator.application.failure()]
    if problem := "; ".join(filter(None, problems)):
        return found | {"healthy": False, "error": problem}
    return found


def peers(validator: Node) -> list[dict[str, Any]]:
    """Everyone on the roster, linked or not, and then any source of blocks."""
    contacts, links = validator.mesh.roster.contacts, validator.mesh.links
    listed, differing = [], validator.vitals().differing
    for key in [*contacts, *(key for key in links if key not in contacts)]:
        contact, link = contacts.get(key), links.get(key)
        address = (contact and contact.address) or (link and link.remote)
        listed.append(
            {
                "name": None if contact is None else contact.name,
                "key": None if contact is None and link and link.nameless else key.hex(),
                "role": "source" if contact is None else contact.role,
                "address": str(address) if address else None,
                "connected": link is not None and key not in differing,
                "differs_at": differing.get(key),
                "revision": None if link is None else link.revision,
                "bytes_in": 0 if link is None else link.bytes_in,
                "bytes_out": 0 if link is None else link.bytes_out,
                "bytes_queued": 0 if link is None else sum(link.outbox.waiting) + len(link.unwritten),
            }
        )
    return listed


def watch_metrics(validator: Node) -> Callable[[], bytes]:
    """Start counting. The result gives a scrape."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    gauges = {key: Gauge(f"snowray_{name}", text, registry=registry) for key, (name, text) in _GAUGES.items()}
    counters = {
        key: Counter(f"snowray_{name}", text, registry=registry) for key, (name, text) in _COUNTERS.items()
    }
    counted = dict.fromkeys(counters, 0)
    rule = Gauge("snowray_rule", "1 for the rule in force, and 0 for others.", ["rule"], registry=registry)
    landed = Counter("snowray_final_transactions", "Transactions made final.", registry=registry)
    decisions = Histogram(
        "snowray_decision_seconds",
        "From the first work on a height to its finality.",
        buckets=_BUCKETS_S,
        registry=registry,
    )

    def on_final(block: Hashed, latency: int | None) -> None:
        landed.inc(len(block.ids))
        if latency is not None:
            decisions.observe(latency / 1e6)

    def scrape() -> bytes:
        now = status(validator)
        now |= {role: now["role"] == role for role in ("recovering", "follower")}
        now |= {key: len(now[key]) for key in ("differing_peers", "duplicate_keys")}
        now["outdated_peers"], now["conflicts"] = len(now["outdated_peers"]), sum(now["conflicts"].values())
        now["diverged_height"], now["application_error"] = (
            now["diverged_height"] or 0,
            bool(now["application_error"]),
        )
        for name in RULES:
            rule.labels(name).set(name == now["rule"])
        for key, counter in counters.items():
            counter.inc(max(0, now[key] - counted[key]))
            counted[key] = max(counted[key], now[key])
        for key, gauge in gauges.items():
            gauge.set(math.nan if now[key] is None else now[key])
        return generate_latest(registry)

    validator.on_final = on_final
    return scrape
