"""Replay a node's own records: tell its logs and scrapes by their lines, and sum them up."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeVar

from snowray.audit.records import report as shown
from snowray.audit.records.log_summary import ChainLog, LogSummary
from snowray.audit.records.logs import POLL_FINISHED, log_time
from snowray.audit.records.scrape_summary import ScrapeSummary, chain_activity, scrape_notes
from snowray.audit.records.scrapes import SCRAPE_LINE, read_scrape
from snowray.errors import InputError
from snowray.finality import parameters
from snowray.render.content import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "LogReplay",
    "ScrapeReplay",
    "is_log_line",
    "is_scrape_line",
    "log_time",
    "oldest_first",
    "replay_logs",
    "replay_scrapes",
]

_STOCK_ALPHA = 15
_Log = TypeVar("_Log")


class Opened(Protocol):
    """A file or a stream, with the name to give in messages."""

    @property
    def source(self) -> str: ...
    @property
    def lines(self) -> Iterator[str]: ...


def is_log_line(line: str) -> bool:
    """Whether this is a record of a node's log, or a poll's record that has lost its start."""
    return log_time(line) is not None or (POLL_FINISHED in line and "Bag" in line)


def is_scrape_line(line: str) -> bool:
    return SCRAPE_LINE.match(line) is not None


def oldest_first(logs: Sequence[_Log], began: Callable[[_Log], str | None]) -> list[_Log]:
    """`began` gives the `log_time` of a log's first record. Logs with none come last.

    The times have no year, so the earliest is the one after the longest gap around the calendar.
    """
    timed = sorted(((time, log) for log in logs if (time := began(log))), key=lambda pair: pair[0])
    days = [31 * int(time[:2]) + int(time[3:5]) for time, _ in timed]
    gaps = [day - days[i - 1] + (0 if i else 12 * 31) for i, day in enumerate(days)]
    first = gaps.index(max(gaps)) if gaps else 0
    return [log for _, log in timed[first:] + timed[:first]] + [log for log in logs if not began(log)]


@dataclass(frozen=True)
class LogReplay:
    """What a node's logs show of each chain, the busiest first."""

    chains: Sequence[ChainLog]
    _summary: LogSummary = field(repr=False)

    def fields(self) -> dict[str, object]:
        """The object that `--json` prints."""
        return shown.log_fields(self._summary, self.chains)

    def report(self) -> Report:
        return shown.log_report(self._summary, self.chains)

    def figure(self) -> "Figure":
        return shown.log_figure(self.chains)


class ScrapeReplay(ScrapeSummary):
    """What a node's metrics show of each chain. It has no plot."""

    def fields(self) -> dict[str, object]:
        """The object that `--json` prints."""
        return shown.scrape_fields(self)

    def report(self) -> Report:
        return shown.scrape_report(self)


def replay_logs(
    logs: Iterable[Opened],
    k: int | None = None,
    *,
    on_status: Callable[[Callable[[], str]], None] | None = None,
    until_interrupted: bool = False,
) -> LogReplay:
    """Read logs in the order given, which should be `oldest_first`.

    For a stream, `on_status` is called after each poll with a function that words the latest status, and
    `until_interrupted` makes Ctrl-C end the input and not the program.
    """
    summary = LogSummary(None if k is None else parameters.check_k(k))

    def on_poll(chain: ChainLog) -> None:
        if on_status:
            on_status(partial(shown.log_line, chain))

    try:
        for log in logs:
            summary.read(log.source, log.lines, on_poll)
    except KeyboardInterrupt:
        if not until_interrupted:
            raise
    return LogReplay(summary.finish(), summary)


def replay_scrapes(
    scrapes: Sequence[Opened],
    k: int | None = None,
    alpha_preference: int | None = None,
    delta: float | None = None,
) -> ScrapeReplay:
    """Two scrapes, the earlier first, give what happened between them. One gives totals since the start."""
    if len(scrapes) not in (1, 2):
        raise InputError(f"replay takes one scrape or two, not {len(scrapes)}. Give the first and the last")
    k = parameters.PUBLISHED_K if k is None else parameters.check_k(k)
    if alpha_preference is None and k != parameters.PUBLISHED_K:
        raise InputError(
            f"pass --alpha-preference with --k {k}: it decides which polls the node calls failed"
        )
    alpha = _STOCK_ALPHA if alpha_preference is None else alpha_preference
    alpha = parameters.check_quorum("alpha-preference", alpha, k)
    delta = parameters.FORECAST_DELTA if delta is None else parameters.check_delta(delta)
    read = [read_scrape(scrape.source, scrape.lines) for scrape in scrapes]
    chains = chain_activity(read, k, alpha, delta)
    return ScrapeReplay(chains, len(read) == 1, k, alpha, delta, scrape_notes(read))
