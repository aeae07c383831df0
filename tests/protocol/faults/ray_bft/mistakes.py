"""Plausible mistakes in `ray-bft`. Those before `never_void` can fork the chain, and the rest stall it."""

import copy
from functools import partial

from msgspec.structs import replace

from snowray.protocol import host
from snowray.protocol.agreement.ray_bft import ballot
from snowray.protocol.agreement.ray_bft.ballot import Ballot, Kind, Tally
from snowray.protocol.agreement.ray_bft.decision import Decision
from snowray.protocol.agreement.ray_bft.leading import Leading
from snowray.protocol.agreement.ray_bft.messages import MAX_VIEW, Answer, Vote, report_text
from snowray.protocol.chain.committee import Committee
from snowray.protocol.machine import Machine
from tests.protocol.faults.mistakes import around, mistake_in
from tests.protocol.faults.ray_async import mistakes as shared
from tests.protocol.faults.ray_bft import scripts
from tests.protocol.faults.ray_bft.judge import BftJudge
from tests.protocol.faults.ray_bft.lies import OTHER_CHAIN

mistake = partial(mistake_in, "ray-bft")
UNJUSTIFIED = "prevoted with no lead whose reports justify"
UNDECIDED = "finalized without the evidence"
LEFT_VIEW = "may precommit .* only if it is in that view"
STALL = "no progress in 100 calm slots"


@mistake("precommitted without the evidence", scripts.a_liar_with_exactly_a_third_tries_everything)
def take_exactly_q_for_a_quorum(patch):
    @around(patch, Committee, "__init__")
    def _(true, self, *given):
        true(self, *given)
        self.thresholds = self.thresholds._replace(moving=self.thresholds.moving - 1)


def with_f_as_more_than_f(committee):
    other = copy.copy(committee)
    other.faulty_stake -= 1
    return other


@mistake(UNDECIDED, scripts.a_liar_with_exactly_a_third_tries_everything)
def finalize_on_the_word_of_exactly_f(patch):
    @around(patch, Tally, "decided")
    def _(true, self):
        faulty = self.committee.faulty_stake
        return true(self) or next((one for one, stake in self.final_stake.items() if stake >= faulty), None)


@mistake(UNJUSTIFIED, scripts.a_liar_with_exactly_a_third_tries_everything)
def void_on_the_word_of_exactly_f(patch):
    around(patch, ballot, "allowance")(lambda true, one, reports: true(with_f_as_more_than_f(one), reports))


@mistake(UNDECIDED, scripts.precommits_in_two_views)
def add_up_precommits_from_different_views(patch):
    @around(patch, Tally, "support")
    def _(true, self, votes, vote):
        others = (stake for one, stake in votes.stake.items() if one != vote and one.block == vote.block)
        return true(self, votes, vote) + (sum(others) if votes is self.precommits else 0)


@mistake(LEFT_VIEW, scripts.a_quorum_of_prevotes_comes_after_its_view)
def precommit_in_a_view_that_it_has_left(patch):
    @around(patch, Ballot, "to_precommit")
    def _(true, self):
        for vote in self.tally.with_quorum(self.tally.prevotes):
            if vote.view < self.view and self.promise.precommit is None:
                self._store(replace(self.promise, precommit=vote))
        return true(self)


def forget_on_restart(patch, **forgotten):
    around(patch, Ballot, "restore")(
        lambda true, self, now, kept: true(self, now, replace(kept, **forgotten))
    )


@mistake(LEFT_VIEW, scripts.a_quorum_of_prevotes_comes_after_its_view)
def forget_the_view_on_restart(patch):
    forget_on_restart(patch, view=0)


@mistake("reported before its view was synced")
def report_before_the_view_is_synced(patch):
    @around(patch, Ballot, "enter")
    def _(true, self):
        unsynced, entered = self.unsynced, true(self)
        self.unsynced = unsynced
        return entered


@mistake("without its last precommit|report has its stored precommit", scripts.a_restart_after_a_precommit)
def forget_a_precommit_on_restart(patch):
    forget_on_restart(patch, precommit=None)


@mistake("told a precommit before it was synced")
def tell_a_precommit_before_it_is_synced(patch):
    class Hasty:
        def __init__(self, node):
            self.node = node

        def step(self, now, events):
            output = self.node.step(now, events)
            self.node.send([pair for pair in output.send if type(pair[1]) is Answer and pair[1].precommit])
            return output

    around(patch, host, "carry_out")(lambda true, stepper, *rest: true(Hasty(stepper), *rest))


def report_instead(patch, changes):
    @around(patch, Ballot, "report")
    def _(true, self):
        promise, self.promise = self.promise, replace(self.promise, **changes(self))
        report, self.promise = true(self), promise
        return report


@mistake("report has its stored precommit_view", scripts.a_second_precommit_and_then_a_report)
def report_an_older_precommit(patch):
    def first_reported(self):
        self.first = getattr(self, "first", None) or self.promise.precommit
        return {"precommit": self.first}

    report_instead(patch, first_reported)


@mistake(UNJUSTIFIED)
def prevote_without_checking_the_reports(patch):
    patch.setattr(ballot, "justify", lambda *_: True)


@mistake(UNJUSTIFIED, scripts.leads_with_reports_that_must_not_count)
def take_a_report_from_an_earlier_view(patch):
    @around(patch, ballot, "is_true")
    def _(true, committee, height, view, report, verify):
        return true(committee, height, min(view, report.view), report, verify)


@mistake(UNJUSTIFIED, scripts.leads_with_reports_that_must_not_count)
def take_a_report_from_another_height(patch):
    @around(patch, ballot, "is_true")
    def _(true, committee, height, view, report, verify):
        return true(committee, report.height, view, report, verify)


@mistake(UNJUSTIFIED, scripts.leads_with_reports_that_must_not_count)
def take_a_report_from_another_chain(patch):
    @around(patch, ballot, "is_true")
    def _(true, committee, height, view, report, verify):
        elsewhere = verify(report.key, report.signature, report_text(OTHER_CHAIN, committee.number, report))
        return true(committee, height, view, report, lambda *given: elsewhere or verify(*given))


@mistake(UNJUSTIFIED, scripts.leads_with_reports_that_must_not_count)
def count_a_signer_twice(patch):
    @around(patch, ballot, "justify")
    def _(true, committee, height, vote, reports, verify):
        free, bound = ballot.allowance(committee, reports)
        are_true = all(ballot.is_true(committee, height, vote.view, one, verify) for one in reports)
        return are_true and committee.can_move(free + bound.get(vote.block, 0))


@mistake(UNJUSTIFIED, scripts.rival_prevotes_in_the_view_of_a_precommit)
def void_a_precommit_by_prevotes_in_its_own_view(patch):
    around(patch, ballot, "shows_against")(lambda true, one, vote: true(one, Vote(vote.view - 1, vote.block)))


@mistake("stored a false other_view", scripts.prevotes_in_three_views)
def report_the_previous_prevote_though_it_was_for_the_same_block(patch):
    @around(patch, Ballot, "cast_prevote")
    def _(true, self, now, block):
        previous = self.promise.prevote
        true(self, now, block)
        self.promise = replace(self.promise, other=previous.view if previous else 0)


@mistake(UNDECIDED, scripts.a_precommit_comes_after_the_draws)
def count_a_precommit_that_may_have_come_after_the_draws(patch):
    @around(patch, Ballot, "_count_draws")
    def _(true, self, now, member, answer, *subject):
        return true(self, now, member, replace(answer, precommit_age=2**40), *subject)


@mistake(UNDECIDED, scripts.a_bad_sample_lies_between_two_good_ones)
def leave_a_bad_sample_out_of_a_run(patch):
    @around(patch, ballot, "least_shortfall")
    def _(true, samples, share):
        return min(1, true([one for one in samples if one[1] > share * one[0]], share))


@mistake("voted while recovering")
def vote_while_recovering(patch):
    @around(patch, Machine, "_begin")
    def _(true, self, *given, **named):
        recovery, self._recovery = self._recovery, None
        true(self, *given, **named)
        self._recovery = recovery


mistake("answered the question of height while recovering")(
    shared.answer_the_question_of_height_while_recovering
)
mistake(shared.TOO_SOON)(shared.recover_one_height_early)


@mistake("only if it has not precommitted in that view", scripts.a_twin_block_after_restarts)
def precommit_twice_in_a_view(patch):
    """It needs a second quorum of prevotes, so the judge must let that mistake pass."""
    prevote_again_in_view_0_after_a_restart(patch)
    patch.setattr(BftJudge, "_check_first_prevote", lambda *_: None)

    @around(patch, Ballot, "to_precommit")
    def _(true, self):
        votes = self.tally.with_quorum(self.tally.prevotes)
        return next(
            (one.block for one in votes if one.view == self.view and one != self.promise.precommit), None
        )


@mistake("an age from before its precommit was synced")
def count_the_age_of_a_precommit_from_the_prevote(patch):
    @around(patch, Ballot, "synced")
    def _(true, self, now):
        true(self, self._voted_at.get(Kind.PREVOTE, now))


@mistake(STALL, scripts.two_precommits_for_different_blocks)
def never_void(patch):
    patch.setattr(ballot, "shows_against", lambda *_: False)


@mistake("report has its stored other_view", scripts.prevotes_in_three_views)
def report_only_the_last_prevote(patch):
    report_instead(patch, lambda _: {"other": 0})


@mistake(STALL, scripts.the_liar_helps_one_to_finalize_and_withdraws)
def count_no_final_answer_as_a_vote(patch):
    patch.setattr(Tally, "support", lambda self, votes, vote: votes.stake.get(vote, 0))


@mistake("entered view 1, which no quorum wants", scripts.the_liar_helps_one_to_finalize_and_withdraws)
def count_a_final_answer_as_wanting_every_view(patch):
    @around(patch, Decision, "on_answer")
    def _(true, self, now, member, answer):
        return true(self, now, member, replace(answer, wants=MAX_VIEW) if answer.final else answer)


@mistake("prevoted twice in view 0", scripts.a_twin_block_after_restarts)
def prevote_again_in_view_0_after_a_restart(patch):
    patch.setattr(
        Ballot, "may_prevote", property(lambda self: not self.prevote or self.prevote.view != self.view)
    )


@mistake(STALL, scripts.three_of_four_restart_on_an_idle_chain)
def start_the_first_timer_only_at_its_own_prevote(patch):
    @around(patch, Decision, "_has_had_its_time")
    def _(true, self, now):
        return (self.ballot.view or self.prevoted_at is not None or self._is_hopeless()) and true(self, now)


@mistake("no progress in view 1", scripts.a_lead_comes_before_its_view)
def drop_a_lead_that_comes_before_its_view(patch):
    @around(patch, Leading, "on_lead")
    def _(true, self, lead):
        if lead.view == self._ballot.view:
            true(self, lead)


@mistake(STALL, scripts.links_slower_than_the_first_time_outs)
def give_every_view_the_same_time(patch):
    patch.setattr(Decision, "_view_time", lambda self: 2 * self._turn())


def reported_to(leading):
    return [one.precommit.block for one in leading._gathered.values() if one.precommit]


@mistake(STALL, scripts.the_liar_reports_a_block_that_nobody_has)
def choose_a_block_that_it_does_not_have(patch):
    @around(patch, Leading, "_lead")
    def _(true, self, now):
        if all(block in self._slate.candidates.blocks for block in reported_to(self)):
            true(self, now)


@mistake("led a block that has a transaction that", scripts.the_liar_reports_a_block_that_everyone_refuses)
def choose_a_block_that_it_would_refuse(patch):
    @around(patch, Leading, "_publish")
    def _(true, self, hashed, reports):
        true(
            self,
            next(filter(None, map(self._slate.candidates.blocks.get, reported_to(self))), hashed),
            reports,
        )


@mistake(STALL, scripts.a_needed_validator_refuses_a_precommitted_block)
def ask_the_application_though_more_than_f_have_prevoted(patch):
    @around(patch, Decision, "_would_prevote")
    def _(true, self, now, hashed, reports):
        return hashed.hash in self.slate.candidates.accepted and true(self, now, hashed, reports)


@mistake(STALL, scripts.a_prevoter_restarts_and_refuses_a_precommitted_block)
def ask_the_application_again_after_a_restart(patch):
    @around(patch, Decision, "restore")
    def _(true, self, now, undecided):
        true(self, now, undecided)
        self._voted.clear()


@mistake("its application or its clock has not passed")
def prevote_whatever_the_time_of_a_block(patch):
    patch.setattr(Decision, "_is_timely", lambda *_: True)
