"""Time-outs fire, and samples are drawn, at the worst times. The design leaves both free."""

from snowray.protocol.agreement.ray_bft.ballot import Kind
from snowray.protocol.agreement.ray_bft.messages import Answer
from tests.protocol.faults.plan import MS


def _decision(node, height):
    """None unless it is voting at that height."""
    if node.machine is None or node.machine.height != height:
        return None
    decision = node.machine._agreement._decision
    return decision if decision.slate.voting else None


def time_out(node, height, view):
    """Have it want this view at once."""
    if decision := _decision(node, height):
        decision.ballot.want(view)
        node.set_clock()


def draw_samples(node, height, kind, block, count):
    if (decision := _decision(node, height)) and decision.ballot.may_sample:
        for _ in range(count):
            decision.sampler._draw(node.now(), kind, block, node.machine.committee.certificate.finalize_share)
        node.set_clock()


class Whims:
    def __init__(self, world):
        self._world = world
        self._seen = set()

    def see(self, node, message):
        """A message is about to leave, in a storm."""
        if type(message) is not Answer:
            return
        for kind, vote in ((Kind.PREVOTE, message.prevote), (Kind.PRECOMMIT, message.precommit)):
            if vote and (deed := (node.key, kind, vote)) not in self._seen:
                self._seen.add(deed)
                self._indulge(node, message.height, kind, vote)

    def _indulge(self, node, height, kind, vote):
        world, rng = self._world, self._world.rng
        others = [one for one in world.running() if one is not node]
        if rng.random() < (0.3 if kind is Kind.PRECOMMIT else 0.15):
            # Some never hear of this vote, and give up on its view.
            for other in others:
                if rng.random() < 0.7:
                    world.network.weather.cut.add((node.key, other.key))
                    world.after(rng.randrange(4 * MS), time_out, other, height, vote.view + 1)
            world.after(
                rng.randrange(60 * MS), self._mend, world.network.weather, node, height, vote.view + 1
            )
        if world.plan.weak_threshold and not vote.view and rng.random() < 0.4:
            drawn = (rng.choice([kind, Kind.PRECOMMIT]), vote.block, rng.randint(1, 5))
            world.after(rng.randrange(20 * MS), draw_samples, node, height, *drawn)
        if "crashes" in world.plan.faults and rng.random() < 0.05:
            world.after(rng.randrange(30 * MS), world.crash, node)

    @staticmethod
    def _mend(weather, node, height, view):
        weather.cut = {pair for pair in weather.cut if pair[0] != node.key}
        time_out(node, height, view)
