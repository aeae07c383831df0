"""`snowray backup`: a copy of a node's directory."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.options import OK, Json, show
from snowray.errors import InputError


def backup(
    directory: Annotated[Path, Parameter(help="A node's directory. The node may be running.")],
    destination: Annotated[Path | None, Parameter(help="A new or empty directory for the copy.")] = None,
    /,
    *,
    out: Annotated[Path | None, Parameter(help="Another way to give the destination.")] = None,
    json: Json = False,
) -> int:
    """Copy a node's directory, with its key, and check the copy.

    Never overwrites. The copy starts only with snowray node --recover, because it lacks later votes.
    """
    from snowray.node.upkeep import back_up

    given = [path for path in (destination, out) if path is not None]
    if len(given) != 1:
        raise InputError("give one destination: snowray backup DIRECTORY DESTINATION")
    show(*back_up(directory, given[0]), json=json)
    return OK
