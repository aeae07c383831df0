"""Making connections: to every member that has no link, and to the address that the operator gave.

Both ends of a pair dial, so one of them may be behind a firewall, or not know of the other yet.
"""

import asyncio
import random
import socket
import time
from collections.abc import Mapping
from enum import Enum, auto
from typing import Protocol

from snowray.node.address import Address

MAX_DIALS = 128
"""The most connections that are being opened at a time."""
_CONNECT_S = 5.0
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


async def _connect(address: Address) -> socket.socket:
    loop = asyncio.get_running_loop()
    try:
        found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        found = await loop.getaddrinfo(*address, type=socket.SOCK_STREAM)
    for place, (family, kind, _, _, target) in enumerate(found, 1):
        connection = socket.socket(family, kind)
        try:
            connection.setblocking(False)
            await loop.sock_connect(connection, target)
        except BaseException as error:
            connection.close()
            if place == len(found) or not isinstance(error, OSError):
                raise
        else:
            break
    return connection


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
        while True:
            began = time.monotonic()
            await board.unlinked(peer)
            outcome = DialOutcome.ENDED
            if time.monotonic() - began < _FIRST_PAUSE_S:
                outcome, answered = await self._attempt(address, nameless, invited=expected is None)
                peer = expected or answered
            refused = outcome is DialOutcome.REFUSED
            # A member that refuses a member has missed a change. It may still take blocks from a stranger.
            nameless = refused and not nameless and board.is_member and expected is not None
            longest_s = max(_LAST_PAUSE_S, _PAUSE_EACH_S * len(self._tasks))
            if refused and not board.is_member and board.has_links:
                longest_s = _LAST_REFUSED_PAUSE_S
            steady = time.monotonic() - began > _STEADY_S
            pause_s = _FIRST_PAUSE_S if steady else min(2 * pause_s, longest_s)
            await self._pause(pause_s * random.uniform(0.5, 1))

    async def _pause(self, seconds: float) -> None:
        """A long pause ends early for a node that has lost all of its links."""
        step_s = max(2 * _LAST_PAUSE_S, _PAUSE_EACH_S * len(self._tasks))
        while seconds > 0:
            await asyncio.sleep(min(seconds, step_s))
            seconds = seconds - step_s if self._board.has_links else 0

    async def _attempt(self, address: Address, nameless: bool, *, invited: bool) -> tuple[DialOutcome, bytes]:
        try:
            async with self._slots, asyncio.timeout(_CONNECT_S):
                connection = await _connect(address)
        except (OSError, UnicodeError) as error:
            if invited or isinstance(error, socket.gaierror | UnicodeError):
                self._board.complain(address, f"could not reach {address}: {str(error) or 'no answer'}")
            return DialOutcome.ENDED, b""
        return await self._board.converse(connection, address, nameless=nameless, invited=invited)
