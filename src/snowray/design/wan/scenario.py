"""What a timed network is like, and what it goes through. The flags of `wan`, and keys of a sweep's plan."""

from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Literal, get_args

from snowray.errors import InputError
from snowray.finality.parameters import check_count, check_share

RuleName = Literal["ray-bft", "ray-async", "snowflake", "snowflake-tuned"]
AdversaryName = Literal["offline", "silent", "balancer", "equivocator", "splitter"]

MAX_VALIDATORS = 10_000
MAX_HEIGHTS = 100_000
MAX_TRIALS = 100_000
MAX_FAULTS = 100
MAX_MS = 3_600_000
MAX_CHAIN_BYTES = 4 * 10**9
"""A run keeps its whole chain in memory."""
_BYTES_TO_INDEX = 300
MIN_TRANSACTION_BYTES = 8
"""Enough to make every transaction of a run different."""


@dataclass(frozen=True, kw_only=True)
class WanScenario:
    """The conditions of a run. Times are in milliseconds.

    Parameters
    ----------
    round_trip
        The round trip between any two validators, in ms. Default: ten regions around the world.
    regions
        A table of round trips in ms: a row and a column for each region, a row for each pair, or JSON.
    one_way
        The table of regions holds one-way delays, not round trips.
    jitter
        Each message is slower by a random share of its delay, from 0 up to this.
    bandwidth
        Each validator's upload, in Mbit/s. Default: unlimited.
    loss
        The chance that a message is lost.
    transactions
        Transactions in each block.
    transaction_bytes
        The size of each.
    sync
        The time to write to disk and sync, in ms.
    handle
        The time to handle one message, in ms.
    adversary
        What the faulty validators do. Default: offline.
    faulty
        The adversary's share of stake. Default: the rules' least max-faulty if an adversary is named, else 0.
    faulty_set
        How the faulty validators are chosen.
    faulty_id
        A faulty validator or owner, by name, in place of a share. Repeat it for more.
    hold_back
        How long the splitter controls the network after each of its proposals, in ms.
    outage
        Validators that stop and restart, as WHO@START-END: 30%@1s-5s or Tokyo@1s-5s. Repeatable.
    partition
        Validators that are cut off from the rest, written like an outage: Sydney,Tokyo@500ms-4s. Repeatable.
    notice
        How long validators take to notice that a link is gone, in ms.
    sampling
        ray-bft: sample where that is cheaper than following. ray-async: sample even up to 128 validators.
    slot
        ray-bft and ray-async: the length of a slot, in ms.
    cold
        ray-bft and ray-async: start with no measure of dissent or delay.
    concurrent_polls
        snowflake: polls in flight at a time. snowflake-tuned has beta of them.
    heights
        Blocks to finalize, one after another. Default: 1, or enough to outlast every outage and partition.
    trials
        Independent runs of the whole network.
    time_limit
        Give up this long, in ms, after the last new final block or the end of the last fault.
    seed
        One seed always gives the same results.
    """

    round_trip: float | None = None
    regions: str | None = None
    one_way: bool = False
    jitter: float = 0.0
    bandwidth: float | None = None
    loss: float = 0.0
    transactions: int = 1
    transaction_bytes: int = 100
    sync: float = 0.0
    handle: float = 0.0
    adversary: AdversaryName | None = None
    faulty: float | None = None
    faulty_set: Literal["random", "largest"] = "random"
    faulty_id: tuple[str, ...] = ()
    hold_back: float = 5000.0
    outage: tuple[str, ...] = ()
    partition: tuple[str, ...] = ()
    notice: float = 1000.0
    sampling: bool = False
    slot: float = 2000.0
    cold: bool = False
    concurrent_polls: int = 4
    heights: int | None = None
    trials: int = 1
    time_limit: float = 30_000.0
    seed: int = 0

    def check(self) -> None:
        self._check_ranges()
        self._check_blocks()
        if self.adversary not in (None, *get_args(AdversaryName)):
            names = ", ".join(get_args(AdversaryName))
            raise InputError(f"on a timed network the adversary is one of {names}, not {self.adversary!r}")
        if self.faulty_set not in ("random", "largest"):
            raise InputError(f"faulty-set must be random or largest, not {self.faulty_set!r}")
        if self.round_trip is not None and self.regions is not None:
            raise InputError("round-trip and regions both set the delays, so give only one")
        if self.one_way and self.regions is None:
            raise InputError("one-way says how to read a table of delays, so give regions too")
        if self.faulty_id and (self.faulty is not None or self.faulty_set != "random"):
            raise InputError("faulty-id names the faulty validators, so leave out faulty and faulty-set")
        if len(self.outage) + len(self.partition) > MAX_FAULTS:
            raise InputError(f"a run can have at most {MAX_FAULTS} outages and partitions")

    def _check_ranges(self) -> None:
        for name, value, low, high, unit in (
            ("round-trip", self.round_trip, 0.1, 60_000, " ms"),
            ("jitter", self.jitter, 0, 10, ""),
            ("bandwidth", self.bandwidth, 0.01, 1_000_000, " Mbit/s"),
            ("loss", self.loss, 0, 100, ""),
            ("faulty", self.faulty, 0, 100, ""),
            ("sync", self.sync, 0, 60_000, " ms"),
            ("handle", self.handle, 0, 1000, " ms"),
            ("hold-back", self.hold_back, 0, MAX_MS, " ms"),
            ("notice", self.notice, 0, MAX_MS, " ms"),
            ("slot", self.slot, 50, 600_000, " ms"),
            ("time-limit", self.time_limit, 1, MAX_MS, " ms"),
        ):
            if value is not None and not isinstance(value, Real):
                raise InputError(f"{name} must be a number, not {value!r}")
            if value is not None and name in ("loss", "faulty"):
                check_share(name, value, below=1)
            elif value is not None and not low <= value <= high:
                raise InputError(f"{name} must be from {low:,} to {high:,}{unit}, not {value:g}")
        check_count("concurrent-polls", self.concurrent_polls, 1, 1000)
        check_count("trials", self.trials, 1, MAX_TRIALS)
        check_count("seed", self.seed, 0, 2**64 - 1)
        if self.heights is not None:
            check_count("heights", self.heights, 1, MAX_HEIGHTS)

    def _check_blocks(self) -> None:
        from snowray.protocol.wire.messages import (
            MAX_BLOCK_BYTES,
            MAX_BLOCK_TRANSACTIONS,
            MAX_TRANSACTION_BYTES,
        )

        check_count("transactions", self.transactions, 1, MAX_BLOCK_TRANSACTIONS)
        check_count("transaction-bytes", self.transaction_bytes, MIN_TRANSACTION_BYTES, MAX_TRANSACTION_BYTES)
        if (size := self.transactions * self.transaction_bytes) > MAX_BLOCK_BYTES:
            raise InputError(
                f"{self.transactions:,} transactions of {self.transaction_bytes:,} bytes make {size:,} "
                f"bytes, and a block holds at most {MAX_BLOCK_BYTES:,}"
            )
        if (self.heights or 1) * (size + _BYTES_TO_INDEX * self.transactions) > MAX_CHAIN_BYTES:
            raise InputError(
                f"{self.heights:,} such blocks would take over {MAX_CHAIN_BYTES // 10**9} GB of memory. "
                "Lower heights, and raise trials"
            )

    def faulty_share(self, max_faulty: float | Fraction) -> float | Fraction:
        if self.faulty is not None:
            return self.faulty
        return max_faulty if self.adversary else 0.0


def microseconds(milliseconds: float) -> int:
    return round(1000 * milliseconds)
