"""python -m tests.protocol.faults [--first 0] [--seeds 1000] [--jobs 2]"""

import argparse
import signal
import statistics
import sys
import time
from collections import Counter
from multiprocessing import Pool

from tests.protocol.faults.world import World, play


def main():
    parser = argparse.ArgumentParser(description="Run the validator's state machine through seeded faults.")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=1000, help="how many. One alone shows its traceback")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes share them")
    arguments = parser.parse_args()
    if arguments.seeds < 1 or arguments.jobs < 1:
        parser.error("--seeds and --jobs must be at least 1")
    if arguments.seeds == 1:
        world = World(arguments.first)
        print(world.plan)
        print_totals(world.run())
        return 0

    totals, calms, failures, seconds = Counter(), [], 0, 0.0
    with Pool(arguments.jobs) as pool:
        seeds = range(arguments.first, arguments.first + arguments.seeds)
        for done, (result, cost) in enumerate(pool.imap(timed, seeds, chunksize=20), 1):
            totals.update(result.totals)
            seconds += cost
            if result.calm_slots is not None:
                calms.append(result.calm_slots)
            if result.failure is not None:
                failures += 1
                print(result.failure, flush=True)
            if done % 1000 == 0:
                print(f"{done:,} seeds, {failures:,} failed", file=sys.stderr, flush=True)
    print_totals(totals)
    if calms:
        print(f"Slots to finish after healing: median {statistics.median(calms):.1f}, most {max(calms):.1f}")
    print(
        f"{failures:,} of {len(seeds):,} seeds failed. Each took {1000 * seconds / len(seeds):.0f} ms of CPU"
    )
    return 1 if failures else 0


def timed(seed):
    def give_up(*_):
        raise TimeoutError("the run has taken a minute of CPU, so something loops")

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, 60)
    began = time.process_time()
    return play(seed), time.process_time() - began


def print_totals(totals):
    for name, number in sorted(totals.items()):
        print(f"{number:>12,}  {name}")


if __name__ == "__main__":
    sys.exit(main())
