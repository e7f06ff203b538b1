"""Cutting a failing timeline down, and saying briefly what is left."""

from collections.abc import Callable, Sequence
from itertools import groupby

from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1.requests import REQUEST_KINDS

_SHORT_RUN = 16


def label(event: Event) -> str:
    if event.type == "thread.message-sent":
        return f"{event.payload['role']} message"
    if event.type != "thread.activity-appended":
        return event.type
    kind: str = event.payload["activity"]["kind"]
    return kind if kind in REQUEST_KINDS else "other activity"


def outline(events: Sequence[Event]) -> list[str]:
    return [f"{len(list(run)):,} × {name}" for name, run in groupby(events, label)]


def shrink(events: list[Event], still_fails: Callable[[list[Event]], bool]) -> list[Event]:
    """Drop whole kinds of event, then stretches, and last what a long run can spare.

    Showing an eviction takes hundreds of like events, so trying each one alone would be slow.
    """

    def attempt(candidate: list[Event]) -> bool:
        nonlocal events
        if shorter := len(candidate) < len(events) and still_fails(candidate):
            events = candidate
        return shorter

    def runs() -> list[list[Event]]:
        return [list(run) for _, run in groupby(events, label)]

    def without(unwanted: Sequence[Event]) -> list[Event]:
        gone = set(map(id, unwanted))
        return [event for event in events if id(event) not in gone]

    while True:
        before = len(events)
        for name in dict.fromkeys(map(label, events)):
            attempt([event for event in events if label(event) != name])
        parts = runs()
        for width in _halvings(len(parts)):
            for start in range(0, len(parts), width):
                attempt(without([event for part in parts[start : start + width] for event in part]))
        for run in runs():
            for width in _halvings(len(run)):
                while attempt(without(run[:width])):
                    run = run[width:]
            for event in run if len(run) <= _SHORT_RUN else ():
                attempt(without([event]))
        if len(events) == before:
            return events


def _halvings(size: int) -> list[int]:
    return [2**power for power in reversed(range(size.bit_length()))]
