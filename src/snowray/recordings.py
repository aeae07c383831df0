"""`snowray.replay`, for polls, a node's logs or its scrapes, which it tells apart by their content."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, get_args

from snowray.audit.records import run as records
from snowray.audit.records.logs import POLL_FINISHED
from snowray.design.flags import SHARED_FLAGS, check_flags, validator_set
from snowray.design.replay.polls import AGREE
from snowray.design.replay.run import PollReplay, replay_polls
from snowray.design.replay.watcher import Watcher
from snowray.errors import InputError
from snowray.finality.estimator import Bound
from snowray.finality.parameters import DEFAULT_VALIDATORS, check_delta, check_k
from snowray.inputs.table import HEADER_WITHIN, header_separator
from snowray.inputs.text import STANDARD_INPUT, CutShortError, read_lines, source_name
from snowray.inputs.validators import ValidatorSource
from snowray.inputs.workbook import is_workbook

Kind = Literal["polls", "log", "scrape"]

TOLD_WITHIN = 100_000
_JSON_POLL = re.compile(r'\s*\{.*"agree\w*"\s*:', re.IGNORECASE)
_LOG_NAME = re.compile(r"\.log(\.|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Recording:
    source: str
    kind: Kind | None
    lines: Iterator[str]
    began: str | None = None
    """The time of a log's first record."""


def replay(
    polls: str | Path | Sequence[str | Path],
    *,
    validators: ValidatorSource = DEFAULT_VALIDATORS,
    rule: str | None = None,
    bound: Bound | None = None,
    delta: float | str | None = None,
    watcher: Watcher | None = None,
    **flags: Any,
) -> PollReplay | records.LogReplay | records.ScrapeReplay:
    """Replay a file of polls, a node's logs, or one or two scrapes of its metrics.

    `validators` is anything that `read_validators` takes. The other keywords are the flags of
    `snowray replay`, with the same defaults: k, max_faulty, bits, model, horizon, eta, alpha_preference,
    alpha_confidence, beta, subnet, validator_list, stake_column, id_column and owner_column. `watcher` is how
    the command follows a stream, and is not part of the public API.

    Raises `InputError` for a bad file or value. Polls whose k has no certificate still give their estimate,
    and the result's `least_k` is then the least k that has one.
    """
    check_flags("replay", flags, SHARED_FLAGS)
    if not (sources := list(map(str, [polls] if isinstance(polls, str | Path) else polls))):
        raise InputError("replay needs at least one file")
    if bound not in (None, *get_args(Bound)):
        raise InputError(f"bound must be chernoff or normal, not {bound!r}")
    k = None if flags.get("k") is None else check_k(flags["k"])
    chance, watcher = None if delta is None else _chance(str(delta)), watcher or Watcher()
    kind, found = _open_all(sources, watcher.caught_up)
    if kind == "polls":
        source, lines, stakes = found[0].source, found[0].lines, validator_set(validators, flags)
        return replay_polls(
            source, lines, stakes, watcher, rule=rule or "ray", bound=bound, delta=chance, flags=flags
        )
    for flag, value in {
        "--rule": rule,
        "--bound": bound,
        "--delta": delta if kind == "log" else None,
    }.items():
        if value is not None:
            raise InputError(f"{flag} does not apply to a node's {kind}s, which hold no whole polls")
    if kind == "log":
        return records.replay_logs(
            found, k, on_status=watcher.polled, until_interrupted=watcher.ends_on_interrupt
        )
    return records.replay_scrapes(found, k, flags.get("alpha_preference"), chance)


def _chance(text: str) -> float:
    base, caret, power = text.replace("**", "^").partition("^")
    try:
        value = abs(float(base)) ** float(power) if caret else float(base)
    except (ValueError, ArithmeticError):
        raise InputError(f"delta must be a number such as 0.05, 1e-9 or 2^-60, not {text!r}") from None
    return check_delta(value)


def _open_all(sources: Sequence[str], caught_up: Callable[[], None]) -> tuple[Kind, list[Recording]]:
    """Their one kind, and the recordings, with logs oldest first. A folder stands for its logs.

    `caught_up` is called whenever standard input has nothing more for now.
    """
    found = [_open(source, caught_up) for source in _files(sources)]
    kinds = {recording.kind: source_name(recording.source) for recording in found if recording.kind}
    if len(kinds) > 1:
        said = {"polls": "holds polls", "log": "is a node's log", "scrape": "is a scrape"}
        raise InputError(
            " and ".join(f"{name} {said[kind]}" for kind, name in kinds.items())
            + ". Replay one kind at a time"
        )
    if not kinds and len(found) > 1:
        raise InputError(
            f"{source_name(found[0].source)} is not UTF-8 text that holds polls, a node's log or a scrape, "
            "and nor is any other of these files"
        )
    kind: Kind = next(iter(kinds), "polls")
    if kind == "polls" and len(found) > 1:
        raise InputError("replay takes one file of polls. Join several with cat, and pass - for the stream")
    if kind == "log":
        distinct = {Path(log.source).resolve(): log for log in found}
        return kind, records.oldest_first(list(distinct.values()), lambda log: log.began)
    return kind, found


def _files(sources: Sequence[str]) -> Iterator[str]:
    if sources.count(STANDARD_INPUT) > 1:
        raise InputError("standard input can be read only once")
    for source in sources:
        if source == STANDARD_INPUT or not Path(source).is_dir():
            yield source
            continue
        logs = sorted(
            path for path in Path(source).iterdir() if _LOG_NAME.search(path.name) and path.is_file()
        )
        if not logs:
            raise InputError(f"{source} is a folder with no .log files. Name the file to replay")
        yield from map(str, logs)


def _open(source: str, caught_up: Callable[[], None]) -> Recording:
    if is_workbook(source):
        return Recording(source, "polls", iter(()))
    stream = source == STANDARD_INPUT
    lines = read_lines(source, caught_up if stream else None)
    top: list[str] = []
    kind: Kind | None = None
    began = None
    with suppress(CutShortError):
        for number, line in enumerate(islice(lines, TOLD_WITHIN)):
            near_top = number < HEADER_WITHIN
            began = records.log_time(line)
            kind = _kind(line, near_top=near_top)
            if near_top or kind:
                top.append(line)
            # A log's first line can be cut before its time.
            if kind and (kind != "log" or began or stream or not near_top):
                break
    if any(POLL_FINISHED in line for line in top) or _LOG_NAME.search(Path(source).name):
        kind = kind or "log"
    # A file is opened again when its turn comes, so that any number of them can wait. A pipe cannot be.
    again = not stream and Path(source).is_file()
    return Recording(source, kind, read_lines(source) if again else chain(top, lines), began)


def _kind(line: str, *, near_top: bool) -> Kind | None:
    if near_top and _JSON_POLL.match(line):
        return "polls"
    if records.is_log_line(line):
        return "log"
    if records.is_scrape_line(line):
        return "scrape"
    return "polls" if near_top and header_separator(line, AGREE) else None
