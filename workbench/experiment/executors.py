"""Where a sweep's points run: processes on this machine, or a Dask cluster."""

import gc
import os
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from workbench.errors import InputError
from workbench.files import scratch_directory


class LocalProcesses(Executor):
    """loky's pool, which can send a variant defined in a notebook. A broken one is replaced."""

    def __init__(self, jobs: int, scratch: Path, modules: Sequence[str]) -> None:
        from loky import ProcessPoolExecutor

        self._start = partial(
            ProcessPoolExecutor, jobs, initializer=_start_worker, initargs=(scratch, modules)
        )
        self._pool = self._start()

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        try:
            future: Future[Any] = self._pool.submit(work, *arguments, **named)
        except BrokenExecutor:
            self._pool = self._start()
            future = self._pool.submit(work, *arguments, **named)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._pool.shutdown(wait, kill_workers=True)


def _start_worker(scratch: Path, modules: Sequence[str]) -> None:
    _defer_to_the_parent(scratch)
    # The memory probe collects garbage twice, and would walk every imported library each time.
    # A user's own modules stay unfrozen, since the SQL probe looks for their connections.
    gc.disable()
    for module in modules:
        import_module(module)
    gc.freeze()
    gc.enable()


def _defer_to_the_parent(scratch: Path) -> None:
    tempfile.tempdir = str(scratch)  # a worker is killed, so only the parent can clean up
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["TQDM_DISABLE"] = "1"
    sys.stdout = sys.stderr  # the parent's stdout may be JSON


@contextmanager
def local_processes(jobs: int, modules: Sequence[str] = ()) -> Iterator[Executor | None]:
    """Each worker begins by importing the `modules`, which must be our own."""
    if jobs < 1:
        raise InputError(f"jobs must be 1 or more, not {jobs}")
    if jobs == 1:
        yield None
        return
    with (
        warnings.catch_warnings(),
        scratch_directory() as scratch,
        LocalProcesses(jobs, scratch, modules) as pool,
    ):
        # loky replaces a worker that a large point has grown, and calls that a leak.
        warnings.filterwarnings("ignore", "A worker", module="loky")
        yield pool


@contextmanager
def dask_cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: install projection-workbench[dask]") from None
    try:
        client: Any = Client(address, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: cannot reach a Dask scheduler: {error}") from None
    with client:
        # Probes watch a whole process, so two points in one would count each other's work.
        if any(threads > 1 for threads in client.nthreads().values()):
            raise InputError(f"{address}: start the workers with --nthreads 1")
        yield client.get_executor(pure=False)
