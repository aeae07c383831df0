"""For each mistake, a schedule under which it forks the chain, and under which the real machine does not.

A, B, C and D are honest. The fifth validator lies: it proposes both red and blue, and since the clocks are
set to the rounds in which it guides, its word is every poll's target.
"""

import random
from itertools import count

import pytest

from snowray.node.rounds.blocks import sign_block
from snowray.node.rounds.machine import Machine
from snowray.node.rounds.messages import Answer, Blocks, Finals, Query
from tests.node.simulation import mistakes
from tests.node.simulation.parts import Disk, committee_of, key

LIAR = 4
PLACES = dict(zip("ABCD", range(4), strict=True))
COMMITTEE = next(c for c in (committee_of([1] * 5, seed) for seed in count()) if c.proposers(1)[0] == LIAR)
RED, BLUE = (
    sign_block(COMMITTEE.chain, 1, COMMITTEE.chain, LIAR, key(LIAR), [name]) for name in (b"r", b"b")
)


class Stage:
    """At first everyone has both blocks, and leans to red."""

    def __init__(self):
        self.round = 0
        self.disks = {name: Disk(COMMITTEE.chain) for name in PLACES}
        self.machines = {}
        self._rng = random.Random(1)
        self.restart("ABCD")

    def restart(self, names):
        for name in names:
            place = PLACES[name]
            self.machines[name] = Machine(
                COMMITTEE, place, key(place), self.disks[name], self._rng.getrandbits
            )
            for hashed in (RED, BLUE):
                self.give(name, LIAR, Blocks((hashed.block,)))

    def give(self, name, sender, message):
        self.machines[name].receive(sender, message)
        return self._queries(name)

    def _queries(self, name):
        output = self.machines[name].ready()
        self.disks[name].save(output.vote, output.final)
        return [message for _, message in output.send if isinstance(message, Query)]

    def play(self, lie, **hears):
        """One round for those named, each of which hears the liar and those listed for it.

        One that is listed and not named has a stopped clock, and is asked. Returns the round's queries.
        """
        self.round = next(r for r in count(self.round + 1) if COMMITTEE.guide(1, r) == LIAR)
        said = {}
        for name in hears:
            self.machines[name].tick(self.round)
            said[name] = self._queries(name)
        for name, speakers in hears.items():
            told = lie[name] if isinstance(lie, dict) else lie
            if told:
                self.give(name, LIAR, Query(1, self.round, Answer(told.hash, holding=True)))
            for speaker in speakers:
                if speaker in said:
                    replies = said[speaker]
                else:
                    replies = [
                        reply for query in said[name] for reply in self.give(speaker, PLACES[name], query)
                    ]
                for reply in replies:
                    self.give(name, PLACES[speaker], reply)
        return said

    def feed_red_to_a(self):
        for _ in range(5):
            self.play(RED, A="BCD", B="", C="", D="")

    def push_blue_without_a(self):
        for _ in range(60):
            self.play(BLUE, B="CD", C="BD", D="BC")

    def finals(self):
        return {disk.final[0].hash for disk in self.disks.values() if disk.final}


def all_hold_red_and_a_finalizes(stage):
    for _ in range(5):
        stage.play(RED, A="BCD", B="AC", C="AD", D="AB")
    assert stage.finals() == {RED.hash}


def two_hold_red_and_two_lean_blue(stage):
    stage.play({"A": BLUE, "B": RED, "C": RED, "D": BLUE}, A="", B="ACD", C="ABD", D="")


def stale_answers(stage):
    """B and C have fast clocks, and ask about a far round while A and D still lean to blue."""
    two_hold_red_and_two_lean_blue(stage)
    stage.play(BLUE, A="", D="")
    now = stage.round
    stage.round += 10_000
    stage.play(BLUE, B="AD", C="AD")
    later, stage.round = stage.round, now
    stage.play(RED, A="", D="")
    stage.play(RED, A="BCD", D="ABC")
    for _ in range(5):
        stage.play(RED, A="BCD", D="")
    stage.round = later
    stage.push_blue_without_a()


def withheld_replies(stage):
    """The replies that would have turned B and C come after A has finalized on their word."""
    two_hold_red_and_two_lean_blue(stage)
    withheld = stage.play({"A": RED, "B": BLUE, "C": BLUE, "D": RED}, A="", B="", C="", D="")
    stage.play(RED, A="BCD", B="", C="", D="ABC")
    stage.feed_red_to_a()
    for name in "BC":
        for speaker in "AD":
            stage.give(name, PLACES[speaker], *withheld[speaker])
    stage.push_blue_without_a()


def silence_after_finality(stage):
    all_hold_red_and_a_finalizes(stage)
    stage.play(None, B="", C="", D="")
    stage.push_blue_without_a()


def only_a_hears(stage):
    stage.feed_red_to_a()
    stage.push_blue_without_a()


def restarts_after_finality(stage):
    all_hold_red_and_a_finalizes(stage)
    stage.restart("BCD")
    stage.push_blue_without_a()


def a_lying_guide_after_finality(stage):
    all_hold_red_and_a_finalizes(stage)
    stage.push_blue_without_a()


def false_reports(stage):
    stage.give("A", LIAR, Finals(1, (RED.hash,)))
    stage.push_blue_without_a()


SCHEDULES = {
    mistakes.answer_with_the_current_value: stale_answers,
    mistakes.apply_a_poll_late: withheld_replies,
    mistakes.count_missing_replies_against: silence_after_finality,
    mistakes.count_leaners_as_evidence: only_a_hears,
    mistakes.forget_a_hold_on_restart: restarts_after_finality,
    mistakes.let_holders_follow_the_target: a_lying_guide_after_finality,
    mistakes.catch_up_at_exactly_max_faulty: false_reports,
}


@pytest.mark.parametrize("mistake", mistakes.MISTAKES)
def test_the_schedule_forks_the_mistake_and_not_the_machine(mistake, monkeypatch):
    sound = Stage()
    SCHEDULES[mistake](sound)
    assert len(sound.finals()) <= 1

    mistake(monkeypatch)
    broken = Stage()
    SCHEDULES[mistake](broken)
    assert broken.finals() == {RED.hash, BLUE.hash}
