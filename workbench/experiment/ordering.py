"""The order in which points start, so that workers neither repeat work nor wait for the last."""

import random
from collections.abc import Iterator, Sequence

from workbench.experiment.task import Task
from workbench.results.row import is_size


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
