"""The boundary of the state machine: what goes in, what comes out, and the one safe way to carry it out."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from snowray.protocol.storage import Save
from snowray.protocol.timers import Timer
from snowray.protocol.wire.codec import Message
from snowray.protocol.wire.messages import Change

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
    """A client's transactions, by id, which the host's application has accepted. All are taken, or none."""

    transactions: Mapping[bytes, bytes]


class SubmitChange(Struct, eq=False):
    change: Change


class WantAnchor(Struct):
    """Gather signatures until `Machine.anchor` proves this final height. `Output.sealed` tells of it."""

    height: int


class Executed(Struct):
    """The machine's `Outcomes` have grown."""


class WantState(Struct):
    """Gather signatures until the state seal is of this executed height or later, as for `WantAnchor`."""

    height: int


class WantBlock(Struct):
    """Decide the next height, even with an empty block."""


class ClockSet(Struct):
    """The wall clock, in microseconds since 1970, is now the steady clock plus this."""

    offset: int


class Inquiry(Struct, eq=False):
    """Asks the application about transactions from peers. The host gives exactly one `Judged` for it."""

    ids: Sequence[bytes]
    transactions: Sequence[bytes]
    block: bytes | None = None
    """The block that they are in. A vote waits for this verdict, so it should go before any other."""
    peer: bytes = b""
    """Who offered them for the pool, if they are in no block. Answer those inquiries in order."""


class Judged(Struct):
    inquiry: Inquiry
    refusals: Mapping[int, str]
    """The index of each transaction that the application refuses, with the reason."""


class Busy(Struct):
    """The host's own work has kept the events of this step waiting for up to this long."""

    time: int


class Saved(Struct):
    """The last output's save is durable. Only `carry_out` gives this."""


Event = (
    Received
    | Arriving
    | LinkUp
    | LinkDown
    | Submit
    | SubmitChange
    | WantAnchor
    | Executed
    | WantState
    | WantBlock
    | ClockSet
    | Judged
    | Busy
    | Saved
)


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
    """Whether the machine has a new seal, on a block or on a state."""
    wake: int = 0
    """When to step again if no event comes first, on the steady clock."""
    timer: Timer = Timer.BEAT
    """What it then waits for."""
    inquiries: Sequence[Inquiry] = ()


class Stepper(Protocol):
    def step(self, now: int, events: Sequence[Event]) -> Output: ...


class Host(Protocol):
    """If any of these raises, the machine may be ahead of the disk, and must never be stepped again."""

    def now(self) -> int:
        """The steady clock, in microseconds. It never goes back, and counts through a suspension.

        It must tick at least once a millisecond. Read it afresh on each call: the age of a vote is only
        safe if it starts after its sync, and a reply's arrival is only safe if it is not dated early.
        """

    def save(self, save: Save) -> None:
        """Write it atomically, and return only when it is synced."""

    def send(self, sends: Sends) -> None: ...

    def apply(self, output: Output) -> None:
        """Tell clients of the save's final blocks and of refusals, record the polls, and begin the inquiries.

        It must not step the machine. A verdict comes in a later call of `carry_out`.
        """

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
        if output.save or output.refused or output.polls or output.sealed or output.inquiries:
            host.apply(output)
        if output.save is None:
            break
        output = machine.step(host.now(), _SAVED)
    host.wake(output.wake)
