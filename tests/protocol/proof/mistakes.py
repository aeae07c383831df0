"""Mistakes that fork, each as a change to the model, with a run in which it does.

In a run, a, b and c are honest, and a fourth validator with the same stake lies. "ab prevote 0 X" means
that a and then b prevote block X in view 0.
"""

from fractions import Fraction

from tests.protocol.proof.concrete import Height
from tests.protocol.proof.model import VIEW, Rule, Step

X_IN_0 = "ab prevote 0 X; ab precommit 0 X; a finalize X"
X_IN_1 = "ab prevote 1 X; ab precommit 1 X; a finalize X"
HALF_OF_X = "ab prevote 0 X; a precommit 0 X"


def begin(who, view):
    return f"{who} enter {view}; {who} report {view}"


def y_in(view):
    return f"bc prevote {view} Y; bc precommit {view} Y; c finalize Y"


def height_for(rule, honest="abc"):
    return Height(dict.fromkeys([*honest, "liar"], 1), {"liar"}, Fraction(1, 3), rule)


def play(height, run):
    for line in run.split(";"):
        who, action, *words = line.split()
        for validator in who:
            getattr(height, action)(validator, *(int(word) if word.isdigit() else word for word in words))
    return height


class Mistake(Rule):
    breaks: str
    """The action that no longer keeps the invariant."""
    run: str
    honest = "abc"


class QuorumAtExactlyQ(Mistake):
    breaks, honest = "prevote", "ab"
    run = "a prevote 0 X; a precommit 0 X; a finalize X; b prevote 0 Y; b precommit 0 Y; b finalize Y"

    @staticmethod
    def is_quorum(stake, total, max_faulty):
        return 2 * stake >= (1 + max_faulty) * total


class MoreThanFAtExactlyF(Mistake):
    breaks, honest = "finalize", "ab"
    run = "a finalize X; b finalize Y"

    @staticmethod
    def is_more_than_f(stake, total, max_faulty):
        return stake >= max_faulty * total


class AddsPrecommitsOfDifferentViews(Mistake):
    breaks = "finalize"
    run = (
        f"{HALF_OF_X}; {begin('bc', 1)}; c prevote 1 Y; {begin('ab', 2)}; ab prevote 2 X; b precommit 2 X; "
        f"{begin('ac', 3)}; ac prevote 3 Y; ac precommit 3 Y; c finalize Y; b finalize X"
    )

    def is_decided(self, block):
        return self.logic.quorum(
            lambda m: self.logic.some(VIEW, lambda view: self.state.precommitted(m, view, block))
        )


class VotesInAViewThatItHasLeft(Mistake):
    breaks = "precommit"
    run = f"{HALF_OF_X}; {begin('bc', 1)}; b precommit 0 X; a finalize X; {y_in(1)}"

    def may_vote(self, n, view, block):
        reached = self.logic.no(self.logic.before(self.state.record(n).view, view))
        return super().may_vote(n, view, block) | {"it is in that view": reached}


class ForgetsItsView(Mistake):
    breaks = "restart"
    run = f"{HALF_OF_X}; {begin('bc', 1)}; b restart; b precommit 0 X; a finalize X; b enter 1; {y_in(1)}"

    def restart(self, n):
        return Step({}, self.state.record(n)._replace(view=self.logic.zero))


class ReportsBeforeItsViewIsSynced(Mistake):
    breaks = "report"
    run = f"b report 1; {X_IN_0}; b enter 1; {begin('c', 1)}; {y_in(1)}"

    def report(self, n, report):
        step = super().report(n, report)
        del step.guards["the report has its stored view"]
        return step


class ForgetsItsPrecommit(Mistake):
    breaks = "restart"
    run = f"{X_IN_0}; b restart; {begin('bc', 1)}; {y_in(1)}"

    def restart(self, n):
        return Step({}, self.with_precommit(self.state.record(n), self.logic.zero, self.logic.nothing))


class TellsAPrecommitThatIsNotSynced(Mistake):
    breaks = "precommit"
    run = f"{X_IN_0}; {begin('bc', 1)}; {y_in(1)}"

    def with_precommit(self, record, view, block):
        return record


class ReportsAnOlderPrecommit(Mistake):
    breaks = "precommit"
    run = f"ab prevote 0 Y; b precommit 0 Y; {begin('abc', 1)}; {X_IN_1}; {begin('bc', 2)}; {y_in(2)}"

    def with_precommit(self, record, view, block):
        first, choose = record.precommit_block == self.logic.nothing, self.logic.choose
        return super().with_precommit(
            record, choose(first, view, record.precommit_view), choose(first, block, record.precommit_block)
        )


class PrevotesWithoutReports(Mistake):
    breaks = "prevote"
    run = f"{X_IN_0}; bc enter 1; {y_in(1)}"

    def justified(self, view, block):
        return True


class TakesAReportOfAnEarlierView(Mistake):
    breaks = "prevote"
    run = f"{begin('abc', 1)}; {X_IN_1}; bc enter 2; {y_in(2)}"

    def is_for(self, said, view):
        return self.logic.no(self.logic.before(view, said.view))


class FinalReportAllowsAnyBlock(Mistake):
    breaks = "prevote"
    run = f"{X_IN_0}; {begin('bc', 1)}; {y_in(1)}"

    def final_report_allows(self, m, block):
        return self.is_final(m)


class VoidsByPrevotesOfTheSameView(Mistake):
    breaks = "prevote"
    run = f"{begin('abc', 1)}; c prevote 1 Y; {X_IN_1}; {begin('bc', 2)}; {y_in(2)}"

    def is_later(self, view, since):
        return self.logic.all(view != self.logic.zero, self.logic.no(self.logic.before(view, since)))


class OtherViewIsThePreviousPrevotes(Mistake):
    breaks = "prevote"
    run = (
        f"{X_IN_0}; {begin('bc', 1)}; c prevote 1 X; "
        f"{begin('bc', 2)}; c prevote 2 X; {begin('bc', 3)}; {y_in(3)}"
    )

    def other_view(self, record, block):
        return record.prevote_view


class PrecommitsTwiceInAView(Mistake):
    breaks = "precommit"
    run = f"{X_IN_0}; b restart; {y_in(0)}"

    def is_unspent(self, record, view):
        return True


MISTAKES = Mistake.__subclasses__()
