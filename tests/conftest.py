"""Fixtures for every test: the command line, the optional real data, and seeded property tests."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from snowray.cli import run

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture
def data():
    """The folder of real data that can sit beside the checkout."""
    if not DATA.is_dir():
        pytest.skip("the real data in ../shared/data is not here")
    return DATA


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def snowray(capsys):
    """Run the command in this process."""

    def command(*arguments):
        status = run([str(argument) for argument in arguments])
        return Ran(status, *capsys.readouterr())

    return command


@pytest.fixture
def saved(tmp_path):
    def save(content, name="input.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return save


@pytest.fixture
def write(tmp_path):
    """Save text, or anything else as JSON."""

    def saved(name, content):
        path = tmp_path / name
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return path

    return saved


@pytest.fixture
def weights(write):
    """A table of validators n1, n2, ... with these weights."""
    return lambda stakes: write(
        "weights.csv", "node,weight\n" + "".join(f"n{i},{stake}\n" for i, stake in enumerate(stakes, 1))
    )


@pytest.fixture
def config(write):
    """A subnet config from k/alphaPreference/alphaConfidence/beta."""

    def saved(numbers, name="subnet.json"):
        keys = ("k", "alphaPreference", "alphaConfidence", "beta")
        block = dict(zip(keys, map(int, numbers.split("/")), strict=True))
        return write(name, {"consensusParameters": block})

    return saved
