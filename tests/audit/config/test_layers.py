"""Precedence, each release's flags, and what keeps a node from starting."""

import json

import pytest

from snowray.audit.config.effective import read_configs
from snowray.audit.config.releases import NEWEST
from snowray.errors import InputError
from tests.audit.config.samples import BLOCK, FLAGS, OTHER, PRIMARY, SAMPLES, SUBNET, b64
from tests.audit.config.test_configs import four, read

NODE_ID = "NodeID-111111111111111111116DBWJs"


def said(config):
    return " ".join(f"{problem.message} {problem.action}" for problem in config.problems)


def content(beta):
    return b64({SUBNET: {"snowParameters": {"beta": beta}}})


@pytest.mark.parametrize("step", [1, -1])
def test_the_highest_layer_gives_the_subnet_content(write, step):
    files = [
        write("a.json", {"subnet-config-content": content(40)}),
        write("a.env", f"AVAGO_SUBNET_CONFIG_CONTENT={content(6)}\n"),
        write("a.sh", f"avalanchego --subnet-config-content {content(7)}\n"),
    ]
    assert [read(*files[:count][::step]).numbers["beta"] for count in (1, 2, 3)] == [40, 6, 7]


def test_subnet_content_hides_a_subnet_file(write):
    config = read(write("a.json", BLOCK), write("a.env", f"AVAGO_SUBNET_CONFIG_CONTENT={content(6)}\n"))
    assert four(config) == "20/15/15/6"
    assert "a.json is not read" in said(config)


def test_node_content_hides_the_whole_file_and_not_the_environment(write):
    file = write("a.json", {"snow-commit-threshold": 40, "subnet-config-content": content(50)})
    hidden = b64({"snow-sample-size": 21, "snow-quorum-size": 16})
    config = read(file, write("a.env", f"AVAGO_CONFIG_FILE_CONTENT={hidden}\nAVAGO_SNOW_QUORUM_SIZE=17\n"))
    assert four(config) == "21/17/17/20"
    assert "a.json is not read" in said(config)


def test_node_content_must_have_the_format_that_the_node_is_told(write):
    with pytest.raises(InputError, match="config-file-content-type"):
        read(write("a.env", f"AVAGO_CONFIG_FILE_CONTENT={b64('snow-sample-size: 21')}\n"))


def test_two_files_that_set_one_variable_are_refused(write):
    unit = write(
        "a.service", "[Service]\nEnvironment=AVAGO_SNOW_SAMPLE_SIZE=21\nExecStart=node --http-port=1\n"
    )
    with pytest.raises(InputError, match=r"a.env, line 1: .* line 2 of .*a.service"):
        read(unit, write("a.env", "AVAGO_SNOW_SAMPLE_SIZE=22\n"))


def test_a_subnet_config_inside_a_file_is_judged_beside_one_that_is_given(write):
    paths = [write("a.yml", SAMPLES["inventory.yml"]), write("a.json", {"snowParameters": {"alpha": 6}})]
    assert sorted(map(four, read_configs(paths, NEWEST))) == ["7/4/4/5", "7/6/6/20"]


@pytest.mark.parametrize(
    ("files", "subnet", "words"),
    [
        ({"a.json": {"config-file-content": b64(FLAGS)}}, None, "no effect inside a config file"),
        ({"a.env": "AVAGO_SNOW_SAMPLE_SIZE=\n"}, None, "takes as not set"),
        ({"a.json": {"subnet-config-dir": "/etc/subnets"}}, None, "none was given"),
        ({"a.json": BLOCK}, PRIMARY, "takes only node flags"),
        ({f"{SUBNET}.json": {}}, OTHER, "named for another subnet"),
        ({f"{SUBNET}.json": {}, "a.json": {"track-subnets": OTHER}}, None, "does not run it"),
    ],
)
def test_what_has_no_effect_is_reported(write, files, subnet, words):
    config = read(*(write(*file) for file in files.items()), subnet=subnet)
    assert (config.valid, config.all_defaults) == (True, True)
    assert words in said(config)


@pytest.mark.parametrize(
    ("flags", "version", "betas", "words"),
    [
        ("virtuous=8 rogue=25", "1.9.16", (8, 25), ""),
        ("virtuous=8 rogue=25", "1.10.0", (25, 25), "has no effect"),
        ("virtuous=8", "1.11.4", (20, 20), "has no effect"),
        ("rogue=6", "1.10.17", (6, 6), ""),
        ("plain=9", "1.10.17", (20, 20), "read from v1.10.18"),
        ("plain=9", "1.10.18", (9, 9), ""),
        ("plain=9 rogue=6", "1.11.4", (6, 6), "overrides"),
        ("plain=9 rogue=6", "1.11.5", (9, None), "replaces it"),
    ],
)
def test_each_release_has_its_own_beta_flags(write, flags, version, betas, words):
    pairs = (flag.split("=") for flag in flags.split())
    document = {f"snow-{kind}-commit-threshold".replace("plain-", ""): value for kind, value in pairs}
    config = read(write("a.json", document), version=version)
    assert (config.numbers["beta"], config.numbers.get("betaRogue"), config.valid) == (*betas, True)
    assert words in said(config) if words else not config.problems


def test_a_release_newer_than_those_checked_is_noted():
    (problem,) = read(version="1.40.1").problems
    assert not problem.fatal
    assert f"newer than {NEWEST}" in problem.message
    assert not read(version=str(NEWEST)).problems


@pytest.mark.parametrize(
    ("name", "text", "version", "expected"),
    [
        ("a.yaml", "network-id: local\nsybil-protection-enabled: no\n", None, (False, 100)),
        ("a.env", "AVAGO_NETWORK_ID=77\nAVAGO_SYBIL_PROTECTION_ENABLED=0\n", None, (False, 100)),
        (
            "a.sh",
            "avalanchego --network-id 7 --sybil-protection-enabled=F --sybil-protection-disabled-weight 3",
            None,
            (False, 3),
        ),
        (
            "a.sh",
            "avalanchego --sybil-protection-enabled --sybil-protection-disabled-weight 3",
            None,
            (True, 100),
        ),
        (
            "a.toml",
            "network-id = 9\nstaking-enabled = false\nstaking-disabled-weight = 2",
            "1.9.0",
            (False, 2),
        ),
        ("a.toml", "network-id = 9\nstaking-enabled = false", None, (True, 100)),
    ],
)
def test_sybil_protection(write, name, text, version, expected):
    config = read(write(name, text), version=version)
    assert (config.sybil_protection, config.sybil_weight, config.valid) == (*expected, True)


def test_yes_is_not_true_to_a_node(write):
    with pytest.raises(InputError, match="takes as false"):
        read(write("a.yaml", "sybil-protection-enabled: yes\n"))


OFF = {"sybil-protection-enabled": False}


@pytest.mark.parametrize(
    ("name", "document", "words"),
    [
        ("a.json", {"validatorOnly": True, "allowedNodes": NODE_ID}, "list of node ids"),
        ("a.json", {"allowedNodes": {}}, "list of node ids"),
        ("a.json", {"validatorOnly": True, "allowedNodes": [NODE_ID, 7]}, "not a valid node id"),
        ("a.json", {"validatorOnly": True, "allowedNodes": [NODE_ID[:-1] + "t"]}, "not a valid node id"),
        ("a.json", {"allowedNodes": [NODE_ID]}, "needs validatorOnly"),
        ("a.json", {"proposerNumHistoricalBlocks": -5}, "from 0"),
        ("a.json", {"proposerNumHistoricalBlocks": 2**64}, "from 0"),
        ("a.json", "\ufeff" + json.dumps(BLOCK), "byte-order mark"),
        ("a.json", "\ufeff" + json.dumps(FLAGS), "byte-order mark"),
        ("a.txt", b64("\ufeff" + json.dumps({SUBNET: BLOCK})), "byte-order mark"),
        ("a.env", "AVAGO_CONFIG_FILE_CONTENT=" + b64("\ufeff{}"), "byte-order mark"),
        ("a.json", OFF | {"network-id": "Fuji"}, "public network"),
        ("a.json", OFF, "joins Mainnet"),
        ("a.json", OFF | {"network-id": 9, "sybil-protection-disabled-weight": 0}, "above 0"),
        ("a.sh", "avalanchego --snow-max-time-processing=30", "a duration"),
        ("a.sh", "avalanchego --snow-sampel-size=30", "has no flag"),
        ("a.sh", "avalanchego --staking-enabled=false", "calls it sybil-protection-enabled"),
    ],
)
def test_what_keeps_a_node_from_starting(write, name, document, words):
    config = read(write(name, document))
    assert not config.valid
    assert words in said(config)


@pytest.mark.parametrize(
    ("name", "document"),
    [
        ("a.json", {"validatorOnly": True, "allowedNodes": [NODE_ID], "proposerNumHistoricalBlocks": 2**63}),
        ("a.yaml", "\ufeffsnow-sample-size: 21\n"),
    ],
)
def test_what_does_not(write, name, document):
    assert read(write(name, document)).problems == []
