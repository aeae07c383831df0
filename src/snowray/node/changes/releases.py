"""Whether the members' releases can run a change. One that cannot would stop at its block."""

from collections.abc import Collection, Sequence

from snowray.protocol.chain.committee import Committee
from snowray.protocol.wire.messages import Change, Member

_NAMES_SHOWN = 10


def names_of(members: Sequence[Member]) -> str:
    names = [repr(one.name) for one in members[:_NAMES_SHOWN]]
    return ", ".join(names) + ", ..." * (len(members) > _NAMES_SHOWN)


def must_run(old: Committee, change: Change) -> list[Member]:
    """Those who need a release that knows of terms. A leaver is one, since it seals the change's block."""
    if change.terms is None:
        return []
    return list({one.key: one for one in (*old.members, *change.members)}.values())


def release_problem(old: Committee, change: Change, outdated: Collection[bytes]) -> str | None:
    """`outdated` has the keys of the linked nodes whose release knows nothing of terms."""
    if not (behind := [one for one in must_run(old, change) if one.key in outdated]):
        return None
    return (
        f"the release of {names_of(behind)} cannot run a change of the terms. Upgrade each of them first, or "
        "remove it by a change that leaves the terms as they are"
    )
