import base64
import json

import pytest

from snowray.audit.config.effective import read_configs
from snowray.audit.config.releases import parse_release
from snowray.errors import InputError

SUBNET, OTHER = "2" * 49, "3" * 49
BLOCK = {"consensusParameters": {"k": 25, "alpha": 18}}


def encoded(configs):
    return base64.b64encode(json.dumps(configs).encode()).decode()


def read(*paths, version=None, subnet=None):
    (config,) = read_configs(paths, parse_release(version), subnet)
    return config


def four(config):
    return "/".join(str(config.numbers[key]) for key in ("k", "alphaPreference", "alphaConfidence", "beta"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", BLOCK),
        ("a.json", {"snowParameters": {"k": 25, "alphaPreference": 18, "alphaConfidence": 18}}),
        ("a.json", {"CONSENSUSPARAMETERS": {"K": 25, "Alpha": 18, "beta": None}}),
        ("a.json", json.dumps(BLOCK, indent=1).replace("\n", "\r\n")),
        ("a.json", '{"consensusParameters": {"k": 25}, "consensusParameters": {"alpha": 18}}'),
        ("a.json", {SUBNET: BLOCK}),
        ("a.txt", encoded({SUBNET: BLOCK})),
        ("a.json", {"subnet-config-content": encoded({SUBNET: BLOCK})}),
        ("a.json", {"snow-sample-size": "25", "snow-quorum-size": 18, "http-port": 9650}),
        ("a.yaml", "# ours\nsnow-sample-size: 25\nsnow-quorum-size: '18'\n"),
        ("a.toml", 'snow-sample-size = 25\nsnow-quorum-size = 18\nlog-level = "info"\n'),
        ("a.env", "export AVAGO_SNOW_SAMPLE_SIZE=25\nAVAGO_SNOW_QUORUM_SIZE=18\n#AVAGO_SNOW_QUORUM_SIZE=9\n"),
        ("a.service", "[Service]\nExecStart=avalanchego --snow-sample-size=25 \\\n --snow-quorum-size 18\n"),
        ("a.sh", "if true; then avalanchego --snow-sample-size=25 --snow-quorum-size=18; fi\n"),
        ("a.env", "AVAGO_SNOW_SAMPLE_SIZE=25\nAVAGO_SNOW_QUORUM_SIZE = 18\n"),
        ("Dockerfile", "ENV AVAGO_SNOW_SAMPLE_SIZE 25\nENV AVAGO_SNOW_QUORUM_SIZE=18\n"),
        ("a.yaml", 'args: [--snow-sample-size=25]\nenv:\n- name: AVAGO_SNOW_QUORUM_SIZE\n  value: "18"\n'),
        (
            "a.env",
            "AVAGO_SNOW_SAMPLE_SIZE=25\nAVAGO_CONFIG_FILE_CONTENT="
            + encoded({"snow-sample-size": 9, "snow-quorum-size": 18}),
        ),
    ],
)
def test_every_spelling_gives_the_same_parameters(write, name, content):
    config = read(write(name, content))
    assert (four(config), config.problems) == ("25/18/18/20", [])


def test_each_value_comes_from_its_highest_layer(write):
    config = read(
        write("subnet.json", {"snowParameters": {"k": 21}}),
        write("node.env", "AVAGO_SNOW_COMMIT_THRESHOLD=30\n"),
        write(
            "node.json",
            {"snow-sample-size": 22, "snow-commit-threshold": 9, "snow-max-time-processing": "1m30s"},
        ),
    )
    assert (four(config), config.numbers["maxItemProcessingTime"]) == ("21/15/15/30", 90 * 10**9)
    sources = [config.values[key].source.rpartition("/")[2] for key in ("k", "beta", "alphaConfidence")]
    assert sources == ["subnet.json: snowParameters.k", "node.env: AVAGO_SNOW_COMMIT_THRESHOLD", "default"]


@pytest.mark.parametrize(
    ("document", "version", "effective", "said"),
    [
        ({"consensusParameters": {"betaRogue": 30}}, None, "20/15/15/20", '"betaRogue"'),
        ({"consensusParameters": {"beta": 30}}, "v1.11.4", "20/15/15/20", "read from v1.11.5"),
        ({"consensusParameters": {"alphaConfidence": 17}}, "1.10.11", "20/15/15/20", "read from v1.10.12"),
        ({"snowParameters": {"k": 25}}, "avalanchego/1.14.1", "20/15/15/20", "read from v1.14.2"),
        ({"consensusParameters": {"snowballParameters": {"k": 5}}}, None, "20/15/15/20", "No release reads"),
        ({"consensusParameters": {"alpha": 16, "alphaConfidence": 18}}, None, "20/16/16/20", "overrides"),
        ({"consensusParameters": {"alphaConfidance": 18}}, None, "20/15/15/20", "mean alphaConfidence"),
        ({"consensusParameters": {"beta": 0}}, None, "20/15/15/20", "counts as omitted"),
        ({"k": 25}, None, "20/15/15/20", "Move it into"),
        ({"snow-rogue-commit-threshold": 30}, None, "20/15/15/20", "replaces it"),
    ],
)
def test_a_key_that_the_node_ignores(write, document, version, effective, said):
    config = read(write("a.json", document), version=version)
    (problem,) = config.problems
    assert (four(config), problem.fatal) == (effective, False)
    assert said in problem.message + problem.action


def test_old_releases_finalize_at_the_lower_beta(write):
    path = write("a.json", {"consensusParameters": {"betaVirtuous": 10, "betaRogue": 12}})
    assert four(read(path, version="1.11.4")) == "20/15/15/10"
    assert four(read(version="1.9.16")) == "20/15/15/15"


@pytest.mark.parametrize(
    ("block", "version", "said"),
    [
        ({"k": 30}, None, "k/2 < alphaPreference"),
        ({"k": 14}, None, "alphaConfidence <= k"),
        ({"alphaPreference": 16}, None, "alphaPreference <= alphaConfidence"),
        ({"beta": 3}, None, "concurrentRepolls <= beta"),
        ({"beta": 0}, "1.14.1", "concurrentRepolls <= beta"),
        ({"alpha": 0}, None, "k/2 < alphaPreference"),
        ({"optimalProcessing": -1}, None, "0 < optimalProcessing"),
        ({"betaVirtuous": 21}, "1.11.4", "betaVirtuous <= betaRogue"),
        ({"k": "20"}, None, "no quotes"),
        ({"k": 20.0}, None, "whole number"),
        ({"maxItemProcessingTime": "30s"}, None, "nanoseconds"),
    ],
)
def test_a_value_that_stops_the_node(write, block, version, said):
    config = read(write("a.json", {"consensusParameters": block}), version=version)
    assert not config.valid
    assert said in config.problems[0].message + config.problems[0].action


def test_two_blocks_stop_the_node(write):
    assert not read(write("a.json", {**BLOCK, "snowParameters": {}})).valid


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ({"simplexParameters": {"maxNetworkDelay": 5}}, "Simplex.*v1.14.2 will not create"),
        ('{\n"k": 5,\n}', "a.json, line"),
        ("", "empty"),
        ("[" * 100_000, "nested too deeply"),
        (" " * 2**20 + "{}", "over the limit"),
        ({"result": {"validators": []}}, "--validators"),
        ({SUBNET: BLOCK, OTHER: {}}, "--subnet"),
        ({"subnet-config-content": "not base64"}, "base64"),
    ],
    ids=range(8),
)
def test_what_is_declined(write, content, said):
    with pytest.raises(InputError, match=said):
        read(write("a.json", content))


def test_subnet_picks_among_keyed_configs(write):
    path = write("a.json", {SUBNET: BLOCK, OTHER: {}})
    assert (four(read(path, subnet=SUBNET)), four(read(path, subnet=OTHER))) == ("25/18/18/20", "20/15/15/20")


def test_every_sample_config(data):
    expected = {
        "alpine-canonical": ("5/3/4/20", 0),
        "alpine-operator": ("5/4/4/6", 1),
        "benchmark-k20-alpha11": ("20/11/11/20", 0),
        "benchmark-k60": ("60/31/38/12", 2),
        "benchmark-oracle-k1": ("1/1/1/20", 2),
        "docs-consensusParameters": ("25/18/18/20", 0),
        "docs-nested-unreleased": ("20/15/15/20", 1),
        "docs-snowParameters": ("25/18/18/20", 0),
        "hubble-no-consensus-block": ("20/15/15/20", 1),
    }
    configs = {path.stem: read(path) for path in (data / "configs").iterdir()}
    assert {name: (four(config), len(config.problems)) for name, config in configs.items()} == expected
    assert all(config.valid for config in configs.values())


@pytest.mark.parametrize(
    ("name", "key", "effective"),
    [
        ("a.json", "validator-only", "25/18/18/20"),
        (f"{SUBNET}.json", "log-level", "25/18/18/20"),
        ("node.json", "http-port", "20/15/15/20"),
    ],
)
def test_a_stray_key_with_a_dash_does_not_hide_a_subnet_config(write, name, key, effective):
    config = read(write(name, {key: 1, **BLOCK}))
    assert (four(config), len(config.problems)) == (effective, 1)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("a:\n command: --snow-quorum-size=11\nb:\n command: --snow-quorum-size=15\n", "several nodes"),
        ("env:\n- name: AVAGO_SNOW_QUORUM_SIZE\n  valueFrom:\n    configMapKeyRef: {}\n", "not written out"),
    ],
)
def test_a_value_that_cannot_be_known_is_not_guessed(write, content, said):
    with pytest.raises(InputError, match=said):
        read(write("a.yaml", content))


def test_a_node_config_that_is_named_and_not_given_is_noted(snowray, write, weights):
    unit = write("a.service", "[Service]\nExecStart=avalanchego --config-file=/etc/node.json\n")
    command = ("audit", "--validators", weights([100] * 8), unit)
    assert "names /etc/node.json" in snowray(*command).out
    assert "names /etc/node.json" not in snowray(*command, write("node.json", {"http-port": 1})).out
