"""The production state machine under seeded faults. docs/fault-tests.md says what a run checks."""

from collections import Counter

import pytest

from tests.protocol.faults.plan import FAULTS
from tests.protocol.faults.world import play

BATCH = 100
MUST_HAPPEN = (
    *(f"phases of {fault}" for fault in FAULTS),
    *(
        "runs with censuses",
        "runs with samples",
        "runs with unequal clock rates",
        "held by a weak run of samples",
    ),
    *("heights with rival blocks", "advice", "doubts", "holds again", "holds let go"),
    *("crashes before a sync", "crashes after a sync", "crashes among the sends"),
    *("caught up by reports", "caught up by anchors", "set changes", "whole sets replaced"),
    *("lost disks", "restored backups", "recoveries", "blocks pruned"),
)


@pytest.mark.parametrize("first", range(0, 300, BATCH))
def test_no_step_of_the_proof_breaks_and_the_chain_moves_after_healing(first):
    results = [play(seed) for seed in range(first, first + BATCH)]
    assert [result.failure for result in results if result.failure] == []
    totals = sum((result.totals for result in results), Counter())
    assert [deed for deed in MUST_HAPPEN if not totals[deed]] == []
    assert totals["runs finished"] > 0.8 * BATCH


def test_a_seed_replays_its_run():
    assert play(7) == play(7) != play(8)
