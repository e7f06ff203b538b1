"""Decoded events as bytes, because decoding under memray takes longer than folding a model."""

import marshal
from collections.abc import Iterable, Iterator
from operator import attrgetter

from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1.events import decode

_FIELDS = attrgetter(*Event.__slots__)
_SETTERS = [getattr(Event, name).__set__ for name in Event.__slots__]


def pack(events: Iterable[Event]) -> bytes:
    return marshal.dumps([marshal.dumps(_FIELDS(decode(each))) for each in events])


def split(data: bytes) -> list[bytes]:
    """What `pack` gave, an event at a time."""
    packed: list[bytes] = marshal.loads(data)
    return packed


def arriving(packed: Iterable[bytes]) -> Iterator[Event]:
    """Unpacked as they are folded, so that a body is on the heap only if the model keeps it."""
    for values in map(marshal.loads, packed):
        event = object.__new__(Event)  # a frozen class's `__init__` takes longer than unpacking
        for set_field, value in zip(_SETTERS, values, strict=True):
            set_field(event, value)
        yield event


def creations(packed: Iterable[bytes]) -> Iterator[Event]:
    """Only the events that create a project or a thread, without unpacking the rest."""
    candidates = arriving(each for each in packed if b".created" in each)
    return (event for event in candidates if event.type.endswith(".created"))
