"""`ray-bft` on whole machines: what it survives, and how long that takes."""

from fractions import Fraction

import pytest
from msgspec.structs import replace

from snowray.protocol.agreement.ray_bft.messages import Answer
from snowray.protocol.host import ClockSet, SubmitChange
from snowray.protocol.wire.messages import Proposal
from tests.protocol.calm import CHAIN, DELAY, SLOT, Net, change, committee
from tests.protocol.memory import MemoryStorage

TURN = 250_000


def network(count, **terms):
    net = Net(committee([1] * count, rule="ray-bft", **terms))
    net.land(0, b"everyone has restarted, so this one takes view 1")
    net.run(10 * DELAY)
    net.sent.clear()
    return net


def views(net):
    return max(node.machine.vitals(net.time).view_changes for node in net.nodes.values())


def test_a_healthy_height_takes_three_delays_and_two_votes_to_each_peer():
    net = network(7)
    assert net.land(net.first_proposer(), b"one") == 3 * DELAY
    assert sum(isinstance(message, Answer) for _, _, message in net.sent) == 2 * 7 * 6
    assert views(net) == 1


@pytest.mark.parametrize(
    ("count", "down", "max_faulty"), [(1, 0, None), (4, 1, None), (7, 2, None), (3, 1, 0)]
)
def test_it_goes_on_at_the_limit_and_stops_past_it(count, down, max_faulty):
    net = network(count, max_faulty=max_faulty)
    for number in range(down):
        net.stop(number)
    assert max(net.land(count - 1, b"%d" % number) for number in range(10)) <= 4 * DELAY
    if down:
        disk, tip = net.stop(down), net[count - 1].tip
        net[count - 1].submit(b"waits")
        net.run(20 * SLOT)
        assert (net[count - 1].tip, net[count - 1].machine.vitals(net.time).moves) == (tip, False)
        net.start(down, disk)
        assert net.land(down, b"waits") < SLOT


def test_a_frozen_proposer_costs_one_turn_once_and_has_its_turns_back_when_it_thaws():
    net = network(4)
    frozen = net.first_proposer()
    node, key, other = net.nodes.pop(frozen), net.by_key[net.genesis.keys[frozen]].key, (frozen + 1) % 4
    net.drops = lambda sender, receiver, message: key in (sender, receiver)
    first, *rest = [net.land(other, b"%d" % number) for number in range(30)]
    assert first < 2 * TURN + 10 * DELAY
    assert max(rest) <= 4 * DELAY
    net.nodes[frozen], net.drops = node, lambda *_: False
    tip = net[other].tip
    for number in range(30, 60):
        net.land(other, b"%d" % number)
    assert key in {net[other].storage.block(height).proposer for height in range(tip + 1, net[other].tip)}


@pytest.mark.parametrize("ranks", [(1,), (3,), (2, 3), (1, 2, 3)])
def test_a_frozen_proposer_costs_less_than_a_short_slot_whoever_knows_of_the_work(ranks):
    slot = 2 * TURN
    net = network(4, slot=slot)
    before, genesis, tip = views(net), net.genesis, net[0].tip
    order = [genesis.places[genesis.proposers(tip + 1)[rank]] for rank in range(4)]
    frozen = net.nodes.pop(order[0]).key
    net.drops = lambda sender, receiver, message: frozen in (sender, receiver)
    for rank in ranks:
        net[order[rank]].submit(b"%d" % rank)
    assert net.run(SLOT, lambda: all(node.tip > tip for node in net.nodes.values())) < 0.8 * slot
    assert views(net) == before


def test_a_busy_chain_is_sealed_every_fourth_slot_and_soon_after_it_rests():
    net, seals = network(4), set()
    for number in range(8 * 10):
        net.run(SLOT // 10 - net.land(0, b"%d" % number))
        seals.add(net[0].storage.seal(0))
    assert len(seals - {None}) == 2
    net.run(2 * SLOT)
    assert all(node.machine.anchor(node.tip) for node in net.nodes.values())


def test_four_recover_a_lost_disk():
    net = network(4)
    net.stop(0)
    net.start(0, MemoryStorage(CHAIN, recovering=True))
    net.run(5 * SLOT)
    net.stop(1)
    net.land(0, b"the recovered validator is needed")


def test_three_of_four_restart_on_an_idle_chain():
    net = network(4)
    for number in range(3):
        net.start(number, net.stop(number))
    assert net.land(3, b"one") < TURN


def test_a_precommit_outlives_a_restart_and_binds_the_next_view():
    net = network(4)
    net.drops = lambda _, __, message: isinstance(message, Answer) and message.precommit is not None
    net[net.first_proposer()].submit(b"bound")
    net.run(10 * DELAY)
    height = net[0].tip + 1
    (block,) = {node.storage.undecided().hold.hash for node in net.nodes.values()}
    disks = {number: net.stop(number) for number in range(4)}
    net.drops = lambda *_: False
    for number in range(3):
        net.start(number, disks[number])
    net.land(0, b"later")
    assert net[0].storage.hashes(height, 1) == [block]


def test_a_chain_moves_to_ray_bft_and_back_with_no_pause():
    net = Net(committee([1] * 4))
    net.land(0, b"before")
    terms = replace(net.genesis.terms.as_stated(), rule="ray-bft", faulty_numerator=1, faulty_denominator=3)
    stakes = dict.fromkeys(range(4), 1)
    net[0].give(SubmitChange(change(0, stakes, range(3), replace(terms, block_transactions=2))))
    net.run(TURN)
    assert {node.machine.committee.terms.max_faulty for node in net.nodes.values()} == {Fraction(1, 3)}
    disk = net.stop(3)
    net[0].submit(b"a", b"b", b"c")
    assert net.land(0, b"c") < TURN
    blocks = [net[0].storage.block(height) for height in range(1, net[0].tip + 1)]
    assert [block.time is None for block in blocks] == [True, True, False, False, False]
    assert max(len(block.transactions) for block in blocks) == 2

    net[0].give(SubmitChange(change(1, stakes, range(3))))
    assert "does not state" in net[0].refused[0].reason
    net.start(3, disk)
    net[0].give(SubmitChange(change(1, stakes, range(3), net.genesis.terms.as_stated())))
    net.run(SLOT)
    net.land(0, b"after")
    assert net[3].storage.block(net[3].tip).time is None


def test_a_block_from_a_clock_that_is_far_ahead_gets_no_prevote():
    net = network(4)
    early = net.first_proposer()
    net[early].give(ClockSet(3600 * 10**6))
    net.land(early, b"one")
    times = [net[0].storage.block(height).time for height in range(1, net[0].tip + 1)]
    assert times == sorted(set(times))
    assert times[-1] <= net.time // 1000


def test_a_slow_verdict_delays_only_the_votes_that_need_it():
    net = network(4)
    slow = (net.first_proposer() + 1) % 4
    net.start(slow, net.stop(slow), validity=lambda transactions: {}, judging_time=100 * SLOT)
    assert net.land(net.first_proposer(), b"one") < 10 * DELAY


def test_two_that_refuse_a_block_say_so():
    net = network(4)
    lax = net.first_proposer()
    strict = [(lax + 1) % 4, (lax + 2) % 4]
    for number in strict:
        net.start(number, net.stop(number), validity=lambda _: {0: "poison"})
    net.drops = lambda _, __, message: not isinstance(message, Proposal)
    net[lax].submit(b"one")
    net.run(SLOT // 2)
    assert net[strict[0]].machine.vitals(net.time).objection.endswith(": poison")


def test_a_large_set_follows_only_part_of_the_stake():
    net = Net(committee([50] * 10 + [1] * 125, rule="ray-bft"), first_start=True)
    net.sent.clear()
    assert net.land(net.first_proposer(), b"one") == 3 * DELAY
    assert sum(isinstance(message, Answer) for _, _, message in net.sent) < 1.5 * 135**2
