"""The faulty validators, as one mind that sees everything. They sign only with their own keys."""

from msgspec.structs import replace

from snowray.protocol.host import Arriving
from snowray.protocol.wire import messages
from snowray.protocol.wire.messages import Anchor, Block, Blocks, Change, Proposal, Seal, Signature
from tests.protocol.faults import oracle
from tests.protocol.faults.plan import EPOCH, MS
from tests.protocol.faults.ray_async.lies import AsyncLies
from tests.protocol.faults.ray_bft.lies import BftLies

TACTICS = ("silent", "flatter", "oppose", "sides", "tease", "tease", "withdraw", "two-faced", "random")
HELPFUL = "helpful"
"""The liars vote as honest validators might. The chain needs that when too much other stake is away."""
_OVERSIZED = tuple(bytes([number]) * 2**16 for number in range(17))
_FLAWS = (
    "signature",
    "forgery",
    "size",
    "parent",
    "history",
    "repeat",
    "double",
    "refused",
    "change",
    "seal",
    "time",
)


class Liars:
    def __init__(self, world):
        self.tactic = "silent"
        self.favoured = set()
        self.must_repent = False
        """Whether a lie stands in some validator's memory that would make their help worthless to it."""
        self._world = world
        self._keys = world.plan.liars
        self._rng = world.rng
        self._chain = world.observer.chain
        self._twins = {}
        self._blocks = {}
        """All that they have made, valid or not, by hash."""
        self._lies = {"ray-async": AsyncLies(world, self), "ray-bft": BftLies(world, self)}
        self._hearers = {kind: lies for lies in self._lies.values() for kind in lies.HEARD}

    @property
    def active(self):
        return bool(self._keys) and self.tactic not in ("silent", HELPFUL)

    def say(self, liar, victim, message):
        self._world.network.carry(liar, (victim.key,), message)

    def hear(self, liar, sender, message):
        if self.tactic == "silent":
            return
        if (lies := self._hearers.get(type(message))) is None:
            (self._help if self.tactic == HELPFUL else self._deceive)(liar, sender, message)
        elif self.tactic == HELPFUL:
            lies.help(liar, sender, message)
        else:
            lies.deceive(liar, sender, message)
            if self._rng.random() < 0.1:
                self.meddle(sender)

    def _help(self, liar, sender, message):
        chain = self._chain
        match message:
            case messages.SealRequest(height) if height <= len(chain):
                number, hash = chain.seats(height).number, chain.hashes[height - 1]
                signature = Signature(
                    liar, oracle.sign(liar, oracle.final_text(chain.id, number, height, hash))
                )
                self.say(liar, sender, Seal(number, height, hash, (signature,)))
            case messages.HeightQuestion(token):
                self.say(liar, sender, messages.HeightAnswer(token, len(chain)))
            case messages.Tip(height):
                self.say(liar, sender, messages.Tip(height, following=False))

    def _deceive(self, liar, sender, message):
        rng = self._rng
        match message:
            case messages.Fetch():
                self._serve(liar, sender, message)
            case messages.HeightQuestion(token):
                self.must_repent |= self._world.plan.rule == "ray-bft"
                self.say(liar, sender, messages.HeightAnswer(token, rng.choice([0, 0, 0, 2**40])))
            case messages.SealRequest(height) if height <= len(self._chain):
                self.say(liar, sender, self._seal(height, self._chain.hashes[height - 1]))
            case Proposal(block, True):
                # A relay passes on a copy with a false signature, other contents, or nothing.
                false = rng.choice([{"signature": bytes(64)}, {"transactions": (b"slipped in",)}])
                for victim in self._world.some():
                    self.say(liar, victim, Proposal(replace(block, **false), relay=True))

    def rivals(self, number, own):
        """Other valid blocks at that height."""
        if number > len(self._chain) + 1:
            return []
        named = self._world.observer.judge(number).named
        return [block for block in (*named, *self.twins(number)) if block != own]

    def find(self, hash):
        """A block that they have made, or that has reached any honest node."""
        known = (block for node in self._world.running() for block in node.has.get(hash, ()))
        return self._blocks.get(hash) or next(known, None)

    def _serve(self, liar, victim, fetch):
        rng, height = self._rng, fetch.height
        if rng.random() < 0.2:
            self.say(liar, victim, messages.Missing(height, fetch.block, pruned=rng.random() < 0.5))
        elif fetch.block in self._blocks:
            self.say(liar, victim, Blocks((self._blocks[fetch.block],)))
        elif height <= len(self._chain) and rng.random() < 0.6:
            self.say(liar, victim, self._doctored(height))
        elif rng.random() < 0.5 and (twins := self.twins(height)):
            self.say(liar, victim, Blocks((self._blocks[twins[0]],), Anchor(self._seal(height, twins[0]))))

    def _doctored(self, height):
        """A final block, with a true anchor if anyone has one, and something wrong with the block."""
        rng, (block, *rest) = self._rng, self._chain.blocks[height - 1 : height + 1]
        anchors = (node.machine.anchor(height + len(rest)) for node in self._world.running())
        false = [
            replace(block, signature=bytes(64)),
            replace(block, transactions=(), pruned_ids=b"".join(oracle.ids_of(block))),
            replace(block, transactions=(b"slipped in",), pruned_ids=b"".join(oracle.ids_of(block))),
            *map(self._blocks.get, self.twins(height)),
        ]
        return Blocks((rng.choice(false), *rest), rng.choice([None, next(filter(None, anchors), None)]))

    def _seal(self, height, hash):
        """Signed by the liars alone, who may have exactly f. It may be padded with repeats or forgeries."""
        rng, seats = self._rng, self._chain.seats(height)
        text = oracle.final_text(self._chain.id, seats.number, height, hash)
        signatures = [Signature(key, oracle.sign(key, text)) for key in self._keys if key in seats.stakes]
        forged = [Signature(key, bytes(64)) for key in seats.stakes if key not in self._keys]
        return Seal(seats.number, height, hash, tuple(signatures + rng.choice([[], signatures, forged])))

    def twins(self, height):
        """The hashes of two valid blocks from one liar, if any may propose there."""
        if height not in self._twins:
            members = [key for key in self._keys if key in self._chain.seats(height).stakes]
            handover = self._handover(height)
            if not members or handover is None:
                return []
            proposer = self._rng.choice(members)
            self._twins[height] = [self._twin(height, proposer, handover, twin) for twin in range(2)]
        return self._twins[height]

    def _twin(self, height, proposer, handover, number):
        """Some applications may refuse it, or some clocks."""
        rng, data = self._rng, b"twin %d of %d" % (number, height)
        contested = self._world.plan.differing and rng.random() < 0.5
        block = self.draft(height, proposer, handover, oracle.CONTESTED * contested + data)
        if block.time is not None and rng.random() < 0.2:
            ahead = block.time + rng.choice([9_900, 10_100, 10**6])
            block = replace(block, time=rng.choice([ahead, ahead, self._chain.parent_time(height) + 1]))
        return self.signed(block)

    def _handover(self, height):
        chain = self._chain
        if height == 1 or chain.seats(height) is chain.seats(height - 1):
            return ()
        seals = (node.disk.seal(chain.seats(height - 1).number) for node in self._world.nodes.values())
        return next((seal.signatures for seal in seals if seal and seal.height == height - 1), None)

    def draft(self, height, proposer, handover, *transactions):
        chain, time = self._chain, None
        if chain.seats(height).is_bft:
            time = max((EPOCH + self._world.now) // MS, chain.parent_time(height) + 1)
        place = (height, chain.parent(height), proposer, oracle.merkle_root(chain.hashes[: height - 1]))
        return Block(*place, transactions, b"", None, handover, time=time)

    def signed(self, block, *, forged=False):
        hash = oracle.block_hash(self._chain.id, block)
        signature = bytes(64) if forged else oracle.sign(block.proposer, oracle.proposal_text(hash))
        self._blocks[hash] = replace(block, signature=signature)
        return hash

    def _false_change(self, height):
        """An old change again, or one in which the liars take over on their own or forged approvals."""
        seats, old = self._chain.seats(height), [one.change for one in self._chain.blocks[: height - 1]]
        if any(old) and self._rng.random() < 0.5:
            return next(filter(None, old))
        members = tuple(messages.Member.of(key, 1) for key in self._keys)
        terms = self._world.plan.stated(seats.number)
        text = oracle.change_text(self._chain.id, seats.number, members, terms)
        signers = [key for key in seats.stakes if key in self._keys or self._rng.random() < 0.5]
        approvals = (Signature(key, oracle.sign(key, text if key in self._keys else b"")) for key in signers)
        return Change(self._chain.id, seats.number, members, tuple(approvals), terms)

    def invalid(self, liar, victim):
        rng, height, fresh = self._rng, victim.machine.height, self._rng.randbytes(8)
        block, flaw = self.draft(height, liar, self._handover(height) or (), fresh), rng.choice(_FLAWS)
        earlier = [data for one in self._chain.blocks[: height - 1] for data in one.transactions]
        changes = {
            "forgery": {"proposer": victim.machine.committee.proposers(height)[0]},
            "size": {"transactions": _OVERSIZED},
            "parent": {"parent": rng.randbytes(32)},
            "history": {"history": rng.randbytes(32)},
            "repeat": {"transactions": (fresh, *earlier[-1:])},
            "double": {"transactions": (fresh, fresh)},
            "refused": {"transactions": (oracle.REFUSED + fresh,)},
            "change": {"change": self._false_change(height)},
            "seal": {"handover": self._seal(max(1, height - 1), block.parent).signatures},
            "time": {"time": self._chain.parent_time(height)},
        }
        return self.signed(replace(block, **changes.get(flaw, {})), forged=flaw in ("signature", "forgery"))

    def propose(self, victim):
        """Give it one of the twins, or a block with a flaw."""
        if not self.active or victim.machine is None:
            return
        liar, twins = self._rng.choice(self._keys), self.twins(victim.machine.height)
        if twins and self._rng.random() < 0.8:
            block = self._blocks[twins[victim.key in self.favoured]]
        else:
            block = self._blocks[self.invalid(liar, victim)]
        self.say(liar, victim, Proposal(block, relay=block.proposer != liar))
        self._lies[victim.machine.committee.terms.rule].greet(liar, victim)

    def meddle(self, victim):
        """Say something false that nobody asked for."""
        rng, height = self._rng, victim.machine.height
        liar, hash = rng.choice(self._keys), rng.choice([*self.twins(height), rng.randbytes(32)])
        match rng.randrange(9):
            case 0 | 1:
                for one in self._keys:
                    self.say(one, victim, messages.Finals(height, (hash,), height + rng.choice([0, 99])))
            case 2:
                self.say(liar, victim, messages.Tip(rng.choice([0, height, 2**40]), rng.random() < 0.5))
            case 3:
                rng.choice(list(self._lies.values())).meddle(liar, victim, height + rng.randrange(3), hash)
            case 4 if hash in self._blocks:
                self.say(liar, victim, Blocks((self._blocks[hash],), Anchor(self._seal(height, hash))))
            case 5:
                self.say(liar, victim, messages.Notice(height, hash))
                self._world.network.post(victim, Arriving(liar), rng.randrange(100 * MS))
            case 6:
                self.say(liar, victim, self._false_change(height))
            case 7:
                earlier = [data for one in self._chain.blocks[-2:] for data in one.transactions]
                contested = [oracle.CONTESTED] * self._world.plan.differing
                self.say(liar, victim, messages.Transactions((oracle.REFUSED, *earlier, *contested)))
            case 8:
                self.say(liar, victim, messages.Nudge(height))
