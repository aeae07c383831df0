"""A file of polls, replayed from its first line to its result."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Literal

from snowray.design.baselines import changed_k_notes
from snowray.design.flags import Flags, rule_options
from snowray.design.plugins import blaming, load_rule
from snowray.design.replay import report as shown
from snowray.design.replay.decisions import Replay, ReplayedDecision
from snowray.design.replay.polls import read_polls
from snowray.design.replay.watcher import Watcher
from snowray.finality.certificate import Certificate
from snowray.finality.estimator import Bound
from snowray.inputs.validator_set import ValidatorSet
from snowray.render.content import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class PollReplay:
    """What `replay --json` prints for a file of polls. The figures are those after the last poll."""

    source: Literal["polls"] = "polls"
    rule: str
    k: int
    polls: int
    estimate: float
    upper_bound: float
    beta_star: int | None
    bound: Bound
    delta: float
    certificate: Certificate | None
    least_k: int | None
    notes: list[str]
    decisions: list[ReplayedDecision] = field(repr=False)
    _replay: Replay = field(repr=False, compare=False)
    _report: Report = field(repr=False, compare=False)

    @property
    def refused(self) -> bool:
        """Whether the rule needs a certificate and this k has none."""
        return self._replay.refusal is not None

    def figure(self) -> "Figure":
        """Dissent, its estimate, its upper bound and β*, by poll."""
        with blaming(self.rule):
            return shown.replay_figure(self._replay, self.rule)

    def fields(self) -> dict[str, object]:
        """The object that `--json` prints."""
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return public | {"certificate": asdict(self.certificate) if self.certificate else None}

    def report(self) -> Report:
        return self._report


def replay_polls(
    source: str,
    lines: Iterator[str],
    validators: ValidatorSet,
    watcher: Watcher,
    *,
    rule: str,
    bound: Bound | None,
    delta: float | None,
    flags: Flags,
) -> PollReplay:
    rule_class = load_rule(rule)
    polls = read_polls(source, flags.get("k"), lines)
    first = next(polls)
    options = rule_options(validators, {**flags, "k": first.k})
    notes = [*validators.notes, *changed_k_notes([(rule, first.k)] if flags.get("k") else [])]
    with blaming(rule):
        run = Replay(
            rule_class, options, watcher.ended, bound=bound, delta=delta, keep_history=watcher.wants_figure
        )
        status = partial(shown.status_line, run)
        try:
            for poll in chain([first], polls):
                final = run.record(poll)
                watcher.polled(status)
                if final:
                    watcher.finalized(final)
        except KeyboardInterrupt:
            if not watcher.ends_on_interrupt:
                raise
        run.close()
        reading = run.reading()
        return PollReplay(
            rule=rule,
            k=run.rule.k,
            **reading._asdict(),
            bound=run.bound,
            delta=run.delta,
            certificate=run.rule.certificate,
            least_k=run.refusal.least_k if run.refusal else None,
            notes=[*([shown.refusal(run)] if run.refusal else []), *notes],
            decisions=watcher.decisions,
            _replay=run,
            _report=shown.replay_report(run, reading, rule, notes),
        )
