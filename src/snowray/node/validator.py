"""The shell around the state machine: it gives it the clock and the messages, and carries out its output."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import BinaryIO

import msgspec

from snowray.node.home import Home
from snowray.node.peers import HEARTBEAT_S, Peers
from snowray.node.rounds.ballot import PollRecord
from snowray.node.rounds.blocks import Hashed
from snowray.node.rounds.machine import Machine
from snowray.node.rounds.messages import Message
from snowray.node.waiters import Places, Waiters

_STALL_WARNING_S = 10.0

_log = logging.getLogger("snowray.node")


class Validator:
    """After any failure the machine may be ahead of the disk, so it gets no input and sends nothing."""

    def __init__(self, home: Home, poll_log: BinaryIO | None) -> None:
        self.home = home
        self.machine = Machine(home.network.committee, home.me, home.key, home.store, secrets.randbits)
        self.peers = Peers(home, self)
        self.height, self.hash = home.store.tip()
        """Of the last block that is final and on disk."""
        self.grown = asyncio.Event()
        """Set, and then replaced, when the chain grows. Set for good on stopping."""
        self.stopped = asyncio.Event()
        self.failure: Exception | None = None
        self.latency_s: float | None = None
        """From the first work on the last height to its finality."""
        self.on_final: Callable[[Hashed, float | None], None] = lambda block, latency_s: None
        self._poll_log = poll_log
        self._waiters = Waiters()
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._flush_due = False
        self._ticked: int | None = None
        self._busy_since: float | None = None

    @property
    def heard_stake(self) -> float | None:
        """The share of stake whose replies to the last poll came in time."""
        committee, heard = self.home.network.committee, self.machine.heard
        return None if heard is None else committee.stake(heard) / committee.total

    def stop(self, failure: Exception | None = None) -> None:
        self.failure = self.failure or failure
        self.stopped.set()
        self.grown.set()
        self._waiters.release()

    async def submit(self, transactions: Mapping[bytes, bytes], wait_s: float) -> Places:
        """The places of those that are final within the wait. Raises `PoolFullError`."""
        if self.stopped.is_set():
            return {}
        self.machine.submit(transactions)
        if not self._flush_due:
            self._flush_due = True
            self._loop.call_soon(self.flush)
        places = self.home.store.locate([id for id in transactions if id not in self.machine.pool])
        if wait_s and (missing := [id for id in transactions if id not in places]):
            with self._waiters.watch(missing, places) as done, suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await done.wait()
        return places

    def connected(self, peer: int) -> None:
        self._guarded(self.machine.remind, peer)

    def receive(self, peer: int, message: Message) -> None:
        self._guarded(self.machine.receive, peer, message)

    def flush(self) -> None:
        self._flush_due = False
        self._guarded(self._carry_out)

    async def run(self) -> None:
        """Repeat what links may have lost, and say so when the chain is stuck."""
        warned_at = 0.0
        while True:
            self._guarded(self.machine.remind)
            self.flush()
            await asyncio.sleep(HEARTBEAT_S)
            now, since = time.monotonic(), self._busy_since
            patience_s = max(_STALL_WARNING_S, self.home.network.genesis.round_ms / 10)
            if since is not None and now - max(since, warned_at) > patience_s:
                warned_at = now
                _log.warning(
                    "height %d is undecided after %d s. %d peers are connected, and the last poll heard "
                    "%.0f%% of stake in time. If connected peers are not heard, check the clocks",
                    *(self.height + 1, now - since, len(self.peers.connected), 100 * (self.heard_stake or 0)),
                )

    def _guarded(self, action: Callable[..., None], *arguments: object) -> None:
        if not self.stopped.is_set():
            try:
                action(*arguments)
            except Exception as error:
                self.stop(error)

    def _carry_out(self) -> None:
        output = self.machine.ready()
        if output.vote or output.final:
            self.home.store.save(output.vote, output.final)
        self.peers.send(output.send)
        if output.polls:
            self._record(output.polls)
        if output.final:
            self._apply(output.final)
        if not self.machine.busy:
            self._busy_since = None
            return
        self._busy_since = self._busy_since or time.monotonic()
        if self._timer is None:
            self._timer = self._loop.call_later(self._clock()[1], self._guarded, self._tick)

    def _clock(self) -> tuple[int, float]:
        """The round, and the seconds until the next."""
        genesis = self.home.network.genesis
        length_ns = genesis.round_ms * 1_000_000
        round, into_ns = divmod(time.time_ns() - genesis.time_ms * 1_000_000, length_ns)
        return round, (length_ns - into_ns) / 1e9

    def _tick(self) -> None:
        self._timer = None
        round, _ = self._clock()
        if round != self._ticked:
            self._ticked = round
            self.machine.tick(max(0, round))
        self._carry_out()

    def _apply(self, final: Sequence[Hashed]) -> None:
        self.height, self.hash = final[-1].block.height, final[-1].hash
        latency_s = None if self._busy_since is None else time.monotonic() - self._busy_since
        self.latency_s, self._busy_since = latency_s or self.latency_s, None
        for block in final:
            self._waiters.landed(block)
            self.on_final(block, latency_s if block is final[0] else None)
        self.grown.set()
        self.grown = asyncio.Event()

    def _record(self, polls: Sequence[PollRecord]) -> None:
        """Each hold is one decision to `snowray replay`, since each starts the rule afresh."""
        if self._poll_log is None:
            return
        k = self.machine.rule.k
        lines = [
            {"k": k, "agree": poll.agree, "oppose": poll.oppose, "decision": f"{poll.height}@{poll.since}"}
            for poll in polls
        ]
        try:
            self._poll_log.write(msgspec.json.Encoder().encode_lines(lines))
        except OSError as error:
            _log.warning("stopped recording polls: %s", error)
            self._poll_log = None
