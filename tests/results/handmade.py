from workbench import Results
from workbench.results.metrics import unit_of
from workbench.results.row import Row


def row(value, metric="vm_steps", *, variant="a", study="s", causes=None, samples=(), **params):
    return Row(study, variant, params, metric, value, unit_of(metric), samples, causes or {})


def series(cost, *, sizes=(10, 100, 1000), cause="SELECT scan", **fields):
    """A fixed part of 50, and one that follows `cost`."""
    return [row(50 + cost(n), n=n, causes={"INSERT": 50, cause: cost(n)}, **fields) for n in sizes]


def results(*rows, **environment):
    versions = {"python": "3.11.0", "sqlite": "3.40.0", "zlib": "1.2.13", "revision": "abc"}
    return Results(tuple(rows), versions | environment)
