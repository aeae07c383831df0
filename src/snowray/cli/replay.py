"""`snowray replay`: recorded polls, a node's logs or two of its scrapes."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from snowray.cli.options import DEFAULT_SHARED, NO, OK, Json, Shared, check_plot, show
from snowray.errors import InputError
from snowray.finality import parameters

if TYPE_CHECKING:
    from snowray.audit.records.log_summary import ChainLog
    from snowray.recordings import Recording

_STOCK_ALPHA = 15


@dataclass
class _Live:
    """Answers to a stream as it arrives. With --json they go to standard error, to keep the object whole."""

    wanted: bool
    json: bool
    status: Callable[[], str] | None = None
    """Set after each poll, and said when the input pauses."""

    def say(self, line: str) -> None:
        print(line, file=sys.stderr if self.json else sys.stdout, flush=True)

    def caught_up(self) -> None:
        if self.status:
            self.say(self.status())
            self.status = None

    @contextmanager
    def until_interrupted(self) -> Iterator[None]:
        """Ctrl-C is how a stream with no end is ended, so it still gets its summary."""
        try:
            yield
        except KeyboardInterrupt:
            if not self.wanted:
                raise


def replay(
    polls: Annotated[
        list[str],
        Parameter(
            allow_leading_hyphen=True,
            help="A table or JSON Lines of polls, a node's logs, two scrapes, or - for a stream.",
        ),
    ],
    /,
    *,
    rule: Annotated[
        str | None,
        Parameter(
            help="ray (default), ray-paper, static, snowflake, snowball, snowflake-plus, FILE.py:Name."
        ),
    ] = None,
    bound: Annotated[
        Literal["chernoff", "normal"] | None,
        Parameter(help="The upper bound on dissent: chernoff, or normal for ray-paper."),
    ] = None,
    delta: Annotated[
        str | None, Parameter(help="The chance that the bound is too low: 0.05, or 2^-60 for ray-paper.")
    ] = None,
    plot: Annotated[Path | None, Parameter(help="Draw dissent by poll into a .png, .svg or .pdf.")] = None,
    json: Json = False,
    shared: Shared = DEFAULT_SHARED,
) -> int:
    """Estimate dissent from recorded polls, and see when a rule would finalize.

    Columns: k, agree (draws for the value first preferred), oppose, decision.
    The last two are optional. Exits 1 if k has no certificate.
    An avalanchego log, or two scrapes of its metrics, gives dissent as a range.
    """
    from snowray.recordings import open_recordings

    # Allowing "-" lets a mistyped flag through as well.
    if flag := next((name for name in polls if name.startswith("-") and name != "-"), None):
        raise InputError(f"Unknown option: {flag}. See snowray replay --help")
    check_plot(plot)
    if shared.k is not None:
        parameters.check_k(shared.k)
    chance = None if delta is None else _chance(delta)
    live = _Live("-" in polls, json)
    kind, recordings = open_recordings(polls, live.caught_up)
    if kind == "polls":
        return _polls(recordings[0], rule or "ray", bound, chance, plot, live, shared)
    unused = {"--rule": rule, "--bound": bound} | ({"--delta": delta} if kind == "log" else {"--plot": plot})
    for flag, value in unused.items():
        if value is not None:
            raise InputError(f"{flag} does not apply to a node's {kind}s, which hold no whole polls")
    if kind == "log":
        return _logs(recordings, plot, live, shared)
    return _scrapes(recordings, chance or parameters.FORECAST_DELTA, json, shared)


def _chance(text: str) -> float:
    base, caret, power = text.replace("**", "^").partition("^")
    try:
        value = abs(float(base)) ** float(power) if caret else float(base)
    except (ValueError, ArithmeticError):
        raise InputError(f"delta must be a number such as 0.05, 1e-9 or 2^-60, not {text!r}") from None
    return parameters.check_delta(value)


def _polls(
    recording: "Recording",
    rule: str,
    bound: Literal["chernoff", "normal"] | None,
    delta: float | None,
    plot: Path | None,
    live: _Live,
    shared: Shared,
) -> int:
    from functools import partial
    from itertools import chain
    from tempfile import SpooledTemporaryFile

    from snowray.design.plugins import blaming, load_rule
    from snowray.design.replay import report as shown
    from snowray.design.replay.decisions import Replay
    from snowray.design.replay.polls import read_polls
    from snowray.inputs.validators import read_validators, stakes_of
    from snowray.render.terminal import print_report

    rule_class, network = load_rule(rule), read_validators(shared.validators, shared.subnet)
    polls = read_polls(recording.source, shared.k, recording.lines)
    first = next(polls)
    options = replace(shared, k=first.k).rule_options(stakes_of(network))
    with SpooledTemporaryFile(max_size=2**20, mode="w+") as file, blaming(rule):
        spool = shown.DecisionSpool(file)
        ended = spool.add if live.json else lambda _: None
        run = Replay(rule_class, options, ended, bound=bound, delta=delta, keep_history=plot is not None)
        status = partial(shown.status_line, run)
        with live.until_interrupted():
            for poll in chain([first], polls):
                final = run.record(poll)
                live.status = status
                if final and live.wanted:
                    live.say(shown.final_line(final))
        run.close()
        if plot is not None:
            from snowray.render.figure import save_figure

            save_figure(shown.replay_figure(run, rule), plot)
        if live.json:
            spool.print_after(shown.replay_fields(run, rule, network.notes))
        else:
            print_report(shown.replay_report(run, rule, network.notes))
    return NO if run.refusal else OK


def _logs(recordings: list["Recording"], plot: Path | None, live: _Live, shared: Shared) -> int:
    from snowray.audit.records import report as shown
    from snowray.audit.records.log_summary import LogSummary

    def on_poll(chain: "ChainLog") -> None:
        live.status = lambda: shown.log_line(chain)

    summary = LogSummary(shared.k)
    with live.until_interrupted():
        for recording in recordings:
            summary.read(recording.source, recording.lines, on_poll)
    chains = summary.finish()
    if plot is not None:
        from snowray.render.figure import save_figure

        save_figure(shown.log_figure(chains), plot)
    show(shown.log_report(summary, chains), shown.log_fields(summary, chains), json=live.json)
    return OK


def _scrapes(recordings: list["Recording"], delta: float, json: bool, shared: Shared) -> int:
    from snowray.audit.records.report import scrape_fields, scrape_report
    from snowray.audit.records.scrape_summary import compare_scrapes
    from snowray.audit.records.scrapes import read_scrape

    k, alpha = shared.k or parameters.PUBLISHED_K, shared.alpha_preference
    if alpha is None and k != parameters.PUBLISHED_K:
        raise InputError(
            f"pass --alpha-preference with --k {k}: it decides which polls the node calls failed"
        )
    alpha = parameters.check_quorum("alpha-preference", _STOCK_ALPHA if alpha is None else alpha, k)
    before, after = (read_scrape(recording.source, recording.lines) for recording in recordings)
    chains = compare_scrapes(before, after, k, alpha, delta)
    show(scrape_report(chains, k, alpha, delta), scrape_fields(chains, k, alpha, delta), json=json)
    return OK
