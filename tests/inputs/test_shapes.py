"""Other chains' replies, pages, and stakes that are already in memory."""

import json
from fractions import Fraction

import numpy as np
import pytest

from snowray.errors import InputError
from snowray.inputs.text import read_small
from snowray.inputs.validators import read_validators


def nodes(names, **more):
    return [{"nodeID": f"NodeID-{name}", "weight": "10", **more} for name in names]


@pytest.fixture
def read(write):
    def read_pages(*pages, **options):
        return read_validators([write(f"page{i}.json", page) for i, page in enumerate(pages)], **options)

    return read_pages


def brief(found):
    return [(v.id, v.stake, v.connected) for v in found.validators]


def test_solanas_delinquent_stake_is_offline(read):
    def account(n):
        return {
            "votePubkey": f"vote{n}",
            "nodePubkey": f"node{n}",
            "activatedStake": n,
            "epochCredits": [[1]],
        }

    found = read({"jsonrpc": "2.0", "result": {"current": [account(5)], "delinquent": [account(2)]}, "id": 1})
    assert brief(found) == [("vote5", 5, None), ("vote2", 2, False)]
    assert "node2" in found.validators[1].aliases
    assert "'delinquent'" in found.notes[0]


@pytest.mark.parametrize(("bonded", "unbonded"), [("BOND_STATUS_BONDED", "BOND_STATUS_UNBONDED"), (3, 1)])
def test_only_bonded_cosmos_validators_count(read, bonded, unbonded):
    rows = [
        {"operator_address": f"op{i}", "jailed": i == 2, "status": status, "tokens": str(i + 1)}
        | {"description": {"moniker": f"m{i}"}, "delegator_shares": "9.0", "unbonding_height": "0"}
        for i, status in enumerate([bonded, unbonded, bonded])
    ]
    reply = {"validators": rows, "pagination": {"next_key": None, "total": "3"}}
    assert (brief(read(reply)), len(read(reply).notes)) == ([("op0", 1, None)], 1)
    assert read(reply, id_column="description.moniker").validators[0].id == "m0"
    assert read(reply, id_column="moniker").validators[0].id == "m0"


@pytest.mark.parametrize(
    "document",
    [
        {"nodes": nodes("ab"), "height": 5, "tags": ["x"]},
        {"result": {"set": {"members": nodes("ab")}}},
        {"totalStake": 20, "activeValidators": nodes("ab"), "atRiskValidators": []},
        {"validators": nodes("ab"), "delegators": nodes("z"), "total": 20},
        {"height": 5, "stakes": {"NodeID-a": 10, "NodeID-b": 10}},
        {"validators": nodes("ab"), "nextPageToken": "", "nextCursor": "b", "hasNextPage": False},
        "\n".join(map(json.dumps, nodes("ab"))),
        {"NodeID-a": {"weight": 10, "rewards": [{"amount": 1}]}, "NodeID-b": {"weight": 10}},
    ],
    ids=range(8),
)
def test_a_list_is_found_under_any_key(read, document):
    assert brief(read(document)) == [("NodeID-a", 10, None), ("NodeID-b", 10, None)]


@pytest.mark.parametrize(
    "document",
    [
        {"validators": nodes("ab"), "offline": ["NodeID-b"]},
        {"validators": nodes("ab"), "disconnectedValidators": nodes("b")},
        {"nodes": nodes("a"), "delinquent": nodes("b")},
        nodes("a") + nodes("b", health={"isOnline": False}),
    ],
    ids=range(4),
)
def test_marks_beside_the_list_or_nested_in_it(read, document):
    assert brief(read(document)) == [("NodeID-a", 10, None), ("NodeID-b", 10, False)]


def test_lists_that_are_not_read_are_named(read):
    assert "Not read: next" in read({"current_validators": nodes("a"), "next": nodes("ab")}).notes[0]
    with pytest.raises(InputError, match=r"several lists of stakes.* S \(1\), T \(2\)"):
        read({"S": nodes("a"), "T": nodes("bc")})
    assert read({"S": nodes("a"), "T": nodes("bc")}, subnet="T").stakes == [10, 10]


@pytest.mark.parametrize(
    ("document", "options", "message"),
    [
        ({"subnetID": "S", "validators": nodes("a")}, {"subnet": "T"}, "no validator of subnet T"),
        ([*nodes("a"), {"nodeID": "NodeID-b", "balance": "5"}], {}, "under different keys"),
        (nodes("aba"), {}, "validator 3: the id 'NodeID-a' is repeated from validator 1"),
        ({"code": 3, "message": "invalid request"}, {}, "an error: invalid request"),
        ({"checks": {}, "healthy": True}, {}, "is a health reply"),
    ],
    ids=range(5),
)
def test_what_is_not_understood_is_refused(read, document, options, message):
    with pytest.raises(InputError, match=message):
        read(document, **options)


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ({"nextPageToken": "2"}, {}),
        (
            {"pagination": {"next_key": "FA==", "total": "4"}},
            {"pagination": {"next_key": None, "total": "0"}},
        ),
        ({"count": "2", "total": "4"}, {"count": "2", "total": "4"}),
        ({"meta": {"page": 1, "totalPages": 2}}, {"meta": {"page": 2, "totalPages": 2}}),
        ({"links": {"next": "/v?page=2"}}, {"links": {"next": None}}),
        ({"has_more": True}, {"has_more": False}),
    ],
    ids=range(6),
)
def test_one_page_is_refused_and_all_are_joined(read, first, last):
    pages = [{"validators": nodes("ab"), **first}, {"validators": nodes("cd"), **last}]
    with pytest.raises(InputError, match=r"one page of several.*--validators page1.json --validators"):
        read(pages[0])
    in_one_file = "".join(map(json.dumps, pages))
    for found in (read(*pages), read(*pages[::-1]), read(pages), read(in_one_file)):
        assert sorted(v.id[-1] for v in found.validators) == list("abcd")


@pytest.mark.parametrize(
    ("pages", "message"),
    [
        ([{"validators": nodes(name), "nextPageToken": name} for name in "ab"], "a page is missing"),
        ([{"validators": nodes(name), "total": 3} for name in "ab"], "has 3 validators, and only 2"),
        ([{"validators": nodes("b"), "offset": 1}], "others come first"),
        ([nodes("ab"), nodes("bc")], r"page1.json, validator 1: .* repeated from .*page0.json, validator 2"),
        ([[{"address": "x", "power": 5}]] * 2, "repeated from"),
    ],
    ids=range(5),
)
def test_missing_and_repeated_pages(read, pages, message):
    with pytest.raises(InputError, match=message):
        read(*pages)


def test_pages_with_different_decimals_share_one_unit(saved):
    assert read_validators([saved("stake\n1.5\n", "1.csv"), saved("stake\n2\n", "2.csv")]).stakes == [15, 20]


def test_only_files_can_be_pages(saved):
    path = saved("stake\n1\n")
    with pytest.raises(InputError, match="5 is not a file"):
        read_validators([path, "5"])
    with pytest.raises(InputError, match="one file twice"):
        read_validators([path, path])


@pytest.mark.parametrize(
    ("more", "connected", "note"),
    [
        ({}, None, "does not track this subnet"),
        ({"uptime": "0.0000"}, None, "does not track this subnet"),
        ({"uptime": "91.5"}, False, "Offline according to the list"),
    ],
)
def test_a_node_that_does_not_track_the_subnet_is_not_believed(read, more, connected, note):
    found = read({"result": {"validators": nodes("abc", txID="t", connected=False, **more)}})
    assert ({v.connected for v in found.validators}, note in found.notes[0]) == ({connected}, True)


def test_its_word_that_some_are_connected_is_doubted_too(read):
    found = read(nodes("a", txID="t", connected=True) + nodes("b", txID="t", connected=False))
    assert ("may not track" in found.notes[0], found.validators[1].connected) == (True, False)


@pytest.mark.parametrize(
    "stakes",
    [[2, 1], (0.2, 0.1), np.array([2, 1]), np.array([1, 0.5]), [1, Fraction(1, 2)], {"1": 2, "2": 1}],
)
def test_stakes_in_memory(stakes):
    found = read_validators(stakes)
    assert (brief(found), found.is_count) == ([("1", 2, None), ("2", 1, None)], False)
    assert read_validators(found) is found


@pytest.mark.parametrize("source", [[], [1, -1], [1, float("nan")], [1, "2"], [0], 2.5, True, None, [[1]]])
def test_bad_stakes_in_memory(source):
    with pytest.raises(InputError):
        read_validators(source)


def test_a_total_above_the_rows_is_left_out(saved):
    assert read_validators(saved("id,stake\nTotal,5\na,2\nb,3\n")).stakes == [2, 3]


def test_a_small_file_has_a_limit(saved):
    assert read_small(saved("12345"), 5, "a config") == b"12345"
    with pytest.raises(InputError, match="over the limit of 4 bytes for a config"):
        read_small(saved("12345"), 4, "a config")
