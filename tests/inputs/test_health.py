"""A health reply marks who is down only if it fits the validator set."""

import json

import pytest

from snowray.errors import InputError
from snowray.inputs.health import read_health
from snowray.inputs.validator_set import INACTIVE_NODE, PRIMARY_NETWORK, Validator, ValidatorSet

FOUR = ValidatorSet([Validator(f"NodeID-{n}", stake) for n, stake in zip("abcd", (4, 3, 2, 1), strict=True)])


def check(share, down=""):
    listed = down if isinstance(down, list | None) else [f"NodeID-{name}" for name in down]
    return {"message": {"networking": {"percentConnected": share, "disconnectedValidators": listed}}}


def reply(**checks):
    others = {"bls": {"message": "node is not a validator"}, "bootstrapped": {"message": []}}
    return {"checks": {**checks, **others}, "healthy": False}


@pytest.fixture
def apply(write):
    return lambda health, found=FOUR, subnet=None: read_health(write("h.json", health)).apply(found, subnet)


def down(found):
    return "".join(v.id[-1] for v in found.validators if v.connected is False)


@pytest.mark.parametrize(
    "health",
    [
        reply(l1=check(0.6, "bd")),
        {"jsonrpc": "2.0", "result": reply(l1=check(0.6, "bd")), "id": 1},
        "\ufeff" + json.dumps(reply(l1=check(0.6, "bd")), indent=1).replace("\n", "\r\n"),
        reply(l1=check(0.6, "bd"))["checks"],
        check(0.6, "bd"),
        f"```json\n{json.dumps(reply(l1=check(0.6, 'bd')))}\n```",
        reply(P=check(0.99, "bxyz"), C=check(0.99, "bxyz"), l1=check(0.6, "bd"), other=check(1)),
        reply(P=check(0.6, "bd"), other=check(1)),
    ],
    ids=range(8),
)
def test_the_chain_that_fits_says_who_is_down(apply, health):
    found = apply(health)
    assert [v.connected for v in found.validators] == [True, False, True, False]
    assert "connected to 60%" in found.notes[0]


def test_the_empty_node_id_is_the_inactive_weight(apply):
    found = ValidatorSet([*FOUR.validators, Validator("NodeID-e", 10, active=False)])
    assert down(apply(reply(l1=check(0.45, [INACTIVE_NODE, "NodeID-d"])), found)) == "de"


def test_a_whole_chain_is_believed_beside_the_primary_networks_gaps(apply):
    found = apply(reply(P=check(0.99, "xyz"), l1=check(1)))
    assert {v.connected for v in found.validators} == {True}


def test_the_primary_network_says_nothing_of_an_l1(apply):
    found = apply(reply(P=check(1)))
    assert ({v.connected for v in found.validators}, "does not track" in found.notes[-1]) == ({None}, True)
    assert {v.connected for v in apply(reply(P=check(1)), subnet=PRIMARY_NETWORK).validators} == {True}


def test_a_failing_check_is_reported(apply):
    found = apply(reply(l1={**check(1), "error": "block processing too long"}))
    assert "l1 (block processing too long)" in found.notes[-1]


@pytest.mark.parametrize(
    ("health", "subnet", "message"),
    [
        (reply(l1=check(0.5, "d")), None, "50% of its stake, but by the validator list that would be 90%"),
        (reply(l1=check(0.9, "a")), None, "that would be 60%"),
        (reply(l1=check(0.5)), None, "that would be 100%"),
        (reply(P=check(1), l1=check(0.6, "xy")), None, "NodeID-x, NodeID-y, which the validator list"),
        (reply(one=check(1), two=check(0.6, "xy")), "S", r"\?tag=SUBNET_ID"),
        (reply(P=check(0.5, "ax"), l1=check(1)), None, "chain P"),
        (reply(P=check(0.6, "bd")), "S", "runs no chain of subnet S"),
        (reply(l1=check(0.6, None)), None, "name them with --down"),
        (reply(l1=check(0.8, [INACTIVE_NODE])), None, "stands for inactive validators"),
        (reply(l1=check(60, "bd")), None, "a share from 0 to 1"),
        (reply(l1=check(0.6, [1])), None, "a list of node ids"),
        (reply(), None, "does not say who is connected"),
        (json.dumps(reply(l1=check(1)))[:-5], None, "not valid JSON"),
        ("HTTP/1.1 503\n\n" + json.dumps(reply(l1=check(1))), None, "line 1, column 1: not valid JSON"),
        ({"node1": {"health": reply(l1=check(1))}}, None, "does not say who is connected"),
    ],
    ids=range(15),
)
def test_a_reply_that_does_not_fit_is_refused(apply, health, subnet, message):
    with pytest.raises(InputError, match=message):
        apply(health, subnet=subnet)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "checks: 1",
        '{"k": 5}',
        '{"checks": []}',
        '{"msg": "check failing", "percentConnected": 1}\n{"msg": "b"}',
    ],
)
def test_other_files_are_not_health_replies(write, text):
    assert read_health(write("f", text)) is None
