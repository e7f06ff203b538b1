"""What a server does between two moments at which it is idle, as readings with their causes."""

import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from pathlib import Path
from statistics import median
from typing import Any

from workbench.base.errors import InputError, unknown
from workbench.experiment.study import Answer, Observation, Prediction, Reading
from workbench.probes.disk import DiskWrites, record_wal_from_outside
from workbench.probes.sql_trace import SqlTrace, gaps
from workbench.probes.wire import bytes_by_field
from workbench.recording.call_log import CallLogReader, Entry
from workbench.recording.code import CodeCounts
from workbench.recording.folder import excerpt
from workbench.recording.node_replay import NodeReplay, Replayed, diverged, unreplayed
from workbench.results.metrics import Metric
from workbench.results.row import Params
from workbench.sqlite.fingerprint import abbreviate
from workbench.sqlite.text import verb_of
from workbench.t3.measuring.readings import KNOWN_KEYS
from workbench.t3.pipeline.transport.javascript import Json, encode
from workbench.t3.server.faults import ServerFault
from workbench.t3.server.launch import Server

SQL_METRICS = ("statements", "rows_read", "bytes_read", "vm_steps", "pages_touched")
# The server draws its own ids and reads the clock, which moves these a little from run to run.
METRICS = (
    Metric("vm_steps", tolerance=0.01),
    Metric("pages_touched", tolerance=0.15),
    Metric("bytes_read", "bytes", tolerance=0.01),
    Metric("stored_bytes", "bytes", tolerance=0.01),
    Metric("json_bytes", "bytes", tolerance=0.01),
    Metric("gzip_bytes", "bytes", tolerance=0.05),
    Metric("socket_bytes", "bytes", tolerance=0.05),
    Metric("wal_bytes", "bytes", tolerance=0.15),
    Metric("calls", tolerance=0.005),
    Metric("dependency_calls", tolerance=0.05),
    Metric("heap_bytes", "bytes", "heap", tolerance=0.015),
    Metric("heap_growth_bytes", "bytes", "heap", tolerance=0.3),
)
_MOST_CALLERS = 3
_TIMER = "(on a timer)"
# An item may travel alone or with others, as the two ends' speeds have it. Alone, it needs a frame.
_FRAME_BYTES = 50
_CACHED_PROCESSES = 3  # a server remembers some of Git's answers, for a while
_CALL_SLACK = {"calls": 300, "dependency_calls": 30_000}  # timers, and frames that travel alone
_SPLIT_PAGES, _WAL_FRAME_BYTES = 8, 4120  # where a B-tree splits depends on its random keys
_EVENTS = """SELECT event_type || coalesce(' ' || json_extract(payload_json, '$.activity.kind'),
        ' ' || json_extract(payload_json, '$.type'), ''),
        count(*), sum(length(CAST(payload_json AS BLOB)))
    FROM orchestration_events WHERE sequence > ? GROUP BY 1"""


@dataclass
class Window:
    """`window[metric]` is a figure, once the block has ended."""

    params: Params
    per: int = 1
    trace: SqlTrace = field(default_factory=SqlTrace)
    sequences: range = range(0)  # of the events that were stored in it
    items: list[Any] = field(default_factory=list)  # that its streams carried
    messages: list[int] = field(default_factory=list)  # the size of each, on the WebSockets
    _readings: dict[str, Reading] = field(default_factory=dict)
    _others: list[Observation] = field(default_factory=list)

    def __getitem__(self, metric: str) -> float | None:
        return self._reading(metric).value

    def causes(self, metric: str) -> Mapping[str, float]:
        return self._reading(metric).causes

    def _reading(self, metric: str) -> Reading:
        if metric in self._readings:
            return self._readings[metric]
        if "statements" not in self._readings:
            raise InputError(f"a window has {metric} only once its block has ended")
        raise unknown("metric", metric, self._readings)

    def note(
        self,
        metric: str,
        value: float | None,
        causes: Mapping[str, float] | None = None,
        *,
        slack: float = 0,
    ) -> None:
        """A figure of the scenario's own. Like runs may differ in it by `slack`."""
        self._readings[metric] = Reading(metric, value, causes or {}, self.params, slack=slack)

    def note_times(self, metric: str, samples_ns: Sequence[float]) -> None:
        """Timings never fail a comparison by default. The metric's name ends in `_ns`."""
        samples = tuple(samples_ns)
        self._readings[metric] = Reading(metric, median(samples), {}, self.params, samples)

    def predict(
        self, metric: str, value: float | None, causes: Mapping[str, float], **at: str
    ) -> None:
        """What a model gives, to be shown beside the figure."""
        shared = self._shared(value, causes)
        self._others.append(Prediction(metric, *shared, {**self.params, **at}))

    def varies(self, share: float, *metrics: str) -> None:
        """After the block: its counts depend on speed, so like runs may differ by this share.

        If no metrics are named, that holds for all of them, and for the text that was received.
        """
        counted = (name for name in metrics if name != "calls" or name in self._readings)
        for metric in counted if metrics else self._readings:
            reading = self._reading(metric)
            slack = reading.slack + share * (reading.value or 0)
            self._readings[metric] = replace(reading, slack=slack)
        self._others = [each for each in self._others if metrics or not isinstance(each, Answer)]

    def observations(self) -> list[Observation]:
        return [*self._readings.values(), *self._others]

    def _count(self, metric: str, causes: Mapping[str, int] | None, slack: float = 0) -> None:
        total = None if causes is None else sum(causes.values())
        self.note(metric, *self._shared(total, causes or {}), slack=slack / self.per)

    def _shared(
        self, total: float | None, causes: Mapping[str, float]
    ) -> tuple[float | None, dict[str, float]]:
        def share(part: float) -> float:
            return part / self.per if part % self.per else part // self.per

        return total and share(total), {name: share(part) for name, part in causes.items() if part}


class Meter:
    """It replays all of a server's SQL on a copy, and so keeps that copy up to date."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._log, self._replay = CallLogReader(server.call_log), NodeReplay(server.call_log)
        self._asked: dict[str, Entry] = {}  # of workers, by SQL
        self.remarks: list[str] = []
        self.callers: dict[str, str] = {}  # of each statement: T3's own functions
        self.lines_into: CodeCounts | None = None  # those that ran in any window
        self.keeps_in: Path | None = None  # a recording of the last window

    def close(self) -> None:
        self._replay.close()

    @contextmanager
    def measuring(self, window: Window, *, timers: bool) -> Iterator[None]:
        server, received = self._server, self._server.received
        self._hold_timers(not timers)
        server.wait_until_idle()
        for _ in self._replayed(skips_reads=True):
            pass
        received.forget_content()
        head, sockets, (cpu_ns, processes) = server.head(), received.socket_bytes(), server.usage()
        self.take_code(is_measured=False)
        with self._keeping() as callers:
            with self._wal() as disk:
                yield
                server.wait_until_idle()
                cpu_now, processes_now = server.usage()
                self._count_calls(window, self.take_code(is_measured=True))
                self._hold_timers(False)
            window.sequences = range(head + 1, server.head() + 1)
            self._count_sql(window, timers=timers)
            shapes = {call.statement.fingerprint for call in window.trace.calls}
            callers |= {shape: self.callers.get(abbreviate(shape), "") for shape in shapes}
        self._count_writes(window, disk)
        window.items, window.messages = received.items, received.messages
        frames = _FRAME_BYTES * len(window.items)
        window._count("socket_bytes", received.socket_bytes() - sockets, frames)
        self._count_content(window, [*filter(None, received.bodies), *window.items])
        started = (processes_now - processes).items()
        counted = {name: calls for name, calls in started if timers or _TIMER not in name}
        window._count("processes", counted, _CACHED_PROCESSES)
        window.note_times("cpu_ns", [(cpu_now - cpu_ns) / window.per])
        received.forget_content()

    def _hold_timers(self, is_wanted: bool) -> None:
        if self._server.is_running:
            self._server.ask("quiet", "on" if is_wanted else "")

    def take_code(self, *, is_measured: bool) -> Json:
        """What ran since the last time. Only what is measured counts as exercised."""
        server = self._server
        taken: Json = server.ask("code") if server.is_running and server.code_wanted else {}
        if is_measured and self.lines_into:
            self.lines_into.add({key: taken.get(key, {}) for key in ("lines", "unseen")})
        return taken

    def _count_calls(self, window: Window, taken: Json) -> None:
        if taken and (self._server.code_wanted or {}).get("calls"):
            code = CodeCounts(self._server.launcher.checkout.folder or self._server.home)
            code.add(taken)
            for metric, causes in code.total.items():
                window._count(
                    metric, None if metric in code.unseen else causes, _CALL_SLACK[metric]
                )

    def copy_database(self, target: Path) -> None:
        with closing(self._server.connect()) as source, closing(sqlite3.connect(target)) as copy:
            source.backup(copy)

    def _wal(self) -> AbstractContextManager[DiskWrites | None]:
        database = self._server.database
        return record_wal_from_outside(database) if database.exists() else nullcontext()

    def _keeping(self) -> AbstractContextManager[dict[str, str]]:
        if self.keeps_in is None:
            return nullcontext({})
        versions = self._server.launcher.versions
        return excerpt(self._server.call_log, self.keeps_in, self.copy_database, versions)

    def _count_sql(self, window: Window, *, timers: bool) -> None:
        trace, errors, differing = window.trace, Counter[str](), Counter[str]()
        functions: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for each in self._replayed():
            if timers or not each.within.startswith(_TIMER):
                trace.calls.append(each.call)
                name = abbreviate(each.call.statement.fingerprint)
                errors.update([f"{name} ({each.error})"] if each.error else [])
                differing.update([name] if each.differs else [])
                functions[name].update([each.within] if each.within else [])
        if window.sequences and not trace.calls:
            raise ServerFault("stored events with no SQL that could be seen")
        self.callers |= {
            name: "; ".join(function for function, _ in calls.most_common(_MOST_CALLERS))
            for name, calls in functions.items()
            if calls
        }
        trace.unseen |= {k: why for k, why in self._replay.unseen.items() if k in SQL_METRICS}
        if errors:
            trace.unseen |= dict.fromkeys(("vm_steps", "pages_touched"), unreplayed(errors))
        self.remarks += [*gaps(trace.unseen), *([diverged(differing)] if differing else [])]
        for metric in SQL_METRICS:
            slack = _SPLIT_PAGES if metric == "pages_touched" else 0
            window._count(metric, None if metric in trace.unseen else trace.causes(metric), slack)

    def _count_writes(self, window: Window, disk: DiskWrites | None) -> None:
        owners = (disk.wal_bytes_by_owner or {"not split": disk.wal_bytes}) if disk else None
        # Each tree splits by its own chance, so their noise adds up as a square root.
        splits = round(math.sqrt(len(owners or ())))
        window._count("wal_bytes", owners, splits * _SPLIT_PAGES * _WAL_FRAME_BYTES)
        events = sizes = None
        with suppress(sqlite3.Error), closing(self._server.connect()) as db:
            found = db.execute(_EVENTS, [window.sequences.start - 1]).fetchall()
            events, sizes = ({row[0]: row[column] for row in found} for column in (1, 2))
        window._count("events", events)
        window._count("stored_bytes", sizes)

    def _count_content(self, window: Window, values: list[Any]) -> None:
        fields, names = Counter[str](), KNOWN_KEYS if self._server.is_private else None
        for value in values:
            fields.update(bytes_by_field(value, encode, names))
        window._count("json_bytes", fields)
        window._count("items", Counter(map(_kind_of, window.items)))
        where = "".join(f", {name}={value}" for name, value in window.params.items())
        if not self._server.is_private:  # a digest could confirm a guess at content
            window._others.append(
                Answer.of(f"the text that was received{where}", sorted(set(_texts_in(values))))
            )

    def _replayed(self, *, skips_reads: bool = False) -> Iterator[Replayed]:
        entries = self._with_origins(self._log.new_entries())
        found = self._replay.advance(filterfalse(_only_reads, entries) if skips_reads else entries)
        return (each for each in found if isinstance(each, Replayed))

    def _with_origins(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """A worker's statement takes the spans under which the main thread asked for it."""
        for entry in entries:
            if entry["op"] == "asked":
                self._asked[entry["sql"]] = entry
                continue
            if "within" in entry:
                origin = entry if entry["within"] else self._asked.get(entry["sql"], entry)
                mark = _TIMER if origin.get("timer") else ""
                entry["within"] = f"{mark} {origin['within']}".strip()
            yield entry


def _only_reads(entry: Entry) -> bool:
    return entry["op"] == "run" and "cursor" not in entry and verb_of(entry["sql"]) == "SELECT"


def _kind_of(item: Any) -> str:
    if not isinstance(item, dict):
        return "(other)"
    return str(item.get("event", {}).get("type") or item.get("kind") or "(other)")


def _texts_in(value: object) -> Iterator[str]:
    """Strings of several words. Ids, times and paths differ from run to run, and have one."""
    if isinstance(value, str) and " " in value:
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)
