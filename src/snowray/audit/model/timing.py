"""A model of the time from a block's proposal to its finality, when every link has the same round trip.

All online stake agrees and answers. Bandwidth, queues, disks and building the block take no time.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from snowray.audit.model.chain import ChainModel, State, least
from snowray.audit.model.streaks import is_complete_within, polls_percentile
from snowray.errors import InputError

MAX_ROUND_TRIP_MS = 60_000
MAX_FINALITY_MS = 86_400_000
_ENDLESS = 10**12
# The proposal, the poll to hold (2), the notices of holds, the poll to finalize (2), and one of slack.
_ASYNC_ONE_WAY_DELAYS = 7


@dataclass(frozen=True)
class Wait:
    """Both are infinite if the chain is halted."""

    median_ms: float
    p99_ms: float


@dataclass(frozen=True)
class TimeLimit:
    """The most that the 99th percentile of the time to finality may be."""

    limit_ms: float
    round_trip_ms: float

    @cached_property
    def _round_trips(self) -> int:
        return least(0, _ENDLESS, lambda count: _ms(count, self.round_trip_ms) > self.limit_ms) - 1

    def allows(self, log_success: float, beta: int, polls_at_once: int) -> bool:
        """Whether `snowflake_wait` would be within the limit. It is far quicker than asking that."""
        return is_complete_within(log_success, beta, 0.99, self._round_trips * polls_at_once)


def time_limit(limit_ms: float | None, round_trip_ms: float | None) -> TimeLimit | None:
    if limit_ms is None:
        return None
    if not 0 < limit_ms <= MAX_FINALITY_MS:
        raise InputError(
            f"max-finality is in milliseconds, above 0 and at most {MAX_FINALITY_MS:,}, not {limit_ms:g}"
        )
    if round_trip_ms is None:
        raise InputError("max-finality needs round-trip, the milliseconds between validators and back")
    return TimeLimit(limit_ms, round_trip_ms)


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
        return _ms(round_trips if math.isinf(round_trips) else math.ceil(round_trips), round_trip_ms)

    return Wait(within(0.5), within(0.99))


def most_repolls(beta: int) -> int:
    """A third of beta, so that a streak of three or more spans at least three round trips.

    Polls that are sent together see one instant. A validator that turns can turn back on its older polls, so
    a quicker streak can finalize a block that had a quorum for only a moment.
    """
    return max(1, (beta + 1) // 3)


def _ms(round_trips: float, round_trip_ms: float) -> float:
    return round_trip_ms * (0.5 + round_trips)


def snowflake_messages(polls: float, polls_at_once: int, peers: float) -> float:
    """What a validator sends for a block that takes so many polls, each of which asks `peers` validators.

    It answers as many queries as it sends, and the other polls in flight at the end are wasted.
    """
    return 2 * peers * (polls + polls_at_once - 1)


def ray_async_ms(round_trip_ms: float) -> float:
    """The median while the chain moves. Offline stake makes its polls larger, and adds no poll."""
    return _ASYNC_ONE_WAY_DELAYS * round_trip_ms / 2
