"""The model on real stakes: what it allows, and that Z3 reads it the same way."""

import subprocess
import sys
from contextlib import suppress
from fractions import Fraction
from itertools import product
from pathlib import Path
from random import Random

import pytest
import z3

from tests.protocol.proof.concrete import Height, IllegalStepError
from tests.protocol.proof.invariant import invariant
from tests.protocol.proof.mistakes import (
    HALF_OF_X,
    X_IN_0,
    ForgetsItsPrecommit,
    begin,
    height_for,
    play,
    y_in,
)
from tests.protocol.proof.model import ACTIONS, BLOCK, FACTS, RECORD_SORTS, REPORT, VALIDATOR, VIEW, Rule
from tests.protocol.proof.symbolic import After, Small, State, check

VIEWS, BLOCKS = 4, "XY"
VOIDED = f"{HALF_OF_X}; {begin('bc', 1)}; c prevote 1 Y; {begin('ac', 2)}"
VOIDED_BY_THE_OTHER_VIEW = (
    f"{HALF_OF_X}; {begin('bc', 1)}; c prevote 1 Y; {begin('bc', 2)}; c prevote 2 X; {begin('ac', 3)}"
)


@pytest.mark.parametrize(
    ("run", "step"),
    [
        (VOIDED, "a prevote 2 Y"),
        (VOIDED_BY_THE_OTHER_VIEW, "a prevote 3 Y"),
        (f"{X_IN_0}; {begin('c', 1)}", "c prevote 1 X; c precommit 1 X; c finalize X"),
        ("a prevote 0 X; a restart", "a prevote 0 Y"),
        (X_IN_0, "a prevote 0 X; a precommit 0 X; a finalize X; a enter 0"),
    ],
    ids=["void", "void by the other view", "a final answer votes", "view 0 is not stored", "repeats"],
)
def test_it_allows(run, step):
    height = play(play(height_for(Rule), run), step)
    assert all(invariant(height.logic, height.state).values())


@pytest.mark.parametrize(
    ("run", "step", "why"),
    [
        (f"{HALF_OF_X}; {begin('ac', 1)}", "c prevote 1 Y", "reports justify"),
        (f"{begin('ab', 1)}; a prevote 1 X", "a prevote 1 Y", "has not prevoted in that view"),
        ("a prevote 0 X", "a precommit 0 X", "a quorum has prevoted"),
        ("a enter 2", "a enter 1", "later than its own"),
        (X_IN_0, "a prevote 0 Y", "has finalized no block"),
    ],
)
def test_it_refuses_and_says_why(run, step, why):
    height = play(height_for(Rule), run)
    with pytest.raises(IllegalStepError, match=why):
        play(height, step)


def test_a_report_must_be_the_stored_record():
    height = play(height_for(Rule), VOIDED_BY_THE_OTHER_VIEW)
    height.report("a", 3, ((0, "X"), (0, "X"), None))
    height.report("c", 3, (None, (2, "X"), 1))
    with pytest.raises(IllegalStepError, match="its stored other_view"):
        height.report("c", 3, (None, (2, "X"), None))


def test_a_sample_needs_no_prevotes_in_view_0_alone():
    height = play(height_for(Rule), "b enter 1")
    height.precommit("a", 0, "X", sampled=True)
    with pytest.raises(IllegalStepError, match="a quorum has prevoted"):
        height.precommit("b", 1, "X", sampled=True)


def test_it_refuses_more_liars_than_the_proof_assumes():
    with pytest.raises(ValueError, match="at most 1/3"):
        Height([1, 1, 1, 1, 1], {0, 1}, Fraction(1, 3))


def test_it_does_not_import_z3():
    program = "import sys, tests.protocol.proof.concrete; sys.exit('z3' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[3], check=False).returncode
        == 0
    )


def candidates(height, validator):
    """Every step that names a small view and block, its own record as a report, and a false report."""
    record = height.state.record(validator)
    values = {VIEW: range(VIEWS), BLOCK: BLOCKS, REPORT: [record, record._replace(other_view=VIEWS - 1)]}
    return [
        (action, chosen)
        for action, sorts in ACTIONS.items()
        for chosen in product(*(values[sort] for sort in sorts))
    ]


def wander(seed, steps):
    """Unequal stakes, and less lying than is allowed. Entering is made rare, so that votes meet."""
    random, height = Random(seed), Height({"a": 3, "b": 2, "c": 2, "liar": 2}, {"liar"}, Fraction(1, 3))
    for _ in range(steps):
        validator = random.choice("abc")
        action, values = random.choice(candidates(height, validator))
        if action == "enter" and values[0] != height.state.record(validator).view + 1:
            continue
        with suppress(IllegalStepError):
            height.take(action, validator, *values)
    return height


def test_the_invariant_holds_wherever_random_steps_lead():
    heights = [wander(seed, 400) for seed in range(20)]
    assert all(all(invariant(height.logic, height.state).values()) for height in heights)
    assert any(fact[1] == "final" for height in heights for fact in height.state.facts)


def pinned(logic, state, height):
    """That this symbolic state is exactly the concrete one."""
    terms, facts = logic.terms, []
    for name, n in terms[VALIDATOR].items():
        facts += same_record(logic, state.record(n), height.state.record(name))
        for relation, sorts in FACTS.items():
            for values in product(*(terms[sort] for sort in sorts)):
                holds = getattr(state, relation)(n, *as_terms(logic, sorts, values))
                facts.append(holds == getattr(height.state, relation)(name, *values))
    return facts


def as_terms(logic, sorts, values):
    return [logic.terms[sort][value] for sort, value in zip(sorts, values, strict=True)]


def same_record(logic, symbolic, concrete):
    return [
        one == other for one, other in zip(symbolic, as_terms(logic, RECORD_SORTS, concrete), strict=True)
    ]


@pytest.mark.parametrize(
    ("make", "actor"),
    [
        (lambda: play(height_for(Rule), VOIDED), "a"),
        (lambda: play(height_for(Rule), VOIDED_BY_THE_OTHER_VIEW), "c"),
        (lambda: play(height_for(Rule), f"{X_IN_0}; {begin('c', 1)}; c prevote 1 X"), "c"),
        (
            lambda: play(
                height_for(ForgetsItsPrecommit), f"{X_IN_0}; b restart; {begin('bc', 1)}; {y_in(1)}"
            ),
            "b",
        ),
        (lambda: wander(1, 80), "a"),
        (lambda: wander(2, 150), "b"),
    ],
    ids=["void", "other view", "final", "forked", "random", "random and longer"],
)
def test_both_interpretations_agree_on_guards_effects_and_the_invariant(make, actor):
    height = make()
    steps = candidates(height, actor)
    reports = {*height.logic.domains[REPORT], *(values[0] for action, values in steps if action == "report")}
    logic = Small(height, VIEWS, BLOCKS, sorted(reports, key=repr))
    state, n = State(logic), logic.terms[VALIDATOR][actor]
    known = [*logic.world(), *pinned(logic, state, height)]
    for report, term in logic.terms[REPORT].items():
        known += same_record(logic, logic.fields(term), report)
    truths = invariant(height.logic, height.state)
    agreed = [clause == truths[words] for words, clause in invariant(logic, state).items()]
    allowed = {}
    for action, values in steps:
        concrete = getattr(height.rule, action)(actor, *values)
        step = getattr(type(height.rule)(logic, state), action)(n, *as_terms(logic, ACTIONS[action], values))
        agreed += [guard == concrete.guards[words] for words, guard in step.guards.items()]
        agreed += same_record(logic, step.record, concrete.record)
        if all(concrete.guards.values()):
            allowed[action] = values, step
    for action, (values, step) in allowed.items():
        moved = make()
        moved.take(action, actor, *values)
        agreed += pinned(logic, After(state, n, step), moved)
    assert check(*known) == z3.sat
    assert check(*known, z3.Not(z3.And(agreed))) == z3.unsat
