"""The consensus metrics in a scrape of a node's /ext/metrics.

The names are those of avalanchego's chains/manager.go. Every one starts with the platform's name, which a
fork changes. Before v1.11.8 the chain came next, as in avalanche_C_benchlist_benched_num. Since then it is a
label.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from snowray.errors import InputError
from snowray.inputs.text import line_error, quoted, source_name, whole_lines

MAX_SERIES = 100_000
SCRAPE_LINE = re.compile(
    r"\s*(?:# (?:HELP|TYPE) \w+ |avalanche_\w+[{ ]|(?:(?:metal|lux)_\w+|\w+_polls_successful)(?:\{| [-+\d]))"
)
_WANTED = re.compile(
    r"(?P<platform>avalanche|metal)_(?P<scope>\w+?)_"
    r"(?P<metric>polls_successful|polls_failed|poll_count|blks_polls_accepted_sum|blks_accepted_sum"
    r"|blks_accepted_count|blks_rejected_count|blks_processing|percent_connected|benched_num)[{ \t]"
    r"|(?:(?:avalanche|metal)_(?:process_)?)?process_start_time_seconds[{ \t]"
)
_OTHER_PLATFORM = re.compile(r"(lux)_\w+[{ ]|([^\W_]+)_\w+_polls_successful[{ ]")
_LABELLED = ("snowman", "stake", "benchlist")
# A chain's virtual machine and the X-Chain's retired engine reuse some of the names.
_NOT_CONSENSUS = re.compile(r"_(vm|avalanche)(_|$)")
_PRIMARY_CHAINS = ("P", "X", "C")


@dataclass
class Scrape:
    source: str
    chains: dict[str, dict[str, float]] = field(default_factory=dict)
    """Each chain's metrics, by their short names. `poll_count` has its reason after a colon."""
    started: float | None = None
    from_metal: bool = False


def read_scrape(source: str, lines: Iterator[str]) -> Scrape:
    scrape = Scrape(source_name(source))
    series = 0
    platform = primary_connected = None
    for number, line in enumerate(map(str.lstrip, whole_lines(source, lines)), 1):
        if not (wanted := _WANTED.match(line)):
            if other := _OTHER_PLATFORM.match(line):
                platform = other[1] or other[2]
            continue
        metric, scope = wanted["metric"], wanted["scope"]
        # Before each chain measured it, the P-Chain's virtual machine did, for the Primary Network.
        of_primary = (scope, metric) == ("P_vm", "percent_connected")
        if scope and _NOT_CONSENSUS.search(scope) and not of_primary:
            continue
        name, labels, value = _sample(source, number, line)
        if (scope and scope not in _LABELLED and "chain" in labels) or (
            metric == "percent_connected" and not 0 <= value <= 1
        ):
            continue
        if not 0 <= value < 1e30:
            raise line_error(source, number, f"{name} cannot be {value}")
        if not metric:
            scrape.started = value
        elif of_primary:
            primary_connected = value
        else:
            metric += ":" + labels.get("reason", "") if metric == "poll_count" else ""
            metrics = scrape.chains.setdefault(_chain(scope, labels), {})
            if metric in metrics:
                raise line_error(source, number, f"{name} is repeated. A file is one scrape of one node")
            if (series := series + 1) > MAX_SERIES:
                raise line_error(source, number, f"the limit is {MAX_SERIES:,} consensus metrics")
            metrics[metric] = value
            scrape.from_metal |= wanted["platform"] == "metal"
    for chain in _PRIMARY_CHAINS:
        if primary_connected is not None and chain in scrape.chains:
            scrape.chains[chain].setdefault("percent_connected", primary_connected)
    scrape.chains = {
        c: m for c, m in scrape.chains.items() if {"polls_successful", "polls_failed"} <= m.keys()
    }
    if not scrape.chains:
        raise InputError(f"{scrape.source} {_why_unread(platform)}")
    return scrape


def _sample(source: str, number: int, line: str) -> tuple[str, dict[str, str], float]:
    from prometheus_client.parser import text_string_to_metric_families

    try:
        (sample,) = next(iter(text_string_to_metric_families(line))).samples
    except (ValueError, IndexError):
        raise line_error(source, number, f"{quoted(line.strip())} is cut, or is not a metric") from None
    return sample.name, sample.labels, float(sample.value)


def _chain(scope: str, labels: dict[str, str]) -> str:
    if scope in _LABELLED:
        return labels.get("chain", "")
    return scope.removesuffix("_benchlist").removesuffix("_snowman")


def _why_unread(platform: str | None) -> str:
    if platform == "lux":
        return (
            "is a scrape of Lux's node. Lux has a consensus engine of its own, so its polls cannot be read "
            "as avalanchego's"
        )
    if platform:
        return (
            f"has metrics that start with {platform}_, so it is from a fork of avalanchego that Snowray does "
            "not know. If the fork polls as avalanchego does, change that prefix to avalanche_"
        )
    return (
        "has no chain with both avalanche_snowman_polls_successful and polls_failed. "
        "Save the whole of the node's /ext/metrics"
    )
