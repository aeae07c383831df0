"""What a validator has measured of its network, and the sizes and time-outs that follow from it."""

import math
from bisect import bisect_left
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from snowray.finality.draws import MAX_RUN_DRAWS, draws_to_pass
from snowray.finality.estimator import Estimator
from snowray.finality.stakes import as_shares, distinct_peers
from snowray.protocol.agreement.sampling import TICK
from snowray.protocol.chain.committee import CENSUS_LIMIT, Committee

MARGIN_USED = 0.8
"""The part of the expected margin that a poll counts on, so that it need not wait for the slowest."""
COLD_DISSENT = 0.05
"""What polls are sized for until the estimator has seen enough of them to say less."""
_MOST_PEERS = 0.6
"""A sample that would reach more of a large set than this gives way to a census."""
_SPREADS = 3
_FIRST_ROUND_TRIP = 100_000
_LEAST_PATIENCE = 20_000
_LEAST_TURN = 250_000
_MOMENT = 0.12


class Gauge:
    def __init__(self, round_trip: int | None = None, estimator: Estimator | None = None) -> None:
        self._measured = round_trip is not None
        self.round_trip = _FIRST_ROUND_TRIP if round_trip is None else round_trip
        """The time in which three quarters of a poll's replies come."""
        self.relay = 0
        """The time from the notice of a relayed block to the block."""
        self.backlog = 0
        """The longest that messages have lately waited for this validator's own work."""
        self.estimator = estimator or Estimator(1)

    def note_round_trip(self, time: int) -> None:
        self.round_trip = _followed(self.round_trip, time) if self._measured else time
        self._measured = True

    def note_busy(self, time: int) -> None:
        self.backlog = max(self.backlog, time)

    def fade(self) -> None:
        """A backlog that does not come again fades with each height, and with each slot."""
        self.backlog -= self.backlog // 4

    def note_relay(self, time: int) -> None:
        self.relay = _followed(self.relay, time)

    @property
    def patience(self) -> int:
        """The time that a poll or a fetch is given. Peers are taken to be as busy as we are."""
        return 3 * (self.round_trip + 2 * self.backlog) + _LEAST_PATIENCE

    @property
    def moment(self) -> int:
        """A vote that we have just heard of is this much too young to count by its age."""
        return int(_MOMENT * self.round_trip) + 2 * self.backlog + 3 * TICK

    @property
    def turn(self) -> int:
        """The time that a proposer is given."""
        return max(self.patience, _LEAST_TURN)

    @property
    def relay_wait(self) -> int:
        return 2 * max(self.patience, self.relay)

    def dissent(self) -> float:
        """The estimator's upper bound. A young one allows for anything in the polls before its first."""
        estimator = self.estimator
        unseen = (1 - estimator.eta) ** estimator.polls
        return max(0.0, estimator.upper_bound() - unseen * (1 - COLD_DISSENT))


def _followed(estimate: int, time: int) -> int:
    """Quick to rise and slower to fall, since too short a time-out adds to the load that caused it."""
    return (estimate + time) // 2 if time > estimate else (3 * estimate + time) // 4


class _Reach(NamedTuple):
    """For samples of rising size: the stake that nearly all reach, and the mean share of the validators."""

    draws: list[int]
    stake: list[float]
    peers: list[float]


@lru_cache(maxsize=4)
def _reach(committee: Committee) -> _Reach:
    shares = as_shares([stake / committee.total for stake in committee.stakes.values()])
    draws = [int(size) for size in np.geomspace(16, MAX_RUN_DRAWS, 160)]
    stake: list[float] = []
    for size in draws:
        missed = (1 - shares) ** size
        spread = math.sqrt((shares**2 * missed * (1 - missed)).sum())
        stake.append(max([float((shares * (1 - missed)).sum()) - _SPREADS * spread, *stake[-1:]]))
    return _Reach(draws, stake, [distinct_peers(shares, size) / len(committee.keys) for size in draws])


def peers_reached(committee: Committee, draws: int) -> float:
    """About how many distinct members a sample of this size asks."""
    reach = _reach(committee)
    return len(committee.keys) * reach.peers[min(bisect_left(reach.draws, draws), len(reach.draws) - 1)]


def sample_size(
    committee: Committee, support: float, share: float, threshold: float, scale: int
) -> int | None:
    """The draws that should show more than `share` when `support` answers, times `scale`. None is a census.

    Either test will do: the one on draws, or the exact one on the stake of the distinct validators drawn.
    A small set that samples was told to, so it does even where a sample reaches nearly everyone.
    """
    if support <= share:
        return None
    counted = share + MARGIN_USED * (support - share)
    reach = _reach(committee)
    by_stake = bisect_left(reach.stake, share / counted)
    draws = scale * min(
        draws_to_pass(math.floor(counted * 1000) / 1000, share, threshold) or MAX_RUN_DRAWS,
        reach.draws[by_stake] if by_stake < len(reach.draws) else MAX_RUN_DRAWS,
    )
    if draws >= MAX_RUN_DRAWS:
        return None
    count = len(committee.keys)
    if count > CENSUS_LIMIT and peers_reached(committee, draws) > _MOST_PEERS * count:
        return None
    return draws
