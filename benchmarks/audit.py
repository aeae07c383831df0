"""Time `audit` and `tune`: `python benchmarks/audit.py [VALIDATORS]`.

Each command runs in a process of its own, beside one that only imports numpy and scipy.special. Times are
processor seconds, which other load changes least. Without a file, it makes 662 validators of uneven weight.
Exits 1 if time grows faster than the validator set.
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

REPEATS = 3
MOST_TIME_GROWTH = 12


def children_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def seconds(*arguments: object) -> float:
    best = float("inf")
    for _ in range(REPEATS):
        start = children_seconds()
        ran = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
        best = min(best, children_seconds() - start)
        if ran.returncode > 1 or ran.stderr:
            sys.exit(ran.stderr)
    return best


def made_up(folder: str, count: int) -> Path:
    chance = random.Random(0)
    stakes = [int(2e12 * 1500 ** chance.random()) for _ in range(count)]
    path = Path(folder, f"{count}.json")
    path.write_text(json.dumps([{"id": i, "weight": w, "owner": str(i // 3)} for i, w in enumerate(stakes)]))
    return path


def main() -> int:
    floor = seconds("-c", "import numpy, scipy.special")

    def timed(name: str, validators: object, *arguments: object) -> float:
        taken = seconds("-m", "snowray", *arguments, "--validators", validators)
        print(f"{name:28} {taken:6.2f} s {taken / floor:5.1f} × the imports")
        return taken

    with tempfile.TemporaryDirectory() as folder:
        validators = sys.argv[1] if sys.argv[1:] else made_up(folder, 662)
        timed("audit", validators, "audit")
        timed(
            "audit --report", validators, "audit", "--round-trip", 250, "--report", Path(folder, "page.html")
        )
        timed("tune", validators, "tune", "--survive", "10", "--round-trip", 250)
        timed("tune, no config exists", validators, "tune", "--survive", "45%")
        timed("tune --max-k 2000", validators, "tune", "--survive", "10", "--max-k", 2000)
        small, large = (
            timed(f"audit, {n:,} validators", made_up(folder, n), "audit") for n in (10**4, 10**5)
        )
    return int(large > MOST_TIME_GROWTH * small)


if __name__ == "__main__":
    sys.exit(main())
