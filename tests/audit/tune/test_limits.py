"""The limits on ties, on polls in flight and on time. Every run of `wan` is seeded."""

import math
from fractions import Fraction

import pytest

import snowray as library
from snowray import InputError, audit_chain, tune_chain
from snowray.audit.model.streaks import is_complete_within
from snowray.audit.tune.search import Goal, fastest
from tests.audit import oracle

FLAGS = ("k", "alpha_preference", "alpha_confidence", "beta", "concurrent_polls")


def played(tuned, validators, **flags):
    rule = dict(zip(FLAGS, tuned.parameters.values(), strict=False))
    return library.wan(validators=validators, rule="snowflake", **rule, **flags).results[0]


def codes(result):
    return [one.code for one in result.findings]


@pytest.fixture(scope="module")
def five():
    return tune_chain(validators=5, survive=1, round_trip=100)


@pytest.mark.parametrize("adversary", ["offline", "equivocator", "balancer"])
def test_the_default_answer_decides_in_wan(five, adversary):
    result = played(five, 5, adversary=adversary, faulty=0.2, trials=6)
    assert (result.undecided, result.forks) == (0, 0)


def test_with_no_limit_on_ties_the_equivocator_stalls_it_and_the_splitter_does_not_fork_it():
    tuned = tune_chain(validators=5, survive=1, max_tie_polls=math.inf, max_repolls=4)
    assert "tie-persists" in codes(tuned)
    assert played(tuned, 5, adversary="equivocator", faulty=0.2, trials=3).undecided >= 2
    assert played(tuned, 5, adversary="splitter", faulty=0.2, trials=10).forks == 0


def test_liars_count_against_a_tie_when_they_outweigh_the_outage(config):
    assert "tie-persists" in codes(audit_chain(config("100/61/74/14"), validators=5))
    tuned = tune_chain(validators=10, survive=1)
    k, preference = tuned.parameters["k"], tuned.parameters["alphaPreference"]
    exact = 1 / (2 * oracle.tail(10**7, 4 * 10**6, k, preference))
    assert tuned.polls_to_break_tie == pytest.approx(float(exact))
    assert exact <= 200


@pytest.mark.parametrize(("total", "online", "most"), [(305, 205, 5), (10**6, 7 * 10**5, 4), (30, 21, 6)])
def test_no_config_that_breaks_ties_is_faster(total, online, most):
    def polls(k):
        halves = (online // 2, online - online // 2)
        breaks = sum(oracle.tail(total, half, k, k // 2 + 1) for half in halves) * most >= 1
        return breaks and oracle.fewest_polls(total, online, 0, Fraction(1, 1000), k, min_k=k)

    best = fastest(Goal(total, online, 0, 1e-3, tied=online, max_tie_polls=most), 16)
    assert best.expected_polls == pytest.approx(float(min(filter(None, map(polls, range(1, 17))))))
    assert best.expected_polls > fastest(Goal(total, online, 0, 1e-3), 16).expected_polls


def test_it_says_when_ties_are_what_no_config_meets(snowray):
    command = ("tune", "--validators", "5", "--survive", "1", "--max-k", "20", "--json")
    refused = snowray(*command)
    assert (refused.status, "lets a tie between two blocks last" in refused.json["message"]) == (1, True)
    (remedy,) = [one for one in refused.json["remedies"] if "--max-tie-polls" in one["change"]]
    found = snowray(*command, *remedy["change"].split()[-2:]).json
    assert remedy["parameters"].items() <= found["parameters"].items()


def test_liars_who_outweigh_the_outage_are_warned_of(five):
    assert "liars-can-stall" in codes(tune_chain(validators=20, survive=1))
    assert "liars-can-stall" not in codes(five)


def test_repolls_buy_the_time_and_cost_the_messages_that_wan_plays():
    seen = []
    for most in (2, 20):
        tuned = tune_chain(validators=30, survive="20%", round_trip=100, max_repolls=most)
        cost, result = tuned.repolls[0], played(tuned, 30, round_trip=100)
        assert cost.concurrent_repolls == tuned.parameters["concurrentRepolls"] == min(most, 5)
        assert result.median_ms == pytest.approx(tuned.time_to_finality.now.median_ms, rel=0.1)
        assert 0.45 * cost.messages_now <= result.messages <= cost.messages_now
        seen.append((tuned.time_to_finality.outage.median_ms, cost.messages_in_outage))
    assert seen[1][0] < seen[0][0]
    assert seen[1][1] > seen[0][1]


def test_audit_warns_of_a_streak_within_one_round_trip(write):
    for repolls in (10, 20):
        subnet = write("subnet.json", {"consensusParameters": {"concurrentRepolls": repolls}})
        assert ("polls-at-once" in codes(audit_chain(subnet, validators=5))) == (repolls == 20)


@pytest.mark.parametrize(("p", "beta"), [("0.9", 5), ("0.5", 3), ("0.999", 4), ("1", 7), ("0.3", 1)])
def test_the_quick_test_of_time_agrees_with_the_percentile(p, beta):
    exact = oracle.percentile(Fraction(p), beta, Fraction(99, 100))
    within = [is_complete_within(math.log(float(p)), beta, 0.99, polls) for polls in range(250)]
    assert within == [polls >= exact for polls in range(250)]


def test_audit_fails_a_config_over_the_time_limit(snowray):
    command = ("audit", "--validators", "5", "--survive", "1", "--round-trip", "100", "--json")
    p99 = snowray(*command).json["time_to_finality"]["outage"]["p99_ms"]
    assert snowray(*command, "--max-finality", p99).status == 0
    late = snowray(*command, "--max-finality", p99 - 1)
    assert (late.status, oracle.codes(late, "serious")) == (1, ["over-time-limit"])


def test_the_time_limit_binds_every_config_and_every_change(write, weights):
    slow, fast = (write(f"{n}.json", {"consensusParameters": {"concurrentRepolls": n}}) for n in (1, 20))
    needs = {"validators": weights([1000] * 10), "round_trip": 100, "max_finality": 1000}
    assert audit_chain(fast, **needs, survive=1).passed
    assert "over-time-limit" in codes(audit_chain([fast, slow], **needs))
    assert "change-fails" in codes(audit_chain(fast, **needs, survive=1, what_if="n1=2200"))


def test_tune_holds_the_time_limit_or_says_what_it_could_hold(five):
    needs, p99 = {"validators": 5, "survive": 1, "round_trip": 100}, five.time_to_finality.outage.p99_ms
    assert tune_chain(**needs, max_finality=p99).parameters == five.parameters
    other = tune_chain(**needs, max_finality=p99 - 1)
    assert other.expected_polls > five.expected_polls
    assert other.time_to_finality.outage.p99_ms < p99
    refused = tune_chain(**needs, max_finality=200)
    assert (refused.found, "too slow" in refused.message) == (False, True)
    assert f"Allow more time: --max-finality {p99:.0f}" in [one.change for one in refused.remedies]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"max_finality": 500}, "needs round-trip"),
        ({"max_finality": math.nan, "round_trip": 50}, "max-finality is in milliseconds"),
        ({"max_tie_polls": math.nan}, "max-tie-polls"),
        ({"max_repolls": 0}, "max-repolls"),
    ],
)
def test_a_bad_limit_is_refused(flags, said):
    with pytest.raises(InputError, match=said):
        tune_chain(validators=5, survive=1, **flags)


@pytest.mark.parametrize(
    ("stakes", "told"), [([1000] * 4, False), ([1000] * 5, False), ([2000] + [1000] * 8, True)]
)
def test_only_uneven_weights_are_told_to_spread(weights, stakes, told):
    actions = " ".join(one.action for one in audit_chain(validators=weights(stakes), survive=1).findings)
    assert ("more evenly" in actions, "add validators" in actions.lower()) == (told, True)
