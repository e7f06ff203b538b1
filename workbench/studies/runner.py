"""Runs tasks on any executor: the exact ones side by side, then the timed ones alone."""

import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager

from workbench.errors import InputError
from workbench.progress import progress_bar
from workbench.studies.task import Outcome, Task

Finished = Callable[[Task, Outcome], None]


def run_tasks(tasks: Sequence[Task], executor: Executor | None, finished: Finished) -> None:
    """Without an executor, tasks run in this process, where a debugger can follow them."""
    exact = [task for task in tasks if not task.timed]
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
    running = {executor.submit(Task.run, task): task for task in batch}
    while running:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), _outcome(future)


def _outcome(future: Future[Outcome]) -> Outcome:
    try:
        return future.result()
    except InputError:
        raise
    except Exception as error:
        return Outcome(failure=f"its worker was lost ({type(error).__name__})")


@contextmanager
def local_processes(jobs: int) -> Iterator[Executor | None]:
    """loky rather than the standard pool, because it can send variants defined in a notebook."""
    if jobs < 1:
        raise InputError(f"jobs must be 1 or more, not {jobs}")
    if jobs == 1:
        yield None
        return
    import loky

    pool = loky.ProcessPoolExecutor(jobs, initializer=_defer_to_the_parent)
    try:
        with warnings.catch_warnings():
            # loky replaces a worker that a large point has grown, and calls that a leak.
            warnings.filterwarnings("ignore", "A worker", module="loky")
            yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _defer_to_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["TQDM_DISABLE"] = "1"
    sys.stdout = sys.stderr  # the parent's stdout may be JSON
