"""What a v1 server does to stored activities on their way to a client."""

from typing import Protocol, runtime_checkable

from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.transport.packing import Packed
from workbench.t3.pipeline.v1.payloads import Activity
from workbench.t3.pipeline.v1.wire.pages import OPENING_TURNS
from workbench.t3.pipeline.v1.wire.slimming import slim_payload
from workbench.t3.pipeline.v1.wire.superseded import drop_superseded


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

    name, turn_limit = "paged", OPENING_TURNS


class LeanPaged(Paged, Packed):
    name = "lean-paged"


RAW, SLIMMED, LEAN, PAGED, LEAN_PAGED = Raw(), Slimmed(), Lean(), Paged(), LeanPaged()

WIRES: dict[str, Wire] = {each.name: each for each in (RAW, SLIMMED, LEAN, PAGED, LEAN_PAGED)}
