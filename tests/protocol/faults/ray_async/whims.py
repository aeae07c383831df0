"""Leaners turn, and polls are drawn, at the worst times. The design leaves both free."""

from snowray.protocol.agreement.ray_async.ballot import DOUBTING, HOLDING, Ballot
from tests.protocol.faults.plan import MS
from tests.protocol.faults.ray_async.witness import Witness


def ballot_of(node):
    """The adversary sees everything."""
    return node.machine._agreement._decision.ballot


class WatchedBallot(Ballot):
    """Tells the whims, and any witness, of each change. It finds its node through the node's generator."""

    def __init__(self, committee, height, random_bits, **options):
        super().__init__(committee, height, random_bits, **options)
        self.node = node = random_bits.__self__.node
        if node.probe is not None:
            node.probe.close()
        self.witness = Witness(node, height) if node.world.plan.inside else None
        self._seen = (None, None)
        node.probe = self

    def lean(self, block):
        super().lean(block)
        self.see()

    def synced(self, now):
        super().synced(now)
        self.see()

    def hear(self, now, peer, reply):
        super().hear(now, peer, reply)
        if self._seen != (self.stance, self.block):
            self.see()

    def draw(self, now, draws):
        poll = super().draw(now, draws)
        if self.witness:
            self.witness.drew(poll)
        return poll

    def see(self):
        if self.node.machine is None:
            return  # A machine that is still being made has told nobody anything.
        if self.witness:
            self.witness.see(self)
        (stance, block), self._seen = self._seen, (self.stance, self.block)
        if self.node.world.plan.whims and self.node.world.network.weather is not None:
            self._indulge(turned=self.block != block, moved=self.stance is not stance)

    def _indulge(self, *, turned, moved):
        node, world = self.node, self.node.world
        rng, plan = world.rng, world.plan
        if turned and plan.polls == "tiny samples" and self.height == 1:
            # Only a burst of tiny samples can make it hold by a run.
            world.after(rng.randrange(40 * MS), draw_polls, node, plan.burst * 2 // 3)
        if moved and self.stance is DOUBTING:
            world.after(0, draw_polls, node, rng.randint(1, plan.burst))
        if moved and self.stance is HOLDING:
            if rng.random() < 0.5:
                world.after(0, turn_leaners, world, self.height, self.block)
            if rng.random() < 0.5:
                world.after(rng.randrange(40 * MS), draw_polls, node, rng.randint(1, plan.burst))
            if "crashes" in plan.faults and rng.random() < 0.05:
                world.after(rng.randrange(60 * MS), world.crash, node)

    def close(self, *, crashed=False):
        if self.witness:
            self.witness.crashed() if crashed else self.witness.close()


def turn_leaners(world, height, held):
    """Someone has begun to hold. Turn the leaners to another block, as if a poll had led them there."""
    rivals = world.liars.rivals(height, held)
    block = world.liars.find(rivals[0]) if rivals else None
    for node in world.running() if block is not None else ():
        if node.machine is None:
            continue
        decision = node.machine._agreement._decision
        if decision.height == height and decision.slate.voting and decision.ballot.may_turn:
            decision.slate.supply.offer(node.machine._context.crypto.hash_block(node.disk.chain, block))
            if rivals[0] in decision.slate.candidates.accepted:
                decision.lean(rivals[0])
            node.set_clock()


def draw_polls(node, count):
    """At a time that the pacer did not choose."""
    if node.machine is not None and ballot_of(node).block is not None:
        decision, now = node.machine._agreement._decision, node.now()
        for _ in range(count if decision.ballot.may_sample else 1):
            decision._ask_self(now, decision.pacer.draw(now, finalizing=False))
        node.set_clock()
