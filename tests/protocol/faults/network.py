"""The false network: who is linked to whom, and what becomes of each message."""

from dataclasses import dataclass, field

from snowray.protocol.host import Received
from snowray.protocol.wire.codec import Lane, decode, lane
from snowray.protocol.wire.messages import Seal, encode
from tests.protocol.faults.plan import MS, SLOT


@dataclass
class Weather:
    """The network for one phase of a storm. Pairs are of a sender and a receiver."""

    loss: float = 0
    delay: int = 0
    duplication: float = 0
    cut: set = field(default_factory=set)
    down: set = field(default_factory=set)
    """Links that both ends know to be lost."""
    held: set = field(default_factory=set)
    held_kinds: tuple = ()
    no_blocks: set = field(default_factory=set)


class Network:
    def __init__(self, world):
        self.weather = None
        """None in the calm, when every link is timely and keeps its order."""
        self.offline = set()
        """Liars that accept no links."""
        self._world = world
        self._totals = world.observer.totals
        self._held = []
        self.latency = world.rng.choice([2 * MS, 4 * MS])
        self._grain = world.rng.choice([MS // 2, 2 * MS, 4 * MS, 4 * MS])
        """Messages that reach a node within this of each other are given to it together."""

    def carry(self, sender, peers, message):
        world, weather = self._world, self.weather
        event = Received(sender, decode(encode(message)) if world.plan.encoded else message)
        for peer in peers:
            node = world.nodes.get(peer)
            if node is None:
                world.liars.hear(peer, world.nodes[sender], message)
            elif weather is None:
                self.post(node, event, 0)
            else:
                self._buffet(weather, node, event)

    def _buffet(self, weather, node, event):
        chance, pair, kind = self._world.rng.random, (event.peer, node.key), type(event.message)
        if pair in weather.cut:
            self._totals["messages cut off"] += 1
        elif weather.loss and chance() < weather.loss:
            self._totals["messages lost"] += 1
        elif node.key in weather.no_blocks and kind is not Seal and lane(event.message) is Lane.BLOCKS:
            self._totals["blocks withheld"] += 1
        elif pair in weather.held and kind in weather.held_kinds:
            self._held.append((node, event))
        else:
            self.post(node, event, int(weather.delay * chance() ** 2))
            if weather.duplication and chance() < weather.duplication:
                self._totals["messages repeated"] += 1
                self.post(node, event, int(SLOT * chance() ** 2))

    def post(self, node, event, delay):
        at = self._world.now + self.latency + delay
        at += -at % self._grain
        if at in node.inbox:
            node.inbox[at].append(event)
        else:
            node.inbox[at] = [event]
            self._world.at(at, node.deliver, at)

    def release(self, share):
        """Deliver this share of what was held back, in any order, even to a node that has restarted since."""
        rng, held, self._held = self._world.rng, self._held, []
        for node, event in held:
            if rng.random() < share:
                self._totals["messages held back"] += 1
                self.post(node, event, int(30 * MS * rng.random()))
            else:
                self._held.append((node, event))

    def lose_all_from(self, senders):
        for node in self._world.nodes.values():
            for events in node.inbox.values():
                events[:] = [event for event in events if event.peer not in senders]

    def _dials(self, node, key):
        machine = node.machine
        previous = machine.previous
        return key in machine.committee.stakes or key == node.address or (previous and key in previous.stakes)

    def relink(self, node):
        """Make and break this node's links. A node dials the sets that it knows, and accepts anyone."""
        world, down = self._world, self.weather.down if self.weather else ()
        for key in world.plan.keys:
            peer = world.nodes.get(key)
            if node.machine is None or peer is node:
                continue
            if peer is None:
                up = key not in self.offline
            elif peer.machine is None or (node.key, key) in down:
                up = False
            else:
                up = key in node.linked or self._dials(node, key) or self._dials(peer, node.key)
            if bool(up) != (key in node.linked):
                self._totals["links lost"] += (node.key, key) in down
                node.link(key, up=bool(up))
                if peer is not None and (up or node.key in peer.linked):
                    peer.link(node.key, up=bool(up))
