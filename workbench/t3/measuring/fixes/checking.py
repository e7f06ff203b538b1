"""Telling a fix from a design that saves by leaving its work undone."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from workbench.errors import PointFailed
from workbench.files import scratch_directory
from workbench.t3.measuring.readings import table_answers
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1.bulk import build_history
from workbench.t3.pipeline.v1.payloads import Activity
from workbench.t3.pipeline.v1.wire.slimming import slim_payload

Events = Sequence[Event]


class WrongAnswer(PointFailed):
    """A design's result is not the one it owed, so its cost means nothing."""


def require(is_right: bool, fault: str) -> None:
    if not is_right:
        raise WrongAnswer(fault)


def require_live_tables(path: Path, events: Iterable[Event]) -> None:
    """The database must hold what projecting each event on arrival gives."""
    with scratch_directory() as scratch:
        build_history(live := scratch / "live.sqlite", events)
        for found, wanted in zip(list(table_answers(path)), list(table_answers(live)), strict=True):
            require(found == wanted, f"the {wanted.aspect} table differs from a live projection's")


def activities_of(events: Iterable[Event]) -> list[Activity]:
    return [each.payload["activity"] for each in events if each.type == "thread.activity-appended"]


def require_drawable(found: Sequence[Activity], originals: Sequence[Activity]) -> None:
    """Every activity must be there, with all that a client draws. Only tool bodies may go."""
    require(len(found) == len(originals), "activities are missing")
    for activity, original in zip(found, originals, strict=True):
        require(_frame(activity) == _frame(original), "an activity changed outside its tool data")
        drawn = slim_payload(original["payload"])
        # Slimming twice can list a call's files in another order.
        is_drawn = slim_payload(activity["payload"]) in (drawn, slim_payload(drawn))
        require(is_drawn, "an activity lost its command, files or preview")


def _frame(activity: Activity) -> dict[str, Any]:
    payload = activity["payload"]
    return {**activity, "payload": payload | {"data": None} if type(payload) is dict else payload}
