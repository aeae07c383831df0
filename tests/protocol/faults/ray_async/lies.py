"""What liars say under `ray-async`: false stances, ages and advice."""

from collections import Counter

from snowray.protocol.agreement.ray_async.ballot import DOUBTING, FINAL, HOLDING, LEANING
from snowray.protocol.agreement.ray_async.guiding import guide_of
from snowray.protocol.agreement.ray_async.messages import Advice, Query, Reply
from tests.protocol.faults.plan import SLOT
from tests.protocol.faults.ray_async.whims import ballot_of


class AsyncLies:
    HEARD = (Query,)

    def __init__(self, world, liars):
        self._world = world
        self._liars = liars
        self._rng = world.rng
        self._chain = world.observer.chain

    def greet(self, liar, victim):
        """Validators ask by themselves."""

    def help(self, liar, sender, query):
        height, poll = query.height, query.poll
        if height <= len(self._chain):
            self._liars.say(liar, sender, Reply(height, poll, FINAL, self._chain.hashes[height - 1]))
        elif block := self._most_held(height):
            self._liars.say(liar, sender, Reply(height, poll, HOLDING, block, bytes(16), 10 * SLOT))

    def deceive(self, liar, victim, query):
        self._answer(liar, victim, query)
        self._advise(liar, victim, query.height)

    def meddle(self, liar, victim, height, block):
        self._liars.say(liar, victim, Query(height, self._rng.randbytes(16), block))

    def _most_held(self, number):
        """Among those who still vote. An honest validator would not side for ever with one that is gone."""
        seats, stake = self._chain.seats(number), Counter()
        for node in self._world.running():
            if node.machine.height == number and (ballot := ballot_of(node)).block is not None:
                stake[ballot.block] += seats.stakes[node.key] * (seats.total if ballot.record else 1)
        return max(stake, key=stake.get, default=None)

    def _answer(self, liar, victim, query):
        rng, own = self._rng, query.block
        rivals = self._liars.rivals(query.height, own)
        other = rivals[0] if rivals and rng.random() < 0.9 else rng.randbytes(32)
        match self._liars.tactic:
            case "flatter":
                blocks = [own]
            case "oppose":
                blocks = [other]
            case "sides":
                blocks = self._liars.twins(query.height)[victim.key in self._liars.favoured :][:1]
            case "tease":
                blocks = [own if victim.key in self._liars.favoured else other]
            case "withdraw":
                blocks = [own] * (victim.key == min(self._liars.favoured))
            case "two-faced":
                blocks = rng.sample([own, other], 2)
            case _:
                blocks = [rng.choice([own, other, *rivals]) for _ in range(rng.randrange(3))]
        for block in filter(None, blocks):
            stance = rng.choice([HOLDING, HOLDING, HOLDING, HOLDING, FINAL, LEANING, DOUBTING])
            hold = rng.choice([bytes(16), bytes(16), rng.randbytes(16), None]) if stance is HOLDING else None
            self._liars.say(
                liar, victim, Reply(query.height, query.poll, stance, block, hold, rng.choice([0, 2**40]))
            )

    def _advise(self, liar, victim, height):
        """As the guide, it tells each validator something else. Now and then it only pretends to be."""
        slot, rng = victim.slot(), self._rng
        if victim.machine.height == height and (
            guide_of(victim.machine.committee, height, slot) == liar or rng.random() < 0.02
        ):
            block = rng.choice([*self._liars.rivals(height, ballot_of(victim).block), rng.randbytes(32)])
            self._liars.say(liar, victim, Advice(height, slot, block))
