"""Holes in an archive, and peers whose history differs, among whole machines."""

import pytest
from msgspec.structs import replace

from snowray.protocol.agreement.rules import RuleMessage
from snowray.protocol.blocks import histories
from snowray.protocol.chain.digests import pruned
from snowray.protocol.host import LinkUp, Received, SubmitChange
from snowray.protocol.wire.messages import Blocks, Fetch, Finals, Tip
from snowray.protocol.wire.revisions import FIRST_REVISION, revision_of
from tests.protocol.calm import CHAIN, SLOT, Net, change, committee
from tests.protocol.memory import MemoryArchive, MemoryStorage


@pytest.fixture(params=["ray-async", "ray-bft"])
def rule(request):
    return request.param


def grow(net, heights, label=b""):
    for _ in range(heights):
        net.land(0, label + b"%d" % net[0].tip)


def strip(storage, heights):
    for height in heights:
        final = storage.final[height - 1]
        storage.final[height - 1] = final._replace(hashed=final.hashed._replace(block=pruned(final.hashed)))


def copy_of(storage, height=None):
    other = MemoryStorage(CHAIN)
    other.final = storage.final[:height]
    other.places = {id: place for id, place in storage.places.items() if place[0] <= len(other.final)}
    return other


def keeper(net, number, storage, **options):
    archive = MemoryArchive(storage)
    net.start(number, storage, archive=archive, **options)
    return archive


def fetches(net, number):
    return [one for sender, _, one in net.sent if sender == net[number].key and isinstance(one, Fetch)]


def test_holes_are_filled_as_far_as_any_peer_can_and_later_from_one_that_returns(rule):
    net = Net(committee([1] * 5, rule=rule))
    away = net.stop(4)
    grow(net, 40)
    whole = net.stop(3)
    for number, kept_from in enumerate((38, 17, 30)):
        net[number].storage.pruned_below = kept_from
    archive = keeper(net, 4, away)
    net.run(20 * SLOT)
    assert (net[4].tip, archive.holes(1, 99)) == (40, list(range(1, 17)))

    net.run(200 * SLOT)
    net.sent.clear()
    net.run(120 * SLOT)
    assert 0 < len(fetches(net, 4)) < 40
    assert {revision_of(one) for one in fetches(net, 4)} == {FIRST_REVISION}
    net.start(3, whole)
    assert net.run(SLOT, lambda: not archive.missing) < SLOT
    assert all(away.block(height) == whole.block(height) for height in range(1, 41))


def test_a_follower_puts_an_archive_together_from_peers_that_have_holes_of_their_own(rule):
    net = Net(committee([1, 1], rule=rule))
    grow(net, 30)
    storage = copy_of(net[0].storage)
    strip(storage, range(1, 31))
    strip(net[0].storage, [*range(1, 12), *range(14, 31)])
    strip(net[1].storage, [12, 13])
    archive = keeper(net, 9, storage)
    assert net.run(600 * SLOT, lambda: not archive.missing) < 600 * SLOT


def test_a_lost_block_is_not_served_and_comes_back_even_from_peers_that_prune(rule):
    net = Net(committee([1] * 5, rule=rule))
    grow(net, 6)
    storage = net.stop(4)
    storage.lost = {2, 5}
    for node in net.nodes.values():
        node.storage.pruned_below = 4
    net.drops = lambda sender, receiver, message: isinstance(message, Fetch)
    archive = keeper(net, 4, storage)
    net[4].give(Received(net[0].key, Fetch(1, storage.hashes(1, 1)[0], 6)))
    assert [one.blocks for *_, one in net.sent if isinstance(one, Blocks)][-1] == (storage.block(1),)
    assert net.land(4, b"it goes on meanwhile") < SLOT
    net.drops = lambda *_: False
    net.run(10 * SLOT)
    assert (storage.lost, archive.holes(1, 99)) == (set(), [2])
    assert storage.block(5) == net[0].storage.block(5)


@pytest.mark.parametrize(
    "forge",
    [
        lambda block, _: replace(block, transactions=(b"forged",)),
        lambda block, _: replace(block, signature=bytes(64)),
        lambda block, ids: replace(block, transactions=(b"forged",), pruned_ids=ids),
        lambda block, ids: replace(block, transactions=(), pruned_ids=ids),
    ],
)
def test_a_false_copy_fills_no_hole(forge):
    net = Net(committee([1]))
    grow(net, 3)
    true, storage = net[0].storage.block(2), copy_of(net[0].storage)
    strip(storage, [2])
    net.drops = lambda sender, receiver, message: isinstance(message, Blocks)
    archive = keeper(net, 9, storage)
    net.run(2 * SLOT)
    net[9].give(Received(net[0].key, Blocks((forge(true, storage.block(2).pruned_ids),))))
    assert archive.missing == 1
    net.drops = lambda *_: False
    net.run(5 * SLOT)
    assert storage.block(2) == true


def differing(node):
    return node.machine.vitals(node.net.time).differing


@pytest.mark.parametrize(("own", "theirs"), [(20, 20), (20, 9), (9, 20)])
def test_both_sides_of_a_rollback_find_the_first_height_that_differs(rule, monkeypatch, own, theirs):
    monkeypatch.setattr(histories, "MAX_RUN", 2)
    monkeypatch.setattr("snowray.protocol.context.MAX_RUN", 2)
    net = Net(committee([1] * 5, rule=rule), comparing=True)
    grow(net, own)
    net.run(6 * SLOT)
    assert not any(map(differing, net.nodes.values()))
    stores = [net.stop(number) for number in range(5)]
    for number in range(4):
        net.start(number, copy_of(stores[number], 6), comparing=True)
    grow(net, theirs - 6, b"another ")
    odd = net.start(4, stores[4], comparing=True)
    net.run(SLOT)
    assert differing(odd) == {net[number].key: 7 for number in range(4)}
    assert differing(net[0]) == {odd.key: 7}
    ours, others = odd.machine.vitals(net.time), net[0].machine.vitals(net.time)
    assert (ours.forked, round(ours.linked_stake, 2)) == (True, 0.2)
    assert (others.forked, round(others.linked_stake, 2)) == (False, 0.8)
    net.stop(4)
    assert not differing(net[0])


def test_histories_that_part_after_the_link_is_made_are_noticed(rule):
    net = Net(committee([1] * 5, rule=rule), comparing=True)
    grow(net, 5)
    stores = [net.stop(number) for number in range(4)]
    net.drops = lambda sender, receiver, message: isinstance(message, Blocks)
    for number in range(4):
        net.start(number, copy_of(stores[number], 3), comparing=True)
    net.run(SLOT)
    assert not differing(net[4])
    net[0].submit(b"another")
    net.run(20 * SLOT)
    assert set(differing(net[4]).values()) == {4}


@pytest.mark.parametrize("max_faulty", [None, 0.05])
def test_one_liar_only_takes_itself_out(rule, max_faulty):
    net = Net(committee([1] * 5, rule=rule, max_faulty=max_faulty))
    grow(net, 3)
    node, liar = net.start(0, net.stop(0), peers=[1, 2, 3], comparing=True), net[4]
    node.linked.add(liar.key)
    net.drops = lambda sender, receiver, message: liar.key in (sender, receiver)
    node.give(LinkUp(liar.key), Received(liar.key, Tip(3)))
    for height in (3, 1):
        node.give(Received(liar.key, Finals(height, (bytes(32),), 3)))
    vitals = node.machine.vitals(net.time)
    assert (vitals.differing, vitals.forked, vitals.enough_stake) == ({liar.key: 1}, False, True)


@pytest.mark.parametrize("peers", [[0], range(5)])
def test_an_idle_node_that_cannot_take_a_final_block_says_why(rule, monkeypatch, peers):
    net = Net(committee([1] * 5, rule=rule))
    grow(net, 1)
    node = net.start(9, peers=peers)
    monkeypatch.setattr(node.machine._chain, "problem", lambda hashed: "a fault")
    net.run(15 * SLOT)
    vitals = node.machine.vitals(net.time)
    assert (vitals.behind, vitals.waited > 10 * SLOT) == (True, True)
    assert vitals.objection.endswith("fails a check on this node: a fault")


def test_those_who_back_a_stuck_block_know_who_refuses_it(rule):
    net = Net(committee([1] * 5, rule=rule))
    strict = [number for number in range(5) if number != net.first_proposer()][:2]
    for number in strict:
        net.start(number, net.stop(number), validity=lambda transactions: {0: "no"})
    proposer = net[net.first_proposer()]
    proposer.submit(b"poison")
    net.run(SLOT, lambda: len(proposer.machine.refusers()) == 2)
    assert set(proposer.machine.refusers()) == {net[number].key for number in strict}


def test_a_restored_follower_follows_and_recovers_only_if_its_key_gets_a_seat(rule):
    net = Net(committee([1] * 5, rule=rule))
    grow(net, 2)
    node = net.start(9, MemoryStorage(CHAIN, recovering=True), peers=[0])
    assert net.land(9, b"through the follower") < 5 * SLOT
    assert node.machine.vitals(net.time).role == "follower"

    terms = net.genesis.terms.as_stated() if rule == "ray-bft" else None
    net[0].give(SubmitChange(change(0, dict.fromkeys([*range(5), 9], 1), range(5), terms)))
    net.run(10 * SLOT)
    assert (node.machine.committee.number, node.machine.vitals(net.time).role) == (1, "recovering")
    net.sent.clear()
    net.land(0, b"it may have voted here before")
    assert not any(sender == node.key and isinstance(one, RuleMessage) for sender, _, one in net.sent)
    node = net.start(9, net.stop(9))
    net.run(5 * SLOT)
    assert node.machine.vitals(net.time).role == "validator"
