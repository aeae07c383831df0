"""`snowray node`: run one validator or follower."""

import os
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.options import NO, OK
from snowray.errors import InputError, PassingError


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
    yes: Annotated[
        bool, Parameter(help="Do not ask before --recover marks a sound store. Only a terminal is asked.")
    ] = False,
    cancel_recovery: Annotated[
        bool,
        Parameter(
            help="Undo a needless --recover, and start. Refused if the store may have forgotten a vote. "
            "Never use it after rolling back a disk's snapshot, which the node cannot see."
        ),
    ] = False,
    record_polls: Annotated[
        Path | None, Parameter(help="Append each height's votes to this file, for snowray replay.")
    ] = None,
) -> int:
    """Run one validator or follower, until Ctrl-C or SIGTERM.

    Exits 2 for a directory that is in use, belongs to another genesis or is damaged. Exits 1 for a trouble
    that may pass, such as a full disk or a busy port.
    """
    import logging

    from snowray.node.address import parse_address
    from snowray.node.service import StorageError, run_node
    from snowray.node.store.errors import may_pass
    from snowray.render.terminal import print_error

    if recover and cancel_recovery:
        raise InputError("give --recover or --cancel-recovery, not both")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")

    def warn(text: str) -> None:
        logging.getLogger("snowray.node").warning("%s", text)
        if not yes and is_attended() and not confirmed("Recover all the same?"):
            raise InputError("did not recover. To start the node as it is, leave out --recover")

    address = None if join is None else parse_address(join)
    try:
        run_node(directory, record_polls, join=address, recover=recover, cancel=cancel_recovery, warn=warn)
    except (StorageError, PassingError, OSError) as error:
        if isinstance(error, OSError) and not may_pass(error):
            raise
        print_error(str(error))
        return NO
    return OK


def confirmed(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def is_attended() -> bool:
    """A script's background job can share its terminal, and must not be stopped by a question."""
    try:
        return sys.stdin.isatty() and sys.stderr.isatty() and os.tcgetpgrp(0) == os.getpgrp()
    except (OSError, AttributeError):
        return False
