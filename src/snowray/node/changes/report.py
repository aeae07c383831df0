"""What the steps of a change say. All of it is worked out from the change itself and the set before it."""

import shlex
from collections.abc import Collection
from pathlib import Path

from snowray.client import ValidatorSet
from snowray.node.changes.file import fingerprint
from snowray.node.changes.signing import Signing
from snowray.node.init_report import Fields, guarantee, tolerated_validators
from snowray.protocol.chain.committee import CENSUS_LIMIT, Committee
from snowray.protocol.chain.terms import Terms
from snowray.protocol.wire.messages import Change, Member
from snowray.render.content import Code, FindingBlock, Report, Section, Severity, Table
from snowray.render.numbers import percent, percent_down, percent_up

_NAMES_SHOWN = 10


def _new_set(change: Change, terms: Terms) -> Committee:
    return Committee(terms, change.replaces + 1, change.members)


def _key(member: Member) -> str:
    return member.key.hex()[:16]


def _differences(old: Committee, new: Committee) -> list[str]:
    """A member is known by its key or, if that has gone, by its name."""
    by_key = {one.key: one for one in old.members}
    gone = {one.key: one for one in old.members if one.key not in new.stakes}
    gone_by_name = {one.name: one for one in gone.values()}
    lines = []
    for now in new.members:
        was = by_key.get(now.key) or gone_by_name.get(now.name)
        if was is None:
            lines.append(
                f"{now.name!r} joins at {now.address}, with stake {now.stake:,} and key {now.key.hex()}."
            )
            continue
        gone.pop(was.key, None)
        if was.name != now.name:
            lines.append(f"{was.name!r} is renamed {now.name!r}.")
        if was.key != now.key:
            lines.append(f"{now.name!r} gets the new key {now.key.hex()}.")
        elif was.certificate != now.certificate:
            lines.append(f"{now.name!r} gets a new certificate for the same key.")
        if was.stake != now.stake:
            lines.append(f"{now.name!r} goes from stake {was.stake:,} to {now.stake:,}.")
        if was.address != now.address:
            lines.append(f"{now.name!r} moves from {was.address} to {now.address}.")
    return lines + [f"{one.name!r} leaves." for one in gone.values()] or ["No validator changes."]


def _fragility(new: Committee) -> list[FindingBlock]:
    if tolerated_validators(new):
        return []
    title = "The new set tolerates no failure"
    action = "Add validators or even out their stakes, unless this set is only a step toward a larger one."
    return [FindingBlock(Severity.WARNING, title, guarantee(new)[0], action)]


def _absence(new: Committee, running: Collection[bytes]) -> list[FindingBlock]:
    absent = [one for one in new.members if one.key not in running]
    share, limit = sum(one.stake for one in absent) / new.total, new.certificate.progress_limit
    if share < limit:
        return []
    names = ", ".join(repr(one.name) for one in absent[:_NAMES_SHOWN]) + ", ..." * (
        len(absent) > _NAMES_SHOWN
    )
    evidence = (
        f"This node has no link to {names}, with {percent_up(share)} of the new stake. The chain moves only "
        f"while less than {percent_down(limit)} is offline, and a halted chain cannot change its set again."
    )
    action = "Start each newcomer as a follower before you submit this, or add fewer at a time."
    title = "The chain would halt until more of the new set is running"
    return [FindingBlock(Severity.WARNING, title, evidence, action)]


def _size(new: Committee) -> list[FindingBlock]:
    if new.terms.sampling or len(new.keys) <= CENSUS_LIMIT:
        return []
    evidence = f"Every poll of this chain asks all validators, and the new set has {len(new.keys):,}."
    action = f"Expect slow blocks above {CENSUS_LIMIT}. Only a chain founded with --sampling avoids that."
    return [FindingBlock(Severity.WARNING, "The new set is large for this chain", evidence, action)]


def _describe(
    change: Change, old: Committee | None, new: Committee, warnings: list[FindingBlock], answer: str
) -> tuple[Report, Fields]:
    rows = [
        [one.name, f"{one.stake:,}", percent(one.stake / new.total), one.address, _key(one)]
        for one in new.members
    ]
    unknown = f"This directory does not have set {change.replaces}, so check every row of the new set."
    differences = None if old is None else _differences(old, new)
    table = Table(["Validator", "Stake", "Share", "Peer address", "Key"], rows)
    report = Report(
        f"Chain {change.chain.hex()[:12]}: set {new.number} replaces set {change.replaces}",
        answer,
        [
            Section("The new set", [table, *([] if _fragility(new) else guarantee(new)[:1])]),
            Section("What changes", differences or [unknown]),
            Section("Fingerprint", [Code(fingerprint(change))]),
            Section("", warnings),
        ],
    )
    return report, _fields(change) | {
        "validators": [
            {"name": one.name, "stake": one.stake, "address": one.address, "key": one.key.hex()}
            for one in new.members
        ],
        "differences": differences,
        "tolerated_validators": tolerated_validators(new),
        "warnings": [f"{one.title}. {one.evidence}" for one in warnings],
    }


def _fields(change: Change) -> Fields:
    return {
        "chain": change.chain.hex(),
        "replaces": change.replaces,
        "fingerprint": fingerprint(change),
        "signatures": len(change.approvals),
    }


def describe_proposal(
    path: Path, change: Change, old: Committee, running: Collection[bytes]
) -> tuple[Report, Fields]:
    new = _new_set(change, old.terms)
    answer = (
        f"Wrote {path}. Validators with more than 2/3 of the stake of set {old.number} must each run: "
        f"snowray set sign {shlex.quote(str(path))} DIR"
    )
    return _describe(change, old, new, [*_fragility(new), *_absence(new, running), *_size(new)], answer)


def describe_signing(path: Path, signing: Signing) -> tuple[Report, Fields]:
    change, old, key = signing.change, signing.old, signing.key
    new = _new_set(change, signing.terms)
    warnings = [*_fragility(new), *_size(new)]
    if signing.latest > change.replaces:
        evidence = f"It replaces set {change.replaces}, and this node has already seen set {signing.latest}."
        warnings.append(FindingBlock(Severity.WARNING, "This change is stale", evidence, "Propose it again."))
    if old is None:
        answer = f"Signed with key {key.hex()[:16]}. Signatures in {path}: {len(change.approvals)}."
    else:
        stake = old.stake(one.key for one in change.approvals)
        step = "and needs more than 2/3."
        if signing.latest > change.replaces:
            step = "but no node will take it."
        elif 3 * stake > 2 * old.total:
            step = f"which is enough. Next: snowray set submit {shlex.quote(str(path))} URL"
        name = old.members[old.places[key]].name
        answer = f"Signed as {name!r}. {path} is now signed by {stake:,} of {old.total:,} in stake, {step}"
    return _describe(change, old, new, warnings, answer)


def describe_merge(path: Path, change: Change) -> tuple[Report, Fields]:
    title = f"Chain {change.chain.hex()[:12]}: set {change.replaces + 1} replaces set {change.replaces}"
    answer = f"Merged. Signatures in {path}: {len(change.approvals)}."
    return Report(title, answer, [Section("Fingerprint", [Code(fingerprint(change))])]), _fields(change)


def describe_result(change: Change, made: ValidatorSet) -> tuple[Report, Fields]:
    report = Report(
        f"Chain {change.chain.hex()[:12]}: the change is final in block {made.height}",
        f"Set {made.number} is in force from height {made.height + 1}.",
        [
            Section(
                "",
                [
                    "To trust this set and none before it, verify proofs with:",
                    Code(f"--pin {made.height}:{made.hash}"),
                ],
            )
        ],
    )
    return report, _fields(change) | {"number": made.number, "height": made.height, "hash": made.hash}
