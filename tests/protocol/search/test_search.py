"""The search finds nothing in the production ballot, and finds a fork in each ballot with a mistake in it."""

import pytest

from snowray.protocol.agreement.ray_async.ballot import AGAINST, DOUBTING, HOLDING, LEANING, VOUCHING, Ballot
from snowray.protocol.agreement.sampling import TICK
from tests.protocol.search.network import Bounds, BrokenError, Search, committee_of
from tests.protocol.search.seats import FIELDS

FIVE = Bounds((1, 1, 1, 1, 1), slow=0)
FOUR = Bounds((1, 1, 1, 1), slow=1)
UNEQUAL = Bounds((1, 2, 3, 2), slow=0)
DEEDS = {"turns", "holds", "doubts", "holds again", "lets go", "restarts", "catches up", "finalizes"}


@pytest.mark.parametrize(("bounds", "states"), [(FIVE, 1058), (FOUR, 5290), (UNEQUAL, 1029)], ids=str)
def test_no_state_has_a_fork_or_breaks_a_step_of_the_proof(bounds, states):
    result = Search(bounds).run()
    assert set(result.deeds) >= DEEDS
    assert result.states == states, "docs/rules/fault-tests.md gives this figure"


def test_the_search_accounts_for_every_field_of_a_ballot():
    ballot = Ballot(committee_of(FIVE.stakes), 1, int, sampling=True)
    assert set(vars(ballot)) == set().union(*FIELDS.values())


class CountsAnyHold(Ballot):
    def _vouches(self, now, poll, peer, reply):
        return reply.stance is HOLDING or super()._vouches(now, poll, peer, reply)


class AllowsForNoTick(Ballot):
    def _vouches(self, now, poll, peer, reply):
        return super()._vouches(now - TICK, poll, peer, reply)


class CountsDoubters(Ballot):
    def _vouches(self, now, poll, peer, reply):
        return reply.stance is DOUBTING or super()._vouches(now, poll, peer, reply)


class CountsLeaners(Ballot):
    def _vouches(self, now, poll, peer, reply):
        return reply.stance is LEANING or super()._vouches(now, poll, peer, reply)


class LetsGoOnOldPolls(Ballot):
    def _shows(self, test, poll, since):
        return super()._shows(test, poll, 0 if test == AGAINST else since)


class ForgetsItsHold(Ballot):
    def restore(self, now, block):
        self.lean(block)


class TurnsWhileDoubting(Ballot):
    @property
    def may_turn(self):
        return self.stance is not HOLDING and not self.unsynced


class PassesAtExactlyP(Ballot):
    def __init__(self, *given, **named):
        super().__init__(*given, **named)
        for test in (VOUCHING, AGAINST):
            bars = list(self.bars)
            bars[test] = bars[test]._replace(stake=bars[test].stake - 1)
            self.bars = tuple(bars)


@pytest.mark.parametrize(
    "ballot", [CountsDoubters, CountsLeaners, ForgetsItsHold, TurnsWhileDoubting, PassesAtExactlyP]
)
def test_it_finds_the_fork_in_a_mistaken_ballot(ballot):
    with pytest.raises(BrokenError, match="two blocks are final"):
        Search(UNEQUAL, ballot, proof=False).run()


@pytest.mark.parametrize(
    ("ballot", "problem"),
    [
        (CountsAnyHold, "had not tipped is final"),
        (AllowsForNoTick, "had not tipped is final"),
        (LetsGoOnOldPolls, "first block to tip left it"),
    ],
)
def test_it_finds_the_broken_step_of_a_mistake_that_needs_a_slow_poll(ballot, problem):
    with pytest.raises(BrokenError, match=problem):
        Search(UNEQUAL._replace(slow=1), ballot).run()
