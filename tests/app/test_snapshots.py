"""True, false and broken snapshots."""

import io
import random
from contextlib import closing

import pytest

from snowray.app.interface import Info
from snowray.app.snapshots import DRAFT, FORMAT, Restoring, SnapshotError, write_snapshot
from snowray.app.store import copy_state
from tests.app.harness import Local


def snapshot(one):
    write_snapshot(one.store.path, file := io.BytesIO())
    return file.getvalue()


def restore(one, data, state, step=10**9):
    with closing(Restoring(one.store, 9, state)) as restoring:
        for start in range(0, len(data), step):
            restoring.feed(data[start : start + step])
        restoring.finish()


@pytest.mark.parametrize(("count", "step"), [(0, 1), (40, 3), (900, 1000)])
def test_a_restored_state_goes_on_like_its_source(local, count, step):
    source, target = local(count), local(2000)
    target.run(b"put stale 1")
    restore(target, snapshot(source), source.store.state, step)
    assert (target.store.height, target.store.retain, target.store.executed(1)) == (9, 10, None)
    more = b"get stale", b"del 1;put new 1", b"get 30"
    assert source.run(*more) == target.run(*more)
    assert snapshot(source) == snapshot(target)
    assert source.store.state == target.store.state


def test_a_restored_state_is_copied_and_opened_after_its_application_stops(local, tmp_path):
    source, target = local(100), Local(tmp_path / "stopped")
    restore(target, snapshot(source), source.store.state)
    target.store.close()
    assert copy_state(tmp_path / "stopped", tmp_path / "copy") == Info(9, source.store.state.hex())
    for name in ("stopped", "copy"):
        assert local(name=name).run(b"get 99") == [(0, b"opening")]


def test_the_largest_bucket_fits(local):
    source, target = local(), local()
    source.run(*(b"big %01024d 65536" % number for number in range(32)))
    restore(target, snapshot(source), source.store.state)
    assert target.run(b"get %01024d" % 5) == [(1, b"a result has 65536 bytes, and the limit is 4096")]


def test_a_snapshot_is_of_one_height_while_execution_goes_on(local):
    source = local(900)
    head, quiet = (0, source.store.state), snapshot(source)

    class Busy(io.BytesIO):
        def write(self, data):
            source.run(b"put %d changed" % (source.store.height * 7))
            return super().write(data)

    assert write_snapshot(source.store.path, file := Busy()) == head
    assert source.store.height > 100
    assert file.getvalue() == quiet


def test_a_false_snapshot_is_refused_and_loses_nothing(local):
    source, target, chance = local(100), local(5), random.Random(1)
    true, before = snapshot(source), snapshot(target)
    false = [b"", FORMAT, before, true + b"\0", true[:-1], true.replace(b"snapshot 1", b"snapshot 2")]
    for at in chance.sample(range(len(true)), 150):
        false += [true[:at], true[:at] + bytes([true[at] ^ 1 << chance.randrange(8)]) + true[at + 1 :]]
    for data in false:
        with pytest.raises(SnapshotError):
            restore(target, data, source.store.state)
    assert (target.store.height, snapshot(target)) == (0, before)
    assert not target.store.path.with_name(DRAFT).exists()
    restore(target, true, source.store.state)
    assert target.store.state == source.store.state


def test_a_false_snapshot_is_refused_before_its_end(local):
    source, other = local(900), local(901)
    for start in (snapshot(other)[:600], FORMAT + b"\x7f\0\0\0"):
        restoring = Restoring(local().store, 9, source.store.state)
        with closing(restoring), pytest.raises(SnapshotError):
            restoring.feed(start)
