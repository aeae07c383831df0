"""`snowray refound`, on real directories and nodes."""

import json
import shutil
import subprocess
import tarfile
from hashlib import sha256

import pytest

from snowray.client import Client, ProofError, verify_proof
from snowray.errors import InputError
from snowray.node.home import open_home
from snowray.node.identity import key_pem
from snowray.protocol.chain.digests import transaction_ids
from snowray.protocol.storage import Save, Undecided
from tests.node.harness import Hosted, eventually
from tests.node.store.chains import Grower, edit
from tests.node.store.crashes import crashes, files
from tests.node.store.make_released import ARCHIVE, HELD, seeded_key
from tests.node.test_upgrading import old_python  # noqa: F401
from tests.protocol.plain_verifier import holds

both_rules = pytest.mark.parametrize("rule", ["ray-async", "ray-bft"])


def contents(directory):
    """But for SQLite's shared memory, which every reader writes to, and which holds nothing that lasts."""
    return {path: content for path, content in files(directory).items() if path.suffix != ".db-shm"}


def proven(proof, genesis, pin=None):
    """By our verifier, and by the one that follows the docs."""
    text = genesis.read_bytes()
    assert holds(json.loads(text), json.loads(proof), pin and f"{pin[0]}:{pin[1]}")
    return verify_proof(proof, text, pin=pin)


def refuted(proof, genesis, reason):
    assert not holds(json.loads(genesis.read_bytes()), proof)
    with pytest.raises(ProofError, match=reason):
        verify_proof(json.dumps(proof).encode(), genesis.read_bytes())


@both_rules
def test_a_chain_that_lost_too_much_stake_goes_on(rule, found, host, outsider, snowray, tmp_path, caplog):
    net, new = found(4, rule=rule), tmp_path / "new"
    old = [host(net / f"node-{i}") for i in range(4)]
    receipts = [old[0].client.submit(text) for text in (b"a", b"b", b"c")]
    early_proof, height = old[0].client.proof(receipts[1].id), receipts[-1].height
    assert "is in use" in snowray("refound", net / "node-0").err
    for node in old:
        node.stop()
    before, newcomer = contents(net), outsider(net)
    arguments = ["refound", net / "node-0", net / "node-1", "--add", f"new={newcomer}", "--out", new]
    assert (snowray(*arguments).status, new.exists()) == (1, False)
    made = snowray(*arguments, "--yes", "--json").json
    assert (made["height"], made["set_number"], contents(net)) == (height, 1, before)
    assert [one["name"] for one in made["validators"]] == ["node-0", "node-1", "new"]

    genesis = new / "genesis.json"
    shutil.copy(genesis, newcomer)
    nodes = [host(path) for path in (new / "node-0", new / "node-1", newcomer)]
    client = nodes[2].client
    fresh = client.submit(b"d")
    assert fresh.height > height
    assert [client.submit(text) for text in (b"a", b"b", b"c")] == receipts
    assert client.status().chain == made["chain"] != made["old_chain"]
    assert [len(client.validators(at).validators) for at in (height, height + 1)] == [4, 3]
    assert client.block(receipts[0].height).transactions == [b"a"]

    proof, point = client.proof(receipts[1].id), (height, made["hash"])
    assert proven(early_proof, net / "genesis.json").hash == proven(proof, genesis).hash
    assert proven(client.proof(fresh.id), genesis, point).set_number == 1
    top = (fresh.height, client.block(fresh.height).hash)
    for pin in (point, top):
        assert proven(client.proof(receipts[1].id, pin=pin[0]), genesis, pin).id == receipts[1].id
    refuted(json.loads(early_proof), genesis, "before a refounding")
    relabelled = json.loads(early_proof) | {"chain": made["chain"]}
    refuted(relabelled, genesis, "inherits its block")
    refuted(json.loads(proof) | {"inherited": json.loads(proof)["inherited"][::-1]}, genesis, "inherits")
    signatures = json.loads(client.proof(fresh.id))["signatures"]
    refuted(json.loads(proof) | {"signatures": signatures}, genesis, "no set signs")

    returned = host(net / "node-3")
    eventually(lambda: "another genesis" in caplog.text)
    assert (returned.status()["peers"], returned.status()["height"] <= height) == (0, True)
    returned.stop()
    shutil.copy(genesis, net / "node-3")
    (net / "genesis.json").unlink()
    for recover in (False, True):
        with (
            pytest.raises(InputError, match="another genesis"),
            open_home(net / "node-3", recover=recover, joining=True),
        ):
            pass
    assert [snowray("check", node.path).status for node in nodes] == [0, 0, 0]


@both_rules
def test_every_validator_is_restored_from_a_backup_on_its_own_machine(rule, found, host, snowray, tmp_path):
    net = found(3, rule=rule)
    old, receipts = [host(net / f"node-{i}") for i in range(3)], []
    for i, node in enumerate(old):
        receipts.append(node.client.submit(b"before backup %d" % i))
        assert snowray("backup", node.path, tmp_path / f"backup-{i}").status == 0
    old[0].client.submit(b"lost")
    for node in old:
        node.stop()
    (tmp_path / "backup-0" / "chain.db").unlink()

    def refound(i, *flags):
        return snowray("refound", tmp_path / f"backup-{i}", "--out", tmp_path / f"new-{i}", "--yes", *flags)

    assert "Send " in refound(2, "--keep", "node-0", "--keep", "node-1").out
    sent = tmp_path / "sent"
    sent.mkdir()
    genesis = shutil.copy(tmp_path / "new-2" / "genesis.json", sent)
    assert "Copy inherited.hashes" in refound(1, "--adopt", genesis).err
    shutil.copy(tmp_path / "new-2" / "inherited.hashes", sent)
    kept = [refound(i, "--adopt", genesis, "--json").json["survivors"][0]["kept"] for i in (0, 1)]
    assert kept == [0, receipts[1].height]
    nodes = [host(tmp_path / f"new-{i}" / f"backup-{i}") for i in range(2)]
    status, health = nodes[1].http("GET", "/health")
    assert (status, "from before the refounding" in health["error"]) == (503, True)
    assert nodes[1].http("GET", "/blocks/1/proof")[0] == 503
    host(tmp_path / "new-2" / "backup-2")
    assert nodes[0].client.submit(b"lost").height > receipts[2].height
    assert [nodes[0].client.submit(b"before backup %d" % i) for i in range(3)] == receipts


def test_a_chain_of_the_first_release_is_refounded_twice(host, outsider, snowray, tmp_path, port):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(net := tmp_path / "old", filter="data")
    served = json.loads((net / "served.json").read_text())
    for i in range(5):
        (net / f"node-{i}" / "key.pem").write_bytes(key_pem(seeded_key(i)))
    edit(net / "node-0" / "config.toml", b":17700", b":%d" % port)
    edit(net / "node-0" / "config.toml", b":17705", b":%d" % (port + 1))
    before = contents(net)
    held = snowray("refound", *sorted(net.glob("node-*")), "--json").json["held"]
    assert [one["ids"] for one in held] == [[sha256(HELD).hexdigest()]]
    address = f"node-0=127.0.0.1:{port + 1}"
    assert (
        snowray("refound", net / "node-0", "--address", address, "--out", tmp_path / "a", "--yes").status == 0
    )
    assert contents(net) == before
    with Hosted(tmp_path / "a" / "node-0") as node:
        middle = node.client.submit(HELD)

    newcomer = outsider(net)
    flags = ["--add", f"new={newcomer}", "--rule", "ray-bft", "--out", tmp_path / "b", "--yes"]
    assert snowray("refound", tmp_path / "a" / "node-0", *flags).status == 0
    shutil.copy(genesis := tmp_path / "b" / "genesis.json", newcomer)
    first, client = host(tmp_path / "b" / "node-0"), host(newcomer).client
    change = tmp_path / "change.json"
    last = client.submit(b"under the third genesis")
    snowray("set", "propose", first.url, "--stake", "new=2", "--out", change)
    for directory in (first.path, newcomer):
        assert "What changes\n'new' goes from stake 1 to 2" in snowray("set", "sign", change, directory).out
    assert snowray("set", "submit", change, first.url).status == 0
    after = client.submit(b"under a later set")

    assert [client.block(old["height"]).hash for old in served["blocks"]] == [
        old["hash"] for old in served["blocks"]
    ]
    old = served["receipts"][0]
    assert proven(client.proof(old["id"]), genesis).height == old["height"]
    assert [proven(client.proof(one.id), genesis).set_number for one in (middle, last, after)] == [None, 2, 3]
    assert snowray("check", newcomer, "--json").json["set_number"] == 3


def test_a_chain_of_the_second_release_is_refounded(old_python, host, snowray, tmp_path, port):  # noqa: F811
    old, net = [*old_python, "-m", "snowray"], tmp_path / "net"
    subprocess.run([*old, "init", net, "--nodes", "1", "--base-port", str(port)], check=True)
    with subprocess.Popen([*old, "node", net / "node-0"]) as process:
        try:
            eventually((client := Client(f"http://127.0.0.1:{port}")).status)
            receipt = client.submit(b"old")
        finally:
            process.kill()
    assert snowray("refound", net / "node-0", "--out", tmp_path / "new", "--yes").status == 0
    client = host(tmp_path / "new" / "node-0").client
    assert (client.submit(b"new").height > receipt.height, client.submit(b"old")) == (True, receipt)
    assert proven(client.proof(receipt.id), tmp_path / "new" / "genesis.json").height == receipt.height


@pytest.fixture
def forks(found, tmp_path):
    """Two copies of one validator, which share block 1. The first has 2 blocks, and the second 3."""
    short, long = found(1, rule="ray-bft") / "node-0", tmp_path / "long"
    with open_home(short) as home:
        Grower(home).grow(b"shared")
    shutil.copytree(short, long)
    with open_home(short) as home:
        (grower := Grower(home)).grow(b"short")
        home.store.save(Save(undecided=Undecided(3, grower.block([b"held"]))))
    with open_home(long) as home:
        for text in (b"long", b"longer"):
            Grower(home).grow(text)
    return short, long


def has(directory, *transactions):
    with open_home(directory) as home:
        found = home.store.locate(transaction_ids(transactions))
        return [id in found for id in transaction_ids(transactions)]


def test_histories_that_differ_need_a_choice(forks, snowray, tmp_path):
    (short, long), new = forks, tmp_path / "new"
    refusal = snowray("refound", short, long, "--out", new, "--yes")
    assert (refusal.status, new.exists()) == (2, False)
    assert "different blocks from height 2" in refusal.err
    said = snowray("refound", long, short, "--follow", short, "--out", new, "--yes").out
    assert f"{long} has blocks 2 to 3" in " ".join(said.split())
    assert "Block 3 may have been final elsewhere" in said
    assert has(new / "long", b"shared", b"short", b"long", b"held") == [True, True, False, False]

    adopt = ["refound", long, "--adopt", new / "genesis.json", "--out", tmp_path / "other", "--yes"]
    assert "leaves out blocks 2 to 3" in snowray(*adopt).err
    hashes = (new / "inherited.hashes").read_bytes()
    (new / "inherited.hashes").write_bytes(hashes[:-32] + bytes(32))
    assert "inherited.hashes is damaged" in snowray(*adopt, "--discard").err
    (new / "inherited.hashes").write_bytes(hashes)
    assert snowray(*adopt, "--discard").status == 0
    assert has(tmp_path / "other" / "long", b"shared", b"long") == [True, False]


def test_bad_input_is_refused_with_its_cause(forks, found, snowray, tmp_path):
    (short, long), new, empty = forks, tmp_path / "new", found(1, "another") / "node-0"
    snowray("refound", short, "--out", new, "--yes")
    genesis, edited = new / "genesis.json", tmp_path / "edited.json"
    edited.write_text(genesis.read_text().replace('"set_number": 1', '"set_number": 2'))
    for arguments, cause in [
        ((), "give the directories"),
        ((empty,), "none of these has a block"),
        ((short, empty), "different geneses"),
        ((short, "--out", new), "never overwrites"),
        ((short, "--out", tmp_path / "new.refounding"), "is for a draft"),
        ((short, "--keep", "nobody"), "no validator named 'nobody'"),
        ((short, "--remove", "node-0"), "would be empty"),
        ((short, "--follow", long), "not among"),
        ((short, "--height", 3), "from 1 to 2"),
        ((short, "--adopt", genesis, "--rule", "ray-async"), "not from flags"),
        ((short, "--adopt", short / "genesis.json"), "continues no chain"),
        ((short, "--adopt", edited), "was edited"),
        ((empty, "--adopt", genesis), "does not continue chain"),
        ((new / "node-0", "--adopt", genesis), "has this genesis already"),
    ]:
        ran = snowray("refound", *arguments)
        assert (ran.status, cause in ran.err) == (2, True), ran.err


def test_a_damaged_block_is_taken_from_a_backup(forks, snowray, tmp_path):
    short, backup = forks[0], tmp_path / "backup"
    snowray("backup", short, backup)
    edit(short / "chain.db", b"shared", b"shaved")
    assert "Some blocks are pruned" in snowray("refound", short).out
    assert snowray("refound", short, backup, "--out", tmp_path / "new", "--yes").status == 0
    with open_home(tmp_path / "new" / "node-0") as home:
        assert home.store.block(1).transactions == (b"shared",)


def test_a_crash_leaves_nothing_to_start_and_the_command_can_be_repeated(forks, snowray, tmp_path):
    short, new = forks[0], tmp_path / "disk" / "new"
    before, unfinished = contents(short), 0
    new.parent.mkdir()
    copies = crashes(new.parent, lambda: snowray("refound", short, "--out", new, "--yes"), tmp_path)
    for copy in copies:
        if not (copy / "new").exists():
            unfinished += (copy / "new.refounding").exists()
            assert snowray("refound", short, "--out", copy / "new", "--yes").status == 0
        assert [path.name for path in copy.iterdir()] == ["new"]
        assert has(copy / "new" / "node-0", b"short") == [True]
    assert (unfinished > 3, contents(short)) == (True, before)
