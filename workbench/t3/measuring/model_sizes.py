"""Weighing what a command model keeps."""

import marshal
from collections.abc import Iterable, Iterator
from operator import attrgetter

from workbench.experiment.study import Reading
from workbench.probes.memory import HeapUse, heap_by_field
from workbench.t3.measuring.readings import KNOWN_KEYS, json_reading
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v1.events import decode
from workbench.t3.pipeline.v1.lean_model import Shelving
from workbench.t3.pipeline.v1.model import CommandModel

# What a command model keeps: in memory, on the heap, and out of sight on a shelf.


def json_readings(model: CommandModel, state: Json) -> Iterator[Reading]:
    yield json_reading(state)
    if isinstance(model, Shelving):
        tables = model.shelf.bytes_by_table()
        yield Reading("shelved_bytes", sum(tables.values()), tables)


def heap_readings(heap: HeapUse, model: CommandModel, state: Json) -> Iterator[Reading]:
    retained, peak = heap.retained_bytes, heap.peak_bytes
    fields, freed = {}, {}
    if retained is not None and peak is not None:
        fields = heap_by_field(state, retained, KNOWN_KEYS, model)
        freed = {"(freed before the end)": peak - retained}
    yield Reading("retained_bytes", retained, fields)
    yield Reading("peak_bytes", peak, fields | freed)


# Decoded events as bytes, because decoding under memray takes longer than folding a model.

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
