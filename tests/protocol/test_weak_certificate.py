"""With ε = 1/10, an adversary forks production ballots, and no more often than the certificate charges.

The certificate charges ε for every run that a validator could look at. Each attack gives one validator a
few samples for one test, so it may succeed with at most ε for each run among those.
"""

import math
import random
from dataclasses import replace

import pytest
from scipy.special import bdtrc, betaincinv

from snowray.finality.draws import draws_needed
from snowray.protocol.agreement.ray_async.ballot import DOUBTING, FINAL, HOLDING, LEANING, Ballot
from snowray.protocol.agreement.ray_async.messages import Reply
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.terms import Terms
from snowray.protocol.wire.messages import Member

A, B = b"A", b"B"
FIRST, HOLDER, REST, LIAR = KEYS = b"first", b"holder", b"rest", b"liar"
EPSILON, DRAWS, TRIALS = 0.1, 20, 800


def weakened(stakes, epsilon):
    committee = Committee(Terms(b"", 0.2, 128, True, 1), 0, list(map(Member.of, KEYS, stakes)))
    if epsilon is not None:
        committee.certificate = replace(committee.certificate, threshold=-math.log(epsilon))
    return committee


class Height:
    """All lean to A, two validators hold it, and the rest of the honest stake then turns to B."""

    def __init__(self, committee, bits):
        self.ballots = {key: Ballot(committee, 1, bits, sampling=True) for key in KEYS if key != LIAR}
        for ballot in self.ballots.values():
            ballot.lean(A)
        self.poll(FIRST, A)
        self.poll(HOLDER, A)
        self.ballots[REST].lean(B)
        # So that it knows both hold numbers.
        self.poll(FIRST, A, deliver=[HOLDER, FIRST])

    def poll(self, asker, block, draws=None, deliver=KEYS):
        """The liar says that `block` is final, and the adversary loses every reply that names another."""
        ballot = self.ballots[asker]
        poll = ballot.draw(0, draws)
        for peer in filter(poll.weights.__contains__, deliver):
            reply = Reply(1, poll.id, FINAL, block) if peer == LIAR else self.ballots[peer].answer(0, poll.id)
            if reply.block == block:
                ballot.hear(0, peer, reply)
        ballot.synced(0)
        return ballot.stance

    def forks(self):
        """With censuses alone, which cannot err, try to move all but the first validator to B."""
        for _ in range(2):
            self.poll(HOLDER, B)
        if self.ballots[HOLDER].may_turn:
            self.ballots[HOLDER].lean(B)
            for asker in (HOLDER, REST, REST, REST):
                self.poll(asker, B)
        return {ballot.block for ballot in self.ballots.values() if ballot.stance is FINAL} == {A, B}


def finalize_too_soon(height, samples):
    """A has not tipped, so only the finalize test can err."""
    for _ in range(samples):
        if height.poll(FIRST, A, DRAWS) is FINAL:
            return


def let_go_too_soon(height, samples):
    """A has tipped and is final, so only the let-go test can err."""
    assert height.poll(FIRST, A) is FINAL
    while height.poll(HOLDER, B, 1) is HOLDING:
        pass
    assert height.ballots[HOLDER].stance is DOUBTING
    for _ in range(samples):
        if height.poll(HOLDER, B, DRAWS) is LEANING:
            return


# The stakes, the share that counts, and the p that it is just under.
ATTACKS = {
    finalize_too_soon: ((10, 489, 301, 200), 0.699, 0.7),
    let_go_too_soon: ((10, 491, 299, 200), 0.499, 0.5),
}
every_attack = pytest.mark.parametrize("attack", ATTACKS)


def count_forks(attack, samples, epsilon, trials):
    committee, bits, forks = weakened(ATTACKS[attack][0], epsilon), random.Random(0).getrandbits, 0
    for _ in range(trials):
        height = Height(committee, bits)
        attack(height, samples)
        forks += height.forks()
    return forks


def interval(forks):
    """Clopper and Pearson's, at 99.9% on each side."""
    return betaincinv(forks, TRIALS - forks + 1, 0.001), betaincinv(forks + 1, TRIALS - forks, 0.999)


@every_attack
def test_one_sample_forks_exactly_as_often_as_its_test_errs(attack):
    _, support, share = ATTACKS[attack]
    chance = bdtrc(draws_needed(DRAWS, share, -math.log(EPSILON)) - 1, DRAWS, support)
    low, high = interval(count_forks(attack, 1, EPSILON, TRIALS))
    assert EPSILON / 5 < low < chance < min(high, EPSILON)


@every_attack
def test_more_samples_fork_more_often_than_epsilon_and_less_than_they_are_charged(attack):
    runs = 4 + 3 + 2 + 1
    low, high = interval(count_forks(attack, 4, EPSILON, TRIALS))
    assert EPSILON < low < high < runs * EPSILON


@every_attack
def test_the_same_attack_fails_against_the_real_certificate(attack):
    assert count_forks(attack, 12, None, 100) == 0
