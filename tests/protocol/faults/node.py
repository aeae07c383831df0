"""An honest node's host: a false clock, disk and application, and crashes at each point of `carry_out`."""

import copy
import random
from collections import defaultdict

from msgspec.structs import replace

from snowray.protocol import host
from snowray.protocol.agreement.gauge import Gauge
from snowray.protocol.chain.signing import Crypto
from snowray.protocol.host import ClockSet, LinkDown, LinkUp, Received, Submit
from snowray.protocol.machine import Machine
from tests.protocol.faults import oracle
from tests.protocol.faults.plan import EPOCH, MS, SLOT
from tests.protocol.memory import MemoryStorage

_NEVER = float("inf")


class CrashError(Exception):
    pass


class Disk(MemoryStorage):
    def backup(self):
        """A copy, which starts only in recovery."""
        other = copy.copy(self)
        other.final, other.places, other.seals = list(self.final), dict(self.places), dict(self.seals)
        other._recovering = True
        return other


class CheapCrypto(Crypto):
    """Hashes each block once for all nodes, and notes which blocks have reached this one."""

    def __init__(self, node):
        self.key = node.key
        self._has = node.has
        self._hashed = node.world.hashed

    def sign(self, text):
        return oracle.sign(self.key, text)

    def verify(self, key, signature, text):
        return signature == oracle.sign(key, text)

    def hash_block(self, chain, block):
        hashed = self._hashed.get(id(block))
        if hashed is None:
            hashed = self._hashed[id(block)] = super().hash_block(chain, block)
        if not block.signature:
            block = replace(block, signature=self.sign(oracle.proposal_text(hashed.hash)))
        self._has.setdefault(hashed.hash, []).append(block)
        return hashed


class _Generator(random.Random):
    """It has room for the name of its node."""


class Node:
    def __init__(self, world, key):
        rng = world.rng
        self.world = world
        self.key = key
        self.disk = Disk(world.plan.chain)
        self.backup = None
        self.machine = None
        self.probe = None
        """What watches the machine from inside, if anything does. No judge reads it."""
        self.strict = world.plan.differing and rng.random() < 0.5
        """Whether its application refuses what is contested."""
        self._judging_time = rng.choice([0, 10 * MS, 300 * MS]) if world.plan.slow else 0
        self.starts = 0
        self.retired = False
        self.address = None
        """The one peer that it knows of besides the sets that it has learnt."""
        self.linked = {}
        self.inbox = {}
        self.skew = 0
        self.rate = rng.choice([100, 100, 100, 110, 110, rng.randint(100, 110)])
        self._tick = rng.choice([1, 1, MS])
        self._sync_time = rng.choice([0, 200, 3 * MS])
        self._random = _Generator(rng.getrandbits(64))
        self._random.node = self
        self._observer = world.observer
        self._alarm = _NEVER

    def start(self, linked=()):
        """All that follows is forgotten in a crash, by the machine and so by its evidence too."""
        world, undecided = self.world, self.disk.undecided()
        self.witnesses, self.polls, self.height_answers, self.seals, self.clocks = {}, {}, {}, [], {}
        self.given, self.reports, self.draws = defaultdict(list), defaultdict(list), defaultdict(list)
        self.accepted = set()
        """The transactions that its application has passed."""
        if world.plan.fickle and world.rng.random() < 0.3:
            self.strict = not self.strict
        self.has = {one.hash: [one.block] for one in (undecided or ())[1:3] if one}
        self.first_tip = len(self.disk.final)
        self.linked = dict.fromkeys(linked)
        self._boot = world.rng.randrange(10**9) - world.now
        self._offset, self._highest_wall, self.started = self._true_offset(), 0, self.now()
        self.forgetful_at = self.first_tip + 1 if self.starts else 0
        """The height at which it may have done more than it has stored."""
        self.machine = Machine(
            world.genesis,
            CheapCrypto(self),
            self.disk,
            self._random.getrandbits,
            self.now(),
            wall_offset=self._offset,
            linked=linked,
            judging=True,
            gauge=Gauge(round_trip=world.rng.choice([10 * MS, 10 * MS, 40 * MS])),
            first_start=not self.starts,
        )
        self.starts += 1
        self._sets = (self.machine.committee, self.machine.previous)
        if self.probe is not None:
            self.probe.see()
        world.began(self)
        self.give(())

    def stop(self):
        if self.probe is not None:
            self.probe.close(crashed=True)
        self.machine = self.probe = None
        self.linked = {}

    def stored(self, height):
        undecided = self.disk.undecided()
        is_current = undecided is not None and undecided.height == height and not self.disk.recovering()
        return undecided if is_current else None

    def stored_hold(self, height):
        undecided = self.stored(height)
        return undecided.hold.hash if undecided and undecided.hold else None

    def give(self, events):
        machine, tip = self.machine, len(self.disk.final)
        if machine is None:
            return
        try:
            host.carry_out(self, self, events)
        except CrashError:
            self.world.crash(self)
            return
        if len(self.disk.final) != tip:
            self.world.began(self)
            if self._sets != (machine.committee, machine.previous):
                self._sets = (machine.committee, machine.previous)
                self.world.after(0, self.world.learnt_of_a_set, self)

    def step(self, now, events):
        """An output with a save has happened only once that is synced."""
        self.step_began, self.last_tip = self._observer.moment(), len(self.disk.final)
        self.step_time, self.step_clock = self.world.now, now
        output = self._output = self.machine.step(now, events)
        if output.save is None and output.send:
            self._observer.stepped(self, output)
        return output

    def submit(self, event):
        if isinstance(event, Submit):
            self.accepted.update(event.transactions.values())
        self.give([event])

    def link(self, peer, *, up):
        if self.machine is not None:
            if up:
                self.linked[peer] = None
            else:
                self.linked.pop(peer, None)
            self.give([LinkUp(peer) if up else LinkDown(peer)])

    def deliver(self, at):
        linked = self.linked
        if events := [event for event in self.inbox.pop(at) if event.peer in linked]:
            self.receive(events)

    def receive(self, events):
        for event in events:
            if type(event) is Received:
                self._observer.given(self, event.peer, event.message)
        self.give(events)

    def _true_offset(self):
        return EPOCH + self.world.now + self.skew - self.now()

    def set_clock(self):
        if self.machine is not None:
            self._highest_wall, self._offset = self.highest_wall(), self._true_offset()
            self.give([ClockSet(self._offset)])

    def wall(self):
        return self.now() + self._offset

    def highest_wall(self):
        return max(self._highest_wall, self.wall())

    def slot(self):
        return self.wall() // self.machine.committee.terms.slot

    def now(self):
        time = self._boot + self.world.now * self.rate // 100
        return time - time % self._tick

    def save(self, save):
        world = self.world
        world.may_crash("crashes before a sync")
        world.now += self._sync_time
        self._observer.stepped(self, self._output)
        self.disk.save(save)
        world.may_crash("crashes after a sync")

    def send(self, sends):
        world, sent = self.world, self._observer.sent
        for peers, message in sends:
            sent(self, message)
            if world.whims is not None and world.network.weather is not None:
                world.whims.see(self, message)
            if world.crash_chance and world.rng.random() < world.crash_chance / 16:
                world.network.carry(self.key, peers[: world.rng.randrange(len(peers) + 1)], message)
                world.observer.totals["crashes among the sends"] += 1
                raise CrashError
            world.network.carry(self.key, peers, message)

    def apply(self, output):
        if output.save is not None:
            self._observer.applied(self, output.save)
        for refusal in output.refused:
            self.world.clients.refused(self, refusal)
        for inquiry in output.inquiries:
            self.world.after(self._judging_time, self._judge, self.machine, inquiry)

    def refuses(self, data):
        return data.startswith(oracle.REFUSED) or (self.strict and data.startswith(oracle.CONTESTED))

    def _judge(self, machine, inquiry):
        """In a storm, a slow application sometimes gives up."""
        world, asked = self.world, inquiry.transactions
        if machine is not self.machine:
            return
        if self._judging_time and world.network.weather is not None and world.rng.random() < 0.2:
            refusals = dict.fromkeys(range(len(asked)), host.UNJUDGED)
        else:
            refusals = {place: "no" for place, data in enumerate(asked) if self.refuses(data)}
        self.accepted.update(data for place, data in enumerate(asked) if place not in refusals)
        self._observer.totals["slow verdicts"] += bool(self._judging_time)
        self.give([host.Judged(inquiry, refusals)])

    def wake(self, at):
        at += -at % self._tick
        self._wake_at = at = -((self._boot - at) * 100 // self.rate)
        if at < self._alarm:
            self._alarm = at
            self.world.at(at, self._ring, at)

    def _ring(self, at):
        if at != self._alarm:
            return
        self._alarm = _NEVER
        if self.machine is None:
            return
        if self._wake_at > self.world.now:
            self._alarm = self._wake_at
            self.world.at(self._alarm, self._ring, self._alarm)
        elif abs(self._true_offset() - self._offset) > SLOT // 20:
            self.set_clock()
        else:
            self.give(())
