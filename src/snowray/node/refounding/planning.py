"""Working out a refounding, or checking another operator's. Nothing here writes a file."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from snowray.errors import InputError
from snowray.node.changes.file import as_founder
from snowray.node.changes.new_terms import TermEdits, share_in_words, terms_to_state
from snowray.node.changes.proposing import Edits, edited_members, known_name
from snowray.node.genesis import MAX_GENESIS_BYTES, Charter, Continuation, FullGenesis, parse_genesis
from snowray.node.home import read_file
from snowray.node.refounding.hashes import HASHES, new_history, read_hashes
from snowray.node.refounding.survivors import DamagedBlocksError, Salvage, Survivor
from snowray.protocol.chain.committee import Ancestor, Committee
from snowray.protocol.chain.lineage import Lineage
from snowray.protocol.wire.messages import Block


class Wishes(NamedTuple):
    """What the operator who writes the genesis may choose."""

    edits: Edits = Edits()
    terms: TermEdits = TermEdits()
    keep: Sequence[str] = ()
    """The names of members who stay, though their directories are elsewhere."""
    follow: Path | None = None
    height: int | None = None


class Plan(NamedTuple):
    genesis: bytes
    charter: Charter
    ancestor: Ancestor
    salvage: Salvage
    old: Committee | None
    """The last set of the old chain, if the survivors have every inherited block."""
    pruned: int
    """The last height whose transactions none of them has, or 0."""
    adopted: bool


class _Walk(NamedTuple):
    hash: bytes
    history: bytes
    committee: Committee
    pruned: int


def _walk(salvage: Salvage, lineage: Lineage) -> _Walk:
    history, last, changes, pruned = new_history(), b"", [], 0
    latest: dict[int, Block] = {}
    for hashed in salvage.blocks():
        block, last = hashed.block, hashed.hash
        history.append(last)
        pruned = block.height if block.pruned_ids else pruned
        if block.change is not None:
            changes.append(block.height)
            latest = {block.height: block}
    committee = lineage.committee(
        changes, lineage.set_number(changes, salvage.height + 1), latest.__getitem__
    )
    return _Walk(last, history.root, committee, pruned)


def plan_founding(survivors: Sequence[Survivor], wishes: Wishes) -> Plan:
    lineage = survivors[0].lineage
    for other in survivors:
        if other.lineage.genesis.terms.chain != lineage.genesis.terms.chain:
            raise InputError(f"{survivors[0].path} and {other.path} belong to different geneses")
    best = _best(survivors, wishes.follow)
    height = _height(best, wishes.height)
    salvage = Salvage(lineage.origin, {one: one.agreed(best.hash_at, height) for one in survivors})
    try:
        walk = _walk(salvage, lineage)
    except DamagedBlocksError as error:
        raise InputError(
            f"no store has a sound copy of block {error.height}. Add a backup that has one. To give up that "
            f"block and all after it, give --height {error.height - 1}"
        ) from None
    continues = Continuation(
        height=height,
        hash=walk.hash.hex(),
        history=walk.history.hex(),
        set_number=walk.committee.number + 1,
        genesis=msgspec.Raw(best.papers.charter.genesis.encode()),
    )
    text = _genesis(walk.committee, survivors, wishes, continues).encode()
    if len(text) > MAX_GENESIS_BYTES:
        raise InputError(f"the genesis would be over the limit of {MAX_GENESIS_BYTES:,} bytes")
    ancestor = Ancestor(lineage.genesis, height, walk.hash, walk.history)
    return Plan(text, parse_genesis(text), ancestor, salvage, walk.committee, walk.pruned, adopted=False)


def _best(survivors: Sequence[Survivor], follow: Path | None) -> Survivor:
    """The one with the most blocks, among those that have all of `follow`'s."""
    if follow is not None:
        chosen = next((one for one in survivors if one.path.resolve() == follow.resolve()), None)
        if chosen is None:
            raise InputError(f"--follow: {follow} is not among the directories that were given")
        survivors = [one for one in survivors if one.agreed(chosen.hash_at, chosen.height) == chosen.height]
    best = max(survivors, key=lambda one: one.height)
    for other in survivors:
        if (agreed := other.agreed(best.hash_at, best.height)) < other.height:
            raise InputError(
                f"{best.path}, at height {best.height}, and {other.path}, at height {other.height}, have "
                f"different blocks from height {agreed + 1}. Name the one to keep with --follow DIRECTORY"
            )
    return best


def _height(best: Survivor, wanted: int | None) -> int:
    least = max(1, best.lineage.inherited)
    if not best.height:
        raise InputError("none of these has a block. Add a store or a backup that has, or use snowray init")
    if best.height < least:
        raise InputError(
            f"these have {best.height:,} of the {least:,} blocks that their genesis inherits. Add a store "
            "that has them all, or refound the directories from before that genesis"
        )
    if wanted is not None and not least <= wanted <= best.height:
        raise InputError(f"--height must be from {least} to {best.height}, not {wanted}")
    return wanted or best.height


def _genesis(
    old: Committee, survivors: Sequence[Survivor], wishes: Wishes, continues: Continuation
) -> FullGenesis:
    edits, here, names = wishes.edits, {one.key for one in survivors}, [one.name for one in old.members]
    staying = {known_name(names, "--keep", name) for name in wishes.keep}
    staying |= {text.rpartition("=")[0].strip() for text in (*edits.stake, *edits.key, *edits.address)}
    lost = [one.name for one in old.members if one.key not in here and one.name not in staying]
    if len({*lost, *edits.remove}) >= len(names) and not edits.add:
        raise InputError("the new set would be empty. Give a member's directory, --keep NAME or --add")
    members = edited_members(old, edits._replace(remove=[*edits.remove, *lost]))
    stated = terms_to_state(old.terms, wishes.terms) or old.terms.as_stated()
    terms = old.terms.replaced_by(stated)
    return FullGenesis(
        version=3,
        time_ms=time.time_ns() // 1_000_000,
        rule=terms.rule,
        max_faulty=share_in_words(terms.max_faulty),
        sampling=terms.sampling,
        bits=terms.bits,
        slot_ms=stated.slot_ms,
        block_bytes=terms.block_bytes,
        block_transactions=terms.block_transactions,
        validators=tuple(map(as_founder, members)),
        continues=continues,
    )


def plan_adoption(survivors: Sequence[Survivor], path: Path, *, discard: bool) -> Plan:
    """Only blocks that are shown to be inherited are carried over. The node fetches the rest."""
    text, charter = read_file(path, lambda text: (text, parse_genesis(text)))
    lineage, ancestor = Lineage(charter.committee), charter.committee.ancestor
    if ancestor is None:
        raise InputError(f"{path} continues no chain. Give the genesis.json that snowray refound wrote")
    shares = {one: _inherited(one, lineage, ancestor, path) for one in survivors}
    for one, share in shares.items():
        if share < one.height and not discard:
            raise InputError(
                f"{path} leaves out blocks {share + 1} to {one.height} of {one.path}, which were final. "
                "Write the genesis from this store instead or, to lose them, give --discard"
            )
    salvage = Salvage(lineage.origin, shares)
    try:
        walk = _walk(salvage, Lineage(ancestor.genesis))
    except DamagedBlocksError as error:
        raise InputError(
            f"no store has a sound copy of block {error.height}. Add a backup that has one, or move chain.db "
            "out of the directory, and the node fetches every block"
        ) from None
    is_whole = salvage.height == ancestor.height
    found = (walk.hash, walk.history, walk.committee.number + 1)
    if is_whole and found != (ancestor.hash, ancestor.history, charter.committee.number):
        raise InputError(f"{path} was edited: its history or its set_number is not that of these blocks")
    return Plan(
        text, charter, ancestor, salvage, walk.committee if is_whole else None, walk.pruned, adopted=True
    )


def _inherited(survivor: Survivor, lineage: Lineage, ancestor: Ancestor, path: Path) -> int:
    *earlier, new = (one.terms.chain for one in lineage.foundings)
    chain = survivor.lineage.genesis.terms.chain
    if chain == new:
        raise InputError(f"{survivor.path} has this genesis already. Start it with snowray node")
    if chain not in earlier:
        raise InputError(
            f"{path} does not continue chain {chain.hex()[:12]}, which {survivor.path} belongs to"
        )
    if not survivor.height:
        return 0
    if survivor.height >= ancestor.height and survivor.hash_at(ancestor.height) == ancestor.hash:
        return ancestor.height
    if not (hashes := path.with_name(HASHES)).is_file():
        raise InputError(
            f"{survivor.path} does not have block {ancestor.height} of {path}, so its own blocks cannot be "
            f"checked. Copy {HASHES}, which was written with that genesis, to {hashes}"
        )
    with read_hashes(hashes, ancestor) as hash_at:
        return survivor.agreed(hash_at, ancestor.height)
