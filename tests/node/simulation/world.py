"""One run: a storm of faults that the seed chooses, then calm, in which the chain must move.

Time is in rounds.
"""

import heapq
import math
import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

from snowray.node.rounds.machine import Machine
from snowray.node.rounds.messages import Blocks, Query
from tests.node.simulation.liar import TACTICS, Liars
from tests.node.simulation.observer import Observer, ViolationError
from tests.node.simulation.parts import Disk, by_id, committee_of, key

STAKES = [[1] * 5] * 6 + [
    [1] * 6,
    [1] * 10,
    [4, 4, 3, 3, 2, 2, 2],
    [2**70, 2**70, 2**70, 2**70 + 1, 2**70 - 1],
]
FAULTS = ("loss", "delay", "partition", "deafness", "no blocks", "skew", "steps", "crashes")
STORM_ROUNDS = 100
CALM_ROUNDS = 2000
"""A run that has not finished this long after the storm has stalled."""
_REMIND_ROUNDS = 40


@dataclass
class Weather:
    """The network for a few rounds."""

    loss: float = 0
    delay: float = 0
    crash: float = 0
    cut: set = field(default_factory=set)
    no_blocks: set = field(default_factory=set)


class World:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.committee = committee = committee_of(rng.choice(STAKES), seed)
        everyone = range(len(committee.stakes))
        self.faulty = []
        for validator in rng.sample(everyone, len(everyone)) if rng.random() < 0.9 else ():
            if committee.stake([*self.faulty, validator]) <= committee.faulty_stake:
                self.faulty.append(validator)
        self.honest = [validator for validator in everyone if validator not in self.faulty]
        self.faults = [fault for fault in FAULTS if rng.random() < 0.6]
        self.observer = Observer(committee, self.faulty)
        self.liars = Liars(committee, self.faulty, rng)
        self.disks = {validator: Disk(committee.chain) for validator in self.honest}
        self.offsets = dict.fromkeys(self.honest, 0.0)
        self.machines = {}
        self.weather = Weather()
        self.now = 100.0
        self.tally = Counter()
        self.submitted = {}
        self.acknowledged = {}
        self._events = []
        self._order = count()

    def run(self):
        """Raises `ViolationError`. Returns the rounds that it took to finish after the storm."""
        for validator in self.honest:
            self._start(validator)
            self._after(self.rng.random(), self._tick, validator)
        calm_at = self.now + STORM_ROUNDS
        while self.now < calm_at:
            self._stir()
            self._pass(self.rng.choice([1, 1, 2, 2, 3, 5, 8, 12]))
        calm_at = self.now
        self._heal()
        while not all(self.submitted.keys() <= disk.places.keys() for disk in self.disks.values()):
            if self.now > calm_at + CALM_ROUNDS:
                raise ViolationError(f"no progress in {CALM_ROUNDS} calm rounds against {self.liars.tactic}")
            self._pass(2)
        for id, place in self.acknowledged.items():
            if any(disk.places[id] != place for disk in self.disks.values()):
                raise ViolationError("an acknowledged transaction moved")
        return self.now - calm_at

    def _after(self, delay, action, *arguments):
        heapq.heappush(self._events, (self.now + delay, next(self._order), action, arguments))

    def _pass(self, rounds):
        end = self.now + rounds
        while self._events[0][0] < end:
            self.now, _, action, arguments = heapq.heappop(self._events)
            action(*arguments)
        self.now = end

    def _some(self):
        return self.rng.sample(self.honest, self.rng.randrange(1, len(self.honest)))

    def _stir(self):
        rng = self.rng
        self.weather = weather = Weather()
        self.liars.tactic, self.liars.favoured = rng.choice(TACTICS), set(self._some())
        for fault in rng.sample(self.faults, min(len(self.faults), rng.randrange(3))):
            self.tally[fault] += 1
            some = self._some()
            match fault:
                case "loss":
                    weather.loss = rng.choice([0.05, 0.2, 0.5])
                case "delay":
                    weather.delay = rng.choice([0.5, 2, 8])
                case "partition":
                    weather.cut |= {
                        (a, b) for a in self.honest for b in self.honest if (a in some) != (b in some)
                    }
                case "deafness":
                    weather.cut |= {(a, b) for a in self.honest for b in some}
                case "no blocks":
                    weather.no_blocks = set(some)
                case "skew":
                    self.offsets.update({validator: rng.uniform(-1, 1) for validator in some})
                case "steps":
                    self.offsets[some[0]] = rng.choice([0, 0, rng.uniform(-25, 25)])
                case "crashes":
                    weather.crash = rng.choice([0.02, 0.1, 0.3])
        if rng.random() < 0.25:
            self.offsets = dict.fromkeys(self.honest, 0.0)
        if rng.random() < 0.7:
            again = self.submitted and rng.random() < 0.2
            self._submit(rng.choice(list(self.submitted.values())) if again else rng.randbytes(8))

    def _heal(self):
        """The liars go on. Clients send again what was never acknowledged, and something new."""
        self.weather = Weather()
        self.offsets = {validator: self.rng.uniform(-0.2, 0.2) for validator in self.honest}
        self.liars.tactic = self.rng.choice(["silent", *TACTICS])
        for validator in self.honest:
            self._start(validator)
        for id, transaction in list(self.submitted.items()):
            if id not in self.acknowledged:
                self._submit(transaction)
        self._submit(b"after the storm")

    def _submit(self, transaction):
        self.submitted.update(by_id(transaction))
        self._give(self.rng.choice(self.honest), Machine.submit, by_id(transaction))

    def _start(self, validator):
        if validator not in self.machines:
            disk = self.disks[validator]
            self.machines[validator] = Machine(
                self.committee, validator, key(validator), disk, self.rng.getrandbits
            )

    def _tick(self, validator):
        clock = self.now + self.offsets[validator]
        round, machine = math.floor(clock), self.machines.get(validator)
        self._after(round + 1 - clock + 0.05 * self.rng.random() + 1e-9, self._tick, validator)
        if machine is None:
            return
        if machine.busy:
            self._give(validator, Machine.tick, round)
        if (round + 7 * validator) % _REMIND_ROUNDS == 0:
            self._give(validator, Machine.remind)
        disk = self.disks[validator]
        votes = [vote.query for other in self.disks.values() if (vote := other.vote())]
        named = [
            vote.answer.block for vote in votes if vote.height == len(disk.final) + 1 and vote.answer.block
        ]
        for liar, message in self.liars.address(validator, round, disk, named):
            self._after(0.3 * self.rng.random(), self._give, validator, Machine.receive, liar, message)

    def _give(self, validator, action, *arguments):
        """The shell's duty. A crash can come before the sync, or among the sends."""
        if (machine := self.machines.get(validator)) is None:
            return
        action(machine, *arguments)
        if action is Machine.receive and isinstance(arguments[1], Query) and self.rng.random() < 0.5:
            return  # The shell may give several inputs before it asks for the output.
        output = machine.ready()
        crash = (output.vote or output.final) and self.rng.random() < self.weather.crash
        if crash:
            del self.machines[validator]
            self._after(self.rng.choice([0.1, 0.1, 1, 6]), self._start, validator)
            if self.rng.random() < 0.5:
                self.tally["lost writes"] += 1
                return
        self.disks[validator].save(output.vote, output.final)
        self.observer.saved(validator, output)
        for to, message in output.send:
            self.observer.sent(validator, message)
            for peer in self.honest if to is None else [to]:
                if peer != validator and not (crash and self.rng.random() < 0.5):
                    self._transmit(validator, peer, message)
        for hashed in () if crash else output.final:
            for index, id in enumerate(hashed.ids):
                if id in self.submitted:
                    self.acknowledged.setdefault(id, (hashed.block.height, index))

    def _transmit(self, sender, peer, message):
        rng, weather = self.rng, self.weather
        if peer in self.faulty:
            for liar, reply in self.liars.hear(peer, sender, message):
                self._after(rng.random(), self._give, sender, Machine.receive, liar, reply)
            return
        if (sender, peer) in weather.cut or rng.random() < weather.loss:
            return
        if isinstance(message, Blocks) and peer in weather.no_blocks:
            return
        delay = 0.3 * rng.random() + weather.delay * rng.random() ** 2
        self._after(delay, self._give, peer, Machine.receive, sender, message)
