"""Whatever a set says of a validator is used or reported, in a table as in JSON."""

import csv
import io
import json

import pytest

from snowray.errors import InputError
from snowray.inputs.validators import read_validators
from tests.inputs.sheets import write_workbook


@pytest.fixture(params=["json", "csv", "csv with CRLF", "xlsx"])
def read(request, saved, tmp_path):
    def read_rows(rows, *subnet, **columns):
        cells = [list(rows[0]), *([str(value) for value in row.values()] for row in rows)]
        if request.param == "json":
            path = saved(json.dumps({"data": {"items": rows}}), "v.json")
        elif request.param == "xlsx":
            path = write_workbook(tmp_path / "v.xlsx", cells)
        else:
            text = io.StringIO()
            csv.writer(text, lineterminator="\r\n" if "CRLF" in request.param else "\n").writerows(cells)
            path = saved(text.getvalue())
        return read_validators(path, *subnet, **columns)

    return read_rows


def two(key, good, bad):
    return [{"nodeId": "NodeID-a", "weight": 7, key: good}, {"nodeId": "NodeID-b", "weight": 3, key: bad}]


def fate(found, node="NodeID-b"):
    for validator in found.validators:
        if validator.id == node:
            return "inactive" if not validator.active else "offline" if validator.connected is False else "up"
    return "left out"


@pytest.mark.parametrize(
    ("key", "good", "bad", "expected"),
    [
        ("isConnected", True, False, "offline"),
        ("connected", "true", "false", "offline"),
        ("Online?", "Yes", "No", "offline"),
        ("offline", 0, 1, "offline"),
        ("delinquent", False, True, "offline"),
        ("Status", "Online", "Offline", "offline"),
        ("connection_status", "connected", "DISCONNECTED", "offline"),
        ("status", "active", "hibernating", "offline"),
        ("state", "ok", 7, "offline"),
        ("active", "yes", "perhaps", "offline"),
        ("isActive", True, False, "inactive"),
        ("status", "Active", "Inactive", "inactive"),
        ("remainingBalance", 5000, 0, "inactive"),
        ("Balance (AVAX)", "1.5", "0.00", "inactive"),
        ("jailed", False, True, "left out"),
        ("status", "BOND_STATUS_BONDED", "BOND_STATUS_UNBONDING", "left out"),
        ("validationStatus", "active", "completed", "left out"),
        ("validationStatus", "active", "pending", "left out"),
        ("status", "active", "", "up"),
        ("remark", "", "offline", "up"),
        ("KYC status", "ok", "overdue", "up"),
        ("uptime", "99.5", "0", "up"),
        ("delegated stake", 0, 50, "up"),
    ],
)
def test_a_mark_is_used_or_reported(read, key, good, bad, expected):
    found = read(two(key, good, bad))
    assert (fate(found, "NodeID-a"), fate(found)) == ("up", expected)
    (note,) = found.notes
    assert ("NodeID-b" in note, "NodeID-a" in note, repr(key) in note) == (True, False, True)


@pytest.mark.parametrize(
    ("key", "value"), [("city", "Down Under"), ("activationEpoch", 512), ("bonded", 900), ("jailed", "")]
)
def test_other_columns_raise_no_alarm(read, key, value):
    found = read(two(key, value, value))
    assert (fate(found), found.notes) == ("up", [])


def test_a_state_beside_a_country_is_a_place(read):
    assert fate(read([{**row, "country": "US"} for row in two("state", "Ohio", "Utah")])) == "up"


def test_a_list_of_several_subnets_needs_one_chosen(read):
    rows = [*two("subnetId", "S", "T"), {"nodeId": "NodeID-a", "weight": 9, "subnetId": "T"}]
    found = read(rows, "T")
    assert (found.stakes, found.subnet) == ([3, 9], "T")
    assert "another subnet: NodeID-a" in found.notes[0]
    with pytest.raises(InputError, match=r"2 subnets\. Choose one with --subnet: S, T"):
        read(rows)
    with pytest.raises(InputError, match="no validator of subnet U"):
        read(two("subnetId", "S", "S"), "U")


def test_delegations_count_and_a_finished_term_does_not(read):
    keys = ("nodeId", "amountStaked", "amountDelegated", "validationStatus")
    rows = [("NodeID-a", "900", "0", "completed"), ("NodeID-a", "20", "5", "active")]
    found = read([dict(zip(keys, row, strict=True)) for row in rows])
    assert [(v.id, v.stake) for v in found.validators] == [("NodeID-a", 25)]


def test_a_set_with_nobody_left_says_why(read):
    with pytest.raises(InputError, match=r"no validator in it is in the current set.*'jailed' is"):
        read(two("jailed", True, True))


def test_rows_with_no_stake_are_noted(read):
    assert read([{"id": "a", "stake": 1}, {"id": "b", "stake": 0}]).notes == [
        "No stake, so never sampled: b."
    ]


def test_repeated_and_blank_names_are_told_apart(read):
    found = read([{"name": n, "tokens": t} for t, n in enumerate(["Fir", "", "Fir", "Fir #1", "Yew"], 1)])
    assert [v.id for v in found.validators] == ["Fir #2", "unnamed #1", "Fir #3", "Fir #1", "Yew"]
    assert (found.stakes, "repeated or blank" in found.notes[0]) == ([1, 2, 3, 4, 5], True)
    assert "Fir" in found.validators[2].aliases


def test_flags_choose_columns_and_errors_list_the_headings(read):
    rows = [{"Who": w, "Bond (AVAX)": b, "Bond (%)": 50, "Firm": "F"} for w, b in (("x", 5), ("y", 6))]
    found = read(rows, stake_column="Bond (AVAX)", id_column="who", owner_column="FIRM")
    assert [(v.id, v.stake, v.owner) for v in found.validators] == [("x", 5, "F"), ("y", 6, "F")]
    with pytest.raises(InputError, match=r"'Who', 'Bond \(AVAX\)', 'Bond \(%\)', 'Firm'.*--stake-column"):
        read(rows)
    with pytest.raises(InputError, match=r"--stake-column is 'Size'.*'Who', "):
        read(rows, stake_column="Size")
    with pytest.raises(InputError, match=r"--id-column is 'Whom'.*'Who', "):
        read(rows, stake_column="Bond (AVAX)", id_column="Whom")


def test_an_unknown_switch_is_reported_only_where_validators_differ_in_it(read):
    found = read(two("synced", True, False))
    assert (fate(found), "NodeID-b, where 'synced' is" in " ".join(found.notes)) == ("up", True)
    assert not read(two("synced", True, True)).notes
