"""`snowray init`, and the directories that `snowray node` refuses."""

import json
import shutil
import socket
import sqlite3
from contextlib import closing

import pytest

from snowray import certify
from snowray.errors import InputError
from snowray.node.home import open_home
from snowray.node.rounds.blocks import sign_block
from snowray.node.rounds.machine import Vote
from snowray.node.rounds.messages import Answer, Query


def files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def edit(path, old, new):
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new))


def sql(path, statement):
    with closing(sqlite3.connect(path / "chain.db")) as database, database:
        database.execute(statement)


def test_init_picks_the_least_certified_k_that_is_quick_with_max_faulty_silent(snowray, tmp_path):
    made = snowray("init", tmp_path / "net", "--nodes", 5, "--base-port", 9000, "--json").json
    k = made["certificate"]["k"]
    assert certify(5, k, model="any-delay").forecast(0.2) == 3
    assert all(certify(5, less, model="any-delay").forecast(0.2) != 3 for less in (k - 1, k - 2))
    assert made["tolerated_validators"] == 1
    with open_home(tmp_path / "net" / "node-3") as home:
        assert (home.me, home.config.clients, home.config.peers) == (
            3,
            ("127.0.0.1", 9003),
            ("127.0.0.1", 9008),
        )
        assert home.network.committee.certificate == certify(5, k, model="any-delay")
    assert (tmp_path / "net" / "node-3" / "key.pem").stat().st_mode & 0o077 == 0


def test_init_never_overwrites(snowray, found):
    net = found(2)
    before = files(net)
    for target in (net, net / "node-0", net / "genesis.json"):
        ran = snowray("init", target)
        assert (ran.status, "never overwrites" in ran.err) == (2, True)
    assert files(net) == before


def test_init_takes_stakes_and_warns_of_one_that_is_too_large(snowray, tmp_path):
    (tmp_path / "stakes.csv").write_text(f"id,stake\n../a,{2**70}\nnone,0\n[red]b,{2**69}\n")
    ran = snowray("init", tmp_path / "net", "--validators", tmp_path / "stakes.csv")
    assert "largest validator has 66.7%" in ran.out
    assert "[red]b" in ran.out
    with open_home(tmp_path / "net" / "node-1") as home:
        assert home.network.committee.stakes == [2**70, 2**69]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--nodes 0", "from 1 to 128"),
        ("--validators 129", "from 1 to 128"),
        ("--nodes 3 --validators 3", "not both"),
        ("--base-port 65530", "base port"),
        ("--max-faulty 0.25", "Lower --max-faulty"),
        ("--round-ms 0", "milliseconds"),
        ("--address nowhere", "HOST:PORT"),
        ("--address 0.0.0.0:7705", "peers can reach"),
        ("--address [::]:7705", "peers can reach"),
        ("--address a:7700", "share port"),
        ("--address a:1 --nodes 3", "one key"),
    ],
)
def test_init_refuses_bad_flags_and_writes_nothing(snowray, tmp_path, flags, reason):
    ran = snowray("init", tmp_path / "net", *flags.split())
    assert (ran.status, reason in ran.err) == (2, True), ran.err
    assert not (tmp_path / "net").exists()


def test_operators_who_share_only_certificates_make_a_network(snowray, tmp_path, port, host):
    shared = tmp_path / "certificates"
    shared.mkdir()
    for i, name in enumerate("ab"):
        flags = ("--address", f"localhost:{port + 2 + i}", "--base-port", port + i)
        assert snowray("init", tmp_path / name, *flags).status == 0
        shutil.copy(tmp_path / name / "certificate.pem", shared / f"{name}.pem")
    assert "has no genesis.json" in snowray("node", tmp_path / "a").err

    for source, reason in (
        ("key.pem", "private key"),
        ("certificate.pem", "same key"),
        ("config.toml", "not a cert"),
    ):
        shutil.copy(tmp_path / "a" / source, shared / "c.pem")
        assert reason in snowray("init", tmp_path / "net", "--certificates", shared).err
    (tmp_path / "stakes.csv").write_text("id,stake\nb,2\na,3\n")
    flags = ("--certificates", shared, "--validators", tmp_path / "stakes.csv", "--round-ms", 20)
    assert "c.pem has no stake" in snowray("init", tmp_path / "net", *flags).err
    (shared / "c.pem").unlink()
    assert snowray("init", tmp_path / "net", *flags).status == 0
    assert [path.name for path in (tmp_path / "net").iterdir()] == ["genesis.json"]

    for name in "ab":
        shutil.copy(tmp_path / "net" / "genesis.json", tmp_path / name)
    a, b = host(tmp_path / "a"), host(tmp_path / "b")
    assert a.client.submit(b"hello") == b.client.submit(b"hello")


@pytest.fixture
def used(found):
    """A validator's directory with three final blocks and a hold on a fourth."""
    path = found(2) / "node-0"
    with open_home(path) as home:
        chain = parent = home.network.committee.chain
        blocks = []
        for height in range(1, 5):
            blocks.append(sign_block(chain, height, parent, 0, home.key, [b"payload %d" % height]))
            parent = blocks[-1].hash
        vote = Vote(Query(4, 9, Answer(parent, holding=True)), blocks[-1])
        home.store.save(vote, blocks[:3])
    with open_home(path) as home:
        assert (home.store.tip(), home.store.vote()) == ((3, blocks[2].hash), vote)
    return path


def change_genesis(path, **fields):
    for file in (path / "genesis.json", path.parent / "genesis.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | fields))


HARMS = {
    "store missing": (lambda path, _: (path / "chain.db").unlink(), "damaged: chain.db is missing"),
    "store emptied": (lambda path, _: (path / "chain.db").write_bytes(b""), "damaged"),
    "store garbled": (lambda path, _: (path / "chain.db").write_bytes(b"junk" * 5000), "damaged"),
    "store cut": (
        lambda path, _: (path / "chain.db").write_bytes((path / "chain.db").read_bytes()[:9000]),
        "damaged",
    ),
    "old block changed": (
        lambda path, _: edit(path / "chain.db", b"payload 1", b"payload X"),
        "damaged: block 1",
    ),
    "held block changed": (
        lambda path, _: edit(path / "chain.db", b"payload 4", b"payload X"),
        "damaged: the last",
    ),
    "block removed": (lambda path, _: sql(path, "DELETE FROM blocks WHERE height = 2"), "block 2 is missing"),
    "id removed": (
        lambda path, _: sql(path, "DELETE FROM transactions WHERE height = 2"),
        "damaged: the index",
    ),
    "id moved": (lambda path, _: sql(path, "UPDATE transactions SET place = 1"), "damaged: the index"),
    "newer store": (lambda path, _: sql(path, "PRAGMA user_version = 2"), "Upgrade"),
    "a peer's store": (
        lambda path, _: shutil.copy(path.parent / "node-1/chain.db", path),
        "another validator",
    ),
    "foreign store": (lambda path, other: shutil.copy(other / "node-0/chain.db", path), "another genesis"),
    "foreign genesis": (lambda path, other: shutil.copy(other / "genesis.json", path), "another genesis"),
    "foreign network": (
        lambda path, other: shutil.copy(other / "genesis.json", path.parent),
        "another genesis",
    ),
    "round changed": (lambda path, _: change_genesis(path, round_ms=99), "another genesis"),
    "k lowered": (lambda path, _: change_genesis(path, k=20), "no any-delay certificate"),
    "genesis cut": (lambda path, _: (path / "genesis.json").write_text('{"version": 1'), "damaged"),
    "key garbled": (lambda path, _: (path / "key.pem").write_text("junk"), "key.pem is damaged"),
    "a peer's key": (lambda path, _: shutil.copy(path.parent / "node-1/key.pem", path), "not the key"),
    "config typo": (lambda path, _: edit(path / "config.toml", b"# token", b"tokne"), "tokne"),
    "short token": (lambda path, _: edit(path / "config.toml", b"# token", b"token"), "16 to 256"),
    "open port": (
        lambda path, _: edit(path / "config.toml", b'nts = "127.0.0.1', b'nts = "0.0.0.0'),
        "needs a token",
    ),
}


@pytest.mark.parametrize("name", HARMS)
def test_a_harmed_directory_is_refused_with_the_reason(used, found, name):
    harm, reason = HARMS[name]
    harm(used, found(1, "other"))
    with pytest.raises(InputError, match=reason), open_home(used):
        pass


def test_node_refuses_a_directory_or_a_port_in_use_and_one_that_is_not_a_validators(snowray, used, port):
    with open_home(used):
        ran = snowray("node", used)
    assert (ran.status, "is in use" in ran.err) == (2, True)
    with socket.create_server(("127.0.0.1", port)):
        assert f"clients on 127.0.0.1:{port}" in snowray("node", used).err
    assert "Name one validator" in snowray("node", used.parent).err
    assert "not a validator's directory" in snowray("node", used / "nothing").err


def test_a_vote_that_a_crash_left_unsynced_is_synced_before_it_is_used(used, tmp_path):
    crashed = tmp_path / "crashed"
    with open_home(used) as home:
        vote = Vote(Query(4, 10, Answer()), None)
        home.store._database.execute("PRAGMA synchronous = OFF")
        home.store.save(vote, [])
        shutil.copytree(used, crashed)
    with open_home(crashed) as home:
        assert home.store.vote() == vote
        # The power fails, and the log is lost.
        shutil.copy(crashed / "chain.db", used)
    with open_home(used) as home:
        assert home.store.vote() == vote


def test_a_write_that_fails_halfway_leaves_nothing(used):
    with open_home(used) as home:
        vote = home.store.vote()
        large = sign_block(home.network.committee.chain, 5, vote.block.hash, 0, home.key, [bytes(60_000)])
        home.store._database.execute("PRAGMA max_page_count = 10")
        with pytest.raises(sqlite3.OperationalError, match="full"):
            home.store.save(None, [vote.block, large])
    with open_home(used) as home:
        assert (home.store.tip()[0], home.store.locate(vote.block.ids)) == (3, {})
