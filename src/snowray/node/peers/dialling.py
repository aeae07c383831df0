"""Making connections: to every member that has no link, and to the address that the operator gave.

Both ends of a pair dial, so one of them may be behind a firewall, or not know of the other yet.
"""

import asyncio
import random
import socket
import time
from collections.abc import Mapping
from enum import Enum, auto
from typing import Protocol, cast

from snowray.node.address import Address

MAX_DIALS = 128
"""The most connections that are being opened at a time."""
_CONNECT_S = 5.0
_NEXT_ADDRESS_S = 0.25
_LINKED_S = 12.0
"""By now a handshake has either made a link or been given up."""
_ANOTHER = "another node answers there"
_QUIET_S, _REMIND_S = 3.0, 300.0
"""A member that cannot be reached is logged after the first, and then again at each of the second."""
_FIRST_PAUSE_S, _LAST_PAUSE_S = 0.05, 1.0
_LAST_REFUSED_PAUSE_S = 300.0
_STEADY_S = 10.0
# Pauses grow with the set, so that a node makes about 200 attempts a second at first, and then at most 50.
_STAGGER_S, _PAUSE_EACH_S = 0.005, 0.02


class DialOutcome(Enum):
    ENDED = auto()
    REFUSED = auto()
    """The peer does not know our certificate."""


class Switchboard(Protocol):
    @property
    def is_member(self) -> bool:
        """Whether this node is in the set in force."""

    @property
    def has_links(self) -> bool: ...

    async def unlinked(self, peer: bytes) -> None:
        """Returns when there is no link to this key."""

    async def converse(
        self, connection: socket.socket, address: Address, *, nameless: bool, invited: bool
    ) -> tuple[DialOutcome, bytes]:
        """Run a link until it ends. Returns how, and the key that answered, if any did."""

    def complain(self, topic: object, text: str) -> None: ...

    def miss(self, peer: bytes, address: Address, reason: str) -> None:
        """Log that this member cannot be reached, unless it has a link."""


class _Unread(asyncio.Protocol):
    """Leaves whatever arrives for the link that takes the socket over."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        cast(asyncio.Transport, transport).pause_reading()


async def _connect(address: Address) -> socket.socket:
    """A name's addresses are tried side by side, so one that is silent does not hide the next."""
    transport, _ = await asyncio.get_running_loop().create_connection(
        _Unread, *address, happy_eyeballs_delay=_NEXT_ADDRESS_S
    )
    try:
        return cast(socket.socket, transport.get_extra_info("socket").dup())
    finally:
        transport.abort()


class Dialler:
    def __init__(self, board: Switchboard, group: asyncio.TaskGroup) -> None:
        self._board = board
        self._group = group
        self._tasks: dict[tuple[bytes, Address], asyncio.Task[None]] = {}
        self._slots = asyncio.Semaphore(MAX_DIALS)
        self._was_member = board.is_member

    def join(self, address: Address) -> None:
        """Keep a link to whoever is at this address."""
        self._group.create_task(self._keep(None, address, 0))

    def aim(self, addresses: Mapping[bytes, Address]) -> None:
        """Keep links to just these keys. Links that are up are left alone."""
        # Those that refused us as a stranger may well know us now.
        afresh, self._was_member = self._board.is_member != self._was_member, self._board.is_member
        for target in [one for one in self._tasks if afresh or addresses.get(one[0]) != one[1]]:
            self._tasks.pop(target).cancel()
        new = [target for target in addresses.items() if target not in self._tasks]
        for target in new:
            wait_s = random.uniform(0, _STAGGER_S * len(new))
            self._tasks[target] = self._group.create_task(self._keep(*target, wait_s))

    async def _keep(self, expected: bytes | None, address: Address, wait_s: float) -> None:
        board, pause_s, nameless, peer = self._board, _FIRST_PAUSE_S, False, expected or b""
        await asyncio.sleep(wait_s)
        log_at = time.monotonic() + _QUIET_S
        while True:
            began = time.monotonic()
            await board.unlinked(peer)
            outcome, trouble = DialOutcome.ENDED, None
            if time.monotonic() - began < _FIRST_PAUSE_S:
                outcome, answered, trouble = await self._attempt(address, expected, nameless)
                peer = expected or answered
            if trouble is None:
                log_at = time.monotonic() + _QUIET_S
            elif expected is None:
                board.complain(address, f"could not reach {address}: {trouble}")
            elif time.monotonic() >= log_at:
                log_at = time.monotonic() + _REMIND_S
                board.miss(expected, address, trouble)
            refused = outcome is DialOutcome.REFUSED
            # A member that refuses a member has missed a change. It may still take blocks from a stranger.
            nameless = refused and not nameless and board.is_member and expected is not None
            longest_s = max(_LAST_PAUSE_S, _PAUSE_EACH_S * len(self._tasks))
            if refused and not board.is_member and board.has_links:
                longest_s = _LAST_REFUSED_PAUSE_S
            # A handshake that ran out of time was no link, and to try again at once would add to the cause.
            steady = trouble is None and time.monotonic() - began > _STEADY_S
            pause_s = _FIRST_PAUSE_S if steady else min(2 * pause_s, longest_s)
            await self._pause(pause_s * random.uniform(0.5, 1))

    async def _pause(self, seconds: float) -> None:
        """A long pause ends early for a node that has lost all of its links."""
        step_s = max(2 * _LAST_PAUSE_S, _PAUSE_EACH_S * len(self._tasks))
        while seconds > 0:
            await asyncio.sleep(min(seconds, step_s))
            seconds = seconds - step_s if self._board.has_links else 0

    async def _attempt(
        self, address: Address, expected: bytes | None, nameless: bool
    ) -> tuple[DialOutcome, bytes, str | None]:
        """How it ended, the key that answered, and the reason if the peer was not reached."""
        try:
            async with self._slots, asyncio.timeout(_CONNECT_S):
                connection = await _connect(address)
        except (OSError, UnicodeError) as error:
            reason = "connection refused" if isinstance(error, ConnectionRefusedError) else str(error)
            return DialOutcome.ENDED, b"", reason or "no answer"
        # A link to the wrong node can last for good, so it is reported while it lasts.
        loop, miss = asyncio.get_running_loop(), self._board.miss
        timer = loop.call_later(_LINKED_S, miss, expected or b"", address, _ANOTHER)
        try:
            outcome, key = await self._board.converse(
                connection, address, nameless=nameless, invited=expected is None
            )
        finally:
            timer.cancel()
        if not key:
            return outcome, key, "it took the connection, but made no handshake"
        return outcome, key, None if expected in (None, key) else _ANOTHER
