import gzip
import tracemalloc

import pytest

from snowray.errors import InputError
from snowray.inputs.validator_set import Validator
from snowray.inputs.validators import read_validators
from tests.inputs.sheets import write_workbook

CLEAN = [Validator("a", 1200000), Validator("b", 0), Validator("c", 35)]


def stakes_in(source):
    return read_validators(source).stakes


@pytest.mark.parametrize(
    "text",
    [
        "id,stake\na,1200000\nb,0\nc,35\n",
        "\ufeffNode ID;Stake (AVAX);\r\na;1.200.000;\r\n;;\r\nb;0;\r\nc;35,0;",
        "address\ttokens\ra\t1 200 000\r   \rb\t0\rc\t35\r",
        'weight, remark, validator\n"1,200,000", stake, a\n0, , b\n3.5E1, "x\ny", c\n',
        "sep=;\nid;stake\na;1200000\nb;0\nc;35\n",
        "# Exported today\nStake\n\nid,stake\na,1200000\nb,0\nc,35\nTotal,1200035\n",
        "Details,Stake\nid,stake\na,1200000\nid,stake\nb,0\nc,35\n",
        "```\nid,stake\na,1200000\nb,0\nc,35\n```\n",
        "name,id,weight,delegatorWeight\nx,a,1000000,200000\nx,b,0,\nx,c,30,5\n",
        "id,weight,delegatorWeight,totalWeight\na,1000000,200000,1200000\nb,0,0,0\nc,30,5,35\n",
        '\n[{"id": "a", "weight": 1200000}, {"id": "b", "weight": 0}, {"id": "c", "weight": 35}]',
        '```json\n{"a": 1200000, "b": 0, "c": 35}\n```\n',
        b"id,stake,city\na,1200000,Z\xfcrich\nb,0\nc,35\n",
    ],
)
def test_files_as_people_save_them(saved, text):
    assert list(read_validators(saved(text)).validators) == CLEAN


def test_a_gzipped_table(saved):
    assert stakes_in(saved(gzip.compress(b"stake\n3\n4\n"), "stakes.csv.gz")) == [3, 4]


def test_a_workbook_with_notes_first_and_an_offset_table(tmp_path):
    table = [[], ["", "Report"], ["", "id", "stake"], ["", 7, 1.234], [], ["", "b", "12000000000000000001"]]
    found = read_validators(write_workbook(tmp_path / "s.XLSX", [["Read me"]], [], table))
    assert list(found.validators) == [Validator("7", 1234), Validator("b", 12000000000000000001000)]


def test_a_workbook_error_names_the_row(tmp_path):
    with pytest.raises(InputError, match=r"line 4: the stake '-1' is negative"):
        read_validators(write_workbook(tmp_path / "s.xlsx", [[], ["id", "stake"], [], ["a", -1]]))


@pytest.mark.parametrize("content", [b"", b"id,stake\n", b"PK\x05\x06" + bytes(18)])
def test_a_file_that_is_no_workbook(saved, content):
    with pytest.raises(InputError, match="cannot be read as an xlsx workbook"):
        read_validators(saved(content, "s.xlsx"))


def test_stakes_stay_exact(saved):
    assert stakes_in(saved(f"stake\n{2**80 + 1}\n1\n")) == [2**80 + 1, 1]
    found = read_validators(saved("id,stake\na,123456789012345678901234567890.125\nb,0.10\nc,1.234\n"))
    assert found.stakes == [123456789012345678901234567890125, 100, 1234]
    assert "10^3" in found.notes[0]


@pytest.mark.parametrize(
    ("text", "stakes"),
    [
        ('id,stake\na,"1,234"\nb,"1,000,000"\n', [1234, 1000000]),
        ("id;stake\na;1,234\nb;0,5\n", [1234, 500]),
        ("id;stake\na;1.234\nb;0,5\n", [12340, 5]),
        ("id,stake\na,1.234\nb,2\n", [1234, 2000]),
        ('id,stake\na,"126,400"\nb,0\nc,"9,500"\n', [126400, 0, 9500]),
        ("id;stake\na;126.400\nb;9.500\n", [126400, 9500]),
    ],
)
def test_the_rest_of_the_file_can_settle_a_mark(saved, text, stakes):
    assert stakes_in(saved(text)) == stakes


def test_one_owner_typed_in_two_ways_is_one_owner(saved):
    found = read_validators(saved("id,stake,owner\na,1,Caf\u00e9\nb,1,CAFE\u0301\nc,1,\n"))
    assert [validator.owner for validator in found.validators] == ["Caf\u00e9", "Caf\u00e9", None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the file is empty"),
        ("\nid,stake\n\n", "line 2: the table is empty"),
        ("id,stake\na,1\nb,-5\n", "line 3: the stake '-5' is negative"),
        ('id,stake\n"a\nb",1\n\nc,lots\n', "line 5: the stake 'lots' is not a number"),
        ("id,stake\na,NaN\n", "line 2: the stake 'NaN' is not a number"),
        ("id,stake\na,\n", "line 2: the stake is empty"),
        ("id,stake\nNodeID-a,1\nb,2\nNodeID-a,3\n", "line 4: the id 'NodeID-a' is repeated from line 2"),
        ("id,stake\na,1\nb,2\n,3\n", "line 4: this row has no name and is the sum"),
        ("id,stake\na,0\n", "every stake is zero"),
        ('id,stake\na,5\nb,"1,234"\n', "line 3: the stake '1,234' could be 1234 .* Write 1234 .* 1.2340"),
        ("id;stake\na;1.234\nb;1,234\n", "line 2: the stake '1.234' could be"),
        ("id;stake\na;1.234\n", "line 2: the stake '1.234' could be"),
        ('id,stake\na,1.5\nb,"1,5"\nc,1.234\n', "line 4: the stake '1.234' could be"),
        ("id,stake\na,1,234\n", "line 2: the row has 3 cells and the header has 2"),
        ('id,stake\n"a,1\nb,2\n', "line 2: .* quotes"),
        ("id,stake,weight\na,1,2\n", "line 1: 'stake' and 'weight' could each be the stake column"),
        ("id,stake\na,1\nb,2\nTotal,9\n", "line 4: this looks like a total"),
        ("a,1\nb,2\n", "headings seem to be 'a', '1'.* add a header"),
        ("id,stake\na,1\n".encode("utf-16"), "save as UTF-8"),
        pytest.param("id,stake\na," + "9" * 5000, "line 2: .* up to 100 digits", id="long number"),
        pytest.param("id,stake\n" + "x" * 1_000_001, "line 2: the line is over the limit", id="long line"),
    ],
)
def test_bad_tables_name_the_line(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_validators(saved(text))


def test_a_count_builds_nothing():
    tracemalloc.start()
    found = read_validators("10,000,000").validators
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100_000
    assert (len(found), found[-1], found[:1]) == (10**7, Validator("10000000", 1), [Validator("1", 1)])
    assert (stakes_in("5"), stakes_in(2), read_validators("2").is_count) == (5, 2, True)


@pytest.mark.parametrize(
    ("source", "message"),
    [("0", "from 1 to"), ("-3", "from 1 to"), ("10000001", "from 1 to"), ("2.5", "no such file")],
)
def test_bad_counts(source, message):
    with pytest.raises(InputError, match=message):
        read_validators(source)


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("sui-2024-10-25.csv", 108, 241723549529777059),
        ("cosmos-2024-10-25.csv", 200, 26536556184420),
        ("small-alpine.csv", 6, 1),
        ("small-benchmark-l1.csv", 8, 100000),
        ("avalanche-mainnet-2026-05-02.json", 662, 2999999766535962),
    ],
)
def test_real_stakes(data, name, count, first):
    stakes = stakes_in(str(data / "stakes" / name))
    assert (len(stakes), stakes[0]) == (count, first)
