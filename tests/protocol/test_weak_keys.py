"""A key of small order gets into no new set, and breaks no chain that already has one."""

import pytest
from msgspec.structs import replace

from snowray.protocol.chain.digests import change_text
from snowray.protocol.chain.signing import change_problem, verify
from snowray.protocol.host import SubmitChange
from snowray.protocol.wire.messages import Member, Signature
from tests.protocol.calm import SLOT, Net, change, committee, crypto


def weak_change(key, terms=None):
    sound = change(0, dict.fromkeys(range(4), 10), (), terms)
    weak = replace(sound, members=(*sound.members, Member.of(key, 1, "weak")))
    signers = map(crypto, range(4))
    return replace(weak, approvals=tuple(Signature(one.key, one.sign(change_text(weak))) for one in signers))


@pytest.mark.parametrize(("key", "cause"), [(bytes(32), "small order"), (b"\xff" * 32, "canonical")])
def test_no_pool_takes_it_and_no_change_with_terms_may_have_it(key, cause):
    net = Net(committee([1] * 4))
    net[0].give(SubmitChange(weak_change(key)))
    assert cause in net[0].refused[0].reason
    assert cause in change_problem(net.genesis, weak_change(key, net.genesis.terms.as_stated()), verify)


def test_a_block_in_which_an_older_release_proposes_it_is_valid_to_all():
    net = Net(committee([1] * 4))
    proposer = net[net.first_proposer()]
    proposer.machine.pool.change = weak_change(bytes(32))
    proposer.submit(b"beside it")
    net.run(SLOT)
    net.start(0, net.stop(0))
    net.land(0, b"after a restart")
    assert all(bytes(32) in node.machine.committee.stakes for node in net.nodes.values())
