"""What commit 2953319 promised still holds. `released/surface.py` says how its listing was made."""

import csv
import shutil
from pathlib import Path

import pytest

from snowray.design.sweep import workers
from tests.cli.released import surface
from tests.cli.released.surface import RELEASED


@pytest.fixture(autouse=True)
def among_the_inputs(tmp_path, monkeypatch):
    surface.copy_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)


def test_every_name_takes_the_same_arguments_and_any_new_one_is_optional():
    now = surface.names()
    assert set(RELEASED["names"]) - set(now) == set()
    for name, old in RELEASED["names"].items():
        positional = [one for one in old if "positional" in one]
        assert now[name][: len(positional)] == positional, name
        assert set(old) <= set(now[name]), name
        assert all("=" in one or one[0] == "*" for one in set(now[name]) - set(old)), name


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_every_flag_is_still_there(command):
    assert set(RELEASED["flags"][command]) - set(surface.flags(command)) == set()


# `demo` and `reproduce` are slow, so the tests that run them check their fields too.
@pytest.mark.parametrize("line", [line for line in RELEASED["fields"] if line not in ("demo", "reproduce")])
def test_every_json_field_is_still_there(line):
    assert set(RELEASED["fields"][line]) - surface.paths(surface.printed(line)) == set()


@pytest.mark.parametrize("line", RELEASED["seeded"], ids=range(len(RELEASED["seeded"])))
def test_a_seeded_simulation_gives_the_same_numbers(line):
    for old, new in zip(RELEASED["seeded"][line], surface.printed(line)["results"], strict=True):
        for name, value in old.items():
            # The last bits of a logarithm or a quantile differ between platforms.
            inexact = isinstance(value, float | list)
            assert new[name] == (pytest.approx(value, rel=1e-9) if inexact else value), name


def test_a_sweep_of_the_release_resumes_and_plays_only_new_cells(monkeypatch):
    def rows(path):
        measures = ("rule", "validators", "faulty", "k", "polls", "median_rounds", "format_version")
        table = csv.DictReader(Path(path).read_text().splitlines())
        return table.fieldnames, [[row[name] for name in measures] for row in table]

    def play(job, *rest):
        played.append(job.scenario.faulty)
        return really_play(job, *rest)

    played, really_play = [], workers.play
    monkeypatch.setattr(workers, "play", play)
    shutil.copytree(surface.HERE / "sweep", ".", dirs_exist_ok=True)
    assert (surface.printed("sweep plan.toml --out begun.csv")["resumed"], played) == (12, [])
    (old_columns, old_rows), (columns, new_rows) = map(
        rows, (surface.HERE / "sweep" / "begun.csv", "begun.csv")
    )
    assert (set(old_columns) - set(columns), new_rows) == (set(), old_rows)
    Path("plan.toml").write_text(Path("plan.toml").read_text().replace("0.05]", "0.05, 0.02]"))
    assert (surface.printed("sweep plan.toml --out begun.csv")["resumed"], played) == (12, [0.02] * 6)
