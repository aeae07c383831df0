"""The ledger of examples/ across a refounding."""

import json
import runpy
import shutil
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from snowray.client import verify_proof
from snowray.node.home import open_home
from tests.node.harness import Hosted, configure, eventually
from tests.node.store.crashes import files
from tests.node.test_refound import contents, proven

LEDGER = Path(__file__).parents[3] / "examples" / "ledger.py"
ledger = runpy.run_path(str(LEDGER))
ALICE, BOB = Ed25519PrivateKey.generate(), bytes(32)


def with_ledger(path):
    shutil.copy(LEDGER, path)
    configure(path, 'application = "ledger.py:Ledger"')
    return path


def ledger_network(found, rule):
    opening = {ALICE.public_key().public_bytes_raw().hex(): 100}
    net = found({"large": 9, "lost": 1}, rule=rule, app_state=json.dumps(opening).encode())
    return net, with_ledger(net / "node-0")


def payer(client):
    """Transfers go on naming the chain's first id, which the ledger was given at its start."""
    chain = bytes.fromhex(client.status().chain)
    return lambda amount, nonce: ledger["transfer"](ALICE, chain, BOB, amount, nonce)


def balance(client, genesis):
    return client.query({"account": BOB.hex()}, genesis=genesis, using=ledger["Ledger"]().query).answer[
        "balance"
    ]


def test_balances_and_results_outlive_pruned_blocks(found, host, snowray, tmp_path):
    (_, path), new = ledger_network(found, "ray-bft"), tmp_path / "new"
    with Hosted(path) as node:
        pay = payer(node.client)
        receipts = [node.client.submit(one) for one in (pay(30, 0), pay(80, 1))]
        balance(node.client, node.client.genesis())
    with open_home(path) as home:
        home.store.prune(0)
    before = contents(path)
    assert "from its state at height 2" in snowray("refound", path, "--out", new, "--yes").out
    assert contents(path) == before
    client, genesis = host(new / "node-0").client, (new / "genesis.json").read_bytes()
    assert balance(client, genesis) == 30
    assert [client.submit(one) for one in (pay(30, 0), pay(80, 1))] == receipts
    assert [proven(client.proof(one.id), new / "genesis.json").result.code for one in receipts] == [0, 3]
    assert (client.submit(pay(5, 1)).result.code, balance(client, genesis)) == (0, 35)

    backup = tmp_path / "backup"
    assert snowray("backup", path, backup).status == 0
    before = files(backup)
    assert "from its state at height 2" in snowray("refound", backup, "--out", tmp_path / "b", "--yes").out
    assert files(backup) == before
    shutil.rmtree(path / "application")
    assert "The application cannot catch up" in snowray("refound", path).out


def test_a_state_that_has_executed_a_lost_block_is_left_behind(found, host, outsider, snowray, tmp_path):
    (net, path), new = ledger_network(found, "ray-async"), tmp_path / "new"
    with Hosted(path) as node:
        pay = payer(node.client)
        first, _ = (node.client.submit(one) for one in (pay(30, 0), pay(20, 1)))
    newcomer = with_ledger(outsider(net))
    flags = ["--height", first.height, "--add", f"new={newcomer}", "--stake", "new=9", "--out", new, "--yes"]
    assert "from its state at height 0" in snowray("refound", path, *flags).out
    genesis = Path(shutil.copy(new / "genesis.json", newcomer)).read_bytes()
    clients = [host(one).client for one in (new / "node-0", newcomer)]
    assert [balance(client, genesis) for client in clients] == [30, 30]
    last = clients[1].submit(pay(1, 1))
    eventually(lambda: clients[0].status().executed_height == last.height)
    assert [balance(client, genesis) for client in clients] == [31, 31]
    assert verify_proof(clients[1].proof(first.id), genesis).result == first.result
