"""The functions behind the commands, as a notebook calls them."""

import inspect
import json
from pathlib import Path

import msgspec
import pytest
from matplotlib.figure import Figure

import snowray as library
from snowray.design.flags import SHARED_FLAGS
from snowray.design.lockstep import lab
from tests.cli.released import surface


@pytest.fixture(autouse=True)
def among_the_inputs(tmp_path, monkeypatch):
    surface.copy_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)


def as_printed(result, printed):
    """The result's attributes that have the names of the JSON's fields, as JSON."""
    return json.loads(msgspec.json.encode({name: getattr(result, name) for name in printed}, enc_hook=str))


def test_simulate_returns_what_the_command_prints():
    found = library.simulate(
        validators="stakes.csv", rule=["ray", "static"], faulty_id="v12", trials=4, seed=2
    )
    printed = surface.printed(
        "simulate --validators stakes.csv --rule ray --rule static --faulty-id v12 --trials 4 --seed 2"
    )
    assert as_printed(found, printed) == printed
    assert isinstance(found.figure(), Figure)


def test_replay_returns_what_the_command_prints():
    found = library.replay(Path("polls.csv"), rule="snowflake-plus", delta=2**-20, validators=200)
    printed = surface.printed("replay polls.csv --rule snowflake-plus --delta 2^-20 --validators 200")
    assert as_printed(found, printed) == printed
    assert found.decisions
    assert isinstance(found.figure(), Figure)


def test_replay_takes_a_nodes_records():
    assert isinstance(library.replay("chain.txt").figure(), Figure)
    for scrapes, polls in ((["before.txt", "after.txt"], 10_000), ("after.txt", 19_000)):
        assert library.replay(scrapes).fields()["chains"][0]["polls"] == polls


def test_sweep_returns_what_the_command_prints():
    assert library.sweep("plan.toml").resumed == 0
    found, printed = library.sweep("plan.toml"), surface.printed("sweep plan.toml")
    assert as_printed(found, printed) == printed
    assert isinstance(found.figure(), Figure)


def test_a_sweep_can_be_handed_its_validators():
    Path("open.toml").write_text('rule = "static"\ntrials = 2')
    (cell,) = library.sweep("open.toml", validators=library.read_validators("validators.json")).results
    assert cell["inactive_stake"] > 0
    assert cell["validators"] == "given in Python"
    assert library.sweep("open.toml", validators=library.read_validators(30)).resumed == 0
    with pytest.raises(library.InputError, match="its own validators"):
        library.sweep("plan.toml", validators=30)


def test_validators_may_come_in_any_form():
    def polls(validators):
        return library.simulate(validators=validators, rule="static", split=0.8, trials=3).results[0].polls

    assert polls("stakes.csv") == polls(Path("stakes.csv")) == polls(library.read_validators("stakes.csv"))
    assert polls(24) == polls("24") != polls("stakes.csv")


@pytest.mark.parametrize("command", ["simulate", "replay", "sweep"])
def test_each_flag_is_a_keyword_that_help_shows(command):
    function = getattr(library, command)
    shown = {
        *inspect.signature(function).parameters,
        *function.__doc__.replace(",", " ").replace(".", " ").split(),
    }
    keywords = {flag[2:].replace("-", "_") for flag in surface.flags(command)}
    assert keywords - shown <= {"json", "plot", "report"}
    assert command == "sweep" or set(SHARED_FLAGS) < keywords


@pytest.mark.parametrize(
    ("keywords", "named"),
    [
        ({"trails": 5}, "Did you mean trials"),
        ({"k": 160.7}, "whole number"),
        ({"rule": []}, "at least one"),
        ({"faulty_set": "biggest"}, "random or largest"),
        ({"rule": "static", "model": "fast"}, "'fast'"),
    ],
)
def test_a_bad_keyword_is_named(keywords, named):
    with pytest.raises(library.InputError, match=named):
        library.simulate(**keywords)


@pytest.mark.parametrize("command", [["simulate", "--rule", "static"], ["replay", "polls.csv"]])
def test_the_async_model_is_sent_to_wan(snowray, command):
    ran = snowray(*command, "--model", "async")
    assert (ran.status, "snowray wan" in ran.err) == (2, True)


def test_the_output_says_when_k_changes_a_baseline(snowray):
    def said(*flags):
        return "changes the baselines too: snowflake did" in snowray(*flags).out

    run = ("simulate", "--trials", 1, "--rule", "ray", "--rule", "snowflake")
    assert (said(*run, "--k", 160), said(*run)) == (True, False)
    assert said("replay", "polls.csv", "--rule", "snowflake", "--k", 160)
    Path("k.toml").write_text('rule = ["ray", "snowflake"]\nk = 160\ntrials = 1')
    assert said("sweep", "k.toml")


def test_a_network_is_set_up_once_for_all_rules_and_the_plot(monkeypatch):
    calls = []
    for name in ("choose_parties", "load_rule", "plan_attack"):
        real = getattr(lab, name)
        monkeypatch.setattr(
            lab, name, lambda *given, real=real, name=name: calls.append(name) or real(*given)
        )
    library.simulate(validators=30, rule=["static", "snowball"], adversary="splitter", trials=1).figure()
    assert calls == ["choose_parties", *["load_rule"] * 2, *["plan_attack"] * 2]
