"""Random numbers for the kernel: a counter-based generator, alias tables and binomial draws."""

import math

import numpy as np
from numpy.typing import NDArray

from snowray.design.lockstep.kernel.compiler import compiled, inlined
from snowray.finality.binomial import log_pmf

Word = np.uint64
Words = NDArray[np.uint64]
Floats = NDArray[np.float64]
Ints = NDArray[np.int32]

# A table's entry packs an alias into these bits, under a 40-bit threshold.
_ALIAS = Word(2**24 - 1)
_GOLDEN = Word(0x9E3779B97F4A7C15)


@inlined
def random_word(key: Word, index: int) -> Word:
    """Output `index` of SplitMix64 (Steele, Lea and Flood) from `key`. A word can key a new stream."""
    z = key + Word(index + 1) * _GOLDEN
    z = (z ^ (z >> Word(30))) * Word(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> Word(27))) * Word(0x94D049BB133111EB)
    return z ^ (z >> Word(31))


@inlined
def uniform(word: Word) -> float:
    return np.int64(word >> Word(11)) * 2.0**-53


def table_size(outcomes: int) -> int:
    return 1 << (outcomes - 1).bit_length()


def binomial_table_size(k: int) -> int:
    """Wide enough that, by Hoeffding's inequality, under 1e-13 of any Bin(k, p) falls outside."""
    return table_size(min(k + 1, math.ceil(8 * math.sqrt(k)) + 4))


@compiled
def fill_alias(table: Words, weights: Floats, pending: Ints) -> None:
    """Walker's alias table, built by Vose's method. `weights` is used up, and `pending` is scratch."""
    size = len(table)
    total = 0.0
    for i in range(size):
        total += weights[i]
    # Light slots stack from the front of `pending`, and heavy ones from its back.
    light, heavy = 0, size
    for i in range(size):
        weights[i] *= size / total
        table[i] = Word(i)
        if weights[i] < 1:
            pending[light] = i
            light += 1
        else:
            heavy -= 1
            pending[heavy] = i
    while light > 0 and heavy < size:
        small, large = pending[light - 1], pending[heavy]
        table[small] = Word(np.int64(weights[small] * 2.0**40)) << Word(24) | Word(large)
        weights[large] -= 1 - weights[small]
        if weights[large] < 1:
            pending[light - 1] = large
            heavy += 1
        else:
            light -= 1


@inlined
def pick(tables: Words, start: int, size: int, word: Word) -> int:
    """One outcome from the alias table at `start`."""
    slot = word & Word(size - 1)
    entry = tables[Word(start) + slot]
    return np.int64(slot if (word | _ALIAS) < (entry & ~_ALIAS) else entry & _ALIAS)  # type: ignore[return-value]


@compiled
def fill_binomial(table: Words, k: int, p: float, weights: Floats, pending: Ints) -> int:
    """Make `table` draw Bin(k, p) less the number returned."""
    size = len(table)
    mode = min(k, int((k + 1) * p))
    least = max(0, min(mode - size // 2, k + 1 - size))
    for i in range(size):
        weights[i] = 0.0
    weights[mode - least] = 1.0
    if 0 < p < 1:
        odds = p / (1 - p)
        for x in range(mode, min(k, least + size - 1)):
            weights[x + 1 - least] = weights[x - least] * (odds * (k - x) / (x + 1))
            if weights[x + 1 - least] < 1e-16:
                break
        for x in range(mode, least, -1):
            weights[x - 1 - least] = weights[x - least] * (x / (odds * (k - x + 1)))
            if weights[x - 1 - least] < 1e-16:
                break
    fill_alias(table, weights, pending)
    return least


@compiled
def binomial(k: int, p: float, word: Word) -> int:
    """One draw of Bin(k, p) with no table, by inversion outward from the mode."""
    if p <= 0 or p >= 1:
        return 0 if p <= 0 else k
    odds = p / (1 - p)
    mode = low = high = min(k, int((k + 1) * p))
    below = above = math.exp(log_pmf(k, p, mode))
    left = uniform(word) - above
    while left >= 0 and below + above > 1e-18:
        above *= odds * (k - high) / (high + 1)
        high += 1
        if left < above:
            return high
        below *= low / (odds * (k - low + 1))
        low -= 1
        left -= above + below
        if left < 0:
            return low
    return mode
