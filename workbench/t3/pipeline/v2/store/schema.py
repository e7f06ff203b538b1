"""What v2 adds to a v1 database: two columns, its tables, and their indexes."""

from sqlalchemy import Table, UniqueConstraint

from workbench.t3.pipeline.store import log, receipts
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.schema import create, integer, key, nullable, text
from workbench.t3.pipeline.v2.store.entities import ENTITIES
from workbench.t3.pipeline.v2.store.entity import PREFIX, metadata
from workbench.t3.pipeline.v2.store.indexes import INDEXES

SCHEMA_VERSION = 2

bindings = Table(
    f"{PREFIX}provider_session_bindings", metadata, key("provider_session_id"), key("thread_id")
)
progress = Table(
    f"{PREFIX}metadata",
    metadata,
    key("projection_name"),
    *integer("schema_version", "last_sequence"),
    *text("updated_at"),
)
positions = Table(
    "orchestration_v2_turn_item_positions",
    metadata,
    *(key("thread_id"), key("turn_item_id"), *integer("ordinal")),
    UniqueConstraint("thread_id", "ordinal"),
)
outbox = Table(
    "orchestration_v2_effect_outbox",
    metadata,
    key("effect_id"),
    *text("command_id", "thread_id", "effect_type", "payload_json", "status"),
    *text("available_at", "created_at", "updated_at"),
)
imports = Table(
    "orchestration_v2_legacy_imports",
    metadata,
    key("thread_id"),
    *text("source_updated_at", "shell_imported_at"),
    *nullable("transcript_imported_at"),
    *integer("imported_message_count", default=0),
)
READ_TABLES = (*(entity.table for entity in ENTITIES), bindings)


def upgrade(db: Database) -> None:
    execute = db.connection.exec_driver_sql
    with db.transaction():
        for table, column, declaration in (
            (log.events, log.GENERATION, "INTEGER NOT NULL DEFAULT 1"),
            (receipts.receipts, "command_type", "TEXT NOT NULL DEFAULT 'legacy'"),
        ):
            if column not in db.columns_of(table.name):
                execute(f"ALTER TABLE {table.name} ADD COLUMN {column} {declaration}")
        create(db, metadata.tables.values(), ())
        for name, rest in INDEXES.items():
            unique = "UNIQUE" if name.endswith("!") else ""
            execute(f"CREATE {unique} INDEX IF NOT EXISTS {name.rstrip('!')} {rest}")
