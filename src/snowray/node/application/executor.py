"""Giving the application each final block once, in order, and recording what it answers.

The application's own height is the only truth about what it has executed. So after any failure the node asks
for it, checks it against the stored results, and goes on from there.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from snowray.app.interface import MAX_REFUSAL_CHARACTERS, Executed, Info
from snowray.errors import InputError
from snowray.node.application import backlog
from snowray.node.application.calls import ApplicationError, Calls
from snowray.node.application.fetching import StateFetcher
from snowray.node.application.place import STARTING
from snowray.node.application.results import RESULTS, Results, ResultsError
from snowray.node.application.serving import StateServer
from snowray.node.store.errors import DamagedBlockError
from snowray.node.validator import Node
from snowray.node.waiters import RefusedError
from snowray.protocol import host
from snowray.protocol.chain.digests import Hashed
from snowray.protocol.chain.outcomes import outcome_of
from snowray.protocol.proofs.state_sealing import StateSealer
from snowray.protocol.wire.states import Outcome, StateFetch, Transfer

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 10.0
_LOOK_S, _WATCH_S = 1.0, 0.25
_NARROWING_S = 3.0
"""How long the log waits for the first height that differs."""
_MOST_RESULTS_FETCHED = 1000
"""A longer gap before a snapshot is passed over."""
_ANEW = f"To execute the chain anew, stop the node, and remove {RESULTS} and the application's state"

_log = logging.getLogger("snowray.node")


class _StuckError(Exception):
    """The application answers, but execution cannot go on. Starting it again would not help."""


class Executor:
    def __init__(self, node: Node, states: StateSealer, calls: Calls, results: Results) -> None:
        self.calls, self.results, self.states = calls, results, states
        self.height = min(results.height, node.height)
        """The application's own, when it was last known. It is below that of the results in a replay."""
        self.state = None if (last := results.find(self.height)) is None else last.state.hex()
        self.prunable = 0
        """The last height that the application will not need again."""
        self.trouble: str | None = STARTING
        self._node = node
        self._server = StateServer(node, states, calls, results)
        self._fetcher = StateFetcher(node, states.comparer, calls, results)
        self._backlog = backlog.Backlog()
        self._grown, self._news = asyncio.Event(), asyncio.Event()
        self._wants_snapshot = node.home.config.snapshot
        self._pause_s = _FIRST_PAUSE_S
        self._logged: str | None = None
        self._foreign: str | None = None
        self._look_at = 0.0
        self._unsynced: int | None = None
        """What will be `prunable` once the latest results are on disk."""

    # What the node and its API call.

    def on_final(self, hashed: Hashed) -> None:
        """It raises, to stop the node, if results that were ahead of the chain are of another history."""
        if hashed.block.height <= self.results.height:
            try:
                self.results.check_history(hashed.block.height, self._node.home.store.hashes)
            except ResultsError as error:
                self._foreign = str(error)
                raise
        self._backlog.add(hashed)
        self._grown.set()

    def take_transfers(self, events: list[host.Event]) -> list[host.Event]:
        """Handle the messages about snapshots and results, and give back the other events."""
        others: list[host.Event] = []
        for event in events:
            if type(event) is not host.Received or not isinstance(event.message, Transfer):
                others.append(event)
            elif isinstance(event.message, StateFetch):
                self._server.on_fetch(event.peer, event.message)
            else:
                self._fetcher.on_reply(event.peer, event.message)
        return others

    def divergence(self) -> str | None:
        if (found := self.states.comparer.divergence) is None:
            return self._foreign
        where = f"first at height {found.height}" if found.exact else f"at height {found.height} or before"
        return f"this node's results or state differ from those of more than max-faulty of the stake, {where}"

    def lag(self) -> str | None:
        tip = self._node.height
        if not self._backlog.is_far(self.height, tip):
            return None
        return f"the application is far behind: it has executed {self.height} of {tip} final blocks"

    def _hang(self) -> str | None:
        call, since = self.calls.awaited or ("", time.monotonic())
        waited_s = time.monotonic() - since
        return (
            f"the application has not answered {call} for {waited_s:.0f} s"
            if waited_s > backlog.FAR_S
            else None
        )

    def failure(self) -> str | None:
        """Why it does not keep up with the chain."""
        return "; ".join(filter(None, (self._hang() or self.trouble, self.lag()))) or None

    async def until(self, condition: Callable[[], object], wait_s: float) -> bool:
        """False if the wait runs out, the node stops or it has diverged."""
        if condition():
            return True
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                while not self._node.stopped.is_set() and self.states.comparer.divergence is None:
                    await self._news.wait()
                    if condition():
                        return True
        return False

    async def admit(self, transactions: Mapping[bytes, bytes]) -> None:
        """Raise `RefusedError` unless the application has time for all that are new here, and takes them."""
        if (lag := self.lag()) is None and self.calls.declines_check:
            return
        if not (new := self._unknown(list(transactions))):
            return
        try:
            if lag or not await self.until(lambda: self.trouble is None, _LOOK_S):
                raise ApplicationError(lag or self.trouble or "")
            reasons = await self.calls.check([transactions[id] for id in new])
        except ApplicationError as error:
            if not lag and self.trouble is None:
                self._node.mesh.complain("check", str(error))
            reason = f"{error}. Nothing of this request was taken. Try again"
            raise RefusedError(host.Refusal(host.Submit(transactions), reason, full=True)) from None
        if reasons.count(None) == len(new):
            return
        refused = {id: reason for id, reason in zip(new, reasons, strict=True) if reason is not None}
        # A transaction that has landed meanwhile may be refused for that very reason, such as a used nonce.
        for id in self._unknown(list(refused)):
            reason = f"transaction {id.hex()} is refused: {refused[id][:MAX_REFUSAL_CHARACTERS]}"
            raise RefusedError(host.Refusal(host.Submit(transactions), reason))

    def _unknown(self, ids: list[bytes]) -> list[bytes]:
        final, pool = self._node.home.store.locate(ids), self._node.machine.pool
        return [id for id in ids if id not in final and id not in pool]

    # Its own work.

    def jobs(self) -> list[asyncio.Task[None]]:
        return [asyncio.create_task(job) for job in (self._run(), self._watch(), self._server.run())]

    def _tell(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def _run(self) -> None:
        try:
            while True:
                try:
                    await self._attach()
                    await self._follow()
                except (ApplicationError, InputError, _StuckError) as error:
                    self.trouble, self.prunable, self._unsynced = str(error), 0, None
                    if self._logged != (
                        text := self.trouble if self.trouble.isprintable() else repr(self.trouble)
                    ):
                        _log.error("%s. The node goes on voting, and will try again", text)
                    self._logged = text
                    if not isinstance(error, _StuckError):
                        await self.calls.end_child()
                    await asyncio.sleep(self._pause_s)
                    self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)
        finally:
            self._tell()

    def _note_success(self) -> None:
        if self._logged is not None:
            _log.info("the application runs again, at height %d", self.height)
        self.trouble, self._logged, self._pause_s = None, None, _FIRST_PAUSE_S
        self._tell()

    async def _attach(self) -> None:
        node, results = self._node, self.results
        await self.calls.start()
        info = await self.calls.info()
        if info.height is None:
            info = await self.calls.init(node.sets.lineage.origin, node.home.charter.app_state)
        height = info.height or 0
        if height > node.height:
            self.trouble = f"the application is at height {height}, which this node's chain has not reached"
            _log.warning("%s. Execution waits for it", self.trouble)
            await node.until(lambda: node.height >= height)
        if height > results.height:
            await self._recover_results(info)
        if (known := results.find(height)) is not None and known.state.hex() != info.state:
            raise _StuckError(
                f"the application has state {info.state} at height {height}, where it had "
                f"{known.state.hex()}. It has changed, or is not deterministic. {_ANEW}"
            )
        self.height, self.state, self._look_at = height, info.state, 0.0

    async def _recover_results(self, info: Info) -> None:
        """The application has taken a snapshot, or it committed a block whose results never got here."""
        results, height, anchor = self.results, info.height or 0, self.results.notes.restoring
        if anchor is not None and (anchor.height, anchor.outcome.state.hex()) != (height, info.state):
            anchor = None
        may_fill = anchor is None or (results.height > 0 and height - results.height <= _MOST_RESULTS_FETCHED)
        while may_fill and results.height < height:
            hashed = self._block(results.height + 1)
            if (executed := await self.calls.results(hashed)) is not None:
                results.append(hashed.hash, _outcome(hashed, executed), executed.results)
            elif (fetched := await self._fetcher.results(hashed.block.height)) is not None:
                results.append(hashed.hash, *fetched)
            else:
                break
        if results.height < height:
            if anchor is None:
                raise _StuckError(
                    f"the application has executed height {results.height + 1}, and neither its /results nor "
                    "a peer has the results. If none will, remove the application's state, and it is replayed"
                )
            results.start_at(self._node.home.store.hashes(height, 1)[0], anchor)
        self._node.give(host.Executed())
        await asyncio.to_thread(results.sync)

    def _block(self, height: int) -> Hashed:
        node = self._node
        try:
            return self._backlog.take(height) or node.sets.lineage.hashed(node.home.store.block(height))
        except DamagedBlockError as error:
            raise _StuckError(f"execution waits for a peer's copy, because {error}") from None

    async def _follow(self) -> None:
        """It returns when the application has taken a snapshot."""
        while True:
            if self.height < self._node.height:
                hashed = self._block(self.height + 1)
                if hashed.block.pruned_ids or (self._wants_snapshot and not self.height):
                    await self._take_snapshot(needed=bool(hashed.block.pruned_ids))
                    return
                await self._execute(hashed)
            elif self.trouble is not None:
                self._note_success()
            else:
                self._grown.clear()
                timer = asyncio.get_running_loop().call_later(
                    self._look_at - time.monotonic(), self._grown.set
                )
                await self._grown.wait()
                timer.cancel()
                if self.height < self._node.height:
                    continue
            if time.monotonic() >= self._look_at:
                await self._look()

    async def _look(self) -> None:
        """An application that was started again may have lost its state, or gained a check."""
        await self._sync()
        if (info := await self.calls.info()) != Info(self.height, self.state):
            raise _StuckError(
                f"the application is now at height {info.height} with state {info.state}, and was at "
                f"{self.height} with {self.state}"
            )
        if self.calls.declines_check:
            with suppress(ApplicationError):
                await self.calls.check([])
        self._look_at = time.monotonic() + _LOOK_S

    async def _take_snapshot(self, *, needed: bool) -> None:
        self.trouble = "the application waits for a snapshot from peers"
        restored = await self._fetcher.snapshot(self.height + 1)
        self._wants_snapshot = False
        if not restored and needed:
            raise _StuckError(
                f"block {self.height + 1} is pruned here, so the application needs a snapshot, and it has "
                "not got one from any peer"
            )
        if not restored:
            _log.warning("no peer gave a snapshot, so the application executes every block")

    async def _execute(self, hashed: Hashed) -> None:
        height, results = hashed.block.height, self.results
        executed = await self.calls.execute(hashed)
        outcome = _outcome(hashed, executed)
        if height > results.height:
            results.append(hashed.hash, outcome, executed.results)
        elif results.find(height) not in (None, outcome):
            raise _StuckError(
                f"the application executed height {height} again, with other results or another state. It "
                f"has changed, or is not deterministic. {_ANEW}"
            )
        self.height, self.state = height, executed.state
        if executed.retain is not None:
            self.prunable = min(self.prunable, executed.retain - 1)
        self._note_success()
        if self.states.awaits_execution:
            self._node.give(host.Executed())
        self._unsynced = height if executed.retain is None else min(height, executed.retain - 1)
        # No receipt waits for this. An application that syncs each block then has one height to give again.
        if self._unsynced == height:
            await self._sync()

    async def _sync(self) -> None:
        prunable, self._unsynced = self._unsynced, None
        if prunable is not None:
            await asyncio.to_thread(self.results.sync)
            self.prunable = prunable

    async def _watch(self) -> None:
        """Store what the machine has learned, and log what no failed call would."""
        comparer, told, agreed_at = self.states.comparer, None, time.monotonic()
        while True:
            found = comparer.divergence
            self.results.note(seal=self.states.seal, divergence=found and tuple(found))
            if found is None:
                agreed_at = time.monotonic()
            else:
                self._tell()
            if found != told and (
                found is None or found.exact or time.monotonic() > agreed_at + _NARROWING_S
            ):
                if (told := found) is None:
                    _log.info("this node's results and state agree with the other validators' again")
                else:
                    text = "%s. It serves no results and signs no states, and goes on voting. %s"
                    _log.error(text, self.divergence(), f"{_ANEW}, if its application is at fault")
            if slow := self._hang() or (self.trouble is None and self.lag()):
                self._node.mesh.complain("slow application", slow)
            await asyncio.sleep(_WATCH_S)


def _outcome(hashed: Hashed, executed: Executed) -> Outcome:
    return outcome_of(hashed, executed.results, bytes.fromhex(executed.state))
