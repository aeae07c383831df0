"""A model of the time from a block's proposal to its finality, when every link has the same round trip.

All online stake agrees and answers. Bandwidth, queues, disks and building the block take no time.
"""

import math
from dataclasses import dataclass

from snowray.audit.model.chain import ChainModel, State
from snowray.audit.model.streaks import polls_percentile
from snowray.errors import InputError

MAX_ROUND_TRIP_MS = 60_000
# The proposal, the poll to hold (2), the notices of holds, the poll to finalize (2), and one of slack.
_ASYNC_ONE_WAY_DELAYS = 7


@dataclass(frozen=True)
class Wait:
    """Both are infinite if the chain is halted."""

    median_ms: float
    p99_ms: float


def check_round_trip(round_trip_ms: float | None) -> None:
    if round_trip_ms is not None and not 0 < round_trip_ms <= MAX_ROUND_TRIP_MS:
        raise InputError(
            f"round-trip is in milliseconds, above 0 and at most {MAX_ROUND_TRIP_MS:,}, not {round_trip_ms:g}"
        )


def snowflake_wait(chain: ChainModel, online: int, polls_at_once: int, round_trip_ms: float) -> Wait:
    """The block arrives one way, and then `polls_at_once` polls end in each round trip.

    No poll waits for a validator that is offline.
    """
    live = chain.at(online)

    def within(share: float) -> float:
        if live.state is State.HALTED:
            return math.inf
        round_trips = polls_percentile(live.log_success, chain.parameters.beta, share) / polls_at_once
        return round_trip_ms * (0.5 + (round_trips if math.isinf(round_trips) else math.ceil(round_trips)))

    return Wait(within(0.5), within(0.99))


def ray_async_ms(round_trip_ms: float) -> float:
    """The median while the chain moves. Offline stake makes its polls larger, and adds no poll."""
    return _ASYNC_ONE_WAY_DELAYS * round_trip_ms / 2
