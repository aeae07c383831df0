"""A world in which a script decides what arrives. The same observer and judge watch it."""

import random
from functools import cache
from hashlib import sha256
from itertools import count

from snowray.protocol.agreement.ray_bft.ballot import Kind
from snowray.protocol.agreement.ray_bft.messages import Answer, Report, Vote
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.terms import Terms
from snowray.protocol.host import Received, Submit
from snowray.protocol.wire.messages import Proposal
from tests.protocol.faults import oracle
from tests.protocol.faults.network import Network
from tests.protocol.faults.plan import A_THIRD, MS, SLOT, Plan, key_of
from tests.protocol.faults.ray_bft import reports
from tests.protocol.faults.ray_bft.whims import time_out
from tests.protocol.faults.world import World

KEYS = {name: key_of(number) for number, name in enumerate("ABCL")}
LIAR = KEYS["L"]
_LED = ((1, 1), (1, 2), (1, 3), (2, 1))


@cache
def _plan(stakes, sampling, rule):
    """A chain on which the liar has the first turn, and leads those heights' views."""
    stakes = dict(zip(KEYS.values(), stakes, strict=True))
    for number in count():
        chain = sha256(b"stage %d" % number).digest()
        if all(reports.leader(chain, stakes, *place) == LIAR for place in _LED):
            plan = Plan(Terms(chain, A_THIRD, 0, sampling, SLOT, rule=rule), stakes, [LIAR])
            plan.rule, plan.inside = rule, rule == "ray-async"
            if Committee(plan.terms[0], 0, plan.members(0)).proposers(1)[0] == LIAR:
                return plan
    raise AssertionError("the search has no end")


class _Strings(Network):
    """Until it is healed, it delivers nothing, and keeps the last message of each kind on each link."""

    healed = False

    def __init__(self, world):
        super().__init__(world)
        self.last = {}

    def carry(self, sender, peers, message):
        if self.healed:
            super().carry(sender, peers, message)
        else:
            self.last.update(((sender, peer, type(message)), message) for peer in peers)


class Stage(World):
    """A, B and C are honest, and L lies. Groups of them are written as strings, such as "AB"."""

    def __init__(self, stakes=(1, 1, 1, 1), *, sampling=False, rule="ray-bft"):
        super().__init__(_plan(stakes, sampling, rule), random.Random(0))
        self.network = _Strings(self)
        self.seats = self.observer.chain.seats(1)
        self.height = 1
        self.genesis = Committee(self.plan.terms[0], 0, self.plan.members(0))
        self.found()

    def __getitem__(self, name):
        return self.nodes[KEYS[name]]

    def block(self, data):
        """The hash of a new block from the liar."""
        return self.liars.signed(self.liars.draft(self.height, LIAR, (), data))

    def lie(self, receivers, message):
        for name in receivers:
            self[name].receive([Received(LIAR, message)])
        self.wait(1)

    def propose(self, block, receivers):
        self.lie(receivers, Proposal(self.liars.find(block)))

    def prevote(self, view, block, receivers):
        self.lie(receivers, Answer(self.height, view, Vote(view, block)))

    def precommit(self, view, block, receivers):
        self.lie(receivers, Answer(self.height, view, Vote(view, block), Vote(view, block)))

    def tell(self, senders, receivers, kind=Answer):
        """Deliver the last messages of this kind that these have sent to those."""
        for node in map(self.__getitem__, receivers):
            answers = ((KEYS[name], self.network.last.get((KEYS[name], node.key, kind))) for name in senders)
            node.receive([Received(sender, answer) for sender, answer in answers if answer])
        self.wait(1)

    def enter(self, view, names):
        """These time out, and hear that from each other and from the liar."""
        for name in names:
            time_out(self[name], self.height, view)
        self.lie(names, Answer(self.height, view))
        self.tell(names, names)
        assert all(self[name].machine.vitals(self[name].now()).view == view for name in names)

    def reports_of(self, names):
        return [self.network.last[KEYS[name], LIAR, Report] for name in names]

    def false_report(self, view, precommit=None, prevote=None):
        return reports.signed_report(self.plan.chain, self.seats, LIAR, self.height, view, precommit, prevote)

    def lead(self, view, block, receivers, given, prevote=None):
        """With these reports, and one of its own."""
        given = [*given, self.false_report(view, None, prevote)]
        lead = reports.signed_lead(self.plan.chain, self.seats, LIAR, view, self.liars.find(block), given)
        self.lie(receivers, lead)

    def sample_precommits(self, name, block, drawn, size):
        """By a chance that no run would meet, every draw falls on one validator. The stakes must all be 1."""
        node, ticket = self[name], list(KEYS).index(drawn)
        ballot = node.machine._agreement._decision.ballot
        ballot.draw(node.now(), Kind.PRECOMMIT, block, size, lambda _: ticket)
        node.draws[self.height].append((self.now, {KEYS[drawn]: size}))
        node.set_clock()
        self.wait(10 * MS)

    def restart_all(self, names):
        for name in names:
            self.restart(self[name])

    def is_final(self):
        return all(len(node.disk.final) >= self.height for node in self.nodes.values())

    def heal_and_demand_progress(self):
        """What has not been delivered is lost. The liar stays linked."""
        self.network.healed = True
        for node in self.running():
            node.submit(Submit({oracle.transaction_id(b"work"): b"work"}))
        for _ in range(self.plan.calm_slots):
            self.wait(SLOT)
            if self.is_final():
                return
        self.observer.stalled(self.running(), f"{self.plan.calm_slots} calm slots")
