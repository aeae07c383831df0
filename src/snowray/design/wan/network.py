"""A timed network of stations, each of which hosts one state machine. Times are in microseconds.

All that reaches a station at one instant is given to its machine in one step. Nothing here iterates over a
set, so a run depends on its seed alone.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from heapq import heappop, heappush
from random import Random

from snowray.design.wan.scenario import WanScenario, microseconds
from snowray.design.wan.uplink import Uplink
from snowray.protocol.host import Arriving, Busy, Event, Output, Received, Sends, Stepper, carry_out
from snowray.protocol.machine import Machine
from snowray.protocol.storage import Save
from snowray.protocol.wire.codec import Lane, Message, lane
from snowray.protocol.wire.frames import HEADER_BYTES, MAX_BODY_BYTES
from snowray.protocol.wire.messages import encode

NEVER = 2**62
GRAIN = 100
"""Jitter and bandwidth round an arrival up to this, so that messages still arrive together."""
_ARRIVING_EVERY = 50_000

Inboxes = defaultdict["Station", list[Event]]


class _Calendar(dict[int, Inboxes]):
    """What will reach whom at each instant. `times` is a heap of its keys."""

    def __init__(self) -> None:
        self.times: list[int] = []

    def __missing__(self, time: int) -> Inboxes:
        heappush(self.times, time)
        inboxes = self[time] = defaultdict(list)
        return inboxes


class Network:
    def __init__(self, scenario: WanScenario, delays: Sequence[Sequence[int]], random: Random) -> None:
        self.now = 0
        self.scenario = scenario
        self.delays = delays
        self.stations: dict[bytes, Station] = {}
        self.calendar = _Calendar()
        self.last_height = NEVER
        """Messages about later heights are neither sent nor counted."""
        self.holds_back: Callable[[Station, Station, Message], bool] | None = None
        """An adversary's choice of the messages that wait. Call `release` when it changes."""
        self.tap: Callable[[Station, Sequence[bytes], Message], None] | None = None
        """Sees every message as it is sent, and to whom."""
        self.plain = not (scenario.loss or scenario.jitter or scenario.bandwidth)
        self._random = random.random
        self._actions: dict[int, list[Callable[[], None]]] = {}
        self._held: list[tuple[Station, Station, Received]] = []

    @property
    def next_time(self) -> int:
        return self.calendar.times[0] if self.calendar.times else NEVER

    def busy_until(self) -> int | None:
        """When the last message that is on its way, or in a station's hands, moves on. None if none is."""
        times = [time for time, inboxes in self.calendar.items() if any(inboxes.values())]
        times += filter(None, (station.busy_until() for station in self.stations.values()))
        return max(times, default=None)

    def at(self, time: int, action: Callable[[], None]) -> None:
        """Call it before anything is delivered at that time."""
        self.calendar[time]
        self._actions.setdefault(time, []).append(action)

    def advance(self) -> None:
        """Play the next instant."""
        self.now = now = heappop(self.calendar.times)
        while now in self._actions:
            for action in self._actions.pop(now):
                action()
        for station, events in self.calendar.pop(now).items():
            station.take(now, events)

    def carry(self, sender: "Station", to: "Station", event: Received, leaves: float) -> None:
        """Take one message across a link, unless it is lost or held back."""
        scenario = self.scenario
        if sender.side != to.side or (scenario.loss and self._random() < scenario.loss):
            return
        if self.holds_back is not None and self.holds_back(sender, to, event.message):
            self._held.append((sender, to, event))
            return
        delay: float = sender.delays[to.region]
        if scenario.jitter:
            delay *= 1 + scenario.jitter * self._random()
        arrives = math.ceil(leaves + delay)
        if scenario.jitter or scenario.bandwidth:
            arrives += -arrives % GRAIN
        if scenario.jitter:
            link = 3 * to.place + lane(event.message)
            arrives = sender.last_arrivals[link] = max(arrives, sender.last_arrivals.get(link, 0))
        self.calendar[arrives][to].append(event)

    def release(self) -> None:
        """Deliver, now and in order, what is no longer held back."""
        held, self._held = self._held, []
        for sender, to, event in held:
            if self.holds_back is not None and self.holds_back(sender, to, event.message):
                self._held.append((sender, to, event))
            else:
                self.calendar[self.now + sender.delays[to.region]][to].append(event)

    def drop_across_cuts(self) -> None:
        """Lose what is on its way between stations that are no longer on the same side."""
        stations = self.stations
        self._held = [held for held in self._held if held[0].side == held[1].side]
        for inboxes in self.calendar.values():
            for to, events in inboxes.items():
                events[:] = [e for e in events if type(e) is not Received or stations[e.peer].side == to.side]


class Station:
    """A validator's `Host`. While it syncs or handles messages, its clock is ahead of the network's."""

    def __init__(self, network: Network, key: bytes, place: int, *, unlimited: bool = False) -> None:
        self.key = key
        self.place = place
        self.region = place % len(network.delays)
        self.delays = network.delays[self.region]
        self.side = 0
        """Stations reach each other only while this is the same."""
        self.machine: Stepper | None = None
        self.write: Callable[[Save], None] = lambda save: None
        self.messages = self.bytes = 0
        self.last_arrivals: dict[int, int] = {}
        self._network = network
        self._sync = 0 if unlimited else microseconds(network.scenario.sync)
        self._handle = 0 if unlimited else 1000 * network.scenario.handle
        self._megabits = None if unlimited else network.scenario.bandwidth
        self._clock = 0
        self.stop()
        network.stations[key] = self

    def start(self, machine: Stepper) -> None:
        self.machine = machine
        self._due = self._armed = self._network.now
        self._network.calendar[self._due][self]

    def stop(self) -> None:
        """Lose all that is not on disk."""
        self.machine = None
        self._due = self._armed = self._pumped_at = NEVER
        self._told_arriving = self._backlog_since = 0
        self._backlog: list[Event] = []
        self._uplink: Uplink[Station, Received] | None = Uplink(self._megabits) if self._megabits else None

    def busy_until(self) -> int | None:
        if self._clock > self._network.now:
            return self._clock
        return None if self._pumped_at == NEVER else self._pumped_at

    def give(self, events: Sequence[Event]) -> None:
        """Events from outside the network, such as a client's."""
        self._network.calendar[self._network.now][self] += events

    def take(self, now: int, events: list[Event]) -> None:
        if self.machine is None:
            return
        if now >= self._armed:
            self._armed = NEVER
        if self._clock > now:
            self._backlog_since = self._backlog_since if self._backlog else now
            self._backlog += events
            self._network.calendar[self._clock][self]
            return
        arrived = self._backlog_since if self._backlog else now
        if self._backlog:
            events, self._backlog = self._backlog + events, []
        if events or now >= self._due:
            self._clock = now
            if self._handle:
                self._clock += math.ceil(self._handle * sum(type(event) is Received for event in events))
            if (waited := self._clock - arrived) and type(self.machine) is Machine:
                events.append(Busy(waited))
            carry_out(self.machine, self, events)
        else:
            self.wake(self._due)

    def now(self) -> int:
        return self._clock

    def save(self, save: Save) -> None:
        self._clock += self._sync
        self.write(save)

    def apply(self, output: Output) -> None:
        if output.refused and not output.refused[0].full:
            raise RuntimeError(f"a validator refused a simulated client: {output.refused[0].reason}")

    def wake(self, at: int) -> None:
        """A timer that is set already is left to fire early, which is cheaper than moving it at each step."""
        self._due = at
        if at < self._armed:
            self._armed = max(at, self._clock + 1)
            self._network.calendar[self._armed][self]

    def send(self, sends: Sends) -> None:
        if self._clock > self._network.now:
            later: Sends = [(tuple(peers), message) for peers, message in sends]
            self._network.at(self._clock, partial(self._transmit, later))
        else:
            self._transmit(sends)

    def _transmit(self, sends: Sends) -> None:
        network, key, side, delays = self._network, self.key, self.side, self.delays
        now, stations, calendar = network.now, network.stations, network.calendar
        plain, tap, last = network.plain and network.holds_back is None, network.tap, network.last_height
        messages = sent = 0
        arriving: list[Inboxes | None] = [None] * len(delays)
        # This loop runs for every reply, so it calls as little as it can.
        for peers, message in sends:
            if (getattr(message, "height", 0) or _height_of_block(message)) > last:
                continue
            size, event, copies = len(encode(message)), Received(key, message), len(peers)
            size = size + HEADER_BYTES if size <= MAX_BODY_BYTES else framed_size(message)
            messages += copies
            sent += size * copies
            if tap is not None:
                tap(self, peers, message)
            if plain:
                for peer in peers:
                    to = stations[peer]
                    if to.side == side:
                        if (inboxes := arriving[to.region]) is None:
                            inboxes = arriving[to.region] = calendar[now + delays[to.region]]
                        inboxes[to].append(event)
            else:
                self._upload([stations[peer] for peer in peers], event, size)
        self.messages += messages
        self.bytes += sent

    def _upload(self, peers: list["Station"], event: Received, size: int) -> None:
        network, uplink, now = self._network, self._uplink, self._network.now
        if uplink is None:
            for to in peers:
                network.carry(self, to, event, now)
        elif (priority := lane(event.message)) is Lane.VOTES:
            for to in peers:
                network.carry(self, to, event, uplink.send_vote(now, size))
        else:
            if not uplink.receiving_blocks():
                self._told_arriving = now
            for to in peers:
                uplink.send_bulk(now, priority, to, size, event)
            self._plan_pump(uplink)

    def _plan_pump(self, uplink: "Uplink[Station, Received]") -> None:
        if (due := uplink.next_sent()) is not None:
            now = self._network.now
            due = max(now, min(due, now + _ARRIVING_EVERY))
            if due < self._pumped_at:
                self._pumped_at = due
                self._network.at(due, self._pump)

    def _pump(self) -> None:
        """Pass on the bulk that has left, and tell those who are receiving a block that it is coming."""
        network, uplink, now = self._network, self._uplink, self._network.now
        if uplink is None or now != self._pumped_at:
            return
        self._pumped_at = NEVER
        for to, event in uplink.take_sent(now):
            network.carry(self, to, event, now)
        if now >= self._told_arriving + _ARRIVING_EVERY:
            self._told_arriving = now
            for to in uplink.receiving_blocks():
                if to.side == self.side:
                    network.calendar[now + self.delays[to.region]][to].append(Arriving(self.key))
        self._plan_pump(uplink)


def framed_size(message: Message) -> int:
    """Its bytes on a link, without those of TLS and TCP."""
    size = len(encode(message))
    return size + HEADER_BYTES * -(-size // MAX_BODY_BYTES)


def _height_of_block(message: Message) -> int:
    """0 for a message that has no block."""
    height: int = getattr(getattr(message, "block", None), "height", 0)
    return height
