"""ConfigMaps and Secrets that have both plain settings and whole files."""

import json

import pytest
import yaml

from snowray.errors import InputError
from tests.audit.config.samples import SUBNET, b64
from tests.audit.config.test_configs import four, read

PLAIN = {"network-id": "fuji", "log-level": "info", "replicas": "3"}
NODE = json.dumps({"log-level": "debug", "snow-sample-size": 7, "snow-quorum-size": 4})
BLOCK = json.dumps({"consensusParameters": {"k": 7, "alpha": 4}})
OTHERS = {"genesis.json": '{"networkID": 5}', "C.json": '{"pruning-enabled": true, "log-level": "warn"}'}


@pytest.fixture
def manifest(write):
    def saved(kind="ConfigMap", **sections):
        document = {"apiVersion": "v1", "kind": kind, "metadata": {"name": "node"}, **sections}
        return read(write("a.yaml", yaml.safe_dump(document, sort_keys=False)))

    return saved


@pytest.mark.parametrize("beta", ["snow-commit-threshold", "AVAGO_SNOW_COMMIT_THRESHOLD"])
@pytest.mark.parametrize(
    "files",
    [
        {"node.json": NODE},
        {f"{SUBNET}.json": BLOCK},
        {"subnet-config": BLOCK},
        {"node.toml": "snow-sample-size = 7\nsnow-quorum-size = 4\n"},
        {"AVAGO_SNOW_SAMPLE_SIZE": "7", "start.sh": "#!/bin/sh\navalanchego --snow-quorum-size=4\n"},
    ],
    ids=range(5),
)
def test_plain_settings_and_files_are_read_together(manifest, beta, files):
    data = PLAIN | {beta: "5"} | files | OTHERS
    for config in (manifest(data=data), manifest("Secret", stringData=data)):
        assert (four(config), config.problems) == ("7/4/4/5", [])


def test_a_file_may_be_base64(manifest):
    assert four(manifest(data=PLAIN, binaryData={"node.json": b64(NODE)})).startswith("7/4/4/")


def test_a_file_says_which_network_its_node_joins(manifest):
    node = json.dumps({"network-id": "mainnet", "sybil-protection-enabled": False})
    config = manifest(data={"network-id": "1337", "node.json": node})
    assert any(problem.fatal for problem in config.problems)


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({"node.json": NODE, "snow-sample-size": "9"}, "Keep one value"),
        ({"node.json": NODE, "other.json": NODE.replace("7", "6")}, "Keep one value"),
        ({"node.toml": 'network-id = "fuji"\n[node]\nsnow-sample-size = 7\n'}, "top level"),
        ({"node.json": NODE, "snowSampleSize": "9"}, "cannot tell"),
        ({"node.json": NODE, "k": "9", "beta": "3"}, "not in a consensusParameters"),
    ],
    ids=range(5),
)
def test_what_a_node_gets_must_still_be_certain(manifest, more, said):
    with pytest.raises(InputError, match=said):
        manifest(data=PLAIN | more)
