"""The process that runs the function. It is started by its path, and imports nothing of Snowray.

It reads pickled lists of transactions from the node, and writes a line of JSON for each: null to accept it,
or the reason to refuse it. It ends each list with a line of false, early if its turn is over.
Its first line says in the same way whether the function could be loaded.
An alarm ends the process when a call takes too long, even inside C code, and even if the node has died.
"""

import importlib
import json
import pickle
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

TRANSACTION_S, LOADING_S = 1.0, 30.0
TURN_S = 0.05
"""After this long it begins no more transactions of a list."""
_REASON_CHARACTERS = 200
END_OF_TURN = b"false\n"

Function = Callable[[bytes], object]


def _load(home: str, name: str) -> Function:
    if home.endswith(".py"):
        sys.path.insert(0, str(Path(home).parent))
        module = sys.modules["__validity__"] = ModuleType("__validity__")
        module.__file__ = home
        SourceFileLoader(module.__name__, home).exec_module(module)
    else:
        module = importlib.import_module(home)
    function: Function | None = getattr(module, name, None)
    if function is None or not callable(function):
        raise LookupError(f"it has no function named {name!r}")
    return function


def _judge(function: Function, transaction: bytes) -> str | None:
    """Only True accepts, so a function that forgets to return refuses."""
    try:
        verdict = function(transaction)
    except BaseException as error:
        return f"the validity function raised {type(error).__name__}: {error}"[:_REASON_CHARACTERS]
    if verdict is True:
        return None
    if verdict is False or isinstance(verdict, str):
        return (verdict or "the validity function said no")[:_REASON_CHARACTERS]
    return f"the validity function returned {type(verdict).__name__}, and not True, False or a reason"


def _serve(node: socket.socket, home: str, name: str) -> None:
    def say(reason: str | None) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        text = None if reason is None else reason.encode(errors="replace").decode()
        node.sendall(json.dumps(text).encode() + b"\n")

    signal.setitimer(signal.ITIMER_REAL, LOADING_S)
    try:
        function = _load(home, name)
    except BaseException as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == home
        ]
        say((f"line {lines[-1]}: " if lines else "") + f"{type(error).__name__}: {error}")
        return
    say(None)
    with node.makefile("rb") as requests:
        while True:
            transactions = pickle.load(requests)
            ends = time.monotonic() + TURN_S
            for transaction in transactions:
                signal.setitimer(signal.ITIMER_REAL, TRANSACTION_S)
                say(_judge(function, transaction))
                if time.monotonic() >= ends:
                    break
            node.sendall(END_OF_TURN)


if __name__ == "__main__":
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    sys.dont_write_bytecode = True
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        _serve(socket.socket(fileno=int(sys.argv[1])), *sys.argv[2].rsplit(":", 1))
