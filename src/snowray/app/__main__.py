"""`python -m snowray.app FILE:CLASS DIRECTORY --port N` serves an application. A node uses `child.py`."""

import argparse
import asyncio
import logging
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from snowray.app.child import MAX_SOCKET_BYTES, remove_socket
from snowray.app.loading import load
from snowray.app.server import serve
from snowray.app.store import Store
from snowray.errors import InputError


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m snowray.app", description="Serve an application to a node.")
    parser.add_argument("application", metavar="FILE:CLASS")
    parser.add_argument("directory", type=Path, help="where its state is kept")
    place = parser.add_mutually_exclusive_group(required=True)
    place.add_argument("--port", type=int, help="listen on this port of 127.0.0.1")
    place.add_argument("--socket", type=Path, help="listen on this Unix socket")
    place.add_argument("--inherit", type=int, nargs=2, help=argparse.SUPPRESS)
    return parser.parse_args()


def _listen(port: int, path: Path | None) -> socket.socket:
    try:
        if path is None:
            return socket.create_server(("127.0.0.1", port))
        if len(bytes(path)) > MAX_SOCKET_BYTES:
            raise OSError(f"a socket's path can have at most {MAX_SOCKET_BYTES} bytes")
        if path.is_socket():
            with socket.socket(socket.AF_UNIX) as probe:
                try:
                    probe.connect(str(path))
                except ConnectionRefusedError:
                    path.unlink()
        return socket.create_server(str(path), family=socket.AF_UNIX)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {path or port}: {error}") from None


def _end_with(parent: socket.socket, path: Path) -> None:
    """On a thread, so that it also ends an application that is stuck in a loop."""
    with suppress(OSError):
        parent.recv(1)
    remove_socket(path)
    os._exit(0)


def main() -> int:
    arguments = _arguments()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.dont_write_bytecode = True
    logging.basicConfig(format="%(asctime)s %(levelname)s application: %(message)s")
    parent = listener = None
    if arguments.inherit:
        listener, parent = (socket.socket(fileno=descriptor) for descriptor in arguments.inherit)
        listener.set_inheritable(False)
        parent.set_inheritable(False)
        threading.Thread(target=_end_with, args=(parent, Path(listener.getsockname())), daemon=True).start()

    def say(problem: str | None = None) -> None:
        if parent is None:
            print(problem or f"{arguments.application} is ready", file=sys.stderr)
        else:
            parent.sendall(msgspec.json.encode(problem and problem.encode(errors="replace").decode()) + b"\n")

    try:
        application = load(arguments.application)
        store = Store(arguments.directory)
        listener = listener or _listen(arguments.port, arguments.socket)
    except InputError as error:
        say(str(error))
        return 2
    asyncio.run(serve(application, store, listener, say))
    return 1


if __name__ == "__main__":
    sys.exit(main())
