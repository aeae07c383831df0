"""Starting an application in a child process, which ends when its parent does."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from snowray.errors import InputError

MAX_SOCKET_BYTES = 103
"""Of a Unix socket's path, on macOS. Linux allows 107."""
LOADING_S = 60.0


def _socket_path() -> Path:
    """In a directory that only this user can enter. A node's own directory may have too long a path."""
    fits = len(os.fsencode(tempfile.gettempdir())) <= MAX_SOCKET_BYTES - len("/snowray-12345678/app")
    return Path(tempfile.mkdtemp(prefix="snowray-", dir=None if fits else "/tmp")) / "app"


def remove_socket(path: Path) -> None:
    with suppress(OSError):
        path.unlink(missing_ok=True)
        path.parent.rmdir()


class Child:
    """It serves HTTP at the Unix socket `path`. To restart it, close it and make another, with a new path.

    Calls that come before it is ready wait for it. It shares its parent's stdout and stderr.
    """

    def __init__(self, application: str, directory: Path) -> None:
        self._application = application
        self.path = _socket_path()
        with ExitStack() as undo:
            undo.callback(remove_socket, self.path)
            self._line, theirs = socket.socketpair()
            undo.enter_context(self._line)
            with theirs, socket.create_server(str(self.path), family=socket.AF_UNIX) as listener:
                inherited = listener.fileno(), theirs.fileno()
                options = ["--inherit", *map(str, inherited), "--", application, str(directory)]
                self.process = subprocess.Popen(
                    [sys.executable, "-P", "-u", "-m", "snowray.app", *options],
                    stdin=subprocess.DEVNULL,
                    pass_fds=inherited,
                    start_new_session=True,
                    # A set of strings or bytes then has the same order in every process.
                    env=os.environ | {"PYTHONHASHSEED": "0"},
                )
            undo.pop_all()

    def wait_until_ready(self, wait_s: float = LOADING_S) -> None:
        """Blocks, so call it on a thread, and once. Raises `InputError` with the reason if it cannot run."""
        try:
            self._line.settimeout(wait_s)
            with self._line.makefile("rb") as lines:
                problem = msgspec.json.decode(lines.readline(), type=str | None)
        except TimeoutError:
            problem = f"the application {self._application} took over {wait_s:g} s to load"
        except (OSError, msgspec.DecodeError):
            problem = f"the process of the application {self._application} ended while loading it"
        if problem is not None:
            raise InputError(problem)

    def close(self) -> None:
        """Safe at any moment, since every commit is atomic."""
        self.process.kill()
        self.process.wait()
        self._line.close()
        remove_socket(self.path)
