"""Pairs of designs, and the counter that shows what the second saves on some events.

Each measure runs one design and checks what it produced. It raises `WrongAnswer` in place of
returning a figure for work that was not done.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.t3.measuring.fixes import projecting, sending, storing
from workbench.t3.measuring.fixes.checking import Events
from workbench.t3.pipeline.transport.jsontext import encode
from workbench.t3.pipeline.v1.delivery import BUFFERED, STREAMING
from workbench.t3.pipeline.v1.model.state import CommandModel
from workbench.t3.pipeline.v1.model.variants import fold_all
from workbench.t3.pipeline.v1.projection.variants import PROJECTIONS
from workbench.t3.pipeline.v1.wire import variants as v1
from workbench.t3.pipeline.v2.wire import variants as v2


class Fix(NamedTuple):
    counter: str
    measure: Callable[[Events, Any], float]
    before: Any  # like `after`, anything with a name
    after: Any


def model_bytes(events: Events, model: CommandModel) -> int:
    return len(encode(fold_all(model, events)))


_RESCAN, _ROUTED, _LEAN = (PROJECTIONS[name] for name in ("rescan", "routed", "lean"))

SCOPED_SUMMARIES = Fix("rows_read_for_a_delta", projecting.delta_rows, _RESCAN, _ROUTED)
TEXT_IN_THE_LOG = Fix("wal_bytes_for_a_delta", projecting.delta_wal_bytes, _ROUTED, _LEAN)
ONE_PASS = Fix("catch_up_statements", projecting.catch_up_statements, _ROUTED, _LEAN)
BUFFERING = Fix("delta_events", storing.delta_events, STREAMING, BUFFERED)
SLIM_UPDATES = Fix("activity_bytes", storing.activity_bytes, v1.RAW, v1.SLIMMED)
COMPACTION = Fix("stored_bytes", storing.stored_bytes, storing.AS_STORED, storing.COMPACTED)
SLIMMING = Fix("activity_bytes", sending.activity_bytes, v1.RAW, v1.SLIMMED)
STRIPPING = Fix("streamed_bytes", sending.streamed_bytes, v2.RAW, v2.BOUNDED)
PACKING = Fix("streamed_bytes", sending.streamed_bytes, v2.BOUNDED, v2.LEAN)
