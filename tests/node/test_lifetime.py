"""Real processes under load go through the runbook: joining, a new key, leaving, a lost disk and a backup."""

import shutil

from snowray.client import Client, verify_proof
from snowray.node.home import read_papers
from tests.node.harness import PATIENCE_S, Load, eventually

FOLLOWER, NEWCOMER, NEW_KEY = 5, 6, 7


def test_every_receipt_of_a_changing_chain_verifies_from_the_genesis(cluster, outsider, snowray, tmp_path):
    net, clients = cluster.directory, cluster.clients
    genesis, url = (net / "genesis.json").read_bytes(), f"http://127.0.0.1:{cluster.port}"
    join = ("--join", f"127.0.0.1:{cluster.port + 5}")
    for i in (FOLLOWER, NEWCOMER, NEW_KEY):
        path = outsider(net, i).rename(net / f"node-{i}")
        clients.append(Client(f"http://{read_papers(path).config.clients}", timeout=PATIENCE_S))
    (net / "node-0" / "followers").mkdir()
    shutil.copy(net / f"node-{FOLLOWER}" / "certificate.pem", net / "node-0" / "followers" / "auditor.pem")

    def change(*flags, signers):
        file = tmp_path / "change.json"
        assert snowray("set", "propose", url, "--out", file, "--force", *flags).status == 0
        for i in signers:
            assert snowray("set", "sign", file, net / f"node-{i}").status == 0
        ran = snowray("set", "submit", file, url)
        assert ran.status == 0, ran.err

    def retire(i):
        eventually(lambda: clients[i].status().may_stop)
        cluster.kill(i)

    def votes(i):
        eventually(lambda: clients[i].status().role == "validator")
        load.advance(2)

    cluster.start(*range(5))
    cluster.start(FOLLOWER, NEWCOMER, NEW_KEY, flags=join)
    with Load([clients[0], clients[3], clients[FOLLOWER]]) as load:
        load.advance(2)
        assert snowray("backup", net / "node-4", tmp_path / "backup").status == 0
        change("--add", net / f"node-{NEWCOMER}", signers=(0, 1, 2, 3))
        votes(NEWCOMER)
        assert len(clients[NEWCOMER].validators().validators) == 6

        change("--key", f"node-1={net / f'node-{NEW_KEY}'}", signers=(0, 2, 3, 4, NEWCOMER))
        retire(1)
        votes(NEW_KEY)
        change("--remove", "node-2", signers=(0, 3, 4, NEWCOMER, NEW_KEY))
        retire(2)

        cluster.kill(3)
        for path in (net / "node-3").iterdir():
            if path.name not in ("key.pem", "genesis.json"):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        cluster.start(3, flags=["--recover"])
        votes(3)

        # Of five, the chain now needs the newcomer, the new key and the one that has just recovered.
        cluster.kill(4)
        load.advance(2)
        shutil.rmtree(net / "node-4")
        (tmp_path / "backup").rename(net / "node-4")
        assert "--recover" in snowray("node", net / "node-4").err
        cluster.start(4, flags=["--recover"])
        votes(4)

    cluster.check(load.acknowledged, nodes=[0, 3, 4, FOLLOWER, NEWCOMER, NEW_KEY])
    provers = [clients[i] for i in (FOLLOWER, 3, NEWCOMER)]
    for place, receipt in enumerate(load.acknowledged.values()):
        proven = verify_proof(provers[place % 3].proof(receipt.id), genesis)
        assert (proven.id, proven.height, proven.index) == (receipt.id, receipt.height, receipt.index)
    assert clients[FOLLOWER].validators().number == 3
    assert not any("Traceback" in cluster.log(i) for i in cluster.processes)
