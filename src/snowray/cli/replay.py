"""`snowray replay`: recorded polls, a node's logs or its scrapes."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from snowray.cli.options import DEFAULT_SHARED, NO, OK, Json, Shared, check_plot, save_plot, show
from snowray.errors import InputError


def replay(
    polls: Annotated[
        list[str],
        Parameter(
            allow_leading_hyphen=True,
            help="A table or JSON Lines of polls, a node's logs, one or two scrapes, or - for a stream.",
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

    The columns are k and agree (draws for the value first preferred), and optionally oppose and decision.
    Exits 1 if k has no certificate. An avalanchego log, or scrapes of its metrics, gives dissent as a range.
    """
    from tempfile import SpooledTemporaryFile

    from snowray import recordings
    from snowray.design.replay.live import Live, print_spooled
    from snowray.design.replay.run import PollReplay

    # Allowing "-" lets a mistyped flag through as well.
    if flag := next((name for name in polls if name.startswith("-") and name != "-"), None):
        raise InputError(f"Unknown option: {flag}. See snowray replay --help")
    check_plot(plot)
    with SpooledTemporaryFile(max_size=2**20, mode="w+") as spool:
        live = Live(stream="-" in polls, plot=plot is not None, spool=spool if json else None)
        found = recordings.replay(polls, rule=rule, bound=bound, delta=delta, watcher=live, **shared.flags())
        if plot is not None:
            if not hasattr(found, "figure"):
                raise InputError("--plot does not apply to a node's scrapes, which hold no whole polls")
            save_plot(found.figure(), plot)
        if json and isinstance(found, PollReplay):
            print_spooled(found.fields(), spool)
        else:
            show(found.report(), found.fields(), json=json)
    return NO if isinstance(found, PollReplay) and found.refused else OK
