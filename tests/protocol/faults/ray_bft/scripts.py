"""Schedules that random runs seldom find. Each passes as it is, and fails with some mistake put in."""

from snowray.protocol.agreement.ray_bft.messages import Answer, Vote
from tests.protocol.faults.oracle import CONTESTED, REFUSED, require
from tests.protocol.faults.plan import SLOT
from tests.protocol.faults.ray_bft import reports
from tests.protocol.faults.ray_bft.lies import OTHER_CHAIN
from tests.protocol.faults.stage import KEYS, LIAR, Stage


def only_a_precommits(stage, view, block):
    """A and B have prevoted the block."""
    stage.tell("B", "A")
    stage.prevote(view, block, "A")
    assert stage["A"].stored_hold(1) == block


def _two_precommits():
    """A precommits x in view 0, and B precommits y in view 1, which C has prevoted too."""
    stage = Stage()
    x, y = stage.block(b"x"), stage.block(b"y")
    stage.propose(x, "AB")
    only_a_precommits(stage, 0, x)
    stage.enter(1, "BC")
    stage.lead(1, y, "BC", stage.reports_of("BC"))
    stage.tell("C", "B")
    stage.prevote(1, y, "B")
    assert stage["B"].stored_hold(1) == y
    return stage, y


def two_precommits_for_different_blocks():
    _two_precommits()[0].heal_and_demand_progress()


def a_second_precommit_and_then_a_report():
    stage, y = _two_precommits()
    stage.enter(1, "AC")
    stage.lead(1, y, "A", stage.reports_of("BC"))
    stage.prevote(1, y, "A")
    assert stage["A"].stored_hold(1) == y
    stage.enter(2, "AC")
    stage.heal_and_demand_progress()


def a_restart_after_a_precommit():
    stage, _ = _two_precommits()
    stage.restart_all("AB")
    stage.heal_and_demand_progress()


def precommits_in_two_views():
    stage, y = _two_precommits()
    stage.enter(2, "AC")
    stage.lead(2, y, "AC", stage.reports_of("AC"), Vote(1, y))
    stage.tell("A", "C")
    stage.precommit(2, y, "C")
    stage.tell("C", "B")
    stage.precommit(2, y, "B")
    stage.heal_and_demand_progress()


def a_liar_with_exactly_a_third_tries_everything():
    """A and the liar have exactly q, too."""
    stage = Stage((2, 1, 1, 2))
    x, y = stage.block(b"x"), stage.block(b"y")
    stage.propose(x, "AB")
    stage.prevote(0, x, "A")
    only_a_precommits(stage, 0, x)
    stage.enter(1, "AB")
    stage.lead(1, y, "B", stage.reports_of("AB"), Vote(1, y))
    stage.propose(y, "C")
    stage.lie("C", Answer(1, final=y))


def a_quorum_of_prevotes_comes_after_its_view():
    stage = Stage()
    x = stage.block(b"x")
    stage.propose(x, "BC")
    stage.enter(1, "AC")
    stage.restart_all("A")
    stage.propose(x, "A")
    stage.prevote(0, x, "A")
    stage.tell("BC", "A")
    stage.heal_and_demand_progress()


def leads_with_reports_that_must_not_count():
    stage = Stage()
    x = stage.block(b"x")
    stage.enter(1, "ABC")
    first = stage.reports_of("BC")
    stage.enter(2, "ABC")
    stage.lead(2, x, "A", first)
    stage.lead(2, x, "B", stage.reports_of("BB"))
    stage.lead(2, x, "C", [reports.signed_report(OTHER_CHAIN, stage.seats, KEYS[one], 1, 2) for one in "AB"])
    stage.enter(3, "ABC")
    stage.lead(3, x, "ABC", stage.reports_of("ABC"))
    for _ in range(2):
        stage.tell("ABC", "ABC")
    assert stage.is_final()
    stage.height = 2
    stage.enter(1, "ABC")
    stage.lead(1, stage.block(b"y"), "A", first)
    stage.heal_and_demand_progress()


def rival_prevotes_in_the_view_of_a_precommit():
    stage = Stage()
    x, y = stage.block(b"x"), stage.block(b"y")
    stage.enter(1, "ABC")
    stage.lead(1, x, "AB", stage.reports_of("ABC"))
    stage.lead(1, y, "C", stage.reports_of("ABC"))
    only_a_precommits(stage, 1, x)
    stage.enter(2, "AC")
    stage.lead(2, y, "C", stage.reports_of("AC"), Vote(1, y))
    stage.heal_and_demand_progress()


def prevotes_in_three_views():
    stage = Stage()
    x, y = stage.block(b"x"), stage.block(b"y")
    for view, block in enumerate([x, y, y], 1):
        stage.enter(view, "ABC")
        stage.lead(view, block, "A", stage.reports_of("BC"))
    stage.heal_and_demand_progress()


def a_precommit_comes_after_the_draws():
    """At no bits of safety, 67 draws finalize."""
    stage = Stage(sampling=True)
    stage.propose(x := stage.block(b"x"), "ABC")
    stage.sample_precommits("C", x, "A", 80)
    only_a_precommits(stage, 0, x)
    stage.tell("A", "C")
    stage.heal_and_demand_progress()


def a_bad_sample_lies_between_two_good_ones():
    stage = Stage(sampling=True)
    stage.propose(x := stage.block(b"x"), "A")
    stage.precommit(0, x, "A")
    for drawn in "LCL":
        stage.sample_precommits("A", x, drawn, 40)
    stage.heal_and_demand_progress()


def a_twin_block_after_restarts():
    stage = Stage()
    x, y = stage.block(b"x"), stage.block(b"y")
    stage.propose(x, "AB")
    only_a_precommits(stage, 0, x)
    stage.restart_all("AB")
    stage.propose(y, "ABC")
    stage.tell("BC", "A")
    stage.prevote(0, y, "A")
    stage.heal_and_demand_progress()


def the_liar_helps_one_to_finalize_and_withdraws():
    stage = Stage()
    x = stage.block(b"x")
    stage.propose(x, "AB")
    stage.tell("AB", "AB")
    stage.prevote(0, x, "AB")
    stage.tell("B", "A")
    stage.precommit(0, x, "A")
    assert [len(stage[name].disk.final) for name in "ABC"] == [1, 0, 0]
    stage.wait(2 * SLOT)
    stage.tell("B", "A")
    stage.tell("A", "B")
    stage.lie("B", Answer(1, 1))
    stage.heal_and_demand_progress()


def three_of_four_restart_on_an_idle_chain():
    """Their word that they sit out is lost."""
    stage = Stage()
    stage.restart_all("ABC")
    stage.heal_and_demand_progress()


def a_lead_comes_before_its_view():
    """Asking for it again would cost most of a view, and this leader does not answer."""
    stage = Stage()
    stage.enter(1, "BC")
    stage.lead(1, stage.block(b"x"), "ABC", stage.reports_of("BC"))
    for _ in range(3):
        stage.tell("ABC", "ABC")
    require(stage.is_final(), "no progress in view 1")


def links_slower_than_the_first_time_outs():
    stage = Stage()
    stage.restart_all("ABC")
    stage.network.latency = 2 * SLOT
    stage.heal_and_demand_progress()


def _every_leader_hears_of(stage, block):
    def hear(liar, sender, message):
        if type(message) is Answer and message.height == 1 and message.wants:
            report = stage.false_report(message.wants, Vote(0, block))
            stage.network.carry(LIAR, [KEYS[name] for name in "ABC"], report)

    stage.liars.hear = hear
    stage.heal_and_demand_progress()


def the_liar_reports_a_block_that_nobody_has():
    stage = Stage()
    stage.enter(1, "ABC")
    _every_leader_hears_of(stage, bytes(32))


def the_liar_reports_a_block_that_everyone_refuses():
    stage = Stage()
    stage.propose(block := stage.block(REFUSED), "ABC")
    stage.enter(1, "ABC")
    _every_leader_hears_of(stage, block)


def a_precommit_on_a_block_that_c_refuses(view=0):
    stage = Stage()
    stage["C"].strict, x = True, stage.block(CONTESTED)
    if view:
        stage.enter(view, "ABC")
        stage.lead(view, x, "AB", stage.reports_of("ABC"))
    else:
        stage.propose(x, "ABC")
    only_a_precommits(stage, view, x)
    return stage


def a_needed_validator_refuses_a_precommitted_block():
    a_precommit_on_a_block_that_c_refuses().heal_and_demand_progress()


def a_prevoter_restarts_and_refuses_a_precommitted_block():
    stage = a_precommit_on_a_block_that_c_refuses(view=1)
    stage["B"].strict = True
    stage.restart_all("B")
    stage.heal_and_demand_progress()
