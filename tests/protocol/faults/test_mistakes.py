"""Each mistake, put in on purpose, fails the fault runs for the reason that it should."""

import re

import pytest

from tests.protocol.faults.mistakes import MISTAKES
from tests.protocol.faults.world import play

SEEDS = 1000
# These only save time. If a change moves them, the other seeds are searched.
LIKELY_SEEDS = {
    "trust_an_age_as_if_clocks_ran_alike": 91,
    "keep_the_number_when_holding_again": 11,
    "keep_the_age_when_holding_again": 11,
    "keep_the_number_across_a_restart": 21,
    "keep_the_age_across_a_restart": 21,
    "forget_a_hold_on_restart": 21,
    "let_a_doubter_follow_the_guide": 11,
    "take_a_reply_from_before_a_restart": 45,
    "leave_a_bad_sample_out_of_a_run": 170,
    "hold_again_on_polls_from_before_the_doubt": 11,
    "advise_a_block_that_it_lacks": 33,
    "answer_the_question_of_height_while_recovering": 16,
    "answer_its_own_question_of_height": 85,
    "recover_without_asking_a_new_set": 60,
    "weigh_votes_by_the_set_before": 37,
    "weigh_reports_by_the_genesis": 277,
}


@pytest.mark.parametrize("name", MISTAKES)
def test_the_mistake_is_caught(name, monkeypatch):
    put_in, report = MISTAKES[name]
    with monkeypatch.context() as patch:
        put_in(patch)
        seeds = (LIKELY_SEEDS.get(name, 0), *range(SEEDS))
        caught = next((seed for seed in seeds if re.search(report, play(seed).failure or "")), None)
    assert caught is not None
    assert play(caught).failure is None
