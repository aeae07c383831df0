"""One run: a storm of faults that the seed chooses, and then a calm in which the chain must move.

Time is in true microseconds, which no node can read.
"""

import heapq
import random
from collections import Counter
from itertools import count, pairwise
from typing import NamedTuple

from snowray.protocol.chain.committee import Committee
from snowray.protocol.host import WantAnchor
from tests.protocol.faults.clients import Clients
from tests.protocol.faults.liars import HELPFUL, TACTICS, Liars
from tests.protocol.faults.network import Network, Weather
from tests.protocol.faults.node import CrashError, Node
from tests.protocol.faults.observer import Observer
from tests.protocol.faults.oracle import ExcusedError, ViolationError
from tests.protocol.faults.plan import MS, SLOT, draw_plan
from tests.protocol.faults.ray_bft.whims import Whims
from tests.protocol.faults.seams import seams
from tests.protocol.faults.storm import Storm

_GLANCE = SLOT // 8


class World:
    def __init__(self, plan, rng):
        self.rng = rng
        self.plan = plan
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
        self.whims = Whims(self) if plan.whims and plan.rule == "ray-bft" else None
        self._storms = Storm(self)
        self._events = []
        self._order = count().__next__

    def run(self):
        """Returns the totals of what happened, or raises `ViolationError`."""
        observer = self.observer
        with seams(self):
            self.genesis = Committee(self.plan.terms[0], 0, self.plan.members(0))
            try:
                self._storm()
                ending = self._calm()
            except ExcusedError as error:
                ending = f"ended by {error}"
        terms = self.plan.terms[: self.set_in_force + 1]
        observer.totals.update(
            f"changes to {new.rule}" for old, new in pairwise(terms) if old.rule != new.rule
        )
        observer.totals.update(
            {
                f"runs {ending}": 1,
                f"runs with {self.plan.polls}": 1,
                "runs with unequal clock rates": int(len({node.rate for node in self.nodes.values()}) > 1),
                "heights": len(observer.chain),
                "heights with rival blocks": sum(len(one.named) > 1 for one in observer.judges.values()),
                "transactions acknowledged": len(observer.acknowledged),
                "set changes": self.set_in_force,
                "changes of terms": sum(old != new for old, new in pairwise(terms)),
                "runs with applications that differ": int(
                    len({one.strict for one in self.nodes.values()}) > 1
                ),
                "whole sets replaced": self.plan.changes[: self.set_in_force].count("new set"),
            }
        )
        return observer.totals

    def at(self, time, action, *arguments):
        heapq.heappush(self._events, (time, self._order(), action, arguments))

    def after(self, delay, action, *arguments):
        self.at(self.now + delay, action, *arguments)

    def wait(self, time):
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

    def began(self, node):
        """A node has come to a new height."""
        if self.liars.active and self.rng.random() < (0.4 if self.network.weather else 0.1):
            self.after(0, self.liars.propose, node)

    def restart(self, node):
        node.stop()
        self.start(node)

    def found(self):
        founders = self.plan.sets[0]
        for key in founders:
            if key in self.nodes:
                self.nodes[key].start([peer for peer in founders if peer != key])

    def _storm(self):
        self.found()
        self.start_newcomers(0.3)
        self.after(10 * MS, self.clients.submit_something)
        for phase in range(self.plan.phases):
            length = self._storms.phase()
            for node in self.running() if not phase else ():
                self.began(node)
            self.wait(length)

    def _calm(self):
        """Links are timely and clocks agree. The liars go on, unless the chain cannot bear them too."""
        rng, plan, began = self.rng, self.plan, self.now
        self._heal()
        if not plan.bearable(self.recovering(), self.set_needed):
            self.liars.tactic = HELPFUL
            self.wait(3 * SLOT)
            return "that lost too many disks to demand progress"
        absent = self._keep_one_down()
        if plan.thorough or not self._unfinished():
            self.clients.submit(b"after the storm")
        self._settle(absent)
        self.calm_slots = (self.now - began) / plan.slot
        if plan.idles:
            self._idle(absent)
        if plan.aftershock:
            self._storms.aftershock(absent)
            self.wait(plan.slot + MS)
            self._settle(absent)
            self.clients.submit(b"after the storm")
            self.clients.submit(b"after the aftershock")
            self._settle(absent)
        for node in self.running():
            self.observer.check_kept(node, self.clients.submitted)
        staying = [node for node in self.running() if node.key in (*plan.sets[-1], *plan.followers)]
        if plan.thorough:
            self._prove_every_height(rng.choice(staying))
        return "finished"

    def _idle(self, absent):
        """Some restart while there is no work. What they say as they come back may be lost."""
        self.wait(self.rng.choice([_GLANCE, self.plan.slot]))
        self.network.weather = Weather(loss=self.rng.choice([0, 1]))
        for node in self.rng.choice([self.running(), self.some()]):
            self.restart(node)
            self.observer.totals["restarts on an idle chain"] += 1
        self.network.weather = None
        self.clients.submit(b"after the rest")
        self._settle(absent)

    def _settle(self, absent):
        """Go on until every node has all the work final."""
        plan, deadline = self.plan, self.now + self.plan.calm_slots * self.plan.slot
        tactic, offline = self.rng.choice(TACTICS), self.rng.random() < 0.5
        if self.rng.random() < plan.silence:
            tactic, offline = "silent", False
        if tactic == "silent" and not offline and plan.is_at_the_limit([*plan.liars, *absent]):
            self.observer.totals["calms with silent liars at the limit"] += 1
        while problem := self._unfinished():
            if self.now > deadline:
                calm = f"{plan.calm_slots} calm slots against {self.liars.tactic} liars"
                self.observer.stalled(self.running(), f"{calm}: {problem}")
            bearable = plan.bearable([*plan.liars, *self.recovering(), *absent], self.set_needed)
            self.liars.tactic = tactic if bearable else HELPFUL
            if not bearable and self.liars.must_repent:
                self._forget_lies()
            away = set(plan.liars) if offline and self.liars.tactic == "silent" else set()
            if away != self.network.offline:
                self.network.offline = away
                self.relink()
            self._tend()
            self.wait(_GLANCE)

    def _forget_lies(self):
        """Progress is promised here only if the liars are honest from now on, and have always seemed so."""
        self.liars.must_repent = False
        self.network.lose_all_from(self.plan.liars)
        for node in self.running():
            self.restart(node)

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
        away = [node.key, *self.recovering()]
        if not (self.plan.loses_one and self.plan.bearable(away, self.set_needed)):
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
        if any(node.machine is None and not node.retired for node in self.nodes.values()):
            return "a validator that crashed as the storm ended is not back"
        for node in self.running():
            if node.disk.recovering():
                return f"validator {node.key[0]} is still recovering"
            if not self.clients.submitted.keys() <= node.disk.places.keys():
                return f"validator {node.key[0]} lacks a transaction, at height {node.machine.height}"
            if node.machine.committee.number + 1 < len(self.plan.sets) or node.machine.previous:
                return f"validator {node.key[0]} has not finished a change, at height {node.machine.height}"
        return None

    def _prove_every_height(self, node):
        deadline = self.now + self.plan.calm_slots * self.plan.slot
        for height in range(1, len(node.disk.final) + 1):
            while (anchor := node.machine.anchor(height)) is None:
                if self.now > deadline:
                    raise ViolationError(f"validator {node.key[0]} cannot prove height {height}")
                node.give([WantAnchor(height)])
                self.wait(_GLANCE // 2)
            self.observer.check_anchor(node, height, anchor)
        for one in self.running():
            if one.probe is not None:
                one.probe.close()


class Result(NamedTuple):
    totals: Counter
    calm_slots: float | None
    failure: str | None


def world_of(seed, rule, *, inside=True):
    """Without `inside`, `ray-async` has no witness, and so its samples go unchecked."""
    rng = random.Random(seed)
    return World(draw_plan(seed, rule, rng, inside=inside), rng)


def play(seed, rule, *, inside=True):
    """An exception from the machine is a failure too."""
    world = world_of(seed, rule, inside=inside)
    try:
        return Result(world.run(), world.calm_slots, None)
    except Exception as error:
        return Result(Counter(), None, f"seed {seed}: {type(error).__name__}: {error}. {world.plan}")
