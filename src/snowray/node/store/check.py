"""The full check: every block, seal and page of the index. It changes nothing, so the node may be running."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from snowray.node.store.database import DATABASE, StoreTables, version_of
from snowray.node.store.errors import DamagedBlockError, DamagedError, DamagedIndexError
from snowray.node.store.index import INDEX, MERGE_STEP, PLACE_BITS, belongs, fingerprints, run_files
from snowray.node.store.migration import check_old
from snowray.node.store.reading import read_database
from snowray.node.store.runs import IndexRun, Words
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import Hashed, proposal_text
from snowray.protocol.chain.lineage import Lineage
from snowray.protocol.chain.merkle import History
from snowray.protocol.chain.signing import change_problem, is_sealed, verify
from snowray.protocol.wire.messages import Block


class Summary(NamedTuple):
    version: int
    height: int
    transactions: int
    pruned_blocks: int = 0
    set_number: int = 0
    recovering: bool = False
    missing_blocks: int = 0
    """Those that should have their transactions, and do not. The damaged are among them."""
    earliest_whole_block: int = 1
    """From this height on, no block lacks its transactions."""
    damaged_blocks: tuple[int, ...] = ()
    """The heights of those that a node mends by itself, or with a peer's copy."""


def check_database(path: Path, genesis: Committee, keep_blocks: int | None = None) -> Summary:
    """It raises `DamagedError` for any damage that a node cannot run with."""

    def check(connection: sqlite3.Connection) -> Summary:
        (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise DamagedError(" ".join(verdict.split()))
        if version_of(connection) == 1:
            return Summary(1, *check_old(connection, genesis))
        return _check_tables(StoreTables(connection), genesis, keep_blocks)

    return read_database(path, check)


def _check_tables(tables: StoreTables, genesis: Committee, keep_blocks: int | None) -> Summary:
    tables.follow(lineage := Lineage(genesis))
    committee, changes, transactions, pruned = lineage.foundings[0], [], 0, 0
    floor = 0 if keep_blocks is None else tables.state.height - keep_blocks
    missing = last_bare = 0
    for height, block, count in _linked_blocks(tables, lineage.origin):
        transactions += count
        if block is None or block.pruned_ids:
            pruned, missing, last_bare = pruned + 1, missing + (block is None or height > floor), height
        if block is not None and block.change is not None:
            if problem := change_problem(committee, block.change, verify):
                raise DamagedError(f"in block {block.height}, {problem}")
            _check_seal(tables, committee)
            changes.append(block.height)
            committee = committee.after(block.change)
        for founding in lineage.foundings[1:]:
            committee = _refounded(tables, height, committee, founding)
    _check_seal(tables, committee)
    if changes != tables.changes():
        raise DamagedError("the list of changes to the set does not match the blocks")
    tables.undecided()
    state, version = tables.state, version_of(tables.connection)
    holes = (missing, last_bare + 1, tuple(sorted(tables.damaged)))
    return Summary(version, state.height, transactions, pruned, committee.number, state.recovering, *holes)


def _refounded(tables: StoreTables, height: int, committee: Committee, founding: Committee) -> Committee:
    """The set after this height, which is `founding` if that took over there."""
    ancestor = founding.ancestor
    if ancestor is None or ancestor.height != height:
        return committee
    history = History(height, lambda earlier: tables.final(earlier).subtrees).root
    found = (tables.final(height).contents.hash, history, committee.number + 1)
    if found != (ancestor.hash, ancestor.history, founding.number):
        raise DamagedError(f"blocks 1 to {height} are not those that the genesis inherits")
    return founding


def _linked_blocks(tables: StoreTables, origin: bytes) -> Iterator[tuple[int, Block | None, int]]:
    """Each height, its block unless that is lost, and its count of transactions."""
    history, parent = History(0, lambda height: tables.final(height).subtrees), origin
    needed = {*tables.changes(), tables.state.height}
    for height in range(1, tables.state.height + 1):
        row, ids = tables.final(height), tables.ids(height)
        try:
            block = tables.block(height)
        except DamagedBlockError:
            if height in needed:
                raise
            block = None
        if block is not None:
            _check_block(tables.hashed(block), (row.contents.hash, height, parent), ids, history.root)
        if history.append(parent := row.contents.hash) != list(row.subtrees):
            raise DamagedError(f"block {height} does not match the tree of earlier blocks")
        yield height, block, len(ids) // 32
    if parent != tables.state.hash:
        raise DamagedError("the last block is not the one that was saved last")


def _check_block(hashed: Hashed, place: tuple[bytes, int, bytes], ids: bytes, history: bytes) -> None:
    """`place` is the hash, height and parent that it must have."""
    block, (_, height, _) = hashed.block, place
    if (hashed.hash, block.height, block.parent) != place:
        raise DamagedError(f"block {height} does not follow the one before it")
    if not verify(block.proposer, block.signature, proposal_text(hashed)):
        raise DamagedError(f"block {height} has a false signature")
    if ids != b"".join(hashed.ids):
        raise DamagedError(f"the ids of block {height} do not match its transactions")
    if block.place is None and block.history != history:
        raise DamagedError(f"block {height} does not match the tree of earlier blocks")


def _check_seal(tables: StoreTables, committee: Committee) -> None:
    seal = tables.seal(committee.number)
    if seal is None:
        return
    elsewhere = seal.height <= tables.state.height and seal.block != tables.final(seal.height).contents.hash
    if elsewhere or not is_sealed(committee, seal, verify):
        raise DamagedError(f"the seal of set {committee.number} does not prove a block of this chain")


def check_index(directory: Path, genesis: Committee) -> None:
    """Compare each run with the blocks that it covers. What no run covers, the next start indexes."""
    with ExitStack() as stack:
        runs = _open_runs(directory / INDEX, stack)
        # The runs were opened first, so none is ahead of this view of the blocks.
        read_database(
            directory / DATABASE, lambda connection: _check_runs(runs, StoreTables(connection), genesis)
        )


def _check_runs(runs: list[IndexRun], tables: StoreTables, genesis: Committee) -> None:
    tables.follow(Lineage(genesis))
    for run in runs:
        if not belongs(run, tables):
            raise DamagedIndexError(f"{INDEX}/{run.path.name} was made from another store")
        total = sum(_digest(*entries) for entries in run.entries(MERGE_STEP))
        for height in range(run.span.first, run.span.last + 1):
            prints = fingerprints(tables.state.secret, tables.ids(height))
            total -= _digest(prints, np.arange(len(prints), dtype=np.uint64) + (height << PLACE_BITS))
        if total % 2**64:
            raise DamagedIndexError(f"{INDEX}/{run.path.name} does not match the blocks")


def _open_runs(directory: Path, stack: ExitStack) -> list[IndexRun]:
    runs = []
    for path in run_files(directory):
        try:
            runs.append(stack.enter_context(closing(IndexRun(path))))
        except FileNotFoundError:
            # A running node has just merged it into another, from the same blocks.
            continue
    return runs


def _digest(prints: Words, positions: Words) -> int:
    """A sum, so that it does not depend on the order."""
    return int((prints * (2 * positions + 1)).sum())
