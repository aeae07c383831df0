"""The model on real stakes, in plain Python, to check that a run takes only steps that the proof covers."""

from fractions import Fraction
from itertools import product

from tests.protocol.proof.model import BLOCK, FACTS, REPORT, VALIDATOR, VIEW, Record, Rule, blank


class IllegalStepError(AssertionError):
    """An honest validator did what the model does not allow."""


class Concrete:
    """The logic. Its quantifiers range over the honest validators, and over whatever the run has named."""

    zero, nothing = 0, None

    def __init__(self, stakes, liars, max_faulty, rule):
        self.stakes, self._rule = stakes, rule
        self.domains = {VALIDATOR: stakes.keys() - liars, VIEW: {0}, BLOCK: {None}, REPORT: set()}
        self._lying = sum(stakes[liar] for liar in liars)
        self._terms = sum(stakes.values()), max_faulty

    @staticmethod
    def all(*parts):
        return all(part() if callable(part) else part for part in parts)

    @staticmethod
    def any(*parts):
        return any(part() if callable(part) else part for part in parts)

    @staticmethod
    def no(claim):
        return not claim

    @staticmethod
    def implies(premise, conclusion):
        return not premise or conclusion

    @staticmethod
    def choose(test, if_true, if_false):
        return if_true if test else if_false

    @staticmethod
    def before(one, other):
        return one < other

    @staticmethod
    def fields(report):
        return report

    def some(self, sort, test):
        return any(map(test, self.domains[sort]))

    def every(self, sorts, test):
        return all(test(*values) for values in product(*(self.domains[sort] for sort in sorts)))

    def some_choice(self, test):
        return any(
            test(view, block, self.quorum) for view in self.domains[VIEW] for block in self.domains[BLOCK]
        )

    def quorum(self, test):
        return self._rule.is_quorum(self._stake(test), *self._terms)

    def more_than_f(self, test):
        return self._rule.is_more_than_f(self._stake(test), *self._terms)

    def _stake(self, test):
        return self._lying + sum(self.stakes[n] for n in self.domains[VALIDATOR] if test(n))


class State:
    def __init__(self, logic):
        self.records = dict.fromkeys(logic.domains[VALIDATOR], blank(logic))
        self.facts = set()
        self.record = self.records.__getitem__
        for name in FACTS:
            setattr(self, name, lambda n, *values, name=name: (n, name, *values) in self.facts)


class Height:
    """One height. Tell it each step of each honest validator, in the order in which they took effect.

    A step that the model does not allow raises `IllegalStepError`, and changes nothing. Repeating a vote, a
    report or the present view is no step, and nor is what a liar does. Blocks are any hashable values.
    """

    def __init__(self, stakes, liars, max_faulty, rule=Rule):
        """`stakes` is a mapping from validators, or a sequence if they are numbered from 0."""
        stakes = dict(stakes if hasattr(stakes, "keys") else enumerate(stakes))
        self.liars, self.max_faulty = frozenset(liars) & stakes.keys(), Fraction(str(max_faulty))
        if sum(stakes[liar] for liar in self.liars) > self.max_faulty * sum(stakes.values()):
            raise ValueError(f"the proof assumes that at most {max_faulty} of the stake lies")
        self.logic = Concrete(stakes, self.liars, self.max_faulty, rule)
        self.state = State(self.logic)
        self.rule = rule(self.logic, self.state)

    def enter(self, validator, view):
        if validator not in self.liars and view != self.state.record(validator).view:
            self.take("enter", validator, view)

    def prevote(self, validator, view, block):
        self._tell("prevote", validator, view, block, fact="prevoted")

    def precommit(self, validator, view, block, *, sampled=False):
        """With `sampled`, a precommit in view 0 needs no quorum of prevotes."""
        if not (sampled and view == 0):
            self._tell("precommit", validator, view, block, fact="precommitted")
        elif not self.state.precommitted(validator, view, block):
            self._tell("precommit_on_sample", validator, block)

    def report(self, validator, view, fields=None):
        """`fields` is (precommit, prevote, other_view), where a vote is (view, block) or None.

        A prevote in view 0 is the same as none. Without `fields`, it reports the record that the model has.
        """
        if validator in self.liars:
            return
        said = self.state.record(validator)._replace(view=view)
        if fields is not None:
            precommit, prevote, other_view = fields
            stored_prevote = prevote if prevote and prevote[0] else (0, None)
            said = Record(view, *(precommit or (0, None)), *stored_prevote, other_view or 0)
        self._tell("report", validator, said, fact="reported")

    def finalize(self, validator, block):
        self._tell("finalize", validator, block, fact="final")

    def restart(self, validator):
        self._tell("restart", validator)

    def _tell(self, action, validator, *values, fact=None):
        if validator not in self.liars and (validator, fact, *values) not in self.state.facts:
            self.take(action, validator, *values)

    def take(self, action, validator, *values):
        """One of the model's ACTIONS, with no allowance for repeats."""
        step = getattr(self.rule, action)(validator, *values)
        if unmet := [words for words, holds in step.guards.items() if not holds]:
            raise IllegalStepError(
                f"validator {validator!r} may {action} {values!r} only if {', and '.join(unmet)}. "
                f"It has {self.state.record(validator)}"
            )
        self.state.records[validator] = step.record
        self.logic.domains[VIEW].add(step.record.view)
        if step.fact:
            self.state.facts.add((validator, *step.fact))
            for sort, value in zip(FACTS[step.fact[0]], step.fact[1:], strict=True):
                self.logic.domains[sort].add(value)
