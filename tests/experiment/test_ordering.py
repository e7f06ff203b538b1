from types import SimpleNamespace

from workbench.experiment.executors import in_running_order


def test_every_point_runs_once_and_the_largest_are_not_last():
    tasks = [
        SimpleNamespace(study="s", params={"n": n, "fixed": 1, "name": f"v{variant}"})
        for variant in range(25)
        for n in (1, 2, 4, 60)
    ]
    ordered = in_running_order(tasks)
    assert sorted(map(id, ordered)) == sorted(map(id, tasks))
    assert 60 not in [task.params["n"] for task in ordered[-10:]]
