"""Every state that a few validators and a liar can reach at one height, with the proof checked at each step.

The network keeps, for each slow poll, every answer that each validator has had since the draws. The adversary
may deliver any of them, at any time, in any order, or never. Two reductions keep the search small:

- Validators of equal stake are interchangeable, and so are the two blocks.
- A state is skipped if one that was reached differs only in having more replies to deliver.

No bound is put on the number of steps. The search ends when nothing new can be reached.
"""

import heapq
from collections import Counter
from functools import cache
from itertools import count
from typing import NamedTuple

from snowray.protocol.agreement.ray_async.ballot import DOUBTING, FINAL, HOLDING, LEANING, Ballot
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.terms import Terms
from snowray.protocol.wire.messages import Member
from tests.protocol.search.seats import ANY_KIND, OTHER, SHIFTS, WIDTH, A, B, Seat, Seats, Step


class Bounds(NamedTuple):
    stakes: tuple[int, ...]
    """The last is the liar's, and is all that `max_faulty` allows."""
    slow: int
    """The most slow polls that are open at once."""
    slow_each: int = 1


class Result(NamedTuple):
    states: int
    deeds: Counter


class BrokenError(Exception):
    """Its first line is the problem. The rest is the way there, where each line may rename the last's."""


class State(NamedTuple):
    seats: tuple[Seat, ...]
    masks: tuple[tuple[int, ...], ...]
    """For each validator's slow polls, the replies that honest validators have sent."""
    tipped: bytes | None
    keepers: tuple[bool, ...]
    """Who was holding at the instant when it tipped."""


def committee_of(stakes):
    members = [Member.of(bytes([place]), stake) for place, stake in enumerate(stakes)]
    committee = Committee(Terms(b"", stakes[-1] / sum(stakes), 128, sampling=True, slot=1), 0, members)
    if committee.faulty_stake != stakes[-1]:
        raise ValueError("the liar's share must be a short decimal")
    return committee


class Search:
    def __init__(self, bounds, ballot=Ballot, *, proof=True):
        """With `proof` false it looks only for forks."""
        self._bounds, self._proof = bounds, proof
        self._committee = committee_of(bounds.stakes)
        self._seats = Seats(self._committee, ballot)
        self._stakes = bounds.stakes[:-1]
        if list(self._stakes) != sorted(self._stakes):
            raise ValueError("list the honest stakes in rising order")
        self._reached = {}
        self._ranks = {}
        self._deeds = Counter()
        self._renaming = cache(self._renaming)
        self._renamed = cache(self._renamed)

    def run(self):
        """States with the most replies go first, since they make others needless."""
        honest, order, states = len(self._stakes), count(), 0
        start = State((Seat(),) * honest, ((),) * honest, None, (False,) * honest)
        queue = [(0, 0, *self._admit(start), None)]
        while queue:
            _, _, state, replies, rivals, way = heapq.heappop(queue)
            if replies not in rivals:
                continue
            states += 1
            for place, step, masks in self._steps(state):
                self._deeds[step.deed] += 1
                onward = (way, state, place, step)
                if admitted := self._admit(self._after(state, place, step, masks, onward)):
                    heapq.heappush(queue, (-admitted[1].bit_count(), next(order), *admitted, onward))
        return Result(states, self._deeds)

    def _steps(self, state):
        """Each step, with who takes it and the masks that its `kept` chooses from."""
        seats, bounds = self._seats, self._bounds
        answers = sum(seats.answer(seat)[1] << WIDTH * place for place, seat in enumerate(state.seats))
        has_room = sum(map(len, state.masks)) < bounds.slow
        reported = [block for block in (A, B) if self._is_reported(state, block)]
        for place, (seat, masks) in enumerate(zip(state.seats, state.masks, strict=True)):
            if seat.stance is FINAL:
                continue
            masks = (*masks, answers)
            steps = [*seats.alone(seat), *(Step("catches up", Seat(FINAL, block), ()) for block in reported)]
            for poll, mask in enumerate(masks):
                steps += seats.hearing(seat, poll, mask)
            steps += [seats.closing(seat, poll) for poll in range(seat.polls)]
            if has_room and seat.polls < bounds.slow_each:
                steps.append(seats.drawing(seat))
            for step in steps:
                yield place, step, masks

    def _is_reported(self, state, block):
        final = sum(
            stake for stake, seat in zip(self._stakes, state.seats, strict=True) if seat[:2] == (FINAL, block)
        )
        return self._committee.includes_honest(final + self._bounds.stakes[-1])

    def _after(self, state, place, step, own, way):
        seat, tipped, keepers = step.seat, state.tipped, state.keepers
        seats = (*state.seats[:place], seat, *state.seats[place + 1 :])
        if seat.stance is FINAL and (FINAL, OTHER[seat.block]) in (other[:2] for other in seats):
            raise _broken("two blocks are final", way)
        if self._proof:
            if problem := _problem(seat, tipped, keepers[place]):
                raise _broken(problem, way)
            if seat.stance is HOLDING and seat.block != tipped:
                holders = tuple(other[:2] == seat[:2] for other in seats)
                stake = sum(stake for stake, holds in zip(self._stakes, holders, strict=True) if holds)
                if 2 * stake > self._committee.total:
                    if tipped is not None:
                        raise _broken("a second block tipped", way)
                    tipped, keepers = seat.block, holders
        said = self._seats.answer(seat)[0] << WIDTH * place
        masks = [polls and tuple([mask | said for mask in polls]) for polls in state.masks]
        masks[place] = tuple([own[poll] | said for poll in step.kept])
        return State(seats, masks, tipped, keepers)

    def _admit(self, state):
        """The state in its standard form, unless one that was reached covers it."""
        seats, tipped, keepers, order, mirror, rivals = self._renaming(
            state.seats, state.tipped, state.keepers
        )
        masks, replies = [], 0
        for place in order:
            polls = state.masks[place]
            if polls:
                polls = tuple([self._renamed(mask, order, mirror) for mask in polls])
                for mask in polls:
                    replies = replies << WIDTH * len(order) | mask
            masks.append(polls)
        for rival in rivals:
            if replies | rival == rival:
                return None
        rivals[:] = [replies, *(rival for rival in rivals if replies | rival != replies)]
        return State(seats, tuple(masks), tipped, keepers), replies, rivals

    def _renaming(self, seats, tipped, keepers):
        """The least form among its symmetries, how to get there, and the masks reached with that form."""
        forms = []
        for mirror in (False, True):
            turned = [seat.mirrored() for seat in seats] if mirror else seats
            ranks = (self._ranks.setdefault(seat, len(self._ranks)) for seat in turned)
            rows = sorted(zip(self._stakes, ranks, keepers, count(), strict=False))
            order = tuple(row[-1] for row in rows)
            form = (tuple(turned[place] for place in order), OTHER[tipped] if mirror else tipped)
            forms.append(([row[:-1] for row in rows], form[1] or b"", mirror, order, form))
        *_, mirror, order, form = min(forms)
        form = (*form, tuple(keepers[place] for place in order))
        return *form, order, mirror, self._reached.setdefault(form, [])

    def _renamed(self, mask, order, mirror):
        renamed = 0
        for new, old in enumerate(order):
            for block, shift in SHIFTS.items():
                kinds = mask >> WIDTH * old + shift & ANY_KIND
                renamed |= kinds << WIDTH * new + SHIFTS[OTHER[block] if mirror else block]
        return renamed


def _problem(seat, tipped, is_keeper):
    if seat.stance is FINAL:
        return None if seat.block == tipped else "a block that had not tipped is final"
    if is_keeper and (seat.block != tipped or seat.record != tipped or seat.stance is LEANING):
        return "a holder of the first block to tip left it"
    if seat.disk != (seat.block if seat.stance in (HOLDING, DOUBTING) else None):
        return "an answer disagrees with the disk"
    return None


def _broken(problem, way):
    lines = []
    while way is not None:
        way, state, place, step = way
        answers = (
            f"{seat.stance.name.lower()} {seat.block.decode()}" if seat.stance else "-"
            for seat in state.seats
        )
        lines.append(f"[{', '.join(answers)}]: {place} {step.deed}")
    return BrokenError("\n".join([problem, *reversed(lines)]))
