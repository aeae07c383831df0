"""Joining from a peer's snapshot, the store of results, and backups."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from snowray.app.interface import Result as Stored
from snowray.client import NodeError, Result, verify_proof
from snowray.errors import InputError
from snowray.node.application import fetching
from snowray.node.application.results import RESULTS, Results, ResultsError
from snowray.node.application.serving import StateServer
from snowray.node.upkeep import back_up
from snowray.protocol.chain.outcomes import leads_to_seal, state_anchor
from snowray.protocol.wire.states import Outcome, StateOffer, StatePart, StateSeal
from tests.node.harness import configure, eventually
from tests.protocol.executing import MemoryOutcomes


def admitted(outsider, net, nodes):
    path = outsider(net)
    for node in nodes:
        (node.path / "followers").mkdir()
        shutil.copy(path / "certificate.pem", node.path / "followers")
    eventually(lambda: all(len(node.client.peers()) == len(nodes) for node in nodes))
    configure(path, f'join = ["{nodes[0].config.peers}"]')
    return path


def test_a_new_node_joins_from_a_snapshot_and_proves_what_follows(found, tally, outsider, host):
    net = found(1)
    old = host(tally(net / "node-0"))
    eventually(old.client.health)
    early = [old.client.submit_batch([os.urandom(60_000) for _ in range(8)])[0] for _ in range(5)]
    path = tally(admitted(outsider, net, [old]))
    configure(path, "snapshot = true")
    new = host(path)
    eventually(lambda: new.client.status().executed_height == 5)
    receipt, genesis = new.client.submit(b"later"), old.client.genesis()
    assert verify_proof(new.client.proof(receipt.id), genesis).result == Result(0, b"41")
    assert new.client.query({"keys": [b"count"]}, genesis=genesis).answer == [b"41"]
    assert new.client.lookup(early[0].id) == replace(early[0], result=None)
    with pytest.raises(NodeError, match=r"410.*snapshot"):
        new.client.proof(early[0].id)


def other_state(offer):
    outcome = replace(offer.anchor.outcome, state=bytes(32))
    return replace(offer, anchor=replace(offer.anchor, outcome=outcome))


def unsigned(offer):
    return replace(offer, anchor=replace(offer.anchor, seal=replace(offer.anchor.seal, signatures=())))


LIES = {
    "bytes": (None, None, "that is not the sealed state"),
    "state": (StateOffer, other_state, "its seal does not prove it"),
    "seal": (StateOffer, unsigned, "its seal does not prove it"),
    "size": (StateOffer, lambda offer: replace(offer, size=2**60), "over half of the free disk"),
    "cut": (StatePart, lambda part: replace(part, data=part.data[:-1]), "it broke off at byte 0"),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_false_snapshot_is_refused_and_another_peer_is_tried(
    found, fake, outsider, host, monkeypatch, caplog, lie
):
    net, (kind, alter, complaint) = found(2, slot_ms=200), LIES[lie]
    applications = [fake(net / f"node-{i}") for i in range(2)]
    nodes = [host(net / f"node-{i}") for i in range(2)]
    eventually(lambda: all(node.client.health() for node in nodes))
    for node in (*nodes, *nodes):
        node.client.submit(os.urandom(8))
    caplog.set_level("INFO")
    true_reply = StateServer._snapshot

    def reply(server, fetch):
        true = true_reply(server, fetch)
        is_target = server._node is nodes[0].validator and type(true) is kind
        return alter(true) if is_target and getattr(true, "anchor", True) else true

    async def liar_first(fetcher, *_, **__):
        keys = [node.validator.mesh.me for node in nodes]
        while fetcher._comparer.reached.keys() != set(keys):
            await fetching.asyncio.sleep(0.05)
        return keys

    monkeypatch.setattr(StateServer, "_snapshot", reply)
    monkeypatch.setattr(fetching.StateFetcher, "_peers", liar_first)
    if kind is None:
        applications[0].spoil = bytes.swapcase
    path = admitted(outsider, net, nodes)
    joiner = fake(path)
    configure(path, "snapshot = true")
    new = host(path)
    eventually(lambda: new.client.status().executed_height == 4)
    assert (joiner.state, "/execute" in joiner.calls) == (applications[1].state, False)
    assert complaint in caplog.text
    assert "from 'node-1'" in caplog.text


def test_an_application_that_needs_pruned_blocks_takes_a_snapshot_unasked(found, fake, outsider, host):
    net = found(1, slot_ms=100)
    application = fake(net / "node-0")
    configure(net / "node-0", "keep_blocks = 100")
    old = host(net / "node-0")
    eventually(old.client.health)
    for number in range(103):
        old.client.submit(b"%d" % number)
    eventually(lambda: old.http("GET", "/blocks/2")[0] == 410)
    path = admitted(outsider, net, [old])
    joiner = fake(path)
    # It takes the snapshot, and its answer is lost.
    joiner.faults["/restore"] = [lambda _: b""]
    new = host(path)
    eventually(lambda: new.client.status().state == application.state)
    assert new.client.submit(b"later").result == Result(0, b"104")


def outcome(height):
    return Outcome(1, bytes(32), bytes(32), height.to_bytes(32))


@pytest.mark.parametrize("start", [1, 2, 8, 9, 13])
def test_the_stored_tree_is_the_plain_one_from_any_snapshot_on(tmp_path, start):
    plain = MemoryOutcomes()
    plain.outcomes = [outcome(height) for height in range(1, 40)]

    def seal(height):
        return StateSeal(0, height, bytes(32), bytes(32), plain.span(0, height), ())

    with closing(Results(tmp_path)) as results:
        results.start_at(bytes(32), state_anchor(plain, seal(13), start))
    for height in range(start + 1, 40):
        with closing(Results(tmp_path)) as results:
            results.append(bytes(32), outcome(height), [Stored(height, b"x")])
    with closing(Results(tmp_path)) as results:
        assert results.results(20) == [Stored(20, b"x")]
        assert state_anchor(results, seal(39), start - 1) is None
        for height in range(start, 40):
            assert results.span(0, height) == plain.span(0, height)
            assert leads_to_seal(state_anchor(results, seal(39), height))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("PRAGMA user_version = 2", "Upgrade snowray"),
        ("UPDATE heights SET record = x'0000000000'", "damaged"),
    ],
)
def test_a_store_of_results_that_is_newer_or_damaged_is_refused(tmp_path, change, complaint):
    with closing(Results(tmp_path)) as results:
        results.append(bytes(32), outcome(1), [])
    with closing(sqlite3.connect(tmp_path / RESULTS, isolation_level=None)) as database:
        database.execute(change)
    with pytest.raises(ResultsError, match=complaint):
        Results(tmp_path)


def test_a_backup_has_the_state_and_names_what_it_leaves_out(found, tally, host, tmp_path):
    path = tally(found({"large": 9, "small": 1}) / "node-0")
    (path / "allowed.txt").write_text("read by the rules")
    node = host(path)
    eventually(node.client.health)
    receipt, copy = node.client.submit(b"a"), tmp_path / "copy"
    report, fields = back_up(path, copy)
    assert (fields["executed_height"], fields["not_copied"]) == (1, ["allowed.txt", "pid"])
    assert "allowed.txt" in str(report)
    state = node.client.status().state
    node.stop()
    restored = host(copy, recover=True)
    assert restored.client.lookup(receipt.id) == receipt
    eventually(lambda: restored.validator.application.trouble is None)
    assert restored.client.query({"keys": [b"count"]}, genesis=None).height == 1
    assert restored.client.status().state == state
    with pytest.raises(InputError, match="never overwrites"):
        back_up(path, copy)
