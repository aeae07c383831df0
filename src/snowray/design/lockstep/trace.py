"""One trial round by round: where the stake stood, and what one validator's estimator made of it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from snowray.design.lockstep.kernel.chance import Floats
from snowray.design.lockstep.kernel.world import Lineup
from snowray.finality.estimator import Bound
from snowray.finality.parameters import FORECAST_DELTA
from snowray.finality.rules.base import Rule
from snowray.finality.rules.ray_paper import RayPaper

# A bound costs a millisecond, and a plot has no room for more.
_MOST_POINTS = 600


@dataclass(frozen=True)
class Trace:
    rule: str
    trial: int
    red: Floats
    final_red: Floats
    final_blue: Floats
    """Shares of honest stake at the start, and after each round of all the decisions."""
    polls: Floats
    """The watched validator's polls, from 1 after warm-up, to which the arrays below belong."""
    dissent: Floats
    estimate: Floats
    bound: Floats
    forecast: Floats
    """β* at the bound, and infinite where the rule would wait."""
    method: Bound
    lossy: bool
    """Replies were lost at random, which no bound on dissent allows for."""


def read_trace(name: str, trial: int, rows: Any, lineup: Lineup, rule: Rule, lossy: bool) -> Trace:
    """Feed the watched validator's polls to a new `rule`'s estimator."""
    paper = rule if isinstance(rule, RayPaper) else None
    method: Bound = "normal" if paper else "chernoff"
    polled = rows[rows.agree >= 0]
    agreeing = np.maximum(polled.agree, polled.against) if paper else polled.agree
    warm_up = int(np.count_nonzero(polled.decision == 0))
    every = math.ceil((len(polled) - warm_up) / _MOST_POINTS)
    points = []
    for poll, agree in enumerate(agreeing.tolist(), start=1 - warm_up):
        rule.estimator.update(agree)
        if poll > 0 and (poll - 1) % every == 0:
            bound = rule.estimator.upper_bound(paper.delta if paper else FORECAST_DELTA, method=method)
            forecast = rule.forecast(bound) or math.inf
            points.append((poll, 1 - agree / rule.k, rule.estimator.estimate, bound, forecast))
    played = rows[rows.decision > 0]
    start = lineup.stakes[: lineup.reds].sum()
    red, final_red, final_blue = (
        np.concatenate([[first], column]) / lineup.honest_stake
        for first, column in ((start, played.red), (0, played.final_red), (0, played.final_blue))
    )
    polls, dissent, estimate, bounds, forecasts = np.array(points, dtype=np.float64).T
    return Trace(
        name, trial, red, final_red, final_blue, polls, dissent, estimate, bounds, forecasts, method, lossy
    )
