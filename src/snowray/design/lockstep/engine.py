"""Trials, played on threads. Their tallies are whole numbers, so how they are shared out leaves no mark."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from snowray.design.lockstep.adversary import Adversary
from snowray.design.lockstep.custom import CustomAdversary, CustomRules
from snowray.design.lockstep.kernel import rounds
from snowray.design.lockstep.kernel import world as kernel
from snowray.design.lockstep.kernel.chance import binomial_table_size, table_size
from snowray.design.lockstep.kernel.polls import CASES
from snowray.design.lockstep.kernel.world import (
    Counters,
    Counts,
    Lineup,
    RuleSpec,
    Run,
    Tables,
    Voters,
    World,
)
from snowray.design.lockstep.scenario import Scenario
from snowray.design.lockstep.specs import rule_spec
from snowray.finality.parameters import check_count
from snowray.finality.rules.base import Rule

Progress = Callable[[int, int], None]
"""Told the trials done and their total. It may raise to stop the run."""

# Polls between looks at whether to stop: a small part of a second.
_WORK = 20_000_000
# Threads are added only while their validators fit in this.
_MEMORY_BYTES = 160e6
_MAX_THREADS = 1024
_MAX_TRACE_ROWS = 1_000_000


def quietly(done: int, total: int) -> None:
    """Progress that nobody watches."""


def thread_count(asked: int | None = None) -> int:
    """As many as were asked for, or one for each core."""
    if asked is not None:
        return check_count("threads", asked, 1, _MAX_THREADS)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Contest:
    """A rule against an adversary, which is a built-in one's code or a user's class."""

    rule: Rule
    make_rule: Callable[[], Rule]
    adversary: int | type[Adversary]
    scenario: Scenario

    @cached_property
    def spec(self) -> RuleSpec:
        return rule_spec(self.rule, self.scenario.max_rounds)


@dataclass(frozen=True)
class Played:
    outcomes: NDArray[np.uint8]
    rounds: Counts
    polls: int
    trace: Any

    def trials_with(self, outcome: int) -> int:
        return int(np.count_nonzero(self.outcomes & outcome))


def play_trials(
    contest: Contest,
    lineup: Lineup,
    trials: range,
    *,
    threads: int = 1,
    progress: Progress = quietly,
    traced: bool = False,
) -> Played:
    """Play these trials. `traced` records the rounds of the first, and changes no result."""
    spec, scenario = contest.spec, contest.scenario
    in_python = spec.kind == kernel.CUSTOM or not isinstance(contest.adversary, int)
    fitting = int(_MEMORY_BYTES / (lineup.honest * (40 + 4 * spec.counters)))
    threads = 1 if in_python else max(1, min(threads, len(trials), fitting))
    run = _run(contest, lineup, threads, trials.stop, traced)
    outcomes = np.zeros(len(trials), dtype=np.uint8)
    rows = min(_MAX_TRACE_ROWS, run.warm_up + run.decisions * run.max_rounds) if traced else 0
    worlds = []
    for thread in range(threads):
        tally = Counters(outcomes, np.zeros(scenario.max_rounds + 1, np.int64), _records(rows, kernel.TRACE))
        worlds.append(_world(lineup, spec, run, tally))
        worlds[-1].now.trial, worlds[-1].now.outcome = trials.start + thread, thread

    def report() -> None:
        progress(sum(int(world.now.outcome) // threads for world in worlds), len(trials))

    if threads == 1:
        _drive(contest, worlds[0], report)
    else:
        _drive_together(contest, worlds, report)
    return Played(
        outcomes=outcomes,
        rounds=np.sum([world.tally.rounds for world in worlds], axis=0),
        polls=sum(int(world.now.polls) for world in worlds),
        trace=worlds[0].tally.trace[: worlds[0].now.traced],
    )


def _drive(contest: Contest, world: World, between: Callable[[], None]) -> None:
    rules = CustomRules(contest.make_rule, world)
    adversary = None if isinstance(contest.adversary, int) else CustomAdversary(contest.adversary, world)
    while (status := rounds.play(world, _WORK)) != rounds.DONE:
        if adversary and status == rounds.NEEDS_ANSWERS:
            adversary.answer()
        elif status == rounds.NEEDS_STEP:
            rules.step()
        between()


def _drive_together(contest: Contest, worlds: list[World], report: Callable[[], None]) -> None:
    stopping = threading.Event()

    def stop_if_asked() -> None:
        if stopping.is_set():
            raise CancelledError

    with ThreadPoolExecutor(len(worlds)) as pool:
        try:
            playing = {pool.submit(_drive, contest, world, stop_if_asked) for world in worlds}
            while playing:
                finished, playing = wait(playing, timeout=0.1, return_when=FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                report()
        finally:
            stopping.set()


def _run(contest: Contest, lineup: Lineup, stride: int, end: int, traced: bool) -> Run:
    scenario = contest.scenario
    adversary = contest.adversary if isinstance(contest.adversary, int) else kernel.CUSTOM
    first_attack, attack_every, attack_length = scenario.schedule
    # Warm-up only moves the estimate, and only where there is dissent. Elsewhere it can be skipped.
    attacked = lineup.faulty_stake > 0 and first_attack == 0 and adversary != kernel.SPLITTER
    dissent = attacked or scenario.loss > 0 or lineup.active < len(lineup.stakes)
    estimating = contest.spec.kind in (kernel.RAY, kernel.RAY_PAPER)
    warm = traced or kernel.CUSTOM in (adversary, contest.spec.kind) or (estimating and dissent)
    peers = np.zeros(table_size(len(lineup.stakes)) if scenario.loss else 0, np.uint64)
    if scenario.loss:
        weights = np.zeros(len(peers))
        weights[: len(lineup.stakes)] = lineup.stakes
        rounds.fill_peers(peers, weights, np.zeros(len(peers), np.int32))
    return Run(
        key=np.random.SeedSequence(scenario.seed).generate_state(1, np.uint64)[0],
        stride=stride,
        end=end,
        adversary=adversary,
        loss=float(scenario.loss),
        peers=peers,
        warm_up=kernel.WARM_UP_POLLS if warm else 0,
        decisions=scenario.series,
        max_rounds=scenario.max_rounds,
        first_attack=first_attack,
        attack_every=attack_every,
        attack_length=attack_length,
    )


def _records(count: int, layout: np.dtype[np.void]) -> Any:
    return np.zeros(count, layout).view(np.recarray)


def _world(lineup: Lineup, spec: RuleSpec, run: Run, tally: Counters) -> World:
    honest, size = lineup.honest, binomial_table_size(spec.k)
    voters = Voters(
        number=np.zeros(honest, np.int32),
        stake=np.zeros(honest, np.int64),
        value=np.zeros(honest, np.int8),
        heard=np.zeros(honest, np.int8),
        agree=np.zeros(honest, np.int32),
        against=np.zeros(honest, np.int32),
        final=np.zeros(honest, np.int8),
        estimate=np.zeros(honest),
        evidence=np.zeros(honest),
        counters=np.zeros((spec.counters, honest), np.int32),
        value_by_number=np.zeros(honest if run.loss else 0, np.int32),
    )
    tables = Tables(
        entries=np.zeros(CASES * size, np.uint64),
        chances=np.full(CASES, -1.0),
        least=np.zeros(CASES, np.int64),
        weights=np.zeros(size),
        pending=np.zeros(size, np.int32),
    )
    return World(lineup, spec, run, voters, tables, tally, _records(1, kernel.NOW)[0])
