"""Damage to an old block, and blocks that came without their transactions."""

import sqlite3
from contextlib import closing, suppress

import pytest

from snowray.node.home import open_home
from snowray.node.store import holes
from snowray.node.store.errors import DamagedBlockError
from snowray.node.upkeep import back_up, check_home
from snowray.protocol.chain.digests import pruned
from snowray.protocol.storage import Save, Undecided
from tests.node.store.chains import Grower

RECORDS = [("payloads", "record"), ("heads", "record"), ("heads", "ids"), ("finals", "record")]


def damage(directory, table, column, row):
    with closing(sqlite3.connect(directory / "chain.db")) as database, database:
        (record,) = database.execute(f"SELECT {column} FROM {table} WHERE rowid = ?", (row,)).fetchone()
        flipped = record[:3] + bytes([record[3] ^ 1]) + record[4:]
        database.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (flipped, row))


def counted(store, keep_blocks=None):
    while store.find_holes(keep_blocks):
        pass
    return store.holes.holes(1, 10**6)


@pytest.fixture
def blocks(path, small_index):
    """Twelve, of which the sixth is empty."""
    with open_home(path) as home:
        grower = Grower(home)
        return [grower.grow(*([] if n == 5 else [b"one %d" % n, b"two %d" % n])) for n in range(12)]


@pytest.mark.parametrize("recover", [False, True])
@pytest.mark.parametrize(("table", "column"), RECORDS)
def test_a_flipped_bit_in_any_record_costs_one_block_until_it_is_mended(path, blocks, table, column, recover):
    damage(path, table, column, 4)
    found = check_home(path)[1]
    assert (found["sound"], found["damaged_blocks"], found["height"]) == (False, (4,), 12)
    with open_home(path, recover=recover) as home:
        store = home.store
        if not recover:
            with suppress(DamagedBlockError):
                store.block(4)
            store.examine(4)
        assert store.hashes(1, 12) == [one.hash for one in blocks]
        assert store.locate(blocks[3].ids) == {id: (4, place) for place, id in enumerate(blocks[3].ids)}
        needs_a_peer = column == "record" and table != "finals"
        assert counted(store) == ([4] if needs_a_peer else [])
        assert store.holes.is_lost(4) == ((table, column) == ("heads", "record"))
        Grower(home).grow(b"it goes on")
    with open_home(path) as home:
        assert counted(home.store) == ([4] if needs_a_peer else [])
        if needs_a_peer:
            home.store.save(Save(mended=[blocks[3]]))
        assert [home.store.block(height) for height in range(1, 13)] == [one.block for one in blocks]
        assert (home.store.holes.missing, home.store.holes.earliest_whole) == (0, 1)
    assert check_home(path)[1]["sound"]
    assert not list(path.glob("damaged-*"))


def test_a_damaged_row_is_rebuilt_though_other_blocks_were_held_at_its_height(path):
    with open_home(path) as home:
        grower = Grower(home)
        for height in (1, 2, 3):
            home.store.save(Save(undecided=Undecided(height, grower.block([b"held %d" % height]))))
            grower.grow(b"final %d" % height)
        rows = home.store.hashes(1, 3), home.store.subtrees(2)
    for height in (2, 3, 1):
        damage(path, "finals", "record", height)
        with open_home(path) as home:
            assert not counted(home.store)
            assert (home.store.hashes(1, 3), home.store.subtrees(2)) == rows
    assert check_home(path)[1]["sound"]


def test_a_pruned_copy_of_a_lost_block_keeps_the_transactions_that_survived(path, blocks):
    damage(path, "heads", "record", 4)
    with open_home(path, recover=True) as home:
        assert counted(home.store) == [4]
        home.store.save(Save(mended=[blocks[3]._replace(block=pruned(blocks[3]))]))
        assert (home.store.block(4), counted(home.store)) == (blocks[3].block, [])


def test_a_backup_of_a_damaged_store_says_so(path, blocks, tmp_path):
    damage(path, "payloads", "record", 4)
    assert "at height 4" in back_up(path, tmp_path / "copy")[1]["problem"]


def test_what_was_pruned_becomes_holes_when_the_node_is_told_to_keep_more(path, blocks, monkeypatch):
    monkeypatch.setattr(holes, "_COUNT_STEP", 3)
    monkeypatch.setattr(holes, "_UNPRUNE_STEP", 2)
    with open_home(path) as home:
        home.store.prune(3)
        assert (counted(home.store, 3), home.store.holes.earliest_whole) == ([], 10)
    assert check_home(path)[1]["missing_blocks"] == 8
    with open_home(path) as home:
        assert not home.store.holes.is_counted
        assert counted(home.store, 8) == [5, 7, 8, 9]
        assert home.store.block(6) == blocks[5].block
        home.store.save(Save(mended=blocks[7:9]))
        assert (home.store.holes.missing, home.store.holes.earliest_whole) == (2, 8)
        Grower(home).grow(b"the fifth is now too old")
        assert counted(home.store, 8) == [7]
    with open_home(path) as home:
        assert counted(home.store) == [1, 2, 3, 4, 5, 7]
