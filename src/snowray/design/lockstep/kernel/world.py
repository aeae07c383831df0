"""Everything that the kernel reads and writes. Stakes are whole units here, so that their sums are exact."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from snowray.design.lockstep.adversary import Adversary
from snowray.design.lockstep.kernel.chance import Floats, Ints, Words

Flags = NDArray[np.int8]
Counts = NDArray[np.int64]

# What a validator holds or hears.
BLUE, RED, SILENT = Adversary.BLUE, Adversary.RED, Adversary.SILENT
# Rules and adversaries. For CUSTOM, the kernel returns to Python in each round.
CUSTOM = 0
RAY, RAY_PAPER, STATIC, SNOWFLAKE, SNOWBALL = range(1, 6)
OFFLINE, CONTRARIAN, BALANCER, SPLITTER = range(1, 5)
# Bits of a trial's outcome.
FORKED, UNDECIDED, RED_FINAL, BLUE_FINAL = 1, 2, 4, 8

WARM_UP_POLLS = 50


class Lineup(NamedTuple):
    """Validators are numbered in this order: targets, other red starters, blue starters, faulty, inactive."""

    stakes: Counts
    targets: int
    reds: int
    honest: int
    active: int
    honest_stake: int
    faulty_stake: int
    total_stake: int
    """With the inactive stake, which is drawn and never answers."""


class RuleSpec(NamedTuple):
    """A rule's parameters. Each kind reads its own."""

    kind: int
    k: int
    alpha: int
    eta: float
    counters: int
    """The whole numbers that a validator keeps during a decision."""
    others_matter_below: int
    """With this many agreeing draws or more, the rule does not depend on what the other draws were."""
    support_limit: float = 0.0
    threshold: float = 0.0
    z: float = 0.0
    bits: float = 0.0
    least_thresholds: Floats = np.zeros(0)
    """`ray-paper`: λ at the low end of equal steps of the estimate from 0 to 1."""
    alphas: Counts = np.zeros(0, np.int64)
    betas: Counts = np.zeros(0, np.int64)


class Run(NamedTuple):
    key: np.uint64
    stride: int
    end: int
    """One worker plays every `stride`th trial before `end`."""
    adversary: int
    loss: float
    peers: Words
    """An alias table over the stakes, where replies can be lost."""
    warm_up: int
    decisions: int
    max_rounds: int
    first_attack: int
    attack_every: int
    attack_length: int


class Voters(NamedTuple):
    """The honest validators, by place. Those that still poll come first."""

    number: Ints
    stake: Counts
    value: Flags
    heard: Flags
    """What the faulty answer this validator."""
    agree: Ints
    against: Ints
    final: Flags
    estimate: Floats
    evidence: Floats
    counters: Ints
    value_by_number: Ints


class Tables(NamedTuple):
    """One binomial alias table for each pair of a value held and an answer heard."""

    entries: Words
    chances: Floats
    least: Counts
    weights: Floats
    pending: Ints


class Counters(NamedTuple):
    outcomes: NDArray[np.uint8]
    """By trial, from the run's first."""
    rounds: Counts
    """Validators by the round in which they finalized. The undecided are at 0."""
    trace: Any
    """Rows of `TRACE`, as long as there is room."""


class World(NamedTuple):
    lineup: Lineup
    rule: RuleSpec
    run: Run
    voters: Voters
    tables: Tables
    tally: Counters
    now: Any
    """One record of `NOW`."""


NOW = np.dtype(
    [("key", np.uint64)]
    + [
        (name, np.int64)
        for name in (
            *("trial", "outcome", "decision", "round", "polling", "begun", "awaiting_answers"),
            *("red", "polling_red", "final_red", "final_blue", "polls", "traced"),
        )
    ]
)
"""Decision 0 is the warm-up. `outcome` is the trial's row of `Counters.outcomes`. Stakes are honest ones."""

TRACE = np.dtype(
    [(name, np.int64) for name in ("decision", "round", "red", "final_red", "final_blue", "agree", "against")]
)
"""Stakes after a round, and validator 0's poll in it (−1 once that validator is final)."""
