"""The final blocks that a store should have whole and has not: the machine's `Archive`.

On disk a hole is only a block's row that says `bare`, so each start counts them again, a little at a time.
"""

import logging
from collections.abc import Sequence

from snowray.node.store.database import StoreTables
from snowray.node.store.errors import DamagedBlockError
from snowray.protocol.storage import Save

_COUNT_STEP, _UNPRUNE_STEP = 1024, 256

_log = logging.getLogger(__name__)


class Holes:
    def __init__(self, tables: StoreTables) -> None:
        self.missing = 0
        self._tables = tables
        self._flags = bytearray()
        """By height. It ends with the last hole."""
        self._lost: set[int] = set()
        self._floor = 0
        """Blocks up to this height need no transactions."""
        self._uncounted = tables.state.height
        """The highest block that has yet to be looked at."""

    @property
    def last_hole(self) -> int:
        return max(0, len(self._flags) - 1)

    def holes(self, first: int, span: int) -> Sequence[int]:
        lowest = self._flags.find(1, first)
        flags = self._flags[lowest : lowest + span] if lowest >= 0 else b""
        return [lowest + place for place, flag in enumerate(flags) if flag]

    def is_lost(self, height: int) -> bool:
        return height in self._lost

    def is_wanted(self, height: int) -> bool:
        """Whether this node keeps that block's transactions, if it can get them."""
        return height > self._floor

    @property
    def is_counted(self) -> bool:
        return max(self._uncounted, self._tables.state.pruned) <= self._floor

    @property
    def earliest_whole(self) -> int:
        """The height from which every block is whole. It holds only once all is counted."""
        return max(self._floor, self.last_hole) + 1

    def _add(self, height: int) -> None:
        self._flags.extend(bytes(max(0, height + 1 - len(self._flags))))
        self.missing += not self._flags[height]
        self._flags[height] = 1

    def _clear(self, first: int, last: int) -> None:
        flags = self._flags
        if found := flags.count(1, first, last + 1):
            self.missing -= found
            flags[first : last + 1] = bytes(min(last + 1, len(flags)) - first)
            if not flags[-1]:
                del flags[flags.rfind(1) + 1 :]

    def note(self, save: Save) -> None:
        """Call it once the save is written."""
        for hashed in save.mended:
            self._lost.discard(height := hashed.block.height)
            if not (self._tables.final(height).contents.bare and self.is_wanted(height)):
                self._clear(height, height)
        for final in save.final:
            if final.hashed.block.pruned_ids and self.is_wanted(final.hashed.block.height):
                self._add(final.hashed.block.height)

    def count(self, keep_blocks: int | None, executed: int | None) -> None:
        """Look at some more blocks. An application needs those after `executed`, unless they are pruned."""
        state = self._tables.state
        floor = 0 if keep_blocks is None else state.height - keep_blocks
        if executed is not None:
            floor = min(floor, max(executed, state.pruned))
        if floor > self._floor:
            self._clear(self._floor + 1, floor)
            self._floor = floor
            for height in self._lost:
                self._add(height)
        first = max(self._floor, self._uncounted - _COUNT_STEP) + 1
        for height, row in enumerate(self._tables.finals(first, self._uncounted), first):
            if row.contents.bare:
                self._add(height)
        self._uncounted = min(self._uncounted, first - 1)

    @property
    def needs_repair(self) -> bool:
        return bool(self._tables.damaged - self._lost) or self._tables.state.pruned > self._floor

    def repair(self) -> None:
        """Turn damage, and pruning that the config no longer asks for, into holes. It needs a transaction."""
        tables = self._tables
        for height in sorted(tables.damaged - self._lost):
            self._salvage(height)
        tables.damaged.clear()
        pruned = tables.state.pruned
        kept = min(pruned, max(self._floor, pruned - _UNPRUNE_STEP))
        for height in range(kept + 1, pruned + 1):
            if tables.unprune(height):
                self._add(height)
        tables.update(pruned=kept)

    def _salvage(self, height: int) -> None:
        tables = self._tables
        try:
            hashed = tables.hashed(tables.block(height))
        except DamagedBlockError:
            tables.mark(height, bare=True)
            self._lost.add(height)
        else:
            tables.rewrite(hashed)
            if not (hashed.block.pruned_ids and self.is_wanted(height)):
                _log.warning("block %d was damaged on disk, and is mended. Check the disk", height)
                return
        self._add(height)
        _log.warning("block %d is damaged on disk, and will be fetched again. Check the disk", height)
