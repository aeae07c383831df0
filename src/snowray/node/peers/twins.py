"""Noticing a peer's key that runs in two places. The two keep taking the one link from each other.

A hello names the run of its key, and a run that is over never comes back. So neither a restart nor a crossed
dial is a sign. An older release names no run, and is suspected only if its live link is contested many times.
"""

import logging
from collections import deque
from dataclasses import dataclass, field

# In microseconds.
_RECENT = 120_000_000
_RUNS_KEPT = 8
_RETURNS, _CONTESTS = 2, 8
"""The signs that raise the alarm. One return could be a hello that was slower than a restart."""

_log = logging.getLogger("snowray.node")


@dataclass
class _Sightings:
    runs: deque[bytes] = field(default_factory=lambda: deque(maxlen=_RUNS_KEPT))
    host: str = ""
    signs: deque[int] = field(default_factory=lambda: deque(maxlen=_CONTESTS))
    """When each came."""
    alarm_until: int = 0


class Twins:
    def __init__(self) -> None:
        self._keys: dict[bytes, _Sightings] = {}

    def suspects(self, now: int) -> list[bytes]:
        """The keys that have run in two places within the last two minutes."""
        return [key for key, seen in self._keys.items() if now < seen.alarm_until]

    def note_hello(self, now: int, key: bytes, run: bytes, name: str, host: str, *, contested: bool) -> None:
        """Of an admitted peer. It is `contested` if that key has a link already."""
        seen = self._keys.setdefault(key, _Sightings())
        is_switch = not seen.runs or run != seen.runs[-1]
        is_return, other_host = is_switch and run in seen.runs, seen.host
        seen.host = host
        if is_switch:
            seen.runs.append(run)
        if not (is_return or (contested and not run)):
            if not run:
                seen.signs.clear()
            return
        seen.signs.append(now)
        if sum(now - at < _RECENT for at in seen.signs) < (_RETURNS if is_return else _CONTESTS):
            return
        if now >= seen.alarm_until:
            _log.warning(
                "the key of %s %s in two places, last seen at %s and %s. Stop one of them now: "
                "a validator that runs twice can cast conflicting votes, and counts as a liar",
                *(name, "runs" if is_return else "seems to run", other_host, host),
            )
        seen.alarm_until = now + _RECENT
