"""What a simulated network goes through. The flags of `simulate`, and keys of a sweep's plan."""

from dataclasses import dataclass
from typing import Literal

from snowray.errors import InputError
from snowray.finality.parameters import MAX_VALIDATORS, check_count, check_share

MAX_TRIALS = 100_000_000
MAX_ROUNDS = 1_000_000
MAX_DECISIONS = 100_000


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """The conditions of a run.

    Parameters
    ----------
    adversary
        offline (the default), contrarian, balancer, splitter, or your own as FILE.py:Name.
    faulty
        The adversary's share of stake. Default: max-faulty if an adversary is named, else 0.
    faulty_set
        How the faulty validators are chosen.
    faulty_id
        A faulty validator, by id, in place of a share. Repeat it for more.
    split
        The share of honest stake that starts on red. Default: 1, but 0.5 for balancer; splitter searches.
    targets
        How many validators splitter says red to. Default: it searches.
    loss
        The chance that a reply is lost.
    decisions
        Decisions in each trial, with the estimator carried on. Default: 1, or enough to show the changes.
    step_at
        The faulty vote along until this decision.
    burst_every
        The faulty vote along, but for a burst in every so many decisions.
    burst_length
        The decisions in a burst. Default: 1.
    trials
        Independent runs of the whole network.
    max_rounds
        A validator that is not final after this many rounds is undecided.
    seed
        One seed gives the same results on any number of threads or workers.
    """

    adversary: str | None = None
    faulty: float | None = None
    faulty_set: Literal["random", "largest"] = "random"
    faulty_id: tuple[str, ...] = ()
    split: float | None = None
    targets: int | None = None
    loss: float = 0.0
    decisions: int | None = None
    step_at: int | None = None
    burst_every: int | None = None
    burst_length: int | None = None
    trials: int = 100
    max_rounds: int = 5000
    seed: int = 0

    def check(self) -> None:
        check_share("loss", self.loss)
        if self.faulty_set not in ("random", "largest"):
            raise InputError(f"faulty-set must be random or largest, not {self.faulty_set!r}")
        if self.faulty is not None:
            check_share("faulty", self.faulty, below=1)
        if self.split is not None:
            check_share("split", self.split)
        for name, value, low, high in (
            ("trials", self.trials, 1, MAX_TRIALS),
            ("max-rounds", self.max_rounds, 1, MAX_ROUNDS),
            ("seed", self.seed, 0, 2**64 - 1),
            ("targets", self.targets, 1, MAX_VALIDATORS),
            ("burst-every", self.burst_every, 1, MAX_DECISIONS),
            ("burst-length", self.burst_length, 1, self.burst_every or MAX_DECISIONS),
            ("decisions", self.decisions, 1, MAX_DECISIONS),
            ("step-at", self.step_at, 1, self.decisions or MAX_DECISIONS),
        ):
            if value is not None:
                check_count(name, value, low, high)
        if self.faulty_id and (self.faulty is not None or self.faulty_set != "random"):
            raise InputError("faulty-id names the faulty validators, so leave out faulty and faulty-set")
        if self.burst_length is not None and self.burst_every is None:
            raise InputError("burst-length needs burst-every")
        if self.schedule[0] > self.series:
            raise InputError(f"the first burst would come at decision {self.schedule[0]}: raise decisions")

    @property
    def schedule(self) -> tuple[int, int, int]:
        """The first decision under attack (0 is the warm-up), and the period and length of attacks."""
        if self.burst_every is None:
            return self.step_at or 0, 1, 1
        length = self.burst_length or 1
        return self.step_at or self.burst_every - length + 1, self.burst_every, length

    @property
    def series(self) -> int:
        """The decisions in a trial."""
        first, every, _ = self.schedule
        if self.decisions is not None:
            return self.decisions
        return max(1, 2 * first) if self.burst_every is None else first + 3 * every - 1

    def faulty_share(self, max_faulty: float) -> float:
        if self.faulty is not None:
            return self.faulty
        return max_faulty if self.adversary or self.schedule[0] else 0.0
