"""The faulty validators, as one mind that sees every honest validator's disk."""

import msgspec

from snowray.node.rounds.blocks import sign_block
from snowray.node.rounds.messages import Answer, Blocks, Fetch, Finals, Query
from tests.node.simulation.parts import key

TACTICS = ("silent", "flatter", "oppose", "random", "sides", "tease")


class Liars:
    def __init__(self, committee, faulty, rng):
        self.tactic = "silent"
        self.favoured = set()
        self._committee = committee
        self._faulty = faulty
        self._rng = rng
        self._blocks = {}

    def hear(self, liar, sender, message):
        """Serves its own blocks, when it likes."""
        if isinstance(message, Fetch) and self.tactic != "silent" and self._rng.random() < 0.7:
            for hashed in self._blocks.get(message.height, ()):
                if hashed.hash == message.block:
                    yield liar, Blocks((hashed.block,))

    def address(self, victim, round, disk, named):
        """What the liars tell one validator in one round. `named` is what honest ones name at its height."""
        if self.tactic == "silent" or not self._faulty:
            return
        rng, height, vote = self._rng, len(disk.final) + 1, disk.vote()
        own = vote.query.answer.block if vote and vote.query.height == height else None
        if height not in self._blocks and not named and rng.random() < 0.8:
            return
        twins = self._twins(height, disk)
        side = twins[victim in self.favoured]
        block = self._choose(victim, own, side.hash, [*named, *(twin.hash for twin in twins)])
        for liar in self._faulty:
            if own is None or rng.random() < 0.2:
                yield liar, Blocks((self._invalid(liar, height, disk) if rng.random() < 0.2 else side.block,))
            if block is not None:
                yield liar, Query(height, round, Answer(block, holding=rng.random() < 0.9))
                if rng.random() < 0.004:
                    yield liar, Finals(height, (block,))
            if rng.random() < 0.02:
                yield (
                    liar,
                    Query(height + rng.randrange(3), round + rng.randrange(50), Answer(rng.randbytes(32))),
                )

    def _choose(self, victim, own, side, blocks):
        others = [block for block in blocks if block != own]
        match self.tactic:
            case "flatter":
                return own
            case "oppose":
                return others[0]
            case "sides":
                return side
            case "tease":
                return own if victim in self.favoured else others[0]
        return self._rng.choice([*blocks, None])

    def _twins(self, height, disk):
        """Two blocks from the liar whose turn is first."""
        if height not in self._blocks:
            first = next(one for one in self._committee.proposers(height) if one in self._faulty)
            self._blocks[height] = [
                self._sign(first, height, disk.tip()[1], [b"twin %d of %d" % (i, height)]) for i in (0, 1)
            ]
        return self._blocks[height]

    def _invalid(self, liar, height, disk):
        parent, fresh = disk.tip()[1], self._rng.randbytes(8)
        match self._rng.randrange(4):
            case 0:
                return self._sign(liar, height, bytes(32), [fresh]).block
            case 1:
                return msgspec.structs.replace(
                    self._sign(liar, height, parent, [fresh]).block, signature=bytes(64)
                )
            case 2 if disk.final:
                return self._sign(liar, height, parent, disk.final[-1].block.transactions).block
        return self._sign(liar, height, parent, [fresh, fresh]).block

    def _sign(self, liar, height, parent, transactions):
        return sign_block(self._committee.chain, height, parent, liar, key(liar), transactions)
