"""Getting from peers what the application cannot give: a snapshot, or results that were lost in a crash.

Any peer may lie, so each offer is checked against a state seal first, and another peer is tried if it fails.
"""

import asyncio
import logging
import random
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from statistics import median_low

import msgspec

from snowray.app.interface import MAX_BODY_BYTES, Info, Result
from snowray.node.application.calls import SNAPSHOT_S, ApplicationError, Calls
from snowray.node.application.results import Results, unpack_results
from snowray.node.validator import Node
from snowray.protocol.chain.outcomes import leads_to_seal, results_root, state_text
from snowray.protocol.chain.signing import signed_stake, verify
from snowray.protocol.proofs.comparing import Comparer
from snowray.protocol.wire.states import PART_BYTES, Outcome, StateAnchor, StateFetch, StateOffer, StatePart

REPLY_S = 30.0
"""For one part, which sets the slowest link that a snapshot can cross."""
_HEARING_S = 3.0
"""Every linked peer has said in this time how far it has executed."""
_AGAIN_S, _POLL_S = 2.0, 0.05

_log = logging.getLogger("snowray.node")


class _PeerFailed(Exception):
    pass


class StateFetcher:
    def __init__(self, node: Node, comparer: Comparer, calls: Calls, results: Results) -> None:
        self._node, self._comparer, self._calls, self._results = node, comparer, calls, results
        self._awaited: tuple[bytes, StateFetch, asyncio.Future[StateOffer | StatePart]] | None = None
        self._preparing_s = 2 * REPLY_S
        """It doubles with each lap of the peers, so that liars cost little and a large state still comes."""

    def on_reply(self, peer: bytes, reply: StateOffer | StatePart) -> None:
        if self._awaited and self._awaited[:2] == (peer, reply.fetch) and not self._awaited[2].done():
            self._awaited[2].set_result(reply)

    async def results(self, height: int) -> tuple[Outcome, list[Result]] | None:
        for peer in await self._peers(height):
            try:
                anchor, size = await self._offer(peer, StateFetch(False, height, None), REPLY_S)
                if anchor.height != height or size > MAX_BODY_BYTES:
                    raise _PeerFailed("it offered something else")
                parts = [part async for part in self._parts(peer, False, height, size)]
                results = unpack_results(b"".join(parts))
                if (len(results), results_root(results)) != (anchor.outcome.count, anchor.outcome.results):
                    raise _PeerFailed("they are not the sealed ones")
                return anchor.outcome, results
            except (_PeerFailed, msgspec.DecodeError, UnicodeError, RecursionError) as error:
                self._complain(peer, f"the results of height {height}", error)
        return None

    async def snapshot(self, least: int) -> bool:
        """Have the application restore one of this height or later. False if no peer has a true one."""
        for peer in await self._peers(least, caught_up=True):
            try:
                anchor, size = await self._offer(peer, StateFetch(True, least, None), self._preparing_s)
                if size > shutil.disk_usage(self._node.home.path).free // 2:
                    raise _PeerFailed(f"it has {size:,} bytes, which is over half of the free disk")
                await self._restore(peer, anchor, size)
            except _PeerFailed as error:
                self._complain(peer, "a snapshot", error)
            except ApplicationError as error:
                self._complain(peer, "a snapshot", error)
                if error.is_declined:
                    return False
                # This raises if it was the application that failed, and not the peer.
                await self._calls.info()
            else:
                _log.info("restored a snapshot of height %d from %s", anchor.height, self._name(peer))
                return True
        self._preparing_s = min(2 * self._preparing_s, SNAPSHOT_S)
        return False

    async def _restore(self, peer: bytes, anchor: StateAnchor, size: int) -> None:
        failures: list[_PeerFailed] = []

        async def parts() -> AsyncIterator[bytes]:
            try:
                async for part in self._parts(peer, True, anchor.height, size):
                    yield part
            except _PeerFailed as error:
                failures.append(error)
                raise

        # If the node dies now, this is how it knows that the application's new state is sealed.
        self._results.note(restoring=anchor)
        await asyncio.to_thread(self._results.sync)
        try:
            await self._calls.restore(Info(anchor.height, anchor.outcome.state.hex()), size, parts())
        except ApplicationError as error:
            raise (failures[0] if failures else error) from None

    def _name(self, peer: bytes) -> str:
        contact = self._node.mesh.roster.contacts.get(peer)
        return "a peer" if contact is None else repr(contact.name)

    def _complain(self, peer: bytes, what: str, error: Exception) -> None:
        self._node.mesh.complain((peer, "state"), f"did not get {what} from {self._name(peer)}: {error}")

    async def _peers(self, height: int, *, caught_up: bool = False) -> list[bytes]:
        """Those that have executed this height, in random order, with those that lag last."""
        reached, ends = self._comparer.reached, time.monotonic() + _HEARING_S
        while time.monotonic() < ends and max(reached.values(), default=0) < height:
            await asyncio.sleep(_POLL_S)
        # Only our own chain can say which set is in force.
        while caught_up and self._node.height < median_low(reached.values() or [0]):
            await asyncio.sleep(_POLL_S)
        usual = median_low(reached.values() or [0])
        peers = [peer for peer, claimed in reached.items() if claimed >= height]
        return sorted(peers, key=lambda peer: (2 * reached[peer] < usual, random.random()))

    async def _ask(self, peer: bytes, fetch: StateFetch) -> StateOffer | StatePart:
        mesh, ends = self._node.mesh, time.monotonic() + REPLY_S
        reply: asyncio.Future[StateOffer | StatePart] = asyncio.get_running_loop().create_future()
        self._awaited = (peer, fetch, reply)
        while not reply.done():
            if peer not in mesh.links or time.monotonic() > ends:
                raise _PeerFailed("it did not answer")
            mesh.send([((peer,), fetch)])
            await asyncio.wait([reply], timeout=_AGAIN_S)
        return reply.result()

    async def _offer(self, peer: bytes, fetch: StateFetch, wait_s: float) -> tuple[StateAnchor, int]:
        ends = time.monotonic() + wait_s
        while isinstance(offer := await self._ask(peer, fetch), StateOffer) and offer.preparing:
            if time.monotonic() > ends:
                raise _PeerFailed(f"it had nothing sealed after {wait_s:g} s")
            await asyncio.sleep(_POLL_S)
        if not isinstance(offer, StateOffer) or offer.anchor is None or offer.anchor.height < fetch.height:
            raise _PeerFailed("it has none to give")
        await self._check(offer.anchor)
        return offer.anchor, offer.size

    async def _check(self, anchor: StateAnchor) -> None:
        node, seal = self._node, anchor.seal
        with suppress(TimeoutError):
            await asyncio.wait_for(node.until(lambda: node.height >= seal.height), REPLY_S)
        if list(node.home.store.hashes(seal.height, 1)) != [seal.block]:
            raise _PeerFailed("its seal is on a block that this node does not have")
        # The keys from before a refounding have no say, even while the new set has yet to make a block.
        latest = node.sets.number_at(max(node.height, node.sets.lineage.inherited + 1))
        if not seal.set_number == node.sets.number_at(seal.height) == latest:
            raise _PeerFailed("its seal is not by the latest set")
        committee = node.sets.committee(seal.set_number)
        stake = signed_stake(committee, seal.signatures, state_text(committee.terms.chain, seal), verify)
        if not (committee.includes_honest(stake) and leads_to_seal(anchor)):
            raise _PeerFailed("its seal does not prove it")

    async def _parts(self, peer: bytes, snapshot: bool, height: int, size: int) -> AsyncIterator[bytes]:
        for offset in range(0, size, PART_BYTES):
            part = await self._ask(peer, StateFetch(snapshot, height, offset))
            if not isinstance(part, StatePart) or len(part.data) != min(PART_BYTES, size - offset):
                raise _PeerFailed(f"it broke off at byte {offset:,}")
            yield part.data
