"""The parts of the state machine that a whole run would hide."""

import math
import random
from collections import Counter
from fractions import Fraction

import pytest

from snowray.node.rounds import pool as pools
from snowray.node.rounds.blocks import sign_block
from snowray.node.rounds.candidates import TURN_ROUNDS
from snowray.node.rounds.machine import Machine
from snowray.node.rounds.messages import Answer, Blocks, Finals, Query
from snowray.node.rounds.poll import Poll, binomial
from tests.node.simulation.parts import Disk, by_id, committee_of, key

FIVE = committee_of([1] * 5)
RED, BLUE = b"r" * 32, b"b" * 32


def machine_of(committee, me=0):
    return Machine(committee, me, key(me), Disk(committee.chain), random.Random(0).getrandbits)


def block_of(committee, proposer, transaction=b"x"):
    return sign_block(committee.chain, 1, committee.chain, proposer, key(proposer), [transaction])


@pytest.mark.parametrize(("part", "whole"), [(0, 3), (1, 3), (1, 2), (4, 5), (7, 7), (2**70, 3 * 2**70 + 1)])
def test_the_draws_are_binomial(part, whole):
    draws, trials, bits = 6, 10_000, random.Random(1).getrandbits
    seen, p = Counter(binomial(draws, part, whole, bits) for _ in range(trials)), Fraction(part, whole)
    for count in range(draws + 1):
        chance = float(math.comb(draws, count) * p**count * (1 - p) ** (draws - count))
        assert abs(seen[count] - trials * chance) <= 4 * math.sqrt(trials * chance * (1 - chance))


def test_a_poll_counts_like_k_draws_made_one_by_one():
    committee, rng = committee_of([5, 1, 2, 8, 4]), random.Random(2)
    replies = {0: Answer(RED, True), 1: Answer(RED), 2: Answer(), 3: Answer(BLUE, True)}
    k, polls = committee.certificate.k, 20
    slow = Counter(replies.get(drawn) for drawn in rng.choices(range(5), committee.stakes, k=k * polls))
    fast = [Poll(committee, replies, 0, rng.getrandbits) for _ in range(polls)]
    for answer, count in [
        (Answer(RED, True), sum(poll.held[RED] for poll in fast)),
        (Answer(RED), sum(poll.named[RED] - poll.held[RED] for poll in fast)),
        (Answer(BLUE, True), sum(poll.held[BLUE] for poll in fast)),
    ]:
        assert abs(count - slow[answer]) < 4 * math.sqrt(2 * slow[answer])


def test_the_target_is_the_guides_then_the_most_held_then_the_most_named():
    def target(replies, guide, checked=(RED, BLUE)):
        return Poll(FIVE, replies, guide, random.Random(3).getrandbits).target(checked)

    replies = {0: Answer(RED), 1: Answer(RED), 2: Answer(BLUE, True)}
    assert target(replies, 0) == RED
    assert target(replies, 4) == target(replies, 0, [BLUE]) == BLUE
    assert target({**replies, 2: Answer(BLUE)}, 4) == RED
    assert target(replies, 0, []) is None


def test_each_validator_guides_for_two_rounds_of_every_lap():
    laps = [tuple(FIVE.guide(1, 10 * lap + round) for round in range(10)) for lap in range(10)]
    assert all(lap[::2] == lap[1::2] and sorted(lap[::2]) == list(range(5)) for lap in laps)
    assert len(set(laps)) > 5


def test_proposers_take_turns_by_stake():
    committee = committee_of([6, 3, 1])
    orders = [committee.proposers(height) for height in range(1, 2001)]
    assert all(sorted(order) == [0, 1, 2] for order in orders)
    firsts = Counter(order[0] for order in orders)
    assert [firsts[i] / 2000 for i in range(3)] == pytest.approx([0.6, 0.3, 0.1], abs=0.04)


@pytest.mark.parametrize(("extra", "final"), [(0, False), (1, True)])
def test_catching_up_needs_one_unit_of_stake_more_than_max_faulty(extra, final):
    committee = committee_of([2**70 - extra, 2**70, 2**70, 2**70, 2**70 + extra])
    machine, hashed = machine_of(committee), block_of(committee, 4)
    for message in (Blocks((hashed.block,)), Finals(1, (hashed.hash,)), Finals(1, (hashed.hash,))):
        machine.receive(4, message)
    assert bool(machine.ready().final) == final


def test_a_block_ahead_of_its_turn_is_not_named_until_then():
    first, _, third, *_ = FIVE.proposers(1)
    machine = machine_of(FIVE, first)
    machine.receive(third, Blocks((block_of(FIVE, third).block,)))
    named = []
    for round in range(2 * TURN_ROUNDS):
        machine.tick(round)
        named.append(machine.ready().vote.query.answer.block is not None)
    assert not any(named[:TURN_ROUNDS])
    assert named[-1]


def test_a_flood_from_one_peer_is_not_kept():
    machine = machine_of(FIVE)
    for i in range(200):
        machine.receive(4, Blocks((block_of(FIVE, 4, b"%d" % i).block,)))
        machine.receive(4, Query(1, 10**6 + i, Answer(RED)))
    assert len(machine._candidates) <= 3
    assert len(machine._early[4]) <= 16


def test_a_clock_that_steps_back_opens_no_old_round_even_after_a_restart():
    machine = machine_of(FIVE)
    machine.submit(by_id(b"x"))
    machine.tick(50)
    disk = Disk(FIVE.chain)
    disk.save(machine.ready().vote, [])
    for stepped in (machine, Machine(FIVE, 0, key(0), disk, random.Random(0).getrandbits)):
        stepped.submit(by_id(b"x"))
        stepped.tick(49)
        output = stepped.ready()
        assert output.vote is None
        assert [sent for _, sent in output.send if isinstance(sent, Query)] == [disk.vote().query]


def test_a_peer_that_floods_the_pool_takes_neither_all_room_nor_all_of_a_block(monkeypatch):
    monkeypatch.setattr(pools, "POOL_BYTES", 100 * (pools.ENTRY_BYTES + 4))
    pool = pools.Pool(5, 0)
    pool.add(4, by_id(*(b"%4d" % i for i in range(1000))))
    pool.add(3, by_id(b"peer"))
    pool.add_own(by_id(b"mine"))
    assert len(pool) == 52
    assert pool.next_block()[:2] == (b"mine", b"peer")
