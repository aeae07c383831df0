"""`snowray check`: the full check of a node's store."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.options import NO, OK, Json, show


def check(
    directory: Annotated[Path, Parameter(help="A node's directory, or a backup. The node may be running.")],
    /,
    *,
    json: Json = False,
) -> int:
    """Check every block that a node has stored, and its index of transactions.

    Changes nothing. Exits 1 if the store is damaged or lacks blocks, and says what to do.
    """
    from snowray.node.upkeep import check_home

    report, fields = check_home(directory)
    show(report, fields, json=json)
    return OK if fields["sound"] else NO
