"""The paper's claims again, for `ray-bft`, which keeps its estimator and is otherwise another protocol."""

import math
from collections.abc import Sequence

from snowray.design.lockstep.report import rate
from snowray.design.paper import bft_measure as runs
from snowray.design.paper.bft_measure import BftMeasurements, round_trips
from snowray.design.paper.measure import ATTACKER, BYZANTINE, CLAIMED_ROUNDS, K, Measurements
from snowray.design.paper.verdicts import Claim, at_each, claims_table, verdict_of
from snowray.design.wan.words import duration
from snowray.finality.bft_certificate import A_THIRD, BftCertificate
from snowray.render.content import Section
from snowray.render.numbers import percent, percent_down, rounds, up

_CLAIMED_BITS, _CLAIMED_MS = 127, 200


def _threshold(claimed: str, certificate: BftCertificate) -> Claim:
    draws = [certificate.draws_to_finalize(dissent) or math.inf for dissent in BYZANTINE]
    return Claim(
        claimed,
        f"There is no λ. A sample needs about {at_each(map(rounds, draws), BYZANTINE)} dissent, "
        "or it counts exact stake where that is cheaper",
        "indicator",
        verdict_of([draws == sorted(draws)]),
    )


def _forks(claimed: str, found: BftMeasurements) -> Claim:
    """A fork in a run would refute the proof, or show that the code departs from it."""
    certificate, beyond = found.certificate, found.past_the_limit
    forks, trials = sum(one.forks for one in found.attacks), sum(one.trials for one in found.attacks)
    is_certified = certificate.bits > _CLAIMED_BITS and certificate.max_faulty >= float(A_THIRD)
    return Claim(
        claimed,
        f"None with exact quorums, and at most 2^-{certificate.bits:g} a height with samples. Simulated: "
        f"{forks} of {trials} trials fork at {percent(ATTACKER)}, and {beyond.forks} of {beyond.trials} "
        f"at {percent(beyond.faulty_stake)}",
        "proven",
        verdict_of([is_certified and not forks]),
    )


def _progress(found: BftMeasurements) -> Claim:
    limit = found.certificate.progress_limit
    stalls, trials = sum(one.undecided for one in found.attacks), sum(one.trials for one in found.attacks)
    medians = ", ".join(f"{duration(one.median_ms)} ({one.adversary})" for one in found.attacks)
    return Claim(
        "It goes on while under 1/3 are faulty",
        f"Below {percent_down(limit, 4)}, with exact quorums, once messages are timely. Simulated: "
        f"{stalls} of {trials} trials stall at {percent(ATTACKER)}, with medians of {medians}",
        "proven",
        verdict_of([limit >= float(A_THIRD) and not stalls]),
    )


def _speed(claimed: str, faster: str, paper: Measurements, found: BftMeasurements) -> list[Claim]:
    silent, balanced = round_trips(found.silent), round_trips(found.balanced)
    slower = list(map(max, silent, balanced))
    static = [one.median_rounds or math.inf for one in paper.rounds["static"]]
    return [
        Claim(
            claimed,
            f"Round trips from submission: {_listed(silent)} if they are silent, and {_listed(balanced)} "
            "if they balance. They propose first",
            "simulation",
            verdict_of(ours <= theirs for ours, theirs in zip(slower, CLAIMED_ROUNDS, strict=True)),
        ),
        Claim(
            faster,
            f"{_listed(slower)} round trips against static's {_listed(static)} rounds, in another simulator",
            "simulation",
            verdict_of(ours < theirs for ours, theirs in zip(slower, static, strict=True)),
        ),
    ]


def _listed(values: Sequence[float]) -> str:
    return ", ".join("never" if math.isinf(value) else up(value) for value in values)


def _time(found: BftMeasurements) -> Claim:
    near, far = found.near[-1].median_ms, found.worldwide.median_ms
    return Claim(
        f"1,000 validators finalize in {_CLAIMED_MS} ms",
        f"Only {runs.SIZES[-1]} are played here: {duration(near)} with {runs.ROUND_TRIP_MS} ms round trips, "
        f"and {duration(far)} in ten regions. docs/design/wan.md has 1,000",
        "simulation",
        verdict_of(time is not None and time <= _CLAIMED_MS for time in (near, far)),
    )


def bft_claims(published: Sequence[Claim], paper: Measurements, found: BftMeasurements) -> list[Claim]:
    """One for each of `published`, in its order, and then two that `ray-paper` is not measured for.

    A claim about the moving average is the published one itself, because both rules have that average.
    """
    *average, threshold, misses, rare_misses, adversary, forks, speed, faster = published
    unused = "The certificate rests on no estimate. Chernoff's bound decides only whom to listen to"
    return [
        *average,
        _threshold(threshold.claimed, found.certificate),
        *(Claim(one.claimed, unused, "proven", "not needed") for one in (misses, rare_misses)),
        adversary,
        _forks(forks.claimed, found),
        *_speed(speed.claimed, faster.claimed, paper, found),
        _progress(found),
        _time(found),
    ]


def bft_section(published: Sequence[Claim], rows: Sequence[Claim], found: BftMeasurements) -> Section:
    changed = [row for row in rows if row not in published]
    sizes = ", ".join(map(str, runs.SIZES))
    messages = ", ".join(f"{math.ceil(one.messages):,}" for one in found.near)
    method = (
        f"ray-bft keeps the paper's moving average, so the {len(rows) - len(changed)} verdicts on it stand "
        "as above. Where it meets a claim below, it does so as another protocol, with two votes and quorums "
        "of more than 2/3. The estimate decides a large set's cost, and never its safety."
    )
    cost = (
        "Following everyone has PBFT's pattern and cost, so messages grow with the set: each validator "
        f"sends {messages} a height among {sizes} (simulation). The paper's poll has {K} draws at any size."
    )
    limits = (
        f"The certificate is for {runs.CERTIFIED:,} validators. Runs with faults have {runs.ATTACKED} equal "
        "ones, which follow everyone, and no run samples. Attacks are in ten regions, and rounds are round "
        f"trips of {runs.ROUND_TRIP_MS} ms. Processors and disks take no time. So few trials are only a "
        f"check: they put an attack's fork rate at {rate(max(one.fork_interval for one in found.attacks))}."
    )
    return Section("With Snowray's ray-bft", [method, claims_table(changed, "With ray-bft"), cost, limits])


def bft_answer(rows: Sequence[Claim]) -> str:
    *_, forks, _, _, progress, time = rows
    return (
        f"With ray-bft, which is another protocol, safety up to a third {forks.verdict}, and progress below "
        f"a third {progress.verdict}. For {_CLAIMED_MS} ms, on a smaller set, the verdict is: {time.verdict}."
    )
