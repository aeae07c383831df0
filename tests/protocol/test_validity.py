"""What becomes of a transaction on which the validators' applications disagree."""

from itertools import combinations

import pytest

from snowray.protocol.agreement.ray_async.messages import Reply, Stance
from snowray.protocol.chain.digests import transaction_ids
from snowray.protocol.host import UNJUDGED, Received
from snowray.protocol.wire.messages import Refused
from tests.protocol.calm import SLOT, Net, committee


def refusing(reason):
    return lambda transactions: {place: reason for place, one in enumerate(transactions) if one == b"poison"}


def network(strict, reason="no"):
    net = Net(committee([1] * 5))
    for number in strict:
        net.start(number, net.stop(number), validity=refusing(reason))
    net.run(SLOT)
    return net


def is_at_rest(net):
    return not any(node.machine.pool or node.machine.vitals(net.time).waited for node in net.nodes.values())


@pytest.mark.parametrize("strict", [some for count in (2, 3, 4) for some in combinations(range(5), count)])
def test_a_transaction_that_a_quarter_refuses_is_dropped_and_its_companions_land(strict):
    net = network(strict)
    lax = min(set(range(5)).difference(strict))
    net[lax].submit(b"poison", b"companion")
    net.run(30 * SLOT)
    assert all(node.has(b"companion") and not node.has(b"poison") for node in net.nodes.values())
    assert is_at_rest(net)
    assert net[lax].tip < 5
    assert net.land(lax, b"next") < SLOT // 10


def test_one_that_refuses_and_one_that_is_down_do_not_stall_the_chain():
    net = network([3])
    net.stop(4)
    net[0].submit(b"poison", b"companion")
    net.run(40 * SLOT)
    assert all(node.has(b"companion") for node in net.nodes.values())
    assert is_at_rest(net)


@pytest.mark.parametrize("peers", [None, [2]])
def test_a_follower_with_no_function_lets_go_of_what_the_validators_refuse(peers):
    net = network(range(5))
    net.start(9, peers=peers).submit(b"poison")
    net.run(10 * SLOT)
    assert is_at_rest(net)


def test_a_liar_and_a_guest_cannot_have_a_transaction_dropped():
    net = network([])
    guest = net.start(9)
    net.drops = lambda *_: True
    net[0].submit(b"wanted")
    refusal = Refused(tuple(transaction_ids([b"wanted"])))
    net[0].give(Received(net[1].key, refusal), Received(net[1].key, refusal), Received(guest.key, refusal))
    assert len(net[0].machine.pool) == 1
    net[0].give(Received(net[2].key, refusal))
    assert len(net[0].machine.pool) == 0


def test_what_could_not_be_judged_is_not_taken_and_not_dropped():
    net = network([1, 2, 3, 4], UNJUDGED)
    net[0].submit(b"poison")
    net.run(5 * SLOT)
    assert [len(node.machine.pool) for node in net.nodes.values()] == [1, 0, 0, 0, 0]
    net[1].submit(b"poison")
    assert net[1].refused[0].full


@pytest.mark.parametrize("down", [None, 4])
def test_the_chain_goes_on_after_a_hiccup_that_outlasts_every_turn_to_propose(down):
    """Each member proposes once at a height, so a block that failed must get another hearing."""
    net, hiccup = Net(committee([1] * 5)), False

    def validity(transactions):
        return dict.fromkeys(range(len(transactions)), UNJUDGED) if hiccup else {}

    for number in range(5):
        net.start(number, net.stop(number), validity=validity)
    if down is not None:
        net.stop(down)
    net.run(SLOT)
    for number, node in net.nodes.items():
        node.submit(b"from %d" % number)
    hiccup = True
    net.run(8 * SLOT)
    assert not any(node.tip for node in net.nodes.values())
    hiccup = False
    net.land(0, b"afterwards")


def test_a_member_that_refuses_a_block_joins_those_who_hold_it():
    net = Net(committee([1] * 5))
    proposer = net.first_proposer()
    slow, crashing = sorted(set(range(5)) - {proposer})[:2]
    refuse = refusing("the validity function took over 1 s")
    net.start(slow, net.stop(slow), validity=refuse)
    net.run(SLOT)
    net[proposer].submit(b"poison")
    holders = [node for number, node in net.nodes.items() if number not in (slow, crashing)]
    crashed = net[crashing].key
    net.drops = lambda sender, _, message: (
        sender == crashed and isinstance(message, Reply) and message.stance is not Stance.LEANING
    )
    net.run(SLOT, lambda: all(node.storage.undecided() and node.storage.undecided().hold for node in holders))
    net.stop(crashing)
    assert all(node.storage.undecided().hold and not node.tip for node in holders)
    net.land(proposer, b"afterwards")


def test_a_stricter_function_that_is_rolled_out_while_three_hold_a_block_halts_nothing():
    net = Net(committee([1] * 5))
    proposer = net.first_proposer()
    restarted = sorted(set(range(5)) - {proposer})[:2]
    keys = [net[number].key for number in restarted]
    holders = [node for node in net.nodes.values() if node.key not in keys]
    net.drops = lambda _, receiver, message: receiver in keys and isinstance(message, Reply)
    net[proposer].submit(b"poison")
    net.run(SLOT, lambda: all(node.storage.undecided() and node.storage.undecided().hold for node in holders))
    net.drops = lambda *_: False
    for number in restarted:
        net.start(number, net.stop(number), validity=refusing("no"))
    assert not any(node.tip for node in net.nodes.values())
    net.land(proposer, b"afterwards")
    assert all(node.has(b"poison") for node in net.nodes.values())
