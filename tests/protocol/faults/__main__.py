"""python -m tests.protocol.faults [--rule ray-bft] [--first 0] [--seeds 1000] [--jobs 2]"""

import argparse
import gc
import signal
import statistics
import sys
import time
from collections import Counter
from functools import partial
from multiprocessing import Pool

from tests.protocol.faults.world import play, world_of

_CHUNK = 50
_TOTALS_EVERY = 10_000


def main():
    parser = argparse.ArgumentParser(description="Run the validator's state machine through seeded faults.")
    parser.add_argument("--rule", choices=["ray-async", "ray-bft"], default="ray-async")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=1000, help="how many. One alone shows its traceback")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes share them")
    arguments = parser.parse_args()
    if arguments.seeds < 1 or arguments.jobs < 1:
        parser.error("--seeds and --jobs must be at least 1")
    if arguments.seeds == 1:
        world = world_of(arguments.first, arguments.rule)
        print(world.plan)
        print_totals(world.run())
        return 0

    totals, calms, failures, seconds = Counter(), [], 0, 0.0
    with Pool(arguments.jobs, initializer=spare_the_collector) as pool:
        seeds = range(arguments.first, arguments.first + arguments.seeds)
        for done, (result, cost) in enumerate(pool.imap(partial(timed, arguments.rule), seeds, _CHUNK), 1):
            totals.update(result.totals)
            seconds += cost
            failures += result.failure is not None
            if result.calm_slots is not None:
                calms.append(result.calm_slots)
            if done % _TOTALS_EVERY == 0 or done == len(seeds):
                print_totals(totals)
                if calms:
                    median, most = statistics.median(calms), max(calms)
                    print(f"Slots to finish after healing: median {median:.1f}, most {most:.1f}")
                each = 1000 * seconds / done
                print(f"{failures:,} of {done:,} seeds failed. Each took {each:.1f} ms of CPU\n", flush=True)
    return 1 if failures else 0


def spare_the_collector():
    """Nearly all that a run makes lives until it ends."""
    gc.freeze()
    gc.set_threshold(20_000)


def timed(rule, seed):
    def give_up(*_):
        raise TimeoutError("the run has taken a minute of CPU, so something loops")

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, 60)
    began = time.process_time()
    result = play(seed, rule)
    if result.failure is not None:
        print(result.failure, flush=True)
    return result, time.process_time() - began


def print_totals(totals):
    for name, number in sorted(totals.items()):
        print(f"{number:>12,}  {name}")


if __name__ == "__main__":
    sys.exit(main())
