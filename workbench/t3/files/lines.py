"""A JSON Lines event log: telling it from what people bring in its place, and reading its lines."""

import gzip
import json
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NotRequired, TypedDict

from workbench.base.place import Place
from workbench.sqlite.files import MAX_VALUE_BYTES, database_in, is_gzipped
from workbench.sqlite.text import opening, verb_of
from workbench.t3.files.homes import USUAL_PLACES
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json, parse
from workbench.t3.pipeline.transport.shapes import decoder, fields
from workbench.t3.pipeline.v1 import events as v1

_SAMPLE_BYTES = 2**16
_WHAT_WE_TAKE = (
    "give the SQLite file itself, or a JSON Lines log with one event to a line, gzipped or not"
)
_NEITHER = "this is neither a SQLite database nor an event log"
_PROGRAMS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh")
_UNPACK = "unpack it, and give the SQLite file or the JSON Lines log inside"
_BESIDE = "give the database that lies beside it, and leave this file where it is"
_BY_BYTES = {
    rb"PK\x03\x04": ("a zip archive", _UNPACK),
    rb".{257}ustar": ("a tar archive", _UNPACK),
    rb"\x28\xb5\x2f\xfd|\xfd7zXZ\x00|BZh[1-9]1AY|7z\xbc\xaf": (
        "zstd, xz, bzip2 or 7z data",
        _UNPACK,
    ),
    rb"\x37\x7f\x06[\x82\x83]": ("SQLite's write-ahead log", _BESIDE),
    rb"\x18\xe2\x2d\x00": ("the index of SQLite's write-ahead log", _BESIDE),
    rb"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7": ("SQLite's rollback journal", _BESIDE),
}
_LOAD = f"load it with `sqlite3 NEW.sqlite < FILE`, or {_WHAT_WE_TAKE}"
_ROW_AS_JSON = r'\{[^{\n]*"(event_id|stream_id|event_type|payload_json)"\s*:'
_BY_TEXT = {
    r"\[\s*\{": ("one JSON array, as `sqlite3 -json` writes it", _WHAT_WE_TAKE),
    _ROW_AS_JSON: ("a table's rows exported as JSON", _WHAT_WE_TAKE),
    r"\{\s*\n\s+\"": ("JSON that is indented over many lines", _WHAT_WE_TAKE),
    r"(?i)<(tr|table|html|!doctype|\?xml)\b": ("HTML or XML", _WHAT_WE_TAKE),
    r"[+┌╭][-─]{2}|\| .*\|\s*\n|[\w ]++\r?\n-+  +-|\w+ = |\d+  +\S": (
        "a table as `sqlite3` prints it",
        _WHAT_WE_TAKE,
    ),
    r"""(sep=.\s*)?(["']?+[\w .-]*+["']?[,;|\t\x1f])+["']?[\w{]""": (
        "CSV, or a similar export of a table's rows",
        _WHAT_WE_TAKE,
    ),
}
# A log that was cut at its head begins with anything, and goes on with whole objects.
_LATER_OBJECT = re.compile(rf'\n(?!{_ROW_AS_JSON})\{{".*\}}\s*\n')


class V2Envelope(TypedDict):
    """As the model's, which cannot be imported without SQLAlchemy."""

    id: str
    threadId: str
    runId: NotRequired[str | None]
    nodeId: NotRequired[str | None]
    driver: NotRequired[str | None]
    providerInstanceId: NotRequired[str | None]
    rawEventId: NotRequired[str | None]
    occurredAt: str
    type: str
    payload: Json


class _V2Line(TypedDict):
    sequence: int
    commandId: str | None
    event: V2Envelope


_V2_METADATA = ("runId", "nodeId", "driver", "providerInstanceId", "rawEventId")


class JsonLines:
    unit = "B"

    def __init__(self, path: Path, *, gzipped: bool) -> None:
        self._path, self._gzipped = path, gzipped
        self.size = path.stat().st_size

    def lines(self, place: Place, reached: Callable[[int], object]) -> Iterator[bytes]:
        """Those that are not blank."""
        place.unit, place.number = "line", 1
        with self._path.open("rb") as file:
            # Binary lines end at LF only. Text mode would also split inside events, at a lone CR.
            stream = gzip.GzipFile(fileobj=file) if self._gzipped else file
            while line := stream.readline(MAX_VALUE_BYTES + 1):
                if len(line) > MAX_VALUE_BYTES:
                    raise place.error(f"one event is over {MAX_VALUE_BYTES // 2**20} MiB")
                if line.removeprefix(BOM_UTF8).strip():
                    yield line
                place.number += 1
                if place.number % 200 == 0:
                    reached(file.tell())


def open_log(path: Path, place: Place) -> JsonLines:
    """For a path that is not a database. It refuses what is plainly no log either."""
    if not path.is_file():
        cause = "not a file" if path.exists() else "No such file or directory"
        raise place.error(f"{cause}; {USUAL_PLACES}")
    with ExitStack() as stack:
        database_in(path, stack)  # which explains an empty file, and a damaged gzip
    if mistake := _mistaken_for_a_log(path, gzipped=(gzipped := is_gzipped(path))):
        raise place.error(mistake)
    return JsonLines(path, gzipped=gzipped)


def event_in(line: bytes) -> tuple[Event, frozenset[str]]:
    """With the fields of its envelope that we do not know. Raises ValueError if there is none."""
    value = parse(line.decode("utf-8-sig"))
    if not isinstance(value, dict) or "sequence" not in value:
        raise ValueError("not a T3 event: expected a JSON object with a sequence")
    if not isinstance(value.get("event"), dict):
        return v1.from_json(value), frozenset(value.keys() - fields(v1.Envelope).keys())
    unknown = value.keys() - fields(_V2Line).keys()
    unknown |= value["event"].keys() - fields(V2Envelope).keys()
    stored = decoder(_V2Line)(value)
    envelope = stored["event"]
    event = Event(
        sequence=stored["sequence"],
        event_id=envelope["id"],
        aggregate_kind="thread",
        aggregate_id=envelope["threadId"],
        occurred_at=envelope["occurredAt"],
        command_id=stored["commandId"],
        correlation_id=stored["commandId"],
        metadata={field: envelope[field] for field in _V2_METADATA if field in envelope},
        type=envelope["type"],
        payload=envelope["payload"],
        generation=2,
    )
    return event, frozenset(unknown)


def _mistaken_for_a_log(path: Path, *, gzipped: bool) -> str | None:
    """What it looks like and what to give instead, or None if it may well be a log."""
    try:
        with gzip.open(path) if gzipped else path.open("rb") as file:
            start = file.read(_SAMPLE_BYTES)
    except (EOFError, gzip.BadGzipFile, zlib.error):  # the log's reader says at which line
        return None
    text = start.decode(json.detect_encoding(start), "replace").lstrip()
    found = [each for begins, each in _BY_BYTES.items() if re.match(begins, start, re.DOTALL)]
    if not _LATER_OBJECT.search(text):
        if path.suffix in _PROGRAMS:
            return f"{_NEITHER}; to measure a program, run it under `workbench record`"
        if verb_of(text) in ("PRAGMA", "BEGIN", "CREATE", "INSERT") and opening(text, 2)[1] != ",":
            found.append(("SQL, as `sqlite3 .dump` writes it", _LOAD))
        found += [each for begins, each in _BY_TEXT.items() if re.match(begins, text[:4096])]
        if not found and text and not re.search(r'^\{|\n\{"', text):
            return f"{_NEITHER}; {_WHAT_WE_TAKE}"
    return next((f"this looks like {what}; {advice}" for what, advice in found), None)
