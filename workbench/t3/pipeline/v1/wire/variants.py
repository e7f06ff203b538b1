"""What a v1 server does to stored activities on their way to a client."""

from typing import Protocol, runtime_checkable

from workbench.t3.pipeline.transport.packing import Packed
from workbench.t3.pipeline.v1.payloads import Activity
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


RAW, SLIMMED, LEAN = Raw(), Slimmed(), Lean()

WIRES: dict[str, Wire] = {each.name: each for each in (RAW, SLIMMED, LEAN)}
