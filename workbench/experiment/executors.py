"""Where a sweep's points run, and in which order."""

import gc
import os
import random
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from workbench.base.errors import InputError
from workbench.base.files import scratch_directory
from workbench.base.progress import progress_bar
from workbench.experiment.task import Outcome, Task
from workbench.results.row import is_size

# Where a sweep's points run: processes on this machine, or a Dask cluster.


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


# The order in which points start, so that workers neither repeat work nor wait for the last.


def in_running_order(tasks: Sequence[Task]) -> list[Task]:
    """Shuffled, since neighbours share a fixture and would each build it at once.

    Points at a parameter's largest size start early, or one would run on alone at the end.
    """
    values: dict[tuple[str, str], set[float]] = {}
    for key, size in (each for task in tasks for each in _sizes(task)):
        values.setdefault(key, set()).add(size)
    largest = {(key, max(sizes)) for key, sizes in values.items() if len(sizes) > 1}
    draw = random.Random(0).random
    return sorted(tasks, key=lambda task: draw() * (1 if largest.isdisjoint(_sizes(task)) else 0.7))


def _sizes(task: Task) -> Iterator[tuple[tuple[str, str], float]]:
    for name, value in task.params.items():
        if is_size(value):
            yield (task.study, name), float(value)


# Runs tasks on any executor: the exact ones side by side, then the timed ones alone.

Finished = Callable[[Task, Outcome], None]


def run_tasks(tasks: Sequence[Task], executor: Executor | None, finished: Finished) -> None:
    """Without an executor, tasks run in this process, where a debugger can follow them."""
    exact = in_running_order([task for task in tasks if not task.timed])
    # What will be kept goes first, before a user's variant can change anything in its process.
    exact.sort(key=lambda task: task.kept_at is None)
    batches = [exact, *([task] for task in tasks if task.timed)]
    with progress_bar("Measuring", len(tasks), "points") as bar:
        for batch in batches:
            for task, outcome in _run_batch(batch, executor):
                finished(task, outcome)
                bar.update()


def _run_batch(batch: list[Task], executor: Executor | None) -> Iterator[tuple[Task, Outcome]]:
    if executor is None:
        yield from ((task, task.run()) for task in batch)
        return
    running, lost = {executor.submit(Task.run, task): task for task in batch}, []
    try:
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task, error = running.pop(future), future.exception()
                if error is None or isinstance(error, InputError):
                    yield task, future.result()
                elif len(batch) > 1:
                    lost.append(task)
                else:
                    yield task, Outcome(failure=f"its worker was lost ({type(error).__name__})")
    except BaseException:
        if not isinstance(executor, LocalProcesses):  # which are killed instead
            for future in running:
                future.cancel()
        raise
    # A dying process takes its neighbours' points with it. Run alone, only the culprit fails again.
    for task in lost:
        yield from _run_batch([task], executor)
