"""The node's use of the function: for its own clients, and for the state machine."""

import asyncio
import logging
import math
import time
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from snowray.errors import InputError
from snowray.node.validity.runner import Runner, Verdicts
from snowray.node.waiters import RefusedError
from snowray.protocol.host import UNJUDGED, Inquiry, Refusal, Submit

_VERDICTS_KEPT = 50_000
FATAL_S = 60.0
"""How long a hang or a crash counts against a transaction. It may have been the host's fault."""

_log = logging.getLogger("snowray.node")


class _Lane(NamedTuple):
    runner: Runner
    thread: ThreadPoolExecutor


class Judge:
    """Clients, peers' transactions and blocks each have a worker, off the event loop."""

    def __init__(self, for_clients: _Lane, for_peers: _Lane, for_blocks: _Lane) -> None:
        self._for_clients, self._for_peers, self._for_blocks = for_clients, for_peers, for_blocks
        self._in_order = asyncio.Lock()
        self._verdicts: OrderedDict[bytes, tuple[str | None, float]] = OrderedDict()
        """By id, with when each expires."""

    async def answer(self, inquiry: Inquiry) -> dict[int, str]:
        """The refusals, for the machine's `Judged`."""
        async with self._in_order if inquiry.block is None else nullcontext():
            known, new = self._recall(dict(zip(inquiry.ids, inquiry.transactions, strict=True)))
            if new:
                known |= await self._judge(
                    self._for_peers if inquiry.block is None else self._for_blocks, new
                )
        reasons = (known.get(id, UNJUDGED) for id in inquiry.ids)
        return {place: reason for place, reason in enumerate(reasons) if reason is not None}

    async def _judge(self, lane: _Lane, new: Mapping[bytes, bytes]) -> dict[bytes, str | None]:
        job = lane.thread.submit(lane.runner.judge, list(new.values()))
        return self._keep(list(new), await asyncio.wrap_future(job))

    async def screen(self, transactions: Mapping[bytes, bytes]) -> None:
        """Raise `RefusedError` unless all pass."""
        known, new = self._recall(transactions)
        if new and not any(known.values()):
            known |= await self._judge(self._for_clients, new)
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
        runners = [stack.enter_context(closing(Runner(function))) for _ in range(3)]
        if not all(runner.load() for runner in runners):
            raise InputError(f"the validity function {function} takes too long to load")
        lanes = [_Lane(runner, ThreadPoolExecutor(1)) for runner in runners]
        for lane in lanes:
            stack.callback(lane.thread.shutdown, cancel_futures=True)
        yield Judge(*lanes)
