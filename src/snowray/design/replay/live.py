"""How the command follows a replay: lines as a stream arrives, and JSON of any length in constant memory."""

import json
import shutil
import sys
from collections.abc import Callable
from typing import IO

from snowray.design.replay.decisions import ReplayedDecision
from snowray.design.replay.report import final_line
from snowray.design.replay.watcher import Watcher


class Live(Watcher):
    """`spool` is a file that keeps the decisions if JSON is wanted. Lines then go to standard error."""

    def __init__(self, *, stream: bool, plot: bool, spool: IO[str] | None) -> None:
        super().__init__()
        self.wants_figure, self.ends_on_interrupt = plot, stream
        self._stream = stream
        self._spool = spool
        self._separator = "\n"
        self._status: Callable[[], str] | None = None

    def ended(self, decision: ReplayedDecision) -> None:
        if self._spool is None:
            return
        label = decision.decision
        outcome = f'"{decision.outcome}"' if decision.outcome else "null"
        self._spool.write(
            f'{self._separator}    {{"decision": {label if isinstance(label, int) else json.dumps(label)}, '
            f'"polls": {decision.polls}, "final_at": {decision.final_at or "null"}, "outcome": {outcome}}}'
        )
        self._separator = ",\n"

    def finalized(self, decision: ReplayedDecision) -> None:
        if self._stream:
            self._say(final_line(decision))

    def polled(self, status: Callable[[], str]) -> None:
        self._status = status

    def caught_up(self) -> None:
        if self._status:
            self._say(self._status())
            self._status = None

    def _say(self, line: str) -> None:
        print(line, file=sys.stdout if self._spool is None else sys.stderr, flush=True)


def print_spooled(fields: dict[str, object], spool: IO[str]) -> None:
    """One JSON object on standard output: `fields`, with the decisions that `Live` kept in `spool`."""
    head = {name: value for name, value in fields.items() if name != "decisions"}
    sys.stdout.write(json.dumps(head, indent=2).removesuffix("\n}") + ',\n  "decisions": [')
    spool.seek(0)
    shutil.copyfileobj(spool, sys.stdout)
    sys.stdout.write("\n  ]\n}\n")
