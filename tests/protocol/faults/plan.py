"""What a seed chooses before its run begins: the chain's terms, its sets, its liars and its faults."""

import math
from fractions import Fraction
from hashlib import sha256

from snowray.protocol.chain.terms import Terms
from snowray.protocol.wire.messages import Member
from tests.protocol.faults.oracle import Seats

MS = 1000
SLOT = 400 * MS

STAKES = (
    # The share of seeds, max-faulty, and the stakes. In most, some validators have exactly f, ½, ½ + f or ¾.
    (22, 0.2, [1] * 5),
    (12, 0.25, [3, 2, 2, 1]),
    (6, 0.25, [1] * 4),
    (6, 0.2, [1] * 4),
    (12, 0.2, [3, 3, 2, 2]),
    (10, 0.2, [7, 5, 4, 3, 1]),
    (6, 0.1, [3, 3, 2, 1, 1]),
    (4, 0.3, [3, 3, 2, 1, 1]),
    (4, 0.2, [2**70, 2**70, 2**70, 2**70 + 1, 2**70 - 1]),
    (4, 0.2, [1] * 6),
    (4, 0.2, [40, 25, 20, 9, 4, 2]),
    (2, 0.2, [4, 4, 3, 3, 2, 2, 2]),
    (1, 0.2, [1] * 10),
    (7, None, None),
)
WEATHER = ("loss", "delay", "duplication", "held back", "lost links", "partition", "deafness", "no blocks")
FAULTS = (*WEATHER, "skew", "steps", "crashes")
CHANGES = ("join", "leave", "new key", "new stakes", "return", "new set", "new set")
WEAK_BITS = 1
"""Marks the terms of a chain whose tests are so weak that short runs decide, and sometimes err."""
WEAK_THRESHOLD = 3.0
"""−ln ε on such a chain."""
_SAMPLING = {
    # Sizes that replace the pacer's own, where None is a census, and the most polls drawn at once on a whim.
    # A large sample of a small set passes by its stake, so only many small ones let a run decide.
    "censuses": [((), 1)],
    "samples": [((), 1), ((), 1), ((4, 8, 16), 1), ((16, 50), 1), ((50, None), 1)],
    "tiny samples": [((2, 3), 70)],
    "weak samples": [((1, 2, 3), 8), ((2, 3, 4), 5), ((3, 5, 8), 2)],
}


def key_of(number):
    """Its first byte is its number, which is how reports name it."""
    return bytes([number]) + sha256(bytes([number])).digest()[1:]


class Plan:
    def __init__(self, seed, rng):
        self._rng = rng
        self.keys = []
        self.liars = []
        _, self.max_faulty, stakes = rng.choices(STAKES, [share for share, *_ in STAKES])[0]
        if stakes is None:
            self.max_faulty = rng.choice([0.0, 0.1, 0.2, 0.2, 0.3, 0.45])
            stakes = [rng.randint(1, 9) for _ in range(rng.choice([4, 4, 5, 5, 6, 7, 8, 9]))]
        self._most_absent = min(Fraction(1, 4), Fraction(1, 2) - Fraction(str(self.max_faulty)))
        self.polls = rng.choices(list(_SAMPLING), [48, 23, 4, 25])[0]
        bits = {"weak samples": WEAK_BITS, "tiny samples": 0}.get(self.polls, rng.choice([0, 128]))
        self.weak_threshold = WEAK_THRESHOLD if bits == WEAK_BITS else None
        self.sample_sizes, self.burst = rng.choice(_SAMPLING[self.polls])
        chain = sha256(b"chain %d" % seed).digest()
        self.terms = Terms(chain, self.max_faulty, bits, self.polls != "censuses", SLOT)

        self.long = rng.random() < 0.02
        self.phases = rng.randint(20, 40) if self.long else rng.randint(2, 6)
        self.faults = [fault for fault in FAULTS if rng.random() < 0.6]
        self.whims = rng.random() < 0.6 or self.polls == "tiny samples"
        """Whether leaners turn, and polls are drawn, at the worst times. The design leaves both free."""
        self.lost_disks = rng.random() < 0.25
        self.reckless = self.lost_disks and rng.random() < 0.2
        """Whether more disks may be lost at once than the chain can bear."""
        self.pruning = rng.random() < 0.25
        self.aftershock = self.pruning and rng.random() < 0.25
        """Whether a disk is lost once more, after the calm, when every peer has pruned."""
        self.relays = rng.random() < 0.1
        """Whether every block goes down a relay tree, which otherwise takes a larger set."""
        self.encoded = rng.random() < 0.1
        """Whether every message passes through the wire format."""

        self.sets = [self._seated({}, stakes)]
        self.changes = []
        while rng.random() < (0.6 if self.long else 0.2) and len(self.changes) < 3:
            self.changes.append(rng.choice(CHANGES))
            self.sets.append(self._changed(self.sets[-1], self.changes[-1]))
        self.followers = [self._new_key()] if rng.random() < 0.1 else []
        if rng.random() < 0.1:
            self.liars.append(self._new_key())

    def members(self, number):
        return tuple(Member.of(key, stake) for key, stake in self.sets[number].items())

    def seats(self, number, members):
        level = 2.0**-self.terms.bits / (2 * len(members) * 2**20 * 2**16)
        weak = self.weak_threshold
        return Seats(number, members, self.max_faulty, math.exp(-weak) if weak else level)

    def bearable(self, absent, first_set):
        """Whether this set and all later ones can move without these validators."""
        return all(_share(stakes, absent) < self._most_absent for stakes in self.sets[first_set:])

    def _new_key(self):
        self.keys.append(key_of(len(self.keys)))
        return self.keys[-1]

    def _seated(self, staying, new_stakes):
        """A set in which as much stake lies as may, most of the time. Old liars who do not fit leave."""
        rng, faulty = self._rng, Fraction(str(self.max_faulty))
        newcomers = {self._new_key(): stake for stake in new_stakes}
        stakes = staying | newcomers
        while _share(stakes, self.liars) > faulty:
            del stakes[next(key for key in self.liars if key in stakes)]
        for key in rng.sample(list(newcomers), len(newcomers)) if rng.random() < 0.9 else ():
            if _share(stakes, [*self.liars, key]) <= faulty:
                self.liars.append(key)
        return stakes

    def _changed(self, stakes, change):
        rng, values = self._rng, list(stakes.values())
        one = rng.choice(list(stakes))
        others = {key: stake for key, stake in stakes.items() if key != one}
        match change:
            case "join":
                return self._seated(stakes, [rng.choice(values)])
            case "leave" if len(stakes) > 3:
                return self._seated(others, [])
            case "return" if gone := [
                key for key in self.keys if key not in stakes and key not in self.liars
            ]:
                return self._seated(stakes | {gone[0]: rng.choice(values)}, [])
            case "new stakes":
                return self._seated({key: min(values) * rng.randint(1, 5) for key in stakes}, [])
            case "new set":
                return self._seated({}, rng.choice([[1] * 4, [1] * 5, [3, 3, 2, 2]]))
        return self._seated(others, [stakes[one]])

    def __str__(self):
        sets = [{key[0]: stake for key, stake in stakes.items()} for stakes in self.sets]
        liars = [key[0] for key in self.liars]
        return f"max-faulty {self.max_faulty}, {self.polls}, sets {sets}, liars {liars}"


def _share(stakes, keys):
    return Fraction(sum(stake for key, stake in stakes.items() if key in keys), sum(stakes.values()))
