"""Prints the two tables of figures in docs/wan.md: python benchmarks/wan.py [MAINNET_STAKES] [--only WORD]

The rows about mainnet need a file of its stakes. Each run is a process of its own.
"""

import argparse
import heapq
import json
import sys
import time
from functools import cache
from pathlib import Path

from measure import measure

from snowray.design.wan.words import duration
from snowray.protocol.agreement.ray_async.messages import Reply, Stance
from snowray.protocol.wire.codec import decode
from snowray.protocol.wire.messages import encode
from snowray.render.numbers import down, up

MAINNET_STAKES = Path(__file__).parents[2] / "shared/data/stakes/avalanche-mainnet-2026-05-02.json"
PAPER = ("--validators", 1000, "--round-trip", 50)
LARGE = ("--validators", 5000, "--round-trip", 50)


@cache
def wan(rule, *flags):
    run = measure("-m", "snowray", "wan", "--json", "--rule", rule, *flags, head=-1)
    found = json.loads(run.head)
    (result,) = found["results"]
    return result | {"conditions": found["conditions"], "run": run}


def both(*flags):
    return wan("ray-async", *flags), wan("snowflake", *flags)


def target(text, value, limit, *, least=False):
    """`text` has a place for the value, which is rounded against us, and one for the limit."""
    met = value is not None and (value >= limit if least else value <= limit)
    shown = "undecided" if value is None else down(value) if least else up(value)
    return text.format(shown, f"at {'least' if least else 'most'} {limit:,}{'' if met else ', **missed**'}")


def ratio(ray, other, field):
    return ray[field] / other[field] if ray[field] and other[field] else None


def against_snowflake(flags, most_messages):
    ray, snowflake = both(*flags)
    targets = [
        target("{} of Snowflake's time ({})", ratio(ray, snowflake, "median_ms"), 0.75),
        target("{} of its messages ({})", ratio(ray, snowflake, "messages"), most_messages),
    ]
    return ray, snowflake, targets


def paper(_):
    """1,000 equal validators, 50 ms round trips"""
    ray, snowflake = both(*PAPER)
    targets = [
        target("{} ms ({})", ray["median_ms"], 200),
        target("{} messages ({})", round(ray["messages"]), 1600),
    ]
    return ray, snowflake, targets


def throughput(_):
    """The same, three blocks of 5,000 transactions of 100 bytes, 1 Gbit/s"""
    ray, snowflake = both(*PAPER, "--transactions", 5000, "--bandwidth", 1000, "--heights", 3)
    rate = ray["transactions_per_second"]
    return ray, snowflake, [target("{} transactions a second ({})", rate, 4200, least=True)]


def mainnet(stakes):
    """Mainnet's stakes, ten regions"""
    return against_snowflake(("--validators", stakes), 1)


def mainnet_10(stakes):
    """The same, 10% offline"""
    return against_snowflake(("--validators", stakes, "--faulty", 0.1), 1.5)


def mainnet_20(stakes):
    """The same, 20% offline"""
    ray, snowflake = both("--validators", stakes, "--faulty", 0.2)
    return ray, snowflake, [target("{} ms ({})", ray["median_ms"], 1300)]


def balancer(_):
    """200 equal validators, ten regions, a balancer with 20%, 20 trials"""
    ray = wan("ray-async", "--validators", 200, "--adversary", "balancer", "--faulty", 0.2, "--trials", 20)
    slots = None if ray["forks"] or ray["undecided"] else ray["slowest_ms"] / ray["conditions"]["slot"]
    return ray, None, [target("Every trial decided within {} slots ({})", slots, 10)]


def large(_):
    """5,000 equal validators, 50 ms round trips"""
    thousand, ray = wan("ray-async", *PAPER), wan("ray-async", *LARGE)
    return ray, None, [target("{} times the messages of 1,000 ({})", ratio(ray, thousand, "messages"), 1.4)]


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(*columns):
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_targets(rows, stakes):
    print_head("Network", "`ray-async`", "Its messages", "`snowflake`", "Its messages", "Result (target)")
    for row in rows:
        *results, targets = row(stakes)
        cells = [
            (duration(one["median_ms"]), f"{one['messages']:,.0f}") if one else ("Not run", "")
            for one in results
        ]
        print_row(row.__doc__, *cells[0], *cells[1], "; ".join(targets))


def bare_rate(count=300_000):
    """Messages a second that are only encoded, queued and decoded, with no validator."""
    queue, start = [], time.process_time()
    for number in range(count):
        heapq.heappush(queue, (number, encode(Reply(1, bytes(16), Stance.LEANING, bytes(32)))))
        if len(queue) > 1000:
            decode(heapq.heappop(queue)[1])
    return count / (time.process_time() - start)


def print_speed(rows):
    bare = max(bare_rate() for _ in range(3))
    print_head("Validators", "Processor time", "Messages a second", "Share of a bare queue's", "Peak memory")
    for row, flags in ((paper, PAPER), (large, LARGE)):
        if row in rows:
            ray = wan("ray-async", *flags)
            count, run = ray["conditions"]["validators"], ray["run"]
            speed, memory = count * ray["messages"] / run.seconds, round(run.megabytes)
            print_row(
                f"{count:,}",
                f"{run.seconds:.0f} s",
                target("{} ({})", speed, 50_000, least=True) if row is paper else down(speed),
                down(speed / bare),
                target("{} MB ({})", memory, 2000) if row is paper else f"{up(memory)} MB",
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stakes", nargs="?", type=Path, default=MAINNET_STAKES)
    parser.add_argument("--only", default="", help="play the rows whose function has this in its name")
    arguments = parser.parse_args()
    every = (paper, throughput, mainnet, mainnet_10, mainnet_20, balancer, large)
    chosen = [row for row in every if arguments.only in row.__name__]
    if not arguments.stakes.is_file():
        print("Give a file of mainnet's stakes to add its rows.", file=sys.stderr)
        chosen = [row for row in chosen if not row.__name__.startswith("mainnet")]
    print_targets(chosen, arguments.stakes)
    if {paper, large} & set(chosen):
        print()
        print_speed(chosen)
