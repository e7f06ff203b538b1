"""Opens a database or a JSON Lines log by its content, and checks each event that it yields."""

import gzip
import json
import re
import zlib
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from sqlite3 import IntegrityError

from workbench.base.place import Place
from workbench.base.progress import progress_bar
from workbench.base.text import some
from workbench.sqlite.files import database_in, is_gzipped
from workbench.sqlite.text import opening, verb_of
from workbench.sqlite.values import is_known_name
from workbench.t3.files.database import MAX_EVENT_BYTES, TOO_LARGE, Entry, T3Database
from workbench.t3.files.gaps import Gaps, find_gaps
from workbench.t3.files.homes import USUAL_PLACES
from workbench.t3.pipeline.generations import decode, is_known
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import parse
from workbench.t3.pipeline.transport.shapes import fields, unknown_fields
from workbench.t3.pipeline.v1.events import PAYLOADS, Envelope, from_json
from workbench.t3.pipeline.v2 import events as v2

# Reads a JSON Lines event log, one line at a time.


class JsonLines:
    unit = "B"

    def __init__(self, path: Path, *, gzipped: bool) -> None:
        self._path, self._gzipped = path, gzipped
        self.size = path.stat().st_size

    def read(self, place: Place, reached: Callable[[int], object]) -> Iterator[Entry]:
        return map(entry_of, self.lines(place, reached))

    def lines(self, place: Place, reached: Callable[[int], object]) -> Iterator[bytes]:
        """Those that are not blank."""
        place.unit, place.number = "line", 1
        with self._path.open("rb") as file:
            # Binary lines end at LF only. Text mode would also split inside events, at a lone CR.
            stream = gzip.GzipFile(fileobj=file) if self._gzipped else file
            while line := stream.readline(MAX_EVENT_BYTES + 1):
                if len(line) > MAX_EVENT_BYTES:
                    raise place.error(TOO_LARGE)
                if line.removeprefix(BOM_UTF8).strip():
                    yield line
                place.number += 1
                if place.number % 200 == 0:
                    reached(file.tell())


def entry_of(line: bytes) -> Entry:
    value = parse(line.decode("utf-8-sig"))
    if not isinstance(value, dict) or "sequence" not in value:
        raise ValueError("not a T3 event: expected a JSON object with a sequence")
    if isinstance(value.get("event"), dict):
        unknown = value.keys() - fields(v2.Stored).keys()
        unknown |= value["event"].keys() - fields(v2.Envelope).keys()
        return Entry(v2.from_json(value), len(line), frozenset(unknown))
    return Entry(from_json(value), len(line), frozenset(value.keys() - fields(Envelope).keys()))


# Files that people bring in place of a database or a log, told apart by how they begin.

_SAMPLE_BYTES = 2**16
_WHAT_WE_TAKE = (
    "give the SQLite file itself, or a JSON Lines log with one event to a line, gzipped or not"
)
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
        if verb_of(text) in ("PRAGMA", "BEGIN", "CREATE", "INSERT") and opening(text, 2)[1] != ",":
            found.append(("SQL, as `sqlite3 .dump` writes it", _LOAD))
        found += [each for begins, each in _BY_TEXT.items() if re.match(begins, text[:4096])]
    return next((f"this looks like {what}; {advice}" for what, advice in found), None)


# What one pass over a log counted, and what is worth saying about it.

_MOST_NAMES_SHOWN = 8


@dataclass
class Tally:
    events: int = 0
    head: int = 0
    missing_sequences: int = 0
    unknown_types: Counter[str] = field(default_factory=Counter)
    unknown_fields: Counter[str] = field(default_factory=Counter)
    unknown_envelope_fields: Counter[str] = field(default_factory=Counter)

    def add(self, entry: Entry) -> None:
        event = entry.event
        self.events += 1
        self.missing_sequences += event.sequence - self.head - 1
        self.head = event.sequence
        for name in sorted(entry.unknown_envelope_fields):
            self.unknown_envelope_fields[name] += 1
        if not is_known(event):
            self.unknown_types[event.type] += 1
        elif not event.is_v2:  # whose entities are open-ended
            for path in unknown_fields(PAYLOADS[event.type], event.payload):
                self.unknown_fields[f"{event.type} {path}"] += 1

    def remarks(self) -> list[str]:
        remarks = [
            f"{what}: {_listing(counts)}."
            for what, counts in (
                (
                    "Unknown event types, kept in the log and projected to nothing",
                    self.unknown_types,
                ),
                ("Unknown payload fields, kept in the log", self.unknown_fields),
                ("Unknown envelope fields, which have no column", self.unknown_envelope_fields),
            )
            if counts
        ]
        if self.missing_sequences:
            remarks.append(
                f"{self.missing_sequences:,} sequences up to {self.head:,} hold no event."
            )
        return remarks


def _listing(counts: Counter[str]) -> str:
    masked: Counter[str] = Counter()
    for name, count in counts.items():
        masked[" ".join(map(_masked, name.split(" ", 1)))] += count
    shown = [f"{name[:80]!r} × {count:,}" for name, count in masked.most_common()]
    return some(shown, _MOST_NAMES_SHOWN)


def _masked(name: str) -> str:
    """A key or a type that T3 does not define may be somebody's word."""
    if name in PAYLOADS:
        return name
    return ".".join(part if is_known_name(part) else "*" for part in name.split(".", 8))


# Opens a source by its content, and checks and counts each event that it yields.


class Source:
    def __init__(self, path: Path, reader: JsonLines | T3Database) -> None:
        self.path, self.reader = path, reader
        self.tally = Tally()  # of the latest pass
        self.place = Place(path)
        self.notes: list[str] = []  # what whoever read it found missing, and did about it

    def remarks(self) -> list[str]:
        return [*self.tally.remarks(), *self.notes]

    @cached_property
    def gaps(self) -> Gaps:
        """A JSON Lines log has no tables to be held against."""
        return find_gaps(self.reader) if isinstance(self.reader, T3Database) else Gaps()

    def events(self) -> Iterator[Event]:
        """Every event, exactly as stored. A bad one raises an `InputError` that names its place."""
        return (entry.event for entry in self.entries())

    @cached_property
    def has_v2(self) -> bool:
        if isinstance(self.reader, T3Database):
            return self.reader.is_shared
        place = Place(self.path)
        with place.explaining():
            return any(entry.event.is_v2 for entry in self.reader.read(place, int))

    def entries(self, only: Sequence[int] | None = None) -> Iterator[Entry]:
        """A database can give `only` some sequences."""
        tally = self.tally = Tally()
        place = self.place = Place(self.path)
        with progress_bar("Reading", self.reader.size, self.reader.unit) as bar, place.explaining():
            read = self.reader.read
            if isinstance(self.reader, T3Database):
                read = partial(self.reader.read, only=only)
            for entry in read(place, lambda reached: bar.update(reached - bar.n)):
                event = entry.event
                if event.sequence <= tally.head:
                    raise place.error(f"sequence {event.sequence} must be above {tally.head}")
                decode(event)
                tally.add(entry)
                yield entry
        if only is not None:
            tally.missing_sequences = 0
        elif not tally.events:
            raise Place(self.path).error("the log holds no events")

    @contextmanager
    def storing(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError as error:
            cause = "an earlier event has the same id" if "event_id" in str(error) else error
            raise self.place.error(cause) from None

    @contextmanager
    def decoding_rows(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if not isinstance(self.reader, T3Database):
                raise
            raise Place(self.path).error(f"a projection row holds bad JSON: {error}") from None


@contextmanager
def open_source(path: str | Path) -> Iterator[Source]:
    """Open a T3 database or a JSON Lines event log, gzipped or not, for reading."""
    path = Path(path).expanduser()
    place = Place(path)
    with ExitStack() as stack:
        with place.explaining():
            found = recognise(path, place, stack)
            reader = found if isinstance(found, JsonLines) else T3Database(found, place)
        if isinstance(reader, T3Database):
            stack.enter_context(closing(reader))
        yield Source(path, reader)


def recognise(path: Path, place: Place, stack: ExitStack) -> JsonLines | Path:
    """A log, or the path of a database. A gzipped one is unpacked for as long as `stack` lasts."""
    if not path.is_file():
        cause = "not a file" if path.exists() else "No such file or directory"
        raise place.error(f"{cause}; {USUAL_PLACES}")
    if database := database_in(path, stack):
        return database
    if mistake := _mistaken_for_a_log(path, gzipped=(gzipped := is_gzipped(path))):
        raise place.error(mistake)
    return JsonLines(path, gzipped=gzipped)
