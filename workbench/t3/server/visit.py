"""What a server study is given as its variant: a running server, and a thread in it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from workbench.experiment.study import Answer, OnSource, Parameter, Prediction, Reading, View
from workbench.probes.sql_trace import SqlTrace
from workbench.results.metrics import Metric
from workbench.results.row import Params
from workbench.t3.server.heap import Heap
from workbench.t3.server.live import Window
from workbench.t3.server.prediction import Model
from workbench.t3.server.thread import (
    LiveThread,
    play,
    require_stored,
    stream_an_answer,
    what_was_streamed,
)

# What the studies of one thread share: their parameter, and how far their metrics repeat.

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


# What a server study is given as its variant.

_SQL = ("statements", "rows_read", "bytes_read", "vm_steps")


@dataclass
class ThreadVisit:
    name: str
    thread: LiveThread
    model: Model | None  # if predictions are wanted
    found: Params  # of someone's own thread

    @cached_property
    def streamed(self) -> tuple[Window, Answer]:
        """Played once, and before any whole turn, so that a turn's history is always the same."""
        if not self.thread.heard.has_ended:  # the first turn of a boot also starts its session
            play(self.thread, "first", commands=0, deltas=1)
        window = stream_an_answer(self.thread)
        require_stored(self.thread)
        return window, what_was_streamed(self.thread)

    def readings(self, window: Window, per: int = 1) -> Iterator[Reading]:
        yield from self._sql(Reading, window.trace, per, {})
        disk = window.disk
        parts = _shares(disk.wal_bytes_by_owner, per) if disk else {}
        yield Reading("wal_bytes", _share(disk.wal_bytes, per) if disk else None, parts, self.found)
        if self.model and (trace := self.model.run(window.sequences, self.streamed[0].trace)):
            yield from self._sql(Prediction, trace, per, {"design": self.model.design})

    def _sql(self, kind: type[Reading], trace: SqlTrace, per: int, at: Params) -> Iterator[Reading]:
        for metric in _SQL:
            total, parts = getattr(trace, metric), _shares(trace.causes(metric), per)
            yield kind(metric, total and _share(total, per), parts, {**self.found, **at})


@dataclass(frozen=True)
class HeapVisit:
    name: str
    heap: Heap


def _share(total: int, per: int) -> float:
    return total / per if total % per else total // per


def _shares(parts: Mapping[str, int], per: int) -> dict[str, float]:
    return {name: _share(part, per) for name, part in parts.items()}
