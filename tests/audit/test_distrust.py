"""Inputs that say, in one way or another, that the chain is not well. None may pass in silence."""

import json
import os

import pytest

from tests.audit.oracle import codes

CHAIN = "2" + "q" * 48
STUCK = "block processing too long: 31m > 30s"


def five(**fields):
    return [{"nodeID": f"NodeID-{name}", "weight": "100", **fields} for name in "abcde"]


def health(error=None, share=1, down=()):
    networking = {"percentConnected": share, "disconnectedValidators": [f"NodeID-{name}" for name in down]}
    check = {"message": {"networking": networking}} | ({"error": error} if error else {})
    return {"checks": {CHAIN: check}, "healthy": not error}


@pytest.fixture
def audit(snowray, write):
    return lambda validators, *more: snowray(
        "audit", *more, "--validators", write("v.json", validators), "--json"
    )


def test_a_list_with_nobody_connected_fails_until_something_says_who_is(audit, write):
    reply = {"result": {"validators": five(connected=False, txID="t")}}
    assert codes(audit(reply), "serious") == ["connections-unknown"]
    assert audit(reply, write("health.json", health())).status == 0
    assert audit(reply, "--down", "NodeID-a").json["online_stake"] == 0.8


def test_a_health_reply_with_an_error_fails_though_everyone_is_connected(audit, write):
    ran = audit(five(), write("health.json", health(STUCK)))
    assert (codes(ran, "serious"), STUCK in ran.out) == (["node-reports-failure"], True)


def test_a_health_reply_can_come_through_a_pipe(audit):
    reader, writer = os.pipe()
    os.write(writer, json.dumps(health(share=0.6, down="ab")).encode())
    os.close(writer)
    ran = audit(five(), f"/dev/fd/{reader}")
    os.close(reader)
    assert (ran.json["online_stake"], ran.json["state"]) == (0.6, "halted")


@pytest.mark.parametrize(
    "beside",
    [
        {"offline": ["NodeID-a", "NodeID-b"]},
        {"status": {"offline": ["NodeID-a", "NodeID-b"]}},
        {"disconnected": {"NodeID-a": True, "NodeID-b": True, "NodeID-c": False}},
    ],
)
def test_a_list_of_who_is_down_beside_the_validators_counts(audit, beside):
    assert audit({"validators": five(), **beside}).json["online_stake"] == 0.6


@pytest.mark.parametrize("paging", [{"more": True}, {"last": False}, {"nextMarker": "x"}])
def test_one_page_of_several_is_refused_however_it_says_so(audit, paging):
    ran = audit({"validators": five(), **paging})
    assert (ran.status, "page" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("field", "value"), [("notes", "crashed on Monday"), ("deactivatedAt", "2026-01-02")]
)
def test_a_remark_that_a_validator_has_stopped_is_used_or_reported(audit, field, value):
    validators = five()
    validators[0][field] = value
    assert field in audit(validators).out


def test_configs_are_read_as_the_release_that_the_deployment_installs(audit, write):
    compose = "services:\n  node:\n    image: avaplatform/avalanchego:v1.10.18\n    command: %s\n"
    ran = audit(five(), write("compose.yml", compose % "--snow-rogue-commit-threshold=4"))
    assert ran.json["parameters"]["beta"] == 4
    assert "config-assumption" in codes(ran, "warning")
