"""What a command model keeps: in memory, on the heap, and out of sight on a shelf."""

from collections.abc import Iterator

from workbench.experiment.study import Reading
from workbench.probes.held import heap_by_field
from workbench.probes.memory import HeapUse
from workbench.t3.measuring.fields import KNOWN_KEYS, json_reading
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1.model.lean import Shelving
from workbench.t3.pipeline.v1.model.state import CommandModel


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
