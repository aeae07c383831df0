"""Jobs played in processes of their own, since threads of Python would share one core.

`multiprocessing` would run the caller's script again in each of them, unless that script guards against it.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue

from snowray.design.wan.job import WanJob
from snowray.design.wan.results import WanResult, play
from snowray.errors import InputError


@contextmanager
def processes(count: int) -> Iterator[Callable[[WanJob], Future[WanResult]]]:
    """Yields a function that submits a job. Leaving stops whatever is still being played."""
    idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()

    def play_there(job: WanJob) -> WanResult:
        worker = idle.get()
        try:
            pickle.dump(job, worker.stdin)  # type: ignore[arg-type]
            worker.stdin.flush()  # type: ignore[union-attr]
            result: WanResult = pickle.load(worker.stdout)  # type: ignore[arg-type]
        except (EOFError, BrokenPipeError):
            raise InputError("a simulation's process ended early. It may have run out of memory") from None
        finally:
            idle.put(worker)
        return result

    with ExitStack() as stack:
        workers = [_start(stack) for _ in range(count)]
        pool = stack.enter_context(ThreadPoolExecutor(max(1, count)))
        for worker in workers:
            idle.put(worker)
            stack.callback(worker.kill)
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        yield lambda job: pool.submit(play_there, job)


def _start(stack: ExitStack) -> "subprocess.Popen[bytes]":
    """In a session of its own, so that Ctrl-C reaches only us."""
    worker = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,
    )
    # Closing the pipe to a worker that has died fails, if a job is still waiting in it.
    stack.enter_context(suppress(BrokenPipeError))
    return stack.enter_context(worker)


def _serve() -> None:
    parent = os.getppid()

    def stop_if_orphaned(done: int, total: int) -> None:
        if os.getppid() != parent:
            sys.exit()

    with suppress(EOFError):
        while True:
            pickle.dump(play(pickle.load(sys.stdin.buffer), stop_if_orphaned), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
