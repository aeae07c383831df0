"""Machines of calm.py with an application, whose outcomes are in memory."""

from hashlib import sha256

from snowray.app.interface import Result
from snowray.protocol.chain import merkle
from snowray.protocol.chain.outcomes import outcome_leaf, outcome_of
from snowray.protocol.host import Executed
from snowray.protocol.proofs.state_sealing import Execution
from tests.protocol import calm


class MemoryOutcomes:
    """The slow oracle of the node's store of results. A transaction fails if its first byte is odd."""

    first = 1

    def __init__(self, wrong_at=None, salt=b"?"):
        self.outcomes, self.results = [], []
        self._wrong_at, self._salt = wrong_at, salt

    @property
    def height(self):
        return len(self.outcomes)

    def execute(self, hashed):
        """The state goes wrong for one height only, so that nothing but the root remembers."""
        state = sha256(b"%d" % hashed.block.height + self._salt * (hashed.block.height == self._wrong_at))
        self.results.append([Result(one[0] % 2, one.upper()) for one in hashed.block.transactions])
        self.outcomes.append(outcome_of(hashed, self.results[-1], state.digest()))

    def outcome(self, height):
        return self.outcomes[height - 1]

    def span(self, start, end):
        return merkle.root([outcome_leaf(one) for one in self.outcomes[start:end]])


class Net(calm.Net):
    """`wrong` has the arguments of `MemoryOutcomes`, by validator."""

    def __init__(self, genesis, *, wrong=None, **options):
        self._wrong, self.paused = wrong or {}, set()
        super().__init__(genesis, **options)

    def start(self, number, storage=None, **options):
        outcomes = MemoryOutcomes(*self._wrong.get(number, ()))
        node = super().start(number, storage, execution=Execution(outcomes), **options)
        node.outcomes, node.states = outcomes, node.machine.states
        return node

    def run(self, duration, until=lambda: False):
        def execute_and_test():
            for number, node in self.nodes.items():
                if number not in self.paused and node.outcomes.height < node.tip:
                    for final in node.storage.final[node.outcomes.height :]:
                        node.outcomes.execute(final.hashed)
                    node.give(Executed())
            return until()

        execute_and_test()
        return super().run(duration, execute_and_test)
