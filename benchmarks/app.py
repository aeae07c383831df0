"""What the library for applications costs: `python benchmarks/app.py [--keys N] [--transfers N] [--block N]`.

It runs in one process, without HTTP, except for the application that does nothing. Times are processor time,
which leaves out waiting for the disk. Replaying is timed over `--transfers` transfers of examples/ledger.py
and scaled to a million. Exits 1 below 5,000 updates a second, in blocks of `--block` or of 100, or if a
snapshot is not five times as fast.
"""

import argparse
import http.client
import random
import resource
import runpy
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from snowray.app import Block, State
from snowray.app.child import Child
from snowray.app.engine import Engine
from snowray.app.interface import Execute, Init
from snowray.app.snapshots import Restoring, write_snapshot
from snowray.app.store import Store

LEAST_UPDATES_PER_S, LEAST_SNAPSHOT_GAIN = 5000, 5
CHAIN = bytes(32)
LEDGER = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "ledger.py"))


class Nothing:
    def execute(self, state: State, transaction: bytes, block: Block) -> None:
        pass


class Updates:
    """Reads and writes each key in a transaction, in the ledger's format."""

    def execute(self, state: State, transaction: bytes, block: Block) -> None:
        for start in range(0, len(transaction), 32):
            key = transaction[start : start + 32]
            state[key] = (int.from_bytes(state.get(key, b"")) + (1 << 64)).to_bytes(16)


def account(number: int) -> bytes:
    return sha256(number.to_bytes(8)).digest()


def call(height: int, transactions: list[bytes]) -> Execute:
    return Execute(height, CHAIN.hex(), None, CHAIN.hex(), transactions)


def timed(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def execute(store: Store, application: object, blocks: Iterator[list[bytes]]) -> float:
    engine, seconds = Engine(application, store), 0.0
    for transactions in blocks:
        start = time.process_time()
        results = engine.execute(call(store.height + 1, transactions)).results
        seconds += time.process_time() - start
        if any(result.code for result in results):
            sys.exit("a transaction failed")
    return seconds + timed(store.settle)


def updates_per_s(store: Store, keys: int, size: int, count: int) -> float:
    def update() -> bytes:
        return account(random.randrange(keys)) + account(random.randrange(keys))

    blocks = max(1, count // size)
    return blocks * size / execute(store, Updates(), ([update() for _ in range(size)] for _ in range(blocks)))


def replay_s(store: Store, keys: int, size: int, count: int) -> float:
    """For a million transfers, each from an account of its own."""
    seconds, blocks = 0.0, max(1, count // size)
    for _ in range(blocks):
        senders = [Ed25519PrivateKey.generate() for _ in range(size)]
        execute(store, Updates(), iter([[key.public_key().public_bytes_raw() for key in senders]]))
        signed = [LEDGER["transfer"](key, CHAIN, account(random.randrange(keys)), 1, 0) for key in senders]
        seconds += execute(store, LEDGER["Ledger"](), iter([signed]))
    return seconds * 1e6 / (blocks * size)


def snapshot_s(store: Store, directory: Path) -> float:
    def restore() -> None:
        with (
            closing(Store(directory)) as new,
            closing(Restoring(new, store.height, store.state)) as restoring,
        ):
            while chunk := file.read(256 * 1024):
                restoring.feed(chunk)
            restoring.finish()

    with tempfile.TemporaryFile() as file:
        writing, size = timed(lambda: write_snapshot(store.path, file)), file.tell()
        file.seek(0)
        restoring = timed(restore)
    print(f"a snapshot of {size / 1e6:.0f} MB: {writing:.1f} s to write, and {restoring:.1f} s to restore")
    return writing + restoring


def nothing_ms(directory: Path, size: int, calls: int) -> float:
    """The child's processor time for one /execute, from a run with the calls less a run without."""

    def child_s(name: str, calls: int) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        with closing(Child(f"{__file__}:Nothing", directory / name)) as child:
            child.wait_until_ready()
            link = http.client.HTTPConnection("localhost")
            link.sock = socket.socket(socket.AF_UNIX)
            link.sock.connect(str(child.path))
            for height in range(calls + 1):
                body = call(height, [bytes(100)] * size) if height else Init(CHAIN.hex())
                link.request("POST", "/execute" if height else "/init", msgspec.json.encode(body))
                if b'"state"' not in link.getresponse().read():
                    sys.exit("a call failed")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return 1000 * (child_s(f"busy{size}", calls) - child_s(f"idle{size}", 0)) / calls


def megabytes() -> float:
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )


def main(keys: int, transfers: int, size: int, directory: Path) -> bool:
    for transactions, calls in ((1, 5000), (5000, 200)):
        cost = nothing_ms(directory, transactions, calls)
        print(f"/execute of {transactions} transactions that do nothing: {cost:.2f} ms")
    store = Store(directory / "state")
    Engine(LEDGER["Ledger"](), store).init(Init(CHAIN.hex()))
    for low, high in ((0, keys // 2), (keys // 2, keys)):
        spans = (range(start, min(high, start + 50_000)) for start in range(low, high, 50_000))
        execute(store, Updates(), (list(map(account, span)) for span in spans))
        print(
            f"{high} keys: {store.path.stat().st_size / 1e6:.0f} MB on disk, {megabytes():.0f} MB of memory"
        )
    rates = {block: updates_per_s(store, keys, block, transfers) for block in (size, 100)}
    for block, rate in rates.items():
        print(f"blocks of {block}: {rate:.0f} two-key updates a second")
    joining = snapshot_s(store, directory / "joined")
    replaying = replay_s(store, keys, size, transfers)
    print(f"a million transfers: {replaying:.0f} s, or {replaying / joining:.0f} times the snapshot")
    print(f"at most {megabytes():.0f} MB of memory")
    return min(rates.values()) >= LEAST_UPDATES_PER_S and replaying >= LEAST_SNAPSHOT_GAIN * joining


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=1_000_000)
    parser.add_argument("--transfers", type=int, default=30_000)
    parser.add_argument("--block", type=int, default=5000)
    arguments = parser.parse_args()
    random.seed(1)
    with tempfile.TemporaryDirectory() as scratch:
        passed = main(arguments.keys, arguments.transfers, arguments.block, Path(scratch))
    sys.exit(0 if passed else 1)
