"""The clocks that a node gives its state machine, in whole microseconds."""

import time

# Linux's monotonic clock stops during a suspension, and that of macOS does not.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def now() -> int:
    """A clock that never goes back, and counts through a suspension, as the age of a hold needs."""
    return time.clock_gettime_ns(_STEADY) // 1000


def wall_offset() -> int:
    """The wall clock, less the steady one."""
    return time.time_ns() // 1000 - now()
