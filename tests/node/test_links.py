"""A validator's peer port, spoken to by a false peer that the test runs."""

import socket
import ssl
from contextlib import suppress

import pytest

from snowray.node import peers
from snowray.node.home import open_home
from snowray.node.rounds.messages import (
    MAX_FRAME_BYTES,
    Fetch,
    Finals,
    FrameReader,
    Hello,
    Transactions,
    encode_frame,
)
from tests.node.harness import PATIENCE_S, eventually


def connect(node, directory, newest=ssl.TLSVersion.TLSv1_3):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.maximum_version = newest
    context.load_verify_locations(node.path / "certificate.pem")
    if directory is not None:
        context.load_cert_chain(directory / "certificate.pem", directory / "key.pem")
    return context.wrap_socket(socket.create_connection(node.config.peers, PATIENCE_S))


def messages(link):
    """Until the other end closes."""
    reader = FrameReader()
    with suppress(ssl.SSLError, ConnectionError):
        while data := link.recv(65536):
            reader.feed(data)
            yield from reader


def hello(node):
    return encode_frame(Hello(node.validator.home.network.committee.chain))


@pytest.fixture
def pair(tmp_path, port, snowray, host):
    """A validator with enough stake to finalize alone, and the directory of the other."""
    (tmp_path / "stakes.csv").write_text("id,stake\nlarge,9\nsmall,1\n")
    flags = ("--validators", tmp_path / "stakes.csv", "--base-port", port, "--round-ms", 10)
    assert snowray("init", tmp_path / "pair", *flags).status == 0
    return host(tmp_path / "pair" / "node-0"), tmp_path / "pair" / "node-1"


def test_a_pinned_peer_is_greeted_over_tls_1_3(pair):
    node, other = pair
    with connect(node, other) as link:
        link.sendall(hello(node) + encode_frame(Transactions((b"from a peer",))))
        assert link.version() == "TLSv1.3"
        assert next(message for message in messages(link) if isinstance(message, Finals)).height == 1
        assert node.client.status().peers == 1
    assert node.client.block(1).transactions == [b"from a peer"]


def test_an_unknown_certificate_none_or_our_own_is_refused(pair, found, caplog):
    node, other = pair
    for directory in (found(1, "strangers") / "node-0", None, node.path):
        with connect(node, directory) as link:
            with suppress(OSError):
                link.sendall(hello(node) + encode_frame(Transactions((b"from a stranger",))))
            assert list(messages(link)) == []
    with pytest.raises(OSError):
        connect(node, other, newest=ssl.TLSVersion.TLSv1_2)
    status = node.client.status()
    assert (status.peers, status.pending, status.height) == (0, 0, 0)
    assert caplog.text.count("refused a") == 1


def test_a_node_does_not_speak_to_a_stranger_at_a_peers_address(found, host):
    net, stranger = found(2), found(1, "strangers") / "node-0"
    with open_home(net / "node-0") as home:
        address = home.config.peers
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(stranger / "certificate.pem", stranger / "key.pem")
    with socket.create_server(address) as listener:
        listener.settimeout(PATIENCE_S)
        host(net / "node-1")
        connection, _ = listener.accept()
        with pytest.raises(OSError):
            context.wrap_socket(connection, server_side=True)


def test_a_bad_frame_costs_only_its_own_link(pair):
    node, other = pair
    bad = [
        encode_frame(Hello(bytes(32))),
        encode_frame(Transactions((b"before any hello",))),
        hello(node) + b"\x02\x00\x00\x00\x01",
        hello(node) + b"\x01" + (MAX_FRAME_BYTES + 1).to_bytes(4),
        hello(node) + b"\x01\x00\x00\x00\x03abc",
    ]
    for height, frames in enumerate(bad, 1):
        with connect(node, other) as link:
            link.sendall(frames)
            assert sum(isinstance(message, Hello) for message in messages(link)) <= 2
        assert node.client.submit(b"%d" % height).height == height


def test_silent_connections_do_not_keep_a_peer_out(pair, monkeypatch):
    monkeypatch.setattr(peers, "MAX_HANDSHAKES", 4)
    node, other = pair
    silent = [socket.create_connection(node.config.peers, PATIENCE_S) for _ in range(12)]
    with connect(node, other) as link:
        assert isinstance(next(messages(link)), Hello)
        assert len(node.validator.peers._handshakes) <= 5
    for connection in silent:
        connection.close()


def test_a_peer_that_asks_for_much_and_reads_nothing_stalls_nobody(pair):
    node, other = pair
    node.client.submit_batch([bytes([i]) * 65536 for i in range(16)])
    with connect(node, other) as link:
        link.sendall(hello(node) + encode_frame(Fetch(1, bytes(32))) * 20_000)
        unsent = eventually(lambda: node.validator.peers._links.get(1)).transport.get_write_buffer_size
        eventually(lambda: unsent() > peers.MAX_UNSENT_BYTES / 2)
        for i in range(5):
            assert node.client.submit(b"%d" % i).height == i + 2
        assert unsent() < 1.01 * peers.MAX_UNSENT_BYTES


def test_a_link_that_goes_quiet_is_dropped(monkeypatch, request):
    monkeypatch.setattr(peers, "HEARTBEAT_S", 0.05)
    monkeypatch.setattr(peers, "_SILENCE_S", 0.3)
    node, other = request.getfixturevalue("pair")
    with connect(node, other) as link:
        link.sendall(hello(node))
        assert {type(message) for message in messages(link)} == {Hello}
    eventually(lambda: node.client.status().peers == 0)
