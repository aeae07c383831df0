"""The example alert rules and systemd unit fit the node."""

import configparser
import re
from pathlib import Path

import yaml

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_alerts_use_only_metrics_that_are_served(alone):
    (group,) = yaml.safe_load((EXAMPLES / "alerts.yml").read_text(encoding="utf-8"))["groups"]
    used = {name for rule in group["rules"] for name in re.findall(r"snowray_\w+", rule["expr"])}
    served = set(re.findall(r"^snowray_\w+", alone.http("GET", "/metrics")[1], re.M))
    assert "snowray_halted" in used <= served


def test_the_unit_does_not_restart_a_node_that_refuses_its_directory(snowray, tmp_path):
    unit = configparser.ConfigParser()
    unit.read(EXAMPLES / "snowray.service", encoding="utf-8")
    _, command, _ = unit["Service"]["ExecStart"].split()
    assert snowray(command, tmp_path).status == unit["Service"].getint("RestartPreventExitStatus")
