"""One run: a storm of faults that the seed chooses, and then a calm in which the chain must move.

Time is in true microseconds, which no node can read.
"""

import heapq
import random
from collections import Counter
from itertools import count
from typing import NamedTuple

from snowray.protocol.chain.committee import Committee
from snowray.protocol.host import WantAnchor
from tests.protocol.faults.clients import Clients
from tests.protocol.faults.liars import HELPFUL, TACTICS, Liars
from tests.protocol.faults.network import Network
from tests.protocol.faults.node import CrashError, Node
from tests.protocol.faults.observer import Observer
from tests.protocol.faults.oracle import ViolationError
from tests.protocol.faults.plan import MS, SLOT, Plan
from tests.protocol.faults.seams import seams
from tests.protocol.faults.stances import ErredError
from tests.protocol.faults.storm import Storm, draw_polls, turn_leaners

CALM_SLOTS = 100
"""A run that has not finished this long after its storm has stalled."""
_GLANCE = SLOT // 8


class World:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.plan = plan = Plan(seed, self.rng)
        self.observer = Observer(plan)
        self.now = 0
        self.hashed = {}
        self.crash_chance = 0
        self.calm_slots = None
        """How long the calm took to finish the work, if it was demanded."""
        self.nodes = {key: Node(self, key) for key in plan.keys if key not in plan.liars}
        self.network = Network(self)
        self.liars = Liars(self)
        self.clients = Clients(self)
        self._storms = Storm(self)
        self._events = []
        self._order = count().__next__

    def run(self):
        """Returns the totals of what happened, or raises `ViolationError`."""
        observer = self.observer
        with seams(self):
            self.genesis = Committee(self.plan.terms, 0, self.plan.members(0))
            try:
                self._storm()
                ending = self._calm()
            except ErredError as error:
                ending = f"ended by an error of a weak {error}"
        observer.totals.update(
            {
                f"runs {ending}": 1,
                f"runs with {self.plan.polls}": 1,
                "runs with unequal clock rates": int(len({node.rate for node in self.nodes.values()}) > 1),
                "heights": len(observer.chain),
                "heights with rival blocks": sum(len(one.named) > 1 for one in observer.heights.values()),
                "transactions acknowledged": len(observer.acknowledged),
                "set changes": self.set_in_force,
                "whole sets replaced": self.plan.changes[: self.set_in_force].count("new set"),
            }
        )
        return observer.totals

    def at(self, time, action, *arguments):
        heapq.heappush(self._events, (time, self._order(), action, arguments))

    def after(self, delay, action, *arguments):
        self.at(self.now + delay, action, *arguments)

    def _pass(self, time):
        """A sync stops the whole world for its length, which makes other events late."""
        events, end = self._events, self.now + time
        while events and events[0][0] < end:
            due, _, action, arguments = heapq.heappop(events)
            if due > self.now:
                self.now = due
            action(*arguments)
        self.now = max(self.now, end)

    @property
    def set_in_force(self):
        return self.observer.chain.seats(len(self.observer.chain) + 1).number

    @property
    def set_needed(self):
        """The oldest set that must still act: the one that has decided the last block."""
        return self.observer.chain.seats(max(1, len(self.observer.chain))).number

    def running(self):
        return [node for node in self.nodes.values() if node.machine is not None]

    def recovering(self):
        return [key for key, node in self.nodes.items() if node.disk.recovering()]

    def some(self):
        nodes = [node for node in self.nodes.values() if not node.retired]
        return self.rng.sample(nodes, self.rng.randint(1, max(1, len(nodes) - 1)))

    def relink(self):
        for node in self.running():
            self.network.relink(node)

    def start(self, node):
        if node.machine is None and not node.retired:
            node.start()
            for peer in self.running():
                if node.key in peer.linked:
                    peer.link(node.key, up=False)
            self.learnt_of_a_set(node)

    def start_newcomers(self, share):
        for node in self.nodes.values():
            if not node.starts and self.rng.random() < share:
                node.address = self.rng.choice(self.running() or [node]).key
                self.start(node)

    def may_crash(self, where):
        if self.crash_chance and self.rng.random() < self.crash_chance:
            self.observer.totals[where] += 1
            raise CrashError

    def crash(self, node):
        """Its peers may not notice until it is back."""
        if node.machine is not None:
            node.stop()
            self.after(self.rng.choice([MS, 10 * MS, 50 * MS, SLOT]), self.start, node)
            if self.rng.random() < 0.5:
                self.after(0, self.relink)

    def learnt_of_a_set(self, node):
        """One who has left stops as soon as the design allows, and for good."""
        machine, sets = node.machine, self.plan.sets
        if machine is None:
            return
        number = machine.committee.number - (machine.previous is not None)
        if node.key in self.plan.followers or any(node.key in stakes for stakes in sets[number:]):
            self.network.relink(node)
        else:
            self._retire(node)

    def began(self, node, height):
        """A node has come to a new height."""
        if self.liars.active and self.rng.random() < (0.4 if self.network.weather else 0.1):
            self.after(0, self.liars.propose, node)

    def leant(self, node):
        """A node has begun to name a block. Only a burst of tiny samples can make it hold by a run."""
        if self.plan.polls == "tiny samples" and self.network.weather is not None and node.ballot.height == 1:
            self.after(self.rng.randrange(40 * MS), draw_polls, node, self.plan.burst * 2 // 3)

    def held(self, node):
        """A node has begun to hold."""
        if self.plan.whims and self.network.weather is not None:
            rng = self.rng
            if rng.random() < 0.5:
                self.after(0, turn_leaners, self, node.ballot.height, node.ballot.block)
            if rng.random() < 0.5:
                self.after(rng.randrange(40 * MS), draw_polls, node, rng.randint(1, self.plan.burst))
            if "crashes" in self.plan.faults and rng.random() < 0.05:
                self.after(rng.randrange(60 * MS), self.crash, node)

    def doubted(self, node):
        if self.plan.whims and self.network.weather is not None:
            self.after(0, draw_polls, node, self.rng.randint(1, self.plan.burst))

    def _storm(self):
        founders = self.plan.sets[0]
        for key in founders:
            if key in self.nodes:
                self.nodes[key].start([peer for peer in founders if peer != key])
        self.start_newcomers(0.3)
        self.after(10 * MS, self.clients.submit_something)
        for phase in range(self.plan.phases):
            length = self._storms.phase()
            for node in self.running() if not phase else ():
                self.began(node, 1)
            self._pass(length)

    def _calm(self):
        """Links are timely and clocks agree. The liars go on, unless the chain cannot bear them too."""
        rng, plan, began = self.rng, self.plan, self.now
        self._heal()
        if not plan.bearable(self.recovering(), self.set_needed):
            self.liars.tactic = HELPFUL
            self._pass(3 * SLOT)
            return "that lost too many disks to demand progress"
        absent = self._keep_one_down()
        self.clients.submit(b"after the storm")
        self._settle(absent)
        self.calm_slots = (self.now - began) / SLOT
        if plan.aftershock:
            self._storms.aftershock(absent)
            self._pass(SLOT + MS)
            self._settle(absent)
            self.clients.submit(b"after the storm")
            self.clients.submit(b"after the aftershock")
            self._settle(absent)
        for node in self.running():
            self.observer.check_kept(node, self.clients.submitted)
        staying = [node for node in self.running() if node.key in (*plan.sets[-1], *plan.followers)]
        self._prove_every_height(rng.choice(staying))
        return "finished"

    def _settle(self, absent):
        """Go on until every node has all the work final."""
        plan, deadline = self.plan, self.now + CALM_SLOTS * SLOT
        tactic, offline = self.rng.choice(TACTICS), self.rng.random() < 0.5
        while problem := self._unfinished():
            if self.now > deadline:
                calm = f"{CALM_SLOTS} calm slots against {self.liars.tactic} liars"
                self.observer.stalled(self.running(), f"{calm}: {problem}")
            bearable = plan.bearable([*plan.liars, *self.recovering(), *absent], self.set_needed)
            self.liars.tactic = tactic if bearable else HELPFUL
            away = set(plan.liars) if offline and self.liars.tactic == "silent" else set()
            if away != self.network.offline:
                self.network.offline = away
                self.relink()
            self._tend()
            self._pass(_GLANCE)

    def _heal(self):
        self.network.weather, self.crash_chance = None, 0
        self.network.release(1)
        for node in self.nodes.values():
            if abs(node.skew) > SLOT // 10:
                node.skew = self.rng.randint(-SLOT // 10, SLOT // 10)
                node.set_clock()
            if node.starts:
                self.start(node)
        self.start_newcomers(1)
        self.relink()

    def _keep_one_down(self):
        """Sometimes one more honest validator stops for good, if the chain can bear that. Returns who."""
        node = self.rng.choice(self.running())
        if self.rng.random() < 0.6 or not self.plan.bearable([node.key, *self.recovering()], self.set_needed):
            return []
        self._retire(node)
        self.observer.totals["validators down for good"] += 1
        return [node.key]

    def _retire(self, node):
        node.stop()
        node.retired = True
        self.relink()

    def _tend(self):
        """What people do: ask again, and give one fresh address to a node that knows nobody who is ahead."""
        self.clients.ask_again()
        self.clients.change_the_set()
        if self.plan.changes:
            running = self.running()
            foremost = max(running, key=lambda node: node.machine.committee.number)
            for node in running:
                number = node.machine.committee.number
                peers = [self.nodes[key].machine for key in node.linked if key in self.nodes]
                if not any(peer and peer.committee.number > number for peer in peers) and (
                    foremost.machine.committee.number > number or not peers
                ):
                    node.address = self.rng.choice([foremost] if foremost is not node else running).key
                    self.network.relink(node)

    def _unfinished(self):
        for node in self.running():
            if node.disk.recovering():
                return f"validator {node.key[0]} is still recovering"
            if not self.clients.submitted.keys() <= node.disk.places.keys():
                return f"validator {node.key[0]} lacks a transaction, at height {node.machine.height}"
            if node.machine.committee.number + 1 < len(self.plan.sets) or node.machine.previous:
                return f"validator {node.key[0]} has not finished a change, at height {node.machine.height}"
        return None

    def _prove_every_height(self, node):
        deadline = self.now + CALM_SLOTS * SLOT
        for height in range(1, len(node.disk.final) + 1):
            while (anchor := node.machine.anchor(height)) is None:
                if self.now > deadline:
                    raise ViolationError(f"validator {node.key[0]} cannot prove height {height}")
                node.give([WantAnchor(height)])
                self._pass(_GLANCE // 2)
            self.observer.check_anchor(node, height, anchor)
        for one in self.running():
            one.ballot.witness.close()


class Result(NamedTuple):
    totals: Counter
    calm_slots: float | None
    failure: str | None


def play(seed):
    """An exception from the machine is a failure too."""
    world = World(seed)
    try:
        return Result(world.run(), world.calm_slots, None)
    except Exception as error:
        return Result(Counter(), None, f"seed {seed}: {type(error).__name__}: {error}. {world.plan}")
