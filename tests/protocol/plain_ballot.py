"""The slow oracle of `Ballot`, written from docs/rules/spec-ray-async.md.

It keeps every reply, and counts afresh.
Its caller makes the draws and names the polls, so it needs no randomness.
"""

from fractions import Fraction
from typing import NamedTuple

from scipy.special import bdtrc

TICK = 1000


class Limits(NamedTuple):
    polls_kept: int = 64
    run_draws: int = 2**16


class Drawn(NamedTuple):
    id: object
    draws: dict | None
    at: int
    event: int
    is_early: bool
    known_holds: dict
    replies: list
    """Who replied, the block that it named, and whether its hold was old enough or its answer final."""


class PlainBallot:
    def __init__(self, stakes, max_faulty, level, sampling, limits):
        self.stance = self.block = self.record = self.held_at = None
        self.syncing = False
        self.holds = 0
        self.passed_by = None
        """Which form of the test passed last."""
        self._stakes, self._total, self._sampling, self._limits = (
            stakes,
            sum(stakes.values()),
            sampling,
            limits,
        )
        self._shares = {
            "hold": Fraction(3, 4),
            "finalize": Fraction(1, 2) + Fraction(str(max_faulty)),
            "let go": Fraction(1, 2),
        }
        self._level = level
        self._polls, self._last_holds = [], {}
        self._event = self._named = self._doubted = self._held = 0

    def _next_event(self):
        self._event += 1
        return self._event

    def lean(self, block):
        if self.stance not in (None, "leaning") or self.syncing:
            raise RuntimeError("it is bound")
        if block != self.block:
            self.stance, self.block, self._named = "leaning", block, self._next_event()

    def restore(self, now, block):
        self.block = self.record = block
        self._hold(now)

    def _hold(self, now):
        self.stance, self.held_at, self._held = "holding", now, self._next_event()
        self.holds += 1

    def synced(self, now):
        if self.syncing and self.stance != "final":
            if self.record is None:
                self.stance = "leaning"
            else:
                self._hold(now)
        self.syncing = False

    def draw(self, now, id, draws):
        is_early = sum(poll.draws is not None for poll in self._polls) < 2
        self._polls.append(Drawn(id, draws, now, self._next_event(), is_early, dict(self._last_holds), []))

    def hear(self, now, peer, id, stance, block, hold=None, age=0):
        for poll in self._polls_since(self._named):
            asked = peer in (self._stakes if poll.draws is None else poll.draws)
            if poll.id == id and asked and self.stance not in (None, "final"):
                by_number = poll.known_holds.get(peer) == self._last_holds.get(peer) == hold is not None
                by_age = self._sampling and age - TICK >= Fraction(11, 10) * (now - poll.at + TICK)
                before = {test: self._counted(test, poll) for test in self._shares}
                poll.replies.append(
                    (peer, block, stance == "final" or (stance == "holding" and (by_number or by_age)))
                )
                self._step(poll, {test for test in before if self._counted(test, poll) != before[test]})
        if stance == "holding" and hold != self._last_holds.get(peer):
            self._last_holds[peer] = hold
            for poll in self._polls:
                poll.known_holds.pop(peer, None)

    def _polls_since(self, event):
        return [poll for poll in self._polls[-self._limits.polls_kept :] if poll.event > event]

    def _counted(self, test, poll):
        if test == "let go":
            return {peer for peer, block, _ in poll.replies if block != self.block}
        return {
            peer for peer, block, firm in poll.replies if block == self.block and (firm or test == "hold")
        }

    def _step(self, poll, grown):
        since_doubt = max(self._named, self._doubted)
        if "finalize" in grown and self._shows("finalize", poll, self._named):
            self.stance = "final"
        elif self.syncing:
            return
        elif "hold" in grown and self.stance != "holding" and self._shows("hold", poll, since_doubt):
            self.record, self.syncing = self.block, True
        elif "let go" in grown and self.stance == "doubting" and self._shows("let go", poll, since_doubt):
            self.record, self.syncing = None, True
        elif "let go" in grown and self.stance == "holding" and poll.event > self._held:
            weights = poll.draws or self._stakes
            if 2 * sum(weights[peer] for peer in self._counted("let go", poll)) > sum(weights.values()):
                self.stance, self._doubted = "doubting", self._next_event()

    def _shows(self, test, poll, since):
        share = self._shares[test]
        if poll.event < since:
            return False
        if sum(self._stakes[peer] for peer in self._counted(test, poll)) > share * self._total:
            self.passed_by = "stake"
            return True
        samples = [one for one in self._polls_since(since) if one.draws and poll.draws]
        sizes = [sum(one.draws.values()) for one in samples]
        counts = [sum(one.draws[peer] for peer in self._counted(test, one)) for one in samples]
        for end, last in enumerate(samples, 1):
            level = 2.0**-20 if test == "hold" and last.is_early else self._level
            for start in range(end):
                size, count = sum(sizes[start:end]), sum(counts[start:end])
                if count and size <= self._limits.run_draws and bdtrc(count - 1, size, float(share)) <= level:
                    self.passed_by = "draws"
                    return True
        return False
