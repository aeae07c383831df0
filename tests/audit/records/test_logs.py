import gzip
import io
import math
import random

import pytest

from snowray.audit.records import log_summary as records_log
from snowray.audit.records.logs import BlockAdded, PollFinished, read_events
from tests.audit.records.logs import block, early_ended, poll, record

FATES = ("polls", "agreeing", "other_block", "dropped", "waiting")


@pytest.fixture
def replay(snowray, tmp_path):
    def run(text, *flags):
        (tmp_path / "node.txt").write_text(text)
        return snowray("replay", tmp_path / "node.txt", *flags)

    return run


def fates(ran):
    (chain,) = ran.json["chains"]
    return tuple(chain[name] for name in FATES)


@pytest.mark.parametrize("form", ["plain", "json"])
def test_the_shared_samples(snowray, data, form):
    ran = snowray("replay", data / "logs" / f"synthetic-polls-{form}.log", "--json")
    assert fates(ran) == (3, 42, 3, 6, 9)
    assert ran.json["chains"][0]["dissent"] == {"low": 0, "high": 0.3}


@pytest.mark.parametrize("form", ["plain", "json", "colour"])
@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("prefix", ["", "Aug 22 12:00:00 host avalanchego[7]: "])
def test_every_form_among_unrelated_lines(replay, form, old, prefix):
    lines = [
        "starting up\n",
        record("finishing poll", {"result": "Bag[ids.ID]: (Size = 1)\n    A: 1"}, form=form),
        poll({"B": 2, "A": 15}, 1, old=old, form=form),
        "goroutine 1 [running]:\n",
        poll({"A": 9}, 5, old=old, form=form),
    ]
    ran = replay("".join(prefix + line for line in lines), "--json")
    assert fates(ran) == (2, 24, 2, 8, 6)
    assert (ran.json["chains"][0]["chain"], ran.json["damaged_lines"]) == ("C", 0)
    assert ran.json["chains"][0]["waited_on"] == {"NodeID-slow": 6}


@pytest.mark.parametrize("form", ["plain", "json"])
def test_a_line_cut_anywhere_is_never_misread(form):
    line, following = poll({"A": 12, "B": 3}, 4, form=form), poll({"C": 20}, form=form)
    for cut in range(len(line)):
        for lines in ([line[:cut] + "\n", following], [line[:cut] + following], [line[cut:], following]):
            *first, last = [e for e in read_events(lines) if isinstance(e, PollFinished)]
            assert (last.chain, last.received) == ("C", {"C": 20})
            assert [(e.waiting, e.received) for e in first] in ([], [({"NodeID-slow": 4}, {"A": 12, "B": 3})])


def test_cut_lines_are_counted_and_left_out(replay):
    line = poll({"A": 16}, 4)
    ran = replay(line[35:] + line + line[:-4], "--json")
    assert (fates(ran), ran.json["damaged_lines"]) == ((1, 16, 0, 0, 4), 2)


def test_rotated_files_are_read_oldest_first_across_new_year(snowray, tmp_path):
    """The blocks are in the oldest file, so the conflict is proven only if it is read first."""
    oldest = block("A", "G", 1, time="12-31|23:00:00.000") + block("B", "G", 1)
    (tmp_path / "C.log.2.gz").write_bytes(gzip.compress(oldest.encode()))
    (tmp_path / "C.log.1").write_text(poll({"A": 15, "B": 5}, time="01-01|00:00:00.000"))
    (tmp_path / "C.log").write_text(poll({"A": 15, "B": 2}, 3, time="01-02|00:00:00.000"))
    (tmp_path / "P.log").write_text("")
    for arguments in ([tmp_path], sorted(tmp_path.iterdir()), [tmp_path, tmp_path / "C.log"]):
        assert snowray("replay", *arguments, "--json").json["chains"][0]["conflicting"] == 7


def test_a_gzip_that_ends_early_keeps_what_came_before(snowray, tmp_path):
    packed = gzip.compress("".join(poll({f"A{i}": 20}) for i in range(2000)).encode())
    (tmp_path / "C.log.gz").write_bytes(packed[: len(packed) // 2])
    found = snowray("replay", tmp_path / "C.log.gz", "--json").json
    assert 500 < found["polls"] < 2000
    assert "ends early" in found["notes"][0]


def test_chains_are_kept_apart(replay):
    found = replay(poll({"A": 20}, chain="P") + poll({"A": 10}) * 2, "--json").json
    assert [(c["chain"], c["dissent"]["high"]) for c in found["chains"]] == [("C", 0.5), ("P", 0)]


@pytest.mark.parametrize(
    ("other", "agreeing", "ancestor", "conflicting"),
    [
        ("A1", 15, 4, 0),
        ("A3", 19, 0, 0),
        ("B2", 15, 0, 4),
        ("B1", 15, 0, 4),
        ("B3", 15, 0, 4),
        ("X", 15, 0, 0),
    ],
)
def test_only_another_branch_is_proven_dissent(replay, other, agreeing, ancestor, conflicting):
    tree = [
        ("A1", "G", 1),
        ("A2", "A1", 2),
        ("A3", "A2", 3),
        ("B1", "G", 1),
        ("B2", "A1", 2),
        ("B3", "B2", 3),
    ]
    (chain,) = replay("".join(block(*b) for b in tree) + poll({other: 4, "A2": 15}, 1), "--json").json[
        "chains"
    ]
    assert (chain["agreeing"], chain["ancestor"], chain["conflicting"]) == (agreeing, ancestor, conflicting)
    assert chain["dissent"] == {"low": conflicting / 20, "high": (20 - agreeing) / 20}


@pytest.mark.parametrize(
    ("votes", "agreeing", "conflicting"),
    [
        ({"A1": 8, "A2": 7, "B2": 5}, 15, 5),
        ({"A1": 8, "A3": 7, "A2": 5}, 20, 0),
        ({"A1": 8, "A2": 6, "A3": 4, "B3": 2}, 18, 2),
    ],
)
def test_a_split_above_the_most_named_block_is_not_agreement(replay, votes, agreeing, conflicting):
    tree = [("A1", "G", 1), ("A2", "A1", 2), ("B2", "A1", 2), ("A3", "A2", 3), ("B3", "A2", 3)]
    (chain,) = replay("".join(block(*b) for b in tree) + poll(votes), "--json").json["chains"]
    assert (chain["agreeing"], chain["conflicting"]) == (agreeing, conflicting)


@pytest.mark.parametrize(("added", "ancestor"), [("", 0), (block("B", "A", 2, "added block"), 5)])
def test_older_nodes_give_the_parent_in_a_second_line(replay, added, ancestor):
    text = block("A", None, 1) + block("B", None, 2) + added + poll({"A": 5, "B": 15})
    (chain,) = replay(text, "--json").json["chains"]
    assert (chain["ancestor"], chain["conflicting"]) == (ancestor, 0)


def test_a_forgotten_block_proves_nothing(monkeypatch):
    monkeypatch.setattr(records_log, "REMEMBERED_BLOCKS", 2)
    tree = records_log.BlockTree()
    for name in "ABC":
        tree.add(BlockAdded("C", name, 1, "G"))
    assert (tree.relation("A", "C"), tree.relation("B", "C")) == ("unplaced", "conflicting")


def test_a_poll_that_outlives_its_block_is_not_silence(replay):
    accepted = block("A", None, 1, "accepting block") + record("Snowman engine can quiesce")
    text = poll({"A": 15}, 5) + accepted + poll({}, 5) * 3 + block("B", "A", 2) + poll({}, 5)
    (chain,) = replay(text, "--json").json["chains"]
    assert (chain["polls"], chain["outlived"], chain["dropped"], chain["accepted"]) == (5, 3, 15, 1)


@pytest.mark.parametrize(("dissenters_last", "reads"), [(False, "10.0%"), (True, "0.4%")])
def test_early_ended_polls_hide_dissenters_who_reply_last(replay, dissenters_last, reads):
    """True dissent is 10% in both. One figure would say 10.0% or 0.4%; the range holds it in both."""
    draw = random.Random(3)
    lines = [block("A", "G", 1), block("B", "G", 1)]
    # Each number of dissenters appears as often as the binomial says, so only the order is random.
    for against in range(21):
        replies = ["A"] * (20 - against) + ["B"] * against
        for _ in range(round(20_000 * math.comb(20, against) * 0.1**against * 0.9 ** (20 - against))):
            lines.append(early_ended(replies if dissenters_last else draw.sample(replies, 20)))
    (chain,) = replay("".join(lines), "--json").json["chains"]
    naive = chain["other_block"] / (chain["agreeing"] + chain["other_block"])
    assert f"{naive:.1%}" == reads
    assert chain["dissent_in_random_order"] == pytest.approx({"low": naive, "high": naive})
    assert chain["dissent"]["low"] < 0.1 < chain["dissent"]["high"] < 0.26


def test_a_late_stall_shows_in_the_recent_range_and_the_plot(replay, tmp_path):
    text = poll({"A": 15}, 5) * 1000 + poll({"A": 8}, 2) * 200
    ran = replay(text, "--plot", tmp_path / "p.svg")
    assert ran.out.endswith("Over the last 200 polls the range is 0% to 60%.\n")
    assert "Still waiting" in (tmp_path / "p.svg").read_text()


def test_a_quiet_log_gives_no_comfort_about_liars(replay):
    ran = replay(poll({"A": 15}, 5))
    assert "no reason to assume fewer liars" in ran.out
    assert "range 0% to 25%" in ran.out
    assert replay(poll({"A": 15}, 5), "--json").json["upper_bound"] is None


@pytest.mark.parametrize(("draws", "flags", "k"), [(4, [], 20), (4, ["--k", 5], 5), (60, [], 60)])
def test_k_is_the_flag_or_the_stock_value_or_the_largest_poll(replay, draws, flags, k):
    found = replay(poll({"A": draws}), "--json", *flags).json
    assert (found["chains"][0]["k"], found["chains"][0]["dropped"]) == (k, k - draws)
    assert any("pass --k" in note for note in found["notes"]) == (not flags)
    assert replay(poll({"A": draws}), *flags).out.endswith("check --k.\n") == (k == 20)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (record("initializing node"), [], "--log-level=debug on avalanchego v1.14.2 or later"),
        (record("initializing node", form="json"), [], "--log-level=verbo"),
        ("\n" + poll({"A": 20}), ["--k", 10], "line 2: this poll has 20 draws, but --k is 10"),
        (poll({"A": 20}), ["--rule", "ray"], "--rule does not apply"),
    ],
)
def test_bad_logs(replay, text, flags, message):
    ran = replay(text, *flags)
    assert ran.status == 2
    assert message in ran.err


def test_a_log_on_standard_input(snowray, monkeypatch):
    monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BytesIO(poll({"A": 15}, 5, chain="\x1b[2J").encode()))
    )
    ran = snowray("replay", "-")
    assert ran.out.startswith("\\x1b[2J chain, poll 1: dissent 0% to 25%")
    assert "\x1b" not in ran.out
