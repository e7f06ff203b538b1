"""Opens a database or a JSON Lines log by its content, and checks each event that it yields."""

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
from workbench.sqlite.files import database_in, is_database
from workbench.sqlite.values import is_known_name
from workbench.t3.files.database import Entry, T3Database
from workbench.t3.files.gaps import Gaps, find_gaps
from workbench.t3.files.lines import JsonLines, event_in, open_log
from workbench.t3.pipeline.generations import decode, is_known
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.shapes import unknown_fields
from workbench.t3.pipeline.v1.events import PAYLOADS

_MOST_NAMES_SHOWN = 8


def _entries_in(
    lines: JsonLines, place: Place, reached: Callable[[int], object]
) -> Iterator[Entry]:
    for line in lines.lines(place, reached):
        event, unknown = event_in(line)
        yield Entry(event, len(line), unknown)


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
            return any(entry.event.is_v2 for entry in _entries_in(self.reader, place, int))

    def entries(self, only: Sequence[int] | None = None) -> Iterator[Entry]:
        """A database can give `only` some sequences."""
        tally = self.tally = Tally()
        place = self.place = Place(self.path)
        with progress_bar("Reading", self.reader.size, self.reader.unit) as bar, place.explaining():
            if isinstance(self.reader, T3Database):
                read = partial(self.reader.read, only=only)
            else:
                read = partial(_entries_in, self.reader)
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
            database = database_in(path, stack) if is_database(path) else None
            reader = T3Database(database, place) if database else open_log(path, place)
        if isinstance(reader, T3Database):
            stack.enter_context(closing(reader))
        yield Source(path, reader)
