"""`snowray node`: run one validator or follower."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.options import NO, OK


def node(
    directory: Annotated[Path, Parameter(help="A node's directory, made by snowray init or backup.")],
    /,
    *,
    join: Annotated[
        str | None,
        Parameter(help="For a newcomer or a follower: the peer address of a running node, as HOST:PORT."),
    ] = None,
    recover: Annotated[
        bool,
        Parameter(
            help="Say that the disk was lost or restored from a backup. It votes again once that is safe."
        ),
    ] = False,
    record_polls: Annotated[
        Path | None, Parameter(help="Append each poll to this file, as JSON Lines for snowray replay.")
    ] = None,
) -> int:
    """Run one validator or follower, until Ctrl-C or SIGTERM.

    Refuses a directory that is in use, belongs to another genesis or is damaged. Exits 1 if its disk fails.
    """
    import logging

    from snowray.node.address import parse_address
    from snowray.node.service import StorageError, run_node
    from snowray.render.terminal import print_error

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    try:
        run_node(directory, record_polls, join=None if join is None else parse_address(join), recover=recover)
    except StorageError as error:
        print_error(str(error))
        return NO
    return OK
