"""Whole machines on a calm network: what each job costs, and that it is done."""

from collections import Counter

import pytest

from snowray.protocol.agreement.ray_async.messages import Query, Reply, Stance
from snowray.protocol.chain.signing import is_anchored, is_sealed, verify
from snowray.protocol.host import Received, SubmitChange, WantAnchor
from snowray.protocol.wire import messages
from tests.protocol.calm import CHAIN, DELAY, SLOT, Net, change, committee
from tests.protocol.memory import MemoryStorage


def five(**options):
    return Net(committee([1] * 5), **options)


def kinds(net):
    return Counter(type(message) for _, _, message in net.sent)


def test_a_block_takes_six_one_way_delays_and_no_timer():
    net = five()
    for height in range(5):
        assert net.land(net.first_proposer(), b"%d" % height) == 6 * DELAY


def test_one_validator_alone_finalizes():
    net = Net(committee([1]))
    assert net.land(0, b"alone") == 0


@pytest.mark.parametrize("stakes", [[1] * 12, [50, 20, 10, 5, 5, 3, 2, 2, 1, 1, 1]])
def test_a_sampling_chain_samples_and_finalizes(stakes):
    net = Net(committee(stakes, sampling=True), first_start=True)
    records = []
    net[0].apply = lambda output: records.extend(output.polls)
    for height in range(20):
        assert net.land(1, b"%d" % height) < SLOT // 10
    net.run(SLOT)
    assert records
    assert not any(record.census for record in records)


def test_a_restart_takes_only_censuses_at_its_first_height():
    net = Net(committee([1] * 12, sampling=True))
    records = []
    net[0].apply = lambda output: records.extend(output.polls)
    net.land(1, b"first")
    net.land(1, b"second")
    net.run(SLOT)
    assert [(record.height, record.census) for record in records] == [(1, True), (2, False)]


def test_a_proposer_with_no_link_is_skipped_at_once():
    net = five()
    net.stop(net.first_proposer())
    assert net.land(next(iter(net.nodes)), b"x") <= 7 * DELAY


def test_a_silent_proposer_is_waited_for_and_then_passed():
    net = five()
    silent = net.first_proposer()
    net.drops = lambda sender, receiver, message: sender == net[silent].key
    origin = net[(silent + 1) % 5]
    origin.submit(b"x")
    assert 100 * DELAY < net.run(10 * SLOT, lambda: origin.has(b"x")) < 2 * SLOT


def test_a_halted_chain_looks_halted_and_goes_on_when_the_stake_returns():
    net = five()
    net.land(0, b"before")
    net.run(SLOT)
    assert net[0].machine.vitals(net.time).heard_stake == 1
    cut = {net[3].key, net[4].key}
    net.drops = lambda sender, receiver, message: sender in cut or receiver in cut
    net[0].submit(b"during")
    net.run(4 * SLOT)
    seen = net[0].machine.vitals(net.time)
    assert (seen.moves, seen.draws, seen.heard_stake) == (False, None, pytest.approx(0.6))
    assert seen.estimate == pytest.approx(0.4)
    net.drops = lambda *_: False
    net.land(0, b"during")


def test_no_transaction_is_sent_to_a_peer_twice_however_long_it_waits():
    net = five()
    net.stop(3), net.stop(4)
    net[0].submit(b"one", b"two")
    net.run(SLOT)
    net[0].submit(b"three")
    net.run(20 * SLOT)
    copies = Counter(
        (receiver, transaction)
        for _, receiver, message in net.sent
        if isinstance(message, messages.Transactions)
        for transaction in message.transactions
    )
    assert set(copies.values()) == {1}


def test_a_lost_transaction_is_offered_again():
    net = Net(committee([1] + [1000] * 5))
    net.drops = lambda sender, receiver, message: isinstance(
        message, messages.Transactions | messages.Proposal
    )
    net[0].submit(b"x")
    net.run(SLOT // 2)
    net.drops = lambda *_: False
    net.land(0, b"x")


def large(net):
    proposer = net[net.first_proposer()]
    proposer.submit(*(bytes([index]) * 60_000 for index in range(2)))
    assert net.run(10 * SLOT, lambda: all(node.tip == 1 for node in net.nodes.values())) < 10 * SLOT
    return proposer.key


def test_a_large_block_is_relayed_and_reaches_each_validator_once():
    net = Net(committee([1] * 30))
    proposer = large(net)
    copies = [(sender, to) for sender, to, message in net.sent if isinstance(message, messages.Proposal)]
    assert sum(sender == proposer for sender, _ in copies) == 10
    assert len({to for _, to in copies}) == len(copies) == 29
    assert not kinds(net)[messages.Fetch]


def test_a_relay_that_passes_nothing_on_costs_only_a_fetch():
    net = Net(committee([1] * 30))
    net.drops = lambda sender, _, message: (
        isinstance(message, messages.Proposal) and message.block.proposer != sender
    )
    proposer = large(net)
    assert {node.storage.block(1).proposer for node in net.nodes.values()} == {proposer}
    assert kinds(net)[messages.Blocks] == 19


def test_a_validator_far_behind_catches_up():
    net = five()
    disk = net.stop(4)
    for height in range(300):
        net.land(0, b"%d" % height)
    late = net.start(4, disk)
    assert net.run(SLOT, lambda: late.tip == 300) < SLOT
    assert late.storage.tip() == net[0].storage.tip()


@pytest.mark.parametrize("peers", [None, [2]])
def test_a_follower_has_the_same_chain_and_passes_transactions_on(peers):
    net = five()
    net.land(0, b"before")
    follower = net.start(9, peers=peers)
    for height in range(6):
        assert net.land(9, b"%d" % height) < SLOT // 4
    assert follower.storage.tip() == net[0].storage.tip()
    assert follower.machine.vitals(net.time).role == "follower"


def test_every_height_has_an_anchor_on_request():
    net = five()
    for height in range(11):
        net.land(0, b"%d" % height)
    assert net[0].machine.anchor(3) is None
    net[0].give(WantAnchor(3))
    net.run(3 * DELAY)
    for height, block in enumerate(net[0].storage.hashes(1, 11), 1):
        anchor = net[0].machine.anchor(height)
        assert is_sealed(net.genesis, anchor.seal, verify)
        assert is_anchored(CHAIN, anchor, height, block)
        assert not is_anchored(CHAIN, anchor, height % 11 + 1, block)


def test_the_whole_set_is_replaced_and_a_newcomer_follows_from_one_address():
    net = five()
    net.land(0, b"old set")
    for number in range(5, 10):
        net.start(number)
    net[0].give(SubmitChange(change(0, dict.fromkeys(range(5, 10), 2**70), range(4))))
    assert net.run(5 * SLOT, lambda: all(node.tip == 3 for node in net.nodes.values())) < SLOT
    for number in range(5):
        net.stop(number)
    net.land(5, b"new set")
    newcomer = net.start(10, peers=[7])
    net.land(10, b"newcomer")
    assert newcomer.storage.tip() == net[5].storage.tip()
    assert is_sealed(net.genesis, newcomer.storage.seal(0), verify)
    assert newcomer.storage.seal(0).height == 2


def test_a_leaver_that_is_first_to_finalize_its_removal_is_still_asked():
    net = five()
    net.stop(4)
    leaver = net[3]

    def is_lost_to_all_but_the_leaver(sender, receiver, message):
        vouches = isinstance(message, Reply) and message.stance is not Stance.LEANING
        return vouches and receiver != leaver.key

    net.drops = is_lost_to_all_but_the_leaver
    net[0].give(SubmitChange(change(0, dict.fromkeys(range(3), 1), range(4))))
    net.run(SLOT // 2)
    assert [node.tip for node in net.nodes.values()] == [0, 0, 0, 1]
    net.drops = lambda *_: False
    net.land(0, b"the other three have too little stake without it")


@pytest.mark.parametrize(
    ("made", "reason"),
    [
        (change(0, {0: 1}, range(3)), "needs more than 2/3"),
        (change(1, {0: 1}, range(5)), "set 0 is in force"),
        (change(0, {0: 1}, [0, 0, 1, 2]), "repeated"),
        (change(0, {0: 1}, [0, 1, 2, 3, 9]), "not from the set"),
    ],
)
def test_a_bad_change_is_refused_from_clients_and_peers(made, reason):
    net = five()
    net[0].give(SubmitChange(made), Received(net[1].key, made))
    net.run(2 * SLOT)
    assert reason in net[0].refused[0].reason
    assert net[0].tip == 0


def test_a_lost_disk_recovers_on_an_idle_chain_and_votes_again():
    net = five()
    for height in range(3):
        net.land(0, b"%d" % height)
    net.stop(4)
    net.sent.clear()
    node = net.start(4, MemoryStorage(CHAIN, recovering=True))
    assert net.run(5 * SLOT, lambda: not node.storage.recovering()) < SLOT
    assert node.tip == 5
    said = [message for sender, _, message in net.sent if sender == node.key]
    assert not any(isinstance(message, Query | messages.Proposal) for message in said)
    net.stop(3)
    net.land(0, b"needs its vote")


def test_a_newcomer_takes_ids_alone_only_when_everyone_has_pruned():
    net = five()
    for height in range(6):
        net.land(0, b"%d" % height)
    for number in range(4):
        net[number].storage.pruned_below = 4
    whole = net.start(8)
    net.run(5 * SLOT)
    assert [whole.storage.block(height).transactions for height in (1, 3)] == [(b"0",), (b"2",)]
    net.stop(8), net.stop(4)
    bare = net.start(9)
    net.run(10 * SLOT)
    assert [bare.storage.block(height).transactions for height in (1, 3, 4)] == [(), (), (b"3",)]
    bare.submit(b"0")
    assert not bare.machine.pool


def refuses_evil(transactions):
    return {place: "evil" for place, data in enumerate(transactions) if data.startswith(b"evil")}


def test_an_application_refuses_at_the_door_and_in_a_block():
    net = five(validity=refuses_evil)
    net[0].submit(b"good", b"evil")
    assert "evil" in net[0].refused[0].reason
    assert not net[0].machine.pool
    lax = net.first_proposer()
    net.start(lax, net.stop(lax)).submit(b"evil")
    net.run(5 * SLOT)
    net.land((lax + 1) % 5, b"good")
    assert not any(node.has(b"evil") for node in net.nodes.values())


def test_a_validator_follows_a_final_block_that_its_own_application_refuses():
    net = five()
    strict = (net.first_proposer() + 1) % 5
    net.start(strict, net.stop(strict), validity=refuses_evil)
    net.land(net.first_proposer(), b"evil")


def test_the_machine_refuses_a_step_before_its_save_is_durable():
    net = Net(committee([1]))
    net[0].save = lambda save: 1 / 0
    with pytest.raises(ZeroDivisionError):
        net[0].submit(b"x")
    with pytest.raises(RuntimeError, match="durable"):
        net[0].give()


def test_a_follower_with_one_link_offers_again_after_every_turn_has_passed():
    net = five()
    net.start(9, peers=[net.first_proposer()])
    net.drops = lambda sender, receiver, message: sender == net[9].key
    net[9].submit(b"x")
    net.run(5 * SLOT)
    net.drops = lambda *_: False
    net.land(9, b"x")
