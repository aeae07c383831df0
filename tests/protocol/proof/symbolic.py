"""The model in Z3, with uninterpreted sorts, so that what is proven holds at any size and for any stakes."""

from functools import partial
from itertools import combinations, count, product

import z3

from tests.protocol.proof.invariant import invariant
from tests.protocol.proof.model import (
    ACTIONS,
    BLOCK,
    FACTS,
    RECORD_SORTS,
    REPORT,
    VALIDATOR,
    VIEW,
    Record,
    blank,
)

QUORUM, CHOICE = "Quorum", "Choice"
TIME_OUT_MS = 120_000
"""A true claim takes well under a second, and a false one may never be settled."""


def _evaluated(parts):
    return [part() if callable(part) else part for part in parts]


class Symbolic:
    """The logic. The sort VALIDATOR holds the honest alone, and a quorum stands for its honest members."""

    no, implies, choose = map(staticmethod, (z3.Not, z3.Implies, z3.If))

    def __init__(self, sorts=None):
        names = VALIDATOR, VIEW, BLOCK, REPORT, QUORUM, CHOICE
        self.sorts = sorts or {name: z3.DeclareSort(name) for name in names}
        self._numbers = count()
        self.zero, self.nothing = self.fresh(VIEW), self.fresh(BLOCK)
        self.before = self.relation("before", VIEW, VIEW)
        self.member = self.relation("member", VALIDATOR, QUORUM)
        self.fields = self.record_of(REPORT)

    def fresh(self, sort):
        return z3.Const(f"{sort}{next(self._numbers)}", self.sorts[sort])

    def relation(self, name, *sorts):
        return z3.Function(name, *(self.sorts[sort] for sort in sorts), z3.BoolSort())

    def record_of(self, owner):
        functions = [
            z3.Function(f"{owner}.{name}", self.sorts[owner], self.sorts[sort])
            for name, sort in RECORD_SORTS._asdict().items()
        ]
        return lambda term: Record(*(function(term) for function in functions))

    def all(self, *parts):
        return z3.And(_evaluated(parts))

    def any(self, *parts):
        return z3.Or(_evaluated(parts))

    def some(self, sort, test):
        value = self.fresh(sort)
        return z3.Exists([value], test(value))

    def every(self, sorts, test):
        values = [self.fresh(sort) for sort in sorts]
        return z3.ForAll(values, test(*values))

    def quorum(self, test):
        return self.some(QUORUM, lambda group: self._all_in(group, test))

    def more_than_f(self, test):
        """The proof uses only that one of them is honest."""
        return self.some(VALIDATOR, test)

    def some_choice(self, test):
        """The triples are a sort of their own, which no function returns, so Z3 has few of them to try."""
        view, block, group = (
            z3.Function(f"{CHOICE}.{sort}", self.sorts[CHOICE], self.sorts[sort])
            for sort in (VIEW, BLOCK, QUORUM)
        )
        return self.some(CHOICE, lambda one: test(view(one), block(one), partial(self._all_in, group(one))))

    def _all_in(self, group, test):
        return self.every((VALIDATOR,), lambda n: z3.Implies(self.member(n, group), test(n)))

    def axioms(self):
        """Views are in a total order from zero, and any two quorums share an honest validator."""
        before, member = self.before, self.member
        return [
            self.every((VIEW,), lambda u: z3.And(z3.Not(before(u, u)), z3.Not(before(u, self.zero)))),
            self.every((VIEW, VIEW), lambda u, v: z3.Or(before(u, v), u == v, before(v, u))),
            self.every(
                (VIEW,) * 3, lambda u, v, w: z3.Implies(z3.And(before(u, v), before(v, w)), before(u, w))
            ),
            self.every(
                (QUORUM, QUORUM),
                lambda one, other: self.some(VALIDATOR, lambda n: z3.And(member(n, one), member(n, other))),
            ),
        ]


class State:
    """Any state at all."""

    def __init__(self, logic):
        self.record = logic.record_of(VALIDATOR)
        for name, sorts in FACTS.items():
            setattr(self, name, logic.relation(name, VALIDATOR, *sorts))


class Start:
    def __init__(self, logic):
        self.record = lambda _: blank(logic)
        for name in FACTS:
            setattr(self, name, lambda *_: z3.BoolVal(False))


class After:
    """The state once `actor` has taken a step."""

    def __init__(self, state, actor, step):
        vars(self).update(vars(state))
        self.record = lambda n: Record(
            *(z3.If(n == actor, new, old) for new, old in zip(step.record, state.record(n), strict=True))
        )
        if step.fact:
            name, *added = step.fact

            def holds(*values):
                is_new = z3.And([one == other for one, other in zip(values, (actor, *added), strict=True)])
                return z3.Or(getattr(state, name)(*values), is_new)

            setattr(self, name, holds)


def any_step(logic, rule, action):
    """What is known before any step of this kind from a state of the invariant, and the state after it."""
    state, actor = State(logic), logic.fresh(VALIDATOR)
    step = getattr(rule(logic, state), action)(actor, *map(logic.fresh, ACTIONS[action]))
    return [*invariant(logic, state).values(), *step.guards.values()], After(state, actor, step)


def check(*claims):
    """z3.sat, z3.unsat, or z3.unknown if time ran out."""
    solver = z3.SimpleSolver()
    solver.set(timeout=TIME_OUT_MS)
    solver.add(*claims)
    return solver.check()


def _least(groups):
    return [one for one in groups if not any(other < one for other in groups)]


class Small(Symbolic):
    """The same logic in one finite world, whose quorums are computed from a `Height`'s stakes.

    Its quantifiers are written out, so Z3 always answers, and a model that it finds is a real one.
    """

    _worlds = count()

    def __init__(self, height, views, blocks, reports):
        concrete, honest = height.logic, sorted(height.logic.domains[VALIDATOR])
        groups = [frozenset(group) for size in range(len(honest) + 1) for group in combinations(honest, size)]
        values = {VALIDATOR: honest, VIEW: range(views), BLOCK: [None, *blocks], REPORT: reports}
        values[QUORUM] = _least([group for group in groups if concrete.quorum(group.__contains__)])
        self._over_f = _least([group for group in groups if concrete.more_than_f(group.__contains__)])
        world, sorts, self.terms = next(self._worlds), {}, {}
        for sort, elements in values.items():
            name = f"{sort}.{world}"
            sorts[sort], terms = z3.EnumSort(name, [f"{name}.{i}" for i in range(len(elements))])
            self.terms[sort] = dict(zip(elements, terms, strict=True))
        super().__init__(sorts)
        self.zero, self.nothing = self.terms[VIEW][0], self.terms[BLOCK][None]

    def some(self, sort, test):
        return z3.Or(self._instances((sort,), test))

    def every(self, sorts, test):
        return z3.And(self._instances(sorts, test))

    def _instances(self, sorts, test):
        values = [self.fresh(sort) for sort in sorts]
        claim = test(*values)
        cases = product(*(self.terms[sort].values() for sort in sorts))
        return [z3.substitute(claim, *zip(values, case, strict=True)) for case in cases]

    def more_than_f(self, test):
        passes = {name: test(n) for name, n in self.terms[VALIDATOR].items()}
        return z3.Or([z3.And([passes[name] for name in sorted(group)]) for group in self._over_f])

    def some_choice(self, test):
        return self.some(VIEW, lambda view: self.some(BLOCK, lambda block: test(view, block, self.quorum)))

    def world(self):
        """Stands in for the axioms: the order of these views, and the members of these quorums."""
        views = self.terms[VIEW].items()
        facts = [self.before(one, other) == (u < v) for u, one in views for v, other in views]
        for group, term in self.terms[QUORUM].items():
            facts += [self.member(n, term) == (name in group) for name, n in self.terms[VALIDATOR].items()]
        return facts
