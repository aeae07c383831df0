"""One liar among ten, with tricks that take longer than a fault run lasts."""

import pytest

from snowray.protocol.agreement.ray_async.messages import Reply
from snowray.protocol.chain.digests import hash_block, pruned
from snowray.protocol.host import Received, WantAnchor
from snowray.protocol.wire.messages import NO_HASH, Block, Blocks, Fetch, Missing, Notice, Proposal, Tip
from tests.protocol.calm import CHAIN, DELAY, SLOT, Net, committee, crypto


def test_a_block_that_comes_long_after_its_notice_does_not_lengthen_the_liars_turns():
    net = Net(committee([1] * 10))
    liar = net.genesis.proposers(2)[0]
    honest = [number for number in range(10) if crypto(number).key != liar]

    def tell(message):
        for number in honest:
            net[number].give(Received(liar, message))

    junk = Block(1, NO_HASH, liar, NO_HASH, (), bytes(64))
    tell(Notice(1, hash_block(CHAIN, junk).hash))
    net.run(30 * SLOT)
    tell(Proposal(junk, relay=True))
    net.land(honest[0], b"first")
    net.drops = lambda sender, receiver, message: sender == liar
    for number in honest:
        net[number].submit(b"second")
    tell(Notice(2, NO_HASH))
    assert net.run(60 * SLOT, lambda: all(net[number].has(b"second") for number in honest)) < 4 * SLOT


@pytest.mark.parametrize("anchored", [False, True])
def test_a_liar_that_claims_to_have_pruned_cannot_strip_a_new_block(anchored):
    net = Net(committee([1] * 10))
    proposer = net[net.first_proposer()]
    victim, liar, *_ = (node for node in net.nodes.values() if node is not proposer)
    net.drops = lambda sender, receiver, message: receiver == liar.key and isinstance(message, Fetch)
    victim.give(Received(liar.key, Tip(1)))
    for _ in range(50):
        victim.give(Received(liar.key, Missing(1, None, pruned=True)))
        net.run(SLOT // 10)

    late = object if anchored else Proposal | Blocks
    net.drops = lambda sender, receiver, message: receiver == victim.key and isinstance(message, late)
    proposer.submit(b"pay")
    net.run(20 * DELAY)
    proposer.give(WantAnchor(1))
    net.run(20 * DELAY)
    if not anchored:
        net.run(SLOT, lambda: victim.machine._catch_up.confirmed)
    anchor = proposer.machine.anchor(1) if anchored else None
    victim.give(Received(liar.key, Blocks((pruned(proposer.storage.final[0].hashed),), anchor)))
    net.drops = lambda *_: False
    net.run(10 * SLOT)
    assert victim.storage.block(1).transactions == (b"pay",)


def test_polls_time_out_at_a_total_stake_beyond_any_float():
    net = Net(committee([2**1022] * 5))
    net.drops = lambda sender, receiver, message: isinstance(message, Reply)
    net[0].submit(b"first")
    net.run(2 * SLOT)
    net.drops = lambda *_: False
    assert net.land(0, b"second") < 3 * SLOT
