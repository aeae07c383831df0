"""What `demo` plays: every built-in rule against dissent, and then against the splitter."""

from dataclasses import dataclass

from snowray.design.lockstep.engine import Progress, thread_count
from snowray.design.lockstep.lab import Job, against_dissent, experiments_for
from snowray.design.lockstep.results import Result
from snowray.design.lockstep.scenario import Scenario
from snowray.finality.rules import RULES
from snowray.finality.rules.base import RuleOptions

DISSENT_LEVELS = (0.0, 0.05, 0.1, 0.15, 0.2, 0.25)
_ATTACKER = 0.3


@dataclass(frozen=True)
class Comparison:
    results: list[Result]
    """Each rule at each of `DISSENT_LEVELS`, up to the first at which it stalls."""
    attacked: list[Result]


def compare_rules(progress: Progress) -> Comparison:
    usual, threads = RuleOptions(), thread_count()
    curve = against_dissent([Job(name, usual, Scenario()) for name in RULES], threads, levels=DISSENT_LEVELS)
    attack = Scenario(adversary="splitter", faulty=_ATTACKER, max_rounds=500)
    attacked = []
    for experiment in experiments_for(Job("ray", RuleOptions(max_faulty=_ATTACKER), attack), list(RULES)):
        attacked.append(experiment.run(threads=threads))
        progress(len(attacked), len(RULES))
    return Comparison(curve, attacked)
