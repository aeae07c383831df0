"""What the next block must be."""

import pytest
from msgspec.structs import replace

from snowray.protocol.chain.chain import Chain
from snowray.protocol.chain.digests import final_text, hash_block, proposal_text
from snowray.protocol.chain.signing import is_anchored, is_sealed, verify
from snowray.protocol.host import WantAnchor
from snowray.protocol.storage import Undecided
from snowray.protocol.wire.messages import MAX_TRANSACTION_BYTES, NO_HASH, Block, Signature
from tests.protocol.calm import CHAIN, SLOT, Net, change, committee, crypto
from tests.protocol.memory import MemoryStorage


def opened(**terms):
    return Chain(committee([1] * 5, **terms), crypto(0), MemoryStorage(CHAIN))


def signed(chain, signer=1, **fields):
    block = Block(chain.tip + 1, chain.tip_hash, crypto(1).key, chain.history.root, (b"x",), bytes(64))
    block = replace(block, **fields)
    return hash_block(
        CHAIN, replace(block, signature=crypto(signer).sign(proposal_text(hash_block(CHAIN, block))))
    )


def old(chain, transaction):
    return signed(chain, place=1, history=NO_HASH, transactions=(transaction,))


def full(count):
    return tuple(bytes([number]) * MAX_TRANSACTION_BYTES for number in range(count))


@pytest.mark.parametrize(
    "fault",
    [
        {"signer": 2},
        {"signer": 9, "proposer": crypto(9).key},
        {"height": 2},
        {"parent": NO_HASH},
        {"history": CHAIN},
        {"transactions": (b"x", b"x")},
        {"transactions": (*full(16), b"x")},
        {"pruned_ids": CHAIN},
        {"place": 1},
        {"handover": (Signature(CHAIN, bytes(64)),)},
        {"change": change(0, {0: 1}, range(3))},
    ],
    ids=lambda fault: "-".join(fault),
)
def test_a_block_with_one_fault_is_not_next(fault):
    chain = opened()
    assert not chain.problem(signed(chain, transactions=full(16)))
    assert chain.problem(signed(chain, **fault))


def test_the_first_block_of_a_set_needs_more_than_max_faulty_of_the_old_one():
    chain = opened()
    chain.append(signed(chain, change=change(0, {1: 1, 7: 100}, range(4))))
    text = final_text(CHAIN, 0, 1, chain.tip_hash)

    def handed_over_by(*signers):
        handover = tuple(Signature(one.key, one.sign(text)) for one in map(crypto, signers))
        return not chain.problem(signed(chain, handover=handover))

    assert handed_over_by(0, 4)
    assert not any([handed_over_by(), handed_over_by(0), handed_over_by(0, 0), handed_over_by(0, 7)])


def test_version_1_ends_with_the_first_block_of_version_2():
    chain = opened(legacy=True)
    assert not chain.problem(old(chain, b"a"))
    assert chain.problem(signed(chain, place=2, history=NO_HASH))
    # The old hash does not cover a change, so a copy with one added must not pass for the block.
    assert chain.problem(signed(chain, place=1, history=NO_HASH, change=change(0, {0: 1}, range(5))))
    chain.append(signed(chain))
    assert chain.problem(old(chain, b"a"))


def test_a_chain_of_version_1_finishes_its_held_height_and_proves_its_blocks():
    net = Net(committee([1] * 5, legacy=True))
    for number in range(5):
        disk = net.stop(number)
        chain = Chain(net.genesis, crypto(number), disk)
        for transaction in (b"a", b"b", b"c"):
            chain.append(old(chain, transaction))
        if number < 3:
            chain.saving().undecided = Undecided(4, hold=old(chain, b"held"))
        disk.save(chain.take_save())
        net.start(number, disk)
    net.run(3 * SLOT)
    assert all(node.has(b"held") and node.storage.block(4).place == 1 for node in net.nodes.values())
    for transaction in (b"a", b"new"):
        net.land(0, transaction)
        for height, block in enumerate(net[0].storage.hashes(1, 9), 1):
            net[0].give(WantAnchor(height))
            net.run(SLOT // 10)
            anchor = net[0].machine.anchor(height)
            assert is_sealed(net.genesis, anchor.seal, verify)
            assert is_anchored(CHAIN, anchor, height, block)
    follower = net.start(9, peers=[3])
    net.run(2 * SLOT)
    assert follower.storage.tip() == net[0].storage.tip()
