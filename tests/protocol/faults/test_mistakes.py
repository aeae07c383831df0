"""Each mistake, put in on purpose, fails the fault runs for the reason that it should.

`python -m tests.protocol.faults.test_mistakes` finds the seeds again, after a change has moved them.
"""

import json
from pathlib import Path

import pytest

import tests.protocol.faults.ray_bft.mistakes  # noqa: F401
from tests.protocol.faults.mistakes import MISTAKES
from tests.protocol.faults.oracle import ExcusedError
from tests.protocol.faults.ray_bft import scripts
from tests.protocol.faults.ray_bft.judge import KNOWN_LIMIT

SEEDS_FILE = Path(__file__).with_name("seeds.json")
LIKELY_SEEDS = json.loads(SEEDS_FILE.read_text())
SCRIPTED = {name: one for name, one in MISTAKES.items() if one.script}
SEARCHED = {name: one for name, one in MISTAKES.items() if not one.script}


@pytest.mark.parametrize("name", SEARCHED)
def test_a_random_run_catches_the_mistake(name):
    caught = MISTAKES[name].catching_seed(LIKELY_SEEDS.get(name, 0))
    assert caught is not None
    assert MISTAKES[name].failure(caught) is None


@pytest.mark.parametrize("name", SCRIPTED)
def test_a_script_catches_the_mistake(name, monkeypatch):
    mistake = MISTAKES[name]
    mistake.script()
    mistake.put_in(monkeypatch)
    with pytest.raises(AssertionError, match=mistake.report):
        mistake.script()


def test_a_height_waits_if_those_who_prevoted_a_precommitted_block_in_view_0_restart_and_refuse_it():
    stage = scripts.a_precommit_on_a_block_that_c_refuses()
    block = stage["A"].stored_hold(1)
    stage["B"].strict = True
    stage.restart_all("B")
    with pytest.raises(ExcusedError, match=KNOWN_LIMIT):
        stage.heal_and_demand_progress()
    stage["B"].strict = False
    stage.heal_and_demand_progress()
    assert stage["C"].disk.hashes(1, 1) == [block]


if __name__ == "__main__":
    for name, mistake in SEARCHED.items():
        if (seed := mistake.catching_seed(LIKELY_SEEDS.get(name, 0))) is not None:
            LIKELY_SEEDS[name] = seed
            SEEDS_FILE.write_text(json.dumps(LIKELY_SEEDS, indent=2) + "\n")
        print(name, seed, flush=True)
