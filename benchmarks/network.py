"""The validator network beside etcd, on this machine: python benchmarks/network.py [--only PART ...]

Both run as five processes on loopback, sync to the same disk, and get 100-byte values through HTTP and
JSON from the same client code. etcd tolerates only crashes, and has no TLS here. Needs Linux.
"""

import argparse
import asyncio
import os
import random
import shutil
import statistics
import sys
import time
from collections import Counter

import aiohttp
from network_systems import BATCH, RELEASE, Snowray, etcd, snowray

from snowray import wan as simulated

VALUE_BYTES = 100
BATCHES_IN_FLIGHT = 10
START_S = 300


async def send(session, system, url, count, query=""):
    """Seconds until these new values are acknowledged."""
    noise = os.urandom(VALUE_BYTES * count)
    path, body = system.request([noise[at : at + VALUE_BYTES] for at in range(0, len(noise), VALUE_BYTES)])
    began = time.perf_counter()
    async with session.post(url + path + query, data=body) as response:
        await response.read()
        response.raise_for_status()
    return time.perf_counter() - began


async def statuses(session, system):
    return [await (await session.get(url + "/status")).json() for url in system.urls]


async def warm_up(session, system):
    """Until every node has all of its links, and has acknowledged a value."""
    deadline = time.monotonic() + START_S
    while time.monotonic() < deadline:
        try:
            peers = await statuses(session, system) if isinstance(system, Snowray) else []
            if all(status["peers"] == len(system.urls) - 1 for status in peers):
                return [await send(session, system, url, 1) for url in system.urls[:10]]
        except aiohttp.ClientError:
            pass
        await asyncio.sleep(0.2)
    sys.exit("the network did not start")


async def light_load(system, requests):
    """One at a time, to each node in turn, after a random pause. Milliseconds, and the processor's."""
    async with aiohttp.ClientSession() as session:
        await warm_up(session, system)
        took, used_s = [], system.cpu_s()
        for i in range(requests):
            await asyncio.sleep(random.uniform(0.02, 0.12))
            took.append(1000 * await send(session, system, system.urls[i % len(system.urls)], 1))
    return took, 1000 * (system.cpu_s() - used_s) / requests


async def heavy_load(system, *, seconds=float("inf"), values=float("inf")):
    """Acknowledged values a second, the median milliseconds for a batch, and processor µs for a value."""
    async with aiohttp.ClientSession() as session:
        await warm_up(session, system)
        began, used_s, took = time.perf_counter(), system.cpu_s(), []

        async def client(url):
            while time.perf_counter() - began < seconds and BATCH * (len(took) + BATCHES_IN_FLIGHT) <= values:
                took.append(await send(session, system, url, BATCH))

        await asyncio.gather(*(client(system.urls[i % len(system.urls)]) for i in range(BATCHES_IN_FLIGHT)))
    count = BATCH * len(took)
    rate = count / (time.perf_counter() - began)
    return rate, 1000 * statistics.median(took), 1e6 * (system.cpu_s() - used_s) / count


async def flood(system, seconds):
    """Batches that do not wait, as fast as they are answered. Final values a second, and HTTP's statuses."""
    answers = Counter()
    async with aiohttp.ClientSession() as session:
        await warm_up(session, system)

        async def client(url):
            while True:
                try:
                    await send(session, system, url, BATCH, "?wait=false")
                    answers["taken"] += 1
                except aiohttp.ClientResponseError as error:
                    answers[error.status] += 1
                    await asyncio.sleep(0.05)

        async def landed():
            lines = (await (await session.get(system.urls[0] + "/metrics")).text()).splitlines()
            (line,) = (one for one in lines if one.startswith("snowray_final_transactions_total"))
            return float(line.split()[1]), time.perf_counter()

        clients = [asyncio.create_task(client(url)) for url in 2 * system.urls]
        while not answers[429] and not any(task.done() for task in clients):
            await asyncio.sleep(0.1)
        before, began = await landed()
        await asyncio.sleep(seconds)
        after, ended = await landed()
        for task in clients:
            task.cancel()
    return (after - before) / (ended - began), dict(answers)


def say(name, text):
    print(f"{name:<38}{text}   [load average {os.getloadavg()[0]:.1f}]", flush=True)


def measure_latency(name, system, requests):
    took, cpu_ms = asyncio.run(light_load(system, requests))
    median, tail = statistics.median(took), statistics.quantiles(took, n=20, method="inclusive")[-1]
    say(name, f"median {median:.1f} ms, 95th percentile {tail:.1f} ms, {cpu_ms:.1f} ms of processor each")
    return median


def measure_throughput(name, system, seconds):
    rate, batch_ms, cpu_us = asyncio.run(heavy_load(system, seconds=seconds))
    say(name, f"{rate:,.0f} a second, median {batch_ms:.0f} ms a batch, {cpu_us:.0f} µs of processor each")
    return rate


def has_etcd():
    if shutil.which("etcd") is None:
        print("etcd is not installed (apt-get install etcd-server), so there is no ratio")
    return shutil.which("etcd") is not None


def latency(options):
    """Five nodes, and then four of them, beside etcd's five."""
    with snowray(5) as system:
        whole = measure_latency("snowray, 5 validators", system, options.requests)
        used_s = system.cpu_s()
        time.sleep(4)
        say("snowray, idle", f"{(system.cpu_s() - used_s) / 4 / 5:.2%} of a core for each validator")
        system.kill_one()
        short = measure_latency("snowray, one of 5 down", system, options.requests)
    if has_etcd():
        with etcd(5) as system:
            theirs = measure_latency("etcd, 5 nodes", system, options.requests)
        say("latency over etcd's", f"{whole / theirs:.1f} times, and {short / theirs:.1f} with one down")


def throughput(options):
    with snowray(5) as system:
        ours = measure_throughput(f"snowray, batches of {BATCH}", system, options.seconds)
    if has_etcd():
        with etcd(5) as system:
            theirs = measure_throughput(f"etcd, batches of {BATCH}", system, options.seconds)
        say("throughput over etcd's", f"{ours / theirs:.2f} times")


def overload(options):
    with snowray(5) as system:
        usual = measure_throughput("snowray, clients that wait", system, options.seconds)
        rate, answers = asyncio.run(flood(system, options.seconds))
        say(
            "snowray, with full pools",
            f"{rate:,.0f} a second, {rate / usual:.2f} of that. Batches: {answers}",
        )


def growth(options):
    """One chain, in tenths, with a restart before and after."""
    with snowray(5) as system:
        asyncio.run(light_load(system, 1))
        early = system.restart(0)
        tenths = [
            (*asyncio.run(heavy_load(system, values=options.transactions / 10)), system.resident_mb())
            for _ in range(10)
        ]
        late = system.restart(0)
    rates, _, cpu_us, sizes = zip(*tenths, strict=True)
    say(f"tenths of {options.transactions:,}, a second", " ".join(f"{rate:,.0f}" for rate in rates))
    say("µs of processor for each", " ".join(f"{one:.0f}" for one in cpu_us))
    say("largest resident set after each, MB", " ".join(f"{size:.0f}" for size in sizes))
    say("the last tenth over the first", f"{rates[-1] / rates[0]:.2f}")
    for name, (seconds, cpu_s) in (("start-up before", early), ("start-up after", late)):
        say(name, f"{seconds:.2f} s, {cpu_s:.2f} s of processor")


def twenty(options):
    with snowray(20) as system:
        ours = measure_latency("snowray, 20 validators", system, options.requests // 2)
    with snowray(20, released=True) as system:
        released = measure_latency(f"commit {RELEASE}, 20 validators", system, options.requests // 2)
    say("latency over that commit's", f"{ours / released:.2f}")


def sampling(options):
    with snowray(40, "--sampling") as system:
        measure_latency("snowray, 40 validators, sampling", system, options.requests // 2)


async def from_proposal(system, heights):
    """Each value goes to every node at once. So its proposer has it at once, and each node reports on it."""

    async def receipt_ms(session, url, value, began):
        async with session.post(url + "/tx", data=value) as response:
            response.raise_for_status()
        return 1000 * (time.perf_counter() - began)

    async with aiohttp.ClientSession() as session:
        await warm_up(session, system)
        took = []
        for _ in range(heights):
            await asyncio.sleep(random.uniform(0.1, 0.2))
            value, began = os.urandom(VALUE_BYTES), time.perf_counter()
            took += await asyncio.gather(*(receipt_ms(session, url, value, began) for url in system.urls))
    return statistics.median(took)


def wan(options):
    """Real validators behind links with a 50 ms round trip, beside the simulator's figure for them.

    The simulator's `handle` is the processor time that a real validator spent, for each message of a height.
    """
    for count, sampled in ((5, False), (10, True)):
        name = f"{count} validators, {'sampling' if sampled else 'censuses'}, 50 ms"
        with snowray(count, *["--sampling"] * sampled, round_trip_s=0.05) as system:
            _, cpu_ms = asyncio.run(light_load(system, options.requests // 4))
            real = asyncio.run(from_proposal(system, options.requests // 4))
        say(name, f"median {real:.0f} ms from the proposal")
        network = {"validators": count, "round_trip": 50, "sampling": sampled, "heights": 20}
        default = simulated(**network).results[0]
        measured = round(cpu_ms / count / default.messages, 2)
        slowed = simulated(**network, handle=measured).results[0]
        for handle, model in ((0, default.median_ms), (measured, slowed.median_ms)):
            say(
                f"wan, with --handle {handle}", f"median {model:.0f} ms, which is {model / real - 1:+.0%} off"
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (latency, throughput, overload, growth, twenty, sampling, wan)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    parser.add_argument("--seconds", type=float, default=10, help="the length of one run at full load")
    parser.add_argument("--requests", type=int, default=100, help="how many to time, one at a time")
    parser.add_argument("--transactions", type=int, default=2_000_000, help="the length of the long run")
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](arguments)
