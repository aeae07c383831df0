"""A chain that commit b8f85a0 founded and runs is upgraded under load, one node at a time."""

import io
import os
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from snowray.client import NodeError, verify_proof
from snowray.node.home import open_home
from snowray.node.store.database import StoreTables
from snowray.node.upkeep import check_home
from tests.node.harness import PATIENCE_S, Forked, Load, eventually
from tests.node.store.test_holes import damage
from tests.node.store.test_migration import version

RELEASE = "b8f85a0"
DYING_AT_A_HOLD = """
import os, sys, snowray.cli
from snowray.node.store import Store

def save(store, save, real=Store.save):
    real(store, save)
    if save.undecided and save.undecided.hold and save.undecided.height > 3:
        os.kill(os.getpid(), 9)

Store.save = save
snowray.cli.main()
"""


@pytest.fixture
def old_python(tmp_path):
    """The command of an interpreter that imports the released code."""
    command = ["git", "-C", Path(__file__).parents[2], "archive", RELEASE, "src"]
    if not shutil.which("git") or (archived := subprocess.run(command, capture_output=True)).returncode:
        pytest.skip(f"commit {RELEASE} is not in this checkout's history")
    with tarfile.open(fileobj=io.BytesIO(archived.stdout)) as archive:
        archive.extractall(tmp_path / "released", filter="data")
    source = tmp_path / "released" / "src"
    return ["env", "-u", "PYTHONDONTWRITEBYTECODE", f"PYTHONPATH={source}", sys.executable]


def die_in_the_migration():
    update = StoreTables.update

    def dying(tables, **fields):
        update(tables, **fields)
        os.kill(os.getpid(), signal.SIGKILL)

    StoreTables.update = dying


def test_a_released_chain_is_upgraded_and_moved_to_ray_bft_without_a_pause(
    old_python, clusters, port, snowray, tmp_path
):
    net, old, file = tmp_path / "net", [*old_python, "-m", "snowray"], tmp_path / "change.json"
    subprocess.run([*old, "init", net, "--base-port", str(port)], check=True, capture_output=True)
    cluster, url, crashed = clusters(net), f"http://127.0.0.1:{port + 4}", net / "node-0"

    def change(*flags):
        proposed = snowray("set", "propose", url, "--out", file, "--force", *flags)
        assert proposed.status == 0, proposed.err
        assert [snowray("set", "sign", file, net / f"node-{i}").status for i in range(4)] == [0] * 4
        assert snowray("set", "submit", file, url).status == 0

    def upgrade(i):
        cluster.kill(i)
        load.advance(2)
        cluster.start(i)
        load.advance(2)

    cluster.start(0, command=[*old_python, "-c", DYING_AT_A_HOLD])
    cluster.start(1, 2, 3, command=old)
    cluster.start(4)
    assert ["revision" in cluster.status(i) for i in cluster.nodes] == [False] * 4 + [True]
    with Load(cluster.clients[3:], pause_s=0.2) as load:
        assert cluster.processes[0].wait(PATIENCE_S) == -signal.SIGKILL
        load.advance(2)
        dying = Forked(["node", crashed], net / "0.log", [die_in_the_migration])
        assert (dying.wait(PATIENCE_S), version(crashed)) == (-signal.SIGKILL, 2)
        with open_home(shutil.copytree(crashed, tmp_path / "copy")) as home:
            assert home.store.undecided().hold.block.height == home.store.tip()[0] + 1 > 3
        cluster.start(0)
        upgrade(1)

        eventually(lambda: cluster.status(4)["outdated_peers"] == ["node-2", "node-3"])
        refused = snowray("set", "propose", url, "--out", file, "--rule", "ray-bft")
        assert (refused.status != 0, "node-2" in refused.out + refused.err) == (True, True)
        # An old node misses a change that a new one made, and must catch up through it.
        cluster.kill(2)
        change("--stake", "node-2=2", *(f"--stake=node-{i}=3" for i in (0, 1, 3, 4)))
        load.advance(2)
        cluster.start(2, command=old)
        eventually(lambda: cluster.status(2)["set_number"] == 1)
        assert "dropped the link" not in "".join(map(cluster.log, cluster.nodes))

        upgrade(2)
        cluster.kill(3)
        change("--rule", "ray-bft")
        load.advance(2)
        cluster.start(3, command=old)
        eventually(lambda: "'node-3': its release cannot run the terms in force" in cluster.log(4))
        assert cluster.status(4)["peers"] == 3
        upgrade(3)
        cluster.kill(0)
        load.advance(4)

    ran = subprocess.run([*old, "node", crashed], capture_output=True, text=True, timeout=PATIENCE_S)
    assert (ran.returncode, "Upgrade snowray" in ran.stderr) == (2, True)
    assert snowray("check", crashed).status == 0
    cluster.check(load.acknowledged, nodes=[1, 2, 3, 4])
    receipts, genesis = list(load.acknowledged.values()), (net / "genesis.json").read_bytes()
    proofs = [verify_proof(cluster.clients[3].proof(one.id), genesis) for one in (receipts[0], receipts[-1])]
    assert [proven.set_number for proven in proofs] == [0, 2]
    assert not any("Traceback" in cluster.log(i) for i in cluster.nodes)


def test_a_released_peer_mends_damaged_blocks_and_its_other_history_is_noticed(
    old_python, clusters, port, tmp_path
):
    net, old, stakes = tmp_path / "net", [*old_python, "-m", "snowray"], tmp_path / "stakes.csv"
    stakes.write_text("name,stake\nold,9\nnew,1\n")
    init = [*old, "init", net, "--base-port", str(port), "--validators", stakes]
    subprocess.run(init, check=True, capture_output=True)
    cluster, empty = clusters(net), shutil.copytree(net / "node-0", tmp_path / "empty")
    cluster.start(0, command=old)
    for number in range(4):
        cluster.clients[0].submit(b"%d" % number)
    cluster.start(1)
    eventually(lambda: cluster.height(1) == 4)
    cluster.kill(1)
    damage(net / "node-1", "payloads", "record", 2)
    damage(net / "node-1", "heads", "record", 3)
    cluster.start(1)
    for height in (2, 3):
        with pytest.raises(NodeError, match="asking its peers"):
            cluster.clients[1].block(height)
    eventually(lambda: check_home(net / "node-1")[1]["sound"])
    assert cluster.chain(1, 4) == cluster.chain(0, 4)

    cluster.kill(0, 1)
    shutil.rmtree(net / "node-0")
    empty.rename(net / "node-0")
    cluster.start(0, command=old)
    cluster.clients[0].submit(b"another history")
    cluster.start(1)
    eventually(lambda: list(cluster.status(1)["differing_peers"].values()) == [1])
    assert not cluster.clients[1].health()
