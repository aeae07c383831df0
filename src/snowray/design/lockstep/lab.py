"""One rule in one scenario: set up, played and summed up."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from snowray.design.lockstep.adversary import Adversary
from snowray.design.lockstep.engine import Contest, Played, Progress, play_trials, quietly
from snowray.design.lockstep.kernel import world
from snowray.design.lockstep.kernel.world import Lineup
from snowray.design.lockstep.parties import Parties, Places, choose_parties
from snowray.design.lockstep.results import Result, quantile
from snowray.design.lockstep.scenario import Scenario
from snowray.design.lockstep.splitter import open_plans, plan_attack
from snowray.design.lockstep.trace import Trace, read_trace
from snowray.design.plugins import blaming, is_plugin, load_plugin, load_rule, short_name
from snowray.errors import InputError
from snowray.finality.certificate import Certificate
from snowray.finality.intervals import exact_interval
from snowray.finality.rules.base import RuleOptions

ADVERSARIES = {
    "offline": world.OFFLINE,
    "contrarian": world.CONTRARIAN,
    "balancer": world.BALANCER,
    "splitter": world.SPLITTER,
}
# Loss makes every draw, and a round cannot be interrupted. This many take some seconds.
MAX_LOSSY_DRAWS = 1_000_000_000
_CURVE_LEVELS = tuple(step / 40 for step in range(17))
_CURVE_ROUNDS = 1000
_CURVE_VALIDATOR_TRIALS = 20_000


@dataclass(frozen=True)
class Job:
    """Plain values, so that it can be sent to a worker. A rule or an adversary goes by its name."""

    rule: str
    options: RuleOptions
    scenario: Scenario
    places: Places = field(default_factory=Places)

    @property
    def adversary(self) -> str:
        name = self.scenario.adversary or "offline"
        return name if is_plugin(name) else name.lower()

    def contest(self) -> Contest:
        self.scenario.check()
        if self.scenario.targets is not None and self.adversary != "splitter":
            raise InputError("targets applies only to the splitter")
        adversary: int | type[Adversary]
        if is_plugin(self.adversary):
            adversary = load_plugin(self.adversary, Adversary)  # type: ignore[type-abstract]
        elif self.adversary in ADVERSARIES:
            adversary = ADVERSARIES[self.adversary]
        else:
            known = ", ".join(ADVERSARIES)
            raise InputError(f"there is no adversary named {self.adversary!r}: choose from {known}")
        make_rule = partial(load_rule(self.rule).from_options, self.options)
        with blaming(self.rule):
            return Contest(make_rule(), make_rule, adversary, self.scenario)

    def parties(self) -> Parties:
        self.scenario.check()
        share = self.scenario.faulty_share(float(self.options.max_faulty))
        return choose_parties(self.options.stakes, self.places, self.scenario, share)


class Experiment:
    """A job that is ready to play. Making one raises for whatever can be known to be wrong before a trial."""

    def __init__(self, job: Job, parties: Parties | None = None) -> None:
        """Pass the job's `parties` if they are already chosen."""
        self.job = job
        self._contest = job.contest()
        parties = parties or job.parties()
        if job.adversary == "splitter":
            open_plans(job.scenario, parties)
        if job.scenario.loss and self._contest.rule.k * len(parties.honest) > MAX_LOSSY_DRAWS:
            raise InputError(f"with loss, k times the honest validators may be at most {MAX_LOSSY_DRAWS:,}")
        self._validators: Parties | Lineup = parties

    def run(self, trial: int | None = None, *, threads: int = 1, progress: Progress = quietly) -> Result:
        """Play every trial, or just one of them. Trials are numbered from 1."""
        trials = range(1, self.job.scenario.trials + 1) if trial is None else range(trial, trial + 1)
        lineup = self._lineup(progress)
        with blaming(self.job.rule, self.job.adversary):
            played = play_trials(self._contest, lineup, trials, threads=threads, progress=progress)
        return self._result(played, lineup, trials)

    def trace(self, trial: int) -> Trace:
        """The same trial as `run` plays, round by round."""
        lineup = self._lineup(quietly)
        with blaming(self.job.rule, self.job.adversary):
            played = play_trials(self._contest, lineup, range(trial, trial + 1), traced=True)
            rule, lossy = self._contest.make_rule(), self.job.scenario.loss > 0
            return read_trace(short_name(self.job.rule), trial, played.trace, lineup, rule, lossy)

    def _lineup(self, progress: Progress) -> Lineup:
        """Arranged on first use, because for the splitter that takes a search, which `progress` follows."""
        if isinstance(self._validators, Lineup):
            return self._validators
        if self.job.adversary == "splitter":
            with blaming(self.job.rule):
                self._validators = plan_attack(self._contest, self._validators, progress)
        else:
            usual, split = 0.5 if self.job.adversary == "balancer" else 1.0, self.job.scenario.split
            self._validators = self._validators.arrange(usual if split is None else split)
        return self._validators

    def _result(self, played: Played, lineup: Lineup, trials: range) -> Result:
        certificate = self._contest.rule.certificate
        forks, undecided = played.trials_with(world.FORKED), played.trials_with(world.UNDECIDED)

        faulty = round(lineup.faulty_stake / lineup.total_stake, 8)
        inactive = round(int(lineup.stakes[lineup.active :].sum()) / lineup.total_stake, 8)

        def first(outcome: int) -> int | None:
            return trials[np.argmax(played.outcomes & outcome)] if played.trials_with(outcome) else None

        return Result(
            rule=short_name(self.job.rule),
            k=self._contest.rule.k,
            adversary=short_name(self.job.adversary),
            faulty_stake=faulty,
            inactive_stake=inactive,
            dissent=round(1 - (1 - self.job.scenario.loss) * lineup.honest_stake / lineup.total_stake, 8),
            split=round(int(lineup.stakes[: lineup.reds].sum()) / lineup.honest_stake, 8),
            targets=lineup.targets,
            decisions=self.job.scenario.series,
            trials=len(trials),
            forks=forks,
            fork_interval=exact_interval(forks, len(trials)),
            undecided=undecided,
            undecided_interval=exact_interval(undecided, len(trials)),
            undecided_validators=int(played.rounds[0]),
            median_rounds=quantile(played.rounds, 50),
            p99_rounds=quantile(played.rounds, 99),
            polls=played.polls,
            first_fork=first(world.FORKED),
            first_undecided=first(world.UNDECIDED),
            support_limit=certificate.support_limit if certificate else None,
            threshold=certificate.threshold if certificate else None,
            uncovered=_uncovered(certificate, faulty, inactive, self.job.scenario) if certificate else None,
        )


def experiments_for(job: Job, rules: Sequence[str]) -> list[Experiment]:
    """The job under each of these rules. The faulty are chosen once, and are the same for all."""
    parties = job.parties()
    return [Experiment(replace(job, rule=rule), parties) for rule in rules]


def _uncovered(certificate: Certificate, faulty: float, inactive: float, scenario: Scenario) -> str | None:
    timely = certificate.model == "timely"
    # The shares come rounded to eight places, so a sixth of the stake must not count as more than 1/6.
    most = round(certificate.max_faulty, 8)
    if faulty > most:
        return "the faulty stake is above max-faulty"
    if timely and round(faulty + inactive, 8) > most:
        return "the faulty and inactive stake is above max-faulty"
    if timely and scenario.loss:
        return "the timely model assumes that no honest reply is lost, as any-delay does not"
    return None


def against_dissent(
    jobs: Sequence[Job], threads: int, progress: Progress = quietly, levels: Sequence[float] = _CURVE_LEVELS
) -> list[Result]:
    """Each job's rule from a unanimous start with these shares of stake offline, in a few trials each."""
    results = []
    for job in jobs:
        size = job.options.stakes if isinstance(job.options.stakes, int) else len(job.options.stakes)
        trials = 1 if is_plugin(job.rule) else -(-_CURVE_VALIDATOR_TRIALS // size)
        for level in levels:
            scenario = Scenario(faulty=level, trials=trials, max_rounds=_CURVE_ROUNDS, seed=job.scenario.seed)
            results.append(Experiment(replace(job, scenario=scenario)).run(threads=threads))
            progress(len(results), len(jobs) * len(levels))
            if results[-1].median_rounds is None:
                break
    return results
