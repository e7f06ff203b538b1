"""v1's wire designs: which of a thread's turns and activities a client is sent."""

import base64
import re
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from workbench.t3.pipeline.refusals import Refusal
from workbench.t3.pipeline.store.database import Database, Row, Statement
from workbench.t3.pipeline.transport.javascript import Json, encode, parse
from workbench.t3.pipeline.transport.packing import Packed
from workbench.t3.pipeline.transport.shapes import record_decoder
from workbench.t3.pipeline.v1.events import Activity
from workbench.t3.pipeline.v1.slimming import drop_superseded, slim_payload

# Turn pages: which of a thread's turns a client is sent, and how it asks for older ones.

_OPENING_TURNS = 10  # what T3's own clients ask for first
# Subagents and retries make turns that no user asked for, so a page needs a cap of its own.
_MOST_TURNS = 150

STREAMED_TYPES = tuple(
    f"thread.{name}"
    for name in (
        *("message-sent", "proposed-plan-upserted", "activity-appended"),
        *("turn-diff-completed", "reverted", "session-set"),
    )
)

WHOLE_THREAD = "thread_id = :thread_id"
# A row belongs to its turn's page. One without a turn goes by its own time.
ON_THE_PAGE = f"""{WHOLE_THREAD} AND (
    turn_id IN (SELECT turn_id FROM projection_turns WHERE {WHOLE_THREAD}
        AND (requested_at, turn_id) >= (:from_at, :from_turn)
        AND (requested_at, turn_id) < (:before_at, :before_turn))
    OR turn_id IS NULL AND created_at >= :from_at AND created_at < :before_at)"""

_OLDER_TURNS = Statement(f"""SELECT requested_at, coalesce(turn_id, ''),
    (SELECT role = 'user' FROM projection_thread_messages WHERE message_id = pending_message_id)
    FROM projection_turns WHERE {WHOLE_THREAD} AND requested_at <= :before_at
    AND (requested_at, coalesce(turn_id, '')) < (:before_at, :before_turn)
    ORDER BY requested_at DESC, turn_id DESC""")
_THREAD_SEQUENCE = Statement(f"""SELECT coalesce(max(sequence), 0) FROM orchestration_events
    WHERE aggregate_kind = 'thread' AND stream_id = :thread_id AND sequence <= :sequence
    AND event_type IN {STREAMED_TYPES}""")
_decode_cursor = record_decoder({"t": str, "a": str, "i": str})


class InvalidTurnLimit(Refusal, ValueError):
    pass


class Position(NamedTuple):
    requested_at: str
    turn_id: str


_START, _END = Position("", ""), Position("~", "")  # "~" sorts after any timestamp


@dataclass(frozen=True)
class Page:
    thread_id: str
    oldest: Position
    before: Position
    has_more: bool

    @property
    def bounds(self) -> Row:
        """The parameters of `ON_THE_PAGE`."""
        names = "thread_id", "from_at", "from_turn", "before_at", "before_turn"
        return dict(zip(names, (self.thread_id, *self.oldest, *self.before), strict=True))

    def describe(self, db: Database, sequence: int) -> Json:
        place = {"t": self.thread_id, "a": self.oldest.requested_at, "i": self.oldest.turn_id}
        cursor = base64.urlsafe_b64encode(encode(place)).decode().rstrip("=")
        key = {"thread_id": self.thread_id, "sequence": sequence}
        return {
            "beforeCursor": cursor if self.has_more else None,
            "hasMore": self.has_more,
            "snapshotSequence": sequence,
            "threadSequence": db.value(_THREAD_SEQUENCE, key),
        }


def checked_limit(given: str | int | None) -> int | None:
    if given is not None and not re.fullmatch("0*[1-9][0-9]{0,14}", str(given)):
        raise InvalidTurnLimit("the turn limit must be a positive integer")
    return None if given is None else int(given)


def find_page(db: Database, thread_id: str, turn_limit: int, cursor: str | None) -> Page:
    """The newest turns before the cursor, as far back as the `turn_limit`-th that a user began."""
    checked_limit(turn_limit)
    before = _position_in(cursor or "", thread_id)
    oldest, user_turns = _START if before == _END else before, 0
    older = db.run(_OLDER_TURNS, Page(thread_id, oldest, before, False).bounds)
    for kept, (requested_at, turn_id, is_users) in enumerate(older):
        if user_turns == turn_limit or kept == _MOST_TURNS:
            older.close()
            return Page(thread_id, oldest, before, True)
        oldest, user_turns = Position(requested_at, turn_id), user_turns + bool(is_users)
    return Page(thread_id, oldest, before, False)


def _position_in(cursor: str, thread_id: str) -> Position:
    """A cursor that is malformed, or another thread's, gives the first page."""
    try:
        found = _decode_cursor(parse(base64.urlsafe_b64decode(f"{cursor}===").decode()))
    except ValueError:
        return _END
    return Position(found["a"], found["i"]) if found["t"] == thread_id else _END


# What a v1 server does to stored activities on their way to a client.


@runtime_checkable
class Wire(Protocol):
    @property
    def name(self) -> str: ...

    def snapshot_activities(self, activities: list[Activity]) -> list[Activity]:
        """A thread's stored activities, in order, as its snapshot lists them."""

    def stream_activity(self, activity: Activity) -> Activity:
        """One activity as a live or replayed event carries it."""


@runtime_checkable
class Pages(Protocol):
    """A wire whose clients ask for this many turns, and not for the whole thread."""

    turn_limit: int


@runtime_checkable
class Attaches(Protocol):
    def attach(self, db: Database) -> None:
        """Add what this wire's query needs to a scratch database that holds the history."""


@runtime_checkable
class Queries(Protocol):
    def activities_query(self, where: str) -> str:
        """SQL for the activities that match `where`: in order, and named as their columns are."""


def attach(wire: object, db: Database) -> None:
    if isinstance(wire, Attaches):
        wire.attach(db)


class Raw:
    """Ships stored bodies as they are."""

    name = "raw"

    def snapshot_activities(self, activities: list[Activity]) -> list[Activity]:
        return activities

    def stream_activity(self, activity: Activity) -> Activity:
        return activity


class Slimmed:
    """Slims every payload on every read. Snapshots also leave superseded activities out."""

    name = "slimmed"

    def snapshot_activities(self, activities: list[Activity]) -> list[Activity]:
        return [self.stream_activity(activity) for activity in drop_superseded(activities)]

    def stream_activity(self, activity: Activity) -> Activity:
        return {**activity, "payload": slim_payload(activity["payload"])}


class Lean(Slimmed, Packed):
    """What `slimmed` sends, packed."""

    name = "lean"


class Paged(Slimmed):
    """What T3's own clients get: the newest turns of `slimmed`."""

    name, turn_limit = "paged", _OPENING_TURNS


class LeanPaged(Paged, Packed):
    name = "lean-paged"


RAW, SLIMMED, LEAN, PAGED, LEAN_PAGED = Raw(), Slimmed(), Lean(), Paged(), LeanPaged()

WIRES: dict[str, Wire] = {each.name: each for each in (RAW, SLIMMED, LEAN, PAGED, LEAN_PAGED)}
