"""Reading the directories that are left of a chain, and the one history that their stores add up to."""

import tempfile
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from snowray.errors import InputError
from snowray.node.home import CERTIFICATE, CONFIG, GENESIS, KEY, Papers, check_files, locked, read_papers
from snowray.node.store.database import DATABASE, LOG, Owner, StoreTables, connect
from snowray.node.store.errors import FAULTS, DamagedError, StoreError, store_error
from snowray.node.store.mark import SaveMark, read_mark
from snowray.node.store.opening import check_owner, inspect
from snowray.node.store.reading import readable
from snowray.node.upkeep import copy_store
from snowray.protocol.chain.digests import Hashed, proposal_text
from snowray.protocol.chain.lineage import Lineage
from snowray.protocol.chain.signing import verify


@dataclass(frozen=True, eq=False)
class Survivor:
    """A node's directory or a backup. It stays locked and open, and is never written to."""

    path: Path
    papers: Papers
    lineage: Lineage
    tables: StoreTables | None = None
    """None if its store is lost."""
    mark: SaveMark = SaveMark()  # noqa: RUF009
    held: Hashed | None = None
    """The block that it held or precommitted, at the height after its last."""

    @property
    def key(self) -> bytes:
        return self.papers.identity.key.public_bytes_raw()

    @property
    def height(self) -> int:
        return 0 if self.tables is None else self.tables.state.height

    @property
    def is_current(self) -> bool:
        """Whether nothing shows that it has forgotten anything."""
        if self.tables is None or self.mark.stale:
            return False
        return not self.tables.state.recovering and self.mark.saves <= self.tables.state.saves

    def hash_at(self, height: int) -> bytes:
        """Of one of its blocks."""
        with _reading(self.path):
            return self.tables.final(height).contents.hash if self.tables else b""

    def agreed(self, hash_at: Callable[[int], bytes], height: int) -> int:
        """How many blocks it shares with a history of that height. Each hash covers all before it."""
        top = min(self.height, height)
        if not top or self.hash_at(top) == hash_at(top):
            return top
        return bisect_left(range(1, top), True, key=lambda one: self.hash_at(one) != hash_at(one))

    def sound_block(self, height: int) -> Hashed | None:
        with _reading(self.path), suppress(DamagedError):
            if self.tables is not None:
                hashed = self.lineage.hashed(self.tables.block(height))
                is_signed = verify(hashed.block.proposer, hashed.block.signature, proposal_text(hashed))
                if is_signed and hashed.hash == self.tables.final(height).contents.hash:
                    return hashed
        return None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (StoreError, *FAULTS) as error:
        if isinstance(problem := store_error(error), DamagedError):
            raise InputError(
                f"{path / DATABASE} is damaged: {problem}. Give a backup in its place, or move {DATABASE} "
                "out of that directory, which then takes its blocks from the others"
            ) from None
        raise InputError(f"{path / DATABASE} cannot be read: {problem}") from None


@contextmanager
def opened(paths: Sequence[Path]) -> Iterator[list[Survivor]]:
    """The lock shows that each node is stopped, and keeps it so."""
    with ExitStack() as stack:
        yield [_open(path, stack) for path in {path.resolve(): path for path in paths}.values()]


def _open(path: Path, stack: ExitStack) -> Survivor:
    check_files(path, (KEY, CONFIG, CERTIFICATE, GENESIS))
    stack.enter_context(locked(path))
    papers = read_papers(path)
    genesis = papers.charter.committee
    if not (path / DATABASE).exists():
        return Survivor(path, papers, Lineage(genesis))
    with _reading(path):
        store, mark = stack.enter_context(readable(path)), SaveMark(stale=True)
        with suppress(DamagedError):
            mark = read_mark(store) or SaveMark()
        found = inspect(store)
        check_owner(path, found, Owner(papers.identity.key.public_bytes_raw(), genesis.terms.chain))
        if found.version == 1:
            upgraded = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            (upgraded / DATABASE).touch()
            copy_store(store, upgraded, papers)
            store = upgraded
        # SQLite makes a log even for a reader, unless it is told that nobody writes.
        mode = "ro" if (store / LOG).exists() else "ro&immutable=1"
        tables = StoreTables(stack.enter_context(closing(connect(store / DATABASE, mode))))
        tables.follow(Lineage(genesis))
        undecided = tables.undecided()
    return Survivor(path, papers, Lineage(genesis), tables, mark, undecided and undecided.hold)


class Salvage(NamedTuple):
    """One history, and how many of its blocks each survivor has."""

    origin: bytes
    shares: dict[Survivor, int]

    @property
    def height(self) -> int:
        return max(self.shares.values())

    def blocks(self) -> Iterator[Hashed]:
        """Each from whichever store has it sound, and with its transactions if any has those."""
        parent = self.origin
        for height in range(1, self.height + 1):
            hashed = self._best_copy(height, parent)
            parent = hashed.hash
            yield hashed

    def _best_copy(self, height: int, parent: bytes) -> Hashed:
        bare = None
        for survivor, share in self.shares.items():
            hashed = survivor.sound_block(height) if height <= share else None
            if hashed is not None and (hashed.block.height, hashed.block.parent) == (height, parent):
                if not hashed.block.pruned_ids:
                    return hashed
                bare = hashed
        if bare is None:
            raise DamagedBlocksError(height)
        return bare


class DamagedBlocksError(Exception):
    """No survivor has a sound copy of the block of this height."""

    def __init__(self, height: int) -> None:
        self.height = height
