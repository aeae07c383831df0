"""`snowray devnet`: a throwaway network, and a live table of it."""

from typing import Annotated

from cyclopts import Parameter

from snowray.cli.init import DEFAULT_NODES, DEFAULT_PORT, AppState, BasePort, MaxFaulty, Rule, read_app_state
from snowray.cli.options import NO, OK

_REFRESH_S = 0.5


def devnet(
    *,
    nodes: Annotated[int, Parameter(help="A count of equal validators.")] = DEFAULT_NODES,
    base_port: BasePort = DEFAULT_PORT,
    rule: Rule = "ray-bft",
    max_faulty: MaxFaulty = None,
    load: Annotated[bool, Parameter(help="Send a few random transactions a second.")] = False,
    application: Annotated[
        str | None, Parameter(help="FILE.py:CLASS, a Python application that every validator runs.")
    ] = None,
    app_state: AppState = None,
) -> int:
    """Start validators on this machine with no set-up, and watch them.

    Ctrl-C stops them all, and deletes their chain. Exits 1 if every one has died.
    """
    import signal
    import time
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from snowray.node.devnet import check_ports, find_class, give_class, started
    from snowray.node.founding import Choices, equal_stakes, found_local
    from snowray.node.report import describe_devnet, live_table
    from snowray.render.terminal import print_error, print_report

    named = None if application is None else find_class(application)
    choices = Choices(max_faulty, rule=rule)
    if app_state is not None:
        choices = choices._replace(app_state=read_app_state(app_state))
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def interrupt(*_: object) -> None:
        for number in signals:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in signals:
        signal.signal(number, interrupt)
    try:
        with TemporaryDirectory(prefix="snowray-devnet-") as directory:
            charter = found_local(Path(directory), equal_stakes(nodes), base_port, choices)
            if named is not None:
                give_class(Path(directory), nodes, named)
            check_ports(base_port, nodes)
            print_report(describe_devnet(Path(directory), charter.committee, base_port))
            with started(Path(directory), nodes, base_port) as children, live_table() as update:
                while any(child.process.poll() is None for child in children):
                    update([child.look() for child in children])
                    for child in children if load else ():
                        child.send_noise()
                    time.sleep(_REFRESH_S)
    except KeyboardInterrupt:
        return OK
    print_error("every validator has stopped")
    return NO
