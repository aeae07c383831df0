"""Stores that may have forgotten a hold: noticing them, `--recover`, `snowray backup` and `snowray check`."""

import os
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from msgspec.structs import replace

from snowray.errors import InputError
from snowray.node.home import open_home
from snowray.protocol.storage import Save, Undecided
from tests.node.store.chains import Grower, edit, ruin, sql
from tests.node.store.crashes import crashes, files


def refused(path, reason):
    with pytest.raises(InputError, match=reason), open_home(path):
        pass


@pytest.fixture
def killed(path, tmp_path):
    """As kill -9 leaves it: two blocks in the database, and a third and a hold only in the log."""
    with open_home(path) as home:
        grower = Grower(home)
        grower.grow(b"payload 1")
        grower.grow(b"payload 2")
    with open_home(path) as home:
        grower = Grower(home)
        grower.grow(b"payload 3")
        home.store.save(Save(undecided=Undecided(4, grower.block([b"payload 4"]))))
        return shutil.copytree(path, tmp_path / "killed")


def flip(file, offset):
    content = bytearray(file.read_bytes())
    content[offset] ^= 4
    file.write_bytes(content)


LOSSES = {
    "a bit in the log's header": lambda path: flip(path / "chain.db-wal", 17),
    "a bit in the log's first frame": lambda path: flip(path / "chain.db-wal", 200),
    "a bit in the hold": lambda path: flip(path / "chain.db-wal", -1),
    "the log": lambda path: (path / "chain.db-wal").unlink(),
    "half of the log": lambda path: os.truncate(path / "chain.db-wal", 9000),
}


def test_a_killed_store_opens_whole(killed):
    with open_home(killed) as home:
        assert (home.store.tip()[0], home.store.undecided().hold.block.transactions) == (3, (b"payload 4",))


@pytest.mark.parametrize("name", LOSSES)
def test_a_store_that_has_gone_backwards_is_refused_until_it_recovers(killed, snowray, name):
    LOSSES[name](killed)
    log = files(killed).get((killed / "chain.db-wal").relative_to(killed))
    for _ in range(2):
        refused(killed, "gone backwards.*--recover")
    assert snowray("check", killed).status == 1
    with open_home(killed, recover=True) as home:
        assert (home.store.recovering(), home.store.tip()[0] in (2, 3)) == (True, True)
    assert [file.read_bytes() for file in killed.glob("damaged-*/*")] == ([] if log is None else [log])


def test_a_mark_that_is_behind_is_accepted_and_one_that_is_lost_is_not(path):
    old = (path / "chain.mark").read_bytes()
    with open_home(path) as home:
        Grower(home).grow(b"a")
    (path / "chain.mark").write_bytes(old)
    with open_home(path) as home:
        assert home.store.tip()[0] == 1
    flip(path / "chain.mark", 15)
    refused(path, "chain.mark fails its checksum")
    (path / "chain.mark").unlink()
    refused(path, "chain.mark is missing.*--recover")


def test_recovering_lasts_through_restarts_until_a_save_ends_it(path):
    with open_home(path, recover=True) as home:
        Grower(home).grow(b"a")
    with open_home(path) as home:
        assert home.store.recovering()
        home.store.save(Save(recovered=True))
    with open_home(path) as home:
        assert not home.store.recovering()


def test_the_key_and_the_genesis_are_enough_to_recover(path, tmp_path):
    bare = tmp_path / "bare"
    bare.mkdir()
    for name in ("key.pem", "genesis.json"):
        shutil.copy(path / name, bare)
    refused(bare, "is missing.*--recover")
    with open_home(bare, recover=True) as home, open_home(path) as original:
        assert (home.store.recovering(), home.store.tip()[0]) == (True, 0)
        assert (home.config, home.identity) == (original.config, original.identity)


DAMAGE = {
    "an old block": (lambda path: ruin(path, b"payload 1"), "block 1 fails"),
    "lost blocks": (lambda path: sql(path, "DELETE FROM finals WHERE height < 3"), "block 1 is missing"),
    "the last block": (
        lambda path: sql(path, "UPDATE heads SET record = x'00' WHERE number = 3"),
        "block 3 fails",
    ),
    "a false change": (lambda path: sql(path, "INSERT INTO changes VALUES (1)"), "list of changes"),
    "junk": (lambda path: (path / "chain.db").write_bytes(b"junk" * 5000), "not a database"),
    "nothing": (lambda path: (path / "chain.db").write_bytes(b""), "empty"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_check_finds_damage_and_recovery_sets_the_store_aside(killed, path, snowray, name):
    harm, reason = DAMAGE[name]
    assert snowray("check", path).status == 0
    with open_home(path):
        pass
    harm(path)
    damaged = (path / "chain.db").read_bytes()
    ran = snowray("check", path, "--json")
    assert (ran.status, reason in ran.json["problem"]) == (1, True), ran.out
    with open_home(path, recover=True) as home:
        assert (home.store.recovering(), home.store.tip()[0]) == (True, 0)
    assert (path / "damaged-1" / "chain.db").read_bytes() == damaged


def test_check_finds_a_false_seal_and_a_false_signature(path, tmp_path, snowray):
    other = shutil.copytree(path, tmp_path / "other")
    with open_home(path) as home, open_home(other) as second:
        grower = Grower(home)
        grower.grow(b"a")
        home.store.save(Save(seals=[replace(grower.seal(0), block=bytes(32))]))
        grower = Grower(second)
        forged = grower.block([b"a"])._replace(block=replace(grower.block([b"a"]).block, signature=bytes(64)))
        second.store.save(Save([grower.final(forged)]))
    assert "the seal of set 0" in snowray("check", path).out
    assert "false signature" in snowray("check", other).out


@pytest.mark.usefixtures("small_index")
def test_check_finds_a_damaged_index_and_recovery_keeps_the_blocks(path, snowray):
    with open_home(path) as home:
        hashed = Grower(home).grow(*(b"%d" % i for i in range(50)))
    flip(path / "index" / "1-1.run", 200)
    ran = snowray("check", path)
    assert (ran.status, "a start rebuilds it" in ran.out) == (1, True)
    with open_home(path, recover=True) as home:
        assert len(home.store.locate(hashed.ids)) == 50
    assert snowray("check", path).status == 0


@pytest.mark.parametrize("damaged", [False, True])
def test_a_crash_while_recovery_begins_never_leaves_a_store_that_votes(killed, path, tmp_path, damaged):
    if damaged:
        ruin(path, b"payload 1")

    def work():
        with open_home(path, recover=True):
            pass

    copies = crashes(path, work, tmp_path)
    begun = next(i for i, copy in enumerate(copies) if (copy / "chain.mark.new").exists())
    assert all(files(copy)[Path("chain.db")] == files(copies[0])[Path("chain.db")] for copy in copies[:begun])
    for copy in copies[begun:]:
        if (copy / "chain.mark").read_bytes() != (copies[0] / "chain.mark").read_bytes():
            with suppress(InputError), open_home(copy) as home:
                assert home.store.recovering()
        with open_home(copy, recover=True) as home:
            assert (home.store.recovering(), home.store.tip()[0]) == (True, 0 if damaged else 3)
    assert len(copies) - begun >= 5


def test_recovery_does_not_set_aside_a_store_that_is_only_somebody_elses(path, tmp_path, snowray):
    snowray("init", tmp_path / "other", "--nodes", 1)
    shutil.copy(tmp_path / "other" / "node-0" / "chain.db", path)
    with pytest.raises(InputError, match="another genesis"), open_home(path, recover=True):
        pass
    assert not list(path.glob("damaged-*"))


def test_a_backup_of_a_busy_node_is_whole_and_starts_only_in_recovery(path, tmp_path, snowray):
    (path / "rules.py").write_text("check = dict")
    (path / "followers").mkdir()
    (path / "followers" / "auditor.pem").write_text("a certificate")
    edit(path / "config.toml", b"# validity", b"validity")
    stop, blocks = threading.Event(), []
    with open_home(path) as home:
        grower = Grower(home)
        blocks.append(grower.grow(b"first"))

        def write():
            while not stop.is_set():
                blocks.append(grower.grow(b"%d" % len(blocks)))

        writer = threading.Thread(target=write)
        writer.start()
        try:
            made = snowray("backup", path, tmp_path / "copy", "--json").json
            assert snowray("check", path).status == 0
        finally:
            stop.set()
            writer.join()
        grower.grow(b"the node goes on")
    copy = tmp_path / "copy"
    assert {file.name for file in copy.iterdir()} == {file.name for file in path.iterdir()} - {
        "index",
        "chain.witness",
    }
    assert (copy / "followers" / "auditor.pem").read_text() == "a certificate"
    assert (copy / "key.pem").stat().st_mode & 0o077 == 0
    refused(copy, "is a backup.*--recover")
    assert snowray("check", copy, "--json").json["needs_recovery"]
    with open_home(copy, recover=True) as home:
        assert home.store.recovering()
        assert home.store.hashes(1, 10**6) == [hashed.hash for hashed in blocks[: made["height"]]]


def test_backup_never_overwrites_and_leaves_no_copy_of_a_damaged_store(killed, path, tmp_path, snowray):
    assert snowray("backup", path, "--out", tmp_path / "copy").status == 0
    before = files(tmp_path / "copy")
    for arguments, reason in (
        ((path, tmp_path / "copy"), "never overwrites"),
        ((path, path), "never overwrites"),
        ((path,), "one destination"),
        ((path, tmp_path / "a", "--out", tmp_path / "b"), "one destination"),
        ((tmp_path / "nothing", tmp_path / "a"), "not a validator's directory"),
    ):
        ran = snowray("backup", *arguments)
        assert (ran.status, reason in ran.err) == (2, True), ran.err
    assert files(tmp_path / "copy") == before
    ruin(path, b"payload 1")
    assert "block 1 fails" in snowray("backup", path, tmp_path / "second").err
    assert not files(tmp_path / "second")
