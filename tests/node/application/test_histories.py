"""Results, states and seals that belong to another history than the node's chain."""

import shutil
from hashlib import sha256

import pytest
from msgspec.structs import replace

from snowray.client import NodeError
from snowray.errors import InputError
from snowray.node.application.fetching import _PeerFailed
from snowray.node.application.results import RESULTS
from snowray.node.service import StorageError
from snowray.protocol.chain.outcomes import outcome_leaf, state_text
from snowray.protocol.wire.messages import Signature
from snowray.protocol.wire.states import Outcome, StateAnchor, StateSeal
from tests.node.harness import Hosted, eventually


def run(path, *transactions):
    with Hosted(path) as node:
        eventually(node.client.health)
        return [node.client.submit(one) for one in transactions]


def test_results_of_other_blocks_are_never_served(found, fake, tmp_path):
    """As when an operator moves the chain of a discarded history away, and leaves the rest."""
    path = found(1) / "node-0"
    fake(path)
    other = shutil.copytree(path, tmp_path / "other")
    run(other, b"discarded")
    (other / RESULTS).rename(path / RESULTS)
    with Hosted(path) as node:
        node.call(node.validator.submit({sha256(b"kept").digest(): b"kept"}, 60))
        with pytest.raises((NodeError, OSError)):
            node.client.lookup(sha256(b"kept").hexdigest())
        with pytest.raises(StorageError, match="another block at height 1"):
            node.ended.result(60)
    with pytest.raises(InputError, match=r"another block at height 1.*remove results\.db"), Hosted(path):
        pass


def test_no_set_from_before_a_refounding_vouches_for_a_snapshot(found, fake, host, snowray, tmp_path):
    path, new = found({"large": 9, "away": 1}) / "node-0", tmp_path / "new"
    fake(path)
    run(path, b"inherited")
    assert snowray("refound", path, "--stake", "away=9", "--out", new, "--yes").status == 0
    hosted = host(new / "node-0")
    node = hosted.validator
    outcome = Outcome(1, bytes(32), bytes(32), bytes(32))
    seal = StateSeal(0, 1, node.hash, outcome.state, outcome_leaf(outcome), ())
    signature = Signature(node.mesh.me, node.home.key.sign(state_text(node.sets.lineage.origin, seal)))
    anchor = StateAnchor(1, outcome, (), replace(seal, signatures=(signature,)))
    with pytest.raises(_PeerFailed, match="not by the latest set"):
        hosted.call(node.application._fetcher._check(anchor))
