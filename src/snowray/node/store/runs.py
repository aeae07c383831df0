"""A run: one immutable file of the index, with the fingerprint and position of each id of some heights.

Entries are sorted by fingerprint, in small pages that each have a checksum. An entry is on the page that its
fingerprint points to or, when that is full, on a later one, so a lookup is about one read. A Bloom filter in
memory spares most misses even that. A filter has at most `FILTER_WORDS`, so that of a large run lets more
misses through, and a run of over `FILTERED` entries has none. That bounds the memory.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from snowray.node import disk
from snowray.node.store.errors import DamagedIndexError

Words = NDArray[np.uint64]
Entries = tuple[Words, Words]
"""Fingerprints in ascending order, and their positions. No position is 0."""

FILTER_WORDS, FILTERED = 2**23, 2**28
_OLD_FILTERED = 2**23
"""Version 2 is the same, except that a run with more entries than this has no filter."""
_SLOTS, _FILL = 31, 25
_PAGE = np.dtype([("prints", "<u8", _SLOTS), ("positions", "<u8", _SLOTS), ("sum", "<u4")])
_PAGE_BYTES, _SUMMED_BYTES = _PAGE.itemsize, 16 * _SLOTS
_entry = struct.Struct(f"<Q{8 * _SLOTS - 8}xQ").unpack_from
"""The fingerprint at an offset in a page, and its position."""
_SOUND = 0x2144DF1C
"""The CRC-32 of any bytes that end with their own CRC-32."""
_SYNC_BYTES = 4 * 1024 * 1024
_HEADER = struct.Struct("<8s32sQQQQI")
_HEADER_BYTES = _HEADER.size + 4
_MAGIC, _OLD_MAGIC = b"snowrun3", b"snowrun2"
_ONE, _HALF, _LOW = np.uint64(1), np.uint64(32), np.uint64(2**12 - 1)
_BIT_PAIRS = (
    _ONE << np.arange(64, dtype=np.uint64)[:, None] | _ONE << np.arange(64, dtype=np.uint64)
).ravel()


class Span(NamedTuple):
    first: int
    last: int
    size: int
    """Its number of entries."""
    stamp: bytes
    """Ties it to one store and to its last block."""

    @property
    def name(self) -> str:
        return f"{self.first}-{self.last}.run"

    @property
    def home_pages(self) -> int:
        return self.size // _FILL + 1

    @property
    def filter_words(self) -> int:
        """16 bits an entry let about one miss in 200 through, 8 bits one in 30, and 2 bits over half."""
        return min(self.size // 4 + 1, FILTER_WORDS) if self.size <= FILTERED else 0


class Probes(NamedTuple):
    """Fingerprints, with what every run needs of them."""

    prints: Words
    tops: Words
    bits: Words
    """The four bits that each sets in its word of a filter."""

    @classmethod
    def of(cls, prints: Words) -> "Probes":
        bits = _BIT_PAIRS.take((prints & _LOW).view(np.int64))
        bits |= _BIT_PAIRS.take((prints >> np.uint64(12) & _LOW).view(np.int64))
        return cls(prints, prints >> _HALF, bits)


def filter_bits(fingerprint: int) -> int:
    """`Probes.bits` for one."""
    f = fingerprint
    return 1 << (f & 63) | 1 << (f >> 6 & 63) | 1 << (f >> 12 & 63) | 1 << (f >> 18 & 63)


def _scaled(tops: Words, count: int) -> NDArray[np.int64]:
    """Which of `count` equal ranges each fingerprint is in."""
    return (tops * np.uint64(count) >> _HALF).view(np.int64)


def _with_sum(content: bytes) -> bytes:
    return content + zlib.crc32(content).to_bytes(4, "little")


def _seed(span: Span) -> int:
    """Page n's checksum starts from this plus n, so a page in the wrong place or file fails it."""
    return zlib.crc32(span.stamp + span.name.encode())


def _sums(pages: bytes | memoryview, length: int, seed: int) -> list[int]:
    """Of the first `length` bytes of each page. Numpy cuts them out, as slicing costs more than summing."""
    count = len(pages) // _PAGE_BYTES
    pieces = np.ndarray(count, f"V{length}", pages, strides=_PAGE_BYTES).tolist() if count else []
    return list(map(zlib.crc32, pieces, range(seed, seed + count)))


class IndexRun:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDONLY)
        try:
            self._load()
        except BaseException:
            self.close()
            raise

    def _load(self) -> None:
        header = os.pread(self._descriptor, _HEADER_BYTES, 0)
        known = header.startswith((_MAGIC, _OLD_MAGIC))
        if len(header) != _HEADER_BYTES or zlib.crc32(header) != _SOUND or not known:
            raise self._damage("its header")
        magic, stamp, first, last, size, self._pages, filter_sum = _HEADER.unpack_from(header)
        self.span = Span(first, last, size, stamp)
        self._seed, self._home_pages = _seed(self.span), self.span.home_pages
        self.lacks_filter = magic == _OLD_MAGIC and size > _OLD_FILTERED and self.span.filter_words > 0
        """Whether writing it again would give it one."""
        end = _HEADER_BYTES + self._pages * _PAGE_BYTES
        length = 0 if self.lacks_filter else 8 * self.span.filter_words
        if os.fstat(self._descriptor).st_size != end + length:
            raise self._damage("its length")
        # An array of numpy's own gets huge pages, which spares most probes a walk of the page table.
        words = np.empty(length // 8, "<u8")
        if os.preadv(self._descriptor, [words.data], end) != length or zlib.crc32(words.data) != filter_sum:
            raise self._damage("its filter")
        self._filter = words.astype(np.uint64, copy=False)
        self._words = self._filter.data

    def _damage(self, part: str) -> DamagedIndexError:
        return DamagedIndexError(f"{self.path.parent.name}/{self.path.name} is damaged in {part}")

    def close(self) -> None:
        os.close(self._descriptor)

    def candidates(self, probes: Probes) -> list[int]:
        """The places of the probes that pass the filter."""
        if not self._words:
            return list(range(len(probes.prints)))
        words = self._filter.take(_scaled(probes.tops, len(self._words)))
        return cast(list[int], (words & probes.bits == probes.bits).nonzero()[0].tolist())

    def may_have(self, fingerprint: int, bits: int) -> bool:
        """The same for one, without the cost of calling numpy."""
        words = self._words
        return not words or words[(fingerprint >> 32) * len(words) >> 32] & bits == bits

    def positions(self, fingerprint: int) -> list[int]:
        """Of every entry with this fingerprint."""
        number = (fingerprint >> 32) * self._home_pages >> 32
        wanted, found = fingerprint.to_bytes(8, "little"), []
        # The last page is never full, so this ends.
        while True:
            page = os.pread(self._descriptor, _PAGE_BYTES, _HEADER_BYTES + number * _PAGE_BYTES)
            if zlib.crc32(page, self._seed + number) != _SOUND or len(page) != _PAGE_BYTES:
                raise self._damage("a page")
            start = page.find(wanted, 0, 8 * _SLOTS)
            while start >= 0:
                if start % 8 == 0 and (position := _entry(page, start)[1]):
                    found.append(position)
                start = page.find(wanted, start + 1, 8 * _SLOTS)
            last, used = _entry(page, 8 * _SLOTS - 8)
            if not used or last > fingerprint:
                return found
            number += 1

    def entries(self, size: int) -> Iterator[Entries]:
        """All of them in order, about `size` at a time."""
        step = size // _FILL + 1
        for first in range(0, self._pages, step):
            count, seed = min(step, self._pages - first), self._seed + first
            joined = os.pread(self._descriptor, count * _PAGE_BYTES, _HEADER_BYTES + first * _PAGE_BYTES)
            if len(joined) != count * _PAGE_BYTES or set(_sums(joined, _PAGE_BYTES, seed)) != {_SOUND}:
                raise self._damage("a page")
            pages = np.frombuffer(joined, _PAGE)
            positions = pages["positions"].ravel()
            (used,) = (positions != 0).nonzero()
            if len(used):
                yield pages["prints"].ravel().take(used), positions.take(used)


class RunWriter:
    """Writes a run from entries in order. The file gets its name only when it is whole and synced."""

    def __init__(self, directory: Path, span: Span) -> None:
        self._span = span
        self._path = directory / span.name
        self._draft = self._path.with_suffix(".new")
        self._filter = np.zeros(span.filter_words, "<u8")
        self._seed = _seed(span)
        self._pages = self._added = self._unsynced = 0
        self._open_page: Entries = (np.zeros(0, np.uint64), np.zeros(0, np.uint64))
        self._file = self._draft.open("wb")
        disk.inherit_owner(self._draft)
        self._file.seek(_HEADER_BYTES)

    def add(self, prints: Words, positions: Words) -> None:
        if not len(prints):
            return
        self._added += len(prints)
        if len(self._filter):
            probes = Probes.of(prints)
            np.bitwise_or.at(self._filter, _scaled(probes.tops, len(self._filter)), probes.bits)
        self._lay(
            np.concatenate([self._open_page[0], prints]), np.concatenate([self._open_page[1], positions])
        )

    def _lay(self, prints: Words, positions: Words, count: int | None = None) -> None:
        """Write `count` pages, or else all before the last entry's page, which stays open for more."""
        homes = np.maximum(_scaled(prints >> _HALF, self._span.home_pages) - self._pages, 0) * _SLOTS
        steps = np.arange(len(prints))
        slots = np.maximum.accumulate(homes - steps) + steps
        count = int(slots[-1]) // _SLOTS if count is None else count
        laid = int(np.searchsorted(slots, count * _SLOTS))
        self._open_page = prints[laid:], positions[laid:]
        pages = np.empty(count, _PAGE)
        for name, values in (("prints", prints), ("positions", positions)):
            column = np.zeros(count * _SLOTS, np.uint64)
            column[slots[:laid]] = values[:laid]
            pages[name] = column.reshape(count, _SLOTS)
        content = pages.view(np.uint8).data
        pages["sum"] = _sums(content, _SUMMED_BYTES, self._seed + self._pages)
        self._pages += count
        self._unsynced += self._file.write(content)
        # One sync of a whole large run would hold up the node for seconds.
        if self._unsynced >= _SYNC_BYTES:
            self._sync()

    def _sync(self) -> None:
        self._file.flush()
        disk.flush(self._file.fileno())
        self._unsynced = 0

    def finish(self) -> IndexRun:
        span = self._span
        if self._added != span.size:
            raise DamagedIndexError(f"{span.name} would have {self._added:,} of its {span.size:,} entries")
        self._lay(*self._open_page, max(span.home_pages - self._pages, 1) + 1)
        self._file.write(self._filter.data)
        self._file.seek(0)
        fields = (span.stamp, span.first, span.last, span.size, self._pages, zlib.crc32(self._filter.data))
        self._file.write(_with_sum(_HEADER.pack(_MAGIC, *fields)))
        self._sync()
        self._file.close()
        self._filter = self._filter[:0].copy()
        self._draft.replace(self._path)
        disk.sync(self._path.parent)
        return IndexRun(self._path)

    def abandon(self) -> None:
        self._draft.unlink(missing_ok=True)
        self._file.close()


class _Head:
    """What has been read of one run and not yet merged."""

    def __init__(self, source: Iterator[Entries], share: int) -> None:
        self._source, self._share = source, share
        self.prints = self.positions = np.zeros(0, np.uint64)

    def fill(self) -> bool:
        """Whether any is left. A head that ran low would make the next step small for every run."""
        if len(self.prints) <= self._share // 2 and (more := next(self._source, None)):
            self.prints = np.concatenate([self.prints, more[0]])
            self.positions = np.concatenate([self.positions, more[1]])
        return len(self.prints) > 0

    def take(self, bound: np.uint64) -> Entries:
        cut = int(self.prints.searchsorted(bound, "right"))
        taken = self.prints[:cut], self.positions[:cut]
        self.prints, self.positions = self.prints[cut:], self.positions[cut:]
        return taken


def merged(runs: list[IndexRun], size: int) -> Iterator[Entries]:
    """The entries of several runs in order, about `size` at a time."""
    total = sum(run.span.size for run in runs) + 1
    shares = [size * run.span.size // total for run in runs]
    heads = [_Head(run.entries(share), share) for run, share in zip(runs, shares, strict=True)]
    while heads := [head for head in heads if head.fill()]:
        bound = min(head.prints[-1] for head in heads)
        prints, positions = map(np.concatenate, zip(*[head.take(bound) for head in heads], strict=True))
        order = prints.argsort(kind="stable")
        yield prints.take(order), positions.take(order)
