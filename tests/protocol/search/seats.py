"""All that one honest validator can do next, found by running the production `Ballot`.

Between steps a ballot is packed into a `Seat`, which leaves out whatever the adversary can supply again:

- Tallies. A reply that was sent stays deliverable for ever, so one that causes no step can wait until it
  does. Each step is therefore made by a *burst*: replies to one poll, all for one block, from any subset
  of the validators, each delivered twice. test_ballot.py checks that only the set of replies matters.
- Hold numbers and times. To a poll, a hold is either OLD, with a number that the asker heard before it drew,
  or NEW, with another number and the greatest age that the fastest allowed clock could give it. An old hold
  may also pass as new, since the asker need not have heard of it.
"""

import copy
from functools import cache
from itertools import count
from typing import NamedTuple

from snowray.protocol.agreement.ray_async.ballot import DOUBTING, FINAL, HOLDING, LEANING, Ballot
from snowray.protocol.agreement.ray_async.messages import Reply
from snowray.protocol.agreement.sampling import TICK

A, B = b"A", b"B"
OTHER = {A: B, B: A, None: None}

KINDS = LEANS, DOUBTS, NEW, OLD, IS_FINAL = range(5)
"""A set of replies is a mask, with a bit for each validator, block and kind."""
SHIFTS = {A: 0, B: len(KINDS)}
WIDTH = 2 * len(KINDS)
ANY_KIND = (1 << len(KINDS)) - 1

_WAIT = 1_000_000
_SAID = (
    (LEANING, None, 0),
    (DOUBTING, None, 0),
    (HOLDING, b"new", 11 * (_WAIT + TICK) // 10 + TICK - 1),
    (HOLDING, b"old", 0),
    (FINAL, None, 0),
)
_KIND_OF = {LEANING: LEANS, DOUBTING: DOUBTS, HOLDING: NEW, FINAL: IS_FINAL}

FIELDS = {
    "packed": {"stance", "block", "record", "unsynced", "_polls", "_drawn", "_doubt_began", "_hold_began"},
    "supplied by the adversary": {"hold", "_held_at", "_holds_heard"},
    "only for runs, which are too short here to pass": {"samples", "_short"},
    "constant": {"height", "bars", "_committee", "_random_bits", "_sampling"},
}
"""What becomes of each field of a ballot. A test fails if the ballot gains one that is not here."""


class Seat(NamedTuple):
    stance: int | None = None
    block: bytes | None = None
    record: bytes | None = None
    unsynced: bool = False
    disk: bytes | None = None
    """The record as it was last synced."""
    polls: int = 0
    """The slow polls: those that stay open while other steps are taken."""
    doubt_began: int = 0
    hold_began: int = 0
    """How many of the slow polls were drawn before each."""

    def mirrored(self):
        return self._replace(block=OTHER[self.block], record=OTHER[self.record], disk=OTHER[self.disk])


class Step(NamedTuple):
    deed: str
    seat: Seat
    kept: tuple[int, ...]
    """Which of the slow polls are still open. One that was just drawn comes after the others."""


class Seats:
    """The last member of the committee lies. A validator's replies to itself are delayed like any other."""

    def __init__(self, committee, ballot=Ballot):
        self._committee, self._ballot = committee, ballot
        self._tokens = count()
        self._any_from_liar = (1 << WIDTH) - 1 << WIDTH * (len(committee.keys) - 1)
        self._midway = {}
        for name in ("answer", "alone", "hearing", "drawing", "closing", "_begin", "_burst", "_hear"):
            setattr(self, name, cache(getattr(self, name)))

    def _bits(self, bits):
        """Fresh tokens, and draws that land on the liar."""
        return next(self._tokens) if bits == 128 else self._committee.total - 1

    def _new(self):
        return self._ballot(self._committee, 1, self._bits, sampling=True)

    def _unpack(self, seat):
        ballot = self._new()
        for peer in self._committee.keys:
            ballot.hear(0, peer, Reply(1, b"an earlier poll", HOLDING, A, b"old"))
        ids = [ballot.draw(0, None).id for _ in range(seat.polls)]
        ballot.stance, ballot.block, ballot.record, ballot.unsynced = seat[:4]
        ballot.hold = b"own" if seat.stance is HOLDING else None
        ballot._doubt_began, ballot._hold_began = seat.doubt_began, seat.hold_began
        return ballot, ids

    def _pack(self, deed, ballot, disk, ids):
        if ballot.stance is FINAL:
            return Step("finalizes", Seat(FINAL, ballot.block), ())
        kept = tuple(place for place, id in enumerate(ids) if id in ballot._polls)
        numbers = [ballot._polls[ids[place]].number for place in kept]
        began = (
            sum(number < mark for number in numbers) for mark in (ballot._doubt_began, ballot._hold_began)
        )
        seat = Seat(ballot.stance, ballot.block, ballot.record, ballot.unsynced, disk, len(kept), *began)
        return Step(deed, seat, kept)

    def answer(self, seat):
        """Its reply, as one validator's part of a mask: to the polls that are open, and to one drawn now."""
        reply = self._unpack(seat)[0].answer(0, b"")
        if reply is None:
            return 0, 0
        said = 1 << _KIND_OF[reply.stance] + SHIFTS[reply.block]
        return said, said | (1 << OLD + SHIFTS[reply.block] if reply.stance is HOLDING else 0)

    def alone(self, seat):
        """The steps that need no honest peer."""
        steps = []
        for block in (A, B):
            ballot, ids = self._unpack(seat)
            if ballot.may_turn:
                ballot.lean(block)
                steps.append(self._pack("turns", ballot, seat.disk, ids))
        if seat.unsynced:
            ballot, ids = self._unpack(seat)
            ballot.synced(0)
            deed = "lets go" if seat.record is None else "holds again" if seat.disk else "holds"
            steps.append(self._pack(deed, ballot, seat.record, ids))
        for disk in dict.fromkeys([seat.disk, seat.record]):
            ballot = self._new()
            if disk is not None:
                ballot.restore(0, disk)
            steps.append(self._pack("restarts", ballot, disk, ()))
        # A sample that reaches only the liar lets it make any holder doubt at any time.
        steps += self._bursts(self._begin(seat, seat.polls, 1), 0)
        return [step for step in steps if step.seat != seat]

    def drawing(self, seat):
        ballot, ids = self._unpack(seat)
        return self._pack("draws a slow poll", ballot, seat.disk, [*ids, ballot.draw(0, None).id])

    def closing(self, seat, place):
        ballot, ids = self._unpack(seat)
        del ballot._polls[ids[place]]
        return self._pack("gives up a slow poll", ballot, seat.disk, ids)

    def hearing(self, seat, place, mask):
        """The steps that these replies can cause, in a slow poll or, after the last, in one drawn now."""
        steps = self._bursts(self._begin(seat, place, None), mask)
        if place < seat.polls:
            steps |= self._bursts(self._begin(seat, place, 0), mask)
        return [step for step in steps if step.seat != seat]

    def _begin(self, seat, place, draws):
        """Draws a newer poll first, unless `draws` is 0."""
        ballot, ids = self._unpack(seat)
        newer = [] if draws == 0 else [ballot.draw(0, draws).id]
        return self._note(ballot, (seat.disk, tuple(ids), (ids + newer)[place]))

    def _note(self, ballot, burst):
        """Ballots that differ only in which reply gave them a count share a number."""
        tallies = (frozenset(tally.counted) for poll in ballot._polls.values() for tally in poll.tallies)
        key = (burst, self._pack("", ballot, *burst[:2]), *tallies)
        return self._midway.setdefault(key, _Midway(ballot, burst))

    def _bursts(self, start, mask):
        mask |= self._any_from_liar
        places = range(len(self._committee.keys))
        steps = {}
        for block, shift in SHIFTS.items():
            steps |= self._burst(
                start, block, tuple(mask >> WIDTH * place + shift & ANY_KIND for place in places)
            )
        return steps

    def _burst(self, midway, block, kinds):
        """`kinds` has what each of the last validators may say. Any of them may also stay silent."""
        if not kinds:
            ballot = midway.ballot
            deed = "doubts" if ballot.stance is DOUBTING and not ballot.unsynced else "begins a sync"
            return {self._pack(deed, ballot, *midway.burst[:2]): None}
        peer = self._committee.keys[-len(kinds)]
        heard = (self._hear(midway, peer, block, kind) for kind in KINDS if kinds[0] >> kind & 1)
        steps = {}
        for after in dict.fromkeys([midway, *heard]):
            steps |= self._burst(after, block, kinds[1:])
        return steps

    def _hear(self, midway, peer, block, kind):
        ballot, (stance, hold, age) = _copy(midway.ballot), _SAID[kind]
        for _ in range(2):
            ballot.hear(_WAIT, peer, Reply(1, midway.burst[2], stance, block, hold, age))
        return self._note(ballot, midway.burst)


class _Midway:
    """A ballot during a burst, with its disk, its slow polls and the poll that is being answered."""

    def __init__(self, ballot, burst):
        self.ballot, self.burst = ballot, burst


def _copy(ballot):
    twin = copy.copy(ballot)
    twin._holds_heard, twin._short, twin._polls = dict(ballot._holds_heard), list(ballot._short), {}
    for id, poll in ballot._polls.items():
        twin._polls[id] = type(poll)(id, poll.number, poll.sample, poll.weights, poll.size, poll.drawn_at)
        for old, new in zip(poll.tallies, twin._polls[id].tallies, strict=True):
            new.counted, new.stake, new.weight = set(old.counted), old.stake, old.weight
    return twin
