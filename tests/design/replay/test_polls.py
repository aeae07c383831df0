import json
import random
import signal
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import pytest

from snowray.design.replay.decisions import RecordedPoll, Replay
from snowray.finality.estimator import Estimator
from snowray.finality.rules import RULES, RuleOptions, make_rule
from snowray.finality.samples import Samples

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def replay(snowray, tmp_path):
    def run(rows, *flags):
        path = tmp_path / "polls.jsonl"
        fields = ("k", "agree", "oppose", "decision")
        path.write_text("".join(json.dumps(dict(zip(fields, row, strict=False))) + "\n" for row in rows))
        return snowray("replay", path, *flags)

    return run


@pytest.mark.parametrize(("polls", "agree", "bound"), [(30, 18, 0.2915), (3, 18, 0.6634), (30, 20, 0.0670)])
def test_with_no_certificate_the_estimate_is_still_given(replay, polls, agree, bound):
    ran = replay([(20, agree)] * polls, "--delta", "2^-60", "--json")
    assert ran.status == 1
    assert ran.json["estimate"] == pytest.approx((1 - agree / 20) * (1 - 0.9**polls))
    assert ran.json["upper_bound"] == pytest.approx(bound, abs=5e-5)
    assert ran.json["beta_star"] is None
    assert ran.json["decisions"] == [{"decision": None, "polls": polls, "final_at": None, "outcome": None}]


def test_the_least_k_that_is_named_has_a_certificate(replay):
    least = replay([(20, 20)], "--json").json["least_k"]
    assert f"The least k that has one is {least}." in replay([(20, 20)]).out.splitlines()[-1]
    assert [replay([(k, k)]).status for k in (least - 1, least)] == [1, 0]


def test_a_certificate_does_not_change_the_estimate(replay):
    rows = [(160, 10, 150), (160, 5, 150), (160, 150, 5)]
    certified, refused = (replay(rows, "--json", "--max-faulty", f) for f in (0.2, 0.48))
    assert (certified.status, refused.status) == (0, 1)
    assert certified.json["estimate"] == refused.json["estimate"]


def test_decisions_in_input_order(replay):
    rows = [(160, 160, 0, "z")] * 5 + [(160, 0, 160, 2)] * 20 + [(160, 100, 0, "\x1b[2J")] * 4
    found = replay(rows, "--json").json
    assert found["polls"] == 29
    assert [(d["decision"], d["outcome"]) for d in found["decisions"]] == [
        ("z", "agree"),
        (2, "oppose"),
        ("\x1b[2J", None),
    ]
    assert found["decisions"][0]["final_at"] == 3
    assert "\x1b" not in replay(rows).out + replay(rows, "--json").out


def test_missing_replies_never_turn_the_preference(replay):
    found = replay([(160, 0)] * 50, "--json").json
    assert (found["decisions"][0]["outcome"], found["beta_star"]) == (None, None)
    assert found["estimate"] == pytest.approx(1 - 0.9**50)


def test_the_estimator_carries_on_across_decisions(replay):
    cold = replay([(160, 144, 0, 2)] * 40, "--json").json["decisions"][-1]
    warm = replay([(160, 144, 0, 1)] * 50 + [(160, 144, 0, 2)] * 40, "--json").json["decisions"][-1]
    assert warm["final_at"] == 11 < cold["final_at"]


@pytest.mark.parametrize("name", RULES)
def test_replay_matches_the_rule_fed_by_hand(replay, name):
    draw = random.Random(5)
    rule = make_rule(name, RuleOptions(k=160))
    rows, expected = [], []
    for decision in range(8):
        rule.start("agree")
        final_at = None
        for poll in range(1, 31):
            many = draw.randint(160 - 8 * decision, 160)
            few = draw.randint(0, 160 - many)
            agree, oppose = (few, many) if decision % 3 == 1 else (many, few)
            rows.append((160, agree, oppose, decision))
            rule.record_poll({"agree": agree, "oppose": oppose})
            final_at = final_at or (poll if rule.finalized else None)
        expected.append((final_at, rule.preference if final_at else None))
    found = replay(rows, "--rule", name, "--json").json
    assert [(d["final_at"], d["outcome"]) for d in found["decisions"]] == expected
    assert {outcome for _, outcome in expected} >= {"agree", "oppose"}
    assert found["estimate"] == rule.estimator.estimate
    assert found["beta_star"] == rule.forecast(found["upper_bound"])
    assert (found["bound"], found["delta"]) == (
        ("normal", 2**-60) if name == "ray-paper" else ("chernoff", 0.05)
    )


def test_chernoff_is_never_measured_against_the_most_named_value(replay):
    """At an even split the most named value is above half, and a bound on that falls below the true ½."""
    rows = [(20, 14, 6), (20, 6, 14)] * 50
    found = replay(rows, "--rule", "ray-paper", "--bound", "chernoff", "--delta", 0.05, "--json").json
    biased = Estimator(20)
    for _ in rows:
        biased.update(14)
    assert found["estimate"] == pytest.approx(biased.estimate)
    assert biased.upper_bound() < 0.5 < found["upper_bound"]


def test_delta_is_a_parameter_of_the_papers_rule(replay):
    rows = [(20, 17)] * 60 + [(20, 17, 0, 2)] * 30
    strict, loose = (replay(rows, "--rule", "ray-paper", "--json", *more) for more in ([], ["--delta", 0.4]))
    assert loose.json["decisions"][1]["final_at"] < strict.json["decisions"][1]["final_at"]


def test_a_users_own_rule(replay, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from snowray.finality.rules import Rule\n"
        "class Hasty(Rule):\n"
        "    def step(self, votes):\n"
        "        self.finalized = votes[self.preference] == self.k\n"
    )
    flags = ["--rule", f"{tmp_path / 'mine.py'}:Hasty", "--plot", tmp_path / "p.svg"]
    assert replay([(5, 4), (5, 5)], *flags).out.endswith("is final at its poll 2: agree.\n")


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("def step(self, votes): 1 / 0", "mine.py, line 4: ZeroDivisionError"),
        ("def forecast(self, dissent): return missing", "mine.py, line 4: NameError"),
        ("from_options = classmethod(lambda cls, _: cls(9))", "Mine draws k = 9, but these polls have k = 5"),
    ],
)
def test_a_mistake_in_a_users_rule_is_named(replay, tmp_path, method, message):
    (tmp_path / "mine.py").write_text(
        f"from snowray import Rule\nclass Mine(Rule):\n    def step(self, votes): pass\n    {method}\n"
    )
    ran = replay([(5, 4)], "--rule", f"{tmp_path / 'mine.py'}:Mine", "--json")
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err


def test_the_summary_stays_short(replay):
    ran = replay([(160, 160, 0, i // 3) for i in range(3000)])
    assert len(ran.out.splitlines()) < 35
    assert "Final: 1,000 of 1,000 decisions" in ran.out
    assert "a median of 3 polls" in ran.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--delta", "2"], "delta must be above 0"),
        (["--delta", "tiny"], "such as 0.05"),
        (["--rule", "rey"], "no rule named"),
        (["--plot", "p.txt"], "must end in"),
        (["--rulee", "ray"], "Unknown option: --rulee"),
        ([EXAMPLES / "polls.csv"], "one file of polls"),
    ],
)
def test_bad_flags(replay, flags, message):
    ran = replay([(160, 160)], *flags)
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err


def test_a_bad_line_leaves_no_half_written_json(replay):
    ran = replay([(160, 160, 0, i) for i in range(5)] + [(160, 161)], "--json")
    assert (ran.status, ran.out) == (2, "")
    assert "line 6" in ran.err


def test_the_examples_and_their_plot(snowray, tmp_path):
    ran = snowray("replay", EXAMPLES / "polls.csv", "--plot", tmp_path / "p.svg")
    assert "Final: 7 of 8 decisions (6 agree, 1 oppose)" in ran.out
    drawn = (tmp_path / "p.svg").read_text()
    assert all(label in drawn for label in ("Dissent in the poll", "Estimate", "Chernoff bound", "β*"))
    assert snowray("replay", EXAMPLES / "polls.csv", "--validators", EXAMPLES / "stakes.csv").status == 1


@pytest.mark.parametrize("steps", [0, 1, 4, 5, 6, 64, 1000])
def test_samples_are_even_bounded_and_end_at_the_last_step(steps):
    step = 0
    samples = Samples(lambda: step, 4)
    for _ in range(steps):
        step += 1
        samples.step()
    assert samples.taken() == sorted({*range(samples.stride, steps + 1, samples.stride), steps} - {0})
    assert min(steps, 2) <= len(samples.taken()) <= 5


def test_each_point_of_the_plot_is_what_a_replay_that_stopped_there_gives():
    draw = random.Random(1)
    polls = [RecordedPoll(20, draw.randint(12, 20), 0, i // 7) for i in range(1001)]
    whole, stopping = (
        Replay(RULES["ray-paper"], RuleOptions(k=20), lambda _: None, keep_history=True) for _ in range(2)
    )
    for poll in polls:
        whole.record(poll)
    for dissent, reading in whole.history():
        stretch = polls[stopping.polls : reading.polls]
        for poll in stretch:
            stopping.record(poll)
        assert reading == stopping.reading()
        assert dissent == pytest.approx(sum(20 - poll.agree for poll in stretch) / (20 * len(stretch)))
    assert stopping.polls == 1001


def test_nothing_is_kept_for_each_poll_or_decision():
    run = Replay(RULES["static"], RuleOptions(beta=1), lambda _: None)
    tracemalloc.start()
    for i in range(20_000):
        run.record(RecordedPoll(20, 20, 0, i))
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 20_000


@pytest.mark.parametrize("as_json", [False, True])
def test_a_stream_is_answered_while_it_is_open(as_json):
    command = [sys.executable, "-m", "snowray", "replay", "-", *["--json"] * as_json]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # A shell's background job would otherwise pass on that it ignores Ctrl-C.
    with subprocess.Popen(
        command, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **pipes
    ) as process:
        # If the answer never comes, this ends the wait and the test fails.
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()

        def send(text):
            process.stdin.write(text)
            process.stdin.flush()
            return (process.stderr if as_json else process.stdout).readline()

        try:
            assert send("k,agree\n160,160\n").startswith("Poll 1: estimate 0%")
            assert send("160,160\n").startswith("Poll 2: ")
            assert send("160,160\n") == "The decision is final at its poll 3: agree.\n"
            assert send("").startswith("Poll 3: ")
            process.send_signal(signal.SIGINT)
            summary = process.stdout.read()
        finally:
            watchdog.cancel()
    assert process.returncode == 0
    assert json.loads(summary)["polls"] == 3 if as_json else "3 polls of k = 160" in summary
