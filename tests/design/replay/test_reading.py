import pytest

from snowray.design.replay.decisions import RecordedPoll
from snowray.design.replay.polls import read_polls
from snowray.errors import InputError
from tests.inputs.sheets import write_workbook

CLEAN = [RecordedPoll(20, 18, 1, 7), RecordedPoll(20, 20, 0, 7), RecordedPoll(20, 3, 15, "b")]


@pytest.mark.parametrize(
    "text",
    [
        "decision,k,agree,oppose\n7,20,18,1\n7,20,20,0\nb,20,3,15\n",
        "Polls of node 3\n\nOppose;AGREE ;K;Decision;Side\r\n"
        "1;18,0;20;7.0;agree\r\n;2E1;;;agree\r\n15;3;20;b;\r\n",
        '\n{"version": 1, "k": 20, "agree": 18, "oppose": 1, "decision": 7}\n\n'
        '{"Decision": 7.0, "agree": 20.0, "k": "20"}\n{"k": 20, "agree": 3, "oppose": 15, "decision": "b"}',
    ],
)
def test_files_as_people_save_them(saved, text):
    assert list(read_polls(saved(text))) == CLEAN


def test_a_workbook(tmp_path):
    rows = [["k", "agree", "oppose", "decision"], *map(list, CLEAN)]
    assert list(read_polls(write_workbook(tmp_path / "polls.xlsx", rows))) == CLEAN


def test_k_can_come_from_the_flag(saved):
    assert list(read_polls(saved("agree\n18\n"), 20)) == [RecordedPoll(20, 18, 0, None)]


def test_one_decision_typed_in_two_ways_is_one_decision(saved):
    polls = read_polls(saved("decision,agree\nFirst,1\nfirst.,1\n007,1\n"), 1)
    assert [poll.decision for poll in polls] == ["First", "First", "007"]


@pytest.mark.parametrize(
    ("text", "k", "message"),
    [
        ("", None, "line 1: the file is empty"),
        ("k,agree\n", None, "line 1: the table is empty"),
        ("k,agree\n20,18\n\n20,21\n", None, "line 4: agree 21 is more than the k = 20"),
        ("k,agree,oppose\n20,18,3\n", None, "line 2: agree 18 plus oppose 3 is more than"),
        ("k,agree\n20,-1\n", None, "line 2: agree must be a whole number"),
        ("k,agree\n20,0.9\n", None, "line 2: agree must be a whole number"),
        ("k,agree\n20,\n", None, "line 2: agree has no value"),
        ("k,agree\n0,0\n", None, "line 2: k must be from 1"),
        ("k,agree\n20,18\n21,18\n", None, "line 3: k is 21 here, but line 2 says 20"),
        ("k,agree\n20,18\n", 30, "line 2: k is 20 here, but --k says 30"),
        ("agree\n18\n", None, "line 2: the poll has no k"),
        ("k;agree\n2000;1,000\n", None, "line 2: agree '1,000' could be 1000"),
        ("k,agree (%)\n160,90\n", None, "not a percentage"),
        ("decision,agree\na,1\nb,1\na,1\n", 1, "line 4: decision 'a' began on line 2"),
        ('{"k": 20, "agree": 18}\n{"k": 20, "ag', None, "line 2: each line must be one whole JSON object"),
        ('{"k": 20, "agree": true}', None, "line 1: agree must be a whole number"),
        ('{"k": 20}', None, "line 1: agree has no value"),
        ('{"k": 20, "agree": 1, "decision": []}', None, "line 1: the decision must be text"),
        ('[{"k": 20, "agree": 1}]', None, "line 1: this is a JSON list"),
        pytest.param('{"agree": ' + "[" * 100_000, 1, "line 1: each line must be", id="nested"),
    ],
)
def test_bad_polls_name_the_line(saved, text, k, message):
    with pytest.raises(InputError, match=message):
        list(read_polls(saved(text), k))
