import random

from snowray.protocol.chain.digests import transaction_ids
from snowray.protocol.pool.pool import ENTRY_BYTES, POOL_BYTES, Pool, room_for
from snowray.protocol.wire.messages import MAX_BLOCK_BYTES, MAX_BLOCK_TRANSACTIONS


def batch(label, count, size=20):
    transactions = [(b"%s %d" % (label, number)).ljust(size) for number in range(count)]
    return dict(zip(transaction_ids(transactions), transactions, strict=True))


def test_sources_are_served_in_turn_until_each_runs_dry():
    pool = Pool()
    pool.add(b"a", batch(b"a", 3, 0))
    pool.add(b"b", batch(b"b", 1, 0))
    pool.add_own(batch(b"own", 2, 0))
    assert pool.next_block() == (b"own 0", b"a 0", b"b 0", b"own 1", b"a 1", b"a 2")


def test_a_flood_takes_neither_all_room_nor_all_of_a_block():
    pool = Pool()
    for wave in range(40):
        pool.add(b"flood", batch(b"flood %d" % wave, 16, 65_000))
    modest = batch(b"modest", 1, 65_000)
    pool.add(b"modest", modest)
    assert len(pool) * 65_000 <= 2 * POOL_BYTES
    assert set(modest.values()) <= set(pool.next_block())
    assert sum(map(len, pool.next_block())) <= MAX_BLOCK_BYTES


def test_each_of_2000_peers_has_room_for_the_largest_transaction_in_turn():
    pool = Pool()
    for peer in range(2000):
        sent = batch(b"%d" % peer, 1, 65_536)
        pool.add(b"%d" % peer, sent)
        assert pool.next_block() == tuple(sent.values())
        pool.remove(sent)
    assert not pool


def test_a_client_gets_all_or_nothing_and_room_comes_back():
    pool, size = Pool(), 65_536 - ENTRY_BYTES
    first = batch(b"first", POOL_BYTES // 65_536 - 1, size)
    assert pool.add_own(first)
    assert not pool.add_own(batch(b"second", 2, size))
    assert len(pool) == len(first)
    assert pool.add_own(first)
    pool.remove(list(first)[:1])
    assert pool.add_own(batch(b"second", 2, size))


def test_what_a_peer_sent_first_becomes_ours_to_pass_on():
    pool, shared = Pool(), batch(b"shared", 2)
    pool.add(b"peer", shared)
    assert pool.unoffered(b"proposer", ()) == {}
    pool.add_own(shared)
    assert pool.unoffered(b"proposer", ()) == shared
    assert pool.unoffered(b"proposer", ()) == {}


def test_a_proposer_is_sent_about_a_block_beyond_what_is_proposed():
    pool = Pool()
    batches = [batch(b"%d" % number, 1000) for number in range(12)]
    for one in batches:
        pool.add_own(one)
    sent = pool.unoffered(b"proposer", batches[0])
    assert list(sent.values()) == [data for one in batches[1:6] for data in one.values()]
    assert len(sent) == MAX_BLOCK_TRANSACTIONS
    assert pool.unoffered(b"proposer", batches[0]) == {}


def test_removing_whole_queues_and_parts_of_them_leaves_what_a_plain_dictionary_would():
    rng, pool, own, others = random.Random(1), Pool(), {}, {}
    for step in range(200):
        some = batch(b"%d" % step, rng.randint(1, 4), rng.randint(10, 50))
        if rng.random() < 0.5:
            pool.add_own(some)
            own |= some
        else:
            pool.add(b"%d" % rng.randrange(3), some)
            others |= some
        leaving = [id for id in own | others if rng.random() < 0.3]
        pool.remove([*leaving, b"never there"])
        own, others = ({id: one[id] for id in one.keys() - leaving} for one in (own, others))
        assert sorted(pool.next_block()) == sorted((own | others).values())
        assert (pool.has_own, pool.unknown(leaving)) == (bool(own), leaving)
        probe = batch(b"probe", 1)
        assert not pool.add_own(probe, room_for(own | probe) - 1)
        assert pool.add_own(probe, room_for(own | probe))
        pool.remove(probe)
