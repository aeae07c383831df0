"""Merkle trees over 32-byte leaves, in the shape of RFC 9162, section 2.1.

The leaves are hashes already, and are not hashed again. That is sound because every root is signed together
with its number of leaves, which fixes the length of each path.
"""

from collections.abc import Callable, Sequence
from hashlib import sha256

from snowray.protocol.wire.messages import NO_HASH

Span = Callable[[int, int], bytes]
"""The root of the leaves from a start up to, and not including, an end."""


def _node(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def root(leaves: Sequence[bytes]) -> bytes:
    level = list(leaves) or [NO_HASH]
    while len(level) > 1:
        odd = level[-1:] if len(level) % 2 else []
        pairs = iter(level)
        level = [sha256(b"\1" + a + b).digest() for a, b in zip(pairs, pairs, strict=False)] + odd
    return level[0]


def root_of_copies(leaf: bytes, count: int) -> bytes:
    """`root([leaf] * count)`, in logarithmic time."""
    peaks = []
    for level in range(count.bit_length()):
        leaf = _node(leaf, leaf) if level else leaf
        if count >> level & 1:
            peaks.append(leaf)
    return _joined(peaks[::-1])


def _siblings(index: int, count: int) -> list[tuple[int, int]]:
    """The spans beside the way from one leaf to the root, the leaf's neighbour first."""
    start, end, spans = 0, count, []
    while end - start > 1:
        middle = start + (1 << (end - start - 1).bit_length() - 1)
        spans.append((middle, end) if index < middle else (start, middle))
        start, end = (start, middle) if index < middle else (middle, end)
    return spans[::-1]


def path(index: int, count: int, span: Span) -> tuple[bytes, ...]:
    return tuple(span(start, end) for start, end in _siblings(index, count))


def root_by_path(leaf: bytes, index: int, count: int, hashes: Sequence[bytes]) -> bytes | None:
    """The root that this path leads to, or None if it cannot be the path of that leaf."""
    if not 0 <= index < count or len(spans := _siblings(index, count)) != len(hashes):
        return None
    for (start, _), sibling in zip(spans, hashes, strict=True):
        leaf = _node(leaf, sibling) if start > index else _node(sibling, leaf)
    return leaf


def peaks_before(index: int, count: int, hashes: Sequence[bytes]) -> dict[int, bytes]:
    """From a leaf's checked path: the roots of the full subtrees before it, by where each ends."""
    spans = zip(_siblings(index, count), hashes, strict=True)
    return {end: sibling for (start, end), sibling in spans if start < index}


class History:
    """The tree of a chain's block hashes, grown one leaf at a time in logarithmic memory.

    A full subtree never changes. `append` returns the roots of those that end at the new leaf, smallest
    first, and `subtrees(n)` must give back what it returned for leaf n, counted from 1.
    """

    def __init__(self, count: int, subtrees: Callable[[int], Sequence[bytes]]) -> None:
        self._count = count
        self._subtrees = subtrees
        self._peaks = self._peaks_of(0, count)

    def append(self, leaf: bytes) -> list[bytes]:
        self._count += 1
        roots = [leaf]
        while self._count % (1 << len(roots)) == 0:
            roots.append(_node(self._peaks.pop(), roots[-1]))
        self._peaks.append(roots[-1])
        return roots

    @property
    def root(self) -> bytes:
        return _joined(self._peaks)

    def span(self, start: int, end: int) -> bytes:
        return _joined(self._peaks_of(start, end))

    def _peaks_of(self, start: int, end: int) -> list[bytes]:
        peaks = []
        while start < end:
            level = (end - start).bit_length() - 1
            start += 1 << level
            peaks.append(self._subtrees(start)[level])
        return peaks


def _joined(peaks: Sequence[bytes]) -> bytes:
    joined = peaks[-1] if peaks else NO_HASH
    for peak in reversed(peaks[:-1]):
        joined = _node(peak, joined)
    return joined
