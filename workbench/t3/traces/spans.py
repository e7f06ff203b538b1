"""Reading a trace's spans into columns of numbers."""

import zlib
from array import array
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from gzip import BadGzipFile
from io import BufferedReader
from pathlib import Path
from typing import Any, NamedTuple

from workbench.base.errors import InputError
from workbench.t3.files.traces import SERVER_SPAN, files_of, lines_of, record_of, unzipped
from workbench.t3.traces.names import NOT_SQL, operation_name, statement_shape

# The little that is kept of one record. Its other attributes, events and errors go unread.

STATEMENT, TRANSACTION, STARTUP = "sql.execute", "sql.transaction", "server.startup"
WEBSOCKET = "http.server (WebSocket)"
_THREAD_KEYS = ("orchestration.thread_id", "orchestration_v2.thread_id", "provider.thread_id")
_LONGEST_SQL, _LONGEST_TEXT = 4000, 200
_LAST_NS = 2**62


class Span(NamedTuple):
    id: int
    parent_id: int  # 0 if it names none
    start: int
    end: int
    has_failed: bool
    operation: str
    statement: str  # empty unless it is one
    thread: str  # empty unless it names one


def span_of(record: dict[str, Any]) -> Span | None:
    """None if the record lacks a name, an id or its times."""
    name, id, parent = record.get("name"), record.get("spanId"), record.get("parentSpanId")
    try:
        start, end = int(record["startTimeUnixNano"]), int(record["endTimeUnixNano"])
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    if not (isinstance(name, str) and isinstance(id, str) and 0 <= start <= end < _LAST_NS):
        return None
    trace, attributes = str(record.get("traceId")), _object(record, "attributes")
    if "db.query.text" in attributes:  # a later Effect names the span after the database
        name = STATEMENT
    has_failed = _object(record, "exit").get("_tag") == "Failure"
    return Span(
        hash((trace, id)),
        hash((trace, parent)) if parent and isinstance(parent, str) else 0,
        start,
        end,
        has_failed,
        WEBSOCKET if _is_socket(name, attributes) else operation_name(name[:_LONGEST_TEXT]),
        _statement(attributes, has_failed) if name == STATEMENT else "",
        _thread(attributes),
    )


def _object(record: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := record.get(key), dict) else {}


def _is_socket(name: str, attributes: dict[str, Any]) -> bool:
    return name.startswith("http.server") and (
        attributes.get("url.path") == "/ws" or attributes.get("http.response.status_code") == 101
    )


def _statement(attributes: dict[str, Any], has_failed: bool) -> str:
    text = attributes.get("db.query.text")
    if not isinstance(text, str):
        return NOT_SQL
    return statement_shape(text[:_LONGEST_SQL], has_failed=has_failed)


def _thread(attributes: dict[str, Any]) -> str:
    if not attributes:
        return ""
    id = next(filter(None, map(attributes.get, _THREAD_KEYS)), None)
    if attributes.get("orchestration.aggregate_kind", "thread") == "thread":
        id = attributes.get("orchestration.aggregate_id", id)
    return id[:_LONGEST_TEXT] if isinstance(id, str) else ""


# Spans as columns of numbers: 64 bytes each, and never more than a fixed count of them.

Ints = Sequence[int]

MOST_SPANS = 1_000_000  # four times what T3's eleven files hold
MOST_NAMES, OTHER = 5000, "(other)"
_WIDTH = len(Span._fields)


def column(values: Iterable[int]) -> "array[int]":
    """A list of Python's own numbers would take five times the room."""
    return array("q", values)


def at(values: Ints, places: Iterable[int]) -> Iterator[int]:
    return map(values.__getitem__, places)


class Numbering(dict[str, int]):
    """Gives each text a number. The empty one is 0, and those past the limit share one."""

    def __init__(self) -> None:
        super().__init__({"": 0})

    def __missing__(self, text: str) -> int:
        return self.setdefault(text if len(self) <= MOST_NAMES else OTHER, len(self))


@dataclass(frozen=True)
class Spans:
    """In order of their starts; of two that start together, the longer is first."""

    id: Ints
    parent_id: Ints
    start: Ints
    end: Ints
    has_failed: Ints
    operation: Ints  # these three are places in the lists below
    statement: Ints
    thread: Ints
    operations: list[str]
    statements: list[str]
    threads: list[str]

    def __len__(self) -> int:
        return len(self.id)

    def named(self, *names: str) -> list[bool]:
        is_wanted = [each in names for each in self.operations]
        return [is_wanted[each] for each in self.operation]


class Collector:
    def __init__(self) -> None:
        self.dropped = self.repeated = 0
        self._cells = array("q")
        self._operations, self._statements, self._threads = Numbering(), Numbering(), Numbering()

    def add(self, span: Span) -> None:
        if len(self._cells) >= MOST_SPANS * _WIDTH:
            self.dropped += MOST_SPANS // 10
            del self._cells[: MOST_SPANS // 10 * _WIDTH]
        self._cells.extend(span[:5])
        self._cells.append(self._operations[span.operation])
        self._cells.append(self._statements[span.statement])
        self._cells.append(self._threads[span.thread])

    def finish(self) -> Spans:
        cells = {name: self._cells[place::_WIDTH] for place, name in enumerate(Span._fields)}
        self._cells, start, end = array("q"), cells["start"], cells["end"]
        order = _first_copies(cells["id"], start)
        order.sort(key=end.__getitem__, reverse=True)
        order.sort(key=start.__getitem__)
        self.repeated = len(start) - len(order)
        columns = {name: column(at(values, order)) for name, values in cells.items()}
        return Spans(
            **columns,
            operations=list(self._operations),
            statements=list(self._statements),
            threads=list(self._threads),
        )


def _first_copies(ids: Ints, starts: Ints) -> list[int]:
    """A file may be there twice, once gzipped."""
    places, seen = [], set[int]()
    for place, (id, start) in enumerate(zip(ids, starts, strict=True)):
        if (key := id * _LAST_NS + start) not in seen:
            seen.add(key)
            places.append(place)
    return places


@dataclass
class FileRead:
    path: Path
    bytes: int = 0  # once unzipped
    spans: int = 0
    foreign: int = 0  # records of another type
    bad_lines: int = 0
    first_bad_line: int = 0
    first_end: int = 0  # of its first span, in nanoseconds since 1970
    fault: str = ""  # why it was not read to its end


@dataclass(frozen=True)
class Trace:
    spans: Spans
    files: list[FileRead]  # oldest first
    dropped: int
    repeated: int


def read_trace(path: Path) -> Trace:
    """A bad line is counted and passed over: a crash leaves one."""
    collector, files = Collector(), [FileRead(each) for each in files_of(path)]
    with ExitStack() as stack:
        # All are opened first, since a running server may rename them at any moment.
        for file, opened in [(each, _opened(each, stack)) for each in files]:
            if opened:
                _read(opened, file, collector)
    if not any(each.spans for each in files):
        raise _no_spans(next((each for each in files if each.path == path), files[-1]))
    spans = collector.finish()
    files.sort(key=lambda each: (not each.spans, each.first_end))
    return Trace(spans, files, collector.dropped, collector.repeated)


def _opened(file: FileRead, stack: ExitStack) -> BufferedReader | None:
    try:
        return stack.enter_context(file.path.open("rb"))
    except OSError as error:
        file.fault = error.strerror or "it cannot be opened"
        return None


def _read(opened: BufferedReader, file: FileRead, collector: Collector) -> None:
    number = 0
    try:
        for number, line in enumerate(lines_of(unzipped(opened)), start=1):
            file.bytes += len(line)
            record = record_of(line)
            if record is not None and record.get("type") != SERVER_SPAN:
                file.foreign += 1
            elif record is not None and (span := span_of(record)):
                collector.add(span)
                file.spans += 1
                file.first_end = file.first_end or span.end
            elif line.removeprefix(BOM_UTF8).strip():
                file.bad_lines += 1
                file.first_bad_line = file.first_bad_line or number
    except EOFError:
        file.fault = f"line {number + 1}: the gzip file is cut off"
    except (BadGzipFile, zlib.error):
        file.fault = f"line {number + 1}: the gzip data is damaged"
    except OSError as error:
        file.fault = f"line {number + 1}: {error.strerror}"


def _no_spans(file: FileRead) -> InputError:
    if file.fault:
        cause = file.fault
    elif file.bad_lines:
        cause = f"line {file.first_bad_line}: not a span: expected JSON with a name, id and times"
    elif file.foreign:
        cause = f'no line has the type "{SERVER_SPAN}", which the spans of T3\'s server have'
    else:
        cause = "the trace is empty"
    return InputError(f"{file.path}: {cause}")
