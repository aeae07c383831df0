"""The faulty validators, as one mind that sees everything. They sign only with their own keys."""

from collections import Counter

from msgspec.structs import replace

from snowray.protocol.agreement.ray_async.guiding import guide_of
from snowray.protocol.agreement.ray_async.messages import Advice, Query, Reply
from snowray.protocol.host import Arriving
from snowray.protocol.wire import messages
from snowray.protocol.wire.messages import Anchor, Block, Blocks, Change, Proposal, Seal, Signature
from tests.protocol.faults import oracle
from tests.protocol.faults.plan import MS, SLOT
from tests.protocol.faults.stances import DOUBTING, FINAL, HOLDING, LEANING

TACTICS = ("silent", "flatter", "oppose", "sides", "tease", "tease", "two-faced", "random")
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
)


class Liars:
    def __init__(self, world):
        self.tactic = "silent"
        self.favoured = set()
        self._world = world
        self._keys = world.plan.liars
        self._rng = world.rng
        self._chain = world.observer.chain
        self._twins = {}
        self._blocks = {}
        """All that they have made, valid or not, by hash."""

    @property
    def active(self):
        return bool(self._keys) and self.tactic not in ("silent", HELPFUL)

    def _say(self, liar, victim, message):
        self._world.network.carry(liar, (victim.key,), message)

    def hear(self, liar, sender, message):
        if self.tactic == HELPFUL:
            self._help(liar, sender, message)
        elif self.tactic != "silent":
            self._deceive(liar, sender, message)

    def _help(self, liar, sender, message):
        chain = self._chain
        match message:
            case Query(height, poll, _) if height <= len(chain):
                self._say(liar, sender, Reply(height, poll, FINAL, chain.hashes[height - 1]))
            case Query(height, poll, _):
                if block := self._most_held(height):
                    self._say(liar, sender, Reply(height, poll, HOLDING, block, bytes(16), 10 * SLOT))
            case messages.HeightQuestion(token):
                self._say(liar, sender, messages.HeightAnswer(token, len(chain)))
            case messages.Tip(height):
                self._say(liar, sender, messages.Tip(height, following=False))

    def _most_held(self, number):
        """Among those who still vote. An honest validator would not side for ever with one that is gone."""
        seats, stake = self._chain.seats(number), Counter()
        for node in self._world.running():
            ballot = node.ballot
            if ballot.height == number and ballot.block is not None:
                stake[ballot.block] += seats.stakes[node.key] * (seats.total if ballot.record else 1)
        return max(stake, key=stake.get, default=None)

    def _deceive(self, liar, sender, message):
        rng = self._rng
        match message:
            case Query():
                self._answer(liar, sender, message)
                self._advise(liar, sender, message.height)
                if rng.random() < 0.1:
                    self.meddle(sender)
            case messages.Fetch():
                self._serve(liar, sender, message)
            case messages.HeightQuestion(token):
                self._say(liar, sender, messages.HeightAnswer(token, rng.choice([0, 0, 0, 2**40])))
            case messages.SealRequest(height) if height <= len(self._chain):
                self._say(liar, sender, self._seal(height, self._chain.hashes[height - 1]))
            case Proposal(block, True):
                # A relay passes on a copy with a false signature, other contents, or nothing.
                false = rng.choice([{"signature": bytes(64)}, {"transactions": (b"slipped in",)}])
                for victim in self._world.some():
                    self._say(liar, victim, Proposal(replace(block, **false), relay=True))

    def rivals(self, number, own):
        """Other valid blocks at that height."""
        named = self._world.observer.heights[number].named
        return [block for block in (*named, *self.twins(number)) if block != own]

    def block(self, hash):
        return self._blocks.get(hash)

    def _answer(self, liar, victim, query):
        rng, own = self._rng, query.block
        rivals = self.rivals(query.height, own)
        other = rivals[0] if rivals and rng.random() < 0.9 else rng.randbytes(32)
        match self.tactic:
            case "flatter":
                blocks = [own]
            case "oppose":
                blocks = [other]
            case "sides":
                blocks = self.twins(query.height)[victim.key in self.favoured :][:1]
            case "tease":
                blocks = [own if victim.key in self.favoured else other]
            case "two-faced":
                blocks = rng.sample([own, other], 2)
            case _:
                blocks = [rng.choice([own, other, *rivals]) for _ in range(rng.randrange(3))]
        for block in filter(None, blocks):
            stance = rng.choice([HOLDING, HOLDING, HOLDING, HOLDING, FINAL, LEANING, DOUBTING])
            hold = rng.choice([bytes(16), bytes(16), rng.randbytes(16), None]) if stance is HOLDING else None
            self._say(
                liar, victim, Reply(query.height, query.poll, stance, block, hold, rng.choice([0, 2**40]))
            )

    def _advise(self, liar, victim, height):
        """As the guide, it tells each validator something else. Now and then it only pretends to be."""
        slot, rng = victim.slot(), self._rng
        if victim.ballot.height == height and (
            guide_of(victim.ballot._committee, height, slot) == liar or rng.random() < 0.02
        ):
            block = rng.choice([*self.rivals(height, victim.ballot.block), rng.randbytes(32)])
            self._say(liar, victim, Advice(height, slot, block))

    def _serve(self, liar, victim, fetch):
        rng, height = self._rng, fetch.height
        if rng.random() < 0.2:
            self._say(liar, victim, messages.Missing(height, fetch.block, pruned=rng.random() < 0.5))
        elif fetch.block in self._blocks:
            self._say(liar, victim, Blocks((self._blocks[fetch.block],)))
        elif height <= len(self._chain) and rng.random() < 0.6:
            self._say(liar, victim, self._doctored(height))
        elif rng.random() < 0.5 and (twins := self.twins(height)):
            self._say(liar, victim, Blocks((self._blocks[twins[0]],), Anchor(self._seal(height, twins[0]))))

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
            self._twins[height] = [
                self._signed(self._draft(height, proposer, handover, b"twin %d of %d" % (twin, height)))
                for twin in range(2)
            ]
        return self._twins[height]

    def _handover(self, height):
        chain = self._chain
        if height == 1 or chain.seats(height) is chain.seats(height - 1):
            return ()
        seals = (node.disk.seal(chain.seats(height - 1).number) for node in self._world.nodes.values())
        return next((seal.signatures for seal in seals if seal and seal.height == height - 1), None)

    def _draft(self, height, proposer, handover, *transactions):
        history = oracle.merkle_root(self._chain.hashes[: height - 1])
        return Block(height, self._chain.parent(height), proposer, history, transactions, b"", None, handover)

    def _signed(self, block, *, forged=False):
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
        text = oracle.change_text(self._chain.id, seats.number, members)
        signers = [key for key in seats.stakes if key in self._keys or self._rng.random() < 0.5]
        approvals = (Signature(key, oracle.sign(key, text if key in self._keys else b"")) for key in signers)
        return Change(self._chain.id, seats.number, members, tuple(approvals))

    def _invalid(self, liar, victim):
        rng, height, fresh = self._rng, victim.ballot.height, self._rng.randbytes(8)
        block, flaw = self._draft(height, liar, self._handover(height) or (), fresh), rng.choice(_FLAWS)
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
        }
        return self._signed(replace(block, **changes.get(flaw, {})), forged=flaw in ("signature", "forgery"))

    def propose(self, victim):
        """Give it one of the twins, or a block with a flaw."""
        if not self.active or victim.machine is None:
            return
        liar, twins = self._rng.choice(self._keys), self.twins(victim.ballot.height)
        if twins and self._rng.random() < 0.8:
            block = self._blocks[twins[victim.key in self.favoured]]
        else:
            block = self._blocks[self._invalid(liar, victim)]
        self._say(liar, victim, Proposal(block, relay=block.proposer != liar))

    def meddle(self, victim):
        """Say something false that nobody asked for."""
        rng, height = self._rng, victim.ballot.height
        liar, hash = rng.choice(self._keys), rng.choice([*self.twins(height), rng.randbytes(32)])
        match rng.randrange(9):
            case 0 | 1:
                for one in self._keys:
                    self._say(one, victim, messages.Finals(height, (hash,), height + rng.choice([0, 99])))
            case 2:
                self._say(liar, victim, messages.Tip(rng.choice([0, height, 2**40]), rng.random() < 0.5))
            case 3:
                self._say(liar, victim, Query(height + rng.randrange(3), rng.randbytes(16), hash))
            case 4 if hash in self._blocks:
                self._say(liar, victim, Blocks((self._blocks[hash],), Anchor(self._seal(height, hash))))
            case 5:
                self._say(liar, victim, messages.Notice(height, hash))
                self._world.network.post(victim, Arriving(liar), rng.randrange(100 * MS))
            case 6:
                self._say(liar, victim, self._false_change(height))
            case 7:
                earlier = [data for one in self._chain.blocks[-2:] for data in one.transactions]
                self._say(liar, victim, messages.Transactions((oracle.REFUSED, *earlier)))
            case 8:
                self._say(liar, victim, messages.Nudge(height))
