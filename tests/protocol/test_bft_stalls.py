"""Scripted attacks on the progress of `ray-bft`, and on what a height costs. Liars stay linked."""

import random
from hashlib import sha256

import pytest
from msgspec.structs import replace

from snowray.protocol.agreement.ray_bft import leading
from snowray.protocol.agreement.ray_bft.leading import leader_of
from snowray.protocol.agreement.ray_bft.messages import MAX_VIEW, Answer, Ask, Follow, Report, Vote
from snowray.protocol.host import Arriving, LinkUp, Received, SubmitChange
from snowray.protocol.wire.codec import decode
from snowray.protocol.wire.messages import (
    Blocks,
    Fetch,
    Missing,
    Notice,
    Proposal,
    SealRequest,
    Tip,
    Transactions,
    encode,
)
from tests.protocol.calm import DELAY, SLOT, Net, change, committee, crypto
from tests.protocol.forging import signed_block, signed_lead, signed_report


def network(count, liars=0, **options):
    """The liars are those whose turns come last at height 1. They say only what a test has them say."""
    net = Net(committee([1] * count, rule="ray-bft"), first_start=True, **options)
    order = [net.genesis.places[net.genesis.proposers(1)[rank]] for rank in range(count)]
    net.honest, net.liars = order[: count - liars], order[count - liars :]
    for number in net.liars:
        node = net.nodes.pop(number)
        node.give = lambda *events: None
    return net


def say(net, liar, message, to=None):
    for number in net.honest if to is None else to:
        net[number].give(Received(crypto(liar).key, decode(encode(message))))


def views(net):
    return max(node.machine.vitals(net.time).view_changes for node in net.nodes.values())


def unknown(number):
    return sha256(b"no such block %d" % number).digest()


@pytest.mark.parametrize("absence", [Answer(1, sits_out=True), Tip(0, following=True)], ids=["out", "silent"])
def test_liars_that_are_absent_and_also_prevote_cannot_end_view_0(absence):
    net = network(7, liars=2)
    for liar in net.liars:
        say(net, liar, absence)
        say(net, liar, Answer(1, prevote=Vote(0, unknown(liar))))
    net.run(10 * DELAY)
    assert [node.tip for node in net.nodes.values()] == [1] * 5
    assert not any(isinstance(message, Answer) and message.wants for _, _, message in net.sent)


def test_leaders_do_not_for_ever_take_up_a_block_that_only_they_accept():
    net = network(4, liars=1, validity=lambda _: {})
    (liar,) = net.liars
    for number in net.honest:
        liked = (b"for all", b"only for %d" % number)
        net[number].validity = lambda some, liked=liked: {
            place: "poison" for place, one in enumerate(some) if one not in liked
        }
        say(net, liar, Transactions(liked[1:]), [number])
    net.run(10 * SLOT)
    assert min(node.tip for node in net.nodes.values()) >= 1
    net.land(net.honest[0], b"for all")


def test_a_liar_cannot_have_the_leader_judge_its_reports_again_and_again(monkeypatch):
    net, judged, true = network(4, liars=1), [], leading.allowance
    monkeypatch.setattr(leading, "allowance", lambda *given: judged.append(1) or true(*given))
    led = [view for view in range(1, 200) if leader_of(net.genesis, 1, view) == crypto(net.honest[0]).key]
    (liar,), leader, lost = net.liars, net.honest[0], crypto(net.honest[1]).key
    net.drops = lambda sender, _, message: isinstance(message, Report) and sender == lost
    for number in net.honest[1:]:
        say(net, number, Answer(1, wants=led[0]), [one for one in net.honest if one != number])
    net.run(10 * DELAY)
    for number, view in enumerate([led[0]] * 20 + led[1:20]):
        say(net, liar, signed_report(crypto(liar), 1, view, Vote(0, unknown(number))), [leader])
    assert len(judged) == 1
    net.drops = lambda *_: False
    net.land(leader, b"one")


def test_liars_that_relay_rubbish_do_not_shut_out_the_proposer():
    net = network(16, liars=5)
    block = signed_block(crypto(net.liars[0]), net[net.honest[0]].storage).block
    for liar in net.liars:
        for key in net.genesis.keys:
            say(net, liar, Proposal(replace(block, proposer=key, signature=bytes(64)), relay=True))
    assert net.land(net.honest[0], b"one") == 3 * DELAY


@pytest.mark.parametrize("restarted", [(), (0,), (1, 2), (0, 1, 2)], ids=str)
def test_one_that_a_liar_helped_to_finalize_still_helps_the_rest(restarted):
    """Only one other has precommitted, so the rest need the final answer's want, report and votes."""
    net = network(4, liars=1)
    (liar,), (first, second, third) = net.liars, net.honest
    net.drops = lambda _, receiver, message: isinstance(message, Answer) and receiver == net[third].key
    net[first].submit(b"one")
    net.run(5 * DELAY)
    vote = Vote(0, net[first].storage.undecided().hold.hash)
    say(net, liar, Answer(1, precommit=vote), [first])
    assert [net[number].tip for number in net.honest] == [1, 0, 0]
    net.drops = lambda *_: True
    for number in (net.honest[place] for place in restarted):
        node = net.start(number, net.stop(number))
        node.linked.add(crypto(liar).key)
        node.give(LinkUp(crypto(liar).key))
    net.run(SLOT)
    net.drops = lambda *_: False
    net.land(second, b"two")
    assert {node.storage.hashes(1, 1)[0] for node in net.nodes.values()} == {vote.block}


def test_a_whole_new_set_gets_its_seal_though_the_old_one_restarts_at_its_limit():
    net = network(4)
    for number in range(4, 8):
        net.start(number)
    net.stop(0)
    net.drops = lambda _, __, message: isinstance(message, SealRequest)
    terms = net.genesis.terms.as_stated()
    net[1].give(SubmitChange(change(0, dict.fromkeys(range(4, 8), 1), range(3), terms)))
    net.run(5 * SLOT)
    assert {node.tip for node in net.nodes.values()} == {1}
    net.stop(4)
    net.drops = lambda *_: False
    for number in range(1, 4):
        net.start(number, net.stop(number))
    net.land(5, b"one")
    net.run(5 * SLOT)
    net.sent.clear()
    net.run(5 * SLOT)
    assert {type(message) for _, _, message in net.sent} == {Tip}


def odd_message(net, liar, chance):
    storage, signer = net[net.honest[0]].storage, crypto(liar)
    hashed = signed_block(signer, storage, *[b"odd %d" % chance.randrange(3)] * chance.randrange(3))
    held = storage.undecided()
    blocks = [hashed.hash, unknown(0), storage.tip()[1], *([held.hold.hash] if held and held.hold else [])]
    height = max(1, hashed.block.height + chance.choice([0, 0, 0, 0, -1, -2, 1, 2**61]))

    def view():
        return chance.choice([0, 0, 1, 1, 2, 3, MAX_VIEW])

    def block():
        return chance.choice([None, *blocks])

    def vote():
        return chance.choice([None, Vote(view(), chance.choice(blocks))])

    final, flag = chance.choice([None, None, None, block()]), chance.random() < 0.5
    report = signed_report(signer, height, view(), vote(), vote(), view(), final)
    overheard = [message for _, _, message in net.sent[-50:] if isinstance(message, Report)]
    signature = chance.choice([None, report.signature])
    return chance.choice(
        [
            Answer(height, view(), vote(), vote(), view(), view(), flag, not flag, final, signature),
            report,
            signed_lead(signer, view() or 1, hashed, [report, *overheard[: chance.randrange(4)]]),
            Proposal(replace(hashed.block, pruned_ids=chance.choice([b"", b"", b"short"])), flag),
            Blocks((hashed.block,)),
            Notice(height, chance.choice(blocks)),
            Fetch(height, block(), 1, flag),
            Missing(height, block(), flag),
            Ask(height),
            Follow(flag),
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_odd_messages_neither_crash_nor_fork_nor_stall(seed):
    net, chance = network(4, liars=1), random.Random(seed)
    net.drops = lambda *_: chance.random() < 0.25
    for _ in range(300):
        say(net, net.liars[0], odd_message(net, net.liars[0], chance), chance.sample(net.honest, 2))
        net.run(chance.choice([0, DELAY, 100 * DELAY]))
    net.drops = lambda *_: False
    net.land(net.honest[0], b"one")
    tip = min(node.tip for node in net.nodes.values())
    assert len({tuple(node.storage.hashes(1, tip)) for node in net.nodes.values()}) == 1
    assert tip > 2
    assert views(net) > 2


def test_a_relay_that_trickles_bytes_does_not_keep_a_validator_from_asking_the_leader_again(monkeypatch):
    net = network(4, liars=1)
    view = next(view for view in range(1, 99) if leader_of(net.genesis, 1, view) != net[net.honest[0]].key)
    victim, relay = net[net.honest[0]], crypto(net.liars[0]).key
    monkeypatch.setattr(leading, "relay_ancestors", lambda *_: [relay])
    net.drops = lambda *_: True
    for member in net.genesis.keys:
        if member != victim.key:
            victim.give(Received(member, Answer(1, wants=view, late=True)))
    for _ in range(30):
        victim.give(Arriving(relay))
        net.run(SLOT // 10)
    assert sum(sender == victim.key and isinstance(message, Report) for sender, _, message in net.sent) > 1
