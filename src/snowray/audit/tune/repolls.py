"""What concurrentRepolls buys in time, and what it costs in messages. Every figure is a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from snowray.audit.findings.words import duration
from snowray.audit.model.assessment import Assessment
from snowray.audit.model.chain import ChainModel
from snowray.audit.model.timing import snowflake_messages, snowflake_wait
from snowray.render.content import Section, Table
from snowray.render.numbers import up

_STOCK = 4


@dataclass(frozen=True, kw_only=True)
class RepollCost:
    """The messages are what one validator sends, rounded up."""

    kind: Literal["model"] = "model"
    concurrent_repolls: int
    median_round_trips: float
    p99_round_trips: float
    """Both are from a block's proposal to its finality, in the outage."""
    messages_now: int
    messages_in_outage: int
    """Both are for one block, on average."""
    messages_per_round_trip: int


def costs(audit: Assessment, chain: ChainModel, chosen: int) -> list[RepollCost]:
    """Of the chosen value first, and then of some smaller ones. The chain must finalize in the outage."""
    peers, online = audit.peers(chain.parameters.k), audit.online_in_outage

    def cost(repolls: int) -> RepollCost:
        wait = snowflake_wait(chain, online, repolls, round_trip_ms=1)
        now, then = (
            math.ceil(snowflake_messages(chain.at(weight).expected_polls, repolls, peers))
            for weight in (audit.roster.online, online)
        )
        return RepollCost(
            concurrent_repolls=repolls,
            median_round_trips=wait.median_ms,
            p99_round_trips=wait.p99_ms,
            messages_now=now,
            messages_in_outage=then,
            messages_per_round_trip=math.ceil(2 * peers * repolls),
        )

    return [cost(n) for n in sorted({chosen, chosen // 2, _STOCK, 1}, reverse=True) if 1 <= n <= chosen]


def section(found: Sequence[RepollCost], round_trip_ms: float | None) -> Section:
    def time(round_trips: float) -> str:
        return duration(round_trips * round_trip_ms) if round_trip_ms else f"{up(round_trips)} round trips"

    rows = [
        (
            f"{one.concurrent_repolls:,}" + " (new)" * (one is found[0]),
            time(one.median_round_trips),
            time(one.p99_round_trips),
            *(f"{n:,}" for n in (one.messages_now, one.messages_in_outage, one.messages_per_round_trip)),
        )
        for one in found
    ]
    columns = ("concurrentRepolls", "Median", "p99", "Messages now", "In the outage", "Per round trip")
    return Section(
        "Trade-offs: polls in flight (a model)",
        [
            Table(columns, rows),
            "The times are those of the outage. Messages are what one validator sends for a block, and then "
            "in each round trip while a block is open. The model takes no time to handle a message, so if "
            "your nodes cannot keep up with that rate, lower --max-repolls. More than a third of beta would "
            "be faster still, but could finalize a block on one instant's votes, which can fork.",
        ],
    )
