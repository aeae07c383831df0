"""The ballot beside its plain oracle, and the promises that the search takes on trust."""

import itertools
import math
import random
from collections import Counter
from dataclasses import replace

import pytest

from snowray.protocol.agreement import sampling
from snowray.protocol.agreement.ray_async import ballot as module
from snowray.protocol.agreement.ray_async.ballot import DOUBTING, FINAL, HOLDING, LEANING, Ballot
from snowray.protocol.agreement.ray_async.messages import Reply
from snowray.protocol.agreement.sampling import TICK
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.terms import Terms
from snowray.protocol.wire.messages import Member
from tests.protocol.plain_ballot import Limits, PlainBallot

A, B = b"A", b"B"
# Small limits and a weak level, so that short histories reach them.
LIMITS, SAMPLES, LEVEL = Limits(polls_kept=5, run_draws=64), 30, 1e-4


def committee(stakes, *, max_faulty=0.2, sampling=True):
    members = [Member.of(bytes([place]), stake) for place, stake in enumerate(stakes)]
    return Committee(Terms(b"", max_faulty, 128, sampling, 1), 0, members)


class History:
    """Gives both ballots the same random events, and compares them after each."""

    def __init__(self, seed, seen):
        self.random = pick = random.Random(seed)
        self.seen, self.now, self.polls, self.holds = seen, 0, [], {}
        stakes = [pick.randint(1, pick.choice([1, 9])) for _ in range(pick.choice([4, 10, 40, 40]))]
        self.terms = pick.choice([0.1, 0.2]), LEVEL, pick.random() < 0.85
        self.committee = committee(stakes, max_faulty=self.terms[0], sampling=self.terms[2])
        self.committee.certificate = replace(self.committee.certificate, threshold=-math.log(LEVEL))
        self.start(None)

    def start(self, disk):
        self.fast = Ballot(self.committee, 1, self.random.getrandbits, sampling=True)
        self.slow = PlainBallot(self.committee.stakes, *self.terms, LIMITS)
        self.disk = disk
        if disk is not None:
            self.fast.restore(self.now, disk)
            self.slow.restore(self.now, disk)

    def play(self):
        pick = self.random
        for _ in range(12):
            agree, firm = pick.choice([0, 0.03, 0.5, 0.97, 1]), pick.choice([0, 0, 0, 0.8, 1])
            if self.fast.may_turn and pick.random() < (0.3 if self.fast.block else 0.8):
                block = pick.choice([A, B])
                self.fast.lean(block)
                self.slow.lean(block)
            elif pick.random() < 0.1:
                self.start(pick.choice([self.disk, self.fast.record]))
            for _ in range(pick.randint(1, 5)):
                self.draw()
                self.answer(
                    self.polls[-1] if pick.random() < 0.7 else pick.choice(self.polls[-8:]), agree, firm
                )
            if self.fast.stance is FINAL:
                self.start(None)

    def draw(self):
        is_sample = self.fast.may_sample and self.random.random() < 0.85
        poll = self.fast.draw(self.now, self.random.randint(1, 36) if is_sample else None)
        self.slow.draw(self.now, poll.id, dict(poll.weights) if is_sample else None)
        self.polls.append(poll)

    def answer(self, poll, agree, firm):
        pick = self.random
        peers = [*poll.weights, *pick.choices(self.committee.keys, k=3)]
        for peer in pick.sample(peers, len(peers)):
            self.now += pick.randrange(500)
            block = A if (self.fast.block == A) == (pick.random() < agree) else B
            stance = pick.choice([HOLDING] * 9 + [FINAL] if pick.random() < firm else [LEANING, DOUBTING])
            hold, age = None, 0
            if stance is HOLDING:
                if peer not in self.holds or pick.random() < 0.1:
                    self.holds[peer] = pick.randbytes(16)
                least = TICK - -11 * (self.now - poll.drawn_at + TICK) // 10
                hold, age = self.holds[peer], pick.choice([0, least - 1, least, least])
            before = self.state()
            self.fast.hear(self.now, peer, Reply(1, poll.id, stance, block, hold, age))
            self.slow.hear(self.now, peer, poll.id, stance.name.lower(), block, hold, age)
            self.compare(before)
            if pick.random() < 0.2:
                self.fast.synced(self.now)
                self.slow.synced(self.now)
                self.disk = self.fast.record
                self.compare(self.state())

    def state(self):
        fast = self.fast
        return fast.stance and fast.stance.name.lower(), fast.block, fast.record, fast.unsynced

    def compare(self, before):
        slow, (stance, _, record, _) = self.slow, self.state()
        assert self.state() == (slow.stance, slow.block, slow.record, slow.syncing)
        if stance == "holding":
            assert self.fast.answer(self.now, b"").age == self.now - slow.held_at
        if stance == "doubting" != before[0]:
            self.seen["doubts"] += 1
        elif self.state() != before:
            deed = "finalizes" if stance == "final" else "holds" if record else "lets go"
            self.seen["holds again" if (deed, stance) == ("holds", "doubting") else deed, slow.passed_by] += 1


def test_the_ballot_agrees_with_its_oracle_on_random_histories(monkeypatch):
    monkeypatch.setattr(module, "POLLS_KEPT", LIMITS.polls_kept)
    for one in (module, sampling):
        monkeypatch.setattr(one, "MAX_RUN_DRAWS", LIMITS.run_draws)
    monkeypatch.setattr(module, "MAX_SAMPLES", SAMPLES)
    seen = Counter()
    for seed in range(60):
        History(seed, seen).play()
    steps = itertools.product(["holds", "holds again", "lets go", "finalizes"], ["stake", "draws"])
    assert min(seen[step] for step in [*steps, "doubts"]) >= 1, seen


def ballot_that(stance, terms=None):
    """One of four equal validators that names A, and the peers' keys."""
    terms = terms or committee([1] * 4)
    ballot = Ballot(terms, 1, random.Random(0).getrandbits, sampling=True)
    ballot.lean(A) if stance is LEANING else ballot.restore(0, A)
    if stance is DOUBTING:
        hear_all(ballot, B)
    assert ballot.stance is stance
    return ballot


def hear_all(ballot, block):
    poll = ballot.draw(0, None)
    for peer in poll.weights:
        ballot.hear(0, peer, Reply(1, poll.id, LEANING, block))


@pytest.mark.parametrize("stance", [LEANING, HOLDING, DOUBTING])
@pytest.mark.parametrize("block", [A, B])
def test_only_the_set_of_replies_to_a_poll_matters(stance, block):
    terms, outcomes = committee([1, 2, 3, 4]), set()
    for said in itertools.product([None, LEANING, FINAL], repeat=4):
        replies, ends = [pair for pair in zip(terms.keys, said, strict=True) if pair[1]], set()
        for order in (replies, replies[::-1], replies[1::2] + replies * 2):
            ballot = ballot_that(stance, terms)
            poll = ballot.draw(0, None)
            for peer, answer in order:
                ballot.hear(0, peer, Reply(1, poll.id, answer, block))
            ends.add(FINAL if ballot.stance is FINAL else (ballot.stance, ballot.record, ballot.unsynced))
        assert len(ends) == 1
        outcomes |= ends
    assert len(outcomes) > 1 or (stance, block) == (LEANING, B)


def test_holding_again_is_a_new_hold_from_when_its_sync_returns():
    ballot = ballot_that(HOLDING)
    first = ballot.answer(0, b"")
    hear_all(ballot, B)
    hear_all(ballot, A)
    assert ballot.answer(50, b"") == Reply(1, b"", DOUBTING, A)
    ballot.synced(70)
    second = ballot.answer(100, b"")
    assert (second.stance, second.age) == (HOLDING, 30)
    assert None is not second.hold != first.hold


def test_after_its_last_sample_it_takes_only_censuses(monkeypatch):
    monkeypatch.setattr(module, "MAX_SAMPLES", 3)
    ballot = ballot_that(LEANING)
    for block in (B, A, B):
        ballot.draw(0, 5)
        ballot.lean(block)
    with pytest.raises(RuntimeError, match="not allowed"):
        ballot.draw(0, 5)
    assert ballot.draw(0, None).sample is None


@pytest.mark.parametrize(("draws", "sampling"), [(0, True), (2**16 + 1, True), (5, False)])
def test_a_sample_that_the_certificate_does_not_cover_is_refused(draws, sampling):
    with pytest.raises(RuntimeError, match="not allowed"):
        ballot_that(LEANING, committee([1] * 4, sampling=sampling)).draw(0, draws)
