"""Writing a refounded chain's directories. They are built under another name, and appear in one rename."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from snowray.errors import InputError
from snowray.node import disk
from snowray.node.home import GENESIS, locked
from snowray.node.refounding.execution import Bequest, bequests, carry_over
from snowray.node.refounding.hashes import HASHES, new_history, write_hashes
from snowray.node.refounding.planning import Plan
from snowray.node.refounding.survivors import DamagedBlocksError, Survivor
from snowray.node.store.check import check_database
from snowray.node.store.database import DATABASE, Owner, drafted
from snowray.node.store.errors import FAULTS, StoreError, store_error
from snowray.node.store.mark import SaveMark, write_mark
from snowray.node.upkeep import copy_papers
from snowray.protocol.chain.lineage import Lineage
from snowray.protocol.storage import Final, Save

_DRAFT = ".refounding"


def heirs(plan: Plan) -> dict[str, Survivor]:
    """The name of each new directory, and whose key it gets. A node and its backups get one between them."""
    by_key: dict[bytes, Survivor] = {}
    for one in plan.salvage.shares:
        by_key.setdefault(one.key, one)
    named: dict[str, Survivor] = {}
    for one in by_key.values():
        stem = one.path.resolve().name
        names = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
        named[next(name for name in names if name not in (*named, GENESIS, HASHES))] = one
    return named


def executions(plan: Plan) -> dict[Survivor, Bequest]:
    return bequests(plan.salvage, list(heirs(plan).values()), plan.pruned)


def check_destination(out: Path, survivors: list[Survivor]) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty directory, and refound never overwrites")
    if out.is_mount():
        raise InputError(f"{out} is a mount point, which cannot be replaced. Name a new directory inside it")
    if out.resolve().name.endswith(_DRAFT) or _draft_of(out).is_symlink():
        raise InputError(
            f"a name that ends in {_DRAFT} is for a draft, which gets emptied. Choose another --out"
        )
    for one in survivors:
        if one.path.resolve().is_relative_to(_draft_of(out)):
            raise InputError(f"{one.path} is left from a refounding that was cut short. Give the original")


def _draft_of(out: Path) -> Path:
    return out.resolve().with_name(out.resolve().name + _DRAFT)


def write(plan: Plan, out: Path) -> None:
    try:
        with _drafting(out) as draft:
            disk.write_new(draft / GENESIS, plan.genesis)
            if plan.salvage.height == plan.ancestor.height:
                write_hashes(draft / HASHES, (hashed.hash for hashed in plan.salvage.blocks()))
            executed = executions(plan)
            for name, survivor in heirs(plan).items():
                _write_node(plan, survivor, executed.get(survivor), draft / name)
    except (StoreError, DamagedBlocksError, *FAULTS) as error:
        raise InputError(f"{out} was not written, and nothing has changed: {store_error(error)}") from None


@contextmanager
def _drafting(out: Path) -> Iterator[Path]:
    """A draft that a crash has left is only a copy, so it is emptied. Its lock keeps a second command out."""
    draft = _draft_of(out)
    made = [path for path in draft.parents if not path.exists()]
    draft.mkdir(parents=True, exist_ok=True)
    with locked(draft):
        try:
            for path in draft.iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            yield draft
            disk.sync(draft)
            draft.rename(out.resolve())
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise
    for path in (draft, *made):
        disk.sync(path.parent)


def _write_node(plan: Plan, survivor: Survivor, bequest: Bequest | None, path: Path) -> None:
    """Promises and seals stay behind. They belong to the old id, and bind nobody under the new one."""
    genesis, history = plan.charter.committee, new_history()
    path.mkdir(mode=0o700)
    owner = survivor.path.stat()
    # For root. Files take the owner of their directory, and the service runs as that user.
    with suppress(PermissionError):
        os.chown(path, owner.st_uid, owner.st_gid)
    with drafted(path / DATABASE, Owner(survivor.key, genesis.terms.chain)) as tables:
        tables.follow(Lineage(genesis))
        for hashed in plan.salvage.blocks():
            tables.write(Save([Final(hashed, history.append(hashed.hash))]))
    disk.inherit_owner(path / DATABASE)
    write_mark(path, SaveMark(), whole=True)
    check_database(path / DATABASE, genesis)
    if bequest is not None:
        carry_over(bequest, path)
    copy_papers(survivor.path, path, survivor.papers, plan.genesis)
    disk.sync(path)
