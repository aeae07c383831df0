"""One height of `ray-bft`: the steps that an honest validator may take, each written once.

The rule is written over a logic that has two interpretations. `symbolic.py` hands it to Z3, and `concrete.py`
evaluates it on real runs. A logic offers:

    all, any, no, implies, choose    connectives; `all` and `any` also take functions, to be evaluated lazily
    before, zero, nothing            the strict order of views, the first view, and the absence of a block
    some, every                      quantifiers over VALIDATOR, VIEW, BLOCK or REPORT
    quorum, more_than_f              whether the liars and the honest who pass a test have that much stake
    some_choice                      a quantifier over a view, a block and one quorum, all at once
    fields                           a report's `Record`

Liars have no state, and count toward every threshold, because they may have said anything to anyone. Facts
are never withdrawn and nobody has to act on one, so a message may be lost, repeated or arbitrarily late. A
time-out may fire at any moment, so entering a view needs no reason.

A state offers each honest validator's stored `record`, and the FACTS about what it has done.
"""

from typing import Any, NamedTuple

VALIDATOR, VIEW, BLOCK, REPORT = "Validator", "View", "Block", "Report"
FACTS = {"prevoted": (VIEW, BLOCK), "precommitted": (VIEW, BLOCK), "reported": (REPORT,), "final": (BLOCK,)}
"""What each relation takes after the validator."""
ACTIONS = {
    "enter": (VIEW,),
    "prevote": (VIEW, BLOCK),
    "precommit": (VIEW, BLOCK),
    "precommit_on_sample": (BLOCK,),
    "report": (REPORT,),
    "finalize": (BLOCK,),
    "restart": (),
}
"""What each action takes after the validator."""


class Record(NamedTuple):
    """What a validator stores, and what its report says. An absent vote has view 0 and no block."""

    view: Any
    precommit_view: Any
    precommit_block: Any
    prevote_view: Any
    prevote_block: Any
    other_view: Any
    """The latest view in which it prevoted a block other than `prevote_block`."""


RECORD_SORTS = Record(VIEW, VIEW, BLOCK, VIEW, BLOCK, VIEW)


class Step(NamedTuple):
    guards: dict[str, Any]
    """Each condition, under the words that say what it asks."""
    record: Record
    """The validator's record afterwards."""
    fact: tuple | None = None
    """The relation that becomes true of it, and that relation's other arguments."""


def blank(logic):
    return Record(logic.zero, logic.zero, logic.nothing, logic.zero, logic.nothing, logic.zero)


class Rule:
    """The actions that are open in one state. `mistakes.py` overrides its parts, one at a time."""

    def __init__(self, logic, state):
        self.logic, self.state = logic, state

    @staticmethod
    def is_quorum(stake, total, max_faulty):
        return 2 * stake > (1 + max_faulty) * total

    @staticmethod
    def is_more_than_f(stake, total, max_faulty):
        return stake > max_faulty * total

    def enter(self, n, view):
        record = self.state.record(n)
        return Step(
            {"the view is later than its own": self.logic.before(record.view, view)},
            record._replace(view=view),
        )

    def prevote(self, n, view, block):
        """A prevote in view 0 is not stored, so after a restart it may be followed by another."""
        logic, record = self.logic, self.state.record(n)
        first = view == logic.zero
        guards = self.may_vote(n, view, block) | {
            "it has not prevoted in that view": logic.any(first, logic.before(record.prevote_view, view)),
            "reports justify the block": logic.any(first, lambda: self.justified(view, block)),
        }
        voted = record._replace(
            prevote_view=view, prevote_block=block, other_view=self.other_view(record, block)
        )
        stored = Record(*(logic.choose(first, old, new) for old, new in zip(record, voted, strict=True)))
        return Step(guards, stored, ("prevoted", view, block))

    def other_view(self, record, block):
        return self.logic.choose(record.prevote_block == block, record.other_view, record.prevote_view)

    def precommit(self, n, view, block):
        logic, state = self.logic, self.state
        step = self.precommit_unprompted(n, view, block)
        prevoted = logic.quorum(lambda m: logic.any(state.prevoted(m, view, block), state.final(m, block)))
        return step._replace(guards=step.guards | {"a quorum has prevoted the block in that view": prevoted})

    def precommit_on_sample(self, n, block):
        """The sample may err, so safety must hold whatever a validator precommits in view 0."""
        return self.precommit_unprompted(n, self.logic.zero, block)

    def precommit_unprompted(self, n, view, block):
        record = self.state.record(n)
        guards = self.may_vote(n, view, block) | {
            "it has not precommitted in that view": self.is_unspent(record, view)
        }
        return Step(guards, self.with_precommit(record, view, block), ("precommitted", view, block))

    def is_unspent(self, record, view):
        logic = self.logic
        return logic.any(record.precommit_block == logic.nothing, logic.before(record.precommit_view, view))

    def with_precommit(self, record, view, block):
        return record._replace(precommit_view=view, precommit_block=block)

    def report(self, n, report):
        """It may report any number of times in a view, before or after its votes there."""
        record, said = self.state.record(n), self.logic.fields(report)
        guards = {
            f"the report has its stored {name}": one == other
            for name, one, other in zip(Record._fields, said, record, strict=True)
        }
        return Step(guards, record, ("reported", report))

    def finalize(self, n, block):
        logic, state = self.logic, self.state
        told = logic.more_than_f(lambda m: state.final(m, block))
        guards = {
            "it has finalized no block": logic.no(self.is_final(n)),
            "a quorum has precommitted the block in one view, or more than f have it as final": logic.any(
                told, lambda: self.is_decided(block)
            ),
        }
        return Step(guards, state.record(n), ("final", block))

    def is_decided(self, block):
        logic, state = self.logic, self.state
        return logic.some_choice(
            lambda view, named, quorum: logic.all(
                named == block,
                lambda: quorum(
                    lambda m: logic.any(state.precommitted(m, view, block), state.final(m, block))
                ),
            )
        )

    def restart(self, n):
        """The record is on disk, and the model keeps nothing else."""
        return Step({}, self.state.record(n))

    def may_vote(self, n, view, block):
        return {
            "it is in that view": self.state.record(n).view == view,
            "it has finalized no block": self.logic.no(self.is_final(n)),
            "the vote names a block": block != self.logic.nothing,
        }

    def is_final(self, n):
        return self.logic.some(BLOCK, lambda block: self.state.final(n, block))

    def justified(self, view, block):
        logic = self.logic
        return logic.quorum(
            lambda m: logic.any(
                self.final_report_allows(m, block),
                lambda: self.has_report(m, view, lambda said: self.allows(said, view, block)),
            )
        )

    def final_report_allows(self, m, block):
        return self.state.final(m, block)

    def allows(self, said, view, block):
        return self.logic.any(
            said.precommit_block == self.logic.nothing,
            said.precommit_block == block,
            lambda: self.is_void(view, said.precommit_view, said.precommit_block),
        )

    def is_void(self, view, since, block):
        """Whether reports for `view` void a precommit for `block` in the view `since`."""
        logic = self.logic

        def shows_another(said):
            latest = logic.choose(said.prevote_block == block, said.other_view, said.prevote_view)
            return self.is_later(latest, since)

        return logic.more_than_f(
            lambda m: logic.any(
                logic.some(BLOCK, lambda other: logic.all(other != block, self.state.final(m, other))),
                lambda: self.has_report(m, view, shows_another),
            )
        )

    def is_later(self, view, since):
        return self.logic.before(since, view)

    def has_report(self, m, view, test):
        logic = self.logic
        return logic.some(
            REPORT,
            lambda report: logic.all(
                self.state.reported(m, report),
                lambda: self.is_for(logic.fields(report), view),
                lambda: test(logic.fields(report)),
            ),
        )

    def is_for(self, said, view):
        return said.view == view
