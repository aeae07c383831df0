"""Operators' config files that were once misread, through the command."""

import pytest


@pytest.fixture
def audit(snowray, data, monkeypatch):
    monkeypatch.chdir(data / "cases")
    return lambda line: snowray("audit", "--validators", "five.csv", "--json", *line.split())


def codes(ran):
    return {finding["code"] for finding in ran.json["findings"]}


@pytest.mark.parametrize("name", ["next-line.yaml", "ansible-vars.yml", "heredoc.sh", "main.log"])
def test_unsafe_values_are_found(audit, name):
    ran = audit(name)
    numbers = [ran.json["parameters"][key] for key in ("k", "alphaPreference", "alphaConfidence", "beta")]
    assert (ran.status, numbers) == (1, [5, 3, 3, 4])
    assert "unsafe" in codes(ran)


@pytest.mark.parametrize(
    ("line", "beta", "status"),
    [
        ("content-in-file.json content.env", 4, 1),
        ("node-beta-30.json file-content.env", 20, 0),
        ("rogue.json --node-version 1.10.18", 30, 0),
    ],
)
def test_the_beta_that_takes_effect(audit, line, beta, status):
    ran = audit(line)
    assert (ran.json["parameters"]["beta"], ran.status) == (beta, status)


@pytest.mark.parametrize("name", ["allowed-string.json", "negative-history.json"])
def test_a_node_would_not_start(audit, name):
    ran = audit(name)
    assert (ran.status, "invalid-config" in codes(ran)) == (1, True)


def test_lux_is_declined_by_name(audit):
    ran = audit("lux-node.json")
    assert (ran.status, "line 3" in ran.err, "Lux" in ran.err) == (2, True, True)


def test_a_newer_release_is_noted(audit):
    assert "newer than v1.14.2" in audit("stock.json --node-version 1.99.0").out


def test_stakes_do_not_count_without_sybil_protection(snowray, data, monkeypatch):
    monkeypatch.chdir(data / "cases")
    down = ("--down", "NodeID-B", "--down", "NodeID-C")
    ran = snowray("audit", "sybil-off.json", "--validators", "whale.csv", *down, "--json")
    assert ran.json["online_stake"] < 0.9
    assert "sybil" in ran.out.lower()
