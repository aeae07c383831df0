"""Clients that do not read or do not speak, and streams that cannot go on."""

import http.client
import os
import resource
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from snowray.client import NodeError
from snowray.node import service
from snowray.node.api import door, server
from snowray.node.home import open_home
from snowray.protocol.chain.digests import transaction_ids
from tests.node.harness import PATIENCE_S, Cluster, eventually
from tests.node.store.chains import Grower


def large_block():
    return [os.urandom(65536) for _ in range(16)]


def ask_and_do_not_read(stack, port, request=b"GET /blocks/1"):
    connection = stack.enter_context(socket.socket())
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(PATIENCE_S)
    connection.connect(("127.0.0.1", port))
    connection.sendall(request + b" HTTP/1.1\r\nHost: node\r\nContent-Length: 1\r\n\r\na")
    return connection


def kilobytes(pid, field):
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0])


@pytest.mark.skipif(sys.platform != "linux", reason="it caps another process's memory")
def test_unread_and_finished_replies_fit_under_a_memory_cap(found, port):
    cluster = Cluster(found(1), port)
    try:
        cluster.start(0)
        client, pid = cluster.clients[0], cluster.processes[0].pid
        client.submit_batch(transactions := large_block())
        cap = (kilobytes(pid, "VmSize") + 160 * 1024) * 1024
        resource.prlimit(pid, resource.RLIMIT_AS, (cap, cap))
        with ExitStack() as stack:
            for _ in range(150):
                reader = stack.enter_context(closing(http.client.HTTPConnection("127.0.0.1", port)))
                reader.request("GET", "/blocks/1")
                assert len(reader.getresponse().read()) > 2**20
            hogs = [ask_and_do_not_read(stack, port) for _ in range(500)]
            assert client.health()
            assert client.submit(b"it still decides").height == 2
            assert {hog.recv(12) for hog in hogs} == {b"HTTP/1.1 200", b"HTTP/1.1 429"}
            assert client.block(1).transactions == transactions
        assert "Traceback" not in cluster.log(0)
    finally:
        cluster.kill(*cluster.processes)


@pytest.fixture
def doors(monkeypatch):
    made = []
    monkeypatch.setattr(server, "Door", lambda limit: made.append(door.Door(limit)) or made[-1])
    return made


def test_a_reply_that_is_not_read_in_time_is_dropped(doors, alone, port, monkeypatch):
    alone.client.submit_batch(large_block())
    monkeypatch.setattr(door, "REPLY_S", 0.2)
    with ExitStack() as stack:
        hog = ask_and_do_not_read(stack, port)
        assert hog.recv(12) == b"HTTP/1.1 200"
        eventually(lambda: not doors[0]._busy)
        assert (len(hog.makefile("rb").read()) < 2**20, doors[0]._unread) == (True, 0)


def test_silent_and_waiting_connections_do_not_lock_out_health(doors, found, host, port, monkeypatch):
    monkeypatch.setattr(service, "MAX_CLIENTS", 8)
    monkeypatch.setattr(door, "_SPARE_SHARE", 4)
    node = host(found(5) / "node-0")
    with ExitStack() as stack:
        for count in range(1, 7):
            ask_and_do_not_read(stack, port, b"POST /tx?timeout=300")
            eventually(lambda count=count: len(doors[0]._busy) == count)
        silent = [stack.enter_context(socket.create_connection(node.config.clients, 20)) for _ in range(20)]
        assert node.http("GET", "/health")[0] == 200
        assert node.http("POST", "/tx", b"one too many")[0] == 429
        assert silent[0].recv(1) == b""
        eventually(lambda: len(doors[0]._busy) == 6)


@pytest.fixture
def holed(found, host):
    """A node whose second block is pruned."""
    path = found(1) / "node-0"
    with open_home(path) as home:
        grower = Grower(home)
        grower.grow(b"whole")
        grower.grow(pruned_ids=transaction_ids([b"pruned"])[0])
    return host(path)


@pytest.mark.parametrize("to", [None, 2])
def test_the_client_sees_that_a_stream_has_reached_a_pruned_block(holed, to):
    stream = holed.client.blocks(to=to)
    assert next(stream).height == 1
    with pytest.raises(NodeError, match="410: block 2"):
        next(stream)


@pytest.mark.skipif(not shutil.which("curl"), reason="it needs curl")
def test_curl_sees_it_too(holed):
    def curl(query):
        command = ["curl", "--silent", "--noproxy", "*", f"{holed.url}/blocks?{query}"]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)

    assert curl("to=1").returncode == 0
    cut = curl("to=2")
    assert (cut.returncode, '"status":410' in cut.stdout.splitlines()[1]) == (18, True)


def test_a_stream_that_the_node_leaves_short_of_its_end_is_an_error(alone, port):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)) as connection:
        connection.request("GET", "/blocks?to=5")
        response = connection.getresponse()
        alone.stop()
        with pytest.raises(http.client.IncompleteRead):
            response.read()
