"""python -m tests.protocol.search STAKES SLOW [SLOW_EACH], such as `1,1,1,1,1 2`. The last stake lies."""

import argparse
import time

from tests.protocol.search.network import Bounds, Search

parser = argparse.ArgumentParser(description="Search every state of the ballot within these bounds.")
parser.add_argument("stakes", type=lambda text: tuple(map(int, text.split(","))), help="the liar's last")
parser.add_argument("slow", type=int, help="the most slow polls that are open at once")
parser.add_argument("slow_each", type=int, nargs="?", default=1, help="the same for one validator")

if __name__ == "__main__":
    result = Search(Bounds(**vars(parser.parse_args()))).run()
    print(f"No fork and no broken step of the proof, in {time.process_time():.0f} s of CPU.")
    print(f"It searched {result.states:,} states and {result.deeds.total():,} steps.")
    for deed, times in result.deeds.most_common():
        print(f"{times:>12,} {deed}")
