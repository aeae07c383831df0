"""The index from a transaction's id to its height and place. All of it can be rebuilt from the blocks.

The newest ids are in a dictionary, which a start reads again from the blocks. The rest are in runs, which
are merged a step at a time so that there are few. Runs hold 64-bit fingerprints under a secret key, so nobody
can grind ids that collide or crowd a page, and a match counts only once the block's own id confirms it.
"""

import logging
import operator
import re
import struct
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np

from snowray.node import disk
from snowray.node.store.database import StoreTables
from snowray.node.store.errors import DamagedError, DamagedIndexError
from snowray.node.store.runs import Entries, IndexRun, Probes, RunWriter, Span, Words, filter_bits, merged

INDEX = "index"
RECENT_IDS, RECENT_BLOCKS = 2**15, 2**10
"""The dictionary becomes a run when it has this many ids, or spans this many blocks."""
MERGE_STEP = 2**14
FEW = 12
PLACE_BITS = 13
"""A position is a height, followed by this many bits for the place in the block."""
_PROGRESS_S = 5.0
_log = logging.getLogger(__name__)
_words = struct.Struct("<4Q").unpack
_NAME = re.compile(r"(\d+)-(\d+)\.run")


def fingerprints(secret: bytes, ids: bytes) -> Words:
    """Of joined ids: the sum of each one's four words, times secret odd numbers."""
    prints: Words = np.frombuffer(ids, "<u8").reshape(-1, 4) @ (np.frombuffer(secret, "<u8") | np.uint64(1))
    return prints


def stamp(tables: StoreTables, last: int) -> bytes:
    return sha256(tables.state.secret + tables.final(last).contents.hash).digest()


def run_files(directory: Path) -> list[Path]:
    """The fewest runs that cover the heights from 1 without a gap. A crash may have left others."""
    ends: dict[int, int] = {}
    for path in directory.glob("*.run"):
        if found := _NAME.fullmatch(path.name):
            first, last = int(found[1]), int(found[2])
            ends[first] = max(last, ends.get(first, first))
    paths, first = [], 1
    while first in ends:
        paths.append(directory / f"{first}-{ends[first]}.run")
        first = ends[first] + 1
    return paths


def belongs(run: IndexRun, tables: StoreTables) -> bool:
    span = run.span
    return (
        span.name == run.path.name
        and span.last <= tables.state.height
        and span.stamp == stamp(tables, span.last)
    )


class _Merge(NamedTuple):
    runs: list[IndexRun]
    entries: Iterator[Entries]
    writer: RunWriter


class Index:
    def __init__(self, directory: Path, tables: StoreTables) -> None:
        self._directory = directory
        self._tables = tables
        self._factors = [word | 1 for word in _words(tables.state.secret)]
        self._runs: list[IndexRun] = []
        self._merges: list[_Merge] = []
        self._recent: dict[bytes, int] = {}
        self._height = self._owed = 0

    def load(self) -> None:
        """Open the runs that are sound, and index again whatever they do not cover."""
        if not self._directory.is_dir():
            self._directory.mkdir()
            disk.inherit_owner(self._directory)
            disk.sync(self._directory.parent)
        with suppress(DamagedIndexError):
            for path in run_files(self._directory):
                self._runs.append(IndexRun(path))
                if not belongs(self._runs[-1], self._tables):
                    self._runs.pop().close()
                    break
        for path in set(self._directory.iterdir()) - {run.path for run in self._runs}:
            if path.suffix in (".run", ".new"):
                path.unlink()
        self._height = self._covered
        for run in self._runs:
            if run.lacks_filter:
                self._begin_merge([run])
        self._plan()
        self._catch_up()

    def _catch_up(self) -> None:
        tip, told_at = self._tables.state.height, time.monotonic()
        for height in range(self._height + 1, tip + 1):
            if time.monotonic() - told_at >= _PROGRESS_S:
                told_at = time.monotonic()
                _log.info("rebuilding the index: at block %s of %s", f"{height:,}", f"{tip:,}")
            joined = self._tables.ids(height)
            self.add([joined[start : start + 32] for start in range(0, len(joined), 32)])

    def close(self) -> None:
        while self._merges:
            with suppress(OSError):
                self._merges.pop().writer.abandon()
        while self._runs:
            self._runs.pop().close()

    def discard(self) -> None:
        """After damage, so that the next start rebuilds it."""
        for run in self._runs:
            with suppress(OSError):
                run.path.unlink()

    @property
    def _covered(self) -> int:
        return self._runs[-1].span.last if self._runs else 0

    def add(self, ids: Sequence[bytes]) -> None:
        """Take the ids of the next final block, which is stored already."""
        self._height += 1
        start = self._height << PLACE_BITS
        self._recent.update(zip(ids, range(start, start + len(ids)), strict=True))
        if len(self._recent) >= RECENT_IDS or self._height - self._covered >= RECENT_BLOCKS:
            self._flush()
        # Each id pays for more merging than it causes, and more when runs pile up, so no idle time is needed.
        self._owed += (len(ids) + 1) * 2 * len(self._runs)
        while self._merges and self._owed >= MERGE_STEP:
            self._owed -= self._step()
        if not self._merges:
            self._owed = 0

    def locate(self, ids: Sequence[bytes]) -> dict[bytes, tuple[int, int]]:
        recent = self._recent
        found = {id: divmod(recent[id], 1 << PLACE_BITS) for id in recent.keys() & ids}
        if not self._runs or len(found) == len(ids):
            return found
        matches = defaultdict(list)
        for id, run, fingerprint in self._few(ids) if len(ids) <= FEW else self._many(ids):
            for position in run.positions(fingerprint):
                matches[position >> PLACE_BITS].append((id, position % (1 << PLACE_BITS)))
        for height, some in matches.items():
            stored = self._tables.ids_at(height, [place for _, place in some])
            for (id, place), there in zip(some, stored, strict=True):
                if id != there:
                    # This read is checked, and makes damaged ids afresh if the block has its transactions.
                    there = self._tables.ids(height)[32 * place : 32 * place + 32]
                if id == there:
                    found[id] = height, place
                else:
                    self._check_collision(id, there, height)
        return found

    def _many(self, ids: Sequence[bytes]) -> Iterator[tuple[bytes, IndexRun, int]]:
        """Each id with each run whose filter it passes, and its fingerprint."""
        if set(map(len, ids)) != {32}:
            ids = [id for id in ids if len(id) == 32]
        probes = Probes.of(fingerprints(self._tables.state.secret, b"".join(ids)))
        for run in self._runs:
            for place in run.candidates(probes):
                yield ids[place], run, probes.prints.item(place)

    def _few(self, ids: Sequence[bytes]) -> Iterator[tuple[bytes, IndexRun, int]]:
        """The same in plain Python, which for a few ids is many times faster."""
        for id in ids:
            if len(id) == 32:
                fingerprint = sum(map(operator.mul, _words(id), self._factors)) % 2**64
                bits = filter_bits(fingerprint)
                yield from [(id, run, fingerprint) for run in self._runs if run.may_have(fingerprint, bits)]

    def _check_collision(self, id: bytes, there: bytes, height: int) -> None:
        """Another id is where the run points. Unless it has the same fingerprint, something is damaged."""
        if len(there) != 32 or len(set(fingerprints(self._tables.state.secret, id + there).tolist())) != 1:
            raise DamagedError(f"the ids of block {height} are not those that were indexed")

    def _flush(self) -> None:
        recent = self._recent
        prints = fingerprints(self._tables.state.secret, b"".join(recent))
        positions, order = np.fromiter(recent.values(), np.uint64, len(recent)), prints.argsort()
        span = Span(self._covered + 1, self._height, len(recent), stamp(self._tables, self._height))
        writer = RunWriter(self._directory, span)
        try:
            writer.add(prints.take(order), positions.take(order))
            self._runs.append(writer.finish())
        except BaseException:
            writer.abandon()
            raise
        recent.clear()
        self._plan()

    def _plan(self) -> None:
        """Merge a run with all that are newer once they have twice its size.

        So an id is written again each time that the chain triples. Fewer runs would cost more than they save.
        """
        free = self._runs[self._runs.index(self._merges[-1].runs[-1]) + 1 :] if self._merges else self._runs
        sizes = [run.span.size + 1 for run in free]
        start = next((i for i, size in enumerate(sizes) if 2 * size <= sum(sizes[i + 1 :])), None)
        if start is not None:
            self._begin_merge(free[start:])

    def _begin_merge(self, runs: list[IndexRun]) -> None:
        span = runs[-1].span._replace(first=runs[0].span.first, size=sum(run.span.size for run in runs))
        self._merges.append(_Merge(runs, merged(runs, MERGE_STEP), RunWriter(self._directory, span)))

    def maintain(self) -> bool:
        """Do one step of merging, if there is any. Returns whether more is left."""
        if self._merges:
            self._step()
        return bool(self._merges)

    def _step(self) -> int:
        """Advance the newest merge, which is the smallest. Returns how many entries that took."""
        runs, entries, writer = self._merges[-1]
        if some := next(entries, None):
            writer.add(*some)
            return len(some[0])
        start = self._runs.index(runs[0])
        self._runs[start : start + len(runs)] = [writer.finish()]
        self._merges.pop()
        for run in runs:
            run.close()
            if run.path != self._runs[start].path:
                run.path.unlink(missing_ok=True)
        self._plan()
        return 0
