"""Users, who submit transactions, and operators, who change the set.

They ask again only when the node that they asked has stopped, since its pool is not on disk.
"""

from snowray.protocol.host import Submit, SubmitChange
from snowray.protocol.wire.messages import Change, Signature
from tests.protocol.faults import oracle
from tests.protocol.faults.oracle import fail


class Clients:
    def __init__(self, world):
        self.submitted = {}
        self._world = world
        self._asked = {}
        """The machine that has each transaction's id, or each change's number."""

    def submit(self, transaction):
        id = oracle.transaction_id(transaction)
        self.submitted[id] = transaction
        self._ask(id, self._world.running(), Submit({id: transaction}))

    def submit_something(self):
        rng = self._world.rng
        if self._world.plan.differing and rng.random() < 0.3:
            self._submit_contested(oracle.CONTESTED + rng.randbytes(8))
            return
        again = self.submitted and rng.random() < 0.15
        self.submit(rng.choice(list(self.submitted.values())) if again else rng.randbytes(8))

    def _submit_contested(self, transaction):
        """It need not land, but it must keep no other transaction out."""
        id, lenient = (
            oracle.transaction_id(transaction),
            [one for one in self._world.running() if not one.strict],
        )
        self._ask(id, lenient, Submit({id: transaction}))

    def change_the_set(self):
        """Ask for the next change of the plan, if there is one, at a node that knows the set in force."""
        world, chain = self._world, self._world.observer.chain
        number = world.set_in_force
        if number + 1 == len(world.plan.sets) or self._is_pending(number):
            return
        members, terms = world.plan.members(number + 1), world.plan.stated(number + 1)
        text = oracle.change_text(chain.id, number, members, terms)
        approvals = tuple(Signature(key, oracle.sign(key, text)) for key in world.plan.sets[number])
        informed = [node for node in world.running() if node.machine.committee.number == number]
        self._ask(number, informed, SubmitChange(Change(chain.id, number, members, approvals, terms)))

    def ask_again(self):
        for id, transaction in self.submitted.items():
            if id not in self._world.observer.acknowledged and not self._is_pending(id):
                self.submit(transaction)

    def refused(self, node, refusal):
        fail(node, f"refused a good request: {refusal.reason}")

    def _is_pending(self, request):
        node, machine = self._asked.get(request, (None, None))
        return node is not None and node.machine is machine

    def _ask(self, request, nodes, event):
        if nodes:
            node = self._world.rng.choice(nodes)
            self._asked[request] = (node, node.machine)
            node.submit(event)
