"""Whole runs, against figures that can be worked out by hand."""

import os
import subprocess
import sys
from collections import Counter
from unittest.mock import patch

import pytest

import snowray
from snowray.design.wan import trial
from snowray.design.wan.ledger import Ledger, Library
from snowray.design.wan.network import Station
from snowray.design.wan.run import jobs_for
from snowray.protocol.agreement.ray_async.messages import Query, Reply
from snowray.protocol.chain.digests import hash_block
from snowray.protocol.storage import Final, Save
from snowray.protocol.wire.messages import NO_HASH, Block

BOTH = ["ray-async", "snowflake"]
ALL = ["ray-bft", *BOTH]


def one(rule="ray-async", validators=20, round_trip=50, **flags):
    (result,) = snowray.wan(rule=rule, validators=validators, round_trip=round_trip, **flags).results
    return result


@pytest.mark.parametrize(("validators", "sampling"), [(20, False), (20, True), (200, False)])
def test_ray_async_takes_about_six_delays(validators, sampling):
    result = one(validators=validators, sampling=sampling)
    assert 100 <= result.median_ms <= result.p99_ms <= 200
    assert (result.forks, result.undecided, result.kind) == (0, 0, "simulation")


def test_a_set_of_up_to_128_samples_only_when_told_to():
    def samples(validators, **flags):
        (job,), _ = jobs_for(validators, "ray-async", flags)
        return trial.committee_for(job, 1).terms.sampling

    assert [samples(128), samples(128, sampling=True), samples(129)] == [False, True, True]


@pytest.mark.parametrize(("concurrent", "beta", "trips"), [(4, 20, 5), (1, 20, 20), (4, 8, 2)])
def test_snowflake_takes_beta_polls_some_at_a_time(concurrent, beta, trips):
    result = one("snowflake", 100, concurrent_polls=concurrent, beta=beta)
    assert result.median_ms == 25 + 50 * trips
    # A query and a reply for each other validator drawn, and one copy of the proposal.
    others = 99 * (1 - 0.99**20)
    assert result.messages == pytest.approx(2 * beta * others + 0.99, rel=0.02)


def test_snowflake_ends_a_poll_early(saved):
    far = "region,a,b,c,d,e,f,g,h,i,j\n" + "".join(
        f"{row},{','.join('1000' if (row == 'j') != (to == 'j') else '10' for to in 'abcdefghij')}\n"
        for row in "abcdefghij"
    )
    waits = {
        alpha: one("snowflake", 50, None, regions=saved(far), alpha_confidence=alpha, seed=1).percentiles_ms[
            25
        ]
        for alpha in (15, 20)
    }
    assert waits[15] < 1600 < 4000 < waits[20]


def test_snowflake_waits_for_nobody_offline_and_does_not_poll_when_it_cannot_win():
    assert one("snowflake", 100, faulty=0.05).median_ms == 275
    stalled = one("snowflake", 100, faulty=0.3)
    assert (stalled.median_ms, stalled.undecided, stalled.transactions_per_second) == (None, 1, None)
    assert stalled.messages < 50


def test_snowflake_draws_units_of_weight_without_replacement():
    """With one of six down, any five units hold four that answer. With replacement it takes 397 polls."""
    result = one("snowflake", [1] * 6, k=5, alpha_preference=3, alpha_confidence=4, faulty=0.17)
    assert result.slowest_ms == 275


@pytest.mark.parametrize("rule", BOTH)
def test_every_query_has_its_reply_counted(rule):
    (job,), _ = jobs_for(20, rule, {"bandwidth": 1})
    played, sent = trial.Trial(job, 1), Counter()
    transmit = Station.send

    def counting(station, sends):
        for peers, message in sends:
            sent.update((type(message), getattr(message, "poll", None), peer) for peer in peers)
        transmit(station, sends)

    with patch.object(Station, "send", counting):
        record = played.play()
    polls = {
        kind: Counter(poll for one, poll, _ in sent.elements() if one is kind) for kind in (Query, Reply)
    }
    assert sum(record.messages) >= polls[Query].total() + polls[Reply].total()
    assert polls[Reply] >= polls[Query] and polls[Query]


def test_a_large_block_is_relayed_alike_for_both_rules():
    found = snowray.wan(rule=BOTH, validators=60, round_trip=50, transactions=2000, bandwidth=1000, heights=2)
    for result in found.results:
        assert 200_000 < result.bytes < 260_000
        assert result.busiest_bytes < 11 * 260_000
        assert result.transactions_per_second == pytest.approx(2000 / result.median_ms * 1000, rel=0.15)


@pytest.mark.parametrize("rule", ALL)
@pytest.mark.parametrize("cost", [{"sync": 20}, {"handle": 1}, {"bandwidth": 0.2}, {"jitter": 0.5}], ids=str)
def test_every_cost_takes_time(rule, cost):
    assert one(rule, **cost).median_ms > one(rule).median_ms + 10


@pytest.mark.parametrize("rule", ALL)
def test_loss_is_survived(rule):
    result = one(rule, loss=0.03, heights=4)
    assert (result.heights, result.undecided, result.forks) == (4, 0, 0)


def test_a_cold_start_sizes_polls_for_dissent_that_is_not_there():
    stakes = [1000] * 10 + [1] * 190
    assert one(validators=stakes, cold=True).messages != one(validators=stakes).messages


@pytest.mark.parametrize("rule", ALL)
@pytest.mark.parametrize("kind", ["outage", "partition"])
def test_the_chain_halts_in_a_large_fault_and_recovers_after_it(rule, kind):
    found = snowray.wan(rule=rule, validators=20, round_trip=50, **{kind: "40%@400ms-3s"})
    (result,), ((_, times),) = found.results, found._timelines
    (recovery,) = result.recoveries
    assert (result.forks, result.undecided, recovery.recovered, recovery.stake) == (0, 0, 1, 0.4)
    assert 0 < recovery.median_ms < 5000
    assert times[0] < 400_000 and times[-1] > 3_000_000
    assert not [time for time in times if 500_000 < time < 3_000_000]


@pytest.mark.parametrize("rule", ALL)
def test_the_chain_goes_on_in_a_small_outage_and_the_stopped_catch_up(rule):
    result = one(rule, outage="5%@100ms-3s", notice=50)
    assert result.heights > 5
    assert (result.undecided, result.recoveries[0].recovered) == (0, 1)


def test_a_dead_proposer_is_skipped_when_its_link_is_known_to_be_gone():
    (job,), _ = jobs_for(20, "ray-async", {})
    committee = trial.committee_for(job, 1)
    second = committee.places[committee.proposers(2)[0]] + 1

    def second_block_at(notice):
        flags = {"outage": f"id:{second}@100ms", "heights": 2, "notice": notice}
        return snowray.wan(validators=20, round_trip=50, **flags)._timelines[0].times[1]

    assert second_block_at(10) + 200_000 < second_block_at(5000)


def test_a_minority_that_is_cut_off_for_good_is_undecided_and_one_that_stops_is_not():
    assert one(partition="10%@0", time_limit=3000).undecided == 1
    assert one(outage="10%@0", time_limit=3000).undecided == 0


@pytest.mark.parametrize("adversary", ["equivocator", "balancer", "splitter"])
@pytest.mark.parametrize("sampling", [False, True])
def test_ray_async_outlasts_every_adversary_within_its_certificate(adversary, sampling):
    result = one(adversary=adversary, sampling=sampling, trials=3, heights=3, slot=500, hold_back=1500)
    assert (result.forks, result.undecided, result.uncovered) == (0, 0, None)
    assert result.slowest_ms > 500


def test_the_splitter_forks_ray_async_beyond_its_certificate():
    result = one(adversary="splitter", faulty=0.3)
    assert result.forks == 1
    assert "30% of the stake lies" in result.uncovered


def test_ray_async_forks_at_once_just_past_max_faulty():
    result = one(validators=100, adversary="equivocator", faulty=0.21)
    assert result.forks == 1 and result.slowest_ms < 100


def test_a_slow_snowflake_validator_decides_several_heights_with_the_same_polls(saved):
    """One in ten is far away. Deciding one height at a time, it would need 2 s for each."""
    rows = "abcdefghij"
    trips = (
        f"{row},{','.join('400' if (row == 'j') != (to == 'j') else '10' for to in rows)}" for row in rows
    )
    table = saved("\n".join([f"region,{','.join(rows)}", *trips]))
    assert one("snowflake", 20, None, regions=table, heights=6).slowest_ms < 5000


def test_the_splitter_forks_snowflake():
    flags = {"adversary": "splitter", "faulty": 0.3, "time_limit": 4000, "trials": 2}
    assert one("snowflake", 40, **flags).forks == 2


def test_the_balancer_stalls_snowflake_where_the_equivocator_does_not():
    flags = {"faulty": 0.2, "time_limit": 2000}
    assert one("snowflake", 60, adversary="equivocator", **flags).median_ms is not None
    assert one("snowflake", 60, adversary="balancer", **flags).median_ms is None


def test_a_seed_gives_one_result_under_any_hash_seed():
    def printed(seed, hash_seed):
        flags = (
            f"--seed {seed} --rule ray-bft --rule ray-async --rule snowflake --validators 20 --sampling "
            "--loss 0.02 --adversary balancer --jitter 0.2 --bandwidth 50 --partition 30%@1s-2s "
            "--outage 10%@0.5s-3s --time-limit 4000"
        )
        command = [sys.executable, "-m", "snowray", "wan", "--json", *flags.split()]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.run(command, env=environment, capture_output=True, check=True).stdout

    assert printed(0, "1") == printed(0, "2")
    assert one(round_trip=None, seed=1).percentiles_ms != one(round_trip=None, seed=2).percentiles_ms


def test_the_shared_index_shows_a_validator_only_its_own_chain():
    library = Library(NO_HASH, lambda hashed: None)
    red, blue = (
        hash_block(NO_HASH, Block(1, NO_HASH, NO_HASH, NO_HASH, (b"both", own), b"")) for own in (b"r", b"b")
    )
    first, second, empty = Ledger(library), Ledger(library), Ledger(library)
    first.write(Save([Final(red, ())]))
    second.write(Save([Final(blue, ())]))
    ids = [*red.ids, blue.ids[1]]
    assert first.locate(ids) == {ids[0]: (1, 0), ids[1]: (1, 1)}
    assert second.locate(ids) == {ids[0]: (1, 0), ids[2]: (1, 1)}
    assert empty.locate(ids) == {}
