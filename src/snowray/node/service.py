"""One node as a process: its sockets, its signals, and how it stops."""

import asyncio
import gc
import logging
import os
import resource
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import BinaryIO, cast

from snowray.node.address import Address
from snowray.node.api.server import BACKLOG, serving
from snowray.node.application.opening import Opened, open_application
from snowray.node.application.results import RESULTS, ResultsError
from snowray.node.devnet import LIFELINE
from snowray.node.genesis import OldGenesis
from snowray.node.home import STORE, Home, open_home
from snowray.node.peers.dialling import MAX_DIALS
from snowray.node.peers.mesh import MAX_HANDSHAKES
from snowray.node.peers.roster import MAX_FOLLOWERS
from snowray.node.poll_log import PollLog
from snowray.node.store import StoreError
from snowray.node.validator import Node
from snowray.node.validity.judge import open_judge
from snowray.protocol.wire.messages import MAX_VALIDATORS
from snowray.render.numbers import percent_up

MAX_CLIENTS = 2048
_OTHER_FILES = MAX_HANDSHAKES + MAX_DIALS + BACKLOG
_RECORDED_K = 1000
_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_log = logging.getLogger("snowray.node")


class StorageError(Exception):
    """The node stopped because its disk failed it."""


def run_node(
    path: Path,
    poll_log: Path | None = None,
    *,
    join: Address | None = None,
    recover: bool = False,
    cancel: bool = False,
    warn: Callable[[str], None] = _log.warning,
) -> None:
    """Until SIGINT or SIGTERM."""
    with ExitStack() as stack:
        home = stack.enter_context(
            open_home(path, recover=recover, joining=join is not None, cancel=cancel, warn=warn)
        )
        polls = None if poll_log is None else stack.enter_context(poll_log.open("ab", buffering=0))

        async def main() -> None:
            loop = asyncio.get_running_loop()
            async with running(home, polls, join) as validator:
                for number in _SIGNALS:
                    loop.add_signal_handler(number, validator.stop)
                if LIFELINE in os.environ:
                    loop.add_reader(0, validator.stop)
                # A full collection would otherwise walk every imported module, in the middle of a height.
                gc.freeze()
                await validator.stopped.wait()
                loop.remove_reader(0)
                for number in _SIGNALS:
                    loop.remove_signal_handler(number)
                    signal.signal(number, signal.SIG_IGN)

        asyncio.run(main())


@asynccontextmanager
async def running(
    home: Home, polls: BinaryIO | None = None, join: Address | None = None
) -> AsyncIterator[Node]:
    """Serve peers and clients. On leaving, raises whatever stopped the validator."""
    async with open_application(home) as application, _running(home, polls, join, application) as validator:
        yield validator


@asynccontextmanager
async def _running(
    home: Home, polls: BinaryIO | None, join: Address | None, application: Opened | None
) -> AsyncIterator[Node]:
    with (
        open_judge(home.config.validity, home.path) as judge,
        home.config.clients.listen("clients") as clients,
        home.config.peers.listen("peers") as peers,
    ):
        poll_log = None if polls is None else PollLog(polls, _recorded_k(home))
        validator = Node(home, poll_log, judge, application and application.execution)
        executor = None if application is None else application.join(validator)
        files = _allow_files(len(validator.mesh.roster.contacts))

        def client_limit() -> int:
            """Clients must not use up the files that links to peers need."""
            spare = files - _OTHER_FILES - len(validator.mesh.roster.contacts)
            return min(MAX_CLIENTS, max(spare, files // 16))

        async with serving(validator, clients, client_limit):
            _log.info(
                "%r is at height %d of chain %s. Clients: http://%s, peers: %s",
                *(validator.name, validator.height, home.charter.committee.terms.chain.hex()[:12]),
                *(home.config.clients, home.config.peers),
            )
            _warn_of_endless_recovery(validator)
            addresses = {*home.config.join, *filter(None, [join])}
            jobs = (validator.mesh.run(peers, addresses), validator.run(), validator.keep_store())
            tasks = [asyncio.create_task(job) for job in jobs]
            tasks += [] if executor is None else executor.jobs()
            for task in tasks:
                task.add_done_callback(
                    lambda done: validator.stop(
                        None if done.cancelled() else cast(Exception, done.exception())
                    )
                )
            try:
                yield validator
            finally:
                validator.stop()
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
    if isinstance(validator.failure, StoreError):
        store = RESULTS if isinstance(validator.failure, ResultsError) else STORE
        raise StorageError(
            f"stopped at height {validator.height}, because {store} failed. "
            f"Nothing unsaved was sent or acknowledged. {validator.failure}"
        )
    if validator.failure is not None:
        raise validator.failure
    _log.info("stopped at height %d", validator.height)


def _warn_of_endless_recovery(validator: Node) -> None:
    """It casts no votes until the chain has moved on, so the others must be able to move it."""
    committee = validator.machine.committee
    stake = committee.stake([validator.mesh.me])
    if stake and validator.vitals().restored and not committee.can_move(committee.total - stake):
        _log.warning(
            "this validator has %s of the stake of set %d, and that set cannot make a block without it. "
            "Unless the set has changed since, recovery cannot end. If its own disk survives, use that. "
            "If this is that disk, start it with --cancel-recovery. Otherwise, see snowray refound",
            *(percent_up(stake / committee.total), committee.number),
        )


def _recorded_k(home: Home) -> int:
    """A chain of version 1 keeps its k, so that a file of polls from before the upgrade can be added to."""
    genesis = home.charter.genesis
    return genesis.k if isinstance(genesis, OldGenesis) else _RECORDED_K


def _allow_files(peers: int) -> int:
    """Raise the limit on open files to what the largest sets need, if it can be. Returns the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_CLIENTS + _OTHER_FILES + MAX_FOLLOWERS + 2 * MAX_VALIDATORS
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    files = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    if files < peers + _OTHER_FILES:
        text = "this node may open %d files, and %d peers need %d. Raise ulimit -n, or systemd's LimitNOFILE"
        _log.warning(text, files, peers, peers + _OTHER_FILES)
    return files
