from workbench import Results
from workbench.results.metrics import Metric
from workbench.results.row import Row


def row(value, metric="vm_steps", *, variant="a", study="s", causes=None, samples=(), **params):
    named = Metric.undeclared(metric)
    point = study, variant, params, metric
    return Row(*point, value, named.unit, samples, causes or {}, None, named.kind, named.better)


def series(cost, *, sizes=(10, 100, 1000), cause="SELECT scan", **fields):
    """A fixed part of 50, and one that follows `cost`."""
    return [row(50 + cost(n), n=n, causes={"INSERT": 50, cause: cost(n)}, **fields) for n in sizes]


def results(*rows, **environment):
    versions = {"python": "3.11.0", "sqlite": "3.40.0", "zlib": "1.2.13", "revision": "abc"}
    return Results(tuple(rows), versions | environment)
