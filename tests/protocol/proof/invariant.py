"""What holds in every state that the model can reach, and why that rules out a fork.

A block is *chosen* in a view when a quorum has precommitted it there. It is *choosable* there while a quorum
has done so or still could. A block that stops being choosable never becomes so again, which is what lets a
claim about all later views be kept step by step.
"""

from tests.protocol.proof.model import BLOCK, REPORT, VALIDATOR, VIEW


def no_fork(logic, state):
    return logic.every(
        (VALIDATOR, BLOCK, VALIDATOR, BLOCK),
        lambda n, one, m, other: logic.implies(
            logic.all(state.final(n, one), state.final(m, other)), one == other
        ),
    )


def invariant(logic, state):
    """Each clause, under the words that say what it claims."""
    return _of_records(logic, state) | _of_reports(logic, state) | _of_choice(logic, state)


def _is_true(logic, state, n, said):
    """The votes that a record or a report names were cast."""
    return logic.all(
        logic.implies(
            said.precommit_block != logic.nothing,
            state.precommitted(n, said.precommit_view, said.precommit_block),
        ),
        logic.implies(
            said.prevote_view != logic.zero, state.prevoted(n, said.prevote_view, said.prevote_block)
        ),
        logic.implies(
            said.other_view != logic.zero,
            logic.some(
                BLOCK,
                lambda other: logic.all(
                    other != said.prevote_block, state.prevoted(n, said.other_view, other)
                ),
            ),
        ),
    )


def _covers(logic, said, view):
    """It names a precommit in this view or a later one."""
    return logic.all(said.precommit_block != logic.nothing, logic.no(logic.before(said.precommit_view, view)))


def _of_records(logic, state):
    return {
        "a record is true": logic.every((VALIDATOR,), lambda n: _is_true(logic, state, n, state.record(n))),
        "a record has the last precommit, and a view that is no earlier": logic.every(
            (VALIDATOR, VIEW, BLOCK),
            lambda n, view, block: logic.implies(
                state.precommitted(n, view, block),
                logic.all(
                    _covers(logic, state.record(n), view), logic.no(logic.before(state.record(n).view, view))
                ),
            ),
        ),
        "a validator precommits once in a view": logic.every(
            (VALIDATOR, VIEW, BLOCK, BLOCK),
            lambda n, view, one, other: logic.implies(
                logic.all(state.precommitted(n, view, one), state.precommitted(n, view, other)), one == other
            ),
        ),
    }


def _of_reports(logic, state):
    def of_each(claim):
        return logic.every(
            (VALIDATOR, REPORT),
            lambda n, report: logic.implies(state.reported(n, report), claim(n, logic.fields(report))),
        )

    def hides_nothing(n, said):
        return logic.every(
            (VIEW, BLOCK),
            lambda view, block: logic.implies(
                logic.all(state.precommitted(n, view, block), logic.before(view, said.view)),
                _covers(logic, said, view),
            ),
        )

    return {
        "a report is true": of_each(lambda n, said: _is_true(logic, state, n, said)),
        "a report is for a view that was entered": of_each(
            lambda n, said: logic.no(logic.before(state.record(n).view, said.view))
        ),
        "a report hides no precommit of an earlier view": of_each(hides_nothing),
    }


def _of_choice(logic, state):
    def could_precommit(n, view):
        spent = logic.some(
            BLOCK, lambda block: logic.any(state.precommitted(n, view, block), state.final(n, block))
        )
        return logic.no(logic.any(logic.before(view, state.record(n).view), spent))

    def binds_later(voted):
        def is_defied(view, block, quorum):
            defies = logic.no(
                logic.every(
                    (VALIDATOR, VIEW, BLOCK),
                    lambda n, later, other: logic.implies(
                        logic.all(voted(n, later, other), logic.before(view, later)), other == block
                    ),
                )
            )
            choosable = quorum(
                lambda n: logic.any(state.precommitted(n, view, block), could_precommit(n, view))
            )
            return logic.all(choosable, defies)

        return logic.no(logic.some_choice(is_defied))

    def is_chosen_and_alone_final(view, block, quorum):
        return logic.all(
            quorum(lambda n: state.precommitted(n, view, block)),
            logic.every(
                (VALIDATOR, BLOCK), lambda n, other: logic.implies(state.final(n, other), other == block)
            ),
        )

    return {
        "while a block is choosable, prevotes in later views are for it": binds_later(state.prevoted),
        "while a block is choosable, precommits in later views are for it": binds_later(state.precommitted),
        "all final answers are for one block, which was chosen": logic.any(
            logic.every((VALIDATOR, BLOCK), lambda n, block: logic.no(state.final(n, block))),
            logic.some_choice(is_chosen_and_alone_final),
        ),
    }
