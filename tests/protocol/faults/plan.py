"""What a seed chooses before its run begins: the chain's terms, its sets, its liars and its faults."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import cache
from hashlib import sha256

from snowray.protocol.chain.terms import Terms
from snowray.protocol.wire.messages import Member
from tests.protocol.faults.oracle import Seats

MS = 1000
SLOT = 400 * MS
EPOCH = 1_800_000_000_000_000
A_THIRD = Fraction(1, 3)

ASYNC_STAKES = (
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
BFT_STAKES = (
    # In most, the liars can have so much that every honest validator is needed.
    (50, A_THIRD, [1] * 4),
    (8, A_THIRD, [3, 3, 2, 2]),
    (18, A_THIRD, [34, 33, 33]),
    (4, A_THIRD, [2**70 + 1, 2**70, 2**70]),
    (2, A_THIRD, [1] * 7),
    # In these, some validators have exactly f, or exactly q.
    (7, A_THIRD, [2, 2, 1, 1]),
    (3, A_THIRD, [1] * 3),
    (2, 0.2, [1] * 5),
    (4, 0.25, [3, 2, 2, 1]),
    (2, 0.0, [2, 1, 1]),
    (3, None, None),
)
WEATHER = ("loss", "delay", "duplication", "held back", "lost links", "partition", "deafness", "no blocks")
FAULTS = (*WEATHER, "skew", "steps", "crashes")
CHANGES = ("join", "leave", "new key", "new stakes", "return", "new set", "new set")
WEAK_BITS = 1
"""Marks the terms of a chain whose tests are so weak that short runs decide, and sometimes err."""
_SAMPLING = {
    # Sizes that replace the pacer's own, where None is a census, and the most polls drawn at once on a whim.
    # A large sample of a small set passes by its stake, so only many small ones let a run decide.
    "censuses": [((), 1)],
    "samples": [((), 1), ((), 1), ((4, 8, 16), 1), ((16, 50), 1), ((50, None), 1)],
    "tiny samples": [((2, 3), 70)],
    "weak samples": [((1, 2, 3), 8), ((2, 3, 4), 5), ((3, 5, 8), 2)],
}
_LISTENING = {
    # Under `ray-bft`: the share of seeds, the bits, and the sizes that replace the sampler's own.
    "everyone followed": (76, 128, ()),
    "some followed": (9, 128, ()),
    "samples": (1, 0, (80, 120)),
    "weak samples": (13, WEAK_BITS, (2, 3, 4)),
}


def key_of(number):
    """Its first byte is its number, which is how reports name it."""
    return bytes([number]) + sha256(bytes([number])).digest()[1:]


class Plan:
    """A chain to which nothing happens. A script, or a seed, adds the rest."""

    rule = "ray-bft"
    polls = "everyone followed"
    slot = SLOT
    """The longest of its sets' slots."""
    calm_slots = 100
    """A run that has not finished this long after its storm has stalled."""
    weak_threshold = None
    """−ln ε on a chain of `WEAK_BITS`."""
    early_threshold = 40 * math.log(2)
    """−ln of the level at which the first samples of `ray-bft` lead to a precommit."""
    sample_sizes = ()
    inside = False
    """Whether `ray-async` has its witness."""
    whims = False
    """Whether what the design leaves free happens at the worst times."""
    relays = False
    """Whether every block goes down a relay tree, which otherwise takes a larger set."""
    encoded = False
    """Whether every message passes through the wire format."""
    slow = differing = fickle = False
    """Whether applications may be slow, differ from each other, and differ after a restart."""

    def __init__(self, terms, stakes, liars):
        self.chain = terms.chain
        self.terms, self.sets = [terms], [stakes]
        self.keys, self.liars, self.followers = list(stakes), list(liars), []

    @property
    def early_level(self):
        return math.exp(-self.early_threshold)

    def members(self, number):
        return tuple(Member.of(key, stake) for key, stake in self.sets[number].items())

    def stated(self, number):
        """What the change to this set says of its terms."""
        return self.terms[number].as_stated() if self.rule == "ray-bft" else None

    def seats(self, number, members):
        terms = self.terms[number]
        level = 2.0**-terms.bits / (2 * len(members) * 2**20 * 2**16)
        return Seats(number, members, terms, math.exp(-self.weak_threshold) if self.weak_threshold else level)

    def bearable(self, absent, first_set):
        """Whether this set and all later ones can move without these validators."""
        return all(
            _share(stakes, absent) < _most_absent(terms.rule, terms.max_faulty)
            for terms, stakes in zip(self.terms[first_set:], self.sets[first_set:], strict=True)
        )

    def is_at_the_limit(self, absent):
        """Whether the last set can move without these, and then needs every other member."""
        last = len(self.sets) - 1
        lightest = min((key for key in self.sets[last] if key not in absent), key=self.sets[last].get)
        return self.bearable(absent, last) and not self.bearable([*absent, lightest], last)

    def __str__(self):
        sets = [
            f"{terms.rule} at {terms.max_faulty} with { {key[0]: stake for key, stake in stakes.items()} }"
            for terms, stakes in zip(self.terms, self.sets, strict=True)
        ]
        return f"{self.polls}, {', then '.join(sets)}, liars {[key[0] for key in self.liars]}"


class _DrawnPlan(Plan):
    rarity = 1
    """Scales the chances of what makes a run dear."""
    submissions = (0, 1, 1, 1, 2)
    """How many transactions a phase may bring."""
    thorough = True
    """Whether the calm always brings new work, and a node must then prove every height."""

    def _draw(self, rng, terms, stakes, *, changing):
        """What is drawn alike for both rules. `changing` is the chance of each further change of the set."""
        super().__init__(terms, {}, [])
        self._rng = rng
        self.faults = [fault for fault in FAULTS if rng.random() < 0.6]
        self.whims = rng.random() < 0.6 or self.polls == "tiny samples"
        self.lost_disks = rng.random() < 0.25 * self.rarity
        self.reckless = self.lost_disks and rng.random() < 0.2
        """Whether more disks may be lost at once than the chain can bear."""
        self.pruning = rng.random() < 0.25
        self.aftershock = self.pruning and rng.random() < 0.25 * self.rarity**2
        """Whether a disk is lost once more, after the calm, when every peer has pruned."""
        self.idles = rng.random() < 0.08 * self.rarity
        """Whether validators restart after the calm, while there is no work."""
        self.relays, self.encoded = rng.random() < 0.1, rng.random() < 0.1 * self.rarity
        self.slow, self.differing = rng.random() < 0.15, rng.random() < 0.2

        self.sets = [self._seated({}, stakes)]
        self.changes = []
        while len(self.changes) < 3 and (rng.random() < changing or self.terms[-1].rule != self.rule):
            self.terms.append(self._next_terms())
            self.changes.append(rng.choice(CHANGES))
            self.sets.append(self._changed(self.sets[-1], self.changes[-1]))
            if self.terms[-1].rule != self.rule and rng.random() < 0.7:
                break
        self.followers = [self._new_key()] if rng.random() < 0.1 * self.rarity else []
        if rng.random() < 0.1:
            self.liars.append(self._new_key())

    def _next_terms(self):
        return self.terms[-1]

    def _new_key(self):
        self.keys.append(key_of(len(self.keys)))
        return self.keys[-1]

    def _seated(self, staying, new_stakes):
        """A set in which as much stake lies as may, most of the time. Old liars who do not fit leave."""
        rng, faulty = self._rng, Fraction(str(self.terms[-1].max_faulty))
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


class _AsyncPlan(_DrawnPlan):
    rule = "ray-async"
    silence = 0
    """The chance that the liars are made to be silent and linked in the calm."""

    def __init__(self, chain, rng, inside):
        _, max_faulty, stakes = rng.choices(ASYNC_STAKES, [share for share, *_ in ASYNC_STAKES])[0]
        if stakes is None:
            max_faulty = rng.choice([0.0, 0.1, 0.2, 0.2, 0.3, 0.45])
            stakes = [rng.randint(1, 9) for _ in range(rng.choice([4, 4, 5, 5, 6, 7, 8, 9]))]
        self.inside = inside
        self.polls = rng.choices(list(_SAMPLING), [48, 23, 4, 25])[0]
        bits = {"weak samples": WEAK_BITS, "tiny samples": 0}.get(self.polls, rng.choice([0, 128]))
        self.weak_threshold = 3.0 if bits == WEAK_BITS else None
        self.sample_sizes, self.burst = rng.choice(_SAMPLING[self.polls])
        long = rng.random() < 0.02
        self.phases = rng.randint(20, 40) if long else rng.randint(2, 6)
        self.loses_one = rng.random() < 0.4
        """Whether one more honest validator stops for good, if the chain can bear that."""
        terms = Terms(chain, max_faulty, bits, self.polls != "censuses", SLOT)
        self._draw(rng, terms, stakes, changing=0.6 if long else 0.2)


class _BftPlan(_DrawnPlan):
    """Some of its sets may run `ray-async`, without samples."""

    slot = 2 * SLOT
    calm_slots = 300
    """Each view is longer than the last, and liars may lead a dozen in a row."""
    silence = 0.5
    rarity = 0.4
    submissions = (0, 0, 1)

    def __init__(self, chain, rng):
        _, max_faulty, stakes = rng.choices(BFT_STAKES, [share for share, *_ in BFT_STAKES])[0]
        if stakes is None:
            max_faulty = rng.choice([0.0, 0.1, A_THIRD, A_THIRD, A_THIRD, 0.45])
            stakes = [rng.randint(1, 9) for _ in range(rng.randint(2, 7))]
        self.polls = rng.choices(list(_LISTENING), [share for share, *_ in _LISTENING.values()])[0]
        _, bits, self.sample_sizes = _LISTENING[self.polls]
        if bits == WEAK_BITS:
            self.weak_threshold, self.early_threshold = 1.2, 0.8
        self.watchers = rng.randint(1, 3)
        long = rng.random() < 0.004
        self.phases = rng.randint(10, 25) if long else rng.choice([1, 1, 2, 2, 3])
        self.loses_one = rng.random() < 0.06
        terms = self._own = Terms(chain, max_faulty, bits, bool(self.sample_sizes), self.slot, rule="ray-bft")
        genesis = self._async(terms) if rng.random() < 0.015 else terms
        self._draw(rng, genesis, stakes, changing=0.6 if long else 0.05)
        self.thorough = bool(self.changes) or rng.random() < 0.2
        self.fickle = self.differing and all(one.rule == self.rule for one in self.terms)

    @staticmethod
    def _async(terms):
        return replace(terms, rule="ray-async", max_faulty=0.2, bits=128, sampling=False)

    def _next_terms(self):
        rng, last = self._rng, self.terms[-1]
        if last.rule != self.rule:
            return self._own
        other = replace(
            last,
            max_faulty=rng.choice([A_THIRD, 0.25, 0.2]),
            sampling=self._own.sampling and not last.sampling,
            slot=rng.choice([SLOT, self.slot]),
            block_transactions=rng.choice([1, 2, 5000]),
        )
        return rng.choice([last, last, other, other, self._async(last)])


def draw_plan(seed, rule, rng, *, inside):
    chain = sha256(b"chain %d" % seed).digest()
    return _AsyncPlan(chain, rng, inside) if rule == "ray-async" else _BftPlan(chain, rng)


@cache
def _most_absent(rule, max_faulty):
    faulty = Fraction(str(max_faulty))
    return (1 - faulty) / 2 if rule == "ray-bft" else min(Fraction(1, 4), Fraction(1, 2) - faulty)


def _share(stakes, keys):
    return Fraction(sum(stake for key, stake in stakes.items() if key in keys), sum(stakes.values()))
