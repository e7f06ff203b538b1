"""Opens a source by its content, and checks and counts each event that it yields."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from workbench.diagnosis.opening import database_in, is_gzipped
from workbench.place import Place
from workbench.progress import progress_bar
from workbench.t3.pipeline.generations import decode, is_known
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.shapes import unknown_fields
from workbench.t3.pipeline.v1.payloads import PAYLOADS
from workbench.t3.sources.database import T3Database
from workbench.t3.sources.entry import Entry
from workbench.t3.sources.homes import USUAL_PLACES
from workbench.t3.sources.jsonl import JsonLines
from workbench.text import some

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
        self.unknown_envelope_fields.update(sorted(entry.unknown_envelope_fields))
        if not is_known(event):
            self.unknown_types[event.type] += 1
        elif not event.is_v2:  # whose entities are open-ended
            paths = unknown_fields(PAYLOADS[event.type], event.payload)
            self.unknown_fields.update(f"{event.type} {path}" for path in paths)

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
    shown = [f"{name[:80]!r} × {count:,}" for name, count in counts.most_common()]
    return some(shown, _MOST_NAMES_SHOWN)


class Source:
    def __init__(self, path: Path, reader: JsonLines | T3Database) -> None:
        self.path, self.reader = path, reader
        self.tally = Tally()  # of the latest pass
        self.place = Place(path)

    def events(self) -> Iterator[Event]:
        """Every event, exactly as stored. A bad one raises an `InputError` that names its place."""
        return (entry.event for entry in self.entries())

    @cached_property
    def has_v2(self) -> bool:
        if isinstance(self.reader, T3Database):
            return log.is_shared(self.reader.db)
        place = Place(self.path)
        with place.explaining():
            return any(entry.event.is_v2 for entry in self.reader.read(place, int))

    def entries(self) -> Iterator[Entry]:
        tally = self.tally = Tally()
        place = self.place = Place(self.path)
        with progress_bar("Reading", self.reader.size, self.reader.unit) as bar, place.explaining():
            for entry in self.reader.read(place, lambda reached: bar.update(reached - bar.n)):
                event = entry.event
                if event.sequence <= tally.head:
                    raise place.error(f"sequence {event.sequence} must be above {tally.head}")
                decode(event)
                tally.add(entry)
                yield entry
        if not tally.events:
            raise Place(self.path).error("the log holds no events")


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
            stack.enter_context(closing(reader.db))
        yield Source(path, reader)


def recognise(path: Path, place: Place, stack: ExitStack) -> JsonLines | Path:
    """A log, or the path of a database. A gzipped one is unpacked for as long as `stack` lasts."""
    if not path.is_file():
        cause = "not a file" if path.exists() else "No such file or directory"
        raise place.error(f"{cause}; {USUAL_PLACES}")
    return database_in(path, stack) or JsonLines(path, gzipped=is_gzipped(path))
