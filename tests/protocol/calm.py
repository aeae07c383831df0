"""Machines joined in memory by links with a fixed delay, for scripted tests. Messages cross the codec."""

import heapq
import random
from fractions import Fraction
from hashlib import sha256
from itertools import count

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import change_text, transaction_ids
from snowray.protocol.chain.signing import Crypto
from snowray.protocol.chain.terms import Terms
from snowray.protocol.host import UNJUDGED, Judged, LinkDown, LinkUp, Received, Refusal, Submit, carry_out
from snowray.protocol.machine import Machine
from snowray.protocol.wire.codec import decode
from snowray.protocol.wire.messages import Change, Member, Signature, encode
from tests.protocol.memory import MemoryStorage

CHAIN = sha256(b"a chain").digest()
SLOT = 1_000_000
DELAY = 1_000


def crypto(number):
    return Crypto(Ed25519PrivateKey.from_private_bytes(sha256(b"%d" % number).digest()))


def committee(stakes, *, sampling=False, legacy=False, max_faulty=None, rule="ray-async", slot=SLOT):
    if max_faulty is None:
        max_faulty = Fraction(1, 3) if rule == "ray-bft" else 0.2
    members = [Member.of(crypto(number).key, stake) for number, stake in enumerate(stakes)]
    return Committee(Terms(CHAIN, max_faulty, 128, sampling, slot, legacy, rule), 0, members)


def change(replaces, stakes, signers, terms=None):
    """`stakes` is by the validators' numbers."""
    members = tuple(Member.of(crypto(number).key, stake) for number, stake in stakes.items())
    text = change_text(Change(CHAIN, replaces, members, (), terms))
    approvals = tuple(Signature(one.key, one.sign(text)) for one in map(crypto, signers))
    return Change(CHAIN, replaces, members, approvals, terms)


class Node:
    def __init__(self, net, number, storage, *, validity=None, judging_time=0, **options):
        """`validity` gives the refusals among some transactions, by index, after `judging_time`."""
        self.validity, self.judging_time = validity, judging_time
        options["judging"] = validity is not None
        self.net, self.storage, self.key = net, storage, crypto(number).key
        self.linked, self.refused, self.wake_at = set(), [], None
        bits = random.Random(net.random.random()).getrandbits
        self.machine = Machine(net.genesis, crypto(number), storage, bits, net.time, wall_offset=0, **options)
        self.save = storage.save

    @property
    def tip(self):
        return self.storage.tip()[0]

    def now(self):
        return self.net.time

    def give(self, *events):
        carry_out(self.machine, self, events)

    def submit(self, *transactions):
        event = Submit(dict(zip(transaction_ids(transactions), transactions, strict=True)))
        if self.validity and (refusals := self.validity(transactions)):
            reason = refusals[min(refusals)]
            self.refused.append(Refusal(event, reason, full=reason == UNJUDGED))
        else:
            self.give(event)

    def has(self, transaction):
        return sha256(transaction).digest() in self.storage.places

    def send(self, sends):
        for peers, message in sends:
            assert self.linked.issuperset(peers)
            for peer in peers:
                self.net.sent.append((self.key, peer, message))
                if not self.net.drops(self.key, peer, message):
                    self.net.at(self.net.time + DELAY, self.net.by_key[peer], self.key, encode(message))

    def apply(self, output):
        self.refused += output.refused
        for inquiry in output.inquiries:
            verdict = Judged(inquiry, self.validity(inquiry.transactions))
            self.net.at(self.net.time + self.judging_time, self, None, verdict)

    def wake(self, at):
        if at != self.wake_at:
            self.wake_at = at
            self.net.at(at, self, None, None)


class Net:
    def __init__(self, genesis, *, seed=0, **options):
        self.genesis, self.random = genesis, random.Random(seed)
        self.time, self.sent, self.nodes, self.by_key = 0, [], {}, {}
        self.drops = lambda sender, receiver, message: False
        self._queue, self._order = [], count()
        for number in range(len(genesis.keys)):
            self.start(number, **options)
        self.run(10 * DELAY)
        self.sent.clear()

    def __getitem__(self, number):
        return self.nodes[number]

    def start(self, number, storage=None, *, peers=None, **options):
        others = [self.nodes[peer] for peer in (self.nodes if peers is None else peers)]
        node = Node(self, number, storage or MemoryStorage(CHAIN), **options)
        self.nodes[number] = self.by_key[node.key] = node
        node.give()
        for other in others:
            node.linked.add(other.key)
            other.linked.add(node.key)
            node.give(LinkUp(other.key))
            other.give(LinkUp(node.key))
        return node

    def stop(self, number):
        node = self.nodes.pop(number)
        del self.by_key[node.key]
        for other in self.nodes.values():
            if node.key in other.linked:
                other.linked.remove(node.key)
                other.give(LinkDown(node.key))
        return node.storage

    def at(self, time, node, sender, data):
        heapq.heappush(self._queue, (time, next(self._order), node, sender, data))

    def run(self, duration, until=lambda: False):
        """Returns the time that it took."""
        began = self.time
        while self._queue and self._queue[0][0] <= began + duration and not until():
            self.time, _, node, sender, data = heapq.heappop(self._queue)
            if self.by_key.get(node.key) is not node:
                continue
            if sender in node.linked:
                node.give(Received(sender, decode(data)))
            elif isinstance(data, Judged):
                node.give(data)
            elif sender is None and node.wake_at == self.time:
                node.give()
        if not until():
            self.time = began + duration
        return self.time - began

    def land(self, number, transaction, within=20 * SLOT):
        """The time until every running node has it final."""
        self[number].submit(transaction)
        took = self.run(within, lambda: all(node.has(transaction) for node in self.nodes.values()))
        assert took < within, f"{transaction[:20]} is not final everywhere"
        return took

    def first_proposer(self):
        machine = next(iter(self.nodes.values())).machine
        key = machine.committee.proposers(machine.height)[0]
        return next(number for number in count() if crypto(number).key == key)
