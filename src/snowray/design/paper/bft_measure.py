"""What `ray-bft` does where the paper makes a claim: its certificate, and small runs of `wan`."""

import math
from dataclasses import dataclass
from typing import Any

from snowray.design.paper.measure import ATTACKER, BYZANTINE
from snowray.design.wan.job import RAY_BFT
from snowray.design.wan.results import Progress, WanResult, play
from snowray.design.wan.run import jobs_for
from snowray.finality.bft_certificate import BftCertificate, certify_bft

CERTIFIED = 1000
"""The paper's set. Playing one that large would double the command's time, so the runs have fewer."""
ATTACKED = 20
SIZES = (50, 100, 200)
ROUND_TRIP_MS = 50
TOO_MANY = 0.4
LIARS = ("equivocator", "balancer", "splitter")
_ATTACK_TRIALS, _TIMED_TRIALS = 10, 5
_TIME_LIMIT_MS = 600_000
"""Enough to outlast a long row of lying leaders, since each view has more time than the last."""


@dataclass(frozen=True)
class BftMeasurements:
    certificate: BftCertificate
    """For a chain that samples. One that does not cannot fork."""
    attacks: list[WanResult]
    """Each of `LIARS`, with `ATTACKER` of the stake."""
    past_the_limit: WanResult
    """The equivocator with `TOO_MANY`, which shows that these runs can fork."""
    silent: list[WanResult]
    balanced: list[WanResult]
    """At each `BYZANTINE` share, with round trips of `ROUND_TRIP_MS`."""
    near: list[WanResult]
    """No faults, at each of `SIZES`, with the same round trips."""
    worldwide: WanResult
    """The largest of `SIZES` in ten regions."""


def round_trips(results: list[WanResult]) -> list[float]:
    """Median times in the paper's unit: one of its rounds is a poll, which takes a round trip.

    They run from submission, because a clock that starts at the proposal hides a silent proposer.
    """
    times = (one.submission_median_ms for one in results)
    return [math.inf if time is None else time / ROUND_TRIP_MS for time in times]


def measure_bft(seed: int, progress: Progress) -> BftMeasurements:
    done, total = 0, len(LIARS) + 2 * len(BYZANTINE) + len(SIZES) + 2

    def run(validators: int, **flags: Any) -> WanResult:
        nonlocal done
        (job,), _ = jobs_for(validators, RAY_BFT, {"seed": seed, "time_limit": _TIME_LIMIT_MS, **flags})
        progress(done, total)
        done += 1
        return play(job)

    def timed(adversary: str) -> list[WanResult]:
        flags = {"adversary": adversary, "round_trip": ROUND_TRIP_MS, "trials": _TIMED_TRIALS}
        return [run(ATTACKED, faulty=share, **flags) for share in BYZANTINE]

    return BftMeasurements(
        certificate=certify_bft(CERTIFIED, sampling=True),
        attacks=[run(ATTACKED, adversary=one, faulty=ATTACKER, trials=_ATTACK_TRIALS) for one in LIARS],
        past_the_limit=run(ATTACKED, adversary="equivocator", faulty=TOO_MANY, trials=_ATTACK_TRIALS),
        silent=timed("silent"),
        balanced=timed("balancer"),
        near=[run(size, round_trip=ROUND_TRIP_MS) for size in SIZES],
        worldwide=run(SIZES[-1]),
    )
