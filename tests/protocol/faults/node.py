"""An honest node's host: a false clock and disk, and crashes at each point of `carry_out`."""

import copy
import random

from msgspec.structs import replace

from snowray.protocol import host
from snowray.protocol.agreement.gauge import Gauge
from snowray.protocol.agreement.ray_async.messages import Query, Reply
from snowray.protocol.chain.signing import Crypto
from snowray.protocol.host import ClockSet, LinkDown, LinkUp
from snowray.protocol.machine import Machine
from snowray.protocol.wire.messages import Blocks, Finals, HeightAnswer
from tests.protocol.faults import oracle
from tests.protocol.faults.plan import MS, SLOT
from tests.protocol.faults.stances import FINAL
from tests.protocol.memory import MemoryStorage

_EPOCH = 1_800_000_000_000_000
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


def validity(transactions):
    return {place: "no" for place, data in enumerate(transactions) if data.startswith(oracle.REFUSED)}


class Node:
    def __init__(self, world, key):
        rng = world.rng
        self.world = world
        self.key = key
        self.disk = Disk(world.plan.terms.chain)
        self.backup = None
        self.machine = self.ballot = None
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
        self.witnesses, self.polls, self.reports, self.height_answers, self.seals = {}, {}, {}, {}, []
        self.has = {one.hash: [one.block] for one in (undecided or ())[1:3] if one}
        self.first_tip = len(self.disk.final)
        self.linked = dict.fromkeys(linked)
        self._boot = world.rng.randrange(10**9) - world.now
        self._offset = self._true_offset()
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
        self.ballot.witness.see(self.ballot)
        self.give(())

    def stop(self):
        self.ballot.witness.crashed()
        self.machine = self.ballot = None
        self.linked = {}

    def began(self, ballot):
        self.ballot = ballot
        self.world.began(self, ballot.height)

    def stored_hold(self, height):
        undecided = self.disk.undecided()
        is_current = undecided is not None and undecided.height == height and not self.disk.recovering()
        return undecided.hold.hash if is_current and undecided.hold else None

    def give(self, events):
        machine = self.machine
        if machine is None:
            return
        self.step_began, self.last_tip = self._observer.moment(), len(self.disk.final)
        try:
            host.carry_out(machine, self, events)
        except CrashError:
            self.world.crash(self)
            return
        if len(self.disk.final) != self.last_tip and self._sets != (machine.committee, machine.previous):
            self._sets = (machine.committee, machine.previous)
            self.world.after(0, self.world.learnt_of_a_set, self)

    def link(self, peer, *, up):
        if self.machine is not None:
            if up:
                self.linked[peer] = None
            else:
                self.linked.pop(peer, None)
            self.give([LinkUp(peer) if up else LinkDown(peer)])

    def deliver(self, at):
        """Give the machine all that is due, and keep what may later serve as its evidence."""
        linked = self.linked
        events = [event for event in self.inbox.pop(at) if event.peer in linked]
        for event in events:
            message = getattr(event, "message", None)
            kind = type(message)
            if kind is Reply:
                if message.poll in self.polls and self.polls[message.poll].height == message.height:
                    self.polls[message.poll].replies.append((event.peer, message))
                if message.stance is FINAL:
                    self.reports.setdefault((message.height, message.block), []).append(event.peer)
            elif kind is not Query:
                self._note(event.peer, message)
        if events:
            self.give(events)

    def _note(self, peer, message):
        match message:
            case Finals(first, hashes):
                for place in enumerate(hashes, first):
                    self.reports.setdefault(place, []).append(peer)
            case Blocks(_, anchor) if anchor is not None:
                self.seals.append(anchor.seal)
            case HeightAnswer(token, height) if token in self.height_answers:
                self.height_answers[token].append((peer, height))

    def _true_offset(self):
        return _EPOCH + self.world.now + self.skew - self.now()

    def set_clock(self):
        if self.machine is not None:
            self._offset = self._true_offset()
            self.give([ClockSet(self._offset)])

    def slot(self):
        return (self.now() + self._offset) // SLOT

    def now(self):
        time = self._boot + self.world.now * self.rate // 100
        return time - time % self._tick

    def save(self, save):
        world, observer = self.world, self._observer
        observer.saving(self, save)
        world.may_crash("crashes before a sync")
        world.now += self._sync_time
        self.disk.save(save)
        observer.saved(self, save)
        world.may_crash("crashes after a sync")

    def send(self, sends):
        world, sent = self.world, self._observer.sent
        for peers, message in sends:
            sent(self, message)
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
            self.world.after(0, self._judge, self.machine, inquiry)

    def _judge(self, machine, inquiry):
        if machine is self.machine:
            self.give([host.Judged(inquiry, validity(inquiry.transactions))])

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
