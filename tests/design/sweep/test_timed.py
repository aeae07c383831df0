"""Sweeps of `wan`."""

import csv
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import snowray as library

PLAN = 'rule = ["ray-async", "snowflake"]\nvalidators = 20\nround-trip = [20, 80]\n'


@pytest.fixture
def sweep(snowray, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, *flags):
        Path("plan.toml").write_text(text, encoding="utf-8")
        return snowray("sweep", "plan.toml", *flags)

    return run


def rows(path="plan-results.csv"):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def test_each_cell_is_what_wan_gives_and_only_new_cells_are_played(sweep):
    assert sweep(PLAN, "--plot", "grid.svg").status == 0
    for row in rows():
        (alone,) = library.wan(validators=20, rule=row["rule"], round_trip=float(row["round_trip"])).results
        assert (float(row["median_ms"]), float(row["bytes"])) == (alone.median_ms, alone.bytes)
        assert (row["kind"], row["format_version"]) == ("simulation", "1")
    assert "<svg" in Path("grid.svg").read_text(encoding="utf-8")
    assert "<svg" in Path("plan-results.html").read_text(encoding="utf-8")
    more = sweep(PLAN.replace("80]", "80, 40]"), "--json").json
    assert (more["resumed"], len(more["results"]), len(rows())) == (4, 6, 6)


def test_a_rule_has_one_row_for_an_axis_that_it_ignores_and_a_flat_line(sweep):
    sweep('rule = ["ray-bft", "snowflake"]\nvalidators = 10\nround-trip = 20\nbeta = [8, 4, 12]')
    assert [(row["rule"], row["ignored"]) for row in rows()] == [
        ("ray-bft", "beta"),
        *[("snowflake", "")] * 3,
    ]
    lines = library.sweep("plan.toml").figure().axes[0].lines
    assert [list(line.get_xdata()) for line in lines] == [[4, 8, 12]] * 2
    assert list(lines[0].get_ydata()) == [0.03] * 3


def test_in_lock_step_too_an_ignored_axis_repeats_no_row(sweep):
    sweep('rule = ["ray", "snowflake"]\nvalidators = 50\nbeta = [5, 10]\ntrials = 1')
    assert [row["rule"] for row in rows()] == ["ray", "snowflake", "snowflake"]


def test_compared_rules_share_a_chart_and_all_charts_a_scale(sweep):
    plan = 'rule = ["ray-bft", "ray-async"]\nvalidators = [4, 5, 6, 30]\nround-trip = [10, 20, 30, 40, 500]'
    Path("plan.toml").write_text(plan, encoding="utf-8")
    blocks = [block for section in library.sweep("plan.toml").summary.sections for block in section.blocks]
    plots = [block.draw().axes[1] for block in blocks if hasattr(block, "draw")]
    rules = [[name.partition(",")[0] for name in plot.get_legend_handles_labels()[1]] for plot in plots]
    assert rules == [["ray-bft", "ray-async"] * 3, ["ray-bft", "ray-async"]]
    assert plots[0].get_ylim() == plots[1].get_ylim()


def test_max_faulty_is_each_rules_own_until_the_plan_gives_one(sweep):
    plan = 'rule = ["ray-bft", "ray-async"]\nvalidators = 10\nfaulty = 0.3\ntime-limit = 2000\n'
    assert "Stalled in 1 of 1 trial, because only 70%" in sweep(plan).out
    assert [(float(row["max_faulty"]), row["undecided"]) for row in rows()] == [(1 / 3, "0"), (0.2, "1")]
    assert sweep(f"{plan}max-faulty = 0.2", "--json").json["resumed"] == 1


def test_a_journal_from_before_the_newer_results_resumes(sweep):
    sweep(PLAN)
    with closing(sqlite3.connect("plan-results.sqlite")) as journal, journal:
        newer = "'$.stall', '$.submission_median_ms', '$.submission_p99_ms'"
        journal.execute(f"UPDATE cells SET result = json_remove(result, {newer})")
    assert sweep(PLAN, "--json").json["resumed"] == 4
    assert {row["submission_median_ms"] for row in rows()} == {""}


def test_a_changed_table_of_regions_is_played_again(sweep):
    def median(trip):
        Path("regions.csv").write_text(f"region,a\na,{trip}\n", encoding="utf-8")
        found = sweep('rule = "snowflake"\nvalidators = 20\nregions = "regions.csv"', "--json").json
        return found["results"][0]["median_ms"], found["resumed"]

    assert [median(20), median(20), median(40)] == [(110, 0), (110, 1), (220, 0)]


def test_a_plan_says_whether_its_table_holds_one_way_delays(sweep):
    Path("regions.csv").write_text("region,a\na,20\n", encoding="utf-8")
    plan = 'rule = "snowflake"\nvalidators = 20\nregions = "regions.csv"\none-way = [false, true]'
    found = sweep(plan, "--json").json
    assert [result["median_ms"] for result in found["results"]] == [110, 220]
    assert "taken as round trips" in found["notes"][0]
    assert "taken as one-way delays" in found["notes"][1]


def test_faults_are_an_axis_and_a_cell_that_cannot_run_is_skipped(sweep):
    ran = sweep('validators = [2, 10]\nround-trip = 50\nbeta = 5\noutage = [[], ["30%@0.1s-1s"]]')
    assert "beta is ignored" in ran.out
    assert [(bool(row["skipped"]), bool(row["recovery_ms"])) for row in rows()] == [
        (False, False),
        (True, False),
        (False, False),
        (False, True),
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('rule = ["ray-async", "ray"]\nvalidators = 5', "no rule named 'ray': choose from ray-bft"),
        ("round-trip = 50\nmax-rounds = 9", "max-rounds is an option of simulate, and this plan is for wan"),
        ('command = "simulate"\nround-trip = 50', "round-trip is an option of wan"),
        ('command = "wan"\nmodel = "timely"', "wan plays the model async"),
        ('command = "audit"', "command must be"),
        ("roundtrip = 50", "Did you mean round-trip?"),
    ],
)
def test_a_plan_that_mixes_the_simulators_is_refused(sweep, text, said):
    ran = sweep(text)
    assert ran.status == 2
    assert said in ran.err


def test_a_sweep_in_lock_step_saves_its_plot_too(sweep):
    plan = 'rule = "snowflake"\nvalidators = 50\nfaulty = [0, 0.1]\ntrials = 2'
    assert "must end in" in sweep(plan, "--plot", "grid.gif").err
    assert sweep(plan, "--plot", "grid.svg").status == 0
    assert "<svg" in Path("grid.svg").read_text(encoding="utf-8")
