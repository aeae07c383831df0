"""What safety asks of a real node. `python -m tests.mutations` shows that each of these tests can fail."""

import random
import shutil
from itertools import count

import pytest
from msgspec.structs import replace

from snowray.node.store import Store, StoreError
from snowray.protocol.agreement.ray_async.messages import Query, Reply, Stance
from snowray.protocol.agreement.ray_bft.leading import leader_of
from snowray.protocol.agreement.ray_bft.messages import Answer, Lead, Report
from snowray.protocol.wire.messages import (
    MAX_BLOCK_BYTES,
    Blocks,
    Fetch,
    Missing,
    Proposal,
    Tip,
    Transactions,
)
from tests.mutations import MUTATIONS, ROOT
from tests.node.false_peer import FalsePeer, chain_of, key_of, signed_block
from tests.node.harness import PATIENCE_S


@pytest.fixture
def halves(found, host):
    """A validator that can finalize nothing without the other, and that other's directory."""
    net = found(2)
    return host(net / "node-0"), net / "node-1"


@pytest.fixture
def async_halves(found, host):
    net = found(2, rule="ray-async")
    return host(net / "node-0"), net / "node-1"


@pytest.mark.parametrize("promise", ["a precommit", "a view"])
def test_a_promise_that_cannot_be_saved_is_never_told(halves, monkeypatch, promise):
    def full(store, save):
        raise StoreError("the disk is full")

    node, other = halves
    committee = node.validator.machine.committee
    # A report goes only to the view's leader.
    view = next(view for view in count(1) if leader_of(committee, 1, view) == committee.keys[1])
    monkeypatch.setattr(Store, "save", full)
    with FalsePeer(node, other) as peer:
        peer.say(Transactions((b"work",)))
        for message in peer.heard:
            assert not isinstance(message, Report | Lead)
            if isinstance(message, Answer) and message.prevote is not None:
                assert (message.prevote.view, message.precommit) == (0, None)
                peer.say(Answer(1, wants=view) if promise == "a view" else Answer(1, prevote=message.prevote))
    assert "the disk is full" in str(node.ended.exception(PATIENCE_S))


def test_only_the_first_run_of_a_store_takes_part_in_view_0(found, host):
    net, sat_out = found(2), []
    for _ in range(2):
        node = host(net / "node-0")
        with FalsePeer(node, net / "node-1") as peer:
            peer.say(Transactions((b"work",)))
            sat_out.append(peer.next(Answer).sits_out)
        node.stop()
    assert sat_out == [False, True]


def test_a_proposal_that_cannot_be_saved_is_never_sent(async_halves, monkeypatch):
    def full(store, save):
        raise StoreError("the disk is full")

    node, other = async_halves
    monkeypatch.setattr(Store, "save", full)
    with FalsePeer(node, other) as peer:
        peer.say(Transactions((b"work",)))
        assert [message for message in peer.heard if isinstance(message, Proposal | Query | Reply)] == []
    assert "the disk is full" in str(node.ended.exception(PATIENCE_S))


def test_a_hold_that_cannot_be_saved_is_never_told(async_halves, monkeypatch):
    def full_at_a_hold(store, save, real=Store.save):
        if save.undecided is not None and save.undecided.hold is not None:
            raise StoreError("the disk is full")
        real(store, save)

    node, other = async_halves
    monkeypatch.setattr(Store, "save", full_at_a_hold)
    stances = set()
    with FalsePeer(node, other) as peer:
        peer.say(Query(1, bytes(16)), Transactions((b"work",)))
        for message in peer.heard:
            if isinstance(message, Query):
                peer.say(Reply(1, message.poll, Stance.LEANING, message.block))
            elif isinstance(message, Reply):
                stances.add(message.stance)
    assert stances == {Stance.LEANING}
    assert "the disk is full" in str(node.ended.exception(PATIENCE_S))


def test_every_save_of_a_running_node_is_synced(alone):
    alone.client.submit(b"a")

    async def setting():
        return alone.validator.home.store._connection.execute("PRAGMA synchronous").fetchone()

    # In a write-ahead log, anything less than FULL can lose the last commits with the power.
    assert alone.call(setting()) >= (2,)


def test_two_runs_from_the_same_files_draw_differently(found, host, tmp_path):
    net, polls, state = found(2, rule="ray-async", sampling=True), [], random.getstate()
    for copy in ("first", "second"):
        random.setstate(state)
        node = host(shutil.copytree(net / "node-0", tmp_path / copy))
        with FalsePeer(node, net / "node-1") as peer:
            peer.say(Transactions((b"work",)))
            polls.append(peer.next(Query).poll)
        node.stop()
    assert polls[0] != polls[1]


def is_kept(node, other, hashed):
    """Whether the node takes the block as a candidate, which it shows by serving it."""
    with FalsePeer(node, other) as peer:
        peer.next(Tip)
        peer.say(Proposal(hashed.block), Fetch(1, hashed.hash, 1))
        return isinstance(peer.next(Blocks, Missing), Blocks)


@pytest.mark.parametrize("forged", [False, True])
def test_a_block_is_kept_only_with_its_proposers_signature(halves, forged):
    node, other = halves
    hashed = signed_block(chain_of(node), key_of(other), [b"a"])
    if forged:
        hashed = hashed._replace(block=replace(hashed.block, signature=key_of(other).sign(b"something else")))
    assert is_kept(node, other, hashed) != forged


@pytest.mark.parametrize("excess", [[], [b"!"]], ids=["full", "one byte over"])
def test_a_block_is_kept_only_within_the_limit_of_size(halves, excess):
    node, other = halves
    full = [bytes([i]) * (MAX_BLOCK_BYTES // 16) for i in range(16)]
    assert is_kept(node, other, signed_block(chain_of(node), key_of(other), full + excess)) == (not excess)


def test_each_mutation_still_finds_its_place_in_the_source():
    package = ROOT / "src" / "snowray"
    assert all(mutation.after in mutation.applied_to(package) for mutation in MUTATIONS)
