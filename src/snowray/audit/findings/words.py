"""The figures and names of an audit, as text."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context, Decimal

from snowray.audit.model.chain import Liveness
from snowray.render.numbers import percent_down, up

_LONGEST_NAME = 100
_SMALLEST_FLOAT = 5e-324
_UNITS = (("ms", 1, 1000), ("s", 1e3, 120), ("min", 6e4, 120), ("h", 3.6e6, 48), ("days", 8.64e7, 365))


def chance(log_p: float) -> str:
    """A risk from its logarithm, rounded up, however small it is."""
    if log_p == -math.inf:
        return "0"
    wide = Context(prec=12, Emin=-(10**15))
    value = Context(prec=3, rounding=ROUND_CEILING, Emin=wide.Emin).normalize(wide.exp(Decimal(log_p)))
    return f"{value:f}" if value >= Decimal("0.001") else f"{value:e}"


def probability(log_p: float) -> float:
    """A risk as a float, which is 0 only if the event is impossible."""
    return 0.0 if log_p == -math.inf else max(math.exp(log_p), _SMALLEST_FLOAT)


def polls(count: float) -> str:
    if math.isinf(count):
        return "never"
    if count < 100:
        return f"{count:.3g}"
    return f"{count:,.0f}" if count < 1e9 else f"{count:.2g}"


def polls_on_average(count: float) -> str:
    return f"{polls(count)} poll{'s' * (polls(count) != '1')} on average"


def duration(ms: float | None) -> str:
    """A modelled time, rounded up to three digits. None and infinity read as "never"."""
    if ms is None or math.isinf(ms):
        return "never"
    for unit, size, below in _UNITS:
        if ms < below * size:
            return f"{up(ms / size)} {unit}"
    return "over a year"


def tolerance(share: float | None) -> str:
    return "none" if share is None else percent_down(share)


def condition(live: Liveness) -> str:
    if not live.finalizes:
        return live.state
    troubles = ["unhealthy"] * (not live.healthy) + ["no restart"] * (not live.can_restart)
    return ", ".join([live.state, *troubles])


def clipped(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."


def some(names: Sequence[str], shown: int = 3) -> str:
    listed = ", ".join(map(clipped, names[:shown]))
    return listed if len(names) <= shown else f"{listed} and {len(names) - shown:,} more"
