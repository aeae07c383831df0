import gzip
import json

import pytest

from snowray.audit.config.effective import read_configs
from snowray.audit.config.files import MAX_CONFIG_BYTES
from snowray.audit.config.releases import NEWEST
from snowray.errors import InputError
from tests.audit.config.samples import NOISE, OTHER, PRIMARY, START, SUBNET, start_line
from tests.audit.config.test_configs import four, read


def test_a_log_may_be_large_compressed_or_not_all_text(tmp_path):
    content = (NOISE * (2 * MAX_CONFIG_BYTES // len(NOISE)) + START).encode() + b"\xff\n"
    (tmp_path / "main").write_bytes(content)
    (tmp_path / "main.log.gz").write_bytes(gzip.compress(content))
    assert [four(read(tmp_path / name)) for name in ("main", "main.log.gz")] == ["7/4/4/5"] * 2


def test_subnet_chooses_and_the_source_names_the_line(write):
    path = write("main.log", NOISE + START)
    assert four(read(path, subnet=PRIMARY)) == "20/15/15/20"
    assert "main.log, line 2" in read(path, subnet=SUBNET).values["k"].source
    with pytest.raises(InputError, match="has no config for"):
        read(path, subnet=OTHER)


def test_each_node_of_a_log_stands_alone(write):
    log = write("all.log", START + start_line(9, 6, 8, node="NodeID-2"))
    configs = read_configs([log, write("a.env", "AVAGO_SNOW_COMMIT_THRESHOLD=30\n")], NEWEST)
    assert list(map(four, configs)) == ["20/15/15/30", "7/4/4/5", "9/6/6/8"]


def test_the_log_says_which_release_ran(write):
    block = {"k": 7, "alpha": 4, "betaVirtuous": 5, "betaRogue": 6, "parents": 5}
    fields = {"version": "avalanche/1.9.16", "config": {"consensusParams": block}}
    path = write("main.log", f"[03-01|09:15:02.417] INFO node.go:1 initializing node {json.dumps(fields)}\n")
    config = read(path)
    assert (four(config), str(config.release), config.problems) == ("7/4/4/5", "v1.9.16", [])
    assert "is not used" in read(path, version="1.12.0").problems[0].message


def test_the_log_says_whether_stakes_count(write):
    staking = {"sybilProtectionEnabled": False, "sybilProtectionDisabledWeight": 3}
    config = read(write("main.log", start_line(stakingConfig=staking, networkID=12345)))
    assert (config.sybil_protection, config.sybil_weight, config.problems) == (False, 3, [])


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (NOISE, "no `initializing node` line"),
        (START + START[:200] + "\n", "line 2: .* cut short"),
        (START[:200] + "\n" + start_line(node="NodeID-2"), "line 1: .* cut short"),
        (START.replace("subnetConfigs", "other"), "line 1: it has no config.subnetConfigs"),
        (START.replace('"beta"', '"other"'), "gives no beta"),
        (start_line(version="luxd/1.22.0"), "Lux"),
        (start_line(version="other/0.3.0"), "not a release"),
    ],
    ids=range(7),
)
def test_a_log_without_whole_values_is_refused(write, content, said):
    with pytest.raises(InputError, match=said):
        read(write("main.log", content))
