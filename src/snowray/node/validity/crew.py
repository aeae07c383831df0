"""The workers for one kind of job. Jobs take short turns, so a long one never holds up a short one."""

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from snowray.node.validity.runner import Runner, Verdicts


class Crew:
    """It begins with one worker. Up to `most`, it keeps one more loaded than it has ever needed."""

    def __init__(self, function: str, most: int) -> None:
        self._function, self._most = function, most
        self._runners = [Runner(function)]
        self._idle = list(self._runners)
        self._lock = threading.Lock()
        self._stopped = False
        self._threads = ThreadPoolExecutor(most)

    def load(self) -> bool:
        """Call it before any turn. See `Runner.load`."""
        return self._runners[0].load()

    async def take_turn(self, transactions: Sequence[bytes]) -> Verdicts:
        """The verdicts on the first few, after all earlier turns. There are none if it cannot judge."""
        if self._stopped:
            return Verdicts([], False)
        return await asyncio.wrap_future(self._threads.submit(self._turn, transactions))

    def _turn(self, transactions: Sequence[bytes]) -> Verdicts:
        with self._lock:
            # There is none only if the system could not start another.
            if self._stopped or not self._idle:
                return Verdicts([], False)
            runner = self._idle.pop()
            if not self._idle and len(self._runners) < self._most:
                with suppress(OSError):
                    self._runners.append(Runner(self._function))
                    self._idle.append(self._runners[-1])
        try:
            return runner.judge(transactions)
        finally:
            with self._lock:
                self._idle.append(runner)

    def stop(self) -> None:
        """End every turn at once, and all later ones."""
        with self._lock:
            self._stopped = True
            for runner in self._runners:
                runner.interrupt()

    def close(self) -> None:
        self.stop()
        self._threads.shutdown()
        for runner in self._runners:
            runner.close()
