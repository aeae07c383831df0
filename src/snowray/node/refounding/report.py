"""What a refounding says before it is made: what carries over, what may be lost, and what is now trusted."""

import shlex
from pathlib import Path

from msgspec.structs import asdict

from snowray.node.application.backup import not_copied
from snowray.node.application.place import PythonClass
from snowray.node.changes.new_terms import terms_in_words
from snowray.node.changes.report import differences, fragility, members_table
from snowray.node.home import GENESIS
from snowray.node.init_report import Fields
from snowray.node.refounding.hashes import HASHES
from snowray.node.refounding.planning import Plan
from snowray.node.refounding.survivors import Survivor
from snowray.node.refounding.writing import executions, heirs
from snowray.protocol.chain.digests import Hashed
from snowray.protocol.proofs.document import TermsFields
from snowray.render.content import Block, Code, FindingBlock, Report, Section, Severity, Table
from snowray.render.numbers import counted

_FILES_SHOWN = 20


def _held(plan: Plan) -> list[tuple[Hashed, list[Survivor]]]:
    """A block that was held at an inherited height was either made final or beaten."""
    found: dict[bytes, tuple[Hashed, list[Survivor]]] = {}
    for one in plan.salvage.shares:
        if one.held is not None and one.held.block.height > plan.ancestor.height:
            found.setdefault(one.held.hash, (one.held, []))[1].append(one)
    return list(found.values())


def _losses(plan: Plan) -> list[FindingBlock]:
    height, losses = plan.ancestor.height, []
    again = "Tell clients to submit those transactions again."
    for one, share in plan.salvage.shares.items():
        if share < one.height:
            evidence = (
                f"{one.path} has blocks {share + 1} to {one.height}, and the new chain leaves them out."
            )
            losses.append(FindingBlock(Severity.SERIOUS, "Final blocks are lost", evidence, again))
        if one.mark.height > max(height, one.height):
            evidence = f"{one.path} once had height {one.mark.height}, and its store has gone backwards."
            losses.append(FindingBlock(Severity.SERIOUS, "Final blocks are lost", evidence, again))
    for hashed, holders in _held(plan):
        evidence = (
            f"Block {hashed.hash.hex()[:12]}, with {counted(len(hashed.ids), 'transaction')}, was held or "
            f"precommitted by {', '.join(str(one.path) for one in holders)}. It is not carried over."
        )
        title = f"Block {hashed.block.height} may have been final elsewhere"
        action = f"Look for a store that has it final. {again} --json lists their ids."
        losses.append(FindingBlock(Severity.WARNING, title, evidence, action))
    return losses


def _cautions(plan: Plan) -> list[FindingBlock]:
    old, new, cautions = plan.old, plan.charter.committee, []
    current = {one.key for one in plan.salvage.shares if one.is_current}
    if not plan.adopted and old is not None and old.can_move(old.stake(current)):
        evidence = "These stores look up to date, and have enough of the stake to make a block final."
        action = "Unless they are old copies, start them and use snowray set instead."
        cautions.append(FindingBlock(Severity.WARNING, "The chain may not need this", evidence, action))
    if plan.pruned:
        evidence = (
            f"No store here has the transactions of block {plan.pruned}, and earlier ones may lack theirs."
        )
        action = "Add a store or a backup that has them, if there is one."
        cautions.append(FindingBlock(Severity.NOTE, "Some blocks are pruned", evidence, action))
    return [*cautions, *_applications(plan), *fragility(new)]


def _applications(plan: Plan) -> list[FindingBlock]:
    findings = []
    for heir, bequest in executions(plan).items():
        if not isinstance(heir.papers.config.application, PythonClass):
            evidence = f"The application of {heir.path} keeps its own state, which this cannot see."
            action = (
                f"If it has executed any block after {plan.salvage.shares[heir]}, remove its state or "
                "restore an older one before you start the node."
            )
            findings.append(
                FindingBlock(Severity.WARNING, "Check the application's height", evidence, action)
            )
        elif bequest.state < plan.pruned:
            evidence = (
                f"{heir.path} gets the state of height {bequest.state}, and block {plan.pruned} is pruned."
            )
            action = "Add a directory with those blocks or a later state, or make sure that a peer has one."
            title = "The application cannot catch up from these stores"
            findings.append(FindingBlock(Severity.SERIOUS, title, evidence, action))
    return findings


def _kind(survivor: Survivor) -> str:
    return "lost" if survivor.tables is None else "its own" if survivor.is_current else "an old copy"


def describe_plan(plan: Plan, answer: str) -> tuple[Report, Fields]:
    ancestor, new, shares = plan.ancestor, plan.charter.committee, plan.salvage.shares
    height, old_id, losses, cautions = (
        ancestor.height,
        ancestor.genesis.terms.chain,
        _losses(plan),
        _cautions(plan),
    )
    rows = [[str(one.path), _kind(one), str(one.height), str(share)] for one, share in shares.items()]
    kept: list[Block] = [
        Table(["Directory", "Store", "Height", "Blocks kept"], rows),
        f"The new chain inherits blocks 1 to {height}. The last has the hash {ancestor.hash.hex()}.",
    ]
    if plan.salvage.height < height:
        kept.append(f"Blocks {plan.salvage.height + 1} to {height} will be fetched from the new set.")
    for heir, bequest in executions(plan).items():
        if isinstance(heir.papers.config.application, PythonClass):
            kept.append(f"The application of {heir.path} goes on from its state at height {bequest.state}.")
    unknown = (
        f"Any block after {height} that was final on a node that is not here is lost. A receipt or a proof "
        f"for a height above {height} is void, and the new chain will have other blocks at those heights."
    )
    trust = (
        f"Light clients must replace their {GENESIS}, and take the new one from a source that they trust, "
        f"because no old key has signed it. It vouches for blocks 1 to {height}, and set {new.number} for "
        "what follows. A client that keeps the old genesis still believes the old validators."
    )
    terms = Table(["Term", "Value"], [*map(list, terms_in_words(new.terms).items())])
    changed = [] if plan.old is None else differences(plan.old, new)
    sections = [
        Section("What carries over", kept),
        Section("The new set", [members_table(new), *changed]),
        Section("Its terms", [terms]),
        Section("What may have been lost", [unknown, *losses]),
        Section("What clients must now trust", [trust]),
        Section("", cautions),
    ]
    return Report(f"Refounding chain {old_id.hex()[:12]} at height {height}", answer, sections), {
        "old_chain": old_id.hex(),
        "height": height,
        "hash": ancestor.hash.hex(),
        "set_number": new.number,
        "validators": [
            {"name": one.name, "stake": one.stake, "address": one.address, "key": one.key.hex()}
            for one in new.members
        ],
        "terms": asdict(TermsFields.of(new.terms.as_stated())),
        "survivors": [
            {"directory": str(one.path), "height": one.height, "kept": share} for one, share in shares.items()
        ],
        "held": [
            {"height": one.block.height, "hash": one.hash.hex(), "ids": [id.hex() for id in one.ids]}
            for one, _ in _held(plan)
        ],
        "warnings": [f"{one.title}. {one.evidence}" for one in (*losses, *cautions)],
        # The id covers the time, so a genesis that is not written has none that will ever be used.
        "chain": new.terms.chain.hex() if plan.adopted else None,
        "directories": [],
    }


def describe_result(plan: Plan, out: Path) -> tuple[Report, Fields]:
    new, paths = plan.charter.committee, [out / name for name in heirs(plan)]
    steps: list[Block] = [
        "Never start the old directories again. Start these instead:",
        *(Code(f"snowray node {shlex.quote(str(path))}") for path in paths),
    ]
    if plan.adopted:
        steps.append(
            "If a key has run under this genesis before, add --recover, since its votes are not here."
        )
    elif new.stakes.keys() - {one.key for one in plan.salvage.shares}:
        steps.append(f"Send {out / GENESIS} and {HASHES} to the other members. One that has a store runs:")
        steps.append(Code(f"snowray refound DIRECTORY --adopt {GENESIS} --out NEW"))
        steps.append(f"A newcomer only copies {GENESIS} into its directory.")
    for name, heir in heirs(plan).items():
        if left := not_copied(heir.path, out / name, heir.papers.config):
            some = ", ".join(left[:_FILES_SHOWN]) + ", ..." * (len(left) > _FILES_SHOWN)
            steps.append(f"If the node needs any of these from {heir.path}, copy it yourself: {some}")
    chain = new.terms.chain.hex()
    report = Report(f"Wrote {out}", f"The new chain's id is {chain}.", [Section("", steps)])
    return report, {"chain": chain, "directories": list(map(str, paths))}
