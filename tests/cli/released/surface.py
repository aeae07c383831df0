"""What a release of snowray promises, read from whichever one is installed.

`surface.json` and the files in `sweep/` were written by commit 2953319. To write them again, put that
commit's `src` on PYTHONPATH and run this file.
"""

import inspect
import json
import shlex
import shutil
from contextlib import chdir, redirect_stdout
from importlib import import_module
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from cyclopts import Parameter

from snowray import cli

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "surface.json").read_text())
MODULES = ("snowray", "snowray.client")
OPERATOR = "subnet.json --validators validators.json"
# Each kind of JSON object that a command prints. `node` and `devnet` print none.
JSON_LINES = (
    "demo",
    "certify --validators stakes.csv",
    "certify --k 20",
    "replay polls.csv",
    "replay chain.txt",
    "replay before.txt after.txt",
    "simulate --validators 30 --trials 2",
    "sweep plan.toml",
    "reproduce",
    f"audit {OPERATOR} --survive 1 --max-faulty 0.1 --what-if NodeID-Grove=500",
    f"tune {OPERATOR} --survive 1 --max-faulty 0.05",
    f"tune {OPERATOR} --survive 60%",
    "init chain --nodes 5",
    "init mine --address 127.0.0.1:7800",
)
_ALL_RULES = " ".join(
    f"--rule {rule}" for rule in ("ray", "ray-paper", "static", "snowflake", "snowball", "snowflake-plus")
)
SEEDED_LINES = (
    f"simulate {_ALL_RULES} --validators 200 --adversary contrarian --faulty 0.1 --split 0.8 --seed 7",
    "simulate --rule ray-paper --validators 200 --adversary splitter --faulty 0.3 --trials 20 --seed 1",
    "simulate --rule snowball --validators 100 --adversary balancer --faulty 0.04 --max-rounds 200",
    "simulate --validators stakes.csv --faulty-id v2 --loss 0.02 --step-at 2 --trials 20 --seed 3",
    "simulate --validators validators.json --rule snowflake --faulty 0.1 --faulty-set largest --split 0.7",
)


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [str(one.replace(annotation=one.empty)) + f" {one.kind.name.lower()}" for one in found]


def names():
    """Each public name and each public member of its class, with its parameters if it can be called."""
    found = {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            thing = getattr(module, name)
            found[f"{module.__name__}.{name}"] = parameters(thing)
            ours = [kind for kind in getattr(thing, "__mro__", ()) if kind.__module__.startswith("snowray")]
            for member in sorted({member for kind in ours for member in vars(kind) if member[0] != "_"}):
                value = getattr(thing, member)
                found[f"{module.__name__}.{name}.{member}"] = parameters(value) if callable(value) else []
    return found


def flags(command):
    arguments = cli._app([command])[command].assemble_argument_collection(
        default_parameter=Parameter(negative=())
    )
    return sorted({name for one in arguments if not one.children for name in one.names if name[:2] == "--"})


def printed(line):
    with redirect_stdout(StringIO()) as out:
        cli.run([*shlex.split(line), "--json"])
    return json.loads(out.getvalue())


def paths(value, path=""):
    """The place of every field, such as `.results[].k`."""
    if isinstance(value, dict):
        return {
            found for key, one in value.items() for found in {f"{path}.{key}"} | paths(one, f"{path}.{key}")
        }
    return {found for one in value for found in paths(one, f"{path}[]")} if isinstance(value, list) else set()


def copy_inputs(folder):
    shutil.copytree(HERE / "inputs", folder, dirs_exist_ok=True)


def record():
    with TemporaryDirectory() as folder, chdir(folder):
        copy_inputs(folder)
        surface = {
            "names": names(),
            "flags": {command: flags(command) for command in cli._COMMANDS},
            "fields": {line: sorted(paths(printed(line))) for line in JSON_LINES},
            "seeded": {line: printed(line)["results"] for line in SEEDED_LINES},
        }
        for suffix in ("csv", "sqlite"):
            shutil.copy(f"plan-results.{suffix}", HERE / "sweep" / f"begun.{suffix}")
    parts = (
        f'"{part}": {{\n'
        + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
        + "\n}"
        for part, entries in surface.items()
    )
    (HERE / "surface.json").write_text("{\n" + ",\n".join(parts) + "\n}\n")


if __name__ == "__main__":
    record()
