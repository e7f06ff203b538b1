"""Command receipts: the stored answer to a command, so that a retry writes nothing."""

from sqlalchemy import MetaData, Table

from workbench.t3.pipeline.refusals import Rejected
from workbench.t3.pipeline.store.database import (
    Row,
    index,
    integers,
    key_column,
    nullables,
    select_by,
    texts,
    upsert,
)

receipts = Table(
    "orchestration_command_receipts",
    MetaData(),
    key_column("command_id"),
    *texts("aggregate_kind", "aggregate_id", "accepted_at"),
    *integers("result_sequence"),
    *texts("status"),
    *nullables("error"),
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
