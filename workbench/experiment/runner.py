"""Runs tasks on any executor: the exact ones side by side, then the timed ones alone."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, wait

from workbench.errors import InputError
from workbench.experiment.executors import LocalProcesses
from workbench.experiment.ordering import in_running_order
from workbench.experiment.task import Outcome, Task
from workbench.progress import progress_bar

Finished = Callable[[Task, Outcome], None]


def run_tasks(tasks: Sequence[Task], executor: Executor | None, finished: Finished) -> None:
    """Without an executor, tasks run in this process, where a debugger can follow them."""
    exact = in_running_order([task for task in tasks if not task.timed])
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
