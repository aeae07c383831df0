"""The validators of a local network, each as a child process."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from snowray.client import Client, NodeError, Status
from snowray.errors import InputError
from snowray.node.address import LOOPBACK, Address
from snowray.node.application.place import STARTING, PythonClass, parse_place, resolved
from snowray.node.home import CONFIG

LOG = "node.log"
LIFELINE = "_SNOWRAY_LIFELINE"
"""A node with this in its environment stops when its input ends, as it does however its parent dies."""
_STOP_S = 10


class Sighting(NamedTuple):
    url: str
    pid: int
    running: bool
    status: Status | None


class Child:
    """One `snowray node`, logging to a file in its directory."""

    def __init__(self, path: Path, port: int) -> None:
        self.path = path
        self.url = f"http://{LOOPBACK}:{port}"
        self._client = Client(self.url, timeout=0.5)
        with (path / LOG).open("ab") as log:
            command = [sys.executable, "-m", "snowray", "node", str(path)]
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=os.environ | {LIFELINE: "1"}
            )

    def look(self) -> Sighting:
        status, running = None, self.process.poll() is None
        if running:
            with suppress(OSError, NodeError):
                status = self._client.status()
        return Sighting(self.url, self.process.pid, running, status)

    def is_executing(self) -> bool:
        """Whether its application, if it has one, has opened. Raises `InputError` if that failed."""
        if (status := self.look().status) is None or status.application_error is None:
            return True
        if status.application_error != STARTING:
            raise InputError(f"{self.path.name} did not start: {status.application_error}")
        return False

    def send_noise(self) -> None:
        with suppress(OSError, NodeError):
            self._client.submit(os.urandom(100), wait=False)


def find_class(application: str) -> PythonClass:
    """Each validator needs a state of its own, so they cannot share a server."""
    place = parse_place(application) if ".py:" in application else None
    if not isinstance(place, PythonClass):
        raise InputError(f"--application takes FILE.py:CLASS, such as ledger.py:Ledger, not {application!r}")
    if not (file := resolved(Path(), place.file)).is_file():
        raise InputError(f"--application names {place.file}, and there is no such file")
    return PythonClass(file, place.name)


def give_class(directory: Path, count: int, application: PythonClass) -> None:
    for i in range(count):
        with (directory / f"node-{i}" / CONFIG).open("ab") as config:
            # A JSON string is a TOML string too.
            config.write(b"application = %b\n" % msgspec.json.encode(str(application)))


def check_ports(base_port: int, count: int) -> None:
    """Before any starts, so that no other program's answers are taken for a validator's."""
    for port in range(base_port, base_port + 2 * count):
        try:
            with Address(LOOPBACK, port).listen("a validator"):
                pass
        except InputError as error:
            raise InputError(f"{error}. Choose another --base-port") from None


@contextmanager
def started(directory: Path, count: int, base_port: int) -> Iterator[list[Child]]:
    """Gives the children once all answer, and stops them all on leaving."""
    children: list[Child] = []
    try:
        children.extend(Child(directory / f"node-{i}", base_port + i) for i in range(count))
        for child in children:
            while (seen := child.look()).status is None:
                if not seen.running:
                    last_words = (child.path / LOG).read_text().strip().rpartition("\n")[2]
                    raise InputError(
                        f"{child.path.name} did not start: {last_words.removeprefix('snowray: ')}"
                    )
                time.sleep(0.1)
        while not all(map(Child.is_executing, children)):
            time.sleep(0.1)
        yield children
    finally:
        for child in children:
            child.process.terminate()
        deadline = time.monotonic() + _STOP_S
        for child in children:
            with child.process:
                try:
                    child.process.wait(max(0, deadline - time.monotonic()))
                except subprocess.TimeoutExpired:
                    child.process.kill()
