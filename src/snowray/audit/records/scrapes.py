"""The consensus metrics in a scrape of a node's /ext/metrics."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from snowray.errors import InputError
from snowray.inputs.text import line_error, quoted, source_name, whole_lines

MAX_SERIES = 100_000
SCRAPE_LINE = re.compile(r"# (HELP|TYPE) \w+ |avalanche_\w+[{ ]")
_WANTED = re.compile(
    # Before v1.11.8 the chain is part of the name.
    r"avalanche_(?:snowman_|stake_|benchlist_|(?P<chain>[^\W_]+)_(?:snowman_)?)"
    r"(?P<metric>polls_successful|polls_failed|poll_count|blks_polls_accepted_sum|blks_accepted_sum"
    r"|blks_accepted_count|blks_rejected_count|blks_processing|percent_connected|benched_num)[{ \t]"
    r"|\w*process_start_time_seconds[{ \t]"
)
_NODE_STARTED = ("process_start_time_seconds", "avalanche_process_process_start_time_seconds")


@dataclass
class Scrape:
    source: str
    chains: dict[str, dict[str, float]] = field(default_factory=dict)
    """Each chain's metrics, by their short names. `poll_count` has its reason after a colon."""
    started: float | None = None


def read_scrape(source: str, lines: Iterator[str]) -> Scrape:
    from prometheus_client.parser import text_string_to_metric_families

    scrape = Scrape(source_name(source))
    series = 0
    for number, line in enumerate(whole_lines(source, lines), 1):
        if not (wanted := _WANTED.match(line)):
            continue
        try:
            (sample,) = next(iter(text_string_to_metric_families(line))).samples
        except (ValueError, IndexError):
            raise line_error(source, number, f"{quoted(line.strip())} is cut, or is not a metric") from None
        if not 0 <= sample.value < 1e30:
            if wanted["metric"] == "percent_connected":
                continue
            raise line_error(source, number, f"{sample.name} cannot be {sample.value}")
        if not (metric := wanted["metric"]):
            scrape.started = sample.value if sample.name in _NODE_STARTED else scrape.started
            continue
        if metric == "poll_count":
            metric += ":" + sample.labels.get("reason", "")
        metrics = scrape.chains.setdefault(wanted["chain"] or sample.labels.get("chain", ""), {})
        if metric in metrics:
            raise line_error(source, number, f"{sample.name} is repeated. A file is one scrape of one node")
        if (series := series + 1) > MAX_SERIES:
            raise line_error(source, number, f"the limit is {MAX_SERIES:,} consensus metrics")
        metrics[metric] = float(sample.value)
    scrape.chains = {
        chain: metrics
        for chain, metrics in scrape.chains.items()
        if "polls_successful" in metrics and "polls_failed" in metrics
    }
    if not scrape.chains:
        raise InputError(
            f"{scrape.source} has no chain with both avalanche_snowman_polls_successful and polls_failed. "
            "Save the whole of the node's /ext/metrics"
        )
    return scrape
