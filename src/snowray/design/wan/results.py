"""What a rule's trials came to. Every figure is a simulation."""

import gc
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Literal

import msgspec

from snowray.design.wan.cast import Fault
from snowray.design.wan.job import WanJob
from snowray.design.wan.record import TrialRecord
from snowray.design.wan.trial import Trial
from snowray.finality.intervals import exact_interval

Progress = Callable[[int, int], None]
_STEPS_A_TRIAL = 1000
_OBJECTS_A_COLLECTION = 500_000


class FaultRecovery(msgspec.Struct, frozen=True, kw_only=True):
    """From the end of a fault until every honest validator has finalized a new block."""

    fault: str
    stake: float
    """The share that it hit."""
    trials: int
    """Those that lasted until the fault's end."""
    recovered: int
    median_ms: float | None
    slowest_ms: float | None
    """None where that rank never recovered."""


class WanResult(msgspec.Struct, frozen=True, kw_only=True):
    """One rule's trials. Times run from a height's proposal to each honest validator's finality."""

    rule: str
    kind: Literal["simulation"] = "simulation"
    adversary: str
    faulty_stake: float
    """The share that was in fact faulty: validators come whole, so it can be less than was asked for."""
    absent_stake: float
    """The share that the validators' file shows as inactive or disconnected."""
    trials: int
    heights: int
    """The most that a trial played."""
    median_ms: float | None
    p99_ms: float | None
    slowest_ms: float | None
    """None where that rank is undecided."""
    percentiles_ms: tuple[float | None, ...]
    """From the 0th, which is the quickest, to the 100th."""
    messages: float
    bytes: float
    """Sent by an honest validator for one height, on average."""
    busiest_messages: float
    busiest_bytes: float
    """The same for the validator that sent the most."""
    transactions_per_second: float | None
    forks: int
    fork_interval: tuple[float, float]
    undecided: int
    """Trials that left some honest validator undecided."""
    undecided_interval: tuple[float, float]
    recoveries: tuple[FaultRecovery, ...]
    """One for each outage and partition that has an end."""
    recovery_ms: float | None
    """The longest of their medians. None if there is none, or if one is never."""
    unreached: tuple[str, ...]
    """Faults that had no effect, because every trial was over before they began."""
    uncovered: str | None
    """Why the rule's certificate does not apply to this run."""
    # A sweep's journal may hold results that lack these.
    submission_median_ms: float | None = None
    submission_p99_ms: float | None = None
    """From the submission of a height's transactions, so with any wait for a proposer."""
    stall: str | None = None
    """Why the first trial that left validators undecided did so."""


def play(
    job: WanJob,
    progress: Progress = lambda done, total: None,
    on_trial: Callable[[TrialRecord], None] = lambda record: None,
) -> WanResult:
    totals, steps = _Totals(job), job.scenario.trials * _STEPS_A_TRIAL
    for done in range(job.scenario.trials):

        def report(share: float, done: int = done) -> None:
            progress(int((done + share) * _STEPS_A_TRIAL), steps)

        report(0)
        with _collecting_rarely():
            record = Trial(job, done + 1).play(report)
        totals.add(record)
        on_trial(record)
    return totals.result()


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Messages in flight make no cycles, and the collector would search them again and again."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def percentiles(times: Counter[int], never: int, percents: Sequence[int]) -> tuple[float | None, ...]:
    """The least time in ms by which each percentage was done. `times` are in µs, and `never` were not."""
    ordered = sorted(times)
    reached = list(accumulate(times[time] for time in ordered))
    ranks = (max(1, math.ceil((times.total() + never) * percent / 100)) for percent in percents)
    places = (bisect_left(reached, rank) for rank in ranks)
    return tuple(ordered[place] / 1000 if place < len(ordered) else None for place in places)


class _Totals:
    def __init__(self, job: WanJob) -> None:
        self._job = job
        self._waits: Counter[int] = Counter()
        self._whole_waits: Counter[int] = Counter()
        self._stall: str | None = None
        self._messages: Counter[int] = Counter()
        self._bytes: Counter[int] = Counter()
        self._heights: list[int] = []
        self._never = self._forks = self._undecided = 0
        self._throughputs: list[tuple[int, int] | None] = []
        self._recoveries: dict[Fault, list[int | None]] = {f: [] for f in job.cast.faults if f.end}
        self._begun: set[Fault] = set()

    def add(self, record: TrialRecord) -> None:
        self._waits.update(record.waits())
        self._whole_waits.update(record.waits_from_submission())
        self._stall = self._stall or record.stall
        self._messages.update(dict(enumerate(record.messages)))
        self._bytes.update(dict(enumerate(record.bytes)))
        self._heights.append(record.heights)
        self._never += (never := record.undecided())
        self._undecided += never > 0
        self._forks += record.forked
        self._throughputs.append(record.throughput())
        self._begun.update(record.begun)
        for fault in record.tips:
            self._recoveries[fault].append(record.recovery(fault))

    def result(self) -> WanResult:
        job, trials, heights = self._job, len(self._heights), sum(self._heights)
        curve = percentiles(self._waits, self._never, range(101))
        whole_median, whole_p99 = percentiles(self._whole_waits, self._never, (50, 99))
        recoveries = tuple(self._recovery(fault, times) for fault, times in self._recoveries.items())
        medians = [one.median_ms for one in recoveries if one.trials]
        return WanResult(
            rule=job.rule,
            adversary=job.adversary,
            faulty_stake=job.cast.share(job.cast.faulty),
            absent_stake=job.cast.share(job.cast.absent),
            trials=trials,
            heights=max(self._heights),
            median_ms=curve[50],
            p99_ms=curve[99],
            slowest_ms=curve[100],
            percentiles_ms=curve,
            messages=round(self._messages.total() / len(self._messages) / heights, 1),
            bytes=round(self._bytes.total() / len(self._bytes) / heights, 1),
            busiest_messages=round(max(self._messages.values()) / heights, 1),
            busiest_bytes=round(max(self._bytes.values()) / heights, 1),
            transactions_per_second=self._throughput(),
            forks=self._forks,
            fork_interval=exact_interval(self._forks, trials),
            undecided=self._undecided,
            undecided_interval=exact_interval(self._undecided, trials),
            recoveries=recoveries,
            recovery_ms=None if None in medians or not medians else max(one or 0.0 for one in medians),
            unreached=tuple(fault.name for fault in job.cast.faults if fault not in self._begun),
            uncovered=job.uncovered,
            submission_median_ms=whole_median,
            submission_p99_ms=whole_p99,
            stall=self._stall,
        )

    def _throughput(self) -> float | None:
        """None if a trial stalled, or if no time passed."""
        finished = [one for one in self._throughputs if one is not None]
        time = sum(time for _, time in finished)
        if len(finished) < len(self._throughputs) or not time:
            return None
        return round(1e6 * sum(transactions for transactions, _ in finished) / time, 3)

    def _recovery(self, fault: Fault, times: Sequence[int | None]) -> FaultRecovery:
        recovered = Counter(time for time in times if time is not None)
        median, slowest = percentiles(recovered, times.count(None), (50, 100))
        return FaultRecovery(
            fault=fault.name,
            stake=self._job.cast.share(fault.places),
            trials=len(times),
            recovered=recovered.total(),
            median_ms=median,
            slowest_ms=slowest,
        )
