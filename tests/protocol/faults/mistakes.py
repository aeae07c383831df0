"""Mistakes that are put in on purpose. Each is a function that patches one into the protocol."""

import re
from typing import NamedTuple

from pytest import MonkeyPatch

from tests.protocol.faults.world import play

MISTAKES = {}
SEEDS = 3000


class Mistake(NamedTuple):
    rule: str
    put_in: object
    report: str
    """A pattern for the violation, so that a mistake is not caught for another reason."""
    inside: bool
    """Whether only the witness of `ray-async` can see it."""
    script: object
    """The schedule that shows it, if random runs seldom do."""

    def catching_seed(self, likely):
        """The likely seed only saves time. If a change has moved it, the others are searched."""
        with MonkeyPatch.context() as patch:
            self.put_in(patch)
            failures = ((seed, self.failure(seed)) for seed in (likely, *range(SEEDS)))
            return next((seed for seed, failure in failures if re.search(self.report, failure or "")), None)

    def failure(self, seed):
        return play(seed, self.rule, inside=self.inside).failure


def mistake_in(rule, report, script=None, *, inside=False):
    def listed(put_in):
        MISTAKES[f"{rule}: {put_in.__name__}"] = Mistake(rule, put_in, report, inside, script)
        return put_in

    return listed


def around(patch, owner, name):
    """Replaces a method with the decorated function, whose first argument is the true method."""
    true = getattr(owner, name)
    return lambda mistaken: patch.setattr(
        owner, name, lambda *given, **named: mistaken(true, *given, **named)
    )
