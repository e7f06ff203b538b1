"""The one probe of a process. It is installed only while a collector watches."""

import gc
import sqlite3
from _thread import RLock
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from workbench.probes.python.call_log import CallLog
from workbench.probes.python.collector import METRICS, WRITE_METRICS, Collector
from workbench.probes.python.cpython import (
    Method,
    Patches,
    callback_field,
    connection_at,
    from_the_programs_line,
    handle_of,
    keeping_swallowed,
    leave_traceback,
    seen_through,
    stored_methods,
)
from workbench.probes.python.cursors import CursorWrappers
from workbench.probes.python.library import library
from workbench.probes.python.native import WATCHES, NativeWatch
from workbench.probes.python.other_drivers import noticing_other_drivers
from workbench.probes.python.portable import HIDDEN, PortableWatch
from workbench.probes.python.portable_log import LoggingWatch
from workbench.probes.python.watch import Watch, find_callbacks

# Each waits for the connection's mutex while it holds Python's lock.
_SETTERS = """set_trace_callback set_authorizer set_progress_handler create_function
    create_aggregate create_window_function create_collation""".split()

_collectors: list[Collector] = []
_ignored: Counter[int] = Counter()  # by the `id` of a connection
_patches, _changing = Patches(), RLock()
_call_log: CallLog | None = None


@contextmanager
def watching(collector: Collector, connections: Iterable[sqlite3.Connection]) -> Iterator[None]:
    """`connections` are its own that are open already. Any other is found when it is used."""
    with _changing:
        if not _collectors:
            _install()
        _collectors.append(collector)
    try:
        if not has_counters():
            collector.miss(["pages_touched", *WRITE_METRICS], HIDDEN)
            if any(name.startswith("execute") for _, name in stored_methods()):
                collector.miss(
                    METRICS, f"{HIDDEN}, and `execute` was looked up before the probe began"
                )
        deque(map(refresh, connections), maxlen=0)  # with no name left to keep the last one alive
        yield
    finally:
        with _changing:
            _collectors.remove(collector)
            for address, watch in list(WATCHES.items()):
                if collector in watch.collectors and address in WATCHES:
                    refresh(connection_at(address))
            if not _collectors:
                _patches.close()


@contextmanager
def unwatched(connection: sqlite3.Connection) -> Iterator[None]:
    """For an instrument's own queries."""
    _ignored[id(connection)] += 1
    try:
        refresh(connection)
        yield
    finally:
        _ignored[id(connection)] -= 1
        if not _ignored[id(connection)]:
            del _ignored[id(connection)]
        refresh(connection)


def keep_call_log(call_log: CallLog) -> None:
    """From now on, and before any connection is watched."""
    global _call_log
    _call_log = call_log


def open_connections() -> Iterator[sqlite3.Connection]:
    kinds = [sqlite3.Connection]
    for kind in kinds:
        kinds.extend(kind.__subclasses__())
    yield from (each for each in gc.get_referrers(*kinds) if type(each) in kinds)


def refresh(connection: sqlite3.Connection) -> Watch | None:
    """Bring a connection's watch into line with the collectors that want it now."""
    address = id(connection)
    live = [] if address in _ignored else _collectors.copy()
    collectors = [
        collector for collector in live if not collector.is_stopped and collector.wants(address)
    ]
    watch = WATCHES.get(address)
    if watch is None and collectors and issubclass(type(connection), sqlite3.Connection):
        found, own_trace = library(), callback_field("set_trace_callback")
        if found is None or own_trace is None:
            if _call_log is None:
                return PortableWatch(connection, collectors)
            return LoggingWatch(connection, collectors, _call_log)
        if handle_of(connection):
            watch = WATCHES.setdefault(
                address, NativeWatch(connection, found, own_trace, _call_log)
            )
    if watch is not None:
        watch.report_to(collectors)
    return watch if collectors else None


def _watch_of(connection: sqlite3.Connection) -> Watch | None:
    watch = WATCHES.get(id(connection))
    return watch if watch is not None and watch.collectors else refresh(connection)


def has_counters() -> bool:
    return library() is not None and callback_field("set_trace_callback") is not None


def _install() -> None:
    has_counters()  # its checks open connections, which no collector is to see
    find_callbacks()
    stored_methods.cache_clear()
    with Patches() as patches:
        patches.enter_context(keeping_swallowed())
        patches.enter_context(noticing_other_drivers(_tell_of_driver))
        CursorWrappers(_watch_of).install(patches)
        for name in vars(sqlite3.Connection).keys() & set(_SETTERS):
            patches.wrap(sqlite3.Connection, name, _setter)
        _patches.enter_context(patches.pop_all())


def _tell_of_driver(module: str) -> None:
    for collector in _collectors.copy():
        collector.other_driver(module)


def _setter(original: Method) -> Method:
    """Takes the mutex first, which another thread of ours may hold, and keeps our trace."""

    @seen_through
    def setter(connection: sqlite3.Connection, /, *given: Any, **named: Any) -> Any:
        method = from_the_programs_line(original) if named else original
        watch = WATCHES.get(id(connection))
        try:
            if watch is not None:
                watch.lock()
            method(connection, *given, **named)
            if watch is not None and original.__name__ == "set_trace_callback":
                watch.take_trace() if watch.collectors else WATCHES.pop(id(connection))
        except BaseException as error:
            leave_traceback(error)
            raise
        finally:
            if watch is not None:
                watch.unlock()

    return setter
