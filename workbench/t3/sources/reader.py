"""Opens a source by its content, and checks and counts each event that it yields."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, partial
from pathlib import Path
from sqlite3 import IntegrityError

from workbench.place import Place
from workbench.progress import progress_bar
from workbench.sqlite.files import database_in, is_gzipped
from workbench.t3.pipeline.generations import decode
from workbench.t3.pipeline.store.event import Event
from workbench.t3.sources.database import T3Database
from workbench.t3.sources.entry import Entry
from workbench.t3.sources.gaps import Gaps, find_gaps
from workbench.t3.sources.homes import USUAL_PLACES
from workbench.t3.sources.jsonl import JsonLines
from workbench.t3.sources.lookalikes import mistaken_for_a_log
from workbench.t3.sources.tally import Tally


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
    if mistake := mistaken_for_a_log(path, gzipped=(gzipped := is_gzipped(path))):
        raise place.error(mistake)
    return JsonLines(path, gzipped=gzipped)
