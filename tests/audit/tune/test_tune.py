import base64
import json
from fractions import Fraction

import pytest

from snowray.audit.tune.search import Goal, candidates, fastest
from tests.audit import oracle
from tests.audit.config.test_configs import OTHER, SUBNET, encoded

EIGHT = [1000] * 8


@pytest.mark.parametrize("faulty", ["0", "0.2"])
@pytest.mark.parametrize(
    ("total", "online"), [(6, 5), (7, 5), (30, 21), (305, 205), (10**17, 8 * 10**16), (90, 50)]
)
def test_no_valid_config_is_faster(total, online, faulty):
    best = fastest(candidates(Goal(total, online, float(faulty), 1e-6), range(1, 17)))
    exact = oracle.fewest_polls(total, online, int(total * Fraction(faulty)), Fraction(1, 10**6), 16)
    assert (best and best.expected_polls) == (exact and pytest.approx(float(exact), rel=1e-6))


@pytest.mark.parametrize(
    ("stakes", "needs"),
    [
        ([100_000] * 3 + [1000] * 5, "--survive 1 --max-faulty 0"),
        ([100_000] * 3 + [1000] * 5, "--survive n1 --survive n4 --max-faulty 0.2"),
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
    options = snowray(*flags).json["trade_offs"]
    assert {"--max-k 20", "--max-k 200", "--stay-healthy", "--steered"} <= {o["change"] for o in options}
    for option in options:
        assert (
            option["parameters"].items()
            <= snowray(*flags, *option["change"].split()).json["parameters"].items()
        )
    assert snowray(*flags, "--stay-healthy").json["healthy"]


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
    assert changes[:2] == ["Rebalance to equal weights", "Add 2 validators of weight 600"]
    assert "Rebalance" in snowray(*flags).out
    assert snowray("tune", "--validators", weights([600] * 3 + [100] * 5), "--survive", "1").status == 0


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


def test_the_even_split_is_no_bound_and_tune_says_so(snowray, weights):
    """In the simulator, liars who steer fork a config tuned for their share, unless it is tuned --steered."""
    validators = ("--validators", weights([1000] * 100))

    def tuned(*more):
        command = ("tune", *validators, "--survive", "25%", "--max-faulty", "0.2", *more)
        numbers = snowray(*command, "--json").json["parameters"]
        flags = ("--k", "--alpha-preference", "--alpha-confidence", "--beta")
        rule = [part for pair in zip(flags, numbers.values(), strict=False) for part in pair]
        attack = ("--adversary", "splitter", "--faulty", "0.2", "--trials", "20", "--max-rounds", "500")
        return snowray(*command).out, snowray(
            "simulate", *validators, "--rule", "snowflake", *rule, *attack
        ).out

    advice, outcome = tuned()
    assert "20% can fork the chain. --steered guards" in advice
    assert "forked in" in outcome
    assert "0 forks in 20 trials" in tuned("--steered")[1]
