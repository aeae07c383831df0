"""The production state machine under seeded faults. docs/rules/fault-tests.md says what a run checks."""

from collections import Counter

import pytest

from tests.protocol.faults.plan import FAULTS
from tests.protocol.faults.world import play

ALWAYS = (
    *(f"phases of {fault}" for fault in FAULTS),
    *("runs with unequal clock rates", "runs with applications that differ", "slow verdicts"),
    *(
        "crashes before a sync",
        "crashes after a sync",
        "crashes among the sends",
        "restarts on an idle chain",
    ),
    *("heights with rival blocks", "caught up by reports", "caught up by anchors"),
    *("set changes", "whole sets replaced", "lost disks", "restored backups", "recoveries", "blocks pruned"),
)
MUST_HAPPEN = {
    "ray-async": (
        *("runs with censuses", "runs with samples", "held by a weak run of samples"),
        *("advice", "doubts", "holds again", "holds let go"),
    ),
    "ray-bft": (
        *("runs with some followed", "runs of samples about prevotes", "runs of samples about precommits"),
        *("views entered past the second", "leads by liars", "verdicts waived"),
        *("leads bound by a precommit", "leads past an honest precommit"),
        *("changes of terms", "changes to ray-async", "changes to ray-bft"),
        "calms with silent liars at the limit",
    ),
}


@pytest.mark.parametrize(("rule", "seeds"), [("ray-async", 200), ("ray-bft", 500)])
def test_no_step_of_the_proof_breaks_and_the_chain_moves_after_healing(rule, seeds):
    results = [play(seed, rule) for seed in range(seeds)]
    assert [result.failure for result in results if result.failure] == []
    totals = sum((result.totals for result in results), Counter())
    assert [deed for deed in (*ALWAYS, *MUST_HAPPEN[rule]) if not totals[deed]] == []
    assert totals["runs finished"] > 0.8 * seeds


@pytest.mark.parametrize("rule", MUST_HAPPEN)
def test_a_seed_replays_its_run(rule):
    assert play(7, rule) == play(7, rule) != play(8, rule)
