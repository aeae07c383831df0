"""What a save keeps, how durably, and the faults that must stop a running node."""

import logging
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from snowray.node import disk
from snowray.node.home import open_home
from snowray.node.store import StoreError, live
from snowray.protocol.chain.digests import hash_block, pruned
from snowray.protocol.storage import Save, Undecided
from tests.node.store.chains import Grower, edit

ROOT = Path(__file__).parents[3]


def size(path):
    return sum(file.stat().st_size for file in path.glob("chain.db*"))


def test_all_that_was_saved_is_read_after_a_restart(path):
    with open_home(path) as home:
        grower, store = Grower(home), home.store
        assert (store.tip(), store.undecided(), store.hashes(1, 9)) == ((0, grower.chain), None, [])
        blocks = [
            grower.grow(b"a", b"b"),
            grower.grow(),
            grower.grow(change=grower.change(home.charter.committee)),
        ]
        early = grower.seal(0)
        store.save(Save(seals=[early]))
        blocks.append(hash_block(grower.chain, pruned(grower.block([b"c"]))))
        final, seal = grower.final(blocks[-1]), grower.seal(1)
        undecided = Undecided(5, hold=grower.block([b"held"]), proposal=grower.block([b"proposed"]))
        store.save(Save([final], undecided, [seal]))
        assert store.changes() == (3,)
    with open_home(path) as home:
        store = home.store
        assert [store.block(height) for height in range(1, 5)] == [hashed.block for hashed in blocks]
        assert (store.tip(), store.subtrees(4)) == ((4, blocks[3].hash), final.subtrees)
        assert store.hashes(2, 256) == [hashed.hash for hashed in blocks[1:]]
        assert (store.changes(), store.seal(0), store.seal(1), store.seal(2)) == ((3,), early, seal, None)
        assert (store.undecided(), store.recovering()) == (undecided, False)
        assert store.locate([*blocks[0].ids, *undecided.hold.ids]) == dict(
            zip(blocks[0].ids, [(1, 0), (1, 1)], strict=True)
        )
        store.save(Save(undecided=undecided._replace(hold=None)))
    with open_home(path) as home:
        assert home.store.undecided() == Undecided(5, None, undecided.proposal)


def test_a_block_is_written_once_and_one_that_lost_is_not_kept(path):
    with open_home(path) as home:
        grower = Grower(home)
        block, rival = grower.block([b"x" * 60_000]), grower.block([b"a rival"])
        home.store.save(Save(undecided=Undecided(1, rival, block)))
        home.store.save(Save(undecided=Undecided(1, block, block)))
        home.store.save(Save([grower.final(block)]))
        assert (path / "chain.db-wal").read_bytes().count(b"x" * 1000) in range(55, 61)
        assert (home.store.block(1), home.store.undecided()) == (block.block, None)
    with closing(sqlite3.connect(path / "chain.db")) as connection:
        assert connection.execute("SELECT count(*) FROM payloads").fetchone() == (1,)


def test_a_save_commits_with_a_full_sync(path):
    with open_home(path) as home:
        Grower(home).grow(b"a")
        assert home.store._connection.execute("PRAGMA synchronous").fetchone() == (2,)


def traced(tmp_path, code):
    """The paths that this code syncs, and the words that it prints, in order."""
    if not shutil.which("strace") or subprocess.run(["strace", "-o", os.devnull, "true"]).returncode:
        pytest.skip("strace cannot run here")
    command = [
        "strace",
        "-y",
        "-e",
        "fsync,fdatasync,write",
        "-o",
        tmp_path / "trace",
        sys.executable,
        "-uc",
        code,
    ]
    subprocess.run(command, check=True, cwd=ROOT, stdout=subprocess.DEVNULL)
    lines = (tmp_path / "trace").read_text().splitlines()
    return [
        line.split('"')[1] if line.startswith("write(1<") else Path(line.split("<")[1].split(">")[0]).name
        for line in lines
        if line.startswith(("write(1<", "fsync", "fdatasync"))
    ]


def test_each_save_is_exactly_one_sync_and_new_directories_are_synced(tmp_path):
    calls = traced(
        tmp_path,
        f"""
import os, pathlib
from snowray.node.founding import found_local
from snowray.node.home import open_home
from tests.node.store.chains import Grower
path = pathlib.Path({str(tmp_path)!r}) / "above" / "net"
found_local(path, dict(a=1), 7700)
os.write(1, b"made")
with open_home(path / "node-0") as home:
    grower = Grower(home)
    grower.grow()
    os.write(1, b"begin")
    for i in range(5):
        grower.grow(b"%d" % i)
        os.write(1, b"saved")
""",
    )
    made, begin = calls.index("made"), calls.index("begin") + 1
    assert calls[made - 4 : made] == ["node-0", "net", "above", tmp_path.name]
    assert calls[begin : begin + 10] == ["chain.db-wal", "saved"] * 5


def test_a_hold_that_a_crash_left_unsynced_is_synced_before_it_is_used(path, tmp_path):
    with open_home(path) as home:
        undecided = Undecided(1, Grower(home).block([b"held"]))
        home.store.save(Save(undecided=undecided))
        crashed = shutil.copytree(path, tmp_path / "crashed")
    with open_home(crashed):
        # The power fails, and the log is lost.
        shutil.copy(crashed / "chain.db", path)
    with open_home(path) as home:
        assert home.store.undecided() == undecided


def test_a_start_whose_checkpoint_is_held_back_syncs_the_log_instead(path, monkeypatch):
    synced = []
    monkeypatch.setattr(disk, "flush", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    with closing(sqlite3.connect(path / "chain.db", isolation_level=None)) as reader:
        with open_home(path) as home:
            reader.execute("BEGIN").execute("SELECT * FROM state").fetchall()
            Grower(home).grow(b"a")
        log = (path / "chain.db-wal").read_bytes()
        synced.clear()
        with open_home(path) as home:
            assert (path / "chain.db-wal").stat().st_ino in synced
            assert (path / "chain.db-wal").read_bytes() == log
            Grower(home).grow(b"b")
    with open_home(path) as home:
        assert home.store.tip()[0] == 2


def test_a_log_that_a_reader_makes_grow_is_reported_and_later_shrinks(path, monkeypatch, caplog):
    monkeypatch.setattr(live, "_LONG_LOG_PAGES", 2000)
    with open_home(path) as home, caplog.at_level(logging.WARNING):
        grower = Grower(home)
        with closing(sqlite3.connect(path / "chain.db", isolation_level=None)) as reader:
            reader.execute("BEGIN").execute("SELECT * FROM state").fetchall()
            for i in range(22):
                grower.grow(*(b"%d %d" % (i, j) + bytes(60_000) for j in range(16)))
        assert "grows while another program reads it" in caplog.text
        longest = (path / "chain.db-wal").stat().st_size
        for i in range(6):
            grower.grow(*(b"%d+%d" % (i, j) + bytes(60_000) for j in range(16)))
        assert (path / "chain.db-wal").stat().st_size < longest


def test_a_write_that_fails_halfway_leaves_nothing_and_ends_the_store(path):
    with open_home(path) as home:
        grower = Grower(home)
        finals = [grower.final(grower.block(some)) for some in ([b"small"], [bytes(60_000)])]
        home.store._connection.execute("PRAGMA max_page_count = 12")
        with pytest.raises(StoreError, match="full"):
            home.store.save(Save(finals))
        with pytest.raises(StoreError, match="full"):
            home.store.tip()
    with open_home(path) as home:
        assert (home.store.tip()[0], home.store.locate(finals[0].hashed.ids)) == (0, {})


def test_a_block_that_does_not_follow_the_tip_is_refused(path):
    with open_home(path) as home:
        grower = Grower(home)
        grower.final(grower.block([b"skipped"]))
        with pytest.raises(StoreError, match="does not follow"):
            grower.grow(b"a")


def swap(file):
    shutil.copy(file, file.with_suffix(".copy")).replace(file)


LIVE_HARMS = {
    "directory deleted": shutil.rmtree,
    "directory moved": lambda path: path.rename(path.with_name("moved")),
    "database deleted": lambda path: (path / "chain.db").unlink(),
    "database replaced": lambda path: swap(path / "chain.db"),
    "database truncated": lambda path: os.truncate(path / "chain.db", 4096),
    "log deleted": lambda path: (path / "chain.db-wal").unlink(),
    "log truncated": lambda path: os.truncate(path / "chain.db-wal", 5000),
    "mark deleted": lambda path: (path / "chain.mark").unlink(),
}


@pytest.mark.parametrize("name", LIVE_HARMS)
@pytest.mark.parametrize("call", ["save", "check_files"])
def test_files_taken_from_a_running_node_are_noticed(path, name, call):
    with open_home(path) as home:
        grower = Grower(home)
        grower.grow(b"a")
        home.store.check_files()
        LIVE_HARMS[name](path)
        with pytest.raises(StoreError, match="while the node ran"):
            grower.grow(b"b") if call == "save" else home.store.check_files()


def test_a_directory_deleted_in_the_middle_of_a_save_is_noticed(path):
    with open_home(path) as home:
        home.store._connection.set_trace_callback(lambda text: text == "COMMIT" and shutil.rmtree(path))
        with pytest.raises(StoreError, match="deleted"):
            Grower(home).grow(b"a")


def test_a_start_reads_no_old_block_and_a_read_notices_its_damage(path):
    with open_home(path) as home:
        grower = Grower(home)
        first = grower.grow(b"payload 1")
        grower.grow(b"payload 2")
    edit(path / "chain.db", b"payload 1", b"payload X")
    with open_home(path) as home:
        assert (home.store.find_holes(None), home.store.holes.missing) == (False, 0)
        assert home.store.block(1) == pruned(first)
        assert (home.store.find_holes(None), home.store.holes.missing) == (False, 1)


def test_pruning_frees_the_disk_and_keeps_hashes_changes_seals_and_receipts(path, snowray):
    draw = random.Random(1)
    with open_home(path) as home:
        grower = Grower(home)
        blocks = [grower.grow(b"first", change=grower.change(home.charter.committee))]
        seal = grower.seal(0)
        home.store.save(Save(seals=[seal]))
        blocks += [grower.grow(*(draw.randbytes(50_000) for _ in range(8))) for _ in range(40)]
    before = size(path)
    with open_home(path) as home:
        assert home.store.prune(3)
        assert home.store.block(10).transactions
        while home.store.prune(3):
            pass
        assert (path / "chain.db").stat().st_size < before / 4
    with open_home(path) as home:
        kept = [pruned(hashed) for hashed in blocks[:-3]] + [hashed.block for hashed in blocks[-3:]]
        assert [home.store.block(height) for height in range(1, 42)] == kept
        assert (home.store.changes(), home.store.seal(0)) == ((1,), seal)
        assert home.store.locate(blocks[0].ids) == {blocks[0].ids[0]: (1, 0)}
    checked = snowray("check", path, "--json").json
    assert (checked["damaged_blocks"], checked["pruned_blocks"], checked["set_number"]) == ([], 38, 1)
    assert (checked["sound"], checked["missing_blocks"]) == (False, 38), "its config says to keep them all"
