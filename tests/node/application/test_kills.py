"""Real processes: killing nodes and applications under load, and the examples as their pages run them."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from snowray.client import NodeError, Result, verify_proof
from tests.cli.test_docs import blocks
from tests.node.harness import PATIENCE_S, Load, configure, eventually

EXAMPLES = Path(__file__).parents[3] / "examples"


class Paced:
    """A client that leaves the processor to the nodes."""

    def __init__(self, client):
        self._client = client

    def submit_batch(self, batch):
        time.sleep(0.1)
        return self._client.submit_batch(batch)


@pytest.mark.parametrize(("rule", "seed", "laps"), [("ray-bft", 1, 2), ("ray-async", 2, 1)])
def test_every_transaction_is_executed_once_whatever_is_killed(found, clusters, tally, rule, seed, laps):
    net, chance, nodes = found(3, rule=rule), random.Random(seed), range(3)
    paths = [tally(net / f"node-{i}") for i in nodes]
    cluster = clusters(net)
    cluster.start(*nodes)
    clients = cluster.clients[:3]
    with Load(map(Paced, clients)) as load:
        for victims in chance.sample(["node", "application", "both"] * laps, 3 * laps):
            i = chance.choice(nodes)
            # Only an application that has executed a new block is sure to have written its own pid.
            tip = cluster.height(i)
            eventually(lambda i=i, tip=tip: (cluster.status(i)["executed_height"] or 0) > tip)
            eventually(clients[i].health)
            load.advance(2)
            # Most of a block's life at a node is the few milliseconds after it is final.
            next(clients[i].blocks(cluster.height(i) + 1))
            time.sleep(chance.uniform(0, 0.002))
            if victims != "node":
                os.kill(int((paths[i] / "pid").read_text()), signal.SIGKILL)
            if victims != "application":
                cluster.kill(i)
                cluster.start(i)
            load.advance(2)
    eventually(lambda: all(client.health() for client in clients))
    last = clients[0].submit_batch([*load.unanswered, b"last"])
    cluster.check(load.acknowledged, nodes)

    def settled():
        found = {(one.height, one.executed_height, one.state) for one in (c.status() for c in clients)}
        return len(found) == 1 and (top := found.pop())[0] == top[1] and top[0]

    chain = [one for block in cluster.chain(0, eventually(settled)) for one in block.transactions]
    results = [Result(0, b"%d" % number) for number in range(1, len(chain) + 1)]
    assert all(receipt.result == results[chain.index(one)] for one, receipt in load.acknowledged.items())
    genesis = clients[0].genesis()
    for client in clients:
        assert [receipt.result for receipt in client.submit_batch(chain)] == results
        assert client.query({"keys": [b"count"]}, genesis=genesis).answer == [results[-1].data]
        assert verify_proof(client.proof(last[-1].id), genesis).result == last[-1].result
    assert not any("differ" in cluster.log(i) or "Traceback" in cluster.log(i) for i in nodes)


@pytest.mark.skipif(shutil.which("node") is None, reason="Node.js is not installed")
def test_the_javascript_example_runs_behind_a_node_and_is_replayed(found, host, port):
    path = found(1, app_state=b'{"choices": ["tea", "rum"]}') / "node-0"
    configure(path, f'application = "http://127.0.0.1:{port + 9}"')
    node = host(path)
    eventually(lambda: "cannot be reached" in node.status()["application_error"])
    for voters, counts in ((b"ab", {"tea": 2, "rum": 0}), (b"cd", {"tea": 4, "rum": 0})):
        command = ["node", EXAMPLES / "votes.js", str(port + 9)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                eventually(node.client.health)
                receipts = node.client.submit_batch([b"%c:tea" % voter for voter in voters])
                assert receipts[-1].result == Result(0, b"%d" % counts["tea"])
                assert node.client.query({}, genesis=None).answer == counts
                with pytest.raises(NodeError, match="that voter has voted"):
                    node.client.submit(b"a:rum")
            finally:
                process.kill()
        eventually(lambda: not node.client.health())


@pytest.mark.skipif(shutil.which("curl") is None, reason="curl is not installed")
def test_the_walk_through_leads_from_nothing_to_a_proven_balance(tmp_path, port):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    script = "".join(blocks("sh", "validator/applications.md")).replace("7700", str(port))
    script = script.replace("snowray devnet", f"snowray devnet --base-port {port} --nodes 2")
    ran = subprocess.run(
        ["bash", "-ec", f"trap 'kill $! 2>&-; wait' EXIT\n{script}"],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "COLUMNS": "200"},
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
        check=False,
    )
    for line in ('"result":{"code":0', '"result":{"code":3', "It failed, with code 3", "'balance': 30"):
        assert line in ran.stdout, ran.stdout + ran.stderr
