"""The host of the state machine: it gives it the clock, the links, the disk and the clients' requests."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from snowray.node import clock
from snowray.node.health import Health
from snowray.node.home import Home
from snowray.node.peers.mesh import Mesh
from snowray.node.poll_log import PollLog
from snowray.node.sets import Sets
from snowray.node.validity.judge import Judge
from snowray.node.waiters import Places, RefusedError, Waiter, fill_in
from snowray.protocol.chain.digests import Hashed
from snowray.protocol.chain.signing import Crypto
from snowray.protocol.host import (
    Busy,
    ClockSet,
    Event,
    Inquiry,
    Judged,
    Output,
    Received,
    Sends,
    Submit,
    SubmitChange,
    carry_out,
)
from snowray.protocol.machine import Machine
from snowray.protocol.proofs.state_sealing import Execution
from snowray.protocol.storage import Save
from snowray.protocol.vitals import Vitals
from snowray.protocol.wire.messages import Change, Notice, Proposal

if TYPE_CHECKING:
    from snowray.node.application.executor import Executor

# In microseconds.
_CLOCK_STEP = _LONG_STEP = 5000
_CHORES_S, _STORE_STEP_S, _LEAST_WAIT_S = 0.5, 0.01, 0.001

_log = logging.getLogger("snowray.node")


class Node:
    """Also a follower, which is a node whose key is not in the set.

    After any failure the machine may be ahead of the disk, so it gets no input and sends nothing.
    """

    def __init__(
        self,
        home: Home,
        poll_log: PollLog | None = None,
        judge: Judge | None = None,
        execution: Execution | None = None,
    ) -> None:
        self.home = home
        self.application: Executor | None = None
        self.height, self.hash = home.store.tip()
        """Of the last block that is final and on disk."""
        self.stopped = asyncio.Event()
        self.failure: Exception | None = None
        self.latency: int | None = None
        """From the first work on the last height to its finality."""
        self.on_final: Callable[[Hashed, int | None], None] = lambda block, latency: None
        self._wall_offset = clock.wall_offset()
        genesis = home.charter.committee
        self.machine = Machine(
            genesis,
            Crypto(home.key),
            home.store,
            secrets.randbits,
            clock.now(),
            wall_offset=self._wall_offset,
            judging=judge is not None,
            archive=home.store.holes,
            comparing=True,
            execution=execution,
            first_start=home.store.begin_run(),
        )
        self.sets = Sets(genesis, home.store)
        self._events: list[Event] = []
        self.mesh = Mesh(home, self.machine.committee, self._events, self._step)
        self.health = Health(self.machine, self.mesh, home.store.holes)
        self.name = home.path.resolve().name
        """Its name in the last set that it was seen in, or else that of its directory."""
        self.may_stop: bool | None = None
        """Whether a validator that the last change removed is no longer needed. None for any other node."""
        self._poll_log = poll_log
        self._judge = judge
        self._loop = asyncio.get_running_loop()
        self._requests: dict[Submit | SubmitChange, Waiter] = {}
        """Those that the machine has yet to answer."""
        self._waiters: set[Waiter] = set()
        self._inquiries: set[asyncio.Task[None]] = set()
        self._news = asyncio.Event()
        self._step_due = False
        self._wake_at = self._timer_at = 0
        self._timer: asyncio.TimerHandle | None = None
        self._busy_since: int | None = None
        self._step_began = 0
        self._followed: tuple[int, bool] | None = None
        self._follow_sets()

    # What the API calls.

    async def submit(self, transactions: Mapping[bytes, bytes], wait_s: float) -> Places:
        """The places of those that are final within the wait. Raises `RefusedError`."""
        if self._judge is not None:
            # What is final keeps its receipt, whatever the function says now.
            final, began = self.home.store.locate(list(transactions)), self._loop.time()
            await self._judge.screen({id: one for id, one in transactions.items() if id not in final}, wait_s)
            wait_s = wait_s and max(wait_s - (self._loop.time() - began), _LEAST_WAIT_S)
        return await self._request(Submit(transactions), Waiter(transactions, patient=wait_s > 0), wait_s)

    async def submit_change(self, change: Change) -> None:
        """Returns once the machine has taken it, which is before it is final. Raises `RefusedError`."""
        await self._request(SubmitChange(change), Waiter((), patient=False), 0)

    def give(self, event: Event) -> None:
        """The machine gets it soon, in one batch with whatever else has come."""
        self._events.append(event)
        if not self._step_due:
            self._step_due = True
            self._loop.call_soon(self._step)

    async def until(self, condition: Callable[[], object]) -> bool:
        """Wait until it is true, testing it after each new block or seal. False if the node stops."""
        while not self.stopped.is_set():
            if condition():
                return True
            await self._news.wait()
        return False

    def vitals(self) -> Vitals:
        return self.machine.vitals(clock.now())

    def stop(self, failure: Exception | None = None) -> None:
        self.failure = self.failure or failure
        self.stopped.set()
        self._news.set()
        if self._judge is not None:
            self._judge.stop()
        for waiter in self._waiters:
            waiter.finish()

    async def run(self) -> None:
        """Do the chores that no message prompts, until cancelled."""
        while not self.stopped.is_set():
            if abs((offset := clock.wall_offset()) - self._wall_offset) > _CLOCK_STEP:
                self._wall_offset = offset
                self._events.append(ClockSet(offset))
            # The event loop's own clock stops during a suspension, so its timer may be late.
            self._step()
            if self.stopped.is_set():
                return
            self.health.warn(self.vitals())
            await asyncio.sleep(_CHORES_S)

    def blocks_to_keep(self) -> int | None:
        keep_blocks = self.home.config.keep_blocks
        if keep_blocks is None or self.application is None:
            return keep_blocks
        return max(keep_blocks, self.height - self.application.prunable)

    async def keep_store(self) -> None:
        """Watch, prune and tidy the store, in small steps between other work, until cancelled."""
        store, keep_blocks = self.home.store, self.home.config.keep_blocks
        while not self.stopped.is_set():
            store.check_files()
            executed = None if self.application is None else self.application.height
            more = store.maintain() | store.find_holes(keep_blocks, executed)
            more |= (kept := self.blocks_to_keep()) is not None and store.prune(kept)
            await asyncio.sleep(_STORE_STEP_S if more else _CHORES_S)

    # What `carry_out` calls.

    now = staticmethod(clock.now)

    def save(self, save: Save) -> None:
        if self._busy_since is None and not save.final and save.undecided is not None:
            self._busy_since = clock.now()
        self.home.store.save(save)

    def send(self, sends: Sends) -> None:
        self.mesh.send(sends)

    def apply(self, output: Output) -> None:
        for refusal in output.refused:
            if (waiter := self._requests.pop(refusal.event, None)) is not None:
                waiter.refusal = refusal
                waiter.finish()
        if self._judge is not None:
            for inquiry in output.inquiries:
                self._inquiries.add(task := self._loop.create_task(self._inquire(self._judge, inquiry)))
                task.add_done_callback(self._inquiries.discard)
        if output.polls and self._poll_log is not None:
            self._poll_log.record(output.polls)
        if output.save is not None and output.save.final:
            self._grow([final.hashed for final in output.save.final])
        elif not output.sealed and not (output.save is not None and output.save.seals):
            return
        self._news.set()
        self._news = asyncio.Event()

    async def _inquire(self, judge: Judge, inquiry: Inquiry) -> None:
        try:
            self.give(Judged(inquiry, await judge.answer(inquiry, self.machine.awaits_verdict)))
        except Exception as error:
            self.stop(error)

    def wake(self, at: int) -> None:
        """Most steps put the time off, so the timer is only ever moved to ring sooner."""
        self._wake_at = at
        if self._timer is None or at < self._timer_at:
            if self._timer is not None:
                self._timer.cancel()
            self._timer_at = at
            self._timer = self._loop.call_later((at - clock.now()) / 1e6, self._ring)

    def _ring(self) -> None:
        self._timer = None
        if clock.now() < self._wake_at:
            self.wake(self._wake_at)
        else:
            self._step()

    def _step(self) -> None:
        self._step_due = False
        if self.stopped.is_set():
            return
        try:
            self.mesh.poll()
            if not self._events and clock.now() < self._wake_at:
                return
            events = self._events.copy()
            self._events.clear()
            if self.application is not None:
                events = self.application.take_transfers(events)
            height = self.height
            if self._busy_since is None and any(map(self._is_new_block, events)):
                self._busy_since = clock.now()
            began = self._step_began = clock.now()
            carry_out(self.machine, self, events)
            if (took := clock.now() - began) > _LONG_STEP:
                self._events.append(Busy(took))
            if self._busy_since is None and self.machine.pool:
                self._busy_since = clock.now()
            if self._requests:
                self._answer_requests()
            if self.height != height:
                self._follow_sets()
        except Exception as error:
            self.stop(error)

    def _is_new_block(self, event: Event) -> bool:
        message = event.message if type(event) is Received else None
        if isinstance(message, Proposal):
            return message.block.height > self.height
        return isinstance(message, Notice) and message.height > self.height

    async def _request(self, event: Submit | SubmitChange, waiter: Waiter, wait_s: float) -> Places:
        if self.stopped.is_set():
            return {}
        self._requests[event] = waiter
        self._waiters.add(waiter)
        self.give(event)
        timer = self._loop.call_later(wait_s, waiter.finish) if wait_s else None
        try:
            await waiter.done
        finally:
            self._waiters.remove(waiter)
            if timer is not None:
                timer.cancel()
        if waiter.refusal is not None:
            raise RefusedError(waiter.refusal)
        return waiter.places

    def _answer_requests(self) -> None:
        """What the machine took and does not have in its pool was final already."""
        pool, store = self.machine.pool, self.home.store
        for waiter in self._requests.values():
            if old := [id for id in waiter.missing if id not in pool]:
                store.check_files()
                waiter.places.update(found := store.locate(old))
                waiter.missing.difference_update(found)
            if not (waiter.patient and waiter.missing):
                waiter.finish()
        self._requests.clear()

    def _grow(self, blocks: list[Hashed]) -> None:
        self.height, self.hash = blocks[-1].block.height, blocks[-1].hash
        if any(hashed.block.change is not None for hashed in blocks):
            self.sets.refresh()
        committee = self.machine.committee
        if self._busy_since is None and committee.can_move(committee.stake([self.mesh.me])):
            # It needs nobody's vote, so it has decided within the step that brought the work.
            self._busy_since = self._step_began
        latency = None if self._busy_since is None else clock.now() - self._busy_since
        self.latency, self._busy_since = latency or self.latency, None
        for hashed in blocks:
            if self._waiters:
                fill_in(self._waiters, hashed)
            if self.application is not None:
                self.application.on_final(hashed)
            self.on_final(hashed, latency if hashed is blocks[0] else None)

    def _follow_sets(self) -> None:
        committee, previous, me = self.machine.committee, self.machine.previous, self.mesh.me
        before, self._followed = self._followed, (committee.number, previous is None)
        if before == self._followed:
            return
        self.mesh.follow_sets(committee, previous)
        number, seated = committee.number, me in committee.stakes
        if seated:
            self.name = committee.members[committee.places[me]].name
        if before is not None and before[0] != number:
            text = "set %d is in force, with %d validators. This node is %s"
            _log.info(text, number, len(committee.keys), "one of them" if seated else "not one of them")
        left = number > self.sets.lineage.genesis.number and not seated and me in self.sets.places(number - 1)
        self.may_stop = previous is None if left else None
        if self.may_stop:
            _log.info("this validator has left the set and is no longer needed. It may stop now")
        elif left:
            _log.info("this validator has left the set. Keep it running until the new set's first block")
