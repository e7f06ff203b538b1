"""What the studies of one thread share: their parameter, and how far their metrics repeat."""

from workbench.experiment.study import OnSource, Parameter, View
from workbench.results.metrics import Metric

ACTIVITIES = Parameter(
    "activities",
    quick=(4, 200, 2000),
    full=(4, 30, 200, 2000, 14_000),
    about="in the thread's history; a command makes two",
    least=2,
)
# The server draws its own ids and reads the clock, which moves these a little from run to run.
METRICS = (
    Metric("vm_steps", tolerance=0.01),
    Metric("bytes_read", "bytes", tolerance=0.01),
    Metric("json_bytes", "bytes", tolerance=0.01),
    Metric("gzip_bytes", "bytes", tolerance=0.05),
    Metric("wal_bytes", "bytes", tolerance=0.15),
)


def on_own_threads(view: View) -> OnSource:
    return {"parameters": (), "views": (View(view.metrics, "thread", view.about),)}
