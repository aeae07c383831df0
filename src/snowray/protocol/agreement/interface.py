"""What the machine asks of a rule. A rule owns its messages, its stored record, and how a height is decided.

`rules.py` has its thresholds, which also say whose replies a recovery needs.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from snowray.protocol.blocks.catchup import CatchUp
from snowray.protocol.blocks.slate import Slate
from snowray.protocol.context import Context
from snowray.protocol.storage import Undecided

Handler = Callable[[int, bytes, Any], bool]
"""Takes the time, a peer and its message. Returns whether the machine has something new to act on."""


class Standing(NamedTuple):
    """What a rule can say of its validator. The shares are of the whole stake, and are indicators."""

    estimate: float
    """Of dissent, with those who are known to be silent."""
    upper_bound: float
    heard: float | None = None
    """Those who have answered at a height that is late. None at any other."""
    view: int = 0
    view_changes: int = 0
    conflicts: Mapping[bytes, int] = {}
    """For each member that has cast conflicting votes, how often."""


class Agreement(ABC):
    """One rule, for the life of a machine.

    It has charge of a height from `begin` to `finish`. Its handlers get its messages at all times, because a
    peer may still be deciding the last height before a change of rule, or the first after one.
    """

    def __init__(self, context: Context, catch_up: CatchUp) -> None:
        self._context = context
        self._catch_up = catch_up

    @abstractmethod
    def handlers(self) -> Mapping[type, Handler]: ...

    @abstractmethod
    def begin(self, now: int, slate: Slate, *, forgetful: bool) -> None:
        """Take charge of a height. A `forgetful` validator may have done more there than it stored."""

    @abstractmethod
    def restore(self, now: int, undecided: Undecided) -> None:
        """Take up what an earlier run stored at the height that has just begun."""

    @abstractmethod
    def on_link(self, now: int, peer: bytes, *, up: bool) -> None: ...

    @abstractmethod
    def synced(self, now: int) -> bool:
        """All that it has asked to store is durable. Returns whether that gives it something to act on."""

    @abstractmethod
    def advance(self, now: int) -> None:
        """Do all that is due at its height, and set the timers. Sends leave only after this step's save."""

    @abstractmethod
    def tidy(self, now: int) -> None:
        """Do what is due for heights that are final."""

    @property
    @abstractmethod
    def decided(self) -> bytes | None:
        """The block that the votes have made final, which the validator may still have to fetch."""

    @abstractmethod
    def finish(self, now: int, block: bytes) -> None:
        """The height is final, by votes or by catching up. The block is stored before anything is sent."""

    @abstractmethod
    def standing(self, now: int, silent: float) -> Standing:
        """`silent` is the share from which no vote can come."""
