"""Command receipts: the stored answer to a command, so that a retry writes nothing."""

from sqlalchemy import MetaData, Table

from workbench.pipeline.store.rows import select_by, upsert
from workbench.pipeline.store.schema import index, integer, key, nullable, text

receipts = Table(
    "orchestration_command_receipts",
    MetaData(),
    key("command_id"),
    *text("aggregate_kind", "aggregate_id", "accepted_at"),
    *integer("result_sequence"),
    *text("status"),
    *nullable("error"),
)

INDEXES = (
    index(receipts, "idx_orch_command_receipts_aggregate", "aggregate_kind", "aggregate_id"),
    index(receipts, "idx_orch_command_receipts_sequence", "result_sequence"),
)

GET = select_by(receipts, "command_id")
PUT = upsert(receipts)
