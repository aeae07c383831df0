"""Whole machines under a genesis that continues another chain."""

from dataclasses import replace
from hashlib import sha256

import pytest
from msgspec.structs import replace as edited

from snowray.protocol.chain import merkle
from snowray.protocol.chain.committee import Ancestor, Committee
from snowray.protocol.chain.digests import change_text, final_text
from snowray.protocol.chain.lineage import Lineage
from snowray.protocol.host import Received, SubmitChange
from snowray.protocol.storage import Save
from snowray.protocol.wire.messages import Anchor, Blocks, Change, Finals, Member, Seal, Signature
from tests.protocol.calm import CHAIN, SLOT, Net, change, committee, crypto
from tests.protocol.memory import MemoryStorage

pytestmark = pytest.mark.parametrize("rule", ["ray-async", "ray-bft"])


def refounded(old, storage, numbers):
    """The genesis that continues all of this store, with a set of these validators."""
    hashes, changes = storage.hashes(1, 1000), storage.changes()
    ancestor = Ancestor(old, len(hashes), hashes[-1], merkle.root(hashes))
    terms = replace(old.terms, chain=sha256(old.terms.chain).digest())
    members = [Member.of(crypto(number).key, 1) for number in numbers]
    return Committee(terms, Lineage(old).set_number(changes, len(hashes) + 1) + 1, members, ancestor)


def inherited(storage, height=None, **options):
    copy = MemoryStorage(CHAIN, **options)
    copy.save(Save(storage.final[:height]))
    return copy


def network(genesis, storages):
    net = Net(genesis.ancestor.genesis)
    for number in list(net.nodes):
        net.stop(number)
    net.genesis = genesis
    for number, storage in storages.items():
        net.start(number, storage)
    return net


def history(rule, *transactions):
    """Its second block changes the set, and so does its last."""
    net = Net(committee([1] * 5, rule=rule))
    terms = net.genesis.terms.as_stated() if net.genesis.terms.stated else None

    def change_set(number):
        net[0].give(SubmitChange(change(number, dict.fromkeys(range(5), 2 + number), range(5), terms)))
        net.run(20 * SLOT, lambda: all(one.machine.committee.number > number for one in net.nodes.values()))

    net.land(0, transactions[0])
    change_set(0)
    for transaction in transactions[1:]:
        net.land(0, transaction)
    change_set(1)
    return net, inherited(net[0].storage, net[0].storage.changes()[-1])


def test_two_survivors_of_five_go_on_and_nothing_lands_twice(rule):
    old, best = history(rule, b"a", b"b", b"c")
    for number in (2, 3, 4):
        old.stop(number)
    old[0].submit(b"d")
    old.run(10 * SLOT)
    assert not old[0].has(b"d")

    height = best.tip()[0]
    net = network(refounded(old.genesis, best, [0, 1]), {0: inherited(best), 1: inherited(best, 1)})
    net[1].submit(b"b")
    net.land(1, b"d")
    net[0].submit(b"a")
    net.land(0, b"e")
    for node in net.nodes.values():
        assert node.storage.final[:height] == best.final
        assert node.machine.committee.number == 3
        later = [one for final in node.storage.final[height:] for one in final.hashed.block.transactions]
        assert later == [b"d", b"e"]


def test_a_chain_refounded_twice_gives_a_newcomer_all_of_its_history(rule):
    old, best = history(rule, b"a", b"b")
    first = network(refounded(old.genesis, best, [0]), {0: inherited(best)})
    first.land(0, b"c")
    members, terms = (Member.of(crypto(0).key, 7),), first.genesis.terms
    again = Change(terms.chain, 3, members, (), terms.as_stated())
    approval = Signature(crypto(0).key, crypto(0).sign(change_text(again)))
    first[0].give(SubmitChange(edited(again, approvals=(approval,))))
    first.run(5 * SLOT)
    first.land(0, b"d")
    best = first[0].storage

    net = network(refounded(first.genesis, best, [0, 7]), {0: inherited(best), 7: MemoryStorage(CHAIN)})
    net.land(7, b"e")
    net.start(8, peers=[7])
    net.start(0, net.stop(0))
    net.land(0, b"f")
    assert net[8].storage.final == net[7].storage.final == net[0].storage.final
    assert all(map(net[8].has, (b"a", b"b", b"c", b"d", b"e")))
    assert [net[number].machine.committee.number for number in (0, 7, 8)] == [5, 5, 5]


def test_a_newcomer_takes_inherited_blocks_that_are_pruned(rule):
    old, best = history(rule, b"a", b"b")
    best.pruned_below = 4
    net = network(refounded(old.genesis, best, [0, 7]), {0: best, 7: MemoryStorage(CHAIN)})
    net.land(7, b"c")
    assert net[7].has(b"a")
    assert net[7].storage.block(1).pruned_ids


def test_no_set_can_give_a_newcomer_another_past(rule):
    (old, best), (_, other) = history(rule, b"a", b"b"), history(rule, b"x", b"y")
    genesis = refounded(old.genesis, best, range(5))
    net = network(genesis, {0: MemoryStorage(CHAIN)})
    node, false, true = net[0], other.final[0].hashed, best.final[0].hashed
    peers = [net.start(number).key for number in range(1, 5)]

    def seal(chain, number):
        text = final_text(chain, number, 1, false.hash)
        signatures = tuple(Signature(one.key, one.sign(text)) for one in map(crypto, range(5)))
        return Seal(number, 1, false.hash, signatures)

    def path(storage):
        return merkle.path(0, best.tip()[0], merkle.History(0, storage.subtrees).span)

    anchors = [None, Anchor(seal(CHAIN, 0)), Anchor(seal(genesis.terms.chain, genesis.number))]
    anchors += [Anchor(seal(CHAIN, 0), None, path(storage)) for storage in (best, other)]
    node.submit(b"work for the new set")
    node.give(*(Received(peer, Finals(1, (false.hash,), 9)) for peer in peers))
    node.give(*(Received(peers[0], Blocks((false.block,), anchor)) for anchor in anchors))
    forged = edited(true.block, signature=false.block.signature)
    node.give(Received(peers[0], Blocks((forged,), anchors[3])))
    net.run(10 * SLOT)
    assert [one.tip for one in net.nodes.values()] == [0] * 5

    node.give(Received(peers[0], Blocks((true.block,), anchors[3])))
    assert node.storage.final == best.final[:1]


def test_a_member_that_recovers_waits_until_two_heights_past_the_refounding(rule):
    old, best = history(rule, b"a", b"b")
    storages = {number: MemoryStorage(CHAIN, recovering=number == 0) for number in range(5)}
    net = network(refounded(old.genesis, best, range(5)), storages)
    net.run(2 * SLOT)
    assert net[0].machine.vitals(net.time).recovery_target == best.tip()[0] + 2
    net.start(8, inherited(best))
    net.run(30 * SLOT, lambda: not net[0].storage.recovering())
    assert not net[0].storage.recovering()
