"""The figures of a diagnosis that come from the model of T3: costs, and what a fix would save."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace

from workbench.base.files import scratch_directory
from workbench.base.place import Place
from workbench.diagnosis.finding import Saving
from workbench.diagnosis.reader import Reader, as_text
from workbench.probes.sql import record_sql
from workbench.t3.diagnosis.events import FixName
from workbench.t3.files.database import T3Database, event_of
from workbench.t3.files.known_schema import EVENTS
from workbench.t3.files.threads import made_up_creation
from workbench.t3.measuring import fixes
from workbench.t3.measuring.fixes import model_bytes
from workbench.t3.measuring.histories import scratch_pipeline
from workbench.t3.measuring.readings import THE_SAME_PACKED, WHAT_T3_SENDS, body_for_a_client
from workbench.t3.pipeline.generations import decode
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json, encode
from workbench.t3.pipeline.v1.service import LONGEST_REPLAY, event_item
from workbench.t3.pipeline.v1.variants import MODELS
from workbench.t3.pipeline.v1.wire import SLIMMED, STREAMED_TYPES
from workbench.t3.pipeline.v2.events import CARRIES
from workbench.t3.pipeline.v2.streams import Replays
from workbench.t3.pipeline.v2.tables import THREADS
from workbench.t3.pipeline.v2.timeline import fork_source
from workbench.t3.pipeline.v2.wire import BOUNDED
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.scribe import numbered

_FIXES: dict[FixName, fixes.Fix] = {
    "scoped summaries": fixes.SCOPED_SUMMARIES,
    "text in the log": fixes.TEXT_IN_THE_LOG,
    "one pass": fixes.ONE_PASS,
    "buffering": fixes.BUFFERING,
    "slim updates": fixes.SLIM_UPDATES,
    "compaction": fixes.COMPACTION,
    "stripping": fixes.STRIPPING,
    "packing": fixes.PACKING,
}
_COLUMNS = dict.fromkeys(log.events.c.keys(), "''") | {log.GENERATION: "1"}
# These would hide a thread from its clients, and so from being measured.
_CLOSING = ("thread.archived", "thread.deleted")


@dataclass(frozen=True)
class Excerpts:
    """Some of a log's events, to be replayed into a scratch database."""

    reader: Reader
    most_events: int
    most_bytes: float
    skipped: set[int] = field(default_factory=set)  # events that do not have their type's shape

    def divided(self, parts: int) -> "Excerpts":
        """With no limit, still none: -1 stays -1."""
        return replace(
            self, most_events=self.most_events // parts, most_bytes=self.most_bytes / parts
        )

    def read(self, thread: str | None, last: int, first: int = 0) -> list[Event]:
        """The newest events that fit, up to `last`: one thread's, or with None every thread's."""
        return list(self._newest_first(thread, first, last))[::-1]

    def of_thread(self, thread: str, last: int, first: int = 0) -> list[Event]:
        """Only those of the generation that owns it."""
        events = self.read(thread, last, first)
        return [event for event in events if event.is_v2 == events[-1].is_v2]

    def inherited(self, events: list[Event]) -> list[Event]:
        """What a fork's ancestors had when these events of it ended."""
        found: dict[str, list[Event]] = {}
        last = events[-1].sequence
        while (source := _forked_from(events)) and source not in found:
            events = found[source] = self.of_thread(source, last)
        return [event for each in reversed(found.values()) for event in each]

    def saving(self, name: FixName, thread: str, last: int, first: int) -> Saving | None:
        fix, events = _FIXES[name], self.of_thread(thread, last, first)
        replayed, designs = _self_contained(events), (fix.before, fix.after)
        before, after = (fix.measure(replayed, each) if events else 0 for each in designs)
        on = f"{len(events):,} of these events"
        saving = Saving(fix.counter, fix.before.name, before, fix.after.name, after, on)
        return saving if saving.is_worth_telling else None

    def serving_from_tables(
        self, thread: str, last: int, missed: int, *, is_v2: bool
    ) -> Json | None:
        """None if they lag, are a fork's own, or hold a broken row."""
        path = self.reader.path
        with suppress(Exception), closing(T3Database(path, Place(path))) as database:
            if database.v2_is_current() if is_v2 else database.v1_is_current():
                newest = replace(self, most_events=missed + 1).of_thread(thread, last)
                with database.held() as db:
                    return _serving_costs(db, thread, newest, _span_of(newest))
        return None

    def serving_from_events(self, events: list[Event], missed: int) -> Json:
        replayed = _self_contained([*self.inherited(events), *events])
        count = min(1 + missed, len(events))
        with _stored(replayed) as db:
            spans = _span_of(events[-count:])
            return _serving_costs(db, events[-1].aggregate_id, replayed[-count:], spans)

    def command_model(self, events: list[Event]) -> Json:
        replayed = _self_contained(events)
        return {f"{name}_json_bytes": model_bytes(replayed, each) for name, each in MODELS.items()}

    def _newest_first(self, thread: str | None, first: int, last: int) -> Iterator[Event]:
        own = "+aggregate_kind = 'thread' AND ? IS NULL"
        own = own if thread is None else "aggregate_kind = 'thread' AND stream_id = ?"
        listing = f"""SELECT sequence FROM {EVENTS} WHERE {own} AND sequence BETWEEN ? AND ?
            ORDER BY sequence DESC LIMIT ?"""
        one = f"""SELECT {self.reader.select(EVENTS, _COLUMNS)} FROM {EVENTS}
            WHERE sequence = ? AND length(CAST(payload_json AS BLOB)) <= ?"""
        room = self.most_bytes
        for (sequence,) in self.reader.ask(listing, thread, first, last, self.most_events) or ():
            for cells in self.reader.ask(one, sequence, self.most_bytes, pause=False) or ():
                row = dict(zip(_COLUMNS, cells, strict=True))
                if (room := room - len(as_text(row["payload_json"]))) < 0:
                    return
                row |= {name: as_text(cell) for name, cell in row.items() if type(cell) is bytes}
                try:
                    if (event := decode(event_of(row))).type not in _CLOSING:
                        yield event
                except ValueError:
                    self.skipped.add(sequence)


def _forked_from(events: list[Event]) -> str | None:
    threads = (
        event.payload for event in events if event.is_v2 and CARRIES.get(event.type) is THREADS
    )
    return (fork_source(next(threads, {})) or {}).get("threadId")


def _self_contained(events: list[Event]) -> list[Event]:
    """Renumbered, and with a made-up creation for each thread whose own is not among them."""
    first_events = {event.aggregate_id: event for event in reversed(events)}
    creations = [
        made_up_creation(id, is_v2=first.is_v2)
        for id, first in first_events.items()
        if first.type != "thread.created"
    ]
    return list(numbered([*creations, *events]))


def _serving_costs(db: Database, thread: str, newest: Sequence[Event], spans: int) -> Json:
    """Opening a thread, and coming back to it having seen only the first of its `newest` events.

    `spans` is how far apart their ends are in the real log, since v1 counts other threads' too.
    """
    with record_sql(db.driver) as trace:
        opened = body_for_a_client(db, thread, WHAT_T3_SENDS)
    items: list[Json] | None = None
    if newest and newest[0].is_v2:
        items = Replays(db, BOUNDED).replay(thread, newest[0].sequence)
    elif newest and spans <= LONGEST_REPLAY:
        items = [event_item(each, SLIMMED) for each in newest[1:] if each.type in STREAMED_TYPES]
    snapshot = {"kind": "snapshot", **(opened if "projection" in opened else {"snapshot": opened})}
    return {
        "open_read_bytes": trace.bytes_read,
        "open_json_bytes": len(encode(opened)),
        "lean_json_bytes": len(encode(body_for_a_client(db, thread, THE_SAME_PACKED))),
        "reconnect_json_bytes": len(encode([snapshot] if items is None else items)),
        "reconnect_by": "snapshot" if items is None else "replay",
    }


def _span_of(events: Sequence[Event]) -> int:
    return events[-1].sequence - events[0].sequence if events else 0


@contextmanager
def _stored(events: Sequence[Event]) -> Iterator[Database]:
    if events[-1].is_v2:
        with scratch_directory() as scratch, Store(scratch / "thread.sqlite") as store:
            store.load(events)
            yield store.db
    else:
        with scratch_pipeline(events) as pipeline:
            yield pipeline.db
