"""Logs of a node that sends no polls, and logs as Docker and journald store them."""

import io
import json

import pytest

from tests.audit.records.logs import block, poll, record

POLL = poll({"A": 15}, 5)


def dropped(reason="insufficient connected stake", time="08-22|12:00:05.000", form="plain", **fields):
    fields = {"reason": reason, "blkID": "A", **(fields or {"ratio": 0.55})}
    return record("dropped query for block", fields, time=time, form=form, caller="snowman/engine.go:9")


@pytest.fixture
def replay(snowray, saved):
    return lambda text, *flags: snowray("replay", saved(text, "node.txt"), *flags)


@pytest.mark.parametrize("form", ["plain", "json", "colour"])
@pytest.mark.parametrize("before", ["", POLL * 3], ids=["alone", "after polls"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_node_that_stopped_polling_says_since_when_and_why(replay, form, before, end):
    text = before + dropped(form=form, ratio=0.7) + dropped(time="08-22|12:09:00.000", form=form)
    text = text.replace("\n", end)
    (chain,) = replay(text, "--json").json["chains"]
    assert chain["stopped"] == {
        "reason": "insufficient connected stake",
        "since": "08-22 12:00:05.000",
        "last": "08-22 12:09:00.000",
        "connected_stake": 0.55,
    }
    out = replay(text).out
    assert out.endswith("has stopped polling, because only 55% of the stake is connected.\n")
    assert "log-level" not in out


@pytest.mark.parametrize(
    ("line", "why"),
    [
        (dropped("insufficient number of validators", size=20), "total weight is below k = 20"),
        (dropped("something new"), "drops its queries (something new)"),
        (dropped(ratio=float("nan")), "too little of the stake"),
        (dropped()[:-20] + "\n", "the line is cut"),
        (record("shutting down chain", {"reason": "an error", "error": "disk full"}), "error (disk full)"),
    ],
    ids=range(5),
)
def test_each_cause_is_named(replay, line, why):
    assert why in replay(POLL + line).out.splitlines()[-1]


@pytest.mark.parametrize(
    ("after", "said"),
    [
        (POLL, "It resumed"),
        (block("A", None, 1, "accepting block"), "It resumed"),
        (record("starting consensus", {"lastAcceptedID": "A"}), "It was then restarted"),
    ],
    ids=range(3),
)
def test_a_stop_that_ended_is_still_reported(replay, after, said):
    (chain,) = replay(dropped() * 2 + after, "--json").json["chains"]
    assert (chain["stopped"], chain["dropped_queries"]) == (None, {"insufficient connected stake": 2})
    assert said in replay(dropped() + after).out


def test_another_chains_polls_do_not_hide_a_stop(replay):
    chains = replay(dropped() + poll({"A": 20}, chain="P"), "--json").json["chains"]
    assert [(c["chain"], bool(c["stopped"])) for c in chains] == [("P", False), ("C", True)]


def test_an_orderly_exit_is_no_stop(replay):
    assert "stopped" not in replay(POLL + record("shutting down chain router")).out


def test_a_stop_is_said_on_a_stream_and_in_the_plot(snowray, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(dropped().encode())))
    ran = snowray("replay", "-", "--plot", tmp_path / "p.svg")
    assert ran.out.startswith("C chain: the node has stopped polling")
    assert "polling has stopped" in (tmp_path / "p.svg").read_text()


def docker(text, piece=16384):
    """Go's encoder escapes angle brackets."""
    pieces = (line[i : i + piece] for line in text.splitlines(True) for i in range(0, len(line), piece))
    lines = "".join(json.dumps({"log": p, "stream": "stdout", "time": "2026"}) + "\n" for p in pieces)
    return lines.replace("<", "\\u003c").replace(">", "\\u003e")


def journal(text):
    said = (list(line.encode()) if "\x1b" in line else line for line in text.splitlines())
    return "".join(json.dumps({"_PID": "7", "MESSAGE": message}) + "\n" for message in said)


@pytest.mark.parametrize("wrap", [docker, journal])
@pytest.mark.parametrize("form", ["plain", "json", "colour"])
def test_a_wrapped_log_reads_as_the_log_itself(replay, wrap, form):
    text = "".join(
        [
            block("A", "G", 1, form=form),
            block("B", "G", 1, form=form),
            poll({"A": 15, "B": 4}, 1, form=form),
            poll({f"{i:049}": 1 for i in range(600)}, chain="P", form=form),
            dropped(form=form),
        ]
    )
    found = replay(wrap(text), "--json").json
    assert found == replay(text, "--json").json
    assert [(c["chain"], c["conflicting"], c["k"]) for c in found["chains"]] == [("C", 4, 20), ("P", 0, 600)]


def test_a_cut_docker_line_is_damaged_and_no_poll(replay):
    found = replay(docker(POLL) + docker(POLL)[:-60], "--json").json
    assert (found["polls"], found["damaged_lines"]) == (1, 1)


def test_the_shared_cases(snowray, data):
    (chain,) = snowray("replay", data / "cases" / "docker-json.log", "--json").json["chains"]
    assert (chain["chain"], chain["polls"]) == ("C", 3)
    out = snowray("replay", data / "cases" / "dropped-queries.log").out
    assert "stopped polling, because only 60% of the stake is connected" in out
