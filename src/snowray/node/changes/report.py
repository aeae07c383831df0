"""What the steps of a change say. All of it is worked out from the change itself and the set before it."""

import shlex
from collections.abc import Collection
from pathlib import Path

from msgspec.structs import asdict

from snowray.client import ValidatorSet
from snowray.node.changes.file import fingerprint
from snowray.node.changes.new_terms import TermEdits, share_in_words, terms_in_words
from snowray.node.changes.releases import must_run, names_of
from snowray.node.changes.remote import Links
from snowray.node.changes.signing import Signing
from snowray.node.init_report import Fields, guarantee, tolerated_validators
from snowray.protocol.chain.committee import CENSUS_LIMIT, Committee
from snowray.protocol.proofs.document import TermsFields
from snowray.protocol.wire.messages import Change, Member
from snowray.render.content import Code, FindingBlock, Report, Section, Severity, Table
from snowray.render.numbers import counted, percent, percent_down, percent_up


def _key(member: Member) -> str:
    return member.key.hex()[:16]


def _member_differences(old: Committee, new: Committee) -> list[str]:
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


def _term_differences(old: Committee, new: Committee) -> list[str]:
    was, now = terms_in_words(old.terms), terms_in_words(new.terms)
    return [f"{name} goes from {was[name]} to {now[name]}." for name in now if was[name] != now[name]]


def differences(old: Committee, new: Committee) -> list[str]:
    return [*_term_differences(old, new), *_member_differences(old, new)]


def members_table(new: Committee) -> Table:
    rows = [
        [one.name, f"{one.stake:,}", percent(one.stake / new.total), one.address, _key(one)]
        for one in new.members
    ]
    return Table(["Validator", "Stake", "Share", "Peer address", "Key"], rows)


def fragility(new: Committee) -> list[FindingBlock]:
    if tolerated_validators(new):
        return []
    title = "The new set tolerates no failure"
    action = "Add validators or even out their stakes, unless this set is only a step toward a larger one."
    return [FindingBlock(Severity.WARNING, title, guarantee(new)[0], action)]


def _absence(new: Committee, running: Collection[bytes]) -> list[FindingBlock]:
    absent = [one for one in new.members if one.key not in running]
    if new.can_move(new.stake(running)):
        return []
    share, limit = sum(one.stake for one in absent) / new.total, new.certificate.progress_limit
    names = names_of(absent)
    evidence = (
        f"This node has no link to {names}, with {percent_up(share)} of the new stake. The chain moves only "
        f"while less than {percent_down(limit)} is offline, and a halted chain cannot change its set again."
    )
    action = "Start each newcomer as a follower before you submit this, or add fewer at a time."
    title = "The chain would halt until more of the new set is running"
    return [FindingBlock(Severity.WARNING, title, evidence, action)]


def _few_signers(old: Committee, running: Collection[bytes]) -> list[FindingBlock]:
    stake, thresholds = old.stake(running), old.thresholds
    if stake > thresholds.approval:
        return []
    evidence = (
        f"This node has no link to {names_of([one for one in old.members if one.key not in running])}. The "
        f"rest have {stake:,} of {old.total:,} in stake, and a change needs more than "
        f"{thresholds.approval_share}."
    )
    action = "Bring them back. They can sign while they are down, but the chain must move to make the change."
    return [FindingBlock(Severity.WARNING, "Too little stake is running to sign this", evidence, action)]


def _releases(old: Committee, change: Change, links: Links) -> list[FindingBlock]:
    """Only the first change of terms can leave an older release behind."""
    if old.terms.stated or change.terms is None:
        return []
    unknown = [one for one in must_run(old, change) if one.key not in links.running]
    evidence = [f"This node has no link to {names_of(unknown)}, and cannot tell their release."] * bool(
        unknown
    )
    if links.outdated:
        evidence.append(f"It is linked to {counted(len(links.outdated), 'follower')} of an older release.")
    action = "Upgrade every node before you submit this. An older release stops at the change until you do."
    title = "Some nodes may not be able to run the new terms"
    return [FindingBlock(Severity.WARNING, title, " ".join(evidence), action)] if evidence else []


def _size(new: Committee) -> list[FindingBlock]:
    if new.terms.rule != "ray-async" or new.terms.sampling or len(new.keys) <= CENSUS_LIMIT:
        return []
    evidence = f"Every poll of this chain asks all validators, and the new set has {len(new.keys):,}."
    action = f"Expect slow blocks above {CENSUS_LIMIT}. Propose --sampling to avoid that."
    return [FindingBlock(Severity.WARNING, "The new set is large for this chain", evidence, action)]


def _describe(
    change: Change, old: Committee | None, new: Committee, warnings: list[FindingBlock], answer: str
) -> tuple[Report, Fields]:
    unknown = f"This directory does not have set {change.replaces}, so check every row above."
    changed = None if old is None else differences(old, new)
    table = members_table(new)
    report = Report(
        f"Chain {change.chain.hex()[:12]}: set {new.number} replaces set {change.replaces}",
        answer,
        [
            Section("The new set", [table, *([] if fragility(new) else guarantee(new)[:1])]),
            Section("Its terms", [Table(["Term", "Value"], [*map(list, terms_in_words(new.terms).items())])]),
            Section("What changes", changed or [unknown]),
            Section("Fingerprint", [Code(fingerprint(change))]),
            Section("", warnings),
        ],
    )
    return report, _fields(change) | {
        "validators": [
            {"name": one.name, "stake": one.stake, "address": one.address, "key": one.key.hex()}
            for one in new.members
        ],
        "terms": asdict(TermsFields.of(new.terms.as_stated())),
        "differences": changed,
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
    path: Path, change: Change, old: Committee, links: Links, edits: TermEdits
) -> tuple[Report, Fields]:
    new = old.after(change)
    answer = (
        f"Wrote {path}. Validators with more than {old.thresholds.approval_share} of the stake of set "
        f"{old.number} must each run: snowray set sign {shlex.quote(str(path))} DIR"
    )
    if (usual := edits.usual_max_faulty(old.terms)) is not None:
        share = share_in_words(usual)
        answer = f"Max-faulty is {share}, the default of {edits.rule}, unless you give --max-faulty. {answer}"
    warnings = [*_few_signers(old, links.running), *_releases(old, change, links), *fragility(new)]
    warnings += [*_absence(new, links.running), *_size(new)]
    return _describe(change, old, new, warnings, answer)


def describe_signing(path: Path, signing: Signing) -> tuple[Report, Fields]:
    change, old, new, key = signing.change, signing.old, signing.new, signing.key
    warnings = [*fragility(new), *_size(new)]
    lacks_terms = old is not None and old.terms.stated and change.terms is None
    if lacks_terms:
        evidence = "An older release proposed it, and this chain needs every change to state the new terms."
        action = "Propose it again with this release."
        warnings.append(FindingBlock(Severity.WARNING, "This change states no terms", evidence, action))
    if signing.latest > change.replaces:
        evidence = f"It replaces set {change.replaces}, and this node has already seen set {signing.latest}."
        warnings.append(FindingBlock(Severity.WARNING, "This change is stale", evidence, "Propose it again."))
    if old is None:
        answer = f"Signed with key {key.hex()[:16]}. Signatures in {path}: {len(change.approvals)}."
    else:
        stake = old.stake(one.key for one in change.approvals)
        step = f"and needs more than {old.thresholds.approval_share}."
        if signing.latest > change.replaces or lacks_terms:
            step = "but no node will take it."
        elif stake > old.thresholds.approval:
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
