"""The splitter's search for a start and a set of targets that fork this rule on these stakes."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from snowray.design.lockstep.engine import Contest, Progress, play_trials
from snowray.design.lockstep.kernel import world
from snowray.design.lockstep.kernel.world import Lineup
from snowray.design.lockstep.parties import Parties
from snowray.design.lockstep.scenario import Scenario
from snowray.errors import InputError

# Red's share of all stake at the start, and the targets' share of red's holders. The first wins a tie.
_RED_STAKES = (0.46, 0.48, 0.44, 0.495, 0.42, 0.52, 0.39, 0.56, 0.35, 0.3, 0.62, 0.2, 0.1)
_TARGET_SHARES = (0.2, 0.08, 0.4, 0.02, 0.7, 1.0)
# Each heat takes the best so many plans, and plays each for so many trials.
_HEATS = ((len(_RED_STAKES) * len(_TARGET_SHARES), 4), (16, 16), (4, 96))
_PILOT_ROUNDS = 200
_PILOT_VALIDATORS = 1000
# Where every poll is slow: a user's rule, or lost replies.
_SLOW_PILOT_VALIDATORS = 40


@dataclass(frozen=True)
class _Plan:
    split: float
    target_share: float

    def arrange(self, parties: Parties) -> Lineup:
        lineup = parties.arrange(self.split)
        return lineup._replace(targets=min(lineup.reds, max(1, round(self.target_share * lineup.reds))))


def plan_attack(contest: Contest, parties: Parties, progress: Progress) -> Lineup:
    """Search for what the scenario leaves open. The pilots have their own seed, so they bias no result."""
    return _best(contest, parties, open_plans(contest.scenario, parties), progress).arrange(parties)


def open_plans(scenario: Scenario, parties: Parties) -> list[_Plan]:
    """Those that fit what the scenario fixes. Raises if none does."""
    unanimous = parties.arrange(1.0)
    honest = unanimous.honest_stake / unanimous.total_stake
    splits = [red / honest for red in _RED_STAKES if red < honest] or [0.5]
    if scenario.split is not None:
        splits = [scenario.split]
    if scenario.targets is None:
        plans = [_Plan(*pair) for pair in product(splits, _TARGET_SHARES)]
    else:
        reds = {split: parties.arrange(split).reds for split in splits}
        plans = [_Plan(split, scenario.targets / n) for split, n in reds.items() if scenario.targets <= n]
        if not plans:
            raise InputError(f"targets start on red, and at most {max(reds.values()):,} validators do")
    return plans


def _best(contest: Contest, parties: Parties, plans: list[_Plan], progress: Progress) -> _Plan:
    scenario = replace(
        contest.scenario,
        seed=contest.scenario.seed ^ 2**63,
        max_rounds=min(contest.scenario.max_rounds, _PILOT_ROUNDS),
        decisions=1,
        step_at=None,
        burst_every=None,
        burst_length=None,
    )
    pilot = replace(contest, scenario=scenario)
    slow = pilot.spec.kind == world.CUSTOM or scenario.loss > 0
    parties = _thinned(parties, _SLOW_PILOT_VALIDATORS if slow else _PILOT_VALIDATORS)
    heats = [(min(len(plans), entrants), trials) for entrants, trials in _HEATS if len(plans) > 1]
    done, total = 0, sum(entrants * trials for entrants, trials in heats)
    for entrants, trials in heats:
        plans, scores = plans[:entrants], {}
        for plan in plans:
            played = play_trials(pilot, plan.arrange(parties), range(done, done + trials))
            # Short of a fork, a start that can end either way is the nearest to one.
            either = min(played.trials_with(world.RED_FINAL), played.trials_with(world.BLUE_FINAL))
            scores[plan] = played.trials_with(world.FORKED), either
            done += trials
            progress(done, total)
        plans = sorted(plans, key=scores.__getitem__, reverse=True)
    return plans[0]


def _thinned(parties: Parties, count: int) -> Parties:
    """Fewer honest validators with the same total. Stakes are merged with their like, so the large stay."""
    if len(parties.honest) <= count:
        return parties
    ranked = np.sort(parties.honest)
    by_count = np.linspace(0, len(ranked), count, endpoint=False).astype(np.int64)
    by_stake = np.searchsorted(np.cumsum(ranked), np.linspace(0, ranked.sum(), count, endpoint=False))
    merged = np.add.reduceat(ranked, np.union1d(by_count, by_stake) if ranked[0] < ranked[-1] else by_count)
    faulty, inactive = (
        stakes.sum(keepdims=True)[: len(stakes)] for stakes in (parties.faulty, parties.inactive)
    )
    return Parties(np.random.default_rng(0).permutation(merged), faulty, inactive)
