"""Validator sets and health replies through the commands: our own, and the shared cases."""

import pytest

from snowray.inputs.validator_set import INACTIVE_NODE
from tests.audit.oracle import codes
from tests.inputs.test_health import check, reply
from tests.inputs.test_shapes import nodes

A = "2" + "A" + "a" * 46 + "A"


def test_pages_columns_and_a_health_reply_together(snowray, write):
    rows = [{"who": f"NodeID-{name}", "bond": 1000} for name in "abcd"]
    first = write("1.json", {"items": rows[:2], "nextPageToken": "2"})
    flags = ["--validators", first, "--stake-column", "bond", "--id-column", "who"]
    assert "one page of several" in snowray("audit", *flags).err
    flags += ["--validators", write("2.json", {"items": rows[2:]})]
    ran = snowray("audit", write("health.json", reply(l1=check(0.5, "ad"))), *flags, "--json")
    assert (ran.status, ran.json["validators"], ran.json["online_stake"]) == (1, 4, 0.5)


@pytest.mark.parametrize(
    "command",
    [
        ["certify"],
        ["simulate", "--rule", "snowflake", "--trials", 1],
        ["tune", "--survive", 0, "--max-k", 20],
        ["audit"],
    ],
    ids=lambda command: command[0],
)
def test_each_command_says_what_was_left_out(snowray, write, command):
    pages = write("1.json", nodes("abcde")), write("2.json", nodes("z", jailed=True))
    ran = snowray(*command, "--validators", pages[0], "--validators", pages[1])
    assert "not in the current set: NodeID-z" in " ".join(ran.out.split())


def test_the_empty_node_id_can_be_down(snowray, write):
    path = write("v.json", {"validators": nodes("abcd"), "totalWeight": "50"})
    assert (
        snowray("audit", "--validators", path, "--down", INACTIVE_NODE, "--json").json["online_stake"] == 0.8
    )


@pytest.mark.parametrize(
    ("arguments", "count", "weight", "online"),
    [
        (["--validators", "evm-validators.json"], 5, 500, 0.6),
        (["--validators", "data-api-l1.json", "--subnet", A], 4, 400, 0.5),
        (["--validators", "cosmos-validators.json"], 3, 1000, 1),
        (["--validators", "data-api-primary.json"], 3, 7500, 1),
        (["--validators", "repeated-names.csv"], 5, 1500, 1),
        (["--validators", "own-headings.csv", "--stake-column", "Bonded amount in AVAX"], 3, 1000, 1),
        (["--validators", "all-validators.json", "--down", INACTIVE_NODE], 6, 520, 500 / 520),
        (["health.json", "--validators", "five.csv"], 5, 5000, 0.6),
    ],
    ids=lambda value: " ".join(value[:2]) if isinstance(value, list) else "",
)
def test_the_shared_cases(snowray, data, monkeypatch, arguments, count, weight, online):
    monkeypatch.chdir(data / "cases")
    ran = snowray("audit", "stock.json", *arguments, "--json")
    assert (ran.json["validators"], ran.json["total_weight"]) == (count, weight)
    assert ran.json["online_stake"] == pytest.approx(online, abs=1e-3)
    if online < 0.75:
        assert (ran.status, "halted" in codes(ran, "serious")) == (1, True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("data-api-l1.json", "Choose one with --subnet"),
        ("data-api-paged.json", "one page of several"),
        ("own-headings.csv", "'Operator name', 'Bonded amount in AVAX', 'Fee'"),
    ],
)
def test_the_shared_cases_that_are_refused(snowray, data, name, message):
    ran = snowray("audit", "--validators", data / "cases" / name)
    assert (ran.status, message in ran.err) == (2, True)
