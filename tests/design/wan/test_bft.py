"""`ray-bft` on a timed network: its cost by hand, and every adversary on both sides of max-faulty."""

from collections import Counter
from fractions import Fraction
from unittest.mock import patch

import pytest

import snowray
from snowray.design.wan.bft_liars import PHANTOM
from snowray.design.wan.network import Station
from snowray.design.wan.run import jobs_for
from snowray.design.wan.trial import Trial
from snowray.protocol.agreement import gauge
from snowray.protocol.agreement.ray_bft import ballot
from snowray.protocol.agreement.ray_bft.messages import Answer, Ask, Follow, Lead, Report

LIARS = ["equivocator", "balancer", "splitter"]


def one(rule="ray-bft", validators=22, round_trip=50, **flags):
    (result,) = snowray.wan(rule=rule, validators=validators, round_trip=round_trip, **flags).results
    return result


def overheard(validators, trial=1, **flags):
    """A trial's record, and each message that was sent: whether by a liar, to whom, and what."""
    (job,), _ = jobs_for(validators, "ray-bft", {"round_trip": 50} | flags)
    sent, send = [], Station.send

    def noting(station, sends):
        sent.extend((station.place in job.cast.faulty, peers, message) for peers, message in sends)
        send(station, sends)

    with patch.object(Station, "send", noting):
        return Trial(job, trial).play(), sent


@pytest.fixture
def sampling_pays(monkeypatch):
    """Flags with which a set small enough for a test samples."""
    monkeypatch.setattr(gauge, "_MOST_PEERS", 1)
    return {"sampling": True, "bits": 1, "max_faulty": 0.05}


def test_following_everyone_takes_three_delays_and_two_votes_to_each():
    result = one(validators=20)
    assert (result.median_ms, result.slowest_ms, result.messages) == (75, 75, pytest.approx(38.95, abs=0.06))


def test_a_warm_run_neither_counts_nor_waits_for_requests_to_follow():
    def requests(**flags):
        record, sent = overheard(130, **flags)
        return sum(len(peers) for _, peers, message in sent if type(message) is Follow), max(record.waits())

    assert requests() == (0, 75_000)
    assert requests(cold=True)[0] > 130 * 100


def test_the_estimator_starts_with_the_dissent_of_the_linked():
    def dissent(rule, **flags):
        return jobs_for(10, rule, {"faulty": 0.2, **flags})[0][0].dissent

    assert (dissent("ray-bft"), dissent("ray-async")) == pytest.approx((0, 0.2))
    assert dissent("ray-bft", adversary="silent", outage="20%@0") == pytest.approx(0.25)


def test_max_faulty_is_a_third_for_this_rule_alone_and_all_face_the_same_liars():
    (bft, old), _ = jobs_for(30, ["ray-bft", "ray-async"], {"adversary": "balancer"})
    assert (bft.options.max_faulty, old.options.max_faulty, len(bft.cast.faulty)) == (Fraction(1, 3), 0.2, 6)
    (_, bft), _ = jobs_for(30, ["snowflake", "ray-bft"], {"adversary": "balancer"})
    assert len(bft.cast.faulty) == 10


@pytest.mark.parametrize("adversary", ["offline", "silent", *LIARS])
def test_it_outlasts_every_adversary_just_within_a_third(adversary):
    result = one(adversary=adversary, trials=2, heights=2, hold_back=1500)
    assert result.faulty_stake == 7 / 22
    assert (result.forks, result.undecided, result.uncovered) == (0, 0, None)


@pytest.mark.parametrize("adversary", LIARS)
def test_every_liar_forks_it_just_past_a_third(adversary):
    result = one(validators=40, adversary=adversary, faulty=0.35, trials=2)
    assert result.forks == 2
    assert "35% of the stake lies" in result.uncovered


def test_liars_send_false_reports_and_lead_each_camp_its_own_way():
    sent = [one for trial in range(1, 7) for one in overheard(22, trial, adversary="balancer")[1]]
    lies = [message for lying, _, message in sent if lying]
    assert any(type(lie) is Report and lie.precommit.block == PHANTOM for lie in lies)
    leads = Counter((lie.block.parent, lie.view) for lie in lies if type(lie) is Lead)
    assert max(leads.values()) == 2
    assert any(type(told) is Answer and told.prevote and told.prevote.view > 1 for _, _, told in sent)


def test_the_splitter_forks_a_rule_that_forgets_its_precommits(monkeypatch):
    report = ballot.Ballot.report

    def without_votes(self):
        kept, self.promise = self.promise, ballot.Promise(self.promise.view)
        made, self.promise = report(self), kept
        return made

    monkeypatch.setattr(ballot.Ballot, "report", without_votes)
    assert one(adversary="splitter", trials=2).forks == 2


def test_samples_cost_less_and_survive_a_backlog(sampling_pays):
    following, calm = one(validators=260, max_faulty=0.05), one(validators=260, **sampling_pays)
    busy = one(validators=260, handle=0.4, sync=5, **sampling_pays)
    assert calm.messages < following.messages and calm.median_ms > following.median_ms
    assert busy.messages < 1.2 * calm.messages


def test_ray_async_survives_a_backlog():
    assert one("ray-async", 130, handle=0.4, sync=5).messages < 1.2 * one("ray-async", 130).messages


def test_liars_backdate_their_votes_in_samples(sampling_pays):
    record, sent = overheard(300, adversary="equivocator", faulty=0.01, **sampling_pays)
    assert not record.forked and not record.undecided()
    assert any(type(message) is Ask for _, _, message in sent)
    assert all(lie.precommit_age > 10**9 for lying, _, lie in sent if lying and type(lie) is Answer)


@pytest.mark.parametrize("rule", ["ray-bft", "ray-async", "snowflake", "snowflake-tuned"])
def test_the_wait_for_a_silent_proposer_shows_from_submission(rule):
    silent, offline = (one(rule, adversary=name, faulty=0.05) for name in ("silent", "offline"))
    assert offline.submission_median_ms == offline.median_ms
    assert silent.submission_median_ms >= silent.median_ms + 250
    assert (silent.undecided, silent.uncovered) == (0, None)


def test_tuned_snowflake_has_beta_polls_at_a_time():
    assert one("snowflake-tuned", 30).median_ms == 75 == one("snowflake", 30, concurrent_polls=20).median_ms


@pytest.mark.parametrize(
    ("rule", "flags", "said"),
    [
        ("ray-bft", {"faulty": 0.35}, "only 65% of the stake was honest and online, and the rule needs more"),
        ("ray-async", {"faulty": 0.3}, "needs more than 75%"),
        ("ray-bft", {"partition": "10%@0"}, "only 10% of the stake was honest and online on one side"),
        ("ray-bft", {"adversary": "splitter"}, "still held messages back"),
        ("ray-bft", {"adversary": "silent", "time_limit": 100}, "nobody had proposed"),
        ("ray-bft", {"time_limit": 60}, "Raise --time-limit"),
        (
            "ray-bft",
            {"adversary": "splitter", "hold_back": 100, "seed": 3, "time_limit": 700},
            "led 1 of its 1",
        ),
        ("snowflake", {"faulty": 0.3}, "a poll needs 15 of its 20 draws"),
        ("snowflake", {"faulty": 0.25}, "61.7% of polls succeed"),
        ("snowflake", {"adversary": "balancer"}, "split between 2 blocks"),
    ],
)
def test_a_stall_says_why(rule, flags, said):
    found = snowray.wan(rule=rule, validators=20, round_trip=50, **{"time_limit": 500} | flags)
    assert said in found.results[0].stall and said in found.report().answer
