"""One pass over a trace's files. A bad line is counted and passed over: a crash leaves one."""

import zlib
from codecs import BOM_UTF8
from contextlib import ExitStack
from dataclasses import dataclass
from gzip import BadGzipFile
from io import BufferedReader
from pathlib import Path

from workbench.errors import InputError
from workbench.t3.traces.columns import Collector, Spans
from workbench.t3.traces.lines import SERVER_SPAN, lines_of, record_of, unzipped
from workbench.t3.traces.rotation import files_of
from workbench.t3.traces.span import span_of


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
