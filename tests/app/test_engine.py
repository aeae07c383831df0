"""Transactions, blocks and the store, in this process."""

import sqlite3
from contextlib import closing

import pytest

from snowray.app import engine, store
from snowray.app.engine import CRASHED, CallError
from snowray.app.interface import Init
from snowray.app.store import Store, copy_state
from snowray.errors import InputError
from tests.app import plain
from tests.app.harness import CHAIN, block


def test_a_failed_transaction_leaves_nothing(local, caplog):
    one = local()
    crashed = CRASHED.code, CRASHED.data
    outcomes = {
        b"put a 1;put b 1": (0, b""),
        b"put a 2;del b;put c 2;refuse": (7, b"no"),
        b"put a 3;nonsense": crashed,
        b"put a 4;gzip": crashed,
        b"put a 5;big d 65537": (1, b"a value has 65537 bytes, and the limit is 65536"),
        b"put a 6;put " + b"k" * 1025 + b" 1": (1, b"a key has 1025 bytes, and the limit is 1024"),
        b"put a 7;say 4097": (1, b"a result has 4097 bytes, and the limit is 4096"),
        b"get a": (0, b"1"),
        b"del b;get b": crashed,
        b"block": (0, b"1 " + b"b" * 64 + b" None " + b"a" * 64),
    }
    assert one.run(*outcomes) == list(outcomes.values())
    assert one.store.state == plain.root({b"a": b"1", b"b": b"1"})
    assert caplog.messages == ["transaction 2 of block 1 failed: \"ValueError: b'nonsense'\""]


@pytest.mark.parametrize("pending", [0, 10**9])
def test_a_fault_of_this_machine_fails_the_block_and_is_no_result(local, monkeypatch, pending):
    monkeypatch.setattr(engine, "_PENDING_BYTES", pending)
    one = local(40)
    before = one.store.info
    with pytest.raises(OSError, match="No space"):
        one.run(b"put a 1", b"fill 90", b"disk")
    assert one.store.info == before
    assert one.run(b"get 1", b"fill 50", b"del 3", b"get 1")[::3] == [(0, b"opening"), (0, b"1")]
    assert one.store.state == plain.root({b"%d" % number: b"1" for number in range(50) if number != 3})


def test_an_application_cannot_hide_a_failed_read(local, monkeypatch):
    def broken(key):
        raise sqlite3.OperationalError("disk I/O error")

    one = local()
    monkeypatch.setattr(one.store.tree, "get", broken)
    with pytest.raises(sqlite3.OperationalError):
        one.run(b"careless a")
    assert one.store.height == 0


def test_a_height_is_executed_once(local):
    one = local()
    first = one.engine.execute(block(1, b"put a 1;get a"))
    for height in (0, 1, 3):
        with pytest.raises(CallError, match="next height to execute is 2"):
            one.engine.execute(block(height))
    with pytest.raises(CallError, match="already has a state"):
        one.engine.init(Init(CHAIN))
    assert (one.store.executed(1), one.store.executed(2)) == (first, None)


def test_blocks_are_retained_until_they_are_synced(local, monkeypatch):
    monkeypatch.setattr(store, "KEPT_HEIGHTS", 2)
    one = local()
    assert [one.engine.execute(block(height)).retain for height in (1, 2, 3)] == [1, 1, 1]
    one.store.settle()
    assert [one.store.executed(height) is not None for height in (1, 2, 3)] == [False, True, True]
    assert one.engine.execute(block(4)).retain == 4


def test_check_reads_the_state_and_changes_nothing(local):
    one = local()
    asked = [b"put a 1", b"refuse", b"false", b"get a"]
    raised = "the application's check raised KeyError: b'a'"
    assert one.engine.check(asked) == [None, "no", "the application said no", raised]
    one.run()
    assert one.store.state == plain.root({})


def test_an_opening_state_is_never_ignored(local):
    with pytest.raises(CallError, match="no `init`"):
        local({"alice": 5}, object())


def test_a_copy_is_of_one_committed_height(local, tmp_path):
    one = local(100, name="live")
    one.run(b"put a 1")
    with one.store.transaction():
        one.store.tree.apply({b"a": b"2"})
        assert copy_state(tmp_path / "live", tmp_path / "copy") == one.store.info
    assert local(name="copy").run(b"get a") == [(0, b"1")]
    with pytest.raises(InputError, match="never overwrites"):
        copy_state(tmp_path / "live", tmp_path / "copy")


def test_a_directory_that_cannot_be_used_is_left_alone(local, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_LOCK_S", 0)
    local(name="taken")
    with pytest.raises(InputError, match="another process"):
        Store(tmp_path / "taken")
    Store(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="version 2, and this Snowray reads 1"):
        Store(tmp_path)
    (tmp_path / "state.db").write_bytes(b"text" * 99)
    with pytest.raises(InputError, match="not a database"):
        Store(tmp_path)
    assert (tmp_path / "state.db").read_bytes() == b"text" * 99
