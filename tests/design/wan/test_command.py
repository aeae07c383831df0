"""`snowray wan` as people type it: its tables, its refusals and what it says."""

import shlex
from collections import Counter
from pathlib import Path

import pytest

from snowray import InputError
from snowray import wan as run_wan
from snowray.design.wan.results import percentiles
from snowray.design.wan.run import jobs_for

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def wan(snowray):
    return lambda flags: snowray(
        "wan", *([] if "--validators" in flags else ["--validators", 10]), *shlex.split(flags)
    )


@pytest.mark.parametrize(
    ("text", "places", "start", "end"),
    [
        ("sydney, Tokyo@500ms-4s", (7, 8, 17, 18), 500_000, 4_000_000),
        ("Sao Paulo,id:1@1-2.5s", (0, 9, 19), 1_000_000, 2_500_000),
        ("id:3@250", (2,), 250_000, None),
        ("id:3 @ 2 s –", (2,), 2_000_000, None),
    ],
)
def test_a_fault_names_whom_and_when(text, places, start, end):
    (job,), _ = jobs_for(20, "ray-async", {"outage": text})
    assert [(fault.places, fault.start, fault.end) for fault in job.cast.faults] == [(places, start, end)]


def test_the_faulty_fit_their_share_and_faults_hit_only_the_honest():
    flags = {"faulty": 0.2, "faulty_set": "largest", "partition": "0.3@1s"}
    (job,), _ = jobs_for([30, 15, 10, 5] + [1] * 40, "ray-async", flags)
    (fault,) = job.cast.faults
    assert job.cast.faulty == (1, 3)
    assert job.cast.share(fault.places) == 0.3 and not {1, 3} & set(fault.places)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--rule ray", "snowray simulate plays ray, in lock step"),
        ("--model bft", "give the rule ray-bft"),
        ("--rule ray-bft --validators 5000", "Give --sampling, or fewer"),
        ("--model timely", "wan plays the model async"),
        ("--horizon 5", "a timed network has none"),
        ("--round-trip 50 --regions r.csv", "give only one"),
        ("--round-trip 0", "round-trip must be from"),
        ("--round-trip nan", "round-trip must be from"),
        ("--regions nowhere.csv", "nowhere.csv"),
        ("--loss 5", "write 5% as 0.05"),
        ("--adversary contrarian", "balancer"),
        ("--max-faulty 0.5", "max-faulty must be"),
        ("--transactions 5000 --transaction-bytes 1000", "a block holds at most"),
        ("--transactions 5000 --heights 9000", "GB of memory"),
        ("--heights 0", "heights must be"),
        ("--validators 20000", "at most 10,000"),
        ("--rule snowflake --beta 2", "concurrent-polls <= beta"),
        ("--rule snowflake --alpha-confidence 9", "alpha-confidence = 9"),
        ("--outage 30%", "WHO@START-END"),
        ("--outage 30%@5s-1s", "must end after it starts"),
        ("--outage 3@1s-2s", "a numeric id as id:30"),
        ("--outage 1%@1s-2s", "no honest validator"),
        ("--partition Atlantis@1s-2s", "Atlantis"),
        ("--partition 100%@1s-2s", "leaves no others"),
        ("--faulty-id 77", "no validator or owner is named '77'"),
        ("--plot x.gif", "must end in"),
    ],
)
def test_bad_flags_are_refused(wan, flags, said):
    ran = wan(flags)
    assert (ran.status, ran.out) == (2, "")
    assert said in ran.err


@pytest.mark.parametrize(
    "flags",
    [
        "--beta 5",
        "--k 30",
        "--concurrent-polls 2",
        "--cold --rule snowflake",
        "--bits 40 --rule snowflake",
        "--max-faulty 0.1 --rule snowflake",
        "--concurrent-polls 2 --rule snowflake-tuned",
        "--sampling --rule ray-bft",
        "--bits 40 --rule ray-bft",
        "--hold-back 10",
        "--notice 10",
        "--adversary balancer --faulty 0.01",
    ],
)
def test_a_flag_with_no_effect_is_said_to_be_ignored(wan, flags):
    (note,) = wan(f"{flags} --json").json["notes"]
    assert note.startswith(f"{flags.split()[0]} is ignored")


def test_an_unknown_rule_gets_the_list_and_no_pointer_to_simulate(wan):
    said = wan("--rule pbft").err
    assert "ray-bft, ray-async, snowflake, snowflake-tuned" in said and "simulate" not in said


def test_the_summary_says_where_the_model_is_unlike_a_real_network(wan):
    said = wan("--rule ray-bft --rule snowflake-tuned --loss 0.01").out
    assert "TCP" in said and "before its parent is final" in said
    assert "max-faulty 1/3" in said and "20 polls at a time" in said


def test_a_fault_that_the_run_never_reached_is_said_to_be_ignored(wan):
    found = wan("--heights 1 --outage 30%@60s-70s --json").json
    assert "is ignored for ray-async" in found["notes"][0]
    assert found["results"][0]["recoveries"][0]["trials"] == 0


def test_the_json_has_a_result_for_each_rule(wan):
    found = wan("--rule snowflake --rule ray-async --model async --json").json
    promised = {"median_ms", "p99_ms", "messages", "bytes", "forks", "undecided", "transactions_per_second"}
    assert [result["rule"] for result in found["results"]] == ["snowflake", "ray-async"]
    assert all(promised <= set(result) and result["kind"] == "simulation" for result in found["results"])
    assert (found["notes"], found["conditions"]["bandwidth"], found["conditions"]["sync"]) == ([], None, 0)


def test_the_summary_prints_its_conditions_and_writes_a_plot_and_a_page(wan, tmp_path):
    plot, page = tmp_path / "wan.svg", tmp_path / "wan.html"
    ran = wan(f"--rule ray-async --rule snowflake --partition Dallas@1s-3s --plot {plot} --report {page}")
    for said in ("unlimited bandwidth", "A sync takes 0 ms", "noticed after 1 s", "simulation", "Recovery"):
        assert said in ran.out
    assert "<svg" in plot.read_text(encoding="utf-8")
    assert page.read_text(encoding="utf-8").count("<svg") == 2


def test_a_stall_can_be_drawn(tmp_path):
    found = run_wan(validators=10, faulty=0.4, time_limit=1000)
    assert "left most validators undecided" in found.report().answer
    assert found.figure().axes[0].get_legend().texts[0].get_text() == "ray-async: median undecided"


def test_validators_that_the_file_shows_as_disconnected_are_offline(write):
    listed = [{"nodeID": f"NodeID-{i}", "weight": "100", "connected": i > 0} for i in range(10)]
    (result,) = run_wan(validators=write("set.json", {"result": {"validators": listed}})).results
    assert (result.absent_stake, result.faulty_stake, result.undecided) == (0.1, 0, 0)


def test_the_function_takes_paths_and_refuses_unknown_keywords():
    assert run_wan(validators=6, regions=EXAMPLES / "regions.csv").results[0].median_ms > 0
    with pytest.raises(InputError, match="Did you mean round_trip"):
        run_wan(roundtrip=50)
    with pytest.raises(InputError, match="must be a number"):
        run_wan(round_trip="50")


def test_percentiles_count_the_undecided_as_slowest():
    assert percentiles(Counter({1000: 1, 2000: 1, 9000: 1}), 1, (0, 25, 26, 75, 76)) == (1, 1, 2, 9, None)
