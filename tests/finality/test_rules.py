import enum
import itertools
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowray import InputError, RayPaper, RuleOptions, Snowball, Snowflake, Static, make_rule
from snowray.finality.rules import RULES
from snowray.finality.rules.snowflake_plus import safe_exits

OPTIONS = RuleOptions(k=160)
every_rule = pytest.mark.parametrize("name", RULES)


def started(name, value="red"):
    rule = make_rule(name, OPTIONS)
    rule.start(value)
    return rule


def polls_until_final(rule, votes, most=300):
    for poll in range(1, most + 1):
        rule.record_poll(votes)
        if rule.finalized:
            return poll
    return None


@every_rule
def test_unanimous_polls_finalize_as_forecast(name):
    rule = started(name)
    expected = {"static": 14, "snowflake": 20, "snowball": 20}.get(name, 3)
    assert rule.forecast(0) == polls_until_final(rule, {"red": 160}) == expected


@every_rule
def test_a_rule_turns_to_any_value_and_then_keeps_it(name):
    rule = started(name)
    assert polls_until_final(rule, {("block", 7): 157, "blue": 2, None: 1})
    for _ in range(50):
        rule.record_poll({"blue": 160})
    assert (rule.finalized, rule.preference) == (True, ("block", 7))


@every_rule
@pytest.mark.parametrize("votes", [{}, {"red": 80, "blue": 80}, {"red": 10, "blue": 70}])
def test_silence_and_ties_neither_finalize_nor_turn(name, votes):
    rule = started(name)
    assert polls_until_final(rule, votes) is None
    assert rule.preference == "red"


@every_rule
def test_a_new_decision_keeps_only_the_estimator(name):
    rule = started(name)
    first = polls_until_final(rule, {"red": 160})
    rule.start("blue")
    assert (rule.finalized, rule.preference, rule.estimator.polls) == (False, "blue", first)
    assert polls_until_final(rule, {"blue": 160}) == first


@every_rule
@pytest.mark.parametrize(
    "votes",
    [
        {"red": 161},
        {"red": 100, "blue": 61},
        {"red": -1},
        {"red": 0.9},
        {"red": math.nan},
        {"a": np.uint8(160), "b": np.uint8(100)},
    ],
)
def test_an_impossible_poll_is_refused(name, votes):
    with pytest.raises(InputError):
        started(name).record_poll(votes)


@every_rule
def test_a_poll_before_a_start_is_refused(name):
    with pytest.raises(InputError, match="start"):
        make_rule(name, OPTIONS).record_poll({"red": 160})


def test_ray_holds_a_new_value_for_three_polls_however_strong_the_evidence():
    rule = make_rule("ray", RuleOptions(k=5000))
    rule.start("red")
    for votes in ({"red": 5000}, {"red": 5000}, {"blue": 5000}):
        rule.record_poll(votes)
    assert polls_until_final(rule, {"blue": 5000}) == 3


def test_ray_lets_go_when_other_values_together_reach_alpha():
    rule = started("ray")
    rule.record_poll({"red": 160})
    rule.record_poll({"red": 79, "blue": 40, "green": 41})
    assert (rule.preference, rule.evidence) == ("green", 0)


@given(st.lists(st.integers(100, 160), min_size=1, max_size=30))
def test_ray_evidence_is_the_best_sum_from_any_start_with_bets_made_beforehand(polls):
    rule, limit = started("ray"), OPTIONS.certificate.support_limit
    estimate, gains = 0.0, []
    for x in polls:
        support = min(max(1 - estimate, limit + 0.1 * (1 - limit)), 1 - 0.004 * (1 - limit))
        gains.append(x * math.log(support / limit) + (160 - x) * math.log((1 - support) / (1 - limit)))
        estimate = 0.1 * (1 - x / 160) + 0.9 * estimate
        rule.record_poll({"red": x})
        best = max(sum(gains[start:]) for start in range(len(gains) + 1))
        assert rule.evidence == pytest.approx(best, abs=1e-9)
        assert rule.finalized == (best >= OPTIONS.certificate.threshold and len(gains) >= 3)
        if rule.finalized:
            break


def test_confidence_never_resets_and_a_tie_keeps_the_preference():
    rule = Static(beta=3)
    rule.start("red")
    seen = []
    for votes in ({"red": 16}, {"red": 15}, {"blue": 16}, {"blue": 20}, {}, {"blue": 17}):
        rule.record_poll(votes)
        seen.append((rule.preference, rule.finalized))
    assert seen == [("red", False)] * 3 + [("blue", False)] * 2 + [("blue", True)]


def test_failed_polls_lower_the_papers_velocity_and_delay_it():
    def rounds(failures):
        rule = RayPaper()
        rule.start("red")
        for _ in range(failures):
            rule.record_poll({"red": 15, "blue": 5})
        return polls_until_final(rule, {"red": 18, "blue": 2})

    assert rounds(0) < rounds(5) < rounds(30)


def test_snowflake_plus_reference_exits():
    exits = safe_exits(80, 0.8, 22 * math.log(10))
    least_beta = {alpha: min(beta for low, beta in exits if low <= alpha) for alpha in (80, 76, 72, 65)}
    assert least_beta == {80: 3, 76: 6, 72: 12, 65: 65}


@pytest.mark.parametrize("rule_class", [Snowflake, Snowball])
def test_avalanchego_traces_poll_by_poll(data, rule_class):
    traces = list(map(json.loads, (data / "avalanchego-traces.jsonl").read_text().splitlines()))
    assert traces
    for trace in traces:
        rule = rule_class(trace["k"], alpha_preference=trace["alpha_preference"], exits=trace["conditions"])
        rule.start(trace["initial"])
        seen = {"preference": [], "finalized": []}
        for counts in trace["polls"]:
            rule.record_poll(dict(enumerate(counts)))
            seen["preference"].append(rule.preference)
            seen["finalized"].append(rule.finalized)
        assert seen == trace[rule_class.__name__.lower()], trace["id"]


def test_snowball_reports_the_most_wins_and_finalizes_on_the_streak():
    rule = Snowball(exits=[(15, 3)])
    rule.start("red")
    for votes in [{"red": 15}, {"red": 15}, {}] * 2 + [{"blue": 15}] * 2:
        rule.record_poll(votes)
    assert (rule.preference, rule.finalized) == ("red", False)
    rule.record_poll({"blue": 15})
    assert (rule.preference, rule.finalized) == ("blue", True)


def test_a_parameter_error_gives_the_inequality():
    with pytest.raises(InputError, match="alpha-preference <= alpha-confidence"):
        make_rule("snowflake", RuleOptions(alpha_preference=18, alpha_confidence=15))


class Color(enum.Enum):
    BLUE = 2
    GREEN = 1


def taken_on_a_tie(values):
    rule = started("ray", "held")
    rule.record_poll(dict.fromkeys(values, 160 // len(values)))
    return rule.preference


@pytest.mark.parametrize(
    "ordered",
    [
        [-1, 2.5, 9, 10],
        ["B", "a", "ab", "é"],
        [b"\x09\xff", b"\x0a", b"a"],
        [7, "7", b"7", (7,), None],
        [(1, 2), (1, "a"), (1, "a", 0), (2,)],
        [frozenset({1, 3}), frozenset({2}), frozenset({"a"})],
        [Color.BLUE, Color.GREEN],
        [3, math.nan],
    ],
)
def test_a_tie_goes_to_the_least_value_in_whatever_order_the_votes_come(ordered):
    for first in range(len(ordered) - 1):
        assert {taken_on_a_tie(values) for values in itertools.permutations(ordered[first:])} == {
            ordered[first]
        }


def test_values_with_no_order_of_their_own_still_tie_one_way():
    class Opaque:
        def __repr__(self):
            return "a block"

    assert (
        len({taken_on_a_tie(values) for values in itertools.permutations([Opaque(), Opaque(), object()])})
        == 1
    )
    assert len({taken_on_a_tie(values) for values in itertools.permutations([Opaque(), Opaque()])}) == 1


def test_a_rule_with_rounds_refuses_the_async_certificate():
    with pytest.raises(InputError, match="timely or any-delay, not 'async'"):
        make_rule("ray", RuleOptions(model="async"))
