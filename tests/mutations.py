"""Break the validator in six ways, and show that a test fails for each: python -m tests.mutations

Each breakage is made in a scratch copy of the source. It exits 1 if one goes unnoticed or no longer applies.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
TESTS = "tests/node/test_promises.py"
_TESTS_FAILED = 1


class Mutation(NamedTuple):
    name: str
    file: str
    before: str
    after: str

    def applied_to(self, package: Path) -> str:
        text = (package / self.file).read_text(encoding="utf-8")
        if text.count(self.before) != 1:
            raise LookupError(f"{self.name}: {self.file} must have {self.before!r} exactly once")
        return text.replace(self.before, self.after)


MUTATIONS = [
    Mutation(
        "sending before saving",
        "protocol/host.py",
        "host.save(output.save)",
        "host.send(output.send); output.send = []; host.save(output.save)",
    ),
    Mutation("synchronous=OFF", "node/store/live.py", "synchronous = FULL", "synchronous = OFF"),
    Mutation(
        "a fixed seed for the draws",
        "node/validator.py",
        "secrets.randbits",
        "__import__('random').Random(0).getrandbits",
    ),
    Mutation("every start is the first", "node/validator.py", "home.store.begin_run()", "True"),
    Mutation(
        "accepting any signature",
        "protocol/chain/signing.py",
        "except InvalidSignature:\n        return False",
        "except InvalidSignature:\n        return True",
    ),
    Mutation(
        "no check of a block's size",
        "protocol/chain/chain.py",
        "sum(map(len, block.transactions)) > terms.block_bytes",
        "False",
    ),
]


def run_tests(source: Path) -> tuple[int, list[str]]:
    """pytest's exit status, and the tests that failed."""
    command = [sys.executable, "-m", "pytest", TESTS, "-q", "-rf", "--tb=no", "-p", "no:cacheprovider"]
    environment = os.environ | {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": "1"}
    ran = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    lines = ran.stdout.splitlines()
    return ran.returncode, [
        line.split("::")[1].split(" - ")[0] for line in lines if line.startswith("FAILED")
    ]


def main() -> int:
    missed = 0
    with TemporaryDirectory() as scratch:
        source = Path(scratch)
        package = shutil.copytree(ROOT / "src" / "snowray", source / "snowray")
        if run_tests(source)[0]:
            print(f"{TESTS} fails with nothing broken")
            return 1
        for mutation in MUTATIONS:
            path = package / mutation.file
            sound = path.read_bytes()
            path.write_text(mutation.applied_to(package), encoding="utf-8")
            status, failed = run_tests(source)
            path.write_bytes(sound)
            caught = status == _TESTS_FAILED and bool(failed)
            missed += not caught
            print(f"{mutation.name}: " + (f"caught by {', '.join(failed)}" if caught else "NOT CAUGHT"))
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
