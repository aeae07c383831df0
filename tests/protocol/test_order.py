"""With an application, the transactions that one node takes land in that order."""

import random
from hashlib import sha256

import pytest

from snowray.protocol.host import LinkDown, LinkUp, Received
from snowray.protocol.pool.pool import POOL_BYTES, Pool
from snowray.protocol.wire.messages import Ordered, Proposal, Transactions
from tests.protocol import calm, executing
from tests.protocol.calm import DELAY, SLOT, committee
from tests.protocol.test_pool import batch

RULES = pytest.mark.parametrize("rule", ["ray-bft", "ray-async"])


def landed(node):
    return [one for final in node.storage.final for one in final.hashed.block.transactions]


def relink(one, other):
    for node, peer in ((one, other), (other, one)):
        node.give(LinkDown(peer.key), LinkUp(peer.key))


def storm(kind, rule, seed, **options):
    """Validators and a follower take numbered transactions, while blocks, votes and offers are lost.

    Returns what each took, what of it landed, in order, and whether a view changed.
    """
    chance, net = random.Random(seed), kind(committee([1] * 4, rule=rule), seed=seed, **options)
    net.start(4, peers=[0, 1], **options)
    taken, mute = {number: [] for number in (0, 1, 4)}, set()
    net.drops = lambda sender, _, message: (
        sender in mute or (isinstance(message, Transactions | Ordered | Proposal) and chance.random() < 0.25)
    )
    for step in range(120):
        number = chance.choice(list(taken))
        some = [b"%d:%d:%d" % (number, step, place) for place in range(chance.randint(1, 3))]
        net[number].submit(*some)
        taken[number] += some
        if chance.random() < 0.1:
            mute ^= {net[chance.randrange(4)].key}
        if len(mute) > 1 and chance.random() < 0.3:
            mute.clear()
        if chance.random() < 0.05:
            relink(*(net[one] for one in chance.sample(range(4), 2)))
        net.run(chance.choice([0, DELAY, 2 * DELAY, 5 * DELAY, SLOT // 10]))
    net.drops = lambda *_: False
    net.run(30 * SLOT, lambda: len(landed(net[0])) == sum(map(len, taken.values())))
    found = {number: [one for one in landed(net[0]) if one.startswith(b"%d:" % number)] for number in taken}
    return taken, found, any(type(message).__name__ == "Lead" for *_, message in net.sent)


@RULES
@pytest.mark.parametrize("seed", range(4))
def test_order_holds_through_lost_messages_and_changes_of_view(rule, seed):
    options = {"validity": lambda _: {}, "judging_time": DELAY} if seed % 2 else {}
    taken, found, changed_view = storm(executing.Net, rule, seed, **options)
    assert found == taken
    assert changed_view == (rule == "ray-bft")


@RULES
def test_the_same_storm_reorders_a_chain_with_no_application(rule):
    taken, found, _ = storm(calm.Net, rule, 0)
    assert found != taken
    assert {number: sorted(some) for number, some in found.items()} == {
        number: sorted(some) for number, some in taken.items()
    }


@RULES
def test_what_follows_a_transaction_that_the_others_refuse_still_lands(rule):
    def strict(transactions):
        return {place: "no" for place, one in enumerate(transactions) if one == b"bad"}

    net = executing.Net(committee([1] * 4, rule=rule), validity=strict)
    net[0].validity = lambda _: {}
    net[0].submit(b"first", b"bad", b"last")
    net.run(20 * SLOT, lambda: net[1].has(b"last"))
    assert landed(net[1]) == [b"first", b"last"]


def test_a_false_link_makes_no_block_and_keeps_no_transaction_out():
    net = executing.Net(committee([1] * 4, rule="ray-bft"))
    for number in range(3):
        net[number].give(Received(net[3].key, Ordered(sha256(b"never").digest(), (b"true",))))
    net.run(SLOT // 2)
    assert net[0].tip == 0
    assert net.land(0, b"true") < 10 * DELAY


def test_a_transaction_waits_for_one_that_is_filed_under_another_peer():
    pool, early, late = Pool(), batch(b"early", 3, 0), batch(b"late", 1, 0)
    pool.add(b"a", early)
    pool.add(b"b", late, dict.fromkeys(late, list(early)[-1]))
    assert pool.next_block() == (b"early 0", b"early 1", b"early 2", b"late 0")


def test_a_full_pool_drops_what_follows_what_it_drops():
    pool, flood, late = Pool(), batch(b"flood", 2 * POOL_BYTES // 65_536 - 4, 65_000), batch(b"late", 1)
    pool.add(b"a", flood)
    pool.add(b"b", late, dict.fromkeys(late, list(flood)[-1]))
    assert next(iter(late)) in pool
    pool.add(b"c", batch(b"more", 20, 65_000))
    assert next(iter(late)) not in pool


@pytest.mark.parametrize("final", [True, False])
def test_a_gap_in_our_own_order_is_closed(final):
    pool, own = Pool(ordered=True), batch(b"own", 4, 0)
    first, second, third, _ = own
    pool.add_own(own)
    pool.remove([second, third], final=final)
    runs = [(after, list(run)) for after, run in pool.runs(pool.unoffered(b"proposer", ())) if run]
    assert runs == [(None, [b"own 0"]), (first, [b"own 3"])]
