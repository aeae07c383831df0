"""Prints wan's figures: python benchmarks/wan.py [MAINNET_STAKES] [--only WORD]

They stand in docs/design/wan.md and docs/reference/performance.md.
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
from snowray.protocol.agreement.ray_bft.messages import Answer, Vote
from snowray.protocol.wire.codec import decode
from snowray.protocol.wire.messages import encode
from snowray.render.numbers import down, up

MAINNET_STAKES = Path(__file__).parents[2] / "shared/data/stakes/avalanche-mainnet-2026-05-02.json"
RULES = BFT, SAMPLING, ASYNC, STOCK, TUNED = (
    *("ray-bft", "ray-bft --sampling", "ray-async"),
    *("snowflake", "snowflake-tuned"),
)
NO_SAMPLING = (BFT, ASYNC, STOCK, TUNED)
PAPER = "--validators 1000 --round-trip 50"
LARGE = "--validators 5000 --round-trip 50"
BLOCKS = "--transactions 5000 --bandwidth 1000 --heights 3"
THIRD = "--validators 100 --faulty 0.33"

ROWS = {
    "paper": ("1,000 equal validators, 50 ms round trips", PAPER, RULES),
    "handling": ("The same, `--handle 0.1 --sync 5`", f"{PAPER} --handle 0.1 --sync 5", RULES),
    "blocks": (f"1,000 equal, 50 ms, `{BLOCKS}`", f"{PAPER} {BLOCKS}", (BFT,)),
    "large": ("5,000 equal, 50 ms round trips", LARGE, (SAMPLING,)),
    "mainnet": ("Mainnet, ten regions", "", NO_SAMPLING),
    "mainnet-handling": ("The same, `--handle 0.3 --sync 5`", "--handle 0.3 --sync 5", NO_SAMPLING),
    "mainnet-10": ("Mainnet, 10% offline", "--faulty 0.1", NO_SAMPLING),
    "mainnet-30": (
        "Mainnet, 30% offline, `--time-limit 2000`",
        "--faulty 0.3 --time-limit 2000",
        NO_SAMPLING,
    ),
    "third-loss": (
        "100 equal, ten regions, 33% offline, 1% loss, five heights",
        f"{THIRD} --loss 0.01 --heights 5",
        NO_SAMPLING,
    ),
    **{
        f"third-{name}": (
            f"100 equal, ten regions, `{name}` with 33%, 20 trials",
            f"{THIRD} --adversary {name} --trials 20",
            (BFT,),
        )
        for name in ("silent", "equivocator", "balancer", "splitter")
    },
}


@cache
def wan(rule, *flags):
    run = measure("-m", "snowray", "wan", "--json", "--rule", *rule.split(), *flags, head=-1)
    found = json.loads(run.head)
    (result,) = found["results"]
    return result | {"conditions": found["conditions"], "run": run}


def cell(result):
    """Forks and stalls are never left out."""
    if result["median_ms"] is None and not result["forks"]:
        return "Stalls"
    said = [duration(result["median_ms"]), f"{result['messages']:,.0f}"]
    said += [f"{result[count]} {count}" for count in ("forks", "undecided") if result[count]]
    if result["submission_median_ms"] > 1.5 * result["median_ms"]:
        said.append(f"{duration(result['submission_median_ms'])} from submission")
    if result["conditions"]["bandwidth"]:
        said.append(f"{down(result['transactions_per_second'])} transactions a second")
    return "; ".join(said)


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(*columns):
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_rows(names, stakes):
    print_head("Network", *(f"`{rule}`" for rule in RULES))
    for name in names:
        network, flags, rules = ROWS[name]
        flags = [*flags.split(), *(["--validators", stakes] if name.startswith("mainnet") else [])]
        print_row(network, *(cell(wan(rule, *flags)) if rule in rules else "" for rule in RULES))


def bare_rate(count=300_000):
    """Messages a second that are only encoded, queued and decoded, with no validator."""
    queue, start = [], time.process_time()
    for number in range(count):
        heapq.heappush(queue, (number, encode(Answer(1, 0, Vote(0, bytes(32))))))
        if len(queue) > 1000:
            decode(heapq.heappop(queue)[1])
    return count / (time.process_time() - start)


def print_speed(runs):
    bare = max(bare_rate() for _ in range(3))
    print_head("Run", "Processor time", "Messages a second", "Share of a bare queue's", "Peak memory")
    for rule, flags in runs:
        result = wan(rule, *flags.split())
        count, run = result["conditions"]["validators"], result["run"]
        speed = count * result["messages"] / run.seconds
        figures = (f"{run.seconds:.0f} s", down(speed), down(speed / bare), f"{up(run.megabytes)} MB")
        print_row(f"`{rule}`, {count:,} validators", *figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stakes", nargs="?", type=Path, default=MAINNET_STAKES)
    parser.add_argument("--only", default="", help=f"play the rows with this in their names: {list(ROWS)}")
    arguments = parser.parse_args()
    chosen = [name for name in ROWS if arguments.only in name]
    if not arguments.stakes.is_file():
        print("Give a file of mainnet's stakes to add its rows.", file=sys.stderr)
        chosen = [name for name in chosen if not name.startswith("mainnet")]
    print_rows(chosen, arguments.stakes)
    timed = {"paper": (BFT, PAPER), "large": (SAMPLING, LARGE)}
    if runs := [timed[name] for name in chosen if name in timed]:
        print()
        print_speed(runs)
