"""Times, sizes and conditions as text."""

from snowray.design.wan.job import RAY_ASYNC, RAY_BFT, WanJob
from snowray.design.wan.results import WanResult
from snowray.design.wan.scenario import WanScenario
from snowray.finality.rules.snowflake import Snowflake
from snowray.protocol.chain.committee import CENSUS_LIMIT
from snowray.render.numbers import counted, percent, up


def duration(milliseconds: float | None, never: str = "undecided") -> str:
    """Rounded up to three digits."""
    if milliseconds is None:
        return never
    return f"{up(milliseconds)} ms" if milliseconds <= 999 else f"{up(milliseconds / 1000)} s"


def size(count: float) -> str:
    """Of bytes."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{up(count / scale)} {unit}"
    return f"{up(count)} B"


def network(job: WanJob) -> str:
    scenario, regions = job.scenario, job.cast.regions
    if scenario.round_trip is not None:
        delays = f"round trips of {scenario.round_trip:,g} ms"
    else:
        used = regions.round_trips[: len(job.cast.stakes)]
        longest = max(max(row[: len(used)]) for row in used)
        delays = f"{counted(len(used), 'region')}, with round trips of up to {longest:,g} ms"
    parts = [
        f"{counted(len(job.cast.stakes), 'validator')}; {delays}",
        f"jitter of up to {percent(scenario.jitter)}" if scenario.jitter else "no jitter",
        f"{percent(scenario.loss)} of messages lost" if scenario.loss else "no loss",
        f"{scenario.bandwidth:,.10g} Mbit/s of upload each" if scenario.bandwidth else "unlimited bandwidth",
    ]
    harsh = " A lost message is never resent as TCP would, so that is harsher than as much packet loss."
    return (
        f"{'; '.join(parts)}. A block has {counted(scenario.transactions, 'transaction')} of "
        f"{scenario.transaction_bytes:,} bytes. A sync takes {scenario.sync:,g} ms, and handling a message "
        f"takes {scenario.handle:,g} ms.{harsh if scenario.loss else ''} {table_taken(scenario)}"
    ).rstrip()


def table_taken(scenario: WanScenario) -> str:
    """Nothing in a table of delays says which it holds, and a wrong guess halves or doubles every time."""
    if scenario.regions is None:
        return ""
    if scenario.one_way:
        return "The table's figures are taken as one-way delays."
    return "The table's figures are taken as round trips. If they are one-way delays, set one-way."


def troubles(job: WanJob, result: WanResult) -> str:
    scenario, said = job.scenario, []
    if not result.faulty_stake:
        said.append("No validator is faulty")
    elif job.adversary == "silent":
        said.append(
            f"{percent(result.faulty_stake)} of the stake is linked but silent, and has the first turn"
        )
    elif job.lies:
        said.append(
            f"The {job.adversary} has {percent(result.faulty_stake)} of the stake, and proposes first"
        )
    else:
        said.append(f"{percent(result.faulty_stake)} of the stake is offline, and known to be")
    asked = job.cast.allowed
    if not scenario.faulty_id and asked - result.faulty_stake > 5e-4:
        said[-1] += f" (no more whole validators fit within {percent(asked)})"
    if job.lies and job.adversary == "splitter":
        said.append(f"It controls the network for {duration(scenario.hold_back)} after each of its proposals")
    if result.absent_stake:
        said.append(
            f"The file shows {percent(result.absent_stake)} as inactive or disconnected, so it is offline"
        )
    said += [f"The {fault.name} hits {percent(job.cast.share(fault.places))}" for fault in job.cast.faults]
    if any(fault.start for fault in job.cast.faults):
        said.append(f"A lost link is noticed after {duration(scenario.notice)}")
    return ". ".join(said) + "."


def _listens(job: WanJob) -> str:
    if job.rule != RAY_BFT:
        return "samples" if job.samples else "takes only censuses"
    if job.samples:
        return "samples where that is cheaper than following"
    return "follows everyone" if len(job.cast.stakes) <= CENSUS_LIMIT else "follows the heaviest validators"


def rule(job: WanJob) -> str:
    scenario, options = job.scenario, job.options
    if not job.is_snowflake:
        bits = f", {options.bits:g} bits" if job.samples or job.rule == RAY_ASYNC else ""
        return (
            f"{job.rule} {_listens(job)}, with max-faulty {percent(options.max_faulty)}{bits} and slots of "
            f"{duration(scenario.slot)}. It starts {'cold' if scenario.cold else 'warm'}."
        )
    baseline = Snowflake.from_options(options)
    alpha, beta = baseline.exits[0]
    return (
        f"{job.rule} runs {baseline.k}/{baseline.alpha}/{alpha}/{beta} (k, alphaPreference, alphaConfidence, "
        f"beta), with {counted(job.concurrent_polls, 'poll')} at a time, each ended early."
    )
