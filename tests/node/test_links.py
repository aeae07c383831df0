"""A node's peer port, spoken to by a false peer that the test runs, and links that are slow."""

import os
import socket
import ssl
from contextlib import ExitStack, closing, suppress
from itertools import takewhile

import pytest
from msgspec.structs import replace

from snowray.node.home import read_papers
from snowray.node.peers import mesh
from snowray.protocol.agreement.ray_async.messages import Query
from snowray.protocol.agreement.ray_bft.messages import Answer
from snowray.protocol.host import Arriving
from snowray.protocol.wire import frames
from snowray.protocol.wire.messages import (
    Anchor,
    Blocks,
    Change,
    Fetch,
    Finals,
    HeightAnswer,
    HeightQuestion,
    Proposal,
    Seal,
    SealRequest,
    Tip,
    Transactions,
)
from tests.node.false_peer import FalsePeer, chain_of, encoded, key_of, signed_block
from tests.node.harness import PATIENCE_S, Relay, eventually, refound

QUESTION = HeightQuestion(bytes(16))


def test_a_pinned_peer_is_greeted_over_tls_1_3(pair):
    node, other = pair
    with FalsePeer(node, other) as peer:
        peer.say(Transactions((b"from a peer",)))
        assert peer.socket.version() == "TLSv1.3"
        assert peer.next(Answer).height == 1
        assert node.client.status().peers == 1
        (listed,) = node.http("GET", "/peers")[1]["peers"]
        assert (listed["name"], listed["role"], listed["connected"]) == ("small", "validator", True)
    assert eventually(lambda: node.client.block(1)).transactions == [b"from a peer"]


def test_an_unknown_certificate_none_or_our_own_is_refused(pair, found, caplog):
    node, other = pair
    for directory in (found(1, "strangers") / "node-0", None, node.path):
        with FalsePeer(node, directory) as peer:
            peer.say(Transactions((b"from a stranger",)))
            assert (list(peer.heard), peer.inbox.greeted) == ([], False)
    with pytest.raises(OSError):
        FalsePeer(node, other, newest=ssl.TLSVersion.TLSv1_2)
    status = node.client.status()
    assert (status.peers, status.pending, status.height) == (0, 0, 0)
    assert caplog.text.count("refused a") == 1
    assert "it is not a member, and has no certificate in followers/" in caplog.text


def test_a_node_that_is_cut_off_hears_a_stranger_and_tells_it_nothing_but_its_height(found, host):
    net = found(2)
    node, other = host(net / "node-0"), host(net / "node-1")
    node.client.submit(b"secret")
    other.stop()
    eventually(lambda: node.client.status().peers == 0)
    node.client.submit(b"pending", wait=False)
    block = bytes.fromhex(node.client.block(1).hash)
    with FalsePeer(node, None) as peer:
        peer.say(Tip(0), Fetch(1, None, 1), Fetch(1, block, 1), Query(1, bytes(16)), QUESTION)
        peer.say(Transactions((b"from a stranger",)), Tip(5))
        heard = [next(peer.heard)]
        while not isinstance(heard[-1], Fetch):
            heard.append(next(peer.heard))
        assert set(heard) - {SealRequest(1)} == {Tip(1), Tip(0), Fetch(2, None, 5)}
        assert node.client.status().pending == 1
        assert node.http("GET", "/peers")[1]["peers"][-1]["role"] == "source"
        host(net / "node-1")
        assert {type(message) for message in peer.heard} <= {Tip, Fetch, SealRequest}


def test_a_node_does_not_speak_to_a_stranger_at_a_peers_address(found, host):
    net, stranger = found({"large": 9, "small": 1}), found(1, "strangers") / "node-0"
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(stranger / "certificate.pem", stranger / "key.pem")
    with socket.create_server(read_papers(net / "node-1").config.peers) as listener:
        listener.settimeout(PATIENCE_S)
        host(net / "node-0")
        said = b""
        with (
            suppress(ssl.SSLError, ConnectionError),
            context.wrap_socket(listener.accept()[0], server_side=True) as link,
        ):
            said = link.recv(1)
        assert said == b""


def test_a_bad_frame_costs_only_its_own_link(pair):
    node, other = pair
    hello = frames.hello(chain_of(node))
    bad = [
        frames.hello(bytes(32)),
        encoded(Transactions((b"before any hello",))),
        hello + b"\x02\x01\xff\xff",
        hello + b"\x02\x01\x00\x03abc",
        hello + b"\x02\x07\x00\x08" + (2**40).to_bytes(8),
    ]
    for height, data in enumerate(bad, 1):
        with FalsePeer(node, other, greet=False) as peer:
            peer.write(data + encoded(QUESTION))
            assert HeightAnswer not in map(type, peer.heard)
        assert node.client.submit(b"%d" % height).height == height


def test_a_peer_of_version_1_is_named_in_the_log(pair, caplog):
    node, other = pair
    with FalsePeer(node, other, greet=False) as peer:
        peer.write(b"\x01\x00\x00\x00\x24\x92\x00\xc4\x20" + chain_of(node))
        assert list(peer.heard) == []
    assert "cannot link to 'small': it speaks version 1 of the protocol" in caplog.text


def test_an_outdated_peer_is_named_and_is_sent_only_what_it_can_read(found, host):
    net = found({"large": 8, "old": 1, "new": 1}, rule="ray-async")
    node = host(net / "node-0")
    plain, timed = (
        signed_block(chain_of(node), key_of(node.path), [b"a"], timed=one) for one in (False, True)
    )
    change = Change(chain_of(node), 0, node.validator.machine.committee.members, ())
    termed = replace(change, terms=node.validator.machine.committee.terms.as_stated())
    anchor = Anchor(Seal(0, 1, timed.hash, ()), timed.header)
    readable = [Proposal(plain.block), Blocks((plain.block,)), change, QUESTION]
    later = [Answer(1), termed, Proposal(timed.block), Blocks((plain.block, timed.block))]
    later += [Blocks((plain.block,), anchor), Proposal(replace(plain.block, change=termed))]

    async def send():
        node.validator.mesh.send([(list(node.validator.mesh.links), one) for one in (*later, *readable)])

    with FalsePeer(node, net / "node-1", outdated=True) as old, FalsePeer(node, net / "node-2") as new:
        eventually(lambda: node.status()["peers"] == 2)
        assert node.status()["outdated_peers"] == ["old"]
        assert [peer["revision"] for peer in node.client.peers()] == [1, 2]
        node.call(send())
        for peer, expected in ((old, readable), (new, later + readable)):
            heard = takewhile(lambda message: message != QUESTION, peer.heard)
            assert [one for one in heard if not isinstance(one, Tip)] == expected[:-1]


def test_an_outdated_peer_is_turned_away_from_terms_that_it_cannot_run(pair, caplog):
    node, other = pair
    with FalsePeer(node, other, outdated=True) as peer:
        assert list(peer.heard) == []
    assert "cannot link to 'small': its release cannot run the terms in force" in caplog.text


def test_silent_connections_do_not_keep_a_peer_out(pair, monkeypatch):
    monkeypatch.setattr(mesh, "MAX_HANDSHAKES", 4)
    node, other = pair
    with ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(node.config.peers, 5)) for _ in range(12)]
        with FalsePeer(node, other) as peer:
            assert peer.next(Tip) == Tip(0)
        assert [connection.recv(1) for connection in silent[:8]] == [b""] * 8


def test_a_peer_that_asks_for_much_and_reads_nothing_stalls_nobody(pair):
    node, other = pair
    node.client.submit_batch([bytes([i]) * 65536 for i in range(16)])
    block = bytes.fromhex(node.client.block(1).hash)

    def queued():
        return node.http("GET", "/peers")[1]["peers"][0]["bytes_queued"]

    with FalsePeer(node, other) as peer:
        peer.write(encoded(Fetch(1, block, 1)) * 2000)
        eventually(queued)
        for i in range(3):
            assert node.client.submit(b"%d" % i).height == i + 2
        assert queued() < 5 * 2**20


def test_a_vote_overtakes_the_blocks_that_were_asked_for_before_it(pair):
    node, other = pair
    node.client.submit_batch([bytes([i]) * 65536 for i in range(16)])
    with FalsePeer(node, other) as peer:
        peer.say(Fetch(1, bytes.fromhex(node.client.block(1).hash), 1))
        eventually(lambda: node.http("GET", "/peers")[1]["peers"][0]["bytes_queued"])
        peer.say(Tip(0))
        assert isinstance(peer.next(Finals, Blocks), Finals)
        assert len(peer.next(Blocks).blocks[0].transactions) == 16


def test_the_machine_is_told_of_a_block_that_is_half_way(pair, monkeypatch):
    node, other = pair
    step, seen = node.validator.machine.step, []
    monkeypatch.setattr(
        node.validator.machine, "step", lambda now, some: seen.extend(some) or step(now, some)
    )
    data = encoded(Proposal(signed_block(chain_of(node), key_of(other), [bytes(65536)]).block))
    with FalsePeer(node, other) as peer:
        peer.write(data[:40_000])
        eventually(lambda: Arriving(key_of(other).public_key().public_bytes_raw()) in seen)


def test_a_link_that_goes_quiet_is_dropped_and_one_that_is_only_idle_is_not(monkeypatch, found, host, caplog):
    monkeypatch.setattr(mesh, "HEARTBEAT", 0)
    monkeypatch.setattr(mesh, "SILENCE", 3_000_000)
    caplog.set_level("INFO")
    net = found(3, slot_ms=600_000)
    node, _ = host(net / "node-0"), host(net / "node-1")
    eventually(lambda: node.client.status().peers == 1)
    caplog.clear()
    with FalsePeer(node, net / "node-2") as peer:
        assert list(peer.heard) == [Tip(0)]
    assert eventually(lambda: "lost 'node-2'" in caplog.text)
    assert "lost 'node-1'" not in caplog.text


def test_links_of_4_mbit_give_a_slow_chain_and_carry_little_twice(found, host, port):
    net, pending = found(5), 256 * 1024
    with ExitStack() as stack:
        relays = [stack.enter_context(closing(Relay(port + 10 + i, port + 5 + i, 500_000))) for i in range(5)]
        refound(net, {j: port + 10 + j for j in range(5)})
        nodes = [host(net / f"node-{i}") for i in range(5)]
        eventually(lambda: all(node.client.status().peers == 4 for node in nodes))
        receipts = [
            node.client.submit_batch([os.urandom(1024) for _ in range(pending // 1024)], wait=False)[-1]
            for node in nodes
        ]
        for node, receipt in zip(nodes, receipts, strict=True):
            eventually(lambda node=node, receipt=receipt: node.client.lookup(receipt.id).height)
        # Each byte must reach four peers in a block, and may be offered to each of them once before that.
        assert 3 * 5 * pending < sum(relay.carried for relay in relays) < 12 * 5 * pending
