"""What a node's store costs: `python benchmarks/store.py [--transactions N] [--block N]`.

It does what a node does for each block: two lookups of every id, a save of the hold, and a save of the final
block. It never gives the store idle time. Times are processor time, beside that of hashing the same blocks.
Throughput is that of the last tenth over that of the first, each in units of its own hashing time, so that
other load cancels out. It is also given for the last three tenths, which include a large merge.
Exits 1 if the throughput of storing and hashing is under 0.85, or if memory or start-up grows with the chain
by more than the index's filters account for.
"""

import argparse
import os
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from snowray.node.founding import equal_stakes, found_local
from snowray.node.home import Home, open_home
from snowray.protocol.chain.digests import Hashed, hash_block
from snowray.protocol.chain.merkle import History
from snowray.protocol.storage import Final, Save, Undecided
from snowray.protocol.wire.messages import Block

BATCH, TRANSACTION_BYTES = 500, 100
MOST_MEMORY_GROWTH, MOST_START_GROWTH = 1.5, 3
LEAST_THROUGHPUT = 0.85
FILTER_BYTES = 2
"""For each id. A merge has the old filters and the new one at once."""


class Chain:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.history = History(home.store.tip()[0], home.store.subtrees)
        self.hashing = self.storing = self.longest = 0.0

    def block(self, size: int) -> Hashed:
        (height, parent), committee = self.home.store.tip(), self.home.charter.committee
        transactions = tuple(os.urandom(TRANSACTION_BYTES) for _ in range(size))
        block = Block(height + 1, parent, committee.keys[0], self.history.root, transactions, bytes(64))
        start = time.process_time()
        hashed = hash_block(committee.terms.chain, block)
        self.hashing += time.process_time() - start
        return hashed

    def decide(self, hashed: Hashed) -> None:
        store, start = self.home.store, time.process_time()
        for first in range(0, len(hashed.ids), BATCH):
            store.locate(hashed.ids[first : first + BATCH])
        store.locate(hashed.ids)
        store.save(Save(undecided=Undecided(hashed.block.height, hold=hashed)))
        store.save(Save([Final(hashed, self.history.append(hashed.hash))]))
        spent = time.process_time() - start
        self.storing, self.longest = self.storing + spent, max(self.longest, spent)


def start_ms(path: Path) -> float:
    start = time.process_time()
    with open_home(path):
        return 1000 * (time.process_time() - start)


def tenth(path: Path, blocks: int, size: int) -> tuple[float, ...]:
    with open_home(path) as home:
        chain = Chain(home)
        for _ in range(blocks):
            chain.decide(chain.block(size))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    each = 1e6 / blocks / size
    return chain.storing * each, chain.hashing * each, 1000 * chain.longest, peak / 1e6, start_ms(path)


def small_heights(path: Path) -> None:
    """Heights of one transaction, beside two bare writes and syncs on the same disk."""
    heights, syncs = [], []
    with open_home(path) as home, (path / "scratch").open("wb", buffering=0) as file:
        chain = Chain(home)
        for _ in range(2000):
            hashed, start = chain.block(1), time.perf_counter()
            chain.decide(hashed)
            middle = time.perf_counter()
            for _ in range(2):
                os.pwrite(file.fileno(), hashed.hash, 0)
                os.fsync(file.fileno())
            heights.append(middle - start)
            syncs.append(time.perf_counter() - middle)
    height, sync = 1000 * statistics.median(heights), 1000 * statistics.median(syncs)
    print(f"A height of one transaction takes {height:.2f} ms, {height / sync:.1f} times two bare syncs,")
    print(f"and {1000 * chain.storing / len(heights):.2f} ms of processor time.")


def keeps_up(rows: list[tuple[float, ...]], transactions: int) -> bool:
    storing, hashing, _, megabytes, starts = zip(*rows, strict=True)
    first, last, late = (
        sum(storing[part]) / sum(hashing[part]) for part in (slice(1), slice(9, 10), slice(7, 10))
    )
    throughput = (first + 1) / (last + 1)
    for name, cost in (("tenth", last), ("three tenths", late)):
        both = (first + 1) / (cost + 1)
        print(f"The last {name}: {both:.2f} of the first throughput, or {first / cost:.2f} without hashing.")
    filters_mb = FILTER_BYTES * transactions / 1e6
    # Reading a megabyte of filter, and checking its sum, takes about a millisecond.
    return (
        throughput >= LEAST_THROUGHPUT
        and megabytes[-1] <= max(MOST_MEMORY_GROWTH * megabytes[0], megabytes[0] + 2 * filters_mb)
        and starts[-1] <= max(MOST_START_GROWTH * max(starts[:3]), max(starts[:3]) + filters_mb)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transactions", type=int, default=2_000_000)
    parser.add_argument("--block", type=int, default=5000, help="transactions in a block")
    options = parser.parse_args()
    blocks = max(options.transactions // options.block // 10, 1)
    with tempfile.TemporaryDirectory() as directory:
        found_local(Path(directory), equal_stakes(1), 7700)
        path = Path(directory) / "node-0"
        print("Transactions  Store µs  Hashing µs  Longest height ms  Peak MB  Start ms")
        rows = []
        for number in range(1, 11):
            rows.append(tenth(path, blocks, options.block))
            line = "{:12,}  {:8.2f}  {:10.2f}  {:17.1f}  {:7.0f}  {:8.1f}"
            print(line.format(number * blocks * options.block, *rows[-1]), flush=True)
        stored = sum(file.stat().st_size for file in path.rglob("*"))
        print(f"The disk has {stored / (10 * blocks * options.block):.0f} bytes for each transaction.")
        small_heights(path)
    return 0 if keeps_up(rows, 10 * blocks * options.block) else 1


if __name__ == "__main__":
    sys.exit(main())
