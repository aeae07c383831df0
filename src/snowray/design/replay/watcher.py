"""Whoever follows a replay while it runs."""

from collections.abc import Callable

from snowray.design.replay.decisions import ReplayedDecision


class Watcher:
    """This one is the library's: it keeps all that the result can show, and says nothing.

    The command has its own, which answers a stream as it arrives and keeps memory constant.
    """

    wants_figure = True
    ends_on_interrupt = False
    """Whether Ctrl-C ends the input, and not the program."""

    def __init__(self) -> None:
        self.decisions: list[ReplayedDecision] = []

    def ended(self, decision: ReplayedDecision) -> None:
        """A decision has no more polls."""
        self.decisions.append(decision)

    def finalized(self, decision: ReplayedDecision) -> None:
        """The latest poll made this decision final."""

    def polled(self, status: Callable[[], str]) -> None:
        """Called after each poll. `status` words what is known so far."""

    def caught_up(self) -> None:
        """Standard input has nothing more for now."""
