"""Directories that commit 2953319 wrote, as make_released.py says, and stores of version 2."""

import base64
import json
import os
import shutil
import sqlite3
import tarfile
from contextlib import closing

import msgspec
import pytest

from snowray.errors import InputError
from snowray.node.home import open_home
from snowray.node.identity import key_pem
from snowray.node.store import database
from snowray.protocol.chain.digests import transaction_ids
from snowray.protocol.storage import Save, Undecided
from tests.node.harness import readdress
from tests.node.store.chains import Grower, edit, sql
from tests.node.store.crashes import crashes, files
from tests.node.store.make_released import ARCHIVE, HELD, seeded_key


@pytest.fixture
def net(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path / "old", filter="data")
    for i in range(5):
        (tmp_path / "old" / f"node-{i}" / "key.pem").write_bytes(key_pem(seeded_key(i)))
    return tmp_path / "old"


@pytest.fixture
def served(net):
    """The chain's id, the blocks and the receipts that the old release gave its clients."""
    return json.loads((net / "served.json").read_text())


def version(path):
    """The old release refuses any above 1."""
    with closing(sqlite3.connect(f"file:{path}/chain.db?mode=ro", uri=True)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def assert_whole(path, served, *, holds, recover=False):
    with open_home(path, recover=recover) as home:
        store, committee = home.store, home.charter.committee
        assert (committee.terms.chain.hex(), store.recovering()) == (served["chain"], recover)
        assert [hash.hex() for hash in store.hashes(1, 256)] == [old["hash"] for old in served["blocks"]]
        for old in served["blocks"]:
            block = store.block(old["height"])
            assert (block.place, block.proposer) == (old["proposer"], committee.keys[old["proposer"]])
            assert [block.signature, *block.transactions] == [
                base64.b64decode(text) for text in (old["signature"], *old["transactions"])
            ]
        receipts = {bytes.fromhex(one["id"]): (one["height"], one["index"]) for one in served["receipts"]}
        assert store.locate([*receipts, *transaction_ids([HELD])]) == receipts
        if holds:
            height, hold, *_ = store.undecided()
            assert (height, hold.block.transactions) == (len(served["blocks"]) + 1, (HELD,))
        else:
            assert store.undecided() is None
    assert version(path) == 3


@pytest.mark.parametrize("node", [0, 4], ids=["killed while it held", "stopped"])
def test_an_old_directory_opens_whole(net, served, snowray, node):
    path = net / f"node-{node}"
    assert (snowray("check", path, "--json").json["transactions"], version(path)) == (65, 1)
    for _ in range(2):
        assert_whole(path, served, holds=node == 0)
    with open_home(path) as home:
        terms = home.charter.committee.terms
        assert (terms.legacy, terms.sampling, terms.slot, home.charter.round_ms(terms)) == (
            True,
            False,
            2_000_000,
            250,
        )
    assert snowray("check", path, "--json").json["transactions"] == 65


def test_a_crash_at_any_step_of_the_migration_loses_nothing(net, served, tmp_path):
    path = net / "node-0"

    def work():
        with open_home(path):
            pass

    copies = crashes(path, work, tmp_path)
    versions = [version(copy) for copy in copies]
    assert versions == sorted(versions)
    assert versions.count(1) >= 6 and versions.count(3) >= 1
    for copy in copies:
        assert_whole(copy, served, holds=True)


def test_a_migration_that_cannot_finish_leaves_the_old_store(net, served, monkeypatch):
    path = net / "node-0"
    with monkeypatch.context() as patch:
        patch.setattr(database, "_SCHEMA", database._SCHEMA + "PRAGMA max_page_count = 1;")
        patch.setattr(database, "encode", lambda record: bytes(10_000))
        with pytest.raises(InputError, match="Check free space"), open_home(path):
            pass
    with closing(sqlite3.connect(path / "chain.db")) as reader:
        reader.execute("SELECT * FROM owner").fetchall()
        with pytest.raises(InputError, match="another program has it open"), open_home(path):
            pass
    assert (version(path), (path / "chain.db.new").exists()) == (1, False)
    assert_whole(path, served, holds=True)


@pytest.mark.parametrize(
    ("harm", "reason"),
    [
        (lambda path: edit(path / "chain.db", b"from 1", b"from X"), "block 2 fails its checksum"),
        (lambda path: sql(path, "DELETE FROM blocks WHERE height = 2"), "block 2 is missing"),
        (lambda path: sql(path, "DELETE FROM blocks WHERE height > 4"), "does not match the blocks"),
        (lambda path: sql(path, "UPDATE undecided SET record = x'0102030405'"), "the last vote"),
    ],
)
def test_a_damaged_old_store_is_refused_and_left_as_it_was(net, harm, reason):
    path = net / "node-4"
    harm(path)
    before = (path / "chain.db").read_bytes()
    with pytest.raises(InputError, match=f"{reason}.*--recover"), open_home(path):
        pass
    with open_home(path, recover=True) as home:
        assert home.store.recovering()
    assert (path / "damaged-1" / "chain.db").read_bytes() == before


FRAME = 24 + 4096


def flip(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


OLD_LOG_HARMS = {
    "its header": lambda log: flip(log, 17),
    "its first frame": lambda log: flip(log, 100),
    "a frame's salts": lambda log: flip(log, 32 + 20 * FRAME + 9),
    "its last commit": lambda log: flip(log, -1),
    "no shared memory": lambda log: (flip(log, 32 + 20 * FRAME + 99), log.with_suffix(".db-shm").unlink()),
    "cut": lambda log: os.truncate(log, 32 + 30 * FRAME),
    "deleted": lambda log: log.unlink(),
}


@pytest.mark.parametrize("name", OLD_LOG_HARMS)
def test_an_old_store_with_a_damaged_log_is_refused_until_it_recovers(net, snowray, tmp_path, name):
    """SQLite opens each of these without a word, at an earlier save."""
    path = net / "node-0"
    OLD_LOG_HARMS[name](path / "chain.db-wal")
    before = files(path)
    assert snowray("check", path).status == 1
    assert snowray("backup", path, tmp_path / "copy").status == 2
    with pytest.raises(InputError, match=r"chain\.db-wal.*--recover"), open_home(path):
        pass
    assert files(path) == before
    with open_home(path, recover=True) as home:
        assert home.store.recovering()


@pytest.mark.parametrize("shared", [True, False], ids=["kill -9", "loss of power"])
def test_an_old_log_whose_last_write_is_torn_opens_whole(net, served, shared):
    log = net / "node-0" / "chain.db-wal"
    content = log.read_bytes()
    # Two frames of a commit that was never synced. Neither has the checksum of its new place.
    log.write_bytes(content + content[-FRAME:][:4] + bytes(4) + content[8 - FRAME :] + content[-FRAME:])
    if not shared:
        log.with_suffix(".db-shm").unlink()
    assert_whole(log.parent, served, holds=True)


def test_an_old_copy_put_back_after_the_upgrade_is_refused_until_it_recovers(net, served, tmp_path):
    path = net / "node-4"
    old = shutil.copy(path / "chain.db", tmp_path)
    with open_home(path) as home:
        Grower(home).grow(b"after the upgrade")
    shutil.copy(old, path)
    with pytest.raises(InputError, match="gone backwards"), open_home(path):
        pass
    assert_whole(path, served, holds=False, recover=True)


def test_a_backup_of_an_old_directory_is_upgraded_and_the_original_is_not(net, served, snowray, tmp_path):
    assert snowray("backup", net / "node-0", tmp_path / "copy").status == 0
    assert (version(net / "node-0"), version(tmp_path / "copy")) == (1, 3)
    assert_whole(tmp_path / "copy", served, holds=True, recover=True)


@pytest.mark.parametrize("recover", [False, True])
def test_version_2_opens_whole_after_a_crash_at_any_step(found, snowray, tmp_path, recover):
    """tests/node/test_upgrading.py has stores that the release itself wrote, where the history is at hand."""
    path = found(1, rule="ray-async") / "node-0"
    with open_home(path) as home:
        grower = Grower(home)
        block, undecided = grower.grow(b"final").block, Undecided(2, grower.block([b"held"]))
        home.store.save(Save(undecided=undecided))
        state = msgspec.msgpack.encode(msgspec.structs.astuple(home.store._tables.state)[:13])
    sql(path, f"UPDATE state SET record = x'{database.summed(state, 1).hex()}'")
    sql(path, "PRAGMA user_version = 2")
    assert "format 2, and the next start upgrades it" in " ".join(snowray("check", path).out.split())

    def work():
        with open_home(path, recover=recover):
            pass

    copies = crashes(path, work, tmp_path)
    assert {version(copy) for copy in copies} == {2, 3}
    for copy in copies:
        with open_home(copy, recover=recover) as home:
            assert (home.store.block(1), home.store.undecided()) == (block, undecided)
            assert not home.store.begin_run()
        assert version(copy) == 3


def test_the_upgraded_network_finalizes_the_block_that_it_held(net, served, port, host):
    for i in range(5):
        readdress(net / f"node-{i}", {place: port + 5 + place for place in range(5)})
        for old, new in ((17700 + i, port + i), (17705 + i, port + 5 + i)):
            edit(net / f"node-{i}" / "config.toml", b':%d"' % old, b':%d" ' % new)
    nodes = [host(net / f"node-{i}") for i in range(5)]
    later, held = nodes[4].client.submit(b"after the upgrade"), nodes[4].client.submit(HELD)
    assert (held.height, later.height) == (len(served["blocks"]) + 1, len(served["blocks"]) + 2)
    assert nodes[0].client.submit(b"from 0").height == served["receipts"][0]["height"]
