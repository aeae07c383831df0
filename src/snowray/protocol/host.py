"""The boundary of the state machine: what goes in, what comes out, and the one safe way to carry it out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from snowray.protocol.storage import Save
from snowray.protocol.wire.messages import Change, Message

Validity = Callable[[Sequence[bytes]], Mapping[int, str]]
"""An application's check of transactions: the index of each that it refuses, with the reason."""
UNJUDGED = ""
"""The reason for a transaction that the application had no time for. It is not taken, and may come again."""
Sends = list[tuple[Sequence[bytes], Message]]
"""Each message with the keys of the linked peers that it goes to. Any may be lost."""


class Received(Struct, gc=False):
    """A message that is known to come from this key, on this chain."""

    peer: bytes
    message: Message


class Arriving(Struct, gc=False):
    """Part of a message in the lane of blocks has come from this peer. It makes time-outs wait for it."""

    peer: bytes


class LinkUp(Struct, gc=False):
    """A new link to this peer. What was sent over an earlier one may have been lost."""

    peer: bytes


class LinkDown(Struct, gc=False):
    peer: bytes


class Submit(Struct, eq=False):
    """A client's transactions, by id. The machine takes all of them, or refuses all."""

    transactions: Mapping[bytes, bytes]


class SubmitChange(Struct, eq=False):
    change: Change


class WantAnchor(Struct):
    """Gather signatures until `Machine.anchor` proves this final height. `Output.sealed` tells of it."""

    height: int


class ClockSet(Struct):
    """The wall clock, in microseconds since 1970, is now the steady clock plus this."""

    offset: int


class Saved(Struct):
    """The last output's save is durable. Only `carry_out` gives this."""


Event = Received | Arriving | LinkUp | LinkDown | Submit | SubmitChange | WantAnchor | ClockSet | Saved


class Refusal(Struct):
    event: Submit | SubmitChange
    reason: str
    full: bool = False
    """Whether it was only for want of room, so that it is worth trying again."""


class PollRecord(Struct, frozen=True):
    """A poll whose late replies have had their time. A sample counts draws, and a census counts stake."""

    height: int
    block: bytes
    census: bool
    size: int
    agree: int
    oppose: int


class Output(Struct):
    send: Sends = []
    save: Save | None = None
    refused: Sequence[Refusal] = ()
    polls: Sequence[PollRecord] = ()
    sealed: bool = False
    """Whether the machine has a new seal."""
    wake: int = 0
    """When to step again if no event comes first, on the steady clock."""


class Stepper(Protocol):
    def step(self, now: int, events: Sequence[Event]) -> Output: ...


class Host(Protocol):
    """If any of these raises, the machine may be ahead of the disk, and must never be stepped again."""

    def now(self) -> int:
        """The steady clock, in microseconds. It never goes back, and counts through a suspension.

        It must tick at least once a millisecond. Read it afresh on each call: the age of a hold is only
        safe if it starts after its sync, and a reply's arrival is only safe if it is not dated early.
        """

    def save(self, save: Save) -> None:
        """Write it atomically, and return only when it is synced."""

    def send(self, sends: Sends) -> None: ...

    def apply(self, output: Output) -> None:
        """Tell clients of the save's final blocks and of refusals, and record the polls."""

    def wake(self, at: int) -> None:
        """Call `carry_out` with no events at that time, in place of any time given before."""


_SAVED = (Saved(),)


def carry_out(machine: Stepper, host: Host, events: Sequence[Event] = ()) -> None:
    """Give the machine these events, and do all that follows: persist, then send, then apply."""
    output = machine.step(host.now(), events)
    while True:
        if output.save is not None:
            host.save(output.save)
        if output.send:
            host.send(output.send)
        if output.save or output.refused or output.polls or output.sealed:
            host.apply(output)
        if output.save is None:
            break
        output = machine.step(host.now(), _SAVED)
    host.wake(output.wake)
