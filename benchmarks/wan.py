"""The targets of ray-async, and the speed of `snowray wan`: python benchmarks/wan.py [MAINNET_STAKES]

The rows about mainnet need a file of its stakes. Each run is a process of its own. `--only WORD` picks rows.
"""

import argparse
import heapq
import json
import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

from snowray.protocol.messages import Reply, Stance, decode, encode

SHARED_STAKES = Path(__file__).parents[2] / "shared/data/stakes/avalanche-mainnet-2026-05-02.json"
PAPER = ("--validators", 1000, "--round-trip", 50)


@cache
def bare_rate(count=300_000):
    """Messages a second that are only encoded, queued and decoded, with no validator."""
    best = 0
    for _ in range(3):
        queue, start = [], time.process_time()
        for number in range(count):
            heapq.heappush(queue, (number, encode(Reply(1, bytes(16), Stance.LEANING, bytes(32)))))
            if len(queue) > 1000:
                decode(heapq.heappop(queue)[1])
        best = max(best, count / (time.process_time() - start))
    return best


@cache
def wan(rule, *flags):
    command = [sys.executable, "-m", "snowray", "wan", "--json", "--rule", rule, *map(str, flags)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} exited with {process.returncode}")
    found = json.loads(output)
    (result,) = found["results"]
    honest = found["conditions"]["validators"] * (1 - result["faulty_stake"])
    sent = result["messages"] * honest * result["heights"] * result["trials"]
    seconds = usage.ru_utime + usage.ru_stime
    result["speed"] = sent / seconds
    result["megabytes"] = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    result["slot"] = found["conditions"]["slot"]
    print(
        f"  {rule:10} median {result['median_ms']} ms, p99 {result['p99_ms']} ms, {result['messages']:,.0f} "
        f"messages, {result['bytes']:,.0f} bytes, {result['transactions_per_second']} transactions/s, "
        f"{result['undecided']} undecided ({seconds:.0f} s, {result['megabytes']:,.0f} MB)",
        flush=True,
    )
    return result


def both(*flags):
    return wan("ray-async", *flags), wan("snowflake", *flags)


def target(name, value, limit, *, least=False):
    met = value is not None and (value >= limit if least else value <= limit)
    shown = "undecided" if value is None else f"{value:,.2f}"
    print(f"  {'met' if met else 'MISSED':6} {name}: {shown}, at {'least' if least else 'most'} {limit:,}")


def ratio(ray, snowflake, field):
    return ray[field] / snowflake[field] if ray[field] and snowflake[field] else None


def paper(_):
    """1,000 equal validators, 50 ms round trips"""
    ray, _ = both(*PAPER)
    target("median, ms", ray["median_ms"], 200)
    target("messages", ray["messages"], 1600)
    target("simulated messages a second", ray["speed"], 50_000, least=True)
    target("memory, MB", ray["megabytes"], 2000)
    print(f"  Its speed is {ray['speed'] / bare_rate():.2f} of a bare queue's, {bare_rate():,.0f} a second.")


def throughput(_):
    """The same, blocks of 5,000 transactions of 100 bytes, 1 Gbit/s, three heights"""
    ray, _ = both(*PAPER, "--transactions", 5000, "--bandwidth", 1000, "--heights", 3)
    target("transactions a second", ray["transactions_per_second"], 4200, least=True)


def mainnet(stakes):
    """Mainnet's stakes, ten regions"""
    ray, snowflake = both("--validators", stakes)
    target("median over Snowflake's", ratio(ray, snowflake, "median_ms"), 0.75)
    target("messages over Snowflake's", ratio(ray, snowflake, "messages"), 1)


def mainnet_10(stakes):
    """Mainnet's stakes, ten regions, 10% offline"""
    ray, snowflake = both("--validators", stakes, "--faulty", 0.1)
    target("median over Snowflake's", ratio(ray, snowflake, "median_ms"), 0.75)
    target("messages over Snowflake's", ratio(ray, snowflake, "messages"), 1.5)


def mainnet_20(stakes):
    """Mainnet's stakes, ten regions, 20% offline"""
    ray, _ = both("--validators", stakes, "--faulty", 0.2)
    target("median, ms", ray["median_ms"], 1300)


def balancer(_):
    """200 equal validators, ten regions, a balancer with 20%, twenty trials"""
    ray = wan("ray-async", "--validators", 200, "--adversary", "balancer", "--faulty", 0.2, "--trials", 20)
    target("undecided or forked trials", ray["undecided"] + ray["forks"], 0)
    target("slots until the last is final", ray["slowest_ms"] and ray["slowest_ms"] / ray["slot"], 10)


def large(_):
    """5,000 equal validators, 50 ms round trips"""
    thousand, ray = wan("ray-async", *PAPER), wan("ray-async", "--validators", 5000, "--round-trip", 50)
    target("messages over those of 1,000", ratio(ray, thousand, "messages"), 1.4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stakes", nargs="?", type=Path, default=SHARED_STAKES)
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    for row in (paper, throughput, mainnet, mainnet_10, mainnet_20, balancer, large):
        if arguments.only in row.__name__:
            print(row.__doc__, flush=True)
            if row.__name__.startswith("mainnet") and not arguments.stakes.is_file():
                print("  skipped: give a file of mainnet's stakes")
            else:
                row(arguments.stakes)
