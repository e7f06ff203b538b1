"""The SQL probe: every statement that runs on Python's `sqlite3`, whatever sent it.

One statement that returns one row can still hide a scan, so the probe also counts the steps of
SQLite's virtual machine, and the pages that it touches.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from time import perf_counter_ns

from workbench.probes.sqlite import children
from workbench.probes.sqlite.cpython import Patches
from workbench.probes.sqlite.hub import watching
from workbench.probes.sqlite.other_drivers import why_unseen
from workbench.probes.sqlite.sink import METRICS, Sink
from workbench.probes.sqlite.statements import StatementInfo
from workbench.probes.targets import Target, target_of
from workbench.probes.trace import Call, SqlTrace


class _Recorder(Sink):
    def __init__(self, trace: SqlTrace, target: Target) -> None:
        super().__init__()
        self._trace, self._target = trace, target
        self.other_drivers: set[str] = set()

    def wants(self, address: int) -> bool:
        return self._target.includes(address)

    def begin(self, statement: StatementInfo) -> Call:
        self._trace.calls.append(call := Call(statement, perf_counter_ns()))
        return call

    def miss(self, metrics: Iterable[str], reason: str) -> None:
        self._trace.unseen |= dict.fromkeys(metrics, reason)

    def other_driver(self, module: str) -> None:
        if self._target.is_everything:
            self.other_drivers.add(module)


@contextmanager
def record_sql(engine: object = None, *, vm_steps: bool = True) -> Iterator[SqlTrace]:
    """Record every statement in the process, from any thread; or only those of one `engine`.

    That may be a SQLAlchemy engine, sync or async, or a connection of `sqlite3`, aiosqlite,
    SQLAlchemy or Django. A total that could not be seen whole is None, and `unseen` says why.
    """
    trace = SqlTrace(counts_vm_steps=vm_steps)
    with target_of(engine) as target:
        recorder = _Recorder(trace, target)
        try:
            with watching(recorder, target.open_connections()), Patches() as patches:
                if target.is_everything:
                    children.noticing(partial(recorder.miss, METRICS), patches)
                yield trace
        finally:
            if reason := why_unseen(recorder.other_drivers, saw_statements=bool(trace.calls)):
                recorder.miss(METRICS, reason)
