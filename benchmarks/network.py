"""The validator network beside etcd, on this machine: python benchmarks/network.py [--only PART ...]

Both run as processes on loopback, sync to the same disk, and get 100-byte values through HTTP and JSON from
the same client code. etcd tolerates only crashes, and has no TLS here. So that a change of machine is not
taken for a change of speed, the last release runs too, and "the floor" is network_floor.py.
Needs Linux, and this repository's history.
"""

import argparse
import asyncio
import os
import shutil
import signal
import statistics
import time
from functools import partial

from network_loads import STEADY_RATE, flood, from_proposal, heavy_load, light_load, pauses
from network_systems import BATCH, RELEASE, etcd, floor, snowray

from snowray import wan as simulated

PAUSE_TRIAL_S = 4
FIRST_VALUES = 30_000
"""Sent before latency is timed, so that logs have their full size. A growing file is slower to sync."""


def say(name, text):
    print(f"{name:<44}{text}   [load average {os.getloadavg()[0]:.1f}]", flush=True)


def rivals():
    """How to start each system, by name. This tree's is first."""
    found = {"snowray": snowray, RELEASE: partial(snowray, released=True)}
    if shutil.which("etcd") is None:
        print("etcd is not installed (apt-get install etcd-server), so it is left out")
        return found
    return found | {"etcd": etcd}


def say_ratios(what, figures):
    for name in list(figures)[1:]:
        say(f"{what}, over {name}'s", f"{figures['snowray'] / figures[name]:.2f} times")


def measure_latency(name, system, requests):
    took, cpu_ms = asyncio.run(light_load(system, requests))
    median, tail = statistics.median(took), statistics.quantiles(took, n=20, method="inclusive")[-1]
    say(name, f"median {median:.1f} ms, 95th percentile {tail:.1f} ms, {cpu_ms:.1f} ms of processor each")
    return median


def measure_throughput(name, system, seconds):
    rate, batch_ms, cpu_us = asyncio.run(heavy_load(system, seconds=seconds))
    say(name, f"{rate:,.0f} a second, median {batch_ms:.0f} ms a batch, {cpu_us:.0f} µs of processor each")
    return rate


def latency(options):
    """Five nodes, and then four of them. The one that goes down is not etcd's leader."""
    whole, short = {}, {}
    for name, start in rivals().items():
        with start(5) as system:
            asyncio.run(heavy_load(system, values=FIRST_VALUES))
            whole[name] = measure_latency(f"{name}, 5 nodes", system, options.requests)
            used_s = system.cpu_s()
            time.sleep(2)
            say(f"{name}, idle", f"{(system.cpu_s() - used_s) / 2 / 5:.2%} of a core for each node")
            system.kill_one()
            short[name] = measure_latency(f"{name}, one of 5 down", system, options.requests)
    with floor(5) as system:
        whole["the floor"] = measure_latency("the floor, 5 nodes", system, options.requests)
    say_ratios("latency", whole)
    say_ratios("latency with one down", short)


def throughput(options):
    rates = {}
    for name, start in rivals().items():
        with start(5) as system:
            rates[name] = measure_throughput(f"{name}, batches of {BATCH}", system, options.seconds)
    say_ratios("throughput", rates)


def twenty(options):
    medians = {}
    for name, released in (("snowray", False), (RELEASE, True)):
        with snowray(20, released=released) as system:
            asyncio.run(heavy_load(system, values=FIRST_VALUES))
            medians[name] = measure_latency(f"{name}, 20 validators", system, options.requests // 2)
    with floor(20) as system:
        medians["the floor"] = measure_latency("the floor, 20 nodes", system, options.requests // 2)
    say_ratios("latency at 20", medians)


def failover(options):
    """Four nodes under a steady load, of which the next proposer, or etcd's leader, is killed or frozen.

    The trials take turns to stop the proposer of the height after the last receipt, which is at work on its
    block, and that of the height after, which has been sent transactions.
    """
    print(f"{STEADY_RATE} values a second, for {PAUSE_TRIAL_S} s after each signal")
    for name, start in rivals().items():
        with start(4) as system:
            for verb, number in (("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)):
                trials = []
                for trial in range(1 if name == RELEASE else options.trials):
                    stop = partial(system.signal, number=number)
                    trials.append(asyncio.run(pauses(system, stop, PAUSE_TRIAL_S, 1 + trial % 2)))
                    system.revive()
                say(f"{name}, the leader of 4 {verb}", describe_pauses(trials))
            if name == "snowray":
                say("snowray, one slot", f"{system.committee.terms.slot / 1000:.0f} ms")


def describe_pauses(trials):
    """A pause that came again at each of the stopped node's turns would be the second longest too."""
    if any(gaps[-1] > PAUSE_TRIAL_S / 2 for gaps in trials):
        return "it had not gone on when the trial ended"
    longest, second = zip(*(sorted(gaps, reverse=True)[:2] for gaps in trials), strict=True)
    each = " ".join(f"{1000 * gap:.0f}" for gap in longest)
    return (
        f"longest pause {1000 * max(longest):.0f} ms ({each}), and no other over {1000 * max(second):.0f} ms"
    )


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


def hundred(options):
    """It needs about 9 GB of memory."""
    began = time.perf_counter()
    with snowray(100) as system:
        asyncio.run(light_load(system, 1))
        say("100 validators, linked and warm after", f"{time.perf_counter() - began:.0f} s")
        measure_latency("snowray, 100 validators", system, options.requests // 5)
        measure_throughput(f"the same, batches of {BATCH}", system, options.seconds)
        system.kill_one()
        measure_latency("the same, one down", system, options.requests // 10)
        say("largest resident set", f"{system.resident_mb():.0f} MB")


def wan(options):
    """Real validators behind links with a 50 ms round trip, beside the simulator's figure for them.

    The simulator's `handle` is the processor time that a real validator spent, for each message of a height.
    """
    for count in (5, 10):
        with snowray(count, round_trip_s=0.05) as system:
            _, cpu_ms = asyncio.run(light_load(system, options.requests // 4))
            real = asyncio.run(from_proposal(system, options.requests // 4))
        say(f"{count} validators, 50 ms", f"median {real:.0f} ms from the proposal")
        network = {"validators": count, "round_trip": 50, "rule": "ray-bft", "heights": 20}
        default = simulated(**network).results[0]
        measured = round(cpu_ms / count / default.messages, 2)
        slowed = simulated(**network, handle=measured).results[0]
        for handle, model in ((0, default.median_ms), (measured, slowed.median_ms)):
            say(
                f"wan, with --handle {handle}", f"median {model:.0f} ms, which is {model / real - 1:+.0%} off"
            )


if __name__ == "__main__":
    every = (latency, throughput, twenty, failover, overload, wan, growth, hundred)
    parts = {part.__name__: part for part in every}
    usual = list(parts)[:-2]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", choices=parts, nargs="+", default=usual, help="the last two run only if named"
    )
    parser.add_argument("--seconds", type=float, default=10, help="the length of one run at full load")
    parser.add_argument("--requests", type=int, default=150, help="how many to time, one at a time")
    parser.add_argument("--trials", type=int, default=4, help="how often to kill a leader, and to freeze one")
    parser.add_argument(
        "--transactions", type=int, default=20_000_000, help="the length of the part `growth`"
    )
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](arguments)
