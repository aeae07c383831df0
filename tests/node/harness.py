"""Validators on threads and in processes, load for them, and links that can be cut."""

import asyncio
import http.client
import json
import multiprocessing
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import closing, suppress
from itertools import islice
from urllib.request import urlopen

from snowray import cli
from snowray.client import Client, NodeError
from snowray.node.home import open_home, read_papers
from snowray.node.service import running
from snowray.node.store.database import Owner
from snowray.node.store.opening import create_store

PATIENCE_S = 90


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while True:
        with suppress(ConnectionError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


class Hosted:
    def __init__(self, path, join=None, recover=False):
        self.path = path
        self._join, self._recover = join, recover
        self.ended = Future()
        self._ready = Future()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._loop, self.validator = self._ready.result(PATIENCE_S)
        self.config = self.validator.home.config
        self.url = f"http://127.0.0.1:{self.config.clients.port}"
        self.client = Client(self.url, token=self.config.token)
        return self

    def __exit__(self, *_):
        if not self.ended.done():
            self.stop()

    def stop(self):
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self.validator.stop)
        self.ended.result(PATIENCE_S)

    def _run(self):
        async def main(home):
            async with running(home, join=self._join) as validator:
                self._ready.set_result((asyncio.get_running_loop(), validator))
                await validator.stopped.wait()

        try:
            with open_home(self.path, recover=self._recover, joining=self._join is not None) as home:
                asyncio.run(main(home))
        except Exception as error:
            (self.ended if self._ready.done() else self._ready).set_exception(error)
        else:
            self.ended.set_result(None)

    def call(self, coroutine):
        """Run it on the node's own thread."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(PATIENCE_S)

    def status(self):
        return self.http("GET", "/status")[1]

    def http(self, method, path, body=None, headers=()):
        """The status, and the body as JSON if it is that."""
        port = self.config.clients.port
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)) as connection:
            connection.request(method, path, body, dict(headers))
            response = connection.getresponse()
            text = response.read().decode()
        return response.status, json.loads(text) if "/json" in response.headers["Content-Type"] else text


def _run_command(arguments, log, hooks):
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    for hook in hooks:
        hook()
    sys.argv[1:] = arguments
    cli.main()


class Forked:
    """`snowray` in a process of its own, with the methods of `Popen`.

    It is forked from one that has imported the node already, which takes far longer than a test's own work.
    It calls the `hooks` first, which must be picklable.
    """

    def __init__(self, arguments, log, hooks=()):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__, "pytest", "snowray.cli.node", "snowray.render.terminal"])
        self._process = context.Process(target=_run_command, args=(list(map(str, arguments)), log, hooks))
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.poll() is not None, "it is still running"
        return self.poll()

    def send_signal(self, number):
        os.kill(self.pid, number)


class Cluster:
    def __init__(self, directory, port):
        self.directory = directory
        self.port = port
        self.nodes = range(len(list(directory.glob("node-*"))))
        self.clients = [Client(f"http://127.0.0.1:{port + i}", timeout=PATIENCE_S) for i in self.nodes]
        self.processes = {}

    def start(self, *nodes, flags=(), command=None, hooks=()):
        for i in nodes:
            arguments, log = ["node", self.directory / f"node-{i}", *flags], self.directory / f"{i}.log"
            if command is None:
                self.processes[i] = Forked(arguments, log, hooks)
                continue
            with log.open("ab") as file:
                self.processes[i] = subprocess.Popen([*command, *arguments], stderr=file)
        for i in nodes:
            eventually(lambda i=i: self.processes[i].poll() is not None or self.clients[i].status())
            assert self.processes[i].poll() is None, self.log(i)

    def log(self, i):
        return (self.directory / f"{i}.log").read_text()

    def kill(self, *nodes):
        for i in nodes:
            self.processes[i].kill()
        for i in nodes:
            self.processes[i].wait()

    def height(self, i):
        return self.clients[i].status().height

    def status(self, i):
        """All of its fields, which the client's own type may lack."""
        with urlopen(f"http://127.0.0.1:{self.port + i}/status", timeout=PATIENCE_S) as reply:
            return json.load(reply)

    def answers(self, i):
        with suppress(OSError), Client(f"http://127.0.0.1:{self.port + i}", timeout=0.5) as client:
            return client.status()
        return None

    def chain(self, i, height):
        return list(islice(self.clients[i].blocks(), height))

    def check(self, acknowledged, nodes=None):
        """All have one hash-linked chain, with each acknowledged transaction where its receipt says, once."""
        nodes = nodes or self.nodes
        top = max(receipt.height for receipt in acknowledged.values())
        top = max(top, *map(self.height, nodes))
        eventually(lambda: min(map(self.height, nodes)) >= top)
        chain, *others = (self.chain(i, top) for i in nodes)
        assert all(other == chain for other in others)
        assert [block.parent for block in chain[1:]] == [block.hash for block in chain[:-1]]
        landed = [transaction for block in chain for transaction in block.transactions]
        assert len(landed) == len(set(landed))
        for transaction, receipt in acknowledged.items():
            assert chain[receipt.height - 1].transactions[receipt.index] == transaction


class Load:
    """A thread for each client, which sends small batches and keeps the receipts."""

    def __init__(self, clients, pause_s=0.05):
        self._pause_s = pause_s
        self.acknowledged = {}
        self.unanswered = []
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=[one], daemon=True) for one in clients]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def advance(self, heights):
        """Wait for receipts from this many more heights."""
        goal = self._top() + heights
        eventually(lambda: self._top() >= goal)

    def _top(self):
        return max((receipt.height for receipt in list(self.acknowledged.values())), default=0)

    def _run(self, client):
        while not self._stop.wait(self._pause_s):
            batch = [os.urandom(100) for _ in range(10)]
            try:
                self.acknowledged.update(zip(batch, client.submit_batch(batch), strict=True))
            except (OSError, NodeError):
                self.unanswered += batch
                self._stop.wait(0.2)


def readdress(directory, places_to_ports):
    """Make one node dial these members of the genesis at other ports. A genesis of version 3 forbids it."""
    path = directory / "genesis.json"
    genesis = json.loads(path.read_text())
    for place, port in places_to_ports.items():
        genesis["validators"][place]["address"] = f"127.0.0.1:{port}"
    path.write_text(json.dumps(genesis))


def refound(net, places_to_ports):
    """Give a network that has not started another genesis, with these members at other ports."""
    readdress(net, places_to_ports)
    for path in net.glob("node-*"):
        shutil.copy(net / "genesis.json", path)
        create_store(path, Owner(read_papers(path).identity.key.public_bytes_raw(), None))


def configure(directory, line):
    with (directory / "config.toml").open("a") as config:
        config.write(line + "\n")


class Relay:
    """Forwards one loopback port to another, except while it is cut.

    With a rate, in bytes a second each way, what waits its turn queues in the kernel's large buffers.
    """

    def __init__(self, port, target, rate=None):
        self.carried = 0
        self._rate = rate
        self._listener = socket.create_server(("127.0.0.1", port))
        self._target = target
        self._open = []
        self._cut = False
        self._lock = threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        with self._lock:
            self._cut = True
            for end in self._open:
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    def heal(self):
        self._cut = False

    def close(self):
        self.cut()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        for end in (self._listener, *self._open):
            end.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.socket()
                with self._lock:
                    if self._cut or far.connect_ex(("127.0.0.1", self._target)):
                        near.close()
                        far.close()
                        continue
                    self._open += [near, far]
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=(source, sink), daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            free_at = 0
            while data := source.recv(16384):
                if self._rate:
                    free_at = max(free_at, time.monotonic() - 0.01) + len(data) / self._rate
                    time.sleep(max(0, free_at - time.monotonic()))
                self.carried += len(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)
