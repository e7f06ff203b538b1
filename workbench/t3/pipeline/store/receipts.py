"""Command receipts: the stored answer to a command, so that a retry writes nothing."""

from sqlalchemy import MetaData, Table

from workbench.t3.pipeline.refusals import Rejected
from workbench.t3.pipeline.store.database import Row
from workbench.t3.pipeline.store.rows import select_by, upsert
from workbench.t3.pipeline.store.schema import index, integer, key, nullable, text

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


def row(command_id: str, aggregate: tuple[str, str], at: str, sequence: int, error: str) -> Row:
    return {
        "command_id": command_id,
        "aggregate_kind": aggregate[0],
        "aggregate_id": aggregate[1],
        "accepted_at": at,
        "result_sequence": sequence,
        "status": "rejected" if error else "accepted",
        "error": error or None,
    }


def answer(receipt: Row) -> int:
    if receipt["status"] != "accepted":
        raise Rejected(f"previously rejected: {receipt['error']}")
    return int(receipt["result_sequence"])
