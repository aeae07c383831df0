"""One worker, as the node sees it. It is started again whenever it dies or hangs."""

import logging
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from snowray.errors import InputError
from snowray.node.validity.worker import END_OF_TURN, LOADING_S, TRANSACTION_S

_RELOAD_S = 3.0
"""The longest that one turn waits for a new process to load the function."""
_RETRY_S = 5.0
_WORKER = Path(__file__).with_name("worker.py")

_log = logging.getLogger("snowray.node")
_read_reason = msgspec.json.Decoder(str | None).decode


class Verdicts(NamedTuple):
    reasons: list[str | None]
    """For the first transactions, in order. None accepts."""
    fatal: bool
    """Whether the last of them made the worker hang or die."""


class Runner:
    """Its calls block, and only one thread at a time may make any but `interrupt`."""

    def __init__(self, function: str) -> None:
        self._function = function
        self._retry_at = 0.0
        self._interrupted = False
        self._start()

    def _start(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._replies = self._socket.makefile("rb")
        self._loaded = False
        with theirs:
            line = [sys.executable, "-P", str(_WORKER), str(theirs.fileno()), self._function]
            self._process = subprocess.Popen(
                line, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], start_new_session=True
            )

    def interrupt(self) -> None:
        """Make the call that is under way return with no verdict on what is left, and so all later ones."""
        self._interrupted = True
        self._process.kill()
        # A process that the function has forked may still hold the other end.
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._replies.close()
        self._socket.close()

    def _restart(self) -> None:
        self.close()
        self._loaded = False
        # Without files or memory to spare, the next call finds it dead and tries again.
        with suppress(OSError):
            self._start()

    def load(self, wait_s: float = LOADING_S + 1) -> bool:
        """Whether the function is loaded within this time. Raises `InputError` if it cannot be."""
        if not self._loaded:
            try:
                self._socket.settimeout(wait_s)
                self._socket.recv(1, socket.MSG_PEEK)
                problem = _read_reason(self._replies.readline())
            except TimeoutError:
                return False
            except (OSError, msgspec.DecodeError):
                problem = f"its process ended while loading it, or that took over {LOADING_S:g} s"
            if problem is not None:
                raise InputError(f"the validity function {self._function} cannot be loaded: {problem}")
            self._loaded = True
        return True

    def _is_ready(self) -> bool:
        if self._interrupted or time.monotonic() < self._retry_at:
            return False
        if self._process.poll() is not None:
            self._restart()
        try:
            return self.load(_RELOAD_S)
        except InputError as error:
            if not self._interrupted:
                _log.error("%r. This node takes no new transaction until it can be", str(error))
            self._retry_at = time.monotonic() + _RETRY_S
            self.close()
            return False

    def judge(self, transactions: Sequence[bytes]) -> Verdicts:
        """One turn. It stops at the first that is fatal, and judges none only if it cannot run."""
        reasons: list[str | None] = []
        if not self._is_ready():
            return Verdicts(reasons, False)
        # The worker's own alarm should come first.
        self._socket.settimeout(2 * TRANSACTION_S)
        try:
            self._socket.sendall(pickle.dumps(transactions))
            while (line := self._replies.readline()) != END_OF_TURN:
                reasons.append(_read_reason(line))
        except (OSError, msgspec.DecodeError) as error:
            if self._interrupted:
                return Verdicts(reasons, False)
            hung = isinstance(error, TimeoutError) or self._ending() == -signal.SIGALRM
            self._restart()
            if len(reasons) >= len(transactions):
                return Verdicts(reasons[: len(transactions)], False)
            fault = f"took over {TRANSACTION_S:g} s" if hung else "ended its process"
            return Verdicts([*reasons, f"the validity function {fault}"], True)
        return Verdicts(reasons, False)

    def _ending(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(0.1)
        return None
