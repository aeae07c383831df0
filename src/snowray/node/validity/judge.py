"""The node's use of the function: for its own clients, and for the state machine."""

import asyncio
import logging
import math
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from weakref import WeakValueDictionary

from snowray.errors import InputError
from snowray.node.validity.crew import Crew
from snowray.node.validity.runner import Verdicts
from snowray.node.waiters import RefusedError
from snowray.protocol.host import UNJUDGED, Inquiry, Refusal, Submit

_VERDICTS_KEPT = 50_000
_BLOCK_WORKERS = 4
_TURN_TRANSACTIONS = 256
LEAST_SCREENING_S = 3.0
"""What a client's request may take, even if it asks not to wait."""
FATAL_S = 60.0
"""How long a hang or a crash counts against a transaction. It may have been the host's fault."""

_log = logging.getLogger("snowray.node")
_Reasons = dict[bytes, str | None]
"""By id. None accepts."""


class Judge:
    """Clients, peers' transactions and blocks each have workers of their own, off the event loop."""

    def __init__(self, for_clients: Crew, for_peers: Crew, for_blocks: Crew) -> None:
        self._for_clients, self._for_peers, self._for_blocks = for_clients, for_peers, for_blocks
        self._in_order: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()
        self._verdicts: OrderedDict[bytes, tuple[str | None, float]] = OrderedDict()
        """By id, with when each expires."""

    def stop(self) -> None:
        """Whatever is not judged yet never will be."""
        for crew in (self._for_clients, self._for_peers, self._for_blocks):
            crew.stop()

    async def answer(
        self, inquiry: Inquiry, is_awaited: Callable[[bytes], bool] = lambda block: True
    ) -> dict[int, str]:
        """The refusals, for the machine's `Judged`. Work on a block ends once it is no longer awaited."""
        pairs, block = zip(inquiry.ids, inquiry.transactions, strict=True), inquiry.block
        if block is not None:
            known = await self._judge(self._for_blocks, pairs, lambda known: is_awaited(block))
        else:
            async with self._in_order.setdefault(inquiry.peer, asyncio.Lock()):
                known = await self._judge(self._for_peers, pairs, lambda known: True)
        reasons = (known.get(id, UNJUDGED) for id in inquiry.ids)
        return {place: reason for place, reason in enumerate(reasons) if reason is not None}

    async def screen(self, transactions: Mapping[bytes, bytes], wait_s: float) -> None:
        """Raise `RefusedError` unless all pass within the wait."""
        deadline = time.monotonic() + max(wait_s, LEAST_SCREENING_S)
        known = await self._judge(
            self._for_clients,
            transactions.items(),
            lambda known: time.monotonic() < deadline and not any(known.values()),
        )
        event = Submit(transactions)
        for id, reason in known.items():
            if reason is not None:
                raise RefusedError(Refusal(event, f"transaction {id.hex()} is refused: {reason}"))
        if len(known) < len(transactions):
            reason = (
                f"the validity function had time for {len(known):,} of these {len(transactions):,} "
                "transactions. Try again, and it goes on from there"
            )
            raise RefusedError(Refusal(event, reason, full=True))

    async def _judge(
        self, crew: Crew, pairs: Iterable[tuple[bytes, bytes]], goes_on: Callable[[_Reasons], bool]
    ) -> _Reasons:
        """It stops at the first that is fatal, so a batch of those costs no more than one."""
        known: _Reasons = {}
        waiting = deque(self._recall(pairs, known))
        while waiting and goes_on(known):
            ids, transactions = zip(*islice(waiting, _TURN_TRANSACTIONS), strict=True)
            verdicts = await crew.take_turn(transactions)
            known |= self._keep(ids, verdicts)
            if verdicts.fatal or not verdicts.reasons:
                break
            # Another job may have judged the next ones meanwhile.
            while waiting and (waiting[0][0] in known or not self._recall([waiting[0]], known)):
                waiting.popleft()
        return known

    def _recall(self, pairs: Iterable[tuple[bytes, bytes]], known: _Reasons) -> list[tuple[bytes, bytes]]:
        """Add the verdicts that are remembered to `known`, and return the pairs that have none."""
        new, now = [], time.monotonic()
        for id, transaction in pairs:
            reason, until = self._verdicts.get(id, (None, 0))
            if until > now:
                known[id] = reason
            else:
                new.append((id, transaction))
        return new

    def _keep(self, ids: Sequence[bytes], verdicts: Verdicts) -> _Reasons:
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
        crews = [stack.enter_context(closing(Crew(function, most))) for most in (1, 1, _BLOCK_WORKERS)]
        if not all(crew.load() for crew in crews):
            raise InputError(f"the validity function {function} takes too long to load")
        yield Judge(*crews)
