"""A node as a service: exit statuses, owners of files, read-only copies, addresses, and other systems."""

import errno
import fcntl
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, nullcontext

import pytest

from snowray.node import disk
from snowray.node.address import Address
from snowray.node.config import config_text, parse_config
from snowray.node.home import open_home
from snowray.node.peers import dialling
from snowray.node.store import index, live
from snowray.node.store.reading import read_database
from tests.node.harness import Cluster, configure, eventually, readdress
from tests.node.store.chains import Grower, edit
from tests.node.store.crashes import files

NOBODY = 65534


@pytest.fixture
def path(found):
    path = found(1) / "node-0"
    with open_home(path) as home:
        Grower(home).grow(b"a")
    return path


def test_a_busy_port_exits_with_the_status_that_is_retried(path, port, snowray):
    with socket.create_server(("127.0.0.1", port)):
        ran = snowray("node", path)
    assert (ran.status, "cannot listen for clients" in ran.err) == (1, True)


@pytest.mark.parametrize(("number", "status"), [(errno.ENOSPC, 1), (errno.EIO, 1), (errno.EACCES, 2)])
@pytest.mark.parametrize("lost_config", [False, True])
def test_a_full_disk_is_retried_and_a_wrong_permission_is_not(
    path, snowray, monkeypatch, number, status, lost_config
):
    def fail(_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(disk, "flush", fail)
    if lost_config:
        (path / "config.toml").unlink()
    ran = snowray("node", path, *["--recover"] * lost_config)
    assert (ran.status, os.strerror(number) in ran.err) == (status, True)


def test_a_database_that_cannot_grow_is_retried(path, snowray, monkeypatch):
    def overfill(connection):
        connection.executescript("PRAGMA max_page_count = 1; CREATE TABLE more (x);")

    monkeypatch.setattr(live, "empty_log", overfill)
    ran = snowray("node", path)
    assert (ran.status, "disk is full" in ran.err) == (1, True)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_what_root_makes_in_a_recovery_belongs_to_the_owner_of_the_directory(path, monkeypatch):
    monkeypatch.setattr(index, "RECENT_IDS", 1)
    (path / "chain.db").write_bytes(b"junk" * 5000)
    shutil.rmtree(path / "index")
    for name in ("config.toml", "certificate.pem", "chain.witness"):
        (path / name).unlink()
    for file in (path, *path.rglob("*")):
        os.chown(file, NOBODY, NOBODY)
    with open_home(path, recover=True) as home:
        Grower(home).grow(b"a")
        owners = {file.name: file.stat().st_uid for file in path.rglob("*")}
    assert owners.keys() >= {"chain.db-wal", "1-1.run", "damaged-1", "config.toml", "chain.witness"}
    assert owners == dict.fromkeys(owners, NOBODY)


@pytest.mark.parametrize("kind", ["backup", "stopped", "log alone"])
def test_check_leaves_a_copy_as_it_was(path, tmp_path, snowray, kind):
    copy = tmp_path / "copy"
    with open_home(path) if kind == "log alone" else nullcontext() as home:
        if home is not None:
            Grower(home).grow(b"only in the log")
        if kind == "backup":
            snowray("backup", path, copy)
        else:
            shutil.copytree(path, copy, ignore=shutil.ignore_patterns("*-shm"))
    before = files(copy), copy.stat().st_mtime_ns
    assert snowray("check", copy, "--json").json["height"] == 1 + (kind == "log alone")
    assert (files(copy), copy.stat().st_mtime_ns) == before


def test_a_read_of_a_stopped_store_is_repeated_if_the_node_starts_meanwhile(path):
    heights = []

    def count(connection):
        heights.append(connection.execute("SELECT count(*) FROM finals").fetchone()[0])
        if len(heights) == 1:
            with open_home(path) as home:
                Grower(home).grow(b"b" * 50_000)
        return heights[-1]

    assert (read_database(path / "chain.db", count), heights) == (2, [1, 2])


def test_a_node_starts_while_another_program_reads_its_store(path, host):
    with closing(sqlite3.connect(path / "chain.db", isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM state").fetchall()
        for height in (2, 3):
            node = host(path)
            assert node.client.submit(b"%d" % height).height == height
            node.stop()


def test_verify_needs_no_module_that_windows_lacks(alone, tmp_path):
    (tmp_path / "proof").write_bytes(alone.client.proof(alone.client.submit(b"a").id))
    # The standard library's own optional imports of them come first.
    code = "import sys, subprocess; sys.modules.update(fcntl=None, resource=None)"
    code += "; from snowray.cli import main; main()"
    command = [sys.executable, "-c", code, "verify", tmp_path / "proof", "--genesis", alone.path]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, "Proven" in ran.stdout) == (0, True), ran.stderr


def test_on_macos_every_sync_is_a_full_one(path, monkeypatch):
    flushed = set()
    monkeypatch.setattr(index, "RECENT_IDS", 1)
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, _: flushed.add(os.fstat(descriptor).st_ino))
    monkeypatch.delattr(os, "fsync")
    disk.write_new(path / "another.pem", b"a key")
    with open_home(path):
        pass
    assert flushed >= {
        (path / name).stat().st_ino for name in ("another.pem", "chain.mark", "index/1-1.run", "")
    }


@pytest.fixture
def named(monkeypatch):
    """Make the name `node.test` stand for these loopback addresses."""
    real = socket.getaddrinfo

    def name(*hosts):
        def resolve(host, *given, **flags):
            return [
                one
                for each in (hosts if host == "node.test" else [host])
                for one in real(each, *given, **flags)
            ]

        monkeypatch.setattr(socket, "getaddrinfo", resolve)

    return name


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a second loopback address")
def test_a_silent_first_address_does_not_hide_the_second(pair, named, monkeypatch):
    large, _ = pair
    monkeypatch.setattr(dialling, "_CONNECT_S", 1000)
    target = large.config.peers.port
    with ExitStack() as stack:
        # A listener whose queue is full answers nothing.
        stack.enter_context(socket.create_server(("127.0.0.2", target), backlog=0))
        stack.enter_context(socket.create_connection(("127.0.0.2", target)))
        named("127.0.0.2", "127.0.0.1")
        with large.call(dialling._connect(Address("node.test", target))) as connection:
            assert connection.getpeername() == ("127.0.0.1", target)


def test_a_name_is_listened_for_on_both_families(path, port, named, host):
    try:
        socket.create_server(("::1", port), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    named("::1", "127.0.0.1")
    edit(path / "config.toml", b'peers = "127.0.0.1', b'peers = "node.test')
    node = host(path)
    for address in ("::1", "127.0.0.1"):
        with socket.create_connection((address, port + 1)):
            eventually(lambda: address in [link.remote.host for link in list(node.validator.mesh._opening)])  # noqa: B023


@pytest.mark.parametrize("has_ipv6", [True, False])
def test_a_member_with_a_name_listens_on_every_family_that_its_machine_has(monkeypatch, has_ipv6):
    bound = []

    def create_server(place, family, backlog):
        if family == socket.AF_INET6 and not has_ipv6:
            raise OSError(errno.EAFNOSUPPORT, "no IPv6")
        bound.append(place[0])
        return socket.socket()

    monkeypatch.setattr(socket, "create_server", create_server)
    config = parse_config(config_text(Address("127.0.0.1", 7700), Address("node.test", 7705)).encode())
    with config.peers.listen("peers"):
        assert bound == ["0.0.0.0", "::"][: 1 + has_ipv6]


def test_each_member_that_cannot_be_reached_is_logged_once(found, host, port, monkeypatch, caplog):
    monkeypatch.setattr(dialling, "_QUIET_S", 0.3)
    monkeypatch.setattr(dialling, "_LINKED_S", 0.3)
    net = found(4, rule="ray-async")
    readdress(net / "node-0", {1: port + 7, 3: port + 5})
    host(net / "node-1")
    host(net / "node-0")
    refused = f"cannot reach 'node-2' at 127.0.0.1:{port + 6}: connection refused"
    taken = f"cannot reach 'node-3' at 127.0.0.1:{port + 5}: another node answers there"
    eventually(lambda: caplog.text.count(refused) == 2 and taken in caplog.text)
    time.sleep(1)
    assert caplog.text.count(refused) == 2


def test_real_processes_cancel_a_recovery_and_move_all_addresses_at_once(found, port, snowray, tmp_path):
    net, nodes = found(2), (0, 1)
    cluster, moved = Cluster(net, port), [f"127.0.0.1:{port + 10 + i}" for i in nodes]
    try:
        cluster.start(*nodes)
        cluster.clients[0].submit(b"before")
        cluster.kill(1)
        cluster.start(1, flags=["--recover"])
        assert cluster.clients[1].status().role == "recovering"
        cluster.kill(1)
        cluster.start(1, flags=["--cancel-recovery"])
        cluster.clients[0].submit(b"after cancelling")

        cluster.kill(*nodes)
        for i in nodes:
            edit(net / f"node-{i}" / "config.toml", b"127.0.0.1:%d" % (port + 2 + i), moved[i].encode())
            configure(net / f"node-{i}", f"join = {moved}")
        cluster.start(*nodes)
        url, file = f"http://127.0.0.1:{port}", tmp_path / "change.json"
        cluster.clients[0].submit(b"after moving")
        flags = [word for i in nodes for word in ("--address", f"node-{i}={moved[i]}")]
        assert snowray("set", "propose", url, "--out", file, *flags).status == 0
        assert [snowray("set", "sign", file, net / f"node-{i}").status for i in nodes] == [0, 0]
        assert snowray("set", "submit", file, url).status == 0
        eventually(lambda: cluster.clients[1].validators().number == 1)

        cluster.kill(*nodes)
        for i in nodes:
            edit(net / f"node-{i}" / "config.toml", f"join = {moved}".encode(), b"")
        cluster.start(*nodes)
        assert cluster.clients[1].submit(b"without join").height
    finally:
        cluster.kill(*cluster.processes)
