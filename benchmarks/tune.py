"""Play what `tune` recommends in `wan`, against every adversary: `python benchmarks/tune.py`.

docs/avalanchego/audit.md sums these rows. Every figure is a seeded simulation on `wan`'s default network.
Exits 1 if a default answer stalls with validators offline or equivocating, or forks without the splitter.
"""

import math
import sys

import snowray

ADVERSARIES = ("offline", "equivocator", "balancer", "splitter")
FLAGS = ("k", "alpha_preference", "alpha_confidence", "beta", "concurrent_polls")
STOCK = (20, 15, 15, 20, 4)
UNIT = 10**9
SKEWED = [UNIT // rank for rank in range(3, 15)]
WHALE = [9 * UNIT, 4 * UNIT] + [UNIT] * 7
# A name, the weights, the outage, the share that lies, and the trials.
CASES = (
    ("5 equal", [UNIT] * 5, 0.2, 0.2, 20),
    ("10 equal", [UNIT] * 10, 0.1, 0.1, 10),
    ("10 equal", [UNIT] * 10, 0.3, 0.1, 10),
    ("9, one with 45%", WHALE, 0.2, 0.2, 10),
    ("12 skewed", SKEWED, 0.2, 0.2, 10),
    ("20 equal", [UNIT] * 20, 0.25, 0.2, 5),
    ("40 equal", [UNIT] * 40, 0.2, 0.2, 3),
)


def tuned(weights: list[int], outage: float, liars: float, **flags: float) -> tuple[int, ...]:
    found = snowray.tune_chain(validators=weights, survive=outage, max_faulty=liars, **flags)
    if found.parameters is None:
        sys.exit(found.message)
    return tuple(found.parameters.values())[: len(FLAGS)]


def main() -> int:
    failed = False
    print("| Validators | Outage, liars | Trials | Config |", " | ".join(ADVERSARIES), "|")
    for case in CASES:
        name, weights, outage, liars, trials = case
        configs = {"tune": tuned(weights, outage, liars), "stock": STOCK}
        if case is CASES[0]:
            configs["no limit on ties"] = tuned(weights, outage, liars, max_tie_polls=math.inf)
            configs["all polls at once"] = (*configs["tune"][:4], configs["tune"][3])
        for config, numbers in configs.items():
            cells = []
            for adversary in ADVERSARIES:
                (result,) = snowray.wan(
                    validators=weights,
                    rule="snowflake",
                    adversary=adversary,
                    faulty=outage if adversary == "offline" else liars,
                    trials=trials,
                    **dict(zip(FLAGS, numbers, strict=True)),
                ).results
                cells.append(f"{result.undecided} undecided, {result.forks} forked")
                if config == "tune":
                    failed |= result.forks > 0 and adversary != "splitter"
                    failed |= result.undecided > 0 and adversary in ("offline", "equivocator")
            shown = f"{config}: {'/'.join(map(str, numbers[:4]))} × {numbers[4]}"
            row = (name, f"{outage:.0%}, {liars:.0%}", str(trials), shown, *cells)
            print("|", " | ".join(row), "|", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
