import random
from collections import Counter
from hashlib import sha512

import pytest

from snowray.protocol.blocks.turns import relay_ancestors, relay_children
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.terms import Terms
from snowray.protocol.wire.messages import Member
from tests.protocol.calm import CHAIN, SLOT


def committee(stakes, max_faulty=0.2):
    members = [Member.of(place.to_bytes(32), stake) for place, stake in enumerate(stakes)]
    return Committee(Terms(CHAIN, max_faulty, 128, True, SLOT), 0, members)


def slow_order(stakes, height):
    """The order of version 1, which walks all who are left for each rank."""
    left, order = dict(enumerate(stakes)), []
    while left:
        seed = b"proposer" + CHAIN + height.to_bytes(8) + len(left).to_bytes(8)
        ticket = int.from_bytes(sha512(seed).digest()) % sum(left.values())
        for place, stake in left.items():
            ticket -= stake
            if ticket < 0:
                order.append(place)
                break
        del left[order[-1]]
    return order


@pytest.mark.parametrize("count", [1, 2, 5, 64, 300])
def test_proposers_keep_the_order_of_version_1(count):
    rng = random.Random(count)
    stakes = [rng.choice([1, 7, 2**70]) for _ in range(count)]
    made = committee(stakes)
    for height in range(1, 8):
        order = made.proposers(height)
        assert [made.places[order[rank]] for rank in range(count)] == slow_order(stakes, height)


def test_draws_and_guides_follow_stake_beyond_256_validators():
    made = committee([1] * 299 + [299])
    whale = made.keys[-1]
    drawn = made.sample(20_000, random.Random(1).getrandbits)
    guides = Counter(made.drawn(b"guide", 7, slot) for slot in range(20_000))
    for counts in (drawn, guides):
        assert sum(counts.values()) == 20_000
        assert len(counts) == 300
        assert counts[whale] == pytest.approx(10_000, abs=300)


def test_thresholds_are_exact_where_floats_are_not():
    made = committee([10**30] * 10, max_faulty=0.3)
    assert (made.faulty_stake, made.thresholds.moving) == (3 * 10**30, 8 * 10**30)
    assert not made.includes_honest(3 * 10**30)
    assert made.includes_honest(3 * 10**30 + 1)


def test_the_relay_tree_reaches_each_linked_member_once():
    made = committee([1] * 1500)
    proposer = made.keys[1234]
    silent = set(random.Random(2).sample([key for key in made.keys if key != proposer], 400))
    reached = [proposer]
    for member in reached:
        for child in relay_children(made, proposer, member, silent):
            assert member in relay_ancestors(made, proposer, child)
            reached.append(child)
    assert sorted(reached) == sorted(set(made.keys) - silent)
