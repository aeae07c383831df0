"""One run of Python in a process of its own, measured."""

import os
import subprocess
import sys
import tempfile
from typing import NamedTuple


class Run(NamedTuple):
    seconds: float
    """Processor time, which other work on the machine disturbs least."""
    megabytes: float
    head: str


def measure(*arguments: object, head: int = 1000) -> Run:
    """`head` is how many characters of the output to keep, or -1 for all."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{arguments} exited with {process.returncode}")
        output.seek(0)
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Run(usage.ru_utime + usage.ru_stime, peak / 1e6, output.read(head))
