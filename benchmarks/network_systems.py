"""The networks that network.py measures: this tree's validators, the released ones, and etcd."""

import asyncio
import io
import os
import random
import signal
import socket
import subprocess
import sys
import tarfile
import threading
import time
from collections import deque
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import msgspec

from snowray.node.genesis import parse_genesis

RELEASE = "b8f85a0"
BATCH = 500


def free_ports(count):
    """The first of a run, below the range that the kernel hands out."""
    while True:
        first = random.randrange(10_000, 30_000)
        try:
            for port in range(first, first + count):
                socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return first


class System:
    def __init__(self, stack, commands, first_port, environment=None):
        self.urls = [f"http://127.0.0.1:{first_port + i}" for i in range(len(commands))]
        self.processes = []
        self._stack, self._commands, self._environment = stack, commands, environment
        self.processes += map(self._start, commands)

    def _start(self, command):
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL, env=self._environment)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def restart(self, node):
        """The seconds and the processor seconds from starting it again until it listens."""
        self.processes[node].terminate()
        self.processes[node].wait()
        began, port = time.perf_counter(), int(self.urls[node].rpartition(":")[2])
        self.processes[node] = self._start(self._commands[node])
        while self.processes[node].poll() is None:
            try:
                with socket.create_connection(("127.0.0.1", port)) as connection:
                    connection.sendall(b"GET /status HTTP/1.0\r\n\r\n")
                    connection.recv(1)
                return time.perf_counter() - began, _cpu_s(self.processes[node])
            except OSError:
                time.sleep(0.01)
        sys.exit("a node did not start again")

    def kill_one(self):
        node = self._follower()
        del self.urls[node]
        self.processes.pop(node).kill()

    def _follower(self):
        return len(self.urls) - 1

    def signal(self, node, number):
        self._stopped = node, number
        self.processes[node].send_signal(number)

    def revive(self):
        """Undo the last signal."""
        node, number = self._stopped
        if number == signal.SIGSTOP:
            self.processes[node].send_signal(signal.SIGCONT)
        else:
            self.restart(node)

    def cpu_s(self):
        return sum(map(_cpu_s, self.processes))

    def resident_mb(self):
        pages = (int(Path(f"/proc/{one.pid}/statm").read_text().split()[1]) for one in self.processes)
        return max(pages) * os.sysconf("SC_PAGE_SIZE") / 1e6


def _cpu_s(process):
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


class Snowray(System):
    def __init__(self, committee, *arguments):
        super().__init__(*arguments)
        self.committee = committee

    async def leader(self, session, receipt, ahead):
        """The node whose turn is first, so many heights after that of the receipt."""
        return self.committee.places[self.committee.proposers(receipt["height"] + ahead)[0]]

    def request(self, values):
        if len(values) == 1:
            return "/tx", values[0]
        return "/txs", msgspec.json.encode({"transactions": values})


class Etcd(System):
    async def leader(self, session, receipt=None, ahead=None):
        for node, url in enumerate(self.urls):
            status = await (await session.post(url + "/v3/maintenance/status", data=b"{}")).json()
            if status["header"]["member_id"] == status.get("leader"):
                return node
        sys.exit("etcd has no leader")

    def _follower(self):
        async def leader():
            async with aiohttp.ClientSession() as session:
                return await self.leader(session)

        return (asyncio.run(leader()) + 1) % len(self.urls)

    def request(self, values):
        puts = [{"key": value[:16], "value": value} for value in values]
        if len(puts) == 1:
            return "/v3/kv/put", msgspec.json.encode(puts[0])
        return "/v3/kv/txn", msgspec.json.encode({"success": [{"requestPut": put} for put in puts]})


@contextmanager
def snowray(count, *flags, released=False, round_trip_s=0):
    """`flags` are for `snowray init`. With a round trip, every link passes through a relay that delays it."""
    port, environment = free_ports(3 * count), dict(os.environ)
    with TemporaryDirectory() as name, ExitStack() as stack:
        directory, command = Path(name), [sys.executable, "-m", "snowray"]
        if released:
            environment["PYTHONPATH"] = str(_unpack_release(directory / "released"))
        init = ["init", directory / "net", "--nodes", count, "--base-port", port, *flags]
        subprocess.run([*command, *map(str, init)], env=environment, stdout=subprocess.DEVNULL, check=True)
        homes = [directory / "net" / f"node-{i}" for i in range(count)]
        if round_trip_s:
            moves = {port + count + i: port + 2 * count + i for i in range(count)}
            for home, (public, hidden) in zip(homes, moves.items(), strict=True):
                config = home / "config.toml"
                config.write_text(config.read_text().replace(f':{public}"', f':{hidden}"'))
            stack.enter_context(_relays(moves, round_trip_s / 2))
        committee = parse_genesis((homes[0] / "genesis.json").read_bytes()).committee
        yield Snowray(committee, stack, [[*command, "node", home] for home in homes], port, environment)


class Floor(System):
    request = Snowray.request


@contextmanager
def floor(count):
    """The processes of network_floor.py, which borrow a validator's certificate."""
    port, script = free_ports(2 * count), Path(__file__).with_name("network_floor.py")
    with TemporaryDirectory() as name, ExitStack() as stack:
        init = [sys.executable, "-m", "snowray", "init", f"{name}/net", "--nodes", str(count)]
        subprocess.run(init, stdout=subprocess.DEVNULL, check=True)
        places = ([f"{name}/net/node-{i}", i, count, port] for i in range(count))
        yield Floor(stack, [[sys.executable, script, *map(str, place)] for place in places], port)


def _unpack_release(directory):
    command = ["git", "-C", Path(__file__).parents[1], "archive", RELEASE, "src"]
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(command))) as archive:
        archive.extractall(directory, filter="data")
    return directory / "src"


@contextmanager
def etcd(count):
    port = free_ports(2 * count)
    clients, peers = ([f"http://127.0.0.1:{port + base + i}" for i in range(count)] for base in (0, count))
    with TemporaryDirectory() as directory, ExitStack() as stack:
        commands = []
        for i in range(count):
            flags = {
                "name": f"e{i}",
                "data-dir": f"{directory}/e{i}",
                "listen-client-urls": clients[i],
                "advertise-client-urls": clients[i],
                "listen-peer-urls": peers[i],
                "initial-advertise-peer-urls": peers[i],
                "initial-cluster": ",".join(f"e{j}={url}" for j, url in enumerate(peers)),
                "max-txn-ops": BATCH,
            }
            commands.append(["etcd", *(f"--{name}={value}" for name, value in flags.items())])
        yield Etcd(stack, commands, port)


class _Delayed(asyncio.Protocol):
    """One end of a relayed connection. What it receives leaves by the other end, after the delay."""

    def __init__(self, delay_s, target=None, other=None):
        self._delay_s, self._target, self._other = delay_s, target, other
        self._held = deque()

    def connection_made(self, transport):
        self.transport = transport
        if self._other is None:
            transport.pause_reading()
            self._connecting = asyncio.create_task(self._connect())

    async def _connect(self):
        try:
            _, self._other = await asyncio.get_running_loop().create_connection(
                lambda: _Delayed(self._delay_s, other=self), "127.0.0.1", self._target
            )
            self.transport.resume_reading()
        except OSError:
            self.transport.close()

    def data_received(self, data):
        self._held.append(data)
        asyncio.get_running_loop().call_later(self._delay_s, self._pass_on)

    def _pass_on(self):
        data = self._held.popleft()
        if not self._other.transport.is_closing():
            self._other.transport.write(data)

    def connection_lost(self, error):
        if self._other is not None:
            asyncio.get_running_loop().call_later(self._delay_s, self._other.transport.close)


@contextmanager
def _relays(moves, delay_s):
    loop = asyncio.new_event_loop()
    # The loop rounds each wait up to a whole millisecond.
    delay_s -= 0.0005
    servers = [
        loop.run_until_complete(loop.create_server(lambda to=to: _Delayed(delay_s, to), "127.0.0.1", port))
        for port, to in moves.items()
    ]
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        for server in servers:
            server.close()
