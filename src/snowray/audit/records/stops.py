"""When and why a chain sent no polls."""

from collections import Counter
from dataclasses import dataclass, field

from snowray.audit.records.logs import NoPoll
from snowray.render.content import FindingBlock, Severity
from snowray.render.numbers import percent_down

_MAX_REASONS = 20
_TOO_LITTLE_CONNECTED = "insufficient connected stake"
TOO_LITTLE_WEIGHT = "insufficient number of validators"


@dataclass
class Stops:
    """A chain's refusals to poll, over the whole of a log."""

    dropped: Counter[str] = field(default_factory=Counter)
    """Queries that were never sent, by the node's reason."""
    last: NoPoll | None = None
    since: str | None = None
    """When the latest unbroken run of them began."""
    ongoing: bool = False
    """Whether the log shows no poll, accepted block or restart after the last."""
    restarted: bool = False
    """Whether a restart is all that the log shows after the last."""

    def add(self, event: NoPoll) -> None:
        if not self.ongoing:
            self.since = event.time
        self.last, self.ongoing, self.restarted = event, True, False
        if not event.shut_down:
            known = event.reason in self.dropped or len(self.dropped) < _MAX_REASONS
            self.dropped[event.reason if known else "other"] += 1

    def end(self, *, by_restart: bool = False) -> None:
        self.restarted = by_restart and (self.ongoing or self.restarted)
        self.ongoing = False

    def fields(self) -> dict[str, object]:
        stopped = None
        if self.ongoing and (last := self.last):
            times = {"since": self.since, "last": last.time}
            stopped = {"reason": last.reason, **times, "connected_stake": last.connected}
        return {"stopped": stopped, "dropped_queries": dict(self.dropped)}

    def sentence(self, chain: str) -> str:
        """Empty if the chain never refused to poll."""
        if self.last is None:
            return ""
        why, _ = _explain(self.last)
        if self.ongoing:
            return f"{chain}: the node has stopped polling, because {why}."
        after = "It was then restarted, and the log shows no poll since" if self.restarted else "It resumed"
        return f"{chain}: the node stopped polling for a time, because {why}. {after}."

    def finding(self, chain: str) -> FindingBlock | None:
        if (last := self.last) is None:
            return None
        why, action = _explain(last)
        when = f" from {self.since} to {last.time}" if self.since and last.time != self.since else ""
        when = when or (f" at {last.time}" if last.time else "")
        evidence = f"The node sent no polls{when}, because {why}."
        if dropped := self.dropped.total():
            evidence += (
                f" In all, the log shows {dropped:,} dropped {'query' if dropped == 1 else 'queries'}."
            )
        if not self.ongoing:
            return FindingBlock(Severity.WARNING, f"{chain}: polling was interrupted", evidence, action)
        evidence += " The log shows no poll after that."
        if not last.shut_down and last.reason != _TOO_LITTLE_CONNECTED:
            evidence += " At the default log level it would show none, so check that this time is recent."
        return FindingBlock(Severity.SERIOUS, f"{chain}: polling has stopped", evidence, action)


def _explain(event: NoPoll) -> tuple[str, str]:
    """The cause, as a clause, and what to do."""
    if event.shut_down:
        return f"the chain shut down on an error ({event.reason})", "Fix that error, and restart the node."
    if event.reason == _TOO_LITTLE_CONNECTED:
        share = "too little" if event.connected is None else f"only {percent_down(event.connected)}"
        return (
            f"{share} of the stake is connected",
            "A node polls only while it is connected to alphaConfidence/k of the stake, which is 75% at the "
            "stock parameters. Its reply to /ext/health lists the validators to bring back.",
        )
    if event.reason == TOO_LITTLE_WEIGHT:
        return (
            f"the validators' total weight is below k{'' if event.k is None else f' = {event.k:,}'}",
            "A poll draws k units of weight, however many validators hold them. Raise the weights, or lower "
            "k with snowray tune.",
        )
    return f"it drops its queries ({event.reason})", "Read the node's log around that time."
