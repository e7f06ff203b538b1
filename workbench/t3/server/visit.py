"""What a server study is given as its variant: a running server, and a thread in it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from workbench.experiment.study import Answer, Prediction, Reading
from workbench.probes.trace import SqlTrace
from workbench.results.row import Params
from workbench.t3.server.heap import Heap
from workbench.t3.server.live import Window
from workbench.t3.server.prediction import Model
from workbench.t3.server.thread import LiveThread
from workbench.t3.server.turns import play, require_stored, stream_an_answer, what_was_streamed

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
