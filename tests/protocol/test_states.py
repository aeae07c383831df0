"""State seals, and noticing divergence."""

import pytest

from snowray.app.interface import Result
from snowray.protocol.chain import merkle
from snowray.protocol.chain.outcomes import leads_to_seal, result_leaf, results_root, state_anchor, state_text
from snowray.protocol.chain.signing import signed_stake, verify
from snowray.protocol.host import Received, SubmitChange, WantBlock
from snowray.protocol.wire.states import Claim, StateSeal
from tests.protocol.calm import CHAIN, SLOT, change, committee
from tests.protocol.executing import Net

RULES = pytest.mark.parametrize("rule", ["ray-bft", "ray-async"])


def grown(rule, count=5, heights=9, **options):
    net = Net(committee([1] * count, rule=rule), **options)
    for height in range(heights):
        net.land(height % count, b"%d" % height)
    return net


def divergences(net):
    return [node.states.comparer.divergence for node in net.nodes.values()]


def is_proof(node):
    seal, signers = node.states.seal, node.machine.committee
    stake = signed_stake(signers, seal.signatures, state_text(CHAIN, seal), verify)
    return (seal.height, seal.set_number) == (node.tip, signers.number) and stake > signers.thresholds.proof


def test_the_root_of_equal_results_is_the_plain_one():
    for count in range(70):
        assert results_root([Result(3, b"x")] * count) == merkle.root([result_leaf(Result(3, b"x"))] * count)


@RULES
def test_an_idle_chain_seals_its_state_with_no_extra_block(rule):
    net = grown(rule)
    net.run(2 * SLOT)
    assert all(map(is_proof, net.nodes.values()))
    assert net[0].tip == 9
    assert divergences(net) == [None] * 5


@RULES
def test_a_later_set_proves_an_earlier_outcome(rule):
    net = grown(rule, 4, 3)
    for number in range(4, 8):
        net.start(number)
    terms = net.genesis.terms.as_stated() if net.genesis.terms.stated else None
    net[0].give(SubmitChange(change(0, dict.fromkeys(range(4, 8), 1), range(4), terms)))
    net.run(
        20 * SLOT,
        lambda: all(one.machine.committee.number and not one.machine.previous for one in net.nodes.values()),
    )
    for number in range(4):
        net.stop(number)
    net.run(3 * SLOT)
    assert net[4].states.seal.set_number == 1
    assert is_proof(net[4])
    assert leads_to_seal(state_anchor(net[4].outcomes, net[4].states.seal, 2))


def test_applications_that_lag_hold_up_no_block_and_sign_when_they_are_ready():
    net = Net(committee([1] * 4, rule="ray-bft"))
    net.paused = {1, 2}
    net.land(0, b"a")
    net.run(3 * SLOT)
    assert net[0].states.seal is None
    net.paused = set()
    net.run(SLOT // 10)
    assert is_proof(net[0])


@RULES
@pytest.mark.parametrize("wrong_at", [1, 4, 9])
def test_one_that_differs_finds_the_height_signs_nothing_and_votes_on(rule, wrong_at):
    net = grown(rule, wrong={2: [wrong_at]})
    net.run(SLOT + SLOT // 10)
    assert divergences(net) == [None, None, (wrong_at, True), None, None]
    net.sent.clear()
    net.stop(4)
    net.land(2, b"needs its vote")
    net.run(3 * SLOT)
    assert not [1 for sender, _, said in net.sent if sender == net[2].key and isinstance(said, StateSeal)]


@RULES
def test_both_halves_of_a_split_learn_of_it(rule):
    net = grown(rule, wrong={0: [3], 1: [3]})
    net.run(2 * SLOT)
    assert divergences(net) == [(3, True)] * 5


def test_states_that_all_differ_are_noticed_though_no_two_agree():
    net = grown("ray-bft", 4, wrong={number: [6, b"%d" % number] for number in range(4)})
    net.run(2 * SLOT)
    assert divergences(net) == [(6, True)] * 4


def test_it_ends_when_the_others_have_been_mended():
    net = grown("ray-bft", wrong={0: [3], 1: [3]})
    net.run(2 * SLOT)
    net._wrong.clear()
    net.start(0, net.stop(0))
    net.start(1, net.stop(1))
    net.run(5 * SLOT)
    assert divergences(net) == [None] * 5
    assert all(map(is_proof, net.nodes.values()))


def test_exactly_max_faulty_cannot_make_a_node_think_that_it_differs():
    net = grown("ray-bft", 6, 3)
    for liar in (4, 5):
        key = net[liar].key
        net.stop(liar)
        net[0].give(Received(key, Claim(2, bytes(32))))
    assert divergences(net)[0] is None
    net[0].give(Received(net[3].key, Claim(2, bytes(32))))
    assert divergences(net)[0] is not None


@RULES
def test_a_follower_with_one_link_gets_seals_and_learns_if_it_differs(rule):
    net = grown(rule, wrong={6: [5]})
    net.start(5, peers=[0])
    net.start(6, peers=[0])
    net.run(6 * SLOT)
    assert is_proof(net[5])
    assert divergences(net) == [None] * 6 + [(5, True)]


@RULES
def test_a_block_is_made_when_the_opening_state_needs_a_seal(rule):
    net = Net(committee([1] * 4, rule=rule))
    net[1].give(WantBlock())
    net.run(3 * SLOT)
    assert net[1].tip == 1
    assert is_proof(net[1])
