"""The node's use of the function: for its own clients, and for the state machine."""

import asyncio
import logging
import math
import time
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from snowray.errors import InputError
from snowray.node.validity.runner import Runner, Verdicts
from snowray.node.waiters import RefusedError
from snowray.protocol.chain.digests import transaction_ids
from snowray.protocol.host import UNJUDGED, Refusal, Submit

_VERDICTS_KEPT = 50_000
FATAL_S = 60.0
"""How long a hang or a crash counts against a transaction. It may have been the host's fault."""

_log = logging.getLogger("snowray.node")


class Judge:
    """Clients have a worker to themselves, off the event loop, so nothing that they send can delay a vote."""

    def __init__(self, for_clients: Runner, for_peers: Runner, thread: ThreadPoolExecutor) -> None:
        self._for_clients, self._for_peers, self._thread = for_clients, for_peers, thread
        self._verdicts: OrderedDict[bytes, tuple[str | None, float]] = OrderedDict()
        """By id, with when each expires."""

    def __call__(self, transactions: Sequence[bytes]) -> dict[int, str]:
        """The machine's `Validity`."""
        ids = transaction_ids(transactions)
        known, new = self._recall(dict(zip(ids, transactions, strict=True)))
        if new:
            known |= self._keep(list(new), self._for_peers.judge(list(new.values())))
        reasons = (known.get(id, UNJUDGED) for id in ids)
        return {place: reason for place, reason in enumerate(reasons) if reason is not None}

    async def screen(self, transactions: Mapping[bytes, bytes]) -> None:
        """Raise `RefusedError` unless all pass. The machine then finds their verdicts ready."""
        known, new = self._recall(transactions)
        if new and not any(known.values()):
            job = self._thread.submit(self._for_clients.judge, list(new.values()))
            known |= self._keep(list(new), await asyncio.wrap_future(job))
        event = Submit(transactions)
        for id, reason in known.items():
            if reason is not None:
                raise RefusedError(Refusal(event, f"transaction {id.hex()} is refused: {reason}"))
        if len(known) < len(transactions):
            reason = "the validity function could not judge all of this request in time. Try again"
            raise RefusedError(Refusal(event, reason, full=True))

    def _recall(
        self, transactions: Mapping[bytes, bytes]
    ) -> tuple[dict[bytes, str | None], dict[bytes, bytes]]:
        known, new, now = {}, {}, time.monotonic()
        for id, transaction in transactions.items():
            reason, until = self._verdicts.get(id, (None, 0))
            if until > now:
                known[id] = reason
            else:
                new[id] = transaction
        return known, new

    def _keep(self, ids: Sequence[bytes], verdicts: Verdicts) -> dict[bytes, str | None]:
        judged = dict(zip(ids, verdicts.reasons, strict=False))
        self._verdicts.update((id, (reason, math.inf)) for id, reason in judged.items())
        if verdicts.fatal:
            id = ids[len(judged) - 1]
            self._verdicts[id] = (judged[id], time.monotonic() + FATAL_S)
            _log.warning("refused transaction %s, because %s", id.hex(), judged[id])
        while len(self._verdicts) > _VERDICTS_KEPT:
            self._verdicts.popitem(last=False)
        return judged


@contextmanager
def open_judge(function: str | None, directory: Path) -> Iterator[Judge | None]:
    """`function` is the config's `validity`. Without one there is no judge, and no cost."""
    if function is None:
        yield None
        return
    home, _, name = function.rpartition(":")
    if home.endswith(".py"):
        function = f"{(directory / Path(home).expanduser()).resolve()}:{name}"
    with ExitStack() as stack:
        runners = [stack.enter_context(closing(Runner(function))) for _ in range(2)]
        if not all(runner.load() for runner in runners):
            raise InputError(f"the validity function {function} takes too long to load")
        thread = ThreadPoolExecutor(1)
        stack.callback(thread.shutdown, cancel_futures=True)
        yield Judge(runners[0], runners[1], thread)
