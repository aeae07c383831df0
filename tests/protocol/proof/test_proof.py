"""The invariant holds at the start, every step keeps it, and it rules out a fork. Mistakes break it."""

from fractions import Fraction
from itertools import combinations, product
from random import Random

import pytest
import z3

from tests.protocol.proof.concrete import Height, IllegalStepError
from tests.protocol.proof.invariant import invariant, no_fork
from tests.protocol.proof.mistakes import MISTAKES, height_for, play
from tests.protocol.proof.model import ACTIONS, VALIDATOR, Rule
from tests.protocol.proof.symbolic import Small, Start, State, Symbolic, any_step, check

each_mistake = pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: mistake.__name__)


def test_the_invariant_holds_at_the_start():
    logic = Symbolic()
    assert check(*logic.axioms(), z3.Not(z3.And(*invariant(logic, Start(logic)).values()))) == z3.unsat


@pytest.mark.parametrize("action", ACTIONS)
def test_every_step_keeps_the_invariant(action):
    logic = Symbolic()
    known, after = any_step(logic, Rule, action)
    known += logic.axioms()
    for words, clause in invariant(logic, after).items():
        assert check(*known, z3.Not(clause)) == z3.unsat, words


def test_the_invariant_rules_out_a_fork():
    logic = Symbolic()
    state = State(logic)
    assert (
        check(*logic.axioms(), *invariant(logic, state).values(), z3.Not(no_fork(logic, state))) == z3.unsat
    )


def small_step(rule, action, honest="abc"):
    logic = Small(height_for(rule, honest), views=3, blocks="XY", reports=range(3))
    known, after = any_step(logic, rule, action)
    return logic, [*logic.world(), *known], after


@pytest.mark.parametrize("action", ACTIONS)
def test_the_axioms_and_the_invariant_leave_room_for_every_step(action):
    """Otherwise it would be kept for want of any state to keep it in."""
    logic, known, _ = small_step(Rule, action)
    someone_is_final = logic.some(VALIDATOR, Rule(logic, State(logic)).is_final)
    assert check(*logic.axioms(), *known, someone_is_final) == z3.sat


@pytest.mark.parametrize(
    "max_faulty", [Fraction(0), Fraction(1, 5), Fraction(1, 3), Fraction(49, 100)], ids=str
)
def test_real_stakes_are_as_the_proof_assumes(max_faulty):
    random = Random(1)
    groups = [set(group) for size in range(7) for group in combinations(range(6), size)]
    for stakes in [[1] * 6, *([random.randint(1, 4) for _ in range(6)] for _ in range(4))]:
        for liars in (group for group in groups if sum(stakes[n] for n in group) <= max_faulty * sum(stakes)):
            logic = Height(stakes, liars, max_faulty).logic
            quorums = [group for group in groups if not group & liars and logic.quorum(group.__contains__)]
            assert quorums and all(one & other for one, other in product(quorums, quorums))
            assert not logic.more_than_f(lambda _: False)


@each_mistake
def test_a_mistake_has_a_counterexample_to_the_proof(mistake):
    logic, known, after = small_step(mistake, mistake.breaks, mistake.honest)
    assert check(*known, z3.Not(z3.And(*invariant(logic, after).values()))) == z3.sat


@each_mistake
def test_a_mistake_forks_in_a_run_that_the_rule_refuses(mistake):
    height = play(height_for(mistake, mistake.honest), mistake.run)
    assert not no_fork(height.logic, height.state)
    with pytest.raises(IllegalStepError):
        play(height_for(Rule, mistake.honest), mistake.run)


@pytest.mark.parametrize("action", sorted({mistake.breaks for mistake in MISTAKES}))
def test_the_same_search_finds_no_counterexample_without_the_mistake(action):
    logic, known, after = small_step(Rule, action)
    assert check(*known, z3.Not(z3.And(*invariant(logic, after).values()))) == z3.unsat
