"""Giving peers a snapshot, or the results of a height, with what proves it."""

import asyncio
import os
import shutil
import tempfile
import time
from typing import BinaryIO, NamedTuple

from snowray.node.application.calls import ApplicationError, Calls
from snowray.node.application.results import Results
from snowray.node.validator import Node
from snowray.protocol.chain.outcomes import state_anchor
from snowray.protocol.host import WantState
from snowray.protocol.proofs.state_sealing import StateSealer
from snowray.protocol.wire.states import PART_BYTES, StateFetch, StateOffer, StatePart

_UNREAD_S, _STALE_S = 40.0, 600.0
"""A snapshot is dropped when nobody has asked for it for the first, or needs a newer one after the second."""
_REST_S = 10.0
"""After a failure, so that peers cannot keep the application busy."""


class _Spool(NamedTuple):
    file: BinaryIO
    height: int
    state: bytes
    size: int
    made_at: float


class StateServer:
    """It keeps one snapshot at a time, in a file with no name, for all peers."""

    def __init__(self, node: Node, states: StateSealer, calls: Calls, results: Results) -> None:
        self._node, self._states, self._calls, self._results = node, states, calls, results
        self._spool: _Spool | None = None
        self._wanted = asyncio.Event()
        self._read_at = self._rests_until = 0.0

    def on_fetch(self, peer: bytes, fetch: StateFetch) -> None:
        reply: StateOffer | StatePart = StateOffer(fetch)
        if self._states.comparer.divergence is None:
            reply = self._snapshot(fetch) if fetch.snapshot else self._results_of(fetch)
        self._node.mesh.send([((peer,), reply)])

    def _results_of(self, fetch: StateFetch) -> StateOffer | StatePart:
        if self._results.find(fetch.height) is None or (packed := self._results.packed(fetch.height)) is None:
            return StateOffer(fetch)
        if fetch.offset is None:
            return self._offer(fetch, fetch.height, len(packed))
        return StatePart(fetch, bytes(packed[fetch.offset : fetch.offset + PART_BYTES]))

    def _snapshot(self, fetch: StateFetch) -> StateOffer | StatePart:
        spool, now = self._spool, time.monotonic()
        if fetch.offset is not None:
            if spool is None or spool.height != fetch.height or fetch.offset >= spool.size:
                return StateOffer(fetch)
            self._read_at = now
            return StatePart(fetch, os.pread(spool.file.fileno(), PART_BYTES, fetch.offset))
        if spool is not None and spool.height >= fetch.height:
            self._read_at = now
            if spool.height > self._results.height:
                return StateOffer(fetch, preparing=True)
            outcome = self._results.find(spool.height)
            is_ours = outcome is not None and outcome.state == spool.state
            return self._offer(fetch, spool.height, spool.size) if is_ours else StateOffer(fetch)
        is_in_use = spool is not None and now < spool.made_at + _STALE_S
        if is_in_use or now < self._rests_until or fetch.height > self._results.height:
            return StateOffer(fetch)
        self._wanted.set()
        return StateOffer(fetch, preparing=True)

    def _offer(self, fetch: StateFetch, height: int, size: int) -> StateOffer:
        """More than max-faulty of the latest set must vouch for it. An older set's keys may be stolen."""
        node, states = self._node, self._states
        for seal in (states.seal, states.gatherer.partial):
            is_current = seal is not None and seal.set_number == node.sets.number_at(node.height)
            if is_current and (anchor := state_anchor(self._results, seal, height)) is not None:
                return StateOffer(fetch, anchor, size)
        node.give(WantState(states.comparer.height))
        return StateOffer(fetch, preparing=True)

    async def run(self) -> None:
        """Take and drop snapshots, until cancelled."""
        try:
            while True:
                try:
                    await asyncio.wait_for(self._wanted.wait(), _UNREAD_S / 4)
                except TimeoutError:
                    if time.monotonic() > self._read_at + _UNREAD_S:
                        self._drop()
                else:
                    self._drop()
                    await self._take()
                    self._wanted.clear()
        finally:
            self._drop()

    def _drop(self) -> None:
        if self._spool is not None:
            self._spool.file.close()
            self._spool = None

    async def _take(self) -> None:
        path, file = self._node.home.path, None
        try:
            file = tempfile.TemporaryFile(dir=path)  # noqa: SIM115
            # Half is left for the chain, which must not run out of room.
            height, state = await self._calls.snapshot(file, shutil.disk_usage(path).free // 2)
            file.flush()
            self._read_at = time.monotonic()
            self._spool, file = _Spool(file, height, state, file.tell(), self._read_at), None
        except (ApplicationError, OSError) as error:
            self._rests_until = time.monotonic() + _REST_S
            self._node.mesh.complain("snapshot", f"a peer asked for a snapshot, and there is none: {error}")
        finally:
            if file is not None:
                file.raw.close()
