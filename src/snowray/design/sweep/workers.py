"""Where a sweep's cells are played: on this machine's cores, or on a Dask cluster."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic

from snowray.design.lockstep.engine import Progress, quietly
from snowray.design.lockstep.lab import Experiment, Job
from snowray.design.lockstep.results import Result
from snowray.design.sweep.cells import AnyJob
from snowray.design.sweep.journal import AnyResult
from snowray.errors import InputError

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers(Generic[AnyJob, AnyResult]):
    submit: Callable[[AnyJob], Future[AnyResult]]
    room: Callable[[], int]
    """How many jobs to have out at once."""


def play(job: Job, threads: int = 1, progress: Progress = quietly) -> Result:
    return Experiment(job).run(threads=threads, progress=progress)


@contextmanager
def local_workers(threads: int, jobs: int) -> Iterator[Workers[Job, Result]]:
    """The kernel runs without the interpreter's lock, so threads are as good as processes."""
    stopping = threading.Event()

    def stop_if_asked(done: int, total: int) -> None:
        if stopping.is_set():
            raise CancelledError

    each = max(1, threads // max(1, jobs))
    with ThreadPoolExecutor(threads) as pool:
        try:
            yield Workers(lambda job: pool.submit(play, job, each, stop_if_asked), lambda: threads)
        finally:
            stopping.set()


@contextmanager
def dask_workers(
    address: str, task: Callable[[AnyJob], AnyResult], warn: Callable[[str], None]
) -> Iterator[Workers[AnyJob, AnyResult]]:
    """When a worker dies, the scheduler gives its cells to the others."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("--scheduler needs Dask: install snowray with its extra, 'snowray[dask]'") from None
    # Dask logs a traceback for each failure that it also raises.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            warn(f"the scheduler at {address} has no workers yet, so the sweep waits for one")
        executor = client.get_executor(pure=False)
        try:
            yield Workers(lambda job: executor.submit(task, job), lambda: _room(client.nthreads()))
        except CancelledError:
            raise InputError(f"lost the scheduler at {address}. Run the sweep again to go on") from None
        except (KilledWorker, ConnectionError, ImportError, RuntimeError) as error:
            raise InputError(
                f"the cluster at {address} could not finish a cell: {type(error).__name__}: {error}. "
                "Its workers need this release of snowray. Run the sweep again to go on"
            ) from None


def _room(threads_by_worker: dict[str, int]) -> int:
    return 8 + 2 * sum(threads_by_worker.values())
