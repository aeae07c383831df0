"""`snowray refound`: go on under a new genesis, from what is left of a chain."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.node import confirmed, is_attended
from snowray.cli.options import NO, OK, Json, show
from snowray.cli.set import SAME_TERMS, Add, Addresses, Keys, Remove, Stakes, TermFlags
from snowray.errors import InputError


def refound(
    *directories: Annotated[Path, Parameter(help="Stopped nodes' directories or backups. None is changed.")],
    out: Annotated[
        Path | None, Parameter(help="A new directory for the genesis and the nodes. Without it, only report.")
    ] = None,
    yes: Annotated[bool, Parameter(help="Do not ask. A script needs this.")] = False,
    keep: Annotated[
        list[str] | None, Parameter(help="NAME: a member that stays, though its directory is elsewhere.")
    ] = None,
    add: Add = None,
    remove: Remove = None,
    stake: Stakes = None,
    key: Keys = None,
    address: Addresses = None,
    follow: Annotated[Path | None, Parameter(help="If histories differ, the directory to believe.")] = None,
    height: Annotated[int | None, Parameter(help="Give up every block after this height.")] = None,
    adopt: Annotated[
        Path | None, Parameter(help="Take this genesis.json, which refound wrote on another machine.")
    ] = None,
    discard: Annotated[
        bool, Parameter(help="Allow --adopt to leave out blocks that are final here.")
    ] = False,
    terms: TermFlags = SAME_TERMS,
    json: Json = False,
) -> int:
    """Continue a chain that cannot go on, under a new id and set, from the best block that is left.

    The new set is the members whose directories are given, and those that a flag names. It works offline,
    prints what may have been lost, and asks before it writes. Exits 1 if it was not confirmed.
    """
    from snowray.node.changes.new_terms import TermEdits
    from snowray.node.changes.proposing import Edits
    from snowray.node.refounding import planning, report, survivors, writing

    edits = Edits(*(one or () for one in (add, remove, stake, key, address)))
    wishes = planning.Wishes(edits, TermEdits(**vars(terms)), keep or (), follow, height)
    if not directories:
        raise InputError("give the directories that are left: snowray refound DIRECTORY... --out NEW")
    if adopt is not None and wishes != planning.Wishes():
        raise InputError(
            "--adopt takes the set, the terms and the height from its genesis, and not from flags"
        )
    if adopt is None and discard:
        raise InputError("--discard goes with --adopt. To choose a history, give --follow or --height")
    with survivors.opened(directories) as found:
        if out is not None:
            writing.check_destination(out, found)
        if adopt is None:
            plan = planning.plan_founding(found, wishes)
        else:
            plan = planning.plan_adoption(found, adopt, discard=discard)
        asks = out is not None and not yes and not json and is_attended()
        if out is None:
            answer = "Nothing was written. To refound the chain, give --out NEW."
        elif yes or asks:
            answer = f"This writes {out}, and leaves the old directories as they are."
        else:
            answer = "Nothing was written. To confirm, give --yes."
        summary, fields = report.describe_plan(plan, answer)
        if not json:
            show(summary, fields, json=False)
        if out is None or not (yes or (asks and confirmed("Refound the chain?"))):
            if json:
                show(summary, fields, json=True)
            return OK if out is None else NO
        writing.write(plan, out)
    summary, written = report.describe_result(plan, out)
    show(summary, fields | written, json=json)
    return OK
