"""A rule object, as the parameters that the kernel runs it with."""

import numpy as np

from snowray.design.lockstep.kernel import world
from snowray.design.lockstep.kernel.chance import Floats
from snowray.design.lockstep.kernel.world import RuleSpec
from snowray.finality.bounds import normal_bound
from snowray.finality.rules.base import Rule
from snowray.finality.rules.ray import Ray
from snowray.finality.rules.ray_paper import RayPaper, paper_threshold
from snowray.finality.rules.snowball import Snowball
from snowray.finality.rules.snowflake import Snowflake
from snowray.finality.rules.snowflake_plus import SnowflakePlus
from snowray.finality.rules.static import Static

_THRESHOLD_STEPS = 512


def rule_spec(rule: Rule, max_rounds: int) -> RuleSpec:
    """A subclass may change anything, so only the built-in classes themselves are compiled."""
    k, alpha = rule.k, int(rule.alpha)
    custom = RuleSpec(world.CUSTOM, k, alpha, rule.estimator.eta, counters=0, others_matter_below=k + 1)
    spec = custom._replace(others_matter_below=k - alpha + 1)
    if type(rule) is Ray:
        limit, threshold = rule.certificate.support_limit, rule.certificate.threshold
        return spec._replace(kind=world.RAY, counters=1, support_limit=limit, threshold=float(threshold))
    if type(rule) is RayPaper:
        return spec._replace(
            kind=world.RAY_PAPER,
            counters=2,
            others_matter_below=(k + 1) // 2,
            z=rule.z,
            bits=float(rule.bits),
            least_thresholds=_least_thresholds(rule),
        )
    if type(rule) is Static:
        return spec._replace(kind=world.STATIC, counters=2, betas=np.array([rule.beta]))
    if isinstance(rule, Snowflake) and type(rule) in (Snowflake, SnowflakePlus, Snowball):
        exits = np.array([pair for pair in rule.exits if pair[1] <= max_rounds], np.int64).reshape(-1, 2)
        kind, more = (world.SNOWBALL, 3) if type(rule) is Snowball else (world.SNOWFLAKE, 0)
        alphas, betas = exits[:, 0].copy(), exits[:, 1].copy()
        return spec._replace(kind=kind, counters=len(exits) + more, alphas=alphas, betas=betas)
    return custom


def _least_thresholds(rule: RayPaper) -> Floats:
    """λ rises with the estimate, so its value at the start of a step is a floor for the whole step."""
    steps = np.arange(_THRESHOLD_STEPS + 1) / _THRESHOLD_STEPS
    bounds = [normal_bound(estimate, rule.k, rule.estimator.eta, rule.z) for estimate in steps.tolist()]
    return np.array([paper_threshold(b, rule.k, rule.alpha, rule.bits) * (1 - 1e-9) for b in bounds])
