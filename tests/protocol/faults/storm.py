"""The faults. A storm is a few phases, and each phase has its own weather and its own misfortunes."""

from itertools import product

from snowray.protocol.agreement.ray_async.messages import Query, Reply
from snowray.protocol.agreement.ray_bft.messages import Answer, Ask, Lead, Report
from snowray.protocol.wire.messages import Blocks, Finals, HeightAnswer, Proposal
from tests.protocol.faults.liars import TACTICS
from tests.protocol.faults.network import Weather
from tests.protocol.faults.node import Disk
from tests.protocol.faults.plan import MS, SLOT

_PHASES = (20 * MS, 50 * MS, 100 * MS, 200 * MS, SLOT, 3 * SLOT // 2)
_QUESTIONS, _ANSWERS = (Query, Ask, Report, Lead), (Reply, Answer)
_VOTING = (*_QUESTIONS, *_ANSWERS)
_HELD_KINDS = (_ANSWERS, _QUESTIONS, _VOTING, (*_VOTING, Proposal, Blocks, Finals, HeightAnswer))


class Storm:
    def __init__(self, world):
        self._world = world
        self._rng = world.rng
        self._plan = world.plan
        self._totals = world.observer.totals

    def phase(self):
        """Returns how long it lasts."""
        world, rng, plan = self._world, self._rng, self._plan
        world.network.weather = weather = Weather(delay=rng.choice([0, 8 * MS, 25 * MS]))
        world.crash_chance = 0
        world.liars.tactic, world.liars.favoured = rng.choice(TACTICS), {node.key for node in world.some()}
        if world.liars.tactic == "silent" and rng.random() < 0.5:
            world.network.offline = set(plan.liars)
        elif world.liars.tactic != "silent":
            world.network.offline = set()
        for fault in rng.sample(plan.faults, min(len(plan.faults), rng.randrange(4))):
            self._totals[f"phases of {fault}"] += 1
            self._strike(fault, weather, world.some())
        length = rng.choice(_PHASES)
        world.after(rng.randrange(length), world.network.release, rng.choice([0, 0.5, 1]))
        if plan.lost_disks or plan.pruning:
            world.after(rng.randrange(length), self._wear_disks)
        if plan.changes and rng.random() < 0.6:
            world.start_newcomers(0.7)
            world.clients.change_the_set()
        world.relink()
        for _ in range(rng.choice(plan.submissions)):
            world.after(rng.randrange(length // 2), world.clients.submit_something)
        for node in world.running():
            if world.liars.active and rng.random() < 0.2:
                world.liars.meddle(node)
        return length

    def _strike(self, fault, weather, some):
        world, rng = self._world, self._rng
        keys = [node.key for node in some]
        rest = [key for key in world.nodes if key not in keys]
        across = {*product(keys, rest), *product(rest, keys)}
        match fault:
            case "loss":
                weather.loss = rng.choice([0.05, 0.2, 0.5])
            case "delay":
                weather.delay = rng.choice([60 * MS, 200 * MS, 2 * SLOT])
            case "duplication":
                weather.duplication = 0.3
            case "held back":
                weather.held = {pair for pair in product(world.nodes, repeat=2) if rng.random() < 0.4}
                weather.held_kinds = rng.choice(_HELD_KINDS)
            case "lost links":
                one = keys[0], rng.choice(rest or keys)
                weather.down = rng.choice([across, {one, one[::-1]}])
            case "partition":
                weather.cut |= across
            case "deafness":
                weather.cut |= set(product(rest, keys))
            case "no blocks":
                weather.no_blocks = set(keys)
            case "skew" | "steps":
                for node in some:
                    node.skew = rng.randint(-SLOT, SLOT) * (1 if fault == "skew" else rng.choice([3, 1000]))
                    node.set_clock()
            case "crashes":
                world.crash_chance = rng.choice([0.05, 0.2, 0.4])
                world.after(rng.randrange(50 * MS), world.crash, some[0])

    def _wear_disks(self):
        rng, plan = self._rng, self._plan
        if plan.pruning:
            for one in rng.choice([self._world.some(), self._world.nodes.values()]):
                self._prune(one, keep=rng.randint(1, 2))
        if plan.lost_disks:
            for one in self._world.some():
                one.backup = one.backup or one.disk.backup()
            for one in self._world.some() if plan.reckless else self._one_to_spare([]):
                if rng.random() < 0.6:
                    self._lose_disk(one)

    def aftershock(self, absent):
        """Everyone prunes, and then one loses its disk, so that it must do without old transactions."""
        for node in self._world.nodes.values():
            self._prune(node, keep=1)
        for node in self._one_to_spare(absent):
            self._lose_disk(node)

    def _prune(self, node, keep):
        disk = node.disk
        blocks = max(0, len(disk.final) + 1 - keep - disk.pruned_below)
        disk.pruned_below += blocks
        self._totals["blocks pruned"] += blocks

    def _one_to_spare(self, absent):
        """A list of one node that the chain can do without, or of none."""
        world = self._world
        away = [*absent, *world.recovering()]
        able = [
            one for one in world.nodes.values() if self._plan.bearable([*away, one.key], world.set_needed)
        ]
        return self._rng.sample(able, min(1, len(able)))

    def _lose_disk(self, node):
        world = self._world
        if node.retired or not node.starts:
            return
        world.crash(node)
        world.observer.lost_disk(node)
        restored = node.backup is not None and self._rng.random() < 0.6
        node.disk = node.backup.backup() if restored else Disk(node.disk.chain, recovering=True)
        self._totals["restored backups" if restored else "lost disks"] += 1
