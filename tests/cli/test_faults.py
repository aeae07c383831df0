"""What every command does with a fraction, an ASCII locale and an early Ctrl-C."""

import json
import os
import subprocess
import sys

import pytest

from snowray import cli


def integer_flags():
    for command in cli._COMMANDS:
        app = cli._app([command])[command]
        steps = [command] if app.default_command else [f"{command} {name}" for name in app if name[0] != "-"]
        for step in steps:
            for argument in (app if step == command else app[step.split()[1]]).assemble_argument_collection():
                if argument.hint in (int, int | None):
                    yield step, argument.name


def test_every_integer_flag_refuses_a_fraction(snowray):
    flags = list(integer_flags())
    assert {("certify", "--k"), ("simulate", "--trials"), ("tune", "--max-k"), ("init", "--nodes")} < set(
        flags
    )
    for command, flag in flags:
        # The unknown flag keeps a command from running if the fraction gets through.
        ran = snowray(*command.split(), flag, "160.7", "--no-such-flag")
        assert (ran.status, f"{flag} must be a whole number, not 160.7" in ran.err) == (2, True), ran.err


@pytest.mark.parametrize("typed", ["--k=160.7", "--k=1607e-1", "--k=160.0000000000000000000000000000001"])
def test_a_fraction_is_refused_however_it_is_written(snowray, typed):
    assert "whole number" in snowray("certify", typed).err


@pytest.mark.parametrize("typed", ["160.0", "1.6e2", "1_60"])
def test_a_whole_number_is_taken_however_it_is_written(snowray, typed):
    assert snowray("certify", "--k", typed, "--bits", "64.5", "--json").json["k"] == 160


def test_json_is_valid_under_an_ascii_locale(saved):
    stakes = saved("id,stake\nZoë😀,1\n" + "".join(f"v{i},1\n" for i in range(30)))
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "snowray", "audit", "--validators", stakes, "--survive", "1", "--json"]
    ran = subprocess.run(command, env=os.environ | locale, capture_output=True, check=False)
    assert "Zoë😀" in json.dumps(json.loads(ran.stdout), ensure_ascii=False)


# Sends Ctrl-C at the moment that a module is first looked for.
INTERRUPTED_AT = """
import signal, sys, time

module, how = sys.argv[1:]

class Doomed:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

class Finder:
    def find_spec(self, name, *_):
        if name != module:
            return None
        sys.meta_path.remove(self)
        if how == "in a callback":
            Doomed()
            for _ in range(600):
                time.sleep(0.05)
            return None
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            if how == "plainly":
                raise
        raise ImportError("the extension did not load")

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
sys.argv[1:] = ["certify"]
from snowray.cli import main
main()
"""


@pytest.mark.parametrize(
    ("module", "how"),
    [
        ("snowray.cli.interrupts", "plainly"),
        ("cyclopts", "plainly"),
        ("numpy", "as an ImportError"),
        ("numpy", "in a callback"),
    ],
)
def test_ctrl_c_during_start_up_prints_nothing(module, how):
    ran = subprocess.run(
        [sys.executable, "-c", INTERRUPTED_AT, module, how], capture_output=True, check=False
    )
    assert (ran.returncode, ran.stdout, ran.stderr) == (130, b"", b"")
