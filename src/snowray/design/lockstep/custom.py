"""The parts of a round that users' own rules and adversaries play, in Python.

NumPy's records have a method named `round`, so that one field is read by its key.
"""

from collections.abc import Callable

import numpy as np

from snowray.design.lockstep.adversary import Adversary, View
from snowray.design.lockstep.kernel.world import BLUE, RED, SILENT, World
from snowray.errors import InputError
from snowray.finality.rules.base import Rule


class CustomAdversary:
    def __init__(self, make: Callable[[], Adversary], world: World) -> None:
        self._make = make
        self._world = world
        self._trial = -1
        lineup = world.lineup
        self._faulty = lineup.faulty_stake / lineup.total_stake
        self._stakes = lineup.stakes[: lineup.honest] / lineup.total_stake
        self._stakes.flags.writeable = False

    def answer(self) -> None:
        now, voters = self._world.now, self._world.voters
        if now.trial != self._trial:
            self._trial, self._adversary = int(now.trial), self._make()
            self._random = np.random.default_rng([int(self._world.run.key), self._trial])
        polling = voters.number[: now.polling]
        values, final = np.empty_like(voters.value), np.ones(len(voters.value), dtype=np.bool_)
        values[voters.number], final[polling] = voters.value, False
        view = View(
            decision=int(now.decision),
            round=int(now["round"]),
            k=self._world.rule.k,
            faulty=self._faulty,
            stakes=self._stakes,
            values=values,
            final=final,
            random=self._random,
        )
        answers = np.asarray(self._adversary.answer(view))
        if answers.shape not in ((), values.shape) or not np.isin(answers, (BLUE, RED, SILENT)).all():
            raise InputError(
                f"{type(self._adversary).__name__}.answer must return RED, BLUE or SILENT, "
                f"or an array of {len(values)} of them"
            )
        voters.heard[: now.polling] = answers[polling] if answers.shape else answers


class CustomRules:
    """One rule object for each honest validator. In warm-up each starts again whenever it is final."""

    def __init__(self, make: Callable[[], Rule], world: World) -> None:
        self._make = make
        self._world = world
        self._trial = -1

    def step(self) -> None:
        now, voters = self._world.now, self._world.voters
        if now.trial != self._trial:
            self._trial, self._rules = int(now.trial), [self._make() for _ in voters.number]
        polling, opening, warming = int(now.polling), now["round"] == 1, now.decision == 0
        rules = [self._rules[number] for number in voters.number[:polling].tolist()]
        columns = (column[:polling].tolist() for column in (voters.value, voters.agree, voters.against))
        for rule, value, agree, against in zip(rules, *columns, strict=True):
            if opening or (warming and (rule.finalized or rule.preference != value)):
                rule.start(value)
            rule.record_poll({value: agree, 1 - value: against})
        if warming:
            return
        values = [rule.preference for rule in rules]
        if not {BLUE, RED}.issuperset(values):
            raise InputError(f"{type(rules[0]).__name__} must prefer one of the values in its polls")
        voters.value[:polling] = values
        voters.final[:polling] = [bool(rule.finalized) for rule in rules]
