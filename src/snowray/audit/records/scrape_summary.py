"""What a node's metrics show of its polls: between two scrapes, or from its start to one."""

from collections.abc import Sequence
from dataclasses import dataclass

from snowray.audit.records.log_summary import Range
from snowray.audit.records.scrapes import Scrape
from snowray.errors import InputError
from snowray.finality.intervals import exact_interval
from snowray.inputs.text import some

_GAUGES = ("blks_processing", "percent_connected", "benched_num")
_REASON = "poll_count:"


@dataclass(frozen=True, kw_only=True)
class ChainActivity:
    """One chain over that time. The last three figures are as they were at its end. None is unreported."""

    chain: str
    polls: int
    failed: int
    dissent: Range | None
    ended_by: dict[str, int]
    accepted: int | None
    rejected: int | None
    polls_per_block: float | None
    seconds_per_block: float | None
    processing: int | None
    connected_stake: float | None
    benched: int | None


@dataclass(frozen=True)
class ScrapeSummary:
    chains: Sequence[ChainActivity]
    """The busiest first."""
    since_start: bool
    """True for one scrape alone, whose counts are totals since the node started."""
    k: int
    alpha_preference: int
    delta: float
    notes: Sequence[str]


def dissent_from_failures(failed: int, polls: int, k: int, alpha: int, delta: float) -> Range:
    """The steady dissent that fits this many polls short of `alpha`. An indicator.

    A poll fails with probability P[Bin(k, γ) > k − α] = I_γ(k − α + 1, α). The Clopper–Pearson interval for
    that, with δ/2 on each side, goes through the inverse. It assumes that polls are independent, that
    total weight is far above k, and that nothing but dissent fails a poll.
    """
    from scipy.special import betaincinv

    rates = exact_interval(failed, polls, delta)
    return Range(*(float(betaincinv(k - alpha + 1, alpha, rate)) for rate in rates))


def chain_activity(scrapes: Sequence[Scrape], k: int, alpha: int, delta: float) -> list[ChainActivity]:
    """The chains that each of one or two scrapes has, the busiest first."""
    counts = scrapes[0].chains if len(scrapes) == 1 else _between(*scrapes)
    chains = [_activity(chain, metrics, k, alpha, delta) for chain, metrics in counts.items()]
    return sorted(chains, key=lambda activity: -activity.polls)


def scrape_notes(scrapes: Sequence[Scrape]) -> list[str]:
    notes = []
    if any(scrape.from_metal for scrape in scrapes):
        notes.append("These are Metal's metrics. They are read as avalanchego's, of which metalgo is a fork.")
    if lone := sorted(scrapes[0].chains.keys() ^ scrapes[-1].chains.keys()):
        notes.append(f"Left out, as only one scrape has it: chain {some(lone)}.")
    return notes


def _between(before: Scrape, after: Scrape) -> dict[str, dict[str, float]]:
    # The start time is worked out afresh at each scrape, and can wobble.
    if before.started and after.started and abs(before.started - after.started) > 2:
        raise InputError(
            f"{before.source} and {after.source} are from different nodes, or the node restarted between "
            "them. Take two scrapes of one run"
        )
    chains = {chain: _changes(before, after, chain) for chain in after.chains if chain in before.chains}
    if not chains:
        raise InputError(f"{before.source} and {after.source} have no chain in common")
    return chains


def _changes(before: Scrape, after: Scrape, chain: str) -> dict[str, float]:
    """Each counter's rise, and each gauge's later value."""
    changes = {}
    for metric, value in after.chains[chain].items():
        if metric in _GAUGES:
            changes[metric] = value
        elif (earlier := before.chains[chain].get(metric)) is not None:
            if value < earlier:
                raise InputError(
                    f"{metric} of chain {chain} falls from {earlier:,.0f} in {before.source} to {value:,.0f} "
                    f"in {after.source}. Pass the earlier scrape first. If the node restarted between them, "
                    "take two new ones"
                )
            changes[metric] = value - earlier
    return changes


def _activity(chain: str, changes: dict[str, float], k: int, alpha: int, delta: float) -> ChainActivity:
    counts = {metric: round(value) for metric, value in changes.items()}
    failed = counts["polls_failed"]
    polls = failed + counts["polls_successful"]
    accepted = counts.get("blks_accepted_count")

    def per_block(metric: str, unit: float = 1) -> float | None:
        return changes[metric] / unit / accepted if accepted and metric in changes else None

    return ChainActivity(
        chain=chain,
        polls=polls,
        failed=failed,
        dissent=dissent_from_failures(failed, polls, k, alpha, delta) if polls else None,
        ended_by={name.removeprefix(_REASON): n for name, n in counts.items() if name.startswith(_REASON)},
        accepted=accepted,
        rejected=counts.get("blks_rejected_count"),
        polls_per_block=per_block("blks_polls_accepted_sum"),
        seconds_per_block=per_block("blks_accepted_sum", 1e9),
        processing=counts.get("blks_processing"),
        connected_stake=changes.get("percent_connected"),
        benched=counts.get("benched_num"),
    )
