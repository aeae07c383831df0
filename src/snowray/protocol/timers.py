"""What a validator waits for. Each time that the machine advances, every part sets its timers anew."""

from enum import Enum, auto


class Timer(Enum):
    AGAIN = auto()
    """A part has changed something that an earlier part reads."""
    BEAT = auto()
    """The repairs of each slot."""
    TURN = auto()
    ARRIVAL = auto()
    """More of a block that is on its way."""
    FETCH = auto()
    SEAL = auto()
    POLL = auto()
    """The replies to a poll, or the moment to draw one."""
    LATE_REPLIES = auto()
    """The stragglers of a height that is final, before the estimator gets it."""
    STUCK = auto()
    """The time at which a height is late, and everyone is asked or told."""
    SLOT = auto()
    ADVICE = auto()
    VIEW = auto()
    REPEAT = auto()
    """Saying an answer or a report again, in case it was lost."""


class Timers:
    """Only the earliest matters to the host."""

    def __init__(self, now: int, wall_offset: int) -> None:
        self.name = Timer.AGAIN
        self.at = now
        self.wall_offset = wall_offset
        """The wall clock, in microseconds since 1970, less the steady clock."""

    def clear(self, timer: Timer, at: int) -> None:
        """Forget every timer but this one."""
        self.name, self.at = timer, at

    def set(self, timer: Timer, at: int) -> None:
        if at < self.at:
            self.name, self.at = timer, at

    def wait(self, timer: Timer, now: int, until: int) -> bool:
        """Set the timer, unless its time has come. Returns whether the caller must still wait."""
        if now < until < self.at:
            self.name, self.at = timer, until
        return now < until
