"""Tables of delays as people keep them."""

import pytest

from snowray import InputError
from snowray import wan as run_wan
from snowray.design.wan.regions import WORLD, Regions, read_regions
from tests.inputs.sheets import write_workbook

TWO = Regions(("Oslo", "São Paulo"), ((1.5, 210.0), (1200.0, 2.0)))


@pytest.mark.parametrize(
    "text",
    [
        "region,Oslo,São Paulo\nOslo,1.5,210\nSão Paulo,1200,2\n",
        '\ufeffRound trips\r\n\r\nRegion,Oslo,São Paulo,\r\n\r\nsão paulo,"1,200",2 ms,\r\nOSLO,1.5,210,\r\n',
        "Oslo,São Paulo,region\n1.5,210,Oslo\n1200,2,São Paulo\n",
        "Oslo,,São Paulo\n1.5,Oslo,210\n1200,São Paulo,2\n",
        "From \\ To;Oslo;São Paulo\nOslo;1,5;210\nSão Paulo;1200;2\n",
        "Region (ms)\tOslo\tSão Paulo\nOslo\t1.5\t210\nSão Paulo\t1 200\t2\n",
        "Between Oslo, São Paulo\n,Oslo,São Paulo\nOslo,1.5,210\nSão Paulo,1200,2\n",
        "|RTT|Oslo|São Paulo|\n|---|:-:|--|\n| **Oslo** | 1.5 | 210 |\n| **São Paulo** | 1200 | 2 |\n",
        "Source;Destination;Avg\nOslo;Oslo;1,500\nOslo;São Paulo;210,0\nSão Paulo;Oslo;1200\n",
        '{"unit": "ms", "data": {"Oslo": {"São Paulo": 210, "Oslo": 1.500}, "São Paulo": {"Oslo": 1200}}}',
        '[{"from": "Oslo", "to": "Oslo", "ms": 1.5}, {"from": "Oslo", "to": "São Paulo", "ms": "210"},'
        ' {"to": "Oslo", "from": "São Paulo", "ms": 1.2e3}]',
    ],
)
def test_regions_are_read_as_people_save_them(saved, text):
    assert read_regions(saved(text)) == TWO


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("region,a,b\na,,30\nb,30,-\n", "taken as 2 ms where none is given: a, b."),
        ("region,a,b\na,2,30\nb,,2\n", "takes the other's figure: b to a."),
        ("region,a,b\na,2,30\n", "have no row: 'b'."),
        ("from,to,min,avg\na,b,9,30\n", "The delays are 'avg'. Not used: 'min'."),
        ("region,a,b,Why\na,2,30,new cable\nb,30,2,\n", "column 'Why' is no region's"),
        ("region,a,Notes,b\na,2,1,30\nb,30,see 1,2\n", "column 'Notes' is no region's"),
        ("region,a,b,Mean\na,2,30,16\nb,30,2,16\nMean,16,16,16\nFrom our probes\n", "left out: 4, 5."),
        ("# May\n|ms|a|b|\n|-|-|-|\n|a||30|\n|b|30||\n# April\n|ms|b|c|\n|b||9|\n", "starts at line 7"),
    ],
)
def test_what_is_assumed_or_left_out_is_noted(saved, text, note):
    found = read_regions(saved(text))
    assert found == Regions(("a", "b"), ((2, 30), (30, 2)))
    assert note in " ".join(found.notes)


def test_a_triangle_in_a_workbook(tmp_path):
    write_workbook(tmp_path / "a.xlsx", [["Notes"]], [["", "b", "c"], ["a", 10, 20.125], ["b", "", 30]])
    trips = (2, 30, 10), (30, 2, 20.125), (10, 20.125, 2)
    assert read_regions(str(tmp_path / "a.xlsx")) == Regions(("b", "c", "a"), trips)


def test_a_zero_between_regions_is_kept_and_reaches_the_notes_of_a_run(saved):
    table = saved("region,1,2\n1,2,0\n2,30,2\n")
    assert read_regions(table).round_trips == ((2, 0), (30, 2))
    assert "not measured: 1 to 2." in run_wan(validators=4, regions=table).notes[0]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "empty"),
        ("region,a,b\nc,1,2\nd,2,1\n", "no header .* names the regions of the rows"),
        ("region,a,b\na,1,2\nc,2,\n", "between 'b' and 'c'"),
        ("region,a,b\na,1,2\nc,2,1\n", "differ.*no row: 'b'.*no column: 'c'"),
        (",a,b,c,d\na,,5\nb\nc,6\nd,7,8\n", r"between 'c' and each of 'b', 'd'\. "),
        (",a,b,c,d\na,,,5,6\nb,,,7,8\n", r"between 'a' and 'b'; 'c' and 'd'\. "),
        ("region,a,b\na,1,2\nA,2,1\n", "line 3: the region 'A' has two rows"),
        ("region,a,A\na,1,2\n", "two columns"),
        ("region,a,b\na,1,slow\nb,2,1\n", "line 2: the delay from 'a' to 'b' must be a number"),
        ("region,a,b\na,1,2\n,2,1\n", "line 3: a region's name is missing"),
        ("a,b,c\na\nb,20\nc,90,100\n", "line 1: the header needs a first cell"),
        ("from,to,rtt\na,b,5\na,b,6\n", "line 3: .* given twice"),
        ("from,to,low,high\na,b,5,6\n", "which column has the delays .'low', 'high'"),
        ("from,to,rtt_us\na,b,5\n", "not in milliseconds"),
        ("RTT (s),a\na,0.1\n", "not in milliseconds"),
        ("from,to,rtt\n" + "".join(f"a,{i},5\n" for i in range(1000)), "line 1001: the limit is 1,000"),
        ('{"p50": {"a": {"b": 1}}, "p90": {"a": {"b": 2}}}', "several: p50, p90"),
        ('{"a": {"b": true}}', "must be a number"),
        ("[1, 2]", "expected one table"),
        ("region,a,b\na,1,-2\nb,2,1\n", "must be from 0 to 60,000 ms"),
        ("region;a;b\na;1;1,200\nb;2;1\n", "could be 1200"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_table_of_regions_is_refused_with_its_place(saved, text, said):
    with pytest.raises(InputError, match=said):
        read_regions(saved(text))


def test_the_built_in_regions_are_those_measured(data):
    assert read_regions(str(data / "round-trips.csv")) == WORLD


def test_one_way_delays_are_not_halved_and_the_output_says_which_was_assumed(saved, snowray):
    table = saved("region,a\na,20\n")
    both = [run_wan(validators=4, regions=table, one_way=one_way) for one_way in (False, True)]
    same = [run_wan(validators=4, round_trip=trip) for trip in (20, 40)]
    assert [one.results[0].median_ms for one in both] == [one.results[0].median_ms for one in same]
    assert [one.conditions["one_way"] for one in both] == [False, True]
    for flags, said in (((), "taken as round trips"), (("--one-way",), "taken as one-way delays")):
        assert said in " ".join(snowray("wan", "--validators", 4, "--regions", table, *flags).out.split())
    with pytest.raises(InputError, match="give regions too"):
        run_wan(validators=4, one_way=True)
