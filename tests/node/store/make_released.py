"""Makes released.tar.xz: a network that commit 2953319 ran, killed in the middle of a height.

Run it with that commit's `src` on PYTHONPATH. It needs ports 17700 to 17709. The archive has no private
key: the key of node i is `seeded_key(i)`.
"""

import hashlib
import json
import os
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

ARCHIVE = Path(__file__).with_name("released.tar.xz")
HELD = b"held when the validators were killed"
_PORT = 17700


def seeded_key(node):
    return Ed25519PrivateKey.from_private_bytes(hashlib.sha256(b"snowray test key %d" % node).digest())


def _until(condition):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(OSError):
            if condition():
                return
        time.sleep(0.05)
    sys.exit("the released validators did not get there")


def _holds(path, height):
    with closing(sqlite3.connect(f"file:{path}/chain.db?mode=ro", uri=True)) as database:
        (record,) = database.execute("SELECT record FROM undecided WHERE name = 'vote'").fetchone()
    _, at, _, (_, holding) = msgspec.msgpack.decode(record[4:])
    return holding and at == height


def _run(net, processes):
    """Node 4 stops cleanly. The rest then hold a block for some rounds, and the caller kills them."""
    from snowray.client import Client

    clients = [Client(f"http://127.0.0.1:{_PORT + i}") for i in range(5)]
    _until(lambda: all(client.status().peers == 4 for client in clients))
    receipts = [client.submit(b"from %d" % i) for i, client in enumerate(clients)]
    receipts += clients[0].submit_batch([b"batch %d" % i for i in range(60)])
    height = receipts[-1].height
    _until(lambda: all(client.status().height == height for client in clients))
    blocks, chain = [clients[0].block(h) for h in range(1, height + 1)], clients[0].status().chain
    processes[4].terminate()
    processes[4].wait()
    clients[0].submit(HELD, wait=False)
    _until(lambda: all(_holds(net / f"node-{i}", height + 1) for i in range(4)))
    return msgspec.to_builtins({"chain": chain, "blocks": blocks, "receipts": receipts})


def main():
    from snowray.node.founding import Terms, equal_stakes, found_local

    with tempfile.TemporaryDirectory() as scratch:
        net = Path(scratch) / "net"
        with patch.object(Ed25519PrivateKey, "generate", side_effect=[seeded_key(i) for i in range(5)]):
            found_local(net, equal_stakes(5), _PORT, Terms(round_ms=250))
        command = [sys.executable, "-m", "snowray", "node"]
        processes = [subprocess.Popen([*command, net / f"node-{i}"]) for i in range(5)]
        try:
            (net / "served.json").write_text(json.dumps(_run(net, processes)))
        finally:
            for process in processes:
                process.kill()
                process.wait()
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            for path in sorted(net.rglob("*")):
                if path.is_file() and path.name != "key.pem":
                    entry = tarfile.TarInfo(os.fspath(path.relative_to(net)))
                    entry.size = path.stat().st_size
                    with path.open("rb") as file:
                        archive.addfile(entry, file)


if __name__ == "__main__":
    main()
