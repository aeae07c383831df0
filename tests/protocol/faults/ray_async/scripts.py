"""A schedule that random runs seldom find. It passes as it is, and fails with a mistake put in."""

from snowray.protocol.agreement.ray_async.messages import Query, Reply, Stance
from snowray.protocol.host import Received
from tests.protocol.faults.plan import MS
from tests.protocol.faults.seams import seams
from tests.protocol.faults.stage import KEYS, LIAR, Stage


def a_fast_clock_times_a_hold_that_began_just_after_the_draws():
    stage = Stage(rule="ray-async")
    last = stage.network.last
    with seams(stage):
        stage["A"].rate, stage["C"].rate = 110, 100
        stage.restart_all("ABC")
        stage.propose(x := stage.block(b"x"), "ABC")
        early = last[KEYS["C"], KEYS["A"], Query]
        stage.tell("A", "BC", Query)
        stage.tell("BC", "A", Reply)
        stage.lie("A", Reply(1, last[KEYS["A"], LIAR, Query].poll, Stance.LEANING, x))
        assert stage["A"].stored_hold(1) == x
        stage.wait(200 * MS)
        stage["A"].receive([Received(KEYS["C"], early)])
        stage.tell("A", "C", Reply)
        stage["C"].probe.close()
