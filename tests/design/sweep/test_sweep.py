import csv
import shlex
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from snowray.design.lockstep.results import Result
from snowray.design.sweep import timed
from snowray.design.sweep.cells import lay_out
from snowray.design.sweep.journal import open_journal
from snowray.design.sweep.plan import read_plan

EXAMPLES = Path(__file__).parents[3] / "examples"
SMALL = 'rule = ["ray-paper", "snowflake"]\nvalidators = 50\nfaulty = [0, 0.1]\ntrials = 5\n'
# Notes each cell that it plays in, and holds the third until the gate opens.
GATED = """
import os, pathlib, time
from snowray import Adversary

class Gated(Adversary):
    def answer(self, view):
        here = pathlib.Path(__file__).parent
        if (view.decision, view.round) == (1, 1):
            with (here / "played").open("a") as played:
                print(round(view.faulty, 2), os.getpid(), file=played)
            while round(view.faulty, 2) == 0.06 and not (here / "gate").exists():
                time.sleep(0.05)
        return self.SILENT
"""
GATED_PLAN = """
rule = "snowflake"
validators = 50
adversary = "gated.py:Gated"
faulty = [0.02, 0.04, 0.06, 0.08, 0.1]
trials = 1
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sweep(snowray):
    def run(text, *flags):
        Path("plan.toml").write_text(text, encoding="utf-8")
        return snowray("sweep", "plan.toml", *flags)

    return run


@pytest.fixture
def spawn():
    with ExitStack() as running:

        def start(*arguments):
            process = running.enter_context(subprocess.Popen([sys.executable, "-m", *map(str, arguments)]))
            running.callback(process.kill)
            return process

        yield start


def rows(name="plan-results.csv"):
    return list(csv.DictReader(Path(name).read_text(encoding="utf-8").splitlines()))


def played():
    return (
        [line.split() for line in Path("played").read_text().splitlines()] if Path("played").exists() else []
    )


def until(condition):
    for _ in range(2000):
        if found := condition():
            return found
        time.sleep(0.05)
    pytest.fail("gave up waiting")


def gated_plan():
    Path("gated.py").write_text(GATED)
    Path("plan.toml").write_text(GATED_PLAN)


def test_each_row_is_what_simulate_gives(sweep, snowray):
    ran = sweep(SMALL)
    assert [(row["rule"], row["faulty"]) for row in rows()] == [
        (rule, share) for rule in ("ray-paper", "snowflake") for share in ("0.0", "0.1")
    ]
    (alone,) = snowray(
        *shlex.split("simulate --rule snowflake --validators 50 --faulty .1 --trials 5 --json")
    ).json["results"]
    assert all(rows()[-1][name] == str(alone[name]) for name in ("polls", "median_rounds", "forks", "k"))
    assert "snowray sweep plan.toml" in Path("plan-results.html").read_text(encoding="utf-8")
    again = next(line for line in ran.out.splitlines() if line.startswith("To replay it"))
    assert snowray(*shlex.split(again.partition("snowray ")[2])).status == 0


def test_a_grown_plan_plays_only_its_new_cells(sweep):
    sweep(SMALL)
    assert sweep(SMALL.replace("0.1]", "0.1, 0.2]") + "seed = 0", "--json").json["resumed"] == 4
    assert sweep(SMALL + "seed = 1", "--json").json["resumed"] == 0


def test_changed_stakes_or_code_are_new_cells():
    def key():
        return lay_out(read_plan(Path("plan.toml")))[0].key

    gated_plan()
    Path("plan.toml").write_text(GATED_PLAN.replace("50", '"stakes.csv"'))
    Path("stakes.csv").write_text("id,stake\na,1\nb,2\n")
    first = key()
    Path("stakes.csv").write_text("id,stake\na,1\nb,3\n")
    second = key()
    Path("gated.py").write_text(GATED.replace("SILENT", "BLUE"))
    assert len({first, second, key()}) == 3


def test_stored_keys_stay_the_same():
    Path("plan.toml").write_text(SMALL)
    assert lay_out(read_plan(Path("plan.toml")))[1].key[:16] == "f3daf0af7617a604"


def test_a_killed_sweep_resumes_without_losing_or_repeating_a_cell(spawn, snowray):
    gated_plan()
    process = spawn("snowray", "sweep", "plan.toml", "--threads", 1)
    until(lambda: len(played()) == 3)
    process.send_signal(signal.SIGKILL)
    process.wait()
    Path("gate").touch()
    assert snowray("sweep", "plan.toml", "--threads", 1, "--json").json["resumed"] == 2
    assert [share for share, _ in played()[:6]] == ["0.02", "0.04", "0.06", "0.06", "0.08", "0.1"]
    assert len(rows()) == 5


def test_a_cluster_that_loses_a_worker_gives_the_same_table(spawn, snowray):
    gated_plan()
    loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    spawn("dask", "scheduler", *loopback, "--port", 0, "--scheduler-file", "scheduler.json")
    worker = (
        "dask",
        "worker",
        *loopback,
        "--scheduler-file",
        "scheduler.json",
        "--no-nanny",
        "--nthreads",
        1,
    )
    workers = {process.pid: process for process in (spawn(*worker), spawn(*worker))}
    written = until(lambda: Path("scheduler.json").exists() and Path("scheduler.json").read_text())
    address = written.split('"address": "')[1].split('"')[0]
    sweeping = spawn("snowray", "sweep", "plan.toml", "--scheduler", address)
    (held,) = until(lambda: [pid for share, pid in played() if share == "0.06"])
    workers[int(held)].kill()
    Path("gate").touch()
    assert sweeping.wait(150) == 0
    assert len({pid for share, pid in played() if share == "0.06"} & set(map(str, workers))) == 2
    snowray("sweep", "plan.toml", "--out", "local.csv")
    assert rows() == rows("local.csv") != []
    Path("wan.toml").write_text('rule = ["ray-async", "snowflake"]\nvalidators = 20\nfaulty = [0, 0.1]')
    assert spawn("snowray", "sweep", "wan.toml", "--scheduler", address).wait(150) == 0
    snowray("sweep", "wan.toml", "--out", "local-wan.csv")
    assert rows("wan-results.csv") == rows("local-wan.csv") != []


def test_values_that_do_not_go_together_are_skipped_with_the_reason(sweep):
    assert (
        sweep('rule = ["ray", "static"]\nk = [20, 160]\nalpha-confidence = [16, 130]\ntrials = 1').status == 0
    )
    reasons = [row["skipped"] for row in rows()]
    assert [bool(reason) for reason in reasons] == [True, False, False, True, True, False]
    assert "least k" in reasons[0]


def test_a_cell_with_too_few_validators_for_its_targets_is_skipped(sweep):
    sweep('rule = "static"\nvalidators = [50, 300]\nadversary = "splitter"\ntargets = [10, 100]\ntrials = 1')
    assert [bool(row["skipped"]) for row in rows()] == [False, True, False, False]


def test_a_plan_with_no_certificate_anywhere_is_a_no(sweep):
    assert sweep("k = [10, 20]").status == 1


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("max_fualty = 0.1", "Did you mean max-faulty?"),
        ('rule = ["ray", "rey"]', "'rey'"),
        ("faulty = [0.1, 20]", "write 20% as 0.2"),
        ("trials = true", "trials"),
        ('k = "many"', "k cannot be 'many'"),
        ('model = ["timely", "async"]', "snowray wan"),
        ("k = 160.7", "k cannot be"),
        ("k = []", "empty list"),
        ("k = 1\nK = 2", "twice"),
        ("[grid]\nk = 20", "no sections"),
        ("k = = 2", "line 1"),
        ("version = 2\nk = 20", "version 1"),
        ("", "empty"),
        ('validators = "lost.csv"', "lost.csv"),
        (f"seed = {list(range(400))}\nk = {list(range(400))}", "limit"),
        ("k = " + "[" * 5000, "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named_before_anything_runs(sweep, text, named):
    ran = sweep(text)
    assert (ran.status, named in ran.err) == (2, True), ran.err
    assert [path.name for path in Path().iterdir()] == ["plan.toml"]


def test_other_peoples_files_are_left_alone(sweep):
    Path("stakes.csv").write_text("id,stake\n")
    with closing(sqlite3.connect("app.sqlite")) as database:
        database.execute("CREATE TABLE mine (x)")
    assert "not a sweep's table" in sweep(SMALL, "--out", "stakes.csv").err
    assert "not a sweep's journal" in sweep(SMALL, "--out", "app.csv").err
    assert Path("stakes.csv").read_text() == "id,stake\n"


def test_two_sweeps_cannot_share_a_journal(sweep):
    with open_journal(Path("plan-results.sqlite"), Result):
        assert "another sweep" in sweep(SMALL).err


def test_names_stay_text_in_the_table_and_the_page(sweep):
    Path("stakes.csv").write_text("id,stake\n=1+1,1\n<script>,1\nc,20\n")
    sweep('rule = "static"\nvalidators = "stakes.csv"\nfaulty-id = [["=1+1"], ["<script>"]]\ntrials = 1')
    assert [row["faulty_id"] for row in rows()] == ["'=1+1", "<script>"]
    assert "<script>" not in Path("plan-results.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("plan", sorted((EXAMPLES / "plans").iterdir()), ids=lambda path: path.name)
def test_example_plans_are_sound(plan):
    grid = read_plan(plan)
    assert sum(cell.refusal is None for cell in (timed.lay_out if grid.is_wan else lay_out)(grid)) >= 6
