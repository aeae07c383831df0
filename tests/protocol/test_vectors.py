"""vectors/ray-async.json, against the production ballot and against the plain one from the specification."""

import json
import math
from itertools import accumulate, count
from pathlib import Path

import pytest

from snowray.protocol.agreement.ray_async.ballot import Ballot
from snowray.protocol.agreement.ray_async.messages import Reply, Stance
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.terms import Terms
from snowray.protocol.wire.messages import Member
from tests.protocol.plain_ballot import Limits, PlainBallot

VECTORS = json.loads((Path(__file__).parents[2] / "vectors/ray-async.json").read_text(encoding="utf-8"))


class Production:
    """Gives `Ballot` the methods of the plain one. Its generator makes the draws that the vector lists."""

    def __init__(self, scenario):
        stakes = scenario["stakes"]
        terms = Terms(b"", scenario["max_faulty"], scenario["bits"], scenario["sampling"], 1)
        committee = Committee(terms, 0, list(map(Member.of, stakes, stakes.values())))
        self._ticket_of = dict(zip(stakes, accumulate(stakes.values(), initial=0), strict=False))
        self._tickets, self._tokens, self._ids = [], count(), {}
        self._ballot = ballot = Ballot(committee, 1, self._bits, sampling=True)
        self.lean, self.synced, self.restore = ballot.lean, ballot.synced, ballot.restore

    def _bits(self, bits):
        return next(self._tokens) if bits == 128 else self._tickets.pop()

    def draw(self, now, id, draws):
        self._tickets = [self._ticket_of[peer] for peer, times in (draws or {}).items() for _ in range(times)]
        self._ids[id] = self._ballot.draw(now, len(self._tickets) or None).id

    def hear(self, now, peer, id, stance, block, hold, age):
        self._ballot.hear(now, peer, Reply(1, self._ids.get(id), Stance[stance.upper()], block, hold, age))

    def state(self):
        ballot = self._ballot
        return ballot.stance.name.lower(), ballot.block, ballot.record, ballot.unsynced


class Plain(PlainBallot):
    def __init__(self, scenario):
        stakes = scenario["stakes"]
        level = math.ldexp(1 / (2 * len(stakes)), -scenario["bits"] - 20 - 16)
        super().__init__(stakes, scenario["max_faulty"], level, scenario["sampling"], Limits())

    def state(self):
        return self.stance, self.block, self.record, self.syncing


def test_the_vectors_have_a_version():
    assert VECTORS["version"] == 1


@pytest.mark.parametrize("scenario", VECTORS["scenarios"], ids=lambda scenario: scenario["name"])
@pytest.mark.parametrize("kind", [Production, Plain])
def test_the_ballot_follows_the_vectors(scenario, kind):
    ballot = kind(scenario)
    for event in scenario["events"]:
        match event["do"]:
            case "lean":
                ballot.lean(event["block"])
            case "draw":
                ballot.draw(event["at"], event["poll"], event["draws"])
            case "reply":
                answer = (event["stance"], event["block"], event.get("hold"), event.get("age", 0))
                ballot.hear(event["at"], event["from"], event["poll"], *answer)
            case "synced":
                ballot.synced(event["at"])
            case "restart":
                record, ballot = ballot.state()[2], kind(scenario)
                ballot.restore(event["at"], record)
        assert ballot.state() == tuple(event["expect"].values()), event
