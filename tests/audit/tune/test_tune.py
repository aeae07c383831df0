import base64
import json
from fractions import Fraction

import pytest

from snowray.audit.tune.search import Goal, fastest
from tests.audit import oracle
from tests.audit.config.test_configs import OTHER, SUBNET, encoded

EIGHT = [1000] * 8


@pytest.mark.parametrize(("faulty", "steered"), [("0", True), ("0.2", False), ("0.1", True)])
@pytest.mark.parametrize(
    ("total", "online"), [(6, 5), (7, 5), (30, 21), (305, 205), (10**17, 8 * 10**16), (90, 50)]
)
def test_no_valid_config_is_faster(total, online, faulty, steered):
    best = fastest(Goal(total, online, float(faulty), 1e-6, steered=steered), 16)
    lying = int(total * Fraction(faulty)) * (1 + steered)
    exact = oracle.fewest_polls(total, online, lying, Fraction(1, 10**6), 16)
    assert (best and best.expected_polls) == (exact and pytest.approx(float(exact), rel=1e-6))


@pytest.mark.parametrize(
    ("stakes", "needs"),
    [
        ([100_000] * 3 + [1000] * 5, "--survive 1 --max-faulty 0"),
        ([100_000] * 3 + [1000] * 5, "--survive n1 --survive n4 --max-faulty 0.1"),
        ([1] * 6, "--survive 1 --max-faulty 0.2"),
        (EIGHT, "--survive 2 --max-faulty 0.1 --risk 1e-20"),
        (EIGHT, "--survive 1 --steered"),
        (EIGHT, "--survive 0 --max-faulty 0.1"),
        (EIGHT, "--survive 30% --max-faulty 0.1 --node-version 1.11.4"),
        (EIGHT, "--survive 0.1 --max-faulty 0.1 --node-version 1.10.0"),
    ],
)
def test_the_output_passes_audit_under_the_same_needs(snowray, weights, tmp_path, stakes, needs):
    flags = ("--validators", weights(stakes), *needs.split(), "--json")
    tuned = snowray("tune", *flags, "--out", tmp_path / "new.json")
    audited = snowray("audit", tmp_path / "new.json", *flags)
    assert (tuned.status, audited.status) == (0, 0)
    assert "ignored-key" not in oracle.codes(audited)
    assert audited.json["parameters"] == tuned.json["parameters"]
    assert audited.json["outages"]["survive"]["expected_polls"] == tuned.json["expected_polls"]


def test_each_trade_off_is_what_its_flag_gives(snowray, weights):
    flags = ("tune", "--validators", weights(EIGHT), "--survive", "2", "--json")
    options = snowray(*flags, "--no-steered").json["trade_offs"]
    assert {"--max-k 20", "--max-k 200", "--stay-healthy", "--steered"} <= {o["change"] for o in options}
    for option in options:
        change = option["change"].split() + ["--no-steered"] * (option["change"] != "--steered")
        assert option["parameters"].items() <= snowray(*flags, *change).json["parameters"].items()
    assert snowray(*flags, "--no-steered", "--stay-healthy").json["healthy"]


def test_steering_is_the_default_and_dropping_it_is_warned_of(snowray):
    command = ("tune", "--validators", "200", "--survive", "25%")
    default = snowray(*command, "--json").json
    assert default == snowray(*command, "--steered", "--json").json
    assert list(default["parameters"].values())[:4] == [96, 50, 66, 49]
    old = snowray(*command, "--no-steered", "--json")
    assert (old.status, list(old.json["parameters"].values())[:4]) == (0, [100, 51, 71, 5])
    assert oracle.codes(old, "serious") == ["steered-split"]
    assert "20% can fork the chain. Drop --no-steered" in snowray(*command, "--no-steered").out


@pytest.mark.parametrize("split", ["--steered", "--no-steered"])
def test_with_no_config_it_gives_the_largest_lying_share_that_has_one(snowray, split):
    command = ("tune", "--validators", "8", "--survive", "3", split)
    refused = snowray(*command, "--max-faulty", "0.3", "--json")
    most = refused.json["most_liars"]
    at = snowray(*command, "--max-faulty", most["max_faulty"], "--json").json
    assert (refused.status, at["parameters"], at["config"]) == (1, most["parameters"], most["config"])
    assert snowray(*command, "--max-faulty", round(most["max_faulty"] + 0.001, 3)).status == 1
    assert json.dumps(most["config"]) in snowray(*command, "--max-faulty", "0.3").out


def test_no_lying_share_helps_when_half_is_offline(snowray):
    command = ("tune", "--validators", "8", "--survive", "4")
    assert snowray(*command, "--json").json["most_liars"] is None
    assert "even with nobody lying" in snowray(*command).out


def test_staying_healthy_holds_in_a_nodes_floats(snowray):
    needs = ("--validators", "20", "--survive", "2", "--stay-healthy", "--no-steered", "--json")
    for max_k in (8, 24, 48, 50, 100):
        numbers = snowray("tune", *needs, "--max-k", max_k).json["parameters"]
        assert numbers["alphaConfidence"] / numbers["k"] * 0.8 + 0.2 <= 18 / 20


def test_with_no_config_it_writes_nothing_and_says_what_would_help(snowray, weights, tmp_path):
    flags = (
        "tune",
        "--validators",
        weights([600] + [100] * 5),
        "--survive",
        "1",
        "--out",
        tmp_path / "new.json",
    )
    ran = snowray(*flags, "--json")
    assert (ran.status, ran.json["found"], (tmp_path / "new.json").exists()) == (1, False, False)
    changes = [remedy["change"] for remedy in ran.json["remedies"]]
    assert changes[:2] == ["Rebalance to equal weights", "Add 3 validators of weight 600"]
    assert "Rebalance" in snowray(*flags).out
    assert snowray("tune", "--validators", weights([600] * 4 + [100] * 5), "--survive", "1").status == 0


@pytest.fixture
def tune(snowray, weights):
    return lambda *more: snowray("tune", "--validators", weights(EIGHT), "--survive", "1", *more)


def test_other_keys_are_kept_and_stale_spellings_go(tune, write):
    block = {"Alpha": 15, "betaRogue": 3, "optimalProcessing": 7}
    path = write("a.json", {"validatorOnly": True, "snowParameters": block, "ours": [1.5, 2**70]})
    assert tune(path, "--out", path, "--force").status == 0
    new = json.loads(path.read_text())
    assert list(new) == ["validatorOnly", "snowParameters", "ours"]
    assert (new["ours"], new["snowParameters"].pop("optimalProcessing")) == ([1.5, 2**70], 7)
    assert list(new["snowParameters"]) == [
        "k",
        "alphaPreference",
        "alphaConfidence",
        "beta",
        "concurrentRepolls",
    ]


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (json.dumps, json.loads),
        (encoded, lambda text: json.loads(base64.b64decode(text))),
        (
            lambda configs: json.dumps({"subnet-config-content": encoded(configs)}),
            lambda text: json.loads(base64.b64decode(json.loads(text)["subnet-config-content"])),
        ),
    ],
)
def test_other_subnets_are_kept(tune, write, wrap, unwrap):
    path = write("configs", wrap({SUBNET: {}, OTHER: {"validatorOnly": True}}))
    ran = tune(path, "--subnet", SUBNET, "--out", path, "--force", "--json")
    assert unwrap(path.read_text()) == {SUBNET: ran.json["config"], OTHER: {"validatorOnly": True}}


def test_a_node_config_keeps_its_secrets_and_does_not_print_them(tune, write, tmp_path):
    path = write("node.json", {"staking-tls-key-file-content": "hunter2", "snow-quorum-size": 16})
    ran = tune(path, "--out", tmp_path / "new.json")
    new = json.loads((tmp_path / "new.json").read_text())
    assert (new["staking-tls-key-file-content"], "snow-quorum-size" in new) == ("hunter2", False)
    assert (tmp_path / "new.json").stat().st_mode & 0o077 == 0
    assert "Primary Network" in ran.out
    assert "hunter2" not in ran.out + tune(path, "--json").out


def test_nothing_is_overwritten_unasked_or_lost(tune, write, config, tmp_path):
    subnet, environment = config("20/15/15/20"), write("node.env", "AVAGO_HTTP_PORT=9650\n")
    before = subnet.read_text(), environment.read_text()
    assert tune(subnet).status == 0
    assert "--force" in tune(subnet, "--out", subnet).err
    for given in (environment, tmp_path / "weights.csv"):
        assert "would not keep" in tune(subnet, environment, "--out", given, "--force").err
    assert (subnet.read_text(), environment.read_text()) == before


def test_it_repairs_bad_quorums_and_refuses_to_keep_another_bad_value(tune, write, config):
    assert tune(config("20/3/3/1")).status == 0
    ran = tune(write("a.json", {"consensusParameters": {"maxItemProcessingTime": "30s"}}))
    assert (ran.status, "nanoseconds" in ran.err) == (2, True)
