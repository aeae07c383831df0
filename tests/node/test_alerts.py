"""The shipped alert rules, run by Prometheus's own tool."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ALERTS = Path(__file__).parents[2] / "examples" / "alerts.yml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_bytes())["groups"][0]["rules"]}
MINUTES = 40
SLOW = 'decision_seconds_bucket{le="2"}'
VALIDATOR = {
    **dict.fromkeys(["halted", "recovering", "follower", "forked", "set_number", "missing_blocks"], 0),
    **dict.fromkeys(
        ["differing_peers", "duplicate_keys", "conflicting_votes_total", "view_changes_total"], 0
    ),
    **{"up": 1, "enough_stake": 1, "linked_stake_ratio": 1, "sources": 4, SLOW: f"0+10x{MINUTES}"},
    **{f'decision_seconds_bucket{{le="{bound}"}}': f"0+10x{MINUTES}" for bound in ("5", "+Inf")},
}
FOLLOWER = {"follower": 1, "enough_stake": 0, "linked_stake_ratio": 0.2, "sources": 1}
CUT_OFF = {"enough_stake": 0, "linked_stake_ratio": 0.2, "sources": 0}
CASES = {
    "a healthy validator": ({}, []),
    "the only validator": ({"sources": 0}, []),
    "a follower with one source": (FOLLOWER, []),
    "a follower whose source restarts": (FOLLOWER | {"sources": f"1x{MINUTES - 1} 0"}, []),
    "a follower with no source": (FOLLOWER | CUT_OFF, ["FollowerHasNoSource"]),
    "a validator that is cut off": (CUT_OFF, ["TooLittleStake", "StakeMissing"]),
    "one of five is down": ({"linked_stake_ratio": 0.8}, ["StakeMissing"]),
    "a node that is down": ({"up": 0}, ["NodeDown"]),
    "a halt": ({"halted": 1}, ["ChainHalted"]),
    "a long recovery": ({"recovering": 1}, ["RecoveryUnfinished"]),
    "a fork": ({"forked": 1, "differing_peers": 4}, ["Forked"]),
    "one peer differs": ({"differing_peers": 1}, ["PeerDiffers"]),
    "a key runs twice": ({"duplicate_keys": f"0x{MINUTES - 1} 1"}, ["KeyRunsTwice"]),
    "conflicting votes": ({"conflicting_votes_total": "0x20 1x20"}, ["ConflictingVotes"]),
    "holes that stay": ({"missing_blocks": 7}, ["BlocksMissing"]),
    "holes that are being counted": ({"missing_blocks": " ".join(["NaN"] * (MINUTES + 1))}, []),
    "views keep changing": ({"view_changes_total": f"0+3x{MINUTES}"}, ["ViewsKeepChanging"]),
    "slow finality": ({SLOW: f"0+5x{MINUTES}"}, ["SlowFinality"]),
    "a state that differs": ({"diverged_height": 12}, ["StateDiverged"]),
    "an application that is down": ({"application_failing": 1}, ["ApplicationFailing"]),
    "an application that restarts": ({"application_failing": f"0x{MINUTES - 1} 1"}, []),
    "a new set": ({"set_number": "0x35 1x5"}, ["SetChanged"]),
}


def series(name, values):
    metric, _, label = name.rstrip("}").partition("{")
    labels = ",".join(filter(None, ['job="snowray"', 'instance="one"', label]))
    return {
        "series": f"{metric if metric == 'up' else f'snowray_{metric}'}{{{labels}}}",
        "values": values if isinstance(values, str) else f"{values}+0x{MINUTES}",
    }


def case(name, changes, alerts):
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{MINUTES}m",
        "exp_samples": [{"labels": f'{{alertname="Snowray{alert}"}}', "value": 1} for alert in alerts],
    }
    inputs = [series(*pair) for pair in (VALIDATOR | changes).items()]
    return {"name": name, "interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}


@pytest.mark.skipif(shutil.which("promtool") is None, reason="promtool is not installed")
def test_each_state_fires_its_alerts_and_no_others(tmp_path):
    tests = [case(name, *rest) for name, rest in CASES.items()]
    (file := tmp_path / "tests.yml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests}))
    done = subprocess.run(["promtool", "test", "rules", file], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert {f"Snowray{alert}" for _, alerts in CASES.values() for alert in alerts} == RULES.keys()
